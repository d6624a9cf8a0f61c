"""The table behind the review page, and what it teaches."""

from pathlib import Path

import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from rallies import figure
from synthetic import draw

import sportlens
from sportlens.tagging.desk import Desk
from sportlens.tagging.stretches import been_through
from sportlens.tagging.table import TagTable
from sportlens.tagging.tags import Change, Tag
from sportlens.training.moments.lessons import in_folds, lessons_of

TABLE = Path("labels.csv")


def tag(start, score=None, **values):
    return Tag(video="a.mp4", start=start, values={"label": "hit"} | values, score=score)


@pytest.fixture
def desk():
    write_video("a.mp4", [draw("tennis", "still")] * 10)
    return lambda: Desk(TABLE, {Path("a.mp4"): 100}, None)


def test_other_rows_columns_and_the_users_spelling_stay(desk):
    text = "Cup final\r\nVideo;Time (s);Label;Note\r\n\r\n"
    text += "b.mp4;0,5;é;mine\r\n./a.mp4;0:01,5;hit;keep\r\n"
    TABLE.write_text(text, "cp1252", newline="")
    desk().apply(
        Change(edits=[(tag(1.5), tag(1.5, player="far")), (None, tag(1.625, stroke="lob"))])
    )
    assert TABLE.read_text("utf-8-sig").splitlines()[1:] == [
        "Video;Time (s);Label;Note;player;stroke",
        ";;;;;",
        "b.mp4;0,5;é;mine;;",
        "./a.mp4;0:01,5;hit;keep;far;",
        "./a.mp4;1,6250;hit;;;lob",
    ]
    assert [s.time_s for s in sportlens.read_labels(TABLE, skip_missing=True)] == [1.5, 1.625]


def test_two_edits_of_one_row_both_count_and_a_repeated_change_does_nothing(desk):
    own, added = desk(), Change(edits=[(None, tag(1))])
    for change in (added, added, Change(edits=[(tag(1), tag(1, player="far"))])):
        own.apply(change)
    own.apply(Change(edits=[(tag(1), tag(1, label="lob")), (None, tag(1, player="near"))]))
    assert desk().state()["tags"] == [tag(1, label="lob", player="far"), tag(1, player="near")]


def test_a_table_that_is_wrong_is_named_and_never_written_over(desk):
    own = desk()
    TABLE.write_text(wrong := "path,time,label\na.mp4,soon,hit\n")
    assert "row 2: 'soon' is not a time" in own.state()["problem"]
    with pytest.raises(sportlens.DataError):
        own.apply(Change(edits=[(None, tag(1))]))
    assert TABLE.read_text() == wrong


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["", "a", '=b,"c', "é;"])), max_size=12)
)
def test_the_file_always_holds_what_was_tagged(tmp_path_factory, steps):
    path, wanted = tmp_path_factory.mktemp("table") / "t.csv", {}
    for time_s, label in steps:
        table = TagTable(path, [path.with_name("a.mp4")])
        table.edit([(wanted.pop(time_s, None), tag(time_s, label=label) if label else None)])
        table.save()
        wanted |= {time_s: tag(time_s, label=label)} if label else {}
    assert {t.start: t for t in TagTable(path, [path.with_name("a.mp4")]).tags} == wanted


def test_only_stretches_that_were_gone_through_teach_no_action():
    tags = [tag(10), tag(12), tag(20), tag(30)]
    found = been_through(tags, [tag(50)], [(19, 31), (60, 90)], 100)
    assert sum(found, ()) == pytest.approx((9.65, 12.35, 19.65, 30.35, 49.65, 50.35))


def test_proposals_teach_nothing_and_a_rejected_one_teaches_no_action(desk):
    own = desk()
    own.propose("a.mp4", [tag(time_s, 0.5) for time_s in (1.1, 2, 9)], "moments")
    own.apply(Change(edits=[(None, tag(1)), (None, tag(3))], reject=[tag(9, 0.5)]))
    labels = own.lessons()
    assert ([s.time_s for s in labels], [s.time_s for s in labels.left_out]) == ([1, 3], [2])
    tracks, stretches = [figure("near", [], 12, 0)], labels.stretches[Path("a.mp4")]
    folds, _ = in_folds(lessons_of(labels, labels.left_out, tracks, 12, stretches))
    assert sorted(len(lesson.tags) for fold in folds for lesson in fold) == [0, 1, 1]
    assert "0.5" not in TABLE.read_text()


def test_a_last_row_of_totals_is_no_tag_and_stays_the_last(desk):
    TABLE.write_text("path,time,label\na.mp4,0.5,hit\nTotal,0.5,\n")
    table = TagTable(TABLE, [Path("a.mp4")])
    assert table.tags == [tag(0.5)]
    table.edit([(None, tag(1.5))])
    table.save()
    assert TABLE.read_text().splitlines()[-1] == "Total,0.5,"
    assert [sample.time_s for sample in sportlens.read_labels(TABLE)] == [0.5, 1.5]


def test_an_outside_edit_is_a_loss_only_if_it_removes_or_turns_back_a_tag(desk):
    own = desk()
    own.apply(Change(edits=[(None, tag(start, player="near")) for start in (1.267, 3, 5)]))
    TABLE.write_text(old := TABLE.read_text().replace("1.2670", "1.27").replace("hit", "lob", 1))
    assert own.state()["lost"] == []
    wanted = [tag(1.27, label="lob", player="near"), tag(3, player="far"), tag(5.2, player="near")]
    edits = [(tag(3, player="near"), wanted[1]), (tag(5, player="near"), wanted[2]), (None, tag(7))]
    own.apply(Change(edits=edits))
    TABLE.write_text(old)
    lost = (own := desk()).state()["lost"]
    assert len(lost) == 3
    own.apply(Change(edits=lost))
    assert (own.state()["tags"], own.state()["lost"]) == ([*wanted, tag(7)], [])
