"""Learning, finding and scoring moments."""

import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from rallies import figure, put_in_cache, rally, record_of, write_sheet
from synthetic import draw

import sportlens
from sportlens import Sample
from sportlens.athletes import record as records
from sportlens.athletes.steps import RATE
from sportlens.data.moments import tagged_stretches
from sportlens.spotting import network
from sportlens.spotting.curves import Curves
from sportlens.spotting.decoding import choose_moments
from sportlens.spotting.learning.actors import choose_actors
from sportlens.spotting.learning.excerpts import excerpts_of, in_folds
from sportlens.spotting.settings import SpotterSettings

pytestmark = pytest.mark.usefixtures("quick_spotters")


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rallies")
    return write_sheet(
        folder / "hits.csv", {f"{n}.mp4": rally(folder / f"{n}.mp4", n) for n in range(4)}
    )


@pytest.fixture(scope="module")
def strokes(tagged):
    sportlens.train(tagged, tagged.parent / "strokes", tags=["force"])
    return tagged.parent / "strokes"


@pytest.mark.parametrize("left_handed", [False, True])
def test_it_finds_when_by_whom_and_which(run, strokes, left_handed):
    hits = rally("match.mp4", 10 + left_handed, left_handed=left_handed)
    rows = run("timeline", "match.mp4", "-m", strokes, "--format=jsonl").rows
    assert [(r["label"], r["player"], r["tags"]["force"]) for r in rows] == [h[1:] for h in hits]
    assert [row["time_s"] for row in rows] == pytest.approx([hit[0] for hit in hits], abs=0.1)
    assert all(row["start_s"] < row["time_s"] < row["end_s"] for row in rows)
    model = sportlens.load(strokes)
    spans = [sportlens.Span("match.mp4", row["start_s"], row["end_s"]) for row in rows]
    assert [each.label for each in model.predict(spans)] == [hit[1] for hit in hits]
    assert model.predict(sportlens.Span("match.mp4", 0, 0.4)).label is None


def test_idle_players_and_an_empty_court_give_no_strokes(strokes, run):
    write_video("idle.mp4", [draw("tennis", "idle")] * 20)
    put_in_cache("idle.mp4", [figure("near", [], 4, 0), figure("far", [], 4, 1)])
    write_video("empty.mp4", [draw("tennis", "empty")] * 20)
    assert sportlens.timeline("idle.mp4", strokes) == []
    for _ in range(2):  # The second run uses the stored tracks.
        messages = run("timeline", "idle.mp4", "empty.mp4", "-m", strokes).err
        assert "idle.mp4: no moments, as no athlete makes a known action" in messages
        assert "empty.mp4: no moments, as no athlete was found" in messages
    draw("tennis", "still").save("still.jpg")
    assert "it is an image" in run("timeline", "still.jpg", "-m", strokes).err


def test_the_timelines_files_have_the_tags_and_read_back(run, strokes):
    hits = rally("match.mp4", 13)
    for name in ("found.csv", "found.xml"):
        form = ["--format=sportscode"] * name.endswith("xml")
        assert run("timeline", "match.mp4", "-m", strokes, "-o", name, *form).status == 0
    samples = sportlens.read_labels("found.csv", tags=["force"])
    assert [(s.label, s.tags["player"], s.tags["force"]) for s in samples] == [h[1:] for h in hits]
    assert [s.time_s for s in samples] == pytest.approx([hit[0] for hit in hits], abs=0.1)
    Path("fixed.csv").write_text(
        Path("found.csv").read_text().replace(f",{samples[1].time_s},", ",0.1,")
    )
    times_s = [sample.time_s for sample in sportlens.read_labels("fixed.csv")]
    assert sorted(times_s) == [0.1, samples[0].time_s, *(s.time_s for s in samples[2:])]
    groups = [
        {label.findtext("group"): label.findtext("text") for label in instance.iter("label")}
        for instance in ElementTree.parse("found.xml").iter("instance")
    ]
    assert [(each["player"], each["force"]) for each in groups] == [hit[2:] for hit in hits]


def test_evaluate_counts_missed_and_false_moments(run, strokes, tagged):
    hits = rally("match.mp4", 14)
    other = "near" if hits[0][2] == "far" else "far"
    late = (hits[1][0] + 0.35, *hits[1][1:])
    write_sheet("truth.csv", {"match.mp4": [(*hits[0][:2], other, hits[0][3]), late, *hits[3:]]})

    def scores(*options):
        [row] = run(
            "evaluate", strokes, "truth.csv", "--report=r.html", "--format=jsonl", *options
        ).rows
        return row

    row, found = scores(), len(hits) - 3
    assert (row["found"], row["missed"], row["false"]) == (found, 2, 3)
    assert (row["precision"], row["recall"]) == pytest.approx(
        (found / len(hits), found / (found + 2))
    )
    assert row["tags"] == pytest.approx({"force": 1, "player": found / (found + 1)})
    assert Path("r.html").read_text().count("<figure") >= 5
    assert scores("--tolerance=0.45")["missed"] == 1
    refused = run("evaluate", strokes, tagged)
    assert (refused.status, "trained on every video" in refused.err) == (1, True)


def test_short_spans_with_athletes_are_spotted_too(tagged):
    rows = [
        f"{s.path},{s.time_s - 0.3:.2f},{s.time_s + 0.3:.2f},{s.label}"
        for s in sportlens.read_labels(tagged)
    ]
    Path("spans.csv").write_text("\n".join(["path,start,end,label", *rows]))
    model, hits = sportlens.train("spans.csv"), rally("match.mp4", 15)
    assert model.evaluation.moments.f1 > 0.9
    found = sportlens.timeline("match.mp4", model)
    assert [(each.label, each.player) for each in found] == [(hit[1], None) for hit in hits]
    assert [each.end_s - each.start_s for each in found] == pytest.approx(
        [0.6] * len(hits), abs=0.02
    )


def test_labels_that_name_a_hand_are_not_blurred_by_mirrors():
    def sided(path, seed):
        hits = rally(path, seed, left_handed=seed % 2)
        return [(time_s, ("右", "左")[seed % 2], *rest) for time_s, _, *rest in hits]

    model = sportlens.train(
        write_sheet("hits.csv", {f"{n}.mp4": sided(f"{n}.mp4", n) for n in range(20, 26)})
    )
    for seed in (26, 27):
        labels = [hit[1] for hit in sided(f"{seed}.mp4", seed)]
        assert [each.label for each in sportlens.timeline(f"{seed}.mp4", model)] == labels


def test_what_cannot_be_done_is_said(run, strokes, tagged):
    write_video("empty.mp4", [draw("tennis", "nobody")] * 30)
    write_sheet(
        "nobody.csv", {"empty.mp4": [(t, n, "near", "soft") for t, n in enumerate("abab", 1)]}
    )
    for arguments, cause in [
        (("train", "nobody.csv", "-o", "m"), "an athlete was found at 0 of 4"),
        (("train", tagged, "-o", "m", "--recipe=fast"), "only the default recipe"),
        (("export", strokes, "-o", "m.onnx"), "moments"),
    ]:
        result = run(*arguments)
        assert (bool(result.status), cause in result.err) == (True, True), result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Video,Time,Hand,Stroke\nv.mp4,1.5,forehand,lob", "--label-column"),
        ("path,time,label,stroke\nv.mp4,00:00:01:08,forehand,lob", "holds timecodes"),
        ("path,time,label,stroke\nv.mp4,1,forehand,lob\nv.mp4,1,backhand,lob", "with decimals"),
    ],
)
def test_an_unclear_sheet_is_refused_with_its_cause(text, cause):
    write_video("v.mp4", [draw("tennis", "sheet")] * 15)
    Path("hits.csv").write_text(text)
    with pytest.raises(sportlens.DataError, match=cause):
        sportlens.read_labels("hits.csv", tags=["stroke"])


def test_a_swing_that_is_cut_off_before_its_hit_is_no_moment():
    track = figure("near", [], 3, 0)
    rising = Curves(np.linspace(0, 0.9, len(track))[:, None], np.zeros((len(track), 2)))
    assert choose_moments({track: rising}, record_of([track]), SpotterSettings()) == []


def test_a_model_of_few_labels_takes_lower_peaks():
    track = figure("near", [], 3, 0)
    bell = 0.3 * np.exp(-((np.arange(len(track)) - len(track) // 2) ** 2) / 8)
    curves, record = {track: Curves(bell[:, None], np.zeros((len(track), 2)))}, record_of([track])
    assert choose_moments(curves, record, SpotterSettings()) == []
    assert len(choose_moments(curves, record, SpotterSettings(threshold=0.25))) == 1


def test_a_model_of_moments_needs_no_other_file(strokes, monkeypatch):
    hits = rally("match.mp4", 16)
    monkeypatch.setenv("SPORTLENS_WEIGHTS", "nowhere")
    assert len(sportlens.timeline("match.mp4", shutil.copytree(strokes, "copy"))) == len(hits)


@pytest.mark.parametrize("name_players", [False, True])
def test_the_acting_athlete_is_found_even_when_two_act_at_once(name_players):
    hits = [(1.0 + n, "high", ("near", "far")[n % 2], "soft") for n in range(12)]
    hits += [(12.0, "low", "near", "soft")] * name_players
    tracks = {name: figure(name, hits, 14, n) for n, name in enumerate(("near", "far"))}
    samples = [
        Sample(Path("v.mp4"), label, time_s=t, tags={"player": who} if name_players else {})
        for t, label, who, _ in hits
    ]
    [excerpt] = excerpts_of(Path("v.mp4"), samples, [], record_of(tracks.values()), [(0, 14)])
    choose_actors([excerpt])
    assert [tag.actor.track.sides[0] for tag in excerpt.tags] == [
        tracks[h[2]].sides[0] for h in hits
    ]


def test_only_tagged_stretches_teach_no_action():
    def stretches(*times_s):
        return tagged_stretches([Sample(Path("v.mp4"), "a", time_s=t) for t in times_s], 600)

    assert stretches(2, 20, 40) == [(0, 40.35)]
    assert stretches(100, 110, 597) == [(99.65, 110.35), (596.65, 600)]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 500)), min_size=1, max_size=30))
def test_folds_hold_out_whole_videos_and_lose_no_tag(moments):
    samples = [Sample(Path(f"{video}.mp4"), "a", time_s=t) for video, t in set(moments)]
    paths = {sample.path for sample in samples}
    nobody = replace(record_of([figure("near", [], 1, 0)]), tracks=[], end=501 * RATE)
    folds, kind = in_folds(
        [
            each
            for p in paths
            for each in excerpts_of(p, [s for s in samples if s.path == p], [], nobody, [(0, 501)])
        ]
    )
    assert sum(len(excerpt.tags) for fold in folds for excerpt in fold) == len(samples)
    assert (kind == "videos") == (len(paths) >= 3)
    if kind == "videos":
        assert sum(len({excerpt.path for excerpt in fold}) for fold in folds) == len(paths)


def test_the_networks_gradients_are_those_of_its_outputs():
    random = np.random.default_rng(0)
    weights = {k: v.astype(float) for k, v in network.new_weights(5, 3, random).items()}
    inputs, wanted = random.normal(size=(2, 3, 20, 5)), random.normal(size=(2, 3, 20, 3))
    present = (random.random((2, 3, 20)) > 0.2).astype(float)
    outputs, _, backward = network.forward(weights, inputs, present)
    for name, gradient in backward(wanted).items():
        nudge = 1e-8 * random.normal(size=gradient.shape)
        moved = network.forward({**weights, name: weights[name] + nudge}, inputs, present)[0]
        assert ((moved - outputs) * wanted).sum() == pytest.approx(
            (gradient * nudge).sum(), rel=1e-3
        )


def test_a_long_video_gives_the_same_in_windows_as_whole(strokes, monkeypatch):
    hits = rally("long.mp4", 17, seconds=150)
    in_windows = sportlens.timeline("long.mp4", strokes)
    monkeypatch.setattr(records, "WINDOW_STEPS", 1000 * RATE)
    whole = sportlens.timeline("long.mp4", strokes)
    assert len(whole) == len(hits)
    assert [(s.time_s, s.label) for s in in_windows] == [(s.time_s, s.label) for s in whole]


def test_a_part_gives_the_same_moments_on_the_files_clock(run, strokes):
    rally("match.mp4", 18, seconds=50)
    whole = [s.time_s for s in sportlens.timeline("match.mp4", strokes) if 25 <= s.time_s <= 35]
    rows = run("timeline", "match.mp4", "-m", strokes, "--start=0:25", "--end=35", "--format=jsonl")
    assert [row["time_s"] for row in rows.rows] == pytest.approx(whole, abs=0.04)
    in_span = sportlens.timeline(sportlens.Span("match.mp4", 25, 35), strokes)
    assert [s.time_s for s in in_span] == [row["time_s"] for row in rows.rows]


def test_a_count_is_not_silently_low_where_an_athlete_was_lost(run, strokes):
    hits = rally("match.mp4", 19)
    assert "may be missing" not in run("timeline", "match.mp4", "-m", strokes).err
    near, far = figure("near", hits, 12, 0), figure("far", hits, 12, 1).between(0, 4 * RATE)
    put_in_cache("match.mp4", [near, far])
    assert (
        "fewer than 2 athletes were followed in" in run("timeline", "match.mp4", "-m", strokes).err
    )


def test_slow_motion_is_named_with_its_option(run, strokes):
    hits = [(1.0 + n, "high", ("near", "far")[n % 2], "soft") for n in range(6)]
    tracks = [figure(name, hits, 8, n) for n, name in enumerate(("near", "far"))]
    write_video("slow.mp4", [draw("tennis", "slow")] * 5 * 32)
    put_in_cache("slow.mp4", [track.at(np.arange(32 * RATE) / 4) for track in tracks])
    put_in_cache("slow.mp4", tracks, slowed=4)
    rows = run("timeline", "slow.mp4", "-m", strokes, "--slowed=4", "--format=jsonl").rows
    assert [row["time_s"] for row in rows] == pytest.approx([4 * hit[0] for hit in hits], abs=0.3)
    plain = run("timeline", "slow.mp4", "-m", strokes, "--format=jsonl")
    assert len(plain.rows) == len(hits) or "--slowed 4" in plain.err


def test_phases_in_a_fixed_order_are_all_found_even_a_frame_apart():
    offsets_s = {"start": 0, "top": 0.8, "down": 1.16, "impact": 1.2}

    def swing(path, seed):
        first_s = 1 + seed % 5 / 5
        marks = [(first_s + 0.8, "high", "near", "soft"), (first_s + 1.2, "low", "near", "hard")]
        write_video(path, [draw("tennis", f"swing {seed}")] * 100, 25)
        put_in_cache(path, [figure("near", marks, 4, seed)])
        return {label: round(first_s + offset_s, 2) for label, offset_s in offsets_s.items()}

    rows = [f"{n}.mp4,{t},{k}" for n in range(6) for k, t in swing(f"{n}.mp4", n).items()]
    Path("phases.csv").write_text("\n".join(["path,time,label", *rows]))
    truth, model = swing("new.mp4", 7), sportlens.train("phases.csv")
    found = sportlens.timeline("new.mp4", model)
    assert [each.label for each in found] == list(truth)
    assert [each.time_s for each in found[1:]] == pytest.approx([*truth.values()][1:], abs=0.09)
