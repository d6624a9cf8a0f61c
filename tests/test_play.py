"""What a spotter makes of a match besides its peaks: sound, rallies, names and corrections."""

from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from rallies import figure, put_in_cache, rally, write_sheet
from synthetic import draw

import sportlens
from sportlens.athletes.onsets import onsets_in
from sportlens.athletes.steps import RATE
from sportlens.media.sound import SOUND_RATE
from sportlens.spotting.kits import among_known, names_by_kit, two_kits
from sportlens.spotting.listening import listen
from sportlens.spotting.rallies import are_in_play, rally_numbers

RED, WHITE = (0.7, 0.15, 0.2), (0.85, 0.85, 0.88)


pytestmark = pytest.mark.usefixtures("quick_spotters")


def match(path, seed, near=RED, far=WHITE, seconds=12):
    hits = rally(path, seed, seconds)
    kits = {"near": near, "far": far}
    put_in_cache(
        path, [figure(p, hits, seconds, [seed, n], kit=kits[p]) for n, p in enumerate(kits)]
    )
    return hits


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """In its tags, the coach is in red and the pupil in white. They never change ends."""
    folder, names = tmp_path_factory.mktemp("named"), {"near": "coach", "far": "pupil"}
    videos = {
        f"{n}.mp4": [
            (t, label, names[who], f) for t, label, who, f in match(folder / f"{n}.mp4", n)
        ]
        for n in range(4)
    }
    sportlens.train(write_sheet(folder / "hits.csv", videos), folder / "model")
    return folder / "model"


def test_people_keep_their_names_when_they_change_ends(named, run):
    hits = match("changed.mp4", 30, near=WHITE, far=RED)
    found = sportlens.timeline("changed.mp4", named)
    assert [(m.side, m.player) for m in found] == [
        (who, {"near": "pupil", "far": "coach"}[who]) for _, _, who, _ in hits
    ]
    assert sum(path.stat().st_size for path in named.rglob("*")) < 15e6
    match("others.mp4", 31, near=(0.1, 0.7, 0.1), far=(0.1, 0.7, 0.1))
    result = run("timeline", "others.mp4", "-m", named, "--format=jsonl")
    assert {(row["player"], row["side"]) for row in result.rows} == {(None, "near"), (None, "far")}
    assert "only their side is given" in result.err


@given(st.lists(st.booleans(), min_size=1, max_size=20))
def test_two_kits_are_named_by_colour_in_any_order_unless_they_are_alike(order):
    def worn(one, other):
        pair = np.array([[*one, *one], [*other, *other]])
        return np.array([pair if is_first else pair[::-1] for is_first in order])

    names = names_by_kit(worn(RED, WHITE), two_kits(worn(RED, WHITE)))
    assert names == ["red" if is_first else "white" for is_first in order]
    assert two_kits(worn(WHITE, (0.8, 0.8, 0.82))) == []


def test_only_the_same_two_kits_keep_their_names_in_another_file():
    def pair(one, other):
        return two_kits(np.array([[[*one, *one], [*other, *other]]]))

    known = [pair(RED, WHITE)]
    assert {name for name, _ in among_known(pair(WHITE, (0.6, 0.12, 0.15)), known)} == {
        "red",
        "white",
    }
    assert {name for name, _ in among_known(pair(RED, (0.1, 0.1, 0.1)), known)} == {
        "red 2",
        "black",
    }


def clicks_at(times_s, seconds, seed=0):
    random = np.random.default_rng(seed)
    sound = 0.002 * random.standard_normal(seconds * SOUND_RATE)
    for first in np.rint(np.asarray(times_s) * SOUND_RATE).astype(int):
        sound[first : first + 480] += random.standard_normal(480) * np.linspace(0.5, 0, 480)
    return onsets_in(sound.astype(np.float32))


@pytest.mark.parametrize("lag_s", [0, 0.18])
def test_clicks_time_the_hits_whatever_their_lag(lag_s):
    random = np.random.default_rng(1)
    hits_s = np.cumsum(random.uniform(0.8, 1.6, 30))
    swings_s = np.append(hits_s + random.normal(0, 0.05, 30), 45)
    heard_s, gains = listen(swings_s, [0.8] * 31, clicks_at(hits_s + lag_s, 50))
    assert heard_s[:30] == pytest.approx(hits_s, abs=0.03)
    assert gains[-1] < 0 < np.median(gains)


@pytest.mark.parametrize(
    "beats_s", [[], np.arange(0.3, 49, 0.47), np.random.default_rng(5).uniform(0, 49, 60)]
)
def test_silence_music_and_the_next_table_change_nothing(beats_s):
    swings_s = np.cumsum(np.random.default_rng(1).uniform(0.8, 1.6, 30))
    heard_s, gains = listen(swings_s, [0.8] * 30, clicks_at(beats_s, 50))
    assert (heard_s.tolist(), gains.any()) == (swings_s.tolist(), False)


@pytest.mark.parametrize("gap_s", [0.5, 1.4])
def test_pauses_are_learnt_and_a_ball_knocked_back_is_no_rally(gap_s):
    times_s = 5 + gap_s * np.array([0, 1, 2, 4, 5, 11, 17, 18, 19, 21, 22])
    serves = [row in (0, 6, 9) for row in range(11)]
    kept = are_in_play(times_s, serves, [0.9] * 11, (0, 60))
    assert np.flatnonzero(~kept).tolist() == [5]
    assert (
        rally_numbers(times_s[kept], np.array(serves)[kept]).tolist() == [1] * 5 + [2] * 3 + [3] * 2
    )


def test_chapters_of_one_recording_are_one_match(named):
    hits = [(0.5 + n, "high", ("near", "far")[n % 2], "soft") for n in range(16)]
    tracks = [figure("near", hits, 16, 0, kit=RED), figure("far", hits, 16, 1, kit=WHITE)]
    for name, first in (("GH01.mp4", 0), ("GH02.mp4", 8)):
        write_video(name, [draw("tennis", "chapters")] * 40, 5)
        Path(name).write_bytes(Path(name).read_bytes() + bytes(8 * first))
        put_in_cache(name, [track.at(np.arange(8 * RATE) + first * RATE) for track in tracks])
    match("other.mp4", 32)
    one, other, two = sportlens.timelines(["GH01.mp4", "other.mp4", "GH02.mp4"], named)
    assert {(m.recording, m.rally) for m in one + two} == {("GH01.mp4", 1)}
    assert [m.time_s for m in two] == pytest.approx([hit[0] for hit in hits[:8]], abs=0.1)
    assert {m.recording for m in other} == {"other.mp4"}


def test_corrections_alone_are_learnt_and_the_rest_is_kept(named, run):
    hits = match("match.mp4", 33, seconds=30)
    before = sportlens.timeline("match.mp4", named)
    renamed = [hit for hit in hits if hit[1] == "high"]
    for name, rows in (("a.csv", renamed[:2]), ("b.csv", renamed[2:])):
        Path(name).write_text(
            "path,time,label\n" + "".join(f"match.mp4,{r[0]},smash\n" for r in rows)
        )
    result = run("train", "a.csv", "b.csv", "--from", named, "-o", "better")
    assert f"Right of {len(renamed)} corrections: 0 before, and {len(renamed)} after" in result.err
    after = sportlens.timeline("match.mp4", "better")
    wanted = ["smash" if hit in renamed else hit[1] for hit in hits]
    assert [m.label for m in after] == wanted
    assert [m.player for m in after] == [m.player for m in before]
    others = [hit for hit in match("next.mp4", 34) if hit[1] == "low"]
    found = [m.time_s for m in sportlens.timeline("next.mp4", "better") if m.label == "low"]
    assert found == pytest.approx([hit[0] for hit in others], abs=0.1)


def test_a_video_with_only_a_few_of_its_strokes_tagged_unlearns_none(run):
    videos = {f"{n}.mp4": rally(f"{n}.mp4", n) for n in range(3)}
    hits = rally("part.mp4", 35, seconds=30)
    result = run("train", write_sheet("hits.csv", videos | {"part.mp4": hits[::8]}), "-o", "model")
    assert "Most clear moments in part.mp4 have no tag" in result.err
    assert len(sportlens.timeline("part.mp4", "model")) == len(hits)


def test_only_a_model_of_moments_can_be_corrected(run, small_model):
    write_sheet("hits.csv", {"v.mp4": rally("v.mp4", 36)})
    result = run("train", "hits.csv", "--from", small_model, "-o", "model")
    assert (result.status, "needs a model of moments" in result.err) == (2, True)
