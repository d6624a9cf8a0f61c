"""Every label format gives the same samples, however it was saved."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from synthetic import draw

from sportlens import DataError, Sample, read_labels
from sportlens.data.cleaned import write_samples
from sportlens.data.gaps import gap_samples
from sportlens.data.readers.context import parse_seconds
from sportlens.evaluation.timeline_files import clock

PICTURES = [("tennis/a b.jpg", "tennis"), ("échecs/b.jpg", "échecs")]
SPANS = [("match.mp4", "serve", 1, 2.5), ("match.mp4", "smash", 83.5, 85)]
HASH = "0123456789abcdef" * 2


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    root = tmp_path_factory.mktemp("media")
    for name, _ in PICTURES:
        (root / name).parent.mkdir()
        draw("tennis", name).save(root / name)
    write_video(root / "match.mp4", [draw("tennis", 0).resize((32, 32))] * 180, rate=2)
    return root


@pytest.fixture(autouse=True)
def _in_data(media, _own_folder):
    shutil.copytree(media, "data")


def read(name, content, **options):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path("data", name).write_bytes(content.encode() if isinstance(content, str) else content)
    return plain(read_labels(f"data/{name}", **options))


def plain(samples):
    rows = [(s.path.relative_to("data").as_posix(), s.label, s.start_s, s.end_s) for s in samples]
    return [row if row[3] else row[:2] for row in rows]


def task(data, *values):
    cancelled = {"was_cancelled": True, "result": [{"value": {"choices": ["wrong"]}}]}
    done = {"result": [{"value": value} for value in values]}
    return {"id": 1, "data": data, "annotations": [cancelled, done], "predictions": [cancelled]}


def ranges(start, end, label):
    return {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}


CLEAN = "path,label\ntennis/a b.jpg,tennis\néchecs/b.jpg,échecs\n"
STUDIO = [
    task(
        {"video": "/data/upload/3/ab12cd34-match.mp4"},
        ranges(11, 25, "serve"),
        ranges(836, 850, "smash"),
    )
]
FORMATS = {
    "csv": ("l.csv", CLEAN, PICTURES),
    "tsv": ("l.tsv", CLEAN.replace(",", "\t"), PICTURES),
    "utf-16 text": ("l.txt", CLEAN.replace(",", "\t").encode("utf-16"), PICTURES),
    "windows": ("l.CSV", CLEAN.replace("/", "\\").replace("\n", "\r\n").encode("cp1252"), PICTURES),
    "typed": (
        "l.csv",
        "\ufeffLabels, 2026;\n;\n Label ; File Name \n tennis ;TENNIS/A B.JPG\n;\néchecs;b.jpg\n",
        PICTURES,
    ),
    "another machine": ("l.csv", CLEAN.replace("\nt", "\nC:\\Users\\x\\t"), PICTURES),
    "hugging face": (
        "metadata.jsonl",
        "\n".join(json.dumps({"file_name": p, "label": label}) for p, label in PICTURES),
        PICTURES,
    ),
    "roboflow": (
        "_classes.csv",
        "filename, tennis, échecs\ntennis/a b.jpg, 1, 0\néchecs/b.jpg, 0, 1\n",
        PICTURES,
    ),
    "ucf101 test": ("testlist01.txt", "tennis/a b.jpg\r\néchecs/b.jpg\r\n", PICTURES),
    "label studio": (
        "l.json",
        [
            task({"image": "/data/local-files/?d=tennis/a%20b.jpg"}, {"choices": ["tennis"]}),
            task({"photo": "/data/upload/3/ab12cd34-b.jpg"}, {"choices": ["échecs"]}),
            task({"image": "unlabelled.jpg"}),
        ],
        PICTURES,
    ),
    "label studio min": (
        "l.json",
        [{"image": p, "c": label, "annotator": 1, "created_at": "x"} for p, label in PICTURES],
        PICTURES,
    ),
    "cvat": (
        "l.xml",
        "<annotations>{}</annotations>".format(
            "".join(f'<image name="{p}"><tag label="{label}"/></image>' for p, label in PICTURES)
        ),
        PICTURES,
    ),
    "times": (
        "l.csv",
        "Video;Label;Start (s);End (s)\nmatch.mp4;serve;1;2,5\nmatch.mp4;smash;00:01:23,500;1:25\n",
        SPANS,
    ),
    "frames": (
        "l.csv",
        "path,label,start_frame,end_frame\nmatch.mp4,serve,2,5\nmatch.mp4,smash,167,170\n",
        SPANS,
    ),
    "milliseconds": (
        "l.csv",
        "clip,stroke,set,Start time (ms),End time (ms)\n"
        "match.mp4,serve,1,1000,2500\nmatch.mp4,smash,2,83500,85000",
        SPANS,
    ),
    "a unit after from": (
        "l.csv",
        "clip,stroke,From (s),To (s)\nmatch.mp4,serve,1,2.5\nmatch.mp4,smash,83.5,85",
        SPANS,
    ),
    "a unit in front": (
        "l.csv",
        "clip,stroke,ms_start,ms_end\nmatch.mp4,serve,1000,2500\nmatch.mp4,smash,83500,85000",
        SPANS,
    ),
    "no path": ("match.csv", "start,end,label\n1,2.5,serve\n3,4,\n1:23.5,85,smash\n", SPANS),
    "kinetics": (
        "val.csv",
        "label,youtube_id,time_start,time_end\nserve,match,1,2.5\nsmash,match,83.5,85",
        SPANS,
    ),
    "activitynet": (
        "l.json",
        {
            "database": {
                "match": {"annotations": [{"segment": s[2:], "label": s[1]} for s in SPANS]}
            }
        },
        SPANS,
    ),
    "sportscode": (
        "match.xml",
        (
            "<file><ALL_INSTANCES><instance><start>1</start><end>2,5</end><code>serve</code>"
            "</instance><instance><code>smash</code><start>83.5</start><end>85</end></instance>"
            "</ALL_INSTANCES></file>"
        ).encode("utf-16"),
        SPANS,
    ),
}


@pytest.mark.parametrize(("name", "content", "expected"), FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_samples_and_names_missing_media(name, content, expected):
    assert read(name, content) == expected
    Path("data", expected[-1][0]).unlink()
    with pytest.raises(DataError, match=name):
        read(name, content)


def test_label_studio_frames_count_from_one_at_a_rate_that_must_be_given():
    assert read("l.json", STUDIO, fps=10) == SPANS
    with pytest.raises(DataError, match=r"l.json, task 1: .*--fps"):
        read("l.json", STUDIO)


@pytest.mark.parametrize(
    ("names", "text", "first"),
    [("classInd.txt", "1 tennis\r\n2 échecs\r\n", 1), ("label_map.txt", "tennis\néchecs\n", 0)],
)
def test_lists_count_classes_from_their_own_base(names, text, first):
    Path("data", names).write_text(text)
    assert read("list.txt", f"tennis/a b.jpg {first}\néchecs/b.jpg {first + 1}\n") == PICTURES
    with pytest.raises(DataError, match=r"line 1: .* has no class 7"):
        read("list.txt", "échecs/b.jpg 7")
    with pytest.raises(DataError, match="--several-labels"):
        read("list.txt", f"échecs/b.jpg {first} {first + 1}")


def test_a_kinetics_clip_is_already_trimmed():
    Path("data/serve").mkdir()
    Path("data/match.mp4").rename("data/serve/-ab_000117_000127.mp4")
    text = "label,youtube_id,time_start,time_end,split\nserve,-ab,117,127,val\n"
    assert read("k.csv", text) == [("serve/-ab_000117_000127.mp4", "serve")]


def test_a_workbook_with_a_title_and_time_cells():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Final"], [], ["Path", "Label", "Start", "End"], SPANS[0]):
        sheet.append(row)
    sheet = book.create_sheet()
    sheet.append(["Path", "Label", "Start", "End"])
    sheet.append(["match.mp4", "smash", datetime.time(0, 1, 23, 500_000), "1:25"])
    book.save("data/l.xlsx")
    assert plain(read_labels("data/l.xlsx")) == SPANS
    sheet["C2"].number_format = "h:mm"
    book.save("data/l.xlsx")
    with pytest.raises(DataError, match=r"row 2: .*hours"):
        read_labels("data/l.xlsx")


def test_a_folder_is_read_by_its_index_files_with_splits_and_groups():
    for split in ("train", "valid"):
        Path("set", split).mkdir(parents=True)
        shutil.copy("data/échecs/b.jpg", f"set/{split}/b_jpg.rf.{HASH}.jpg")
        Path("set", split, "_classes.csv").write_text(f"filename, x, y\nb_jpg.rf.{HASH}.jpg, 0, 1")
    found = [(s.label, s.split, s.group) for s in read_labels("set")]
    assert found == [("y", "train", "b_jpg"), ("y", "val", "b_jpg")]


FRAMES = "path,label,start,end\nmatch.mp4,serve,100,140\n"
TWICE = CLEAN + "tennis/a b.jpg,squash\n"
BOMB = '<!DOCTYPE a [<!ENTITY x "y">]><annotations>&x;</annotations>'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.csv", FRAMES, "l.csv, row 2: .*--time-unit"),
        ("l.csv", TWICE, "l.csv, row 2 and row 4: .*--several-labels"),
        ("l.csv", "path,label,start,end\nmatch.mp4,a,1,5,2,5", "row 2: it has more cells"),
        ("l.csv", "path,label,start,end\nmatch.mp4,a,soon,5", "row 2: 'soon' is not a time"),
        ("l.csv", "path,label,start,end\nmatch.mp4,a,6,5", "6 s to 5 s.: it ends before it starts"),
        ("l.csv", "path,label,split\nmatch.mp4,a,trian", "row 2: the split 'trian'"),
        ("l.csv", 'path,label\nmatch.mp4,"a\nb.jpg,b\n', "row 2: a quotation mark"),
        ("l.csv", "path,label\nsquash/b.jpg,squash", "no such file"),
        ("l.csv", 'path,label,note\na.jpg,a,"x\nb.jpg,b,\nc.jpg,c,"y\n', "row 2: a quotation"),
        ("l.csv", "path,label,start,end\nmatch.mp4,a,10.0,50.0", "--time-unit"),
        ("l.csv", "path,label,start,end\nmatch.mp4,a,,5", "row 2: '' is not a time"),
        ("l.csv", "path,label,clip starts at\nmatch.mp4,a,1", "may hold times"),
        ("l.csv", "video,sport,stroke\nmatch.mp4,a,b", "may be sport or stroke"),
        ("l.csv", "path,label\nmatch.mp4,#N/A", "row 2: .*#N/A"),
        ("l.csv", "path,label\nD:/x/b.jpg,a\nD:/y/b.jpg,a", "row 3: .*one is missing"),
        ("l.json", [{"image": "b.jpg", "club": "x", "c": "y", "annotator": 1}], "club or c"),
        ("l.csv", "a,b\n1,2", "no header"),
        ("l.csv", "", "no header"),
        ("l.xlsx", "not a zip", "not a workbook"),
        ("l.json", "[" * 100_000, "not JSON"),
        ("l.json", {"database": {"match": {"annotations": [{}]}}}, "match: .*lacks 'segment'"),
        ("l.xml", BOMB, "entities"),
        ("l.xml", "<annotations><track/></annotations>", "for images"),
        ("l.pdf", "x", "not a folder, nor a file of labels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubt_names_the_file_the_row_and_the_way_out(name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


def test_a_table_among_folders_that_are_not_its_classes_is_not_ignored():
    Path("data/l.csv").write_text(CLEAN)
    assert [sample.label for sample in read_labels("data")] == ["tennis", "échecs"]
    Path("data/l.csv").write_text("path,label\ntennis/a b.jpg,serve")
    with pytest.raises(DataError, match=r"Pass data/l\.csv itself"):
        read_labels("data")


def test_a_span_without_a_label_is_not_a_gap():
    read("l.csv", "path,label,start_s,end_s\nmatch.mp4,a,0,4\nmatch.mp4,,20,80")
    labels = read_labels("data/l.csv")
    gaps = gap_samples(labels, labels.left_out)
    assert gaps and all(gap.end_s <= 21 or gap.start_s >= 79 for gap in gaps)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_odd_labels_keep_their_letters(encoding):
    text = "path,label,start,end\n" + "".join(f"match.mp4,RH→VH,{n},{n}.5\n" for n in range(40))
    assert {row[1] for row in read("l.csv", text.encode(encoding))} == {"RH→VH"}


def test_options_settle_the_doubt():
    assert read("l.csv", FRAMES, time_unit="frames") == [("match.mp4", "serve", 50, 70)]
    assert read("l.csv", FRAMES, time_unit="frames", fps=20) == [("match.mp4", "serve", 5, 7)]
    assert read("l.csv", TWICE, several_labels="first") == PICTURES
    assert read("l.csv", TWICE, several_labels="skip") == PICTURES[1:]
    assert read("l.csv", CLEAN + "tennis/a b.jpg, Tennis \n") == PICTURES


def test_all_that_is_missing_is_listed_before_any_work(run):
    text = "path,label,start_s,end_s\nx.mp4,a,0,1\nmatch.mp4,a,95,99\ny.mp4,a,,\nmatch.mp4,b,0,1\n"
    assert read("l.csv", text, skip_missing=True) == [("match.mp4", "b", 0, 1)]
    result = run("train", "data/l.csv", "-o", "model")
    assert result.status == 1
    assert all(part in result.err for part in ("x.mp4", "y.mp4", "95 s to 99 s", "--skip-missing"))


@given(st.integers(0, 10**8))
def test_every_spelling_of_a_time(milliseconds):
    seconds = milliseconds / 1000
    spellings = [str(seconds), clock(seconds), f"{milliseconds // 60_000}:{clock(seconds)[-6:]}"]
    for text in (*spellings, *(spelling.replace(".", ",") for spelling in spellings)):
        assert parse_seconds(text) == pytest.approx(seconds)


@pytest.mark.parametrize("label", ["=1+1", "'=1", "-a", 'a,"b";c', "@é"])
def test_a_written_table_keeps_labels_as_text_and_reads_back(label):
    samples = [Sample(Path("data/match.mp4"), label, "val", "g", 30, 70)]
    write_samples(samples, Path("data/out.csv"))
    assert read_labels("data/out.csv") == samples
    with Path("data/out.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["label"][0] not in "=+-@"
