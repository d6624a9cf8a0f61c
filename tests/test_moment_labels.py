"""Labels of single moments, and the tags beside a label."""

import copy
import json
import random
import shutil
from pathlib import Path

import openpyxl
import pytest
from drawn import write_video
from synthetic import draw

import sportlens
from sportlens import DataError, Sample, Span, read_labels

BOTH = [("serve", 2.25), ("smash", 13)]
BORIS = "Observation id,Subject,Behavior,Behavior type,Start (s),Stop (s),Media file name,Modifier"


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    root = tmp_path_factory.mktemp("media")
    for name, sport in (("match.mp4", "tennis"), ("other.mp4", "soccer")):
        write_video(root / name, [draw(sport, 0).resize((32, 32))] * 80, rate=4)
    return root


@pytest.fixture(autouse=True)
def _in_data(media, _own_folder):
    shutil.copytree(media, "data")


def write(content, name="match.csv"):
    """Write a text with ` / ` between its lines, or anything else as JSON."""
    path = Path("data", name)
    is_text = isinstance(content, str)
    path.write_text(content.replace(" / ", "\n") if is_text else json.dumps(content))
    return path


def read(content, name="match.csv", **options):
    return read_labels(write(content, name), **options)


def moments(samples):
    assert all(s.start_s is None and s.end_s is None for s in samples)
    return [(s.label, s.time_s) for s in samples]


def test_a_moment_is_hashable_and_its_source_is_the_second_around_it():
    hit = Sample(Path("a.mp4"), "serve", time_s=0.25, tags={"player": "far"})
    assert hit.source == Span(Path("a.mp4"), 0, 0.75)
    assert len({hit, copy.deepcopy(hit), Sample(hit.path, "serve", time_s=0.25)}) == 2


@pytest.mark.parametrize(
    "text",
    [
        "path,time,label / match.mp4,2.25,serve / match.mp4,13,smash",
        "video,frame,stroke / match,9,serve / match,52,smash",
        "Hits of the final / Zeit;Label / 2,25;serve / ; / 13;smash",
        "Timestamp,Shot / 0:02.250,serve / 0:13,smash",
        "time,label / 2.250,serve / 13.000,smash",
        'Time (ms),event / "2,250",serve / "13,000",smash',
        "t,label / 2.25,serve / 13,smash",
        "hit_frame,label,fps / 90,serve,40 / 520,smash,40",
        "time,unit,label / 2250,ms,serve / 13000,ms,smash",
        "time,frame,label / 0:02,9,serve / 0:13,,smash",
        "frame,time,label / 56,2.25,serve / 325,13,smash",
        "timestamp,time,position,label / 1714570000,2.25,4,serve / 1714570011,13,1,smash",
        "start,end,label / 2.25,2.25,serve / 13,13,smash",
        "start,end,time,label / ,,2.25,serve / ,,13,smash",
        "Name,Position,Duration / serve (1),2250,0 / smash (1),13000,0",
        f"{BORIS} / o,A,serve,POINT,2.25,2.25,match.mp4, / o,B,smash,POINT,13,13,match.mp4,",
    ],
)
def test_each_spelling_gives_the_same_moments(text):
    assert moments(read(text)) == BOTH


def test_a_workbook_has_moments():
    book = openpyxl.Workbook()
    for row in [("Label", "Time"), *BOTH]:
        book.active.append(row)
    book.save("data/match.xlsx")
    assert moments(read_labels("data/match.xlsx")) == BOTH


def test_the_instants_of_other_tools_are_moments():
    frames = (
        f'<image name="frame_{t * 4:06.0f}"><tag label="{name}"/></image>' for name, t in BOTH
    )
    assert moments(read(f"<annotations>{''.join(frames)}</annotations>", "match.xml")) == BOTH
    values = [
        {"ranges": [{"start": t * 4 + 1, "end": t * 4 + 1}], "timelinelabels": [name]}
        for name, t in BOTH
    ]
    results = [{"result": [{"value": value} for value in values]}]
    task = {"data": {"video": "match.mp4"}, "annotations": results}
    assert moments(read([task], "l.json", fps=4)) == BOTH
    project = {
        "file": {"1": {"fname": "match.mp4"}},
        "view": {"1": {"fid_list": [1]}},
        "attribute": {},
        "metadata": {n: {"vid": 1, "z": [t], "xy": [], "av": {"a": n, "b": "x"}} for n, t in BOTH},
    }
    samples = read(project, "l.json", tags="b")
    assert (moments(samples), samples[0].tags) == (BOTH, {"b": "x"})


def test_a_timeline_of_moments_reads_back():
    tags = [{"player": "near", "stroke": "long"}, {"stroke": "flat"}]
    text = (
        "path,start_s,end_s,label,score,time_s,player,stroke / "
        "match.mp4,1.75,2.75,serve,0.9,2.25,near,long / match.mp4,12.5,13.5,smash,0.8,13,,flat"
    )
    rows = [
        {"path": "match.mp4", "start_s": t - 0.5, "end_s": t + 0.5, "label": name, "score": 0.9}
        | {"time_s": t, "player": own.get("player"), "tags": {"stroke": own["stroke"]}}
        | {"box": [1, 2, 3, 4]}
        for (name, t), own in zip(BOTH, tags, strict=True)
    ]
    for content, name in ((text, "l.csv"), (" / ".join(map(json.dumps, rows)), "l.jsonl")):
        samples = read(content, name, tags="stroke")
        assert (moments(samples), [s.tags for s in samples]) == (BOTH, tags)


def test_shuttleset_is_read_by_frame_and_an_empty_flag_means_no():
    text = (
        "rally,ball_round,time,frame_num,player,server,type,backhand / "
        "1,1.0,00:00:02,9.0,A,1,serve,1.0 / 1,2.0,00:00:13,52.0,B,3,smash,"
    )
    samples = read(text, tags="backhand")
    assert moments(samples) == BOTH
    assert [(s.tags["player"], s.tags["backhand"]) for s in samples] == [("A", "yes"), ("B", "no")]


def test_soccernet_has_a_video_for_each_half():
    for half in (1, 2):
        shutil.copy("data/match.mp4", f"data/{half}_224p.mkv")
    keys = ("gameTime", "label", "position", "team", "visibility")
    actions = [
        ("1 - 00:02", "serve", "2250", "home", "visible"),
        ("2 - 00:13", "smash", "13000", "away", "visible"),
        ("2 - 00:15", "serve", "15000", "home", "not shown"),
    ]
    content = {"UrlLocal": "a/b", "annotations": [dict(zip(keys, a, strict=True)) for a in actions]}
    write(content, "Labels-v2.json")
    samples = read_labels("data", tags="team")
    assert (moments(samples), moments(samples.left_out)) == (BOTH, [("", 15)])
    assert [(s.path.name[0], s.tags["team"]) for s in samples] == [("1", "home"), ("2", "away")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,label / 56,a / 328,b", "unit of 328 .* is not stated"),
        ("time,label / 1,a / 2,a / 99,b", r"\(at 99 s\): outside the video"),
        ("time,label / -1.5,a", "outside the video"),
        ("time,label / 1.5,a / ,b", "row 3: it has no times"),
        ("time,label / 1.5,a / soon,b", "row 3: 'soon' is not a time"),
        ("time,label / 1.5,a / 1.504,b", "row 2 and row 3: it has several labels"),
        ("time,label,player / 1.5,a,A / 1.5,b,", "several labels"),
        ("min,sec,label / 0,5,a / 0,9,b", "'min' and 'sec' are about 7 s apart"),
        ("time,frame,label / 0:10,1,a / 0:15,2,b", "'frame' and 'time' .*--fps"),
        ("path,time,label / match.mp4,1714570000,a / match.mp4,1714570009,b", "may hold times"),
        ("path,time,label / match.mp4,2024-05-01 10:00,a / match.mp4,1:05,b", "not a time"),
        ("path,start,label / match.mp4,1.5,a", "'start' may hold times"),
        (
            f"{BORIS} / o,A,hit,POINT,2,2,match.mp4, / o,A,rally,STATE,1,9,match.mp4,",
            r"both moments \(hit\) and spans \(rally\).*--only-labels",
        ),
    ],
)
def test_doubt_about_moments_is_named(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_the_frame_that_an_image_came_from_is_no_moment():
    draw("tennis", 0).save("data/a.jpg")
    assert moments(read("image,frame,label / a.jpg,56,serve")) == [("serve", None)]


def test_tags_are_named_as_typed_and_spelt_one_way():
    text = "time,Sport,Stroke,Athlete / 1,a,Net  shot,Ann / 2,a,net_Shot,ANN / 3,a,, / 4,,lob,Bo"
    samples = read(text, tags=["STROKE"])
    assert [s.tags for s in samples] == [{"STROKE": "Net shot", "player": "Ann"}] * 2 + [{}]
    assert moments(samples.left_out) == [("", 4)]
    with pytest.raises(DataError, match=r"--tag zone: .*time, Sport, Stroke"):
        read(text, tags="zone")
    with pytest.raises(DataError, match="--tag zone: this format has no"):
        read({"match": {"annotations": [{"segment": [1, 2], "label": "a"}]}}, "l.json", tags="zone")


def test_spans_have_tags_and_those_of_two_players_may_overlap():
    instances = "".join(
        f"<instance><start>1</start><end>3</end><code>{code}</code>"
        f"<label><group>Player</group><text>{player}</text></label>"
        f"<label><group>Hand</group><text>left</text></label></instance>"
        for code, player in (("smash", "Ann"), ("block", "Bo"))
    )
    sources = {
        "match.xml": f"<file><ALL_INSTANCES>{instances}</ALL_INSTANCES></file>",
        "match.csv": "start,end,label,player,hand / 1,3,smash,Ann,left / 1.2,3,block,Bo,left",
        "boris.csv": f"{BORIS},Hand / o,Ann,smash,STATE,1,3,match.mp4,,left / "
        "o,Bo,block,STATE,1,3,match.mp4,,left",
    }
    for name, text in sources.items():
        samples = read(text, name, tags="hand")
        assert [s.tags for s in samples] == [{"player": p, "hand": "left"} for p in ("Ann", "Bo")]
        assert [f.kind for f in sportlens.audit(samples, suspects=False) if f.samples] == []


def test_rows_of_one_moment_fill_in_its_tags_or_conflict():
    header = "time,label,player,zone"
    [sample] = read(f"{header} / 1.5,a,,net / 1.54,A,Ann,", tags="zone")
    assert (sample.time_s, sample.tags) == (1.5, {"player": "Ann", "zone": "net"})
    text = f"{header} / 1.5,a,,net / 1.5,a,,back / 3,a,,"
    with pytest.raises(DataError, match="zone back, zone net"):
        read(text, tags="zone")
    samples = read(text, tags="zone", several_labels="skip")
    assert (moments(samples), {s.time_s for s in samples.left_out}) == ([("a", 3)], {1.5})


@pytest.mark.parametrize("seed", range(5))
def test_repeats_and_order_do_not_change_who_acted_when(seed):
    rng = random.Random(seed)
    hits = {(rng.randrange(1, 19), rng.choice("ABCD")) for _ in range(30)}
    rows = [
        f"{time + rng.uniform(0, 0.04):.4f},hit by {player},{player}"
        for time, player in sorted(hits)
        for _ in range(rng.randint(1, 3))
    ]
    rng.shuffle(rows)
    samples = read(" / ".join(["time,label,player", *rows]))
    assert sorted((int(s.time_s), s.tags["player"]) for s in samples) == sorted(hits)


def test_the_audit_of_moments_finds_each_fault_and_cleans_it(run):
    shutil.copy("data/other.mp4", "data/copy.mp4")
    table = write(
        "path,time,label,player,zone,split / match.mp4,1,a,A,net,train / "
        "match.mp4,1.02,a,A,,train / match.mp4,1,b,B,back,train / match.mp4,5,a,A,,train / "
        "match.mp4,5,b,A,,train / match.mp4,99,a,A,,train / lost.mp4,1,a,A,,train / "
        "other.mp4,2,a,A,,train / copy.mp4,9,a,A,net,test"
    )
    result = run("audit", table, "--tag", "zone", "--clean", "clean.csv", "--format", "jsonl")
    rows = [json.loads(line) for line in result.out.splitlines()]
    assert [(row["kind"], row["times_s"] or row.get("tag")) for row in rows] == [
        ("unreadable", [99]),
        ("unreadable", [1]),
        ("conflict", [5, 5]),
        ("leak", [2, 9]),
        ("duplicate", [1, 1.02]),
        *(("imbalance", tag) for tag in (None, "player", "zone")),
    ]
    assert "Balance of the tag zone" in Path("match.csv.audit.report.html").read_text()
    cleaned = read_labels("clean.csv", tags="zone")
    assert moments(cleaned) == [("a", 1), ("b", 1), ("a", 9)]
    assert [s.tags["zone"] for s in cleaned] == ["net", "back", "net"]
    assert {s.time_s for s in cleaned.left_out} == {2, 5}


def test_a_video_in_two_splits_is_a_leak():
    table = write("time,label,split / 1,a,train / 9,a,test")
    assert [f.detail for f in sportlens.audit(table) if f.samples] == [
        "one video in train and test"
    ]
