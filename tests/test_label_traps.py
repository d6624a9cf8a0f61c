"""What a table says about its videos, times, units and splits is used, or stops the command."""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from drawn import write_video
from synthetic import draw

from sportlens import DataError, read_labels
from sportlens.core.urls import holds_url

HEADER = "label,start,end"
SERVE, SMASH = "serve,1.5,3", "smash,12.25,14"
BOTH = [("match.mp4", "serve", 1.5, 3), ("other.mp4", "smash", 12.25, 14)]
IN_MATCH, IN_OTHER = ([(name, *row[1:]) for row in BOTH] for name in ("match.mp4", "other.mp4"))
WHOLE = [(*row[:2], None, None) for row in BOTH]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    root = tmp_path_factory.mktemp("media")
    write_video(root / "match.mp4", [draw("tennis", 0).resize((32, 32))] * 60, rate=2)
    for name in ("other.mp4", "day two.mp4"):
        shutil.copy(root / "match.mp4", root / name)
    for name in ("a.jpg", "b.jpg"):
        draw("tennis", name).save(root / name)
    return root


@pytest.fixture(autouse=True)
def _in_data(media, _own_folder):
    shutil.copytree(media, "data")


def samples(content, name="match.csv", **options):
    """Read a text with ` / ` between its lines, a dict of such sheets, or a list of JSON rows."""
    path = Path("data", name)
    if isinstance(content, dict):
        book, path = openpyxl.Workbook(write_only=True), path.with_suffix(".xlsx")
        for title, text in content.items():
            sheet = book.create_sheet(title)
            for line in text.split(" / "):
                sheet.append(line.split(","))
        book.save(path)
    elif isinstance(content, list):
        path = path.with_suffix(".jsonl")
        path.write_text("\n".join(map(json.dumps, content)))
    else:
        path.write_text(content.replace(" / ", "\n"))
    return read_labels(path, **options)


def read(content, **options):
    return [(s.path.name, s.label, s.start_s, s.end_s) for s in samples(content, **options)]


def clips(names, first, second):
    return f"path,label,{names} / match.mp4,serve,{first} / other.mp4,smash,{second}"


def spans(names, first, second):
    return f"{HEADER},{names} / {SERVE},{first} / {SMASH},{second}"


def objects(shape):
    return [{"video": video, "label": label, **shape(a, b)} for video, label, a, b in BOTH]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"match": f"{HEADER} / {SERVE}", "Other": f"{HEADER} / {SMASH}"}, BOTH),
        ({"Set 1": f"{HEADER} / {SERVE}", "Set 2": f"{HEADER} / {SMASH}"}, IN_MATCH),
        *(
            (f"{title} / {HEADER} / {SERVE} / {SMASH}", IN_OTHER)
            for title in ("Video: other.mp4", "Video,other", "other", "Tags (other.mp4), by Ann")
        ),
        (f"Tags of day two.mp4 / {HEADER} / {SERVE}", [("day two.mp4", "serve", 1.5, 3)]),
        (f"match.mp4 / {HEADER} / {SERVE} /  / other.mp4 / {HEADER} / {SMASH}", BOTH),
        *(
            (f"{HEADER} / {SERVE} / {heading} / {SMASH}", BOTH)
            for heading in ("other.mp4,,", "Video,other.mp4", "# other.mp4", "File: other")
        ),
        (objects(lambda a, b: {"segment": [a, b]}), BOTH),
        (objects(lambda a, b: {"meta": {"start": a, "end": b, "label": "x"}}), BOTH),
        (objects(lambda a, b: {"meta": {"size": [480, 640]}}), WHOLE),
        (clips("start_frame,end_frame,fps", "75,150,50", "1225,1400,100"), BOTH),
        (clips("start,end,Unit,Frame rate", "6,12,frames,4", "49,56,Frames,4"), BOTH),
        (f"{HEADER},unit / serve,0.025,0.05,min", BOTH[:1]),
        (clips("start (mm:ss),end (mm:ss)", "0:01.5,0:03", "0:12.25,0:14"), BOTH),
        (clips("time", "2024-05-01 14:30", "2024-05-01 15:30"), WHOLE),
        (clips("timestamp,duration", "1714570000,30", "1714580000,30"), WHOLE),
        (clips("position", 1, 5), WHOLE),
        (clips("from,to", "Ann,Bo", "Bo,Ann"), WHOLE),
        (clips("id,set,game,rating,score,year", "1,1,3,4,21:15,2024", "2,2,4,5,9:21,2025"), WHOLE),
        (spans("clip", 1, 2), IN_MATCH),
        (spans("thumbnail", "a.jpg", "b.jpg"), IN_MATCH),
        (spans("speed,unit,fps,game", "90,km/h,50,1", "80,km/h,50,2"), IN_MATCH),
        (spans("notes,match_id", "see other.mp4,7", "fine,7"), IN_MATCH),
    ],
    ids=lambda value: str(value)[:50],
)
def test_what_a_table_states_is_used(content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"match": f"{HEADER} / {SERVE}", "lost": f"{HEADER} / {SMASH}"}, "sheet lost: no video"),
        ({"other": f"{HEADER} / {SERVE}"}, "different videos.*--media"),
        (f"Video: lost.mp4 / {HEADER} / {SERVE}", r"lost\.mp4: no such file"),
        (f"match.mp4 and other.mp4 / {HEADER} / {SERVE}", "names both"),
        (spans("see", "https://example.org/a", "https://example.org/b"), "'see' may say which"),
        (spans("match_id", 101, 102), "'match_id' may say which"),
        (spans("Datei", "other", "other"), "'Datei' may say which"),
        (spans("clip", 1, 2) + " / lob,20,21,2", "'clip' may say which"),
        (objects(lambda a, b: {"kohta": [a, b]}), "'kohta' may hold times"),
        (objects(lambda a, b: {"tags": [{"start": a, "end": b}]}), "'tags' may hold times"),
        (objects(lambda a, b: {"x": {"start": a, "end": b}}), r"'x\.start' may hold times"),
        (
            objects(lambda a, b: {"start" + "_time" * (a > 2): a, "end" + "_time" * (a > 2): b}),
            "'start_time' and 'end_time' may hold times",
        ),
        (clips("alku,loppu", "1.5,3", "12,14"), "'alku' and 'loppu' may hold times"),
        (clips("f1,player,f2", "40,Ann,75", "300,Bo,350"), "'f1' and 'f2' may hold times"),
        (clips("time", 30, 30), "each video's length.*name it note"),
        (f"{HEADER} / {SERVE} / smash,,", "row 3: it has no times"),
        (clips("start,end,unit", "1,2,min", "3,4,s"), "'unit' has min, s"),
        (clips("start,end,unit", "1,2,hours", "3,4,hours"), "'unit' has hours"),
        (clips("start_frame,end_frame,fps", "1,9,50", "3,9,"), "row 3: '' is not a frame rate"),
        (clips("start (mm.ss),end (mm.ss)", "0.02,0.05", "0.12,0.14"), "0.02 has no colon"),
        (clips("set", "train", "holdout"), "the split 'holdout'"),
        (
            "CATEGORY: a / a 1;2;1;3 / CATEGORY: b / Name;Time;Start;Stop / b 1;6;5;7",
            "the block a lacks its header",
        ),
        (clips("is_test", 0, 1), "'is_test' may give the split"),
        ({"train": "path,label / a.jpg,x", "holdout": "path,label / b.jpg,x"}, "sheet holdout"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_doubt_stops_the_command_and_is_named(content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_options_and_advice_lead_to_the_right_reading():
    blocks = f"match.mp4 / {HEADER} / {SERVE} / other.mp4 / {HEADER} / {SMASH}"
    assert read(blocks, only_labels=["serve", "smash"]) == BOTH
    assert read(f"lost.mp4 / {HEADER} / {SERVE} / {SMASH}", media="data/other.mp4") == IN_OTHER
    assert read(clips("start_frame,end_frame,fps", "6,12,9", "49,56,9"), fps=4) == BOTH
    assert read(clips("note", "14:30", "15:10")) == WHOLE


def test_empty_times_and_unused_columns_are_reported(caplog):
    caplog.set_level("INFO", "sportlens")
    assert read(clips("start,end,set,score", "1.5,3,1,2-1", ",,2,3-1")) == [BOTH[0], WHOLE[1]]
    assert "1 row with no times, such as row 3" in caplog.text
    assert "not used: set, score" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        {"train": "path,label / a.jpg,x", "Test set": "path,label / b.jpg,x"},
        *(clips(name, "Train", "test") for name in ("set", "fold", "usage")),
    ],
    ids=str,
)
def test_test_rows_stay_test_rows(content):
    assert [sample.split for sample in samples(content)] == ["train", "test"]


def test_roboflow_columns_may_be_reordered_or_added():
    text = "id,golf,filename,notes,tennis / 0,0,a.jpg,blurred,1 / 1,1,b.jpg,,0"
    assert [row[:2] for row in read(text, name="_classes.csv")] == [
        ("a.jpg", "tennis"),
        ("b.jpg", "golf"),
    ]
    with pytest.raises(DataError, match=r"row 3: .*tennis"):
        read(text[:-1] + "x", name="_classes.csv")


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1:9/live?key=hunter2",
        "localhost:9/hunter2",
        "[::1]:9?hunter2",
        "a.invalid/b?hunter2",
    ],
)
def test_an_address_without_a_scheme_keeps_its_secret(run, address):
    result = run("predict", address)
    assert result.status and "URL" in result.err and "hunter2" not in result.err


def test_a_path_that_looks_like_an_address_is_still_a_path():
    Path("take:2").mkdir()
    paths = ["take:2/new", "2024-05-01T14:30/model", "v1.2/a.jpg", "../a?.jpg", "127.0.0.1:9"]
    assert not any(map(holds_url, paths))
