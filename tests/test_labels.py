"""Every label format gives the same samples, however it was saved."""

import csv
import datetime
import json
import shutil
import zipfile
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
from sportlens.data.readers.times import parse_seconds
from sportlens.outputs.writers import clock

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
BORIS = "Observation id,Subject,Behavior,Behavior type,Time,Media file name\n"
ELAN = "stroke\tA\t{}\tserve\nstroke\tA\t{}\tsmash\n"
EAF = """<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/v/match.wav"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/v/match.mp4"/></HEADER><TIME_ORDER>{}</TIME_ORDER>
<TIER TIER_ID="hits">{}</TIER><TIER TIER_ID="default"/></ANNOTATION_DOCUMENT>""".format(
    "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{t}" TIME_VALUE="{1000 * t:.0f}"/>' for t in (1, 2.5, 83.5, 85)
    ),
    "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{label}" TIME_SLOT_REF1="{start}" '
        f'TIME_SLOT_REF2="{end}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
        for _, label, start, end in SPANS
    ),
)
VIA_ATTRIBUTES = {"1": {"aname": "hit", "options": {"0": "serve", "1": "smash"}}}


def table(header, row):
    """The two spans under any header. `row` has {v}ideo, {l}abel, {a} to {b} and {d}uration."""
    return "\n".join([header, *(row.format(v=v, l=k, a=a, b=b, d=b - a) for v, k, a, b in SPANS)])


FORMATS = {
    **{
        name: ("l.csv", table(f"{name},start,end,label", "{v},{a},{b},{l}"), SPANS)
        for name in ("Video name", "Media file", "Source", "Aufnahme")
    },
    **{
        name: ("l.csv", table(f"{name},start,end,label", "match,{a},{b},{l}"), SPANS)
        for name in ("video_id", "source", "Match")
    },
    "numbered clips": ("l.csv", table("clip,Video name,In,Out,tag", "7,{v},{a},{b},{l}"), SPANS),
    "duration": ("l.csv", table("video,label,time,duration", "{v},{l},{a},{d}"), SPANS),
    "end and length": ("l.csv", table("video,label,End,Length (s)", "{v},{l},{b},{d}"), SPANS),
    "a cleaned table of images": (
        "l.csv",
        "path,label,split,group,start_s,end_s\n"
        + "\n".join(f"{p},{k},train,,," for p, k in PICTURES),
        PICTURES,
    ),
    "named cuts": ("match.csv", table("Start,End,Name", "{a},{b},{l}"), SPANS),
    "a title like a header": (
        "match.csv",
        table("Sport,Tennis,Match,Final\nstart,end,label", "{a},{b},{l}"),
        SPANS,
    ),
    **{
        f"thousands {mark!r}": (
            "match.csv",
            "Start (ms);End (ms);label\n1_000;2_500;serve\n83_500;85_000;smash".replace("_", mark),
            SPANS,
        )
        for mark in ",.'\xa0"
    },
    "boris aggregated": (
        "l.tsv",
        table(
            "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)",
            "o,C:/v/{v},90.0,{l},STATE,{a:.3f},{b:.3f}",
        ).replace(",", "\t"),
        SPANS,
    ),
    "boris events": ("l.csv", table(BORIS, "o,A,{l},START,{a},{v}\no,A,{l},STOP,{b},{v}"), SPANS),
    "boris 7 events": (
        "l.csv",
        table(
            "Observation id,o\nTime offset (s),0.0\nTime,Media file path,Subject,Behavior,Status",
            "{a},/v/{v},A,{l},START\n{b},/v/{v},A,{l},STOP",
        ),
        SPANS,
    ),
    "elan tiers": (
        "l.txt",
        table(
            '"#file:///v/match.mp4 -- offset: 0, duration: 00:01:30.000 / 90.000 / 90000"\n'
            "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\thits",
            "{a}\t{b}\t{d}\t{l}",
        ),
        SPANS,
    ),
    "elan documents": (
        "l.txt",
        "Begin Time - msec\tEnd Time - msec\tplayer\tstroke\tFile\n0\t9000\tA\t\tmatch.eaf\n"
        "1000\t2500\t\tserve\tmatch.eaf\n83500\t85000\t\tsmash\tmatch.eaf",
        SPANS,
    ),
    "elan rows": (
        "match.txt",
        ELAN.format(
            "00:00:01.000\t1.0\t00:00:02.500\t2.5\t00:00:01.500\t1.5",
            "00:01:23.500\t83.5\t00:01:25.000\t85.0\t00:00:01.500\t1.5",
        ),
        SPANS,
    ),
    "elan msec": ("match.txt", ELAN.format("1000\t2500\t1500", "83500\t85000\t1500"), SPANS),
    "elan document": ("l.eaf", EAF, SPANS),
    "dartfish": (
        "match.csv",
        "Name;Position;Duration;Side\nserve (1);1000;1500;near\nsmash (12);83500;1500;far",
        SPANS,
    ),
    "dartfish resaved": (
        "match.csv",
        "Name,Position,Duration\nserve,1000.0,1500.0\nsmash,83500.0,1500.0\nTotal,84500,3000",
        SPANS,
    ),
    "elan reordered": (
        "match.txt",
        table("hit\tBegin Time - ss.msec\tEnd Time - ss.msec", "{l}\t{a}\t{b}"),
        SPANS,
    ),
    "dartfish clock": (
        "match.csv",
        "Nom,Position,Durée\nserve,0:01.0,0:01.5\nsmash,1:23.5,0:01.5".encode(),
        SPANS,
    ),
    "longomatch": (
        "match.csv",
        "CATEGORY: serve\nName;Time;Start;Stop;Team\nserve 001;0:02,000;0:01,000;0:02,500;Blue\n\n"
        "CATEGORY: lob\nName;Time;Start;Stop;Team\n\n"
        "CATEGORY: smash\nName;Time;Start;Stop;Team;won\nbest one;;1:23,500;1:25,000;Red;1\n",
        SPANS,
    ),
    "via segments": (
        "l.csv",
        table(
            "# Exported using VGG Image Annotator\n# CSV_HEADER = metadata_id,file_list,"
            "temporal_segment_start,temporal_segment_end,metadata",
            '"1_a","[""{v}""]",{a},{b},"{{""TEMPORAL-SEGMENTS"":""{l}""}}"',
        ),
        SPANS,
    ),
    "via coordinates": (
        "l.csv",
        f"# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES, separators=',:')}\n# CSV_HEADER = metadata_id,"
        "file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
        'a,"[""match.mp4""]",0,"[1,2.5]","[]","{""1"":""0""}"\n'
        'b,"[""match.mp4""]",0,"[4]","[2,1,1,5,5]","{""2"":""ball""}"\n'
        'c,"[""match.mp4""]",0,"[83.5,85]","[]","{""1"":""1""}"',
        SPANS,
    ),
    "via project": (
        "l.json",
        {
            "attribute": VIA_ATTRIBUTES,
            "file": {"1": {"fname": "match.mp4"}},
            "view": {"1": {"fid_list": ["1"]}},
            "metadata": {
                span[1]: {"vid": "1", "z": span[2:], "xy": [], "av": {"1": str(number)}}
                for number, span in enumerate(SPANS)
            },
        },
        SPANS,
    ),
    "via images": (
        "l.csv",
        "filename,file_size,file_attributes\n"
        + "".join(f'{p},9,"{{""kind"":""{label}""}}"\n' for p, label in PICTURES),
        PICTURES,
    ),
    "label studio segments": (
        "l.json",
        [
            task(
                {"video": "match.mp4"},
                {"choices": ["side view"]},
                *({"start": a, "end": b, "labels": [label]} for _, label, a, b in SPANS),
            ),
            task({"video": "other.mp4"}, {"choices": ["side view"]}),
        ],
        SPANS,
    ),
    "label studio min taxonomy": (
        "l.json",
        [
            {"image": p, "venue": "north", "t": [{"taxonomy": [["all", label]]}], "annotator": 1}
            for p, label in PICTURES
        ],
        PICTURES,
    ),
    "cvat frames": (
        "l.xml",
        "<annotations><meta><task><source>match.mp4</source></task></meta>{}</annotations>".format(
            "".join(
                f'<image name="frame_{frame:06}"><tag label="{label}"/></image>'
                for _, label, start, end in SPANS
                for frame in range(int(2 * start), int(2 * end))
            )
        ),
        SPANS,
    ),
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
        ("match.csv", "Schlag,Von,Bis,Dauer,Notiz\na,0:01,0:03,2,gut", "no header"),
        ("match.csv", "rally,time,frame_num,type\n1,0:02,56,a", "'frame_num' and 'time'"),
        ("l.csv", "path,label,Uhr\nmatch.mp4,a,1:05", "'Uhr' may hold times"),
        ("l.csv", "path,label,od,do\nmatch.mp4,a,1.5,2.5", "'od' and 'do' may hold times"),
        ("l.csv", "path,label,od\nmatch.mp4,a,1\nmatch.mp4,b,7", "'od' may hold times"),
        ("match.csv", "start,end,label,which video\n1,2,a,x\n3,4,b,y", "'which video' may say"),
        ("match.csv", "start,end,label\n1500,3000,a", r"stated\. For milliseconds[^.]*\.$"),
        ("match.csv", 'start,end,label\n950,"1,020",a', "1,020 may have decimals or be 1020"),
        ("match.csv", "Name,Position,Duration\na,12,2", "less than a frame"),
        ("match.csv", "start,end,Schlag\n1,2,a", "Schlag with --label-column"),
        ("match.csv", "Name,Position,Duration,Sport\na,1,2,b", "may be Name or Sport"),
        ("l.csv", BORIS + "o,A,a,START,1,match.mp4", "row 2: this START of a has no STOP"),
        ("l.csv", BORIS + "o,A,a,START,1,match.mp4\no,A,a,STOP,99,2.mp4", "several media files"),
        ("match.txt", "x\t\t1.0\t2.0\ta\ny\t\t1.0\t2.0\tb", "may be x or y.*--label-column"),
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
    gaps = gap_samples(labels)
    assert gaps and all(gap.end_s <= 21 or gap.start_s >= 79 for gap in gaps)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_odd_labels_keep_their_letters(encoding):
    text = "path,label,start,end\n" + "".join(f"match.mp4,RH→VH,{n},{n}.5\n" for n in range(40))
    assert {row[1] for row in read("l.csv", text.encode(encoding))} == {"RH→VH"}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["подача", "удар справа", "удар слева"]),
        ("cp1250", ["zagrywka", "ścięcie", "skrót z głębi"]),
        ("cp932", ["サーブ", "攻撃", "守備"]),
        ("gbk", ["发球", "扣杀", "正手击球"]),
    ],
)
def test_a_sheet_in_its_own_code_page(encoding, names):
    text = "start;end;label\n" + "".join(f"{n};{n},5;{names[n % 3]}\n" for n in range(12))
    assert [row[1] for row in read("match.csv", text.encode(encoding))] == 4 * names
    tags = "".join(f'<image name="b.jpg"><tag label="{name}"/></image>' for name in names[:1])
    xml = f'<?xml version="1.0" encoding="{encoding}"?><annotations>{tags}</annotations>'
    assert read("l.xml", xml.encode(encoding)) == [("échecs/b.jpg", names[0])]


def test_columns_that_are_no_times_in_a_video_are_named_and_passed_over(caplog):
    caplog.set_level("INFO", "sportlens")
    assert read("l.csv", "path,label,frame\nb.jpg,a,7") == [("échecs/b.jpg", "a")]
    assert read("l.csv", "path,label,duration,frames\nmatch.mp4,a,1:30,180") == [("match.mp4", "a")]
    assert read("l.csv", "path,label,position,length\nmatch.mp4,a,left,9") == [("match.mp4", "a")]
    assert "not used: frame" in caplog.text and "not used: duration, frames" in caplog.text


def test_a_column_that_tells_videos_apart_is_not_ignored():
    shutil.copy("data/match.mp4", "data/other.mp4")
    with pytest.raises(DataError, match="'Spiel' may say which video"):
        read("match.csv", "Spiel,start,end,label\nmatch,1,2,a\nother,3,4,b")


def test_the_video_is_found_among_its_sidecars_and_under_its_upload_name():
    Path("data/match.mp4").rename("data/Match day (1).mov")
    for suffix in ("srt", "LRV", "jpg", "project"):
        Path(f"data/Match day (1).{suffix}").touch()
    assert read("Match day (1).csv", "start,end,label\n1,2,a") == [("Match day (1).mov", "a", 1, 2)]
    upload = task({"video": "/data/upload/3/1a2b3c4d-Match_day_1.mov"}, {"choices": ["a"]})
    assert read("l.json", [upload]) == [("Match day (1).mov", "a")]


def test_a_tag_that_runs_past_the_end_is_trimmed():
    assert read("match.csv", "start_s,end_s,label\n87,93,a") == [("match.mp4", "a", 87, 90)]
    with pytest.raises(DataError, match=r"outside the video.*stated unit[^-]*$"):
        read("match.csv", "start_s,end_s,label\n80,1500,a")


def test_cvat_subsets_may_share_names():
    images = ""
    for subset in ("Train", "Validate"):
        shutil.copytree("data/échecs", f"set/images/{subset}")
        images += f'<image name="b.jpg" subset="{subset}"><tag label="{subset}"/></image>'
    Path("set/annotations.xml").write_text(f"<annotations>{images}</annotations>")
    found = [(s.path.parent.name, s.label, s.split) for s in read_labels("set")]
    assert found == [("Train", "Train", "train"), ("Validate", "Validate", "val")]


def test_label_column_picks_the_field():
    text = table("video,start,end,sport,Schlag", "{v},{a},{b},tennis,{l}")
    assert read("l.csv", text, label_column="schlag") == SPANS
    tiers = "x\t\t1.0\t2.5\tserve\nset\t\t0.0\t90.0\tfirst\ny\t\t83.5\t85.0\tsmash"
    assert read("match.txt", tiers, label_column=["x", "y"]) == SPANS
    with pytest.raises(DataError, match="--label-column hand: it has only video, start"):
        read("l.csv", text, label_column="hand")


def test_far_cells_and_ever_new_keys_cost_little():
    book = openpyxl.Workbook()
    for row in (["path", "label"], *PICTURES):
        book.active.append(row)
    book.active["XFD2"].number_format = "0.0"
    book.save("data/l.xlsx")
    assert plain(read_labels("data/l.xlsx")) == PICTURES
    with zipfile.ZipFile("data/l.xlsx") as old, zipfile.ZipFile("data/far.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="3"', b'<row r="2000000000"'))
    with pytest.raises(DataError, match=r"far\.xlsx: .*past row 1,048,576"):
        read_labels("data/far.xlsx")
    rows = [{"path": "b.jpg", "label": "a", f"note {n}": n} for n in range(3000)]
    rows[-1]["split"] = "test"
    Path("data/l.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [sample.split for sample in read_labels("data/l.jsonl")] == ["train", "test"]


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


def test_a_long_table_finds_each_file_and_no_folder():
    Path("data/many/dir.jpg").mkdir(parents=True)
    rows = [(f"many/{number}.jpg", "a") for number in range(40)]
    for name, _ in rows:
        Path("data", name).touch()
    text = "path,label\n" + "".join(f"{name},a\n" for name, _ in rows)
    assert read("l.csv", text + "./many/39.jpg,a") == rows
    with pytest.raises(DataError, match=r"dir\.jpg: no such file"):
        read("l.csv", text + "many/dir.jpg,a")
