"""A match's figures, against plain counts of its table."""

import csv
import re
import tempfile
from collections import Counter
from html import unescape
from itertools import accumulate, pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from drawn import write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import sportlens
from sportlens import MomentSegment, Span
from sportlens.matches.figures import MatchFigures
from sportlens.matches.observations import Observations

LABELS, PLAYERS = ["forehand", "backhand", "<b>lob"], ["Ann", "Bo & Co"]
HIT = st.tuples(
    st.sampled_from([0.8, 1.0, 1.4]),
    st.sampled_from(LABELS),
    st.sampled_from(PLAYERS),
    st.sampled_from(["", "error", "winner"]),
)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("figures") / "match.mp4"
    write_video(path, [Image.new("RGB", (32, 32))] * 400, rate=1)
    return path


def tapped(html):
    """Give each button's text, and the strokes behind it."""
    found = re.findall(r'<button[^>]*data-strokes="([\d ]*)"[^>]*>(.*?)</button>', html, re.S)
    return [
        (unescape(re.sub(r"<.*?>", " ", text)).split(), list(map(int, own.split())))
        for own, text in found
    ]


def part(html, mark, end):
    return html.partition(mark)[2].partition(end)[0]


@settings(max_examples=20)
@given(st.lists(st.lists(HIT, min_size=2, max_size=16), min_size=2, max_size=8), st.randoms())
def test_every_figure_on_the_page_is_a_count_of_the_table(video, rallies, rng):
    rows, spans, start_s = [], [], 1.0
    for hits in rallies:
        times = [round(t, 1) for t in accumulate((hit[0] for hit in hits[1:]), initial=start_s)]
        spans.append(list(range(len(rows), len(rows) + len(hits))))
        rows += [(time_s, *hit[1:]) for time_s, hit in zip(times, hits, strict=True)]
        start_s = times[-1] + 10
    with tempfile.TemporaryDirectory() as folder:
        with (table := Path(folder, "t.csv")).open("w", newline="") as file:
            lines = [(video, *row) for row in rng.sample(rows, len(rows))]
            csv.writer(file).writerows([("path", "time", "label", "player", "outcome"), *lines])
        found = sportlens.report(table)
        found.observations = Observations(found.strokes, [None] * len(rows), [])
        with patch("sportlens.matches.page._filmed", return_value=([], {})):
            found.write(table.with_suffix(".html"))
        html = table.with_suffix(".html").read_text()

    players = sorted({row[2] for row in rows})
    columns = [*players, None] if players[1:] else [None]
    everything, last = range(len(rows)), [own[-1] for own in spans]
    last *= any(len({rows[n][2] for n in own}) > 1 for own in spans)
    for name, among in (("label", everything), ("last", last), ("tag outcome", everything)):
        shown, value = {}, None
        for kind, line in re.findall(
            r'<tr class="(\w+)">(.*?)</tr>', part(html, f'data-counts="{name}"', "</table>"), re.S
        ):
            label = unescape(re.search(r"<span>(.*?)</span>", line)[1])
            if name == "tag outcome" and kind == "whole":
                value, label = label, None
            for player, cell in zip(columns, re.findall(r"<td>(.*?)</td>", line), strict=True):
                for [count], strokes in tapped(cell):
                    assert int(count) == len(strokes)
                    shown[value, label, player] = strokes
        expected = {}
        for n in among:
            _, label, player, outcome = rows[n]
            keys = [(None, label)]
            if name == "tag outcome":
                has_parts = len({row[1] for row in rows}) > 1
                keys = [(outcome, None), *[(outcome, label)] * has_parts] * bool(outcome)
            for key in ((*key, who) for key in keys for who in {player, None} & {*columns}):
                expected.setdefault(key, []).append(n)
        assert shown == expected

    play_s = sum(rows[own[-1]][0] - rows[own[0]][0] for own in spans)
    totals = [text[0] for text, _ in tapped(part(html, 'class="totals"', "</div>"))]
    assert totals[:3] == [str(len(spans)), str(len(rows)), str(max(map(len, spans)))]
    minutes, seconds = map(int, totals[3].split(":"))
    assert 60 * minutes + seconds == pytest.approx(play_s, abs=0.501)
    assert re.findall(r'<rect[^>]*data-strokes="([\d ]*)"', html) == [
        " ".join(map(str, own)) for own in spans
    ]
    lengths = tapped(part(html, 'id="lengths"', "</div>"))
    assert sum(int(count) for (count, _), _ in lengths) == len(spans)
    for (count, name), strokes in lengths:
        edges = list(map(int, re.findall(r"\d+", name)))
        own = [rally for rally in spans if edges[0] <= len(rally) <= edges[-1]]
        assert (int(count), strokes) == (len(own), [n for rally in own for n in rally])
    tempo = tapped(part(html, 'id="tempo"', "</div>"))
    for (value, _), strokes in tempo:
        taken_s = sum(rows[n][0] - rows[n - 1][0] for n in strokes)
        assert int(value) == pytest.approx(60 * len(strokes) / taken_s, abs=0.501)
    assert [n for _, own in tempo for n in own] in ([], [n for own in spans for n in own[1:]])
    sentences = unescape(part(html, 'id="sentences"', "</div>"))
    assert f"{len(spans)} rallies with {len(rows)} strokes" in sentences
    assert f"The longest rally had {max(map(len, spans))} strokes" in sentences
    for (label, player), count in Counter(row[1:3] for row in rows).items():
        assert re.search(rf"{player} hit [^.]*\b{count} (\u00d7 )?{label}", sentences)
    assert "<b>lob" not in html


def stroke(path, time_s, label="hit", player=None, **more):
    return MomentSegment(path, time_s, time_s, label, 1, time_s, player, {}, [], **more)


def test_a_rally_runs_on_through_a_chapter_and_rallies_of_other_recordings_stay_apart():
    hits = [("a", 8, "a", 1), ("a", 9.5, "a", 1), ("b", 0.5, "a", 1), ("c", 1, "c", 1)]
    strokes = [stroke(p, t, "serve", side="far", recording=r, rally=n) for p, t, r, n in hits]
    match = MatchFigures(strokes, [Span(name, 0, 10) for name in "abc"])
    assert [(r.path, r.start_s, r.end_s, r.hits, r.served_by) for r in match.rallies] == [
        ("a", 8, 10.5, 3, "far"),
        ("c", 1, 1, 1, "far"),
    ]
    assert match.play_s == 2.5


def test_slow_motion_is_counted_in_real_time():
    match = MatchFigures([stroke("a", 4 * n) for n in range(1, 8)], [Span("a", 0, 40)], slowed=4)
    assert (match.length_s, match.play_s, len(match.rallies)) == (10, 6, 1)
    assert [bar.value for bar in match.tempo()] == [60, 60]


def test_players_are_named_or_else_go_by_their_side_or_their_video():
    def players(*strokes):
        return MatchFigures(
            strokes, [Span(p, 0, 9) for p in sorted({s.path for s in strokes})]
        ).players

    assert players(stroke("a", 1, side="far"), stroke("a", 2, side="near")) == ["far", "near"]
    assert players(stroke("a", 1, player="Red"), stroke("a", 2, player="red")) == ["Red"]
    assert players(stroke("a", 1, side="far"), stroke("a", 2, player="red")) == ["red", "unnamed"]
    assert players(stroke("pupil.mp4", 1), stroke("pro.mp4", 1)) == ["pro", "pupil"]


def test_phases_make_swings_and_not_rallies():
    phases = {"address": 0, "top": 3, "impact": 3.3, "finish": 4}
    strokes = [stroke("a", start + t, name) for start in (1, 20, 40) for name, t in phases.items()]
    match = MatchFigures(strokes[1:], [Span("a", 0, 50)])
    assert (match.phases, [swing.hits for swing in match.rallies]) == ([*phases], [3, 4, 4])
    gaps = [b - a for a, b in pairwise(phases.values())]
    assert [bar.value for bar in match.phase_times()] == pytest.approx(gaps)
    rally = [stroke("a", n, name, "ab"[n % 2]) for n, name in enumerate(phases)]
    assert not MatchFigures(rally, [Span("a", 0, 50)]).phases


def test_a_tables_notes_stay_out_unless_they_are_named(video):
    Path("t.csv").write_text(
        f"path,time,label,Rally,notes,spin\n{video},1,a,7,lazy again,top\n{video},2,b,8,,Top\n"
    )
    found = sportlens.report("t.csv")
    assert [(s.tags, s.score, s.rally) for s in found.strokes] == [
        ({"spin": "top"}, 1, 7),
        ({"spin": "top"}, 1, 8),
    ]
    assert "notes" in sportlens.report("t.csv", tags="notes").strokes[0].tags
