"""The table behind the review page: its rows, their undo, and saves from outside."""

import json
import stat
from dataclasses import replace
from pathlib import Path

import pytest
from drawn import write_video
from released import run_released
from review_tab import TABLE, Tab, open_session
from synthetic import draw
from table_machine import Machine

import sportlens
from sportlens import DataError, OutputError, UsageError
from sportlens.tagging.files import ReviewFiles
from sportlens.tagging.session import Session
from sportlens.tagging.tags import Change, Tag

NOTES = Path("labels.csv.review.json")


@pytest.fixture(autouse=True)
def video():
    """It has 20 s at five frames a second."""
    write_video("a.mp4", [draw("tennis", "still").resize((64, 48))] * 100)


def tab_on(text, encoding="utf-8", **options):
    TABLE.write_bytes(text.encode(encoding))
    return Tab(open_session(**options))


def lines():
    return TABLE.read_text("utf-8-sig").splitlines()


def times():
    found = sportlens.read_labels(TABLE)
    return [s.time_s if s.end_s is None else (s.start_s, s.end_s) for s in found]


@pytest.mark.parametrize("first", [0, 100, 200])
def test_random_work_in_two_tabs_and_a_spreadsheet_loses_nothing(first):
    for seed in range(first, first + 100):
        Machine(seed).run()


def test_other_rows_columns_and_the_users_spelling_stay():
    text = 'Cup final\r\nVideo;Time (s);Label;Note\r\n\r\nb.mp4;0,5; "é";mine\r\n./a.mp4;1,50;hit'
    tab = tab_on(text, "cp1252")
    tab.edit(tab.at(1.5), player="far")
    tab.send(add_tag="stroke")
    tab.add(1.625, stroke="lob; high")
    assert TABLE.read_bytes().decode("cp1252").split("\r\n") == [
        "Cup final",
        "Video;Time (s);Label;Note;player;stroke",
        "",
        'b.mp4;0,5; "é";mine;;',
        "./a.mp4;1,50;hit;;far;",
        './a.mp4;1,6250;hit;;;"lob; high"',
    ]
    for _ in range(3):
        tab.undo()
    assert TABLE.read_bytes().decode("cp1252").rstrip(";") == text


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1250", "Jiří"), ("cp1254", "Şule Ağca"), ("utf-16", "扣杀")]
)
def test_a_table_keeps_its_bytes_in_any_encoding(encoding, name):
    tab = tab_on(f"path,time,label,player\na.mp4,1.5,hit,{name}\n", encoding)
    before = TABLE.read_bytes()
    tab.add(3)
    assert TABLE.read_bytes().startswith(before)
    tab.delete(tab.at(1.5))
    tab.session = open_session()
    tab.undo()
    assert TABLE.read_bytes().startswith(before)


def test_a_letter_that_the_encoding_lacks_is_refused_and_an_ascii_table_becomes_utf8():
    tab = tab_on("path,time,label,player\na.mp4,1.5,hit,Jiří Dvořák\n", "cp1250")
    assert "save it as UTF-8" in tab.state["warnings"][0]
    with pytest.raises(UsageError, match="has no '扣'"):
        tab.add(3, label="扣杀")
    assert len(tab.state["tags"]) == 1
    tab_on("path,time,label\na.mp4,1.5,hit\n").add(3, label="扣杀")
    assert TABLE.read_bytes().decode() == "\ufeffpath,time,label\na.mp4,1.5,hit\na.mp4,3,扣杀\n"


@pytest.mark.parametrize(
    ("header", "row", "moved", "added"),
    [
        ("time,unit", "1400,ms", "2600,ms", "9200,ms"),
        ("time_ms", "1400", "2600", "9200"),
        ("time,frame", "1.4,7", "2.6,13", "9.2,46"),
        ("time,frame", "1,7", "3,13", "9,46"),
        ("frame", "7", "13", "46"),
        ("frame,fps", "70,50", "130,50", "460,50"),
        ("time (mm:ss)", "0:01.4", "0:00:02.6", "0:00:09.2"),
        ("start_s,end_s,time_s", "0.9,1.9,1.4", "2.1,3.1,2.6", "8.7,9.7,9.2"),
        ("start,end", "1.4,1.4", "2.6,2.6", "9.2,9.2"),
    ],
)
def test_moments_are_written_as_the_table_has_them_and_train_reads_the_same(
    header, row, moved, added
):
    tab = tab_on(f"path,label,{header}\na.mp4,hit,{row}\n")
    tab.edit(tab.at(1.4), start=2.6)
    tab.add(9.2)
    assert lines()[1:] == [f"a.mp4,hit,{moved}", f"a.mp4,hit,{added}"]
    assert times() == [tag.start for tag in tab.state["tags"]] == pytest.approx([2.6, 9.2])


@pytest.mark.parametrize(
    ("header", "row", "moved"),
    [
        ("time,duration", "1.4,1", "2.6,1.4"),
        ("start,end,length", "1.4,2.4,1", "2.6,4,1.4"),
        ("start,end,length", "1.4,2.4,12", "2.6,4,12"),  # This length is something else.
        ("start_frame,end_frame", "7,12", "13,20"),
    ],
)
def test_spans_are_written_as_the_table_has_them(header, row, moved):
    tab = tab_on(f"path,label,{header}\na.mp4,hit,{row}\n")
    tab.edit(tab.at(1.4), start=2.6, end=4)
    assert (lines()[1:], times()) == ([f"a.mp4,hit,{moved}"], [pytest.approx((2.6, 4))])


def test_a_new_table_of_whole_seconds_is_read_without_doubt():
    (tab := Tab(open_session())).send(kind="spans")
    tab.add(1, end=19)
    assert (lines()[0], times()) == ("path,label,start_s,end_s", [(1, 19)])


def test_undo_gives_back_the_whole_row_in_its_place():
    text = "path,time,label,note,group,split\na.mp4,1.5,hit,my note,hall-2,test\na.mp4,3,lob,,,\n"
    tab = tab_on(text)
    tab.delete(tab.at(1.5))
    tab.undo()
    assert TABLE.read_text() == text
    tab.edit(tab.at(3), start=1.5)
    tab.undo()
    assert TABLE.read_text() == text
    tab.add(1.9)  # The group and the split are facts about the video, and the note is not.
    assert lines()[-1] == "a.mp4,1.9,hit,,hall-2,test"


def test_of_two_spans_with_one_start_the_chosen_one_goes():
    tab = tab_on("path,start,end,label\na.mp4,1,9,drill\na.mp4,1,3,serve\n")
    tab.delete(tab.state["tags"][1])
    assert lines()[1:] == ["a.mp4,1,9,drill"]


def test_two_tabs_both_count_and_an_overtaken_undo_is_refused_with_the_reason():
    first = tab_on("path,time,label\na.mp4,1.5,hit\n")
    second, seen = Tab(first.session), first.at(1.5)
    first.edit(seen, label="lob")
    second.edit(seen, start=2)
    with pytest.raises(UsageError, match="has had its time changed since"):
        first.undo()
    with pytest.raises(UsageError, match="has just had its label changed elsewhere"):
        second.edit(seen, label="drop")
    assert lines()[1:] == ["a.mp4,2,lob"]
    change = Change(id="once", edits=[(None, Tag("new", "a.mp4", 5, None, {"label": "hit"}))])
    first.session.apply(change)
    open_session().apply(change)
    assert len(lines()) == 3


def test_a_column_is_a_tag_only_if_the_user_makes_it_one():
    tab = tab_on(f"path,time,label,remarks,STROKE\na.mp4,1.5,hit,{'long ' * 99},lob\n")
    assert (tab.at(1.5).values, tab.state["columns"]) == ({"label": "hit"}, ["remarks", "STROKE"])
    tab.send(add_values=[("stroke", "drop"), ("set", "1"), ("game", "2"), ("score", "15-0")])
    tab.add(3, stroke="drop", set="1", game="2", score="15-0")
    assert lines()[::2] == [
        "path,time,label,remarks,STROKE,set,game,score",
        "a.mp4,3,hit,,drop,1,2,15-0",
    ]
    assert [sorted(s.tags) for s in tab.session.training_labels()] == [
        ["stroke"],
        ["game", "score", "set", "stroke"],
    ]
    with pytest.raises(UsageError, match="Name the tag 'split tag'"):
        tab.send(add_tag="split")
    tab.send(drop_tag="stroke")
    assert "stroke" not in tab.at(3).values and "drop" in lines()[2]
    assert "remarks" in open_session(tags=["remarks"]).state()["fields"]


def test_a_renamed_class_is_renamed_everywhere_also_in_later_proposals():
    tab = tab_on("path,time,label\na.mp4,1,forhand\nb.mp4,2,Forhand\na.mp4,3,lob\n")
    tab.send(rename=("label", "forhand", "forehand"))
    tab.propose(7, label="forhand")
    assert [line.split(",")[2] for line in lines()[1:]] == ["forehand", "forehand", "lob"]
    assert tab.state["proposals"][0].values == {"label": "forehand"}
    assert tab.state["values"] == [("label", "forehand"), ("label", "lob")]
    tab.undo()
    assert [line.split(",")[2] for line in lines()[1:]] == ["forhand", "Forhand", "lob"]
    assert tab.state["values"] == [("label", "forhand"), ("label", "lob")]


def test_notes_beside_the_table_and_a_last_row_of_totals_stay():
    text = "path,label,time,,\na.mp4,serve,1.5,,serves\na.mp4,smash,3.267,,1\n"
    text += ",,,,smashes\nTotal,,2,,\n"
    tab = tab_on(text)
    assert times() == [1.5, 3.267]
    for tag in tab.state["tags"]:
        tab.delete(tag)
    tab.add(5)
    assert sorted(lines()[1:-1]) == [",,,,1", ",,,,serves", ",,,,smashes", "a.mp4,hit,5,,"]
    for _ in range(3):
        tab.undo()
    assert TABLE.read_text() == text


def test_a_video_may_have_any_name():
    names = ["#1 final.mp4", " a.mp4", "=1,2.mp4"]
    for name in names:
        Path(name).write_bytes(Path("a.mp4").read_bytes())
    tab = Tab(Session(TABLE, dict.fromkeys(map(Path, names), 20)))
    for name in names:
        tab.add(1.5, video=name)
    assert [sample.path.name for sample in sportlens.read_labels(TABLE)] == names


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_missing_video_is_named_and_its_tags_never_go_to_a_namesake(is_deleted):
    Path("day2").mkdir()
    Path("day2/a.mp4").write_bytes(Path("a.mp4").read_bytes())
    videos = [Path("a.mp4"), Path("day2/a.mp4")][: 1 + is_deleted]
    Tab(Session(TABLE, dict.fromkeys(videos, 20))).add(1.5)
    Path("a.mp4").unlink() if is_deleted else Path("a.mp4").rename("final.mp4")
    state = Session(TABLE, {Path("day2/a.mp4"): 20}).state()
    assert not state["tags"] and state["warnings"][0].startswith("a.mp4 is missing")
    with pytest.raises(DataError, match=r"such as a.mp4: no such file"):
        sportlens.read_labels(TABLE)
    assert sportlens.read_labels(TABLE, media="day2")[0].path == Path("day2/a.mp4")


def test_a_table_that_cannot_be_written_back_is_refused_at_once_with_a_way_on(run):
    Path("b.mp4").write_bytes(Path("a.mp4").read_bytes())
    Path("a.csv").write_text("time,label\n1.5,hit\n")
    with pytest.raises(OutputError, match=r"a.csv: with a new tag, .*b.mp4.*--clean a-2.csv"):
        Session(Path("a.csv"), {Path("a.mp4"): 20, Path("b.mp4"): 20})
    TABLE.write_text("path,time,label\na.mp4,1.5,hit\n")
    TABLE.chmod(0o444)
    with pytest.raises(OutputError, match="it is read-only") as refusal:
        open_session()
    assert run(*str(refusal.value).split("`")[1].split()[1:]).status == 0
    (tab := Tab(Session(Path("labels-2.csv"), {Path("a.mp4"): 20}))).add(3)
    assert [tag.start for tag in tab.state["tags"]] == [1.5, 3]


def test_the_notes_are_as_private_as_the_table():
    tab = tab_on("path,time,label\na.mp4,1.5,hit\n")
    TABLE.chmod(0o600)
    tab.add(3)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (TABLE, NOTES)} == {0o600}
    TABLE.chmod(0o400)
    with pytest.raises(OutputError, match="read-only"):
        tab.add(5)
    assert len(lines()) == 3


def test_a_table_that_has_become_unreadable_is_named_and_can_be_put_back():
    tab = tab_on(good := "path,time,label\na.mp4,12.5,hit\n")
    TABLE.write_text(wrong := "path,time,label\na.mp4,12.Mai,hit\n")
    for session in (tab.session, open_session()):
        tab.session = session
        assert tab.state["problem"] and tab.state["can_put_back"]
        with pytest.raises(OutputError):
            tab.add(1)
        assert TABLE.read_text() == wrong
    tab.send(put_back=True)
    assert (TABLE.read_text(), Path("labels-unreadable.csv").read_text()) == (good, wrong)


def accidents(tab):
    return [each["text"] for each in tab.state["outside"] if each["is_accident"]]


def test_what_an_old_copy_turns_back_is_offered_back_and_its_own_changes_stay():
    tab = tab_on("path,time,label\na.mp4,1.2670,hit\na.mp4,3,hit\na.mp4,5,hit\na.mp4,7,hit\n")
    tab.edit(tab.at(1.267), label="lob")
    tab.edit(tab.at(3), start=9)
    tab.delete(tab.at(5))
    tab.add(11)
    rows = ["7;drop;", "5;hit;", "3;hit;b", "1,267;hit;a"]
    TABLE.write_text("path;time;label;remark\n" + "".join(f"a.mp4;{row}\n" for row in rows))
    assert (len(accidents(tab)), len(tab.state["outside"])) == (4, 5)
    tab.session = open_session()
    tab.restore_accidents()
    wanted = ["a.mp4;1,267;lob;a", "a.mp4;11;hit;", "a.mp4;7;drop;", "a.mp4;9;hit;b"]
    assert (sorted(lines()[1:]), accidents(tab)) == (wanted, [])
    tab.undo()
    assert len(accidents(tab)) == 4


def test_what_a_spreadsheet_garbles_is_named_and_offered_back():
    text = (
        "path,label,time\na.mp4,扣杀,1.5\na.mp4,发球,2\na.mp4,1-2,3\na.mp4,Jiří,4\na.mp4,x,5.267\n"
    )
    tab = tab_on(text, "utf-8-sig")
    rows = ["??,1.5", "??,2", "2-Jan,3", "Jir?,4", "x,5267", "new,25:10:00"]
    TABLE.write_text("path,label,time\n" + "".join(f"a.mp4,{row}\n" for row in rows))
    assert "its label was \u201c扣杀\u201d, and is now \u201c??\u201d" in accidents(tab)[0]
    tab.restore_accidents()
    assert lines()[:-1] == text.splitlines()
    assert tab.state["warnings"] == [
        "Row 7 has the tag at 25:10:00.000 of a.mp4, which is outside that video."
    ]


def test_rows_from_the_page_are_followed_through_garbled_times_and_new_names():
    (tab := Tab(open_session())).send(add_tag="stroke")
    for time_s in (0.68, 1.44, 2.04, 2.36):
        tab.add(time_s, stroke="lob")
    ids, text = [tag.id for tag in tab.state["tags"]], TABLE.read_text()
    Path("a.mp4").rename("final.mp4")
    TABLE.write_text(text := text.replace("a.mp4", "final.mp4"))
    tab.session = Session(TABLE, {Path("final.mp4"): 20})
    assert [tag.id for tag in tab.state["tags"]] == ids
    TABLE.write_text(text := text.replace("stroke", "Shot").replace("2.04", "2.08"))
    assert (accidents(tab), tab.state["fields"][2:]) == ([], ["Shot"])
    TABLE.write_text(text.replace("1.44", "1440").replace("2.36", "2360"))
    assert [tag.id for tag in tab.state["tags"]] == ids
    tab.restore_accidents()
    assert TABLE.read_text() == text


def test_two_tags_at_one_moment_are_pointed_out_and_a_merge_leaves_one_spelling():
    tab = tab_on("path,time,label\na.mp4,1.44,hit\na.mp4,1.44,serve\n")
    assert "another tag at or beside the tag at 00:01.440 of a.mp4" in tab.state["warnings"][0]
    tab.send(rename=("label", "serve", "Hit"))
    assert lines()[1:] == ["a.mp4,1.44,Hit"] * 2


@pytest.mark.parametrize("writes", [1, 2])
def test_a_crash_between_the_two_files_loses_and_repeats_nothing(monkeypatch, writes):
    tab = tab_on("path,time,label\na.mp4,1.5,hit\n")
    change = Change(id="one", edits=[(None, Tag("new", "a.mp4", 5, None, {"label": "hit"}))])
    moves, move = [], Path.replace

    def dying(path, target):
        if len(moves) == writes - 1 and Path(target).name in (TABLE.name, NOTES.name):
            raise KeyboardInterrupt
        moves.extend([target] * (Path(target).name == TABLE.name))
        return move(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        tab.session.apply(change)
    assert len(lines()) == 1 + writes
    tab.session = open_session()
    tab.session.apply(change)
    assert (times(), tab.state["outside"]) == ([1.5, 5], [])
    tab.send(undo="one")
    assert times() == [1.5]


def test_proposals_teach_nothing_and_rejections_teach_no_action_also_with_no_tag_there():
    for name in ("b.mp4", "c.mp4"):
        Path(name).write_bytes(Path("a.mp4").read_bytes())
    TABLE.write_text("path,time,label,split\na.mp4,6,hit,\na.mp4,8,hit,\nc.mp4,1.5,hit,test\n")
    tab = Tab(Session(TABLE, {Path(f"{name}.mp4"): 20 for name in "abc"}))
    tab.propose(6.1, 6.2, 12)
    for video in ("b.mp4", "c.mp4"):
        tab.propose(4, video=video)
    assert [tag.start for tag in tab.state["proposals"]] == [6.2, 12, 4, 4]
    tab.send(decided=[tag.id for tag in tab.state["proposals"][1:]])
    labels = tab.session.training_labels()
    assert (labels, [s.time_s for s in labels.left_out]) == (sportlens.read_labels(TABLE), [6.2])
    assert {path.name: sum(own, ()) for path, own in labels.stretches.items()} == {
        "a.mp4": pytest.approx((5.65, 8.35, 11.65, 12.35)),
        "b.mp4": pytest.approx((3.65, 4.35)),
    }


def test_deleting_a_tag_does_not_bring_up_the_proposal_that_it_covered():
    tab = tab_on("path,time,label\na.mp4,6,hit\n")
    tab.propose(6.1, 12)
    tab.delete(tab.at(6))
    accepted = replace(proposal := tab.state["proposals"][0], id="own", score=None)
    tab.send(edits=[(None, accepted)], decided=[proposal.id])
    assert (tab.state["proposals"], tab.session.training_labels().left_out) == ([], [])
    tab.undo()
    assert tab.state["proposals"] == [proposal]


def test_a_proposal_is_decided_only_once():
    tab = tab_on("path,time,label\na.mp4,6,hit\n")
    tab.propose(9, 12)
    first, second = tab.state["proposals"]
    tab.send(edits=[(None, replace(first, id="own", score=None))], decided=[first.id])
    for edits in ([], [(None, Tag("other", "a.mp4", 9, None, {"label": "serve"}))]):
        with pytest.raises(UsageError, match="decided elsewhere"):
            tab.send(edits=edits, decided=[first.id])
    tab.session.propose("a.mp4", [replace(second, id="learnt anew")], "moments")
    with pytest.raises(UsageError, match="replaced"):
        tab.send(decided=[second.id])
    tab.send(edits=[(None, replace(second, id="kept", score=None))], decided=[second.id])
    assert (times(), tab.state["proposals"]) == ([6, 9, 12], [])


OLD_REVIEW = """
from pathlib import Path
from sportlens.tagging.desk import Desk
from sportlens.tagging.tags import Change, Tag

def tag(start, score=None, **values):
    end = start + 17 if "{kind}" == "spans" else None
    return Tag(video="a.mp4", start=start, end=end, values={{"label": "hit"}} | values, score=score)

table = Path("labels.csv")
desk = Desk(table, {{Path("a.mp4"): 20}}, "{kind}")
desk.apply(Change(edits=[(None, tag(1, stroke="lob")), (None, tag(2, remark="late"))]))
old = table.read_bytes()
desk.apply(Change(edits=[(tag(1, stroke="lob"), tag(1, stroke="drop")), (None, tag(3))]))
desk.apply(Change(add_values=[("label", "unused")], reject=[tag(0, 0.4)]))
desk.propose("a.mp4", [tag(0, 0.4), tag(19, 0.5, stroke="lob")], "{kind}")
table.write_bytes(old)
{noticed} and desk.state()
"""


@pytest.mark.parametrize(("kind", "noticed"), [("moments", True), ("spans", False)])
def test_the_tables_and_notes_of_the_last_release_open_whole(kind, noticed):
    run_released(OLD_REVIEW.format(kind=kind, noticed=noticed), commit="3248503")
    assert json.loads(NOTES.read_text())["format_version"] == 1
    tab = Tab(open_session())
    assert (tab.state["kind"], tab.state["fields"][2:]) == (kind, ["stroke"])
    assert [tag.start for tag in tab.state["proposals"]] == [19]
    assert ("label", "unused") in tab.state["values"] and len(accidents(tab)) == 2
    tab.session = open_session()
    tab.restore_accidents()
    assert [(tag.start, tag.values.get("stroke")) for tag in tab.state["tags"]] == [
        (1, "drop"),
        (2, None),
        (3, None),
    ]
    assert "late" in lines()[2]


def test_damaged_notes_are_named():
    NOTES.write_text('{"format_version": 3}')
    with pytest.raises(DataError, match=r"review.json: it is damaged, or from a newer"):
        ReviewFiles(TABLE).read_notes()
