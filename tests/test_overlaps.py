"""Tags that overlap are merged or raised, and never become classes silently."""

import random
from pathlib import Path

import pytest
from drawn import write_video
from synthetic import draw

import sportlens
from sportlens import DataError, read_labels

ACTIONS = [("serve", 1, 3), ("smash", 12, 14)]


@pytest.fixture(autouse=True)
def _video(_own_folder):
    write_video("match.mp4", [draw("tennis", n).resize((32, 32)) for n in range(30)], rate=1)


def read(rows, **options):
    lines = (f"{label},{start},{end}" for label, start, end in rows)
    Path("match.csv").write_text("\n".join(["label,start_s,end_s", *lines]))
    return [(s.label, s.start_s, s.end_s) for s in read_labels("match.csv", **options)]


@pytest.mark.parametrize("seed", range(5))
def test_neighbours_stay_and_a_second_annotator_adds_nothing(seed):
    rng = random.Random(seed)
    rows = [(rng.choice("abc"), 2 * n, 2 * n + rng.choice([1.5, 2, 2.5])) for n in range(12)]
    assert read(rows) == rows
    again = [(label, start + 0.125, end + rng.uniform(-0.2, 0.2)) for label, start, end in rows]
    assert read(rows + rng.sample(again, 8)) == rows


def test_annotators_who_disagree_are_raised():
    rows = [*ACTIONS, ("serve", 1.2, 3.2), ("lob", 12.3, 14.2)]
    with pytest.raises(DataError, match=r"row 3 and row 5: .*\(smash, lob\)"):
        read(rows)
    assert read(rows, several_labels="first") == ACTIONS
    assert read(rows, several_labels="skip") == ACTIONS[:1]
    assert read(rows, keep_overlaps=True) == rows
    findings = sportlens.audit("match.csv", suspects=False, clean="clean.csv", report="r.html")
    assert [f.detail for f in findings if f.kind == "conflict"] == [
        "overlapping spans labelled lob, smash"
    ]
    assert [sample.label for sample in read_labels("clean.csv")] == ["serve"]


@pytest.mark.parametrize("several_labels", [None, "first", "skip"])
def test_rows_for_periods_are_raised_until_they_are_left_out(several_labels):
    rows = [("First set", 0, 29), ('"Blue, rally"', 1, 15), *ACTIONS, ("#ERROR", 20, 21)]
    with pytest.raises(DataError, match=r"Blue, rally, First set lie over .*--only-labels"):
        read(rows, several_labels=several_labels)
    with pytest.raises(DataError, match=r"row 6: .*#ERROR"):
        read(rows, skip_labels=["first set", "Blue, rally"])
    assert read(rows, only_labels=["serve", "Smash"]) == ACTIONS
    with pytest.raises(DataError, match="no label 'smsh'"):
        read(rows, only_labels=["serve", "smsh"])


def test_a_short_rally_and_rows_for_players_are_not_rival_answers():
    with pytest.raises(DataError, match="rally lie over those of serve, smash"):
        read([("rally", 1, 5), ("serve", 1, 3), ("smash", 3, 5)], several_labels="first")
    with pytest.raises(DataError, match="Ann, Bo have the same times") as raised:
        read([("Ann", 1, 3), ("Bo", 12, 14), *ACTIONS])
    assert "--several-labels" not in str(raised.value)


@pytest.mark.parametrize("command", ["audit", "train", "compare", "evaluate"])
def test_every_command_picks_rows(run, command):
    read([("set", 0, 29), *ACTIONS], keep_overlaps=True)
    Path("timeline.csv").write_text("path,start_s,end_s,label\nmatch.mp4,1,3,serve")
    before = {"train": ["-o", "model"], "evaluate": ["timeline.csv"]}.get(command, [])
    assert "set lie over" in run(command, *before, "match.csv").err
    result = run(command, *before, "match.csv", "--skip-labels", 'set,"a, b"')
    assert (result.status, "no label 'a, b'" in result.err) == (1, True)
