"""What tagging tools write beside the plain cases: projects, markers, modifiers, subdivisions."""

import random
import shutil
from pathlib import Path

import pytest
from drawn import write_video
from synthetic import draw

from sportlens import DataError, read_labels


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("media") / "match.mp4"
    write_video(path, [draw("tennis", 0).resize((32, 32))] * 80, rate=2)
    return path


@pytest.fixture
def read(video, _own_folder):
    for name in ("match", "a", "b", "c", "d"):
        shutil.copy(video, f"{name}.mp4")

    def read(name, text, **options):
        Path(name).write_text(text, encoding="utf-8")
        return read_labels(name, **options)

    return read


def spans(samples):
    return [(s.label, s.start_s, s.end_s) for s in samples]


def project(tasks, tagged):
    """Write a project as CVAT does. A task has a video, a subset, a start, a step and a size."""
    meta, images, offsets = "", "", {}
    for number, (name, subset, start, step, size) in enumerate(tasks, 8):
        meta += (
            f"<task><id>{number}</id><size>{size}</size><subset>{subset}</subset>"
            f"<start_frame>{start}</start_frame><stop_frame>{start + step * (size - 1)}"
            f"</stop_frame><frame_filter>step={step}</frame_filter><source>{name}</source></task>"
        )
        offset = offsets.get(subset, 0)
        offsets[subset] = offset + start + step * size
        for frame in (offset + start + step * index for index in tagged.get(name, ())):
            images += f'<image name="frame_{frame:06}" subset="{subset}" task_id="{number}">'
            images += '<tag label="smash"/></image>'
    return (
        f"<annotations><meta><project><tasks>{meta}</tasks></project></meta>{images}</annotations>"
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_cvat_projects_frames_are_those_of_each_tasks_video(read, seed):
    pick = random.Random(seed)
    subsets = sorted(pick.choices(["train", "val"], k=4))
    tasks = [
        (f"{name}.mp4", subset, pick.randrange(9), pick.randint(1, 3), pick.randint(6, 20))
        for name, subset in zip("abcd", subsets, strict=True)
    ]
    # The first task has no tag, and still takes up its numbers.
    samples = read("l.xml", project(tasks, {task[0]: (2, 3, 4) for task in tasks[1:]}))
    assert [(s.path.name, s.split, s.start_s, s.end_s) for s in samples] == [
        (name, subset, (start + 2 * step) / 2, (start + 5 * step) / 2)
        for name, subset, start, step, _ in tasks[1:]
    ]


def test_a_cvat_frame_that_its_task_cannot_have_is_refused(read):
    text = project([("a.mp4", "", 0, 1, 20), ("b.mp4", "", 0, 1, 60)], {"b.mp4": [2]})
    assert [s.time_s for s in read("l.xml", text)] == [1]
    with pytest.raises(DataError, match=r"frame 2: it lies outside its task, b\.mp4"):
        read("l.xml", text.replace("frame_000022", "frame_000002"))


EVENTS = [("Shot", 1, 3), ("Aufstellung", 0, 0), ("Wechsel", 2, 2), ("Wechsel", 30, 30)]
LONGOMATCH = "".join(
    f"CATEGORY: {name}\nName;Time;Start;Stop;Team\n{name} 001;;0:{a:02},000;0:{b:02},000;\n\n"
    for name, a, b in EVENTS
)
SPORTSCODE = "<file><ALL_INSTANCES>{}</ALL_INSTANCES></file>".format(
    "".join(
        f"<instance><start>{a}</start><end>{b}</end><code>{name}</code></instance>"
        for name, a, b in EVENTS
    )
)


@pytest.mark.parametrize(("name", "text"), [("match.csv", LONGOMATCH), ("match.xml", SPORTSCODE)])
def test_a_tools_events_with_no_length_are_passed_over_unless_they_are_picked(
    read, caplog, name, text
):
    assert spans(read(name, text)) == [("Shot", 1, 3)]
    assert "passed over 3 events with no length" in caplog.text
    assert [s.time_s for s in read(name, text, only_labels="Wechsel")] == [2, 30]


def test_a_typed_span_with_no_length_is_named(read):
    with pytest.raises(DataError, match=r"\(5 s to 5 s\): it has no length"):
        read("match.csv", "start,end,label\n1,3,a\n5,5,a")


def boris(columns, *rows):
    lines = (f"o,Ana,swing,match.mp4,{row}" for row in rows)
    return "\n".join([f"Observation id,Subject,Behavior,Media file name,{columns}", *lines])


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("Modifier #1,Behavior type", "left", "right"),
        ("Modifiers,Status", "", "left|high"),
        ("Modifier 1,Modifier 2,Status", "left,low", "left,high"),
    ],
)
def test_boris_states_are_paired_by_their_modifiers(read, columns, first, second):
    rows = [f"{first},START,10", f"{second},START,13", f"{first},STOP,14", f"{second},STOP,17"]
    samples = read("l.csv", boris(f"{columns},Time", *rows))
    assert spans(samples) == [("swing", 10, 14), ("swing", 13, 17)]


def test_a_boris_stop_ends_its_own_state_or_else_the_only_one(read):
    columns = "Modifier #1,Status,Time"
    nested = boris(columns, "left,START,1", "right,START,2", "right,STOP,3", "left,STOP,9")
    samples = read("l.csv", nested, label_column="Modifier #1", keep_overlaps=True)
    assert sorted(spans(samples)) == [("left", 1, 9), ("right", 2, 3)]
    assert spans(read("l.csv", boris(columns, "left,START,1", ",STOP,3"))) == [("swing", 1, 3)]
    for last, problem in (("up,STOP,3", "STOP"), ("left,START,3", "START")):
        with pytest.raises(DataError, match=f"row 4: this {problem} of swing is not one of a pair"):
            read("l.csv", boris(columns, "left,START,1", "right,START,2", last))


def tier(name, parent, *annotations):
    """An annotation has a value, and two slots, or else its parent and the part before it."""
    text = ""
    for value, first, second in annotations:
        kind, about = "ALIGNABLE", f'TIME_SLOT_REF1="{first}" TIME_SLOT_REF2="{second}"'
        if isinstance(first, str):
            kind, about = "REF", f'ANNOTATION_REF="{first}"'
            about += f' PREVIOUS_ANNOTATION="{second}"' if second else ""
        text += f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{value}" {about}>'
        text += f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
    return f'<TIER TIER_ID="{name}" {parent and f"PARENT_REF={parent!r}"}>{text}</TIER>'


def document(*tiers):
    times = {1: 'TIME_VALUE="2000"', 4: 'TIME_VALUE="8000"', 5: 'TIME_VALUE="9000"'}
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{n}" {times.get(n, "")}/>' for n in range(9))
    inside = f"<TIME_ORDER>{slots}</TIME_ORDER>" + "".join(tiers)
    return f"<ANNOTATION_DOCUMENT>{inside}</ANNOTATION_DOCUMENT>"


SUBDIVIDED = document(
    tier("note", "part", ("good", "late", "")),
    tier("part", "stroke", ("late", "lob", "early"), ("early", "lob", "")),
    tier("phase", "stroke", ("toss", 1, 6), ("hit", 6, 2), ("rest", 2, 3), ("end", 3, 4)),
    tier("stroke", "rally", ("serve", 1, 2), ("lob", 2, 3), ("drop", 3, 4), ("smash", 4, 5)),
    tier("rally", "", ("won", 1, 5)),
    tier("loose", "", ("stray", 7, 8)),
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rally", [("won", 2, 9)]),
        ("stroke", [("serve", 2, 4), ("lob", 4, 6), ("drop", 6, 8), ("smash", 8, 9)]),
        ("phase", [("toss", 2, 3), ("hit", 3, 4), ("rest", 4, 6), ("end", 6, 8)]),
        ("part", [("late", 5, 6), ("early", 4, 5)]),
        ("note", [("good", 5, 6)]),
    ],
)
def test_elans_subdivisions_share_their_parents_time(read, name, expected):
    assert spans(read("match.eaf", SUBDIVIDED, label_column=name)) == expected


def test_an_elan_annotation_that_nothing_times_is_named(read):
    with pytest.raises(DataError, match="annotation stray: it has no time"):
        read("match.eaf", SUBDIVIDED, label_column="loose")
    with pytest.raises(DataError, match="annotation a: it has no time"):
        read("match.eaf", document(tier("t", "", ("a", 1, 2), ("b", 2, 3), ("c", 3, 2))))
    with pytest.raises(DataError, match="the tier t descends from itself"):
        read("match.eaf", document(tier("t", "t", ("a", 1, 4))))


@pytest.mark.parametrize("unknown", ["未知球種", "未知球种", "Unknown"])
@pytest.mark.parametrize("skips", [False, True])
def test_shuttlesets_unknown_type_is_no_class_and_yields_to_a_real_stroke(read, unknown, skips):
    rows = [f"4,A,{unknown},", "4.0,A,殺球,1.0", f"4.0,B,{unknown},", f"20.0,B,{unknown},"]
    rows += ["30.0,A,長球,", f"30.0,A,{unknown},1.0"]
    text = "\n".join(["ball_round,frame_num,player,type,backhand", *(f"1,{row}" for row in rows)])
    samples = read("match.csv", text, tags="backhand", skip_labels=[unknown] if skips else [])
    found = [(s.label, s.time_s, s.tags["backhand"]) for s in samples]
    assert found == [("殺球", 2, "yes"), ("長球", 15, "no")]
    assert [s.time_s for s in samples.left_out] == [10]
