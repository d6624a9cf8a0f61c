"""Writes the report's page: one file that holds its figures, its clips and its scripts.

The figures and the clips are plain HTML, since a phone's preview of a file may run no script.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sportlens.athletes.areas import checked_area
from sportlens.core.pages import load_template, write_page
from sportlens.core.parallel import in_order
from sportlens.core.progress import progress
from sportlens.data.samples import name_key
from sportlens.evaluation.plots import data_uri
from sportlens.matches import wording
from sportlens.matches.clips import EmbeddedClip, encoded, jpeg, rally_clip, skeleton, stroke_clip
from sportlens.matches.drawing import CHART, colours_of, curves_of
from sportlens.matches.figures import NOBODY, Indices, MatchFigures, Rally, clock
from sportlens.matches.places import AROUND_COURT, STILL_SIDE, drawings_of
from sportlens.matches.technique import Technique

if TYPE_CHECKING:
    from sportlens.matches.report import Report

# These bound the page's size and the time that it takes, however long the match is.
MOST_STROKE_CLIPS, MOST_RALLY_CLIPS = 40, 3
RALLIES_S, LONGEST_RALLY_S = 60, 40
SHARED = ("common.js", "side-by-side.js")  # The review page has these too.


@dataclass(frozen=True)
class RallyClip:
    rally: Rally
    shown: Indices
    """Of a very long rally, only the last strokes are shown."""
    clip: EmbeddedClip


def write_report(report: "Report", output: Path) -> None:
    match, observations, techniques = report.match, report.observations, report.techniques
    unmeasured = [index for index, motion in enumerate(observations.motions) if motion is None]
    rallies, clips = _filmed(report, [*(each.strokes for each in techniques), unmeasured[:3]])
    script = _script()
    template = load_template(
        __package__,
        "report.html",
        clock=clock,
        duration=wording.duration,
        rallies=wording.rallies,
        mp4=partial(data_uri, "video/mp4"),
        jpeg=partial(data_uri, "image/jpeg"),
        still=lambda image: data_uri("image/jpeg", jpeg(image, STILL_SIDE)),
        indices=lambda strokes: " ".join(map(str, strokes)),
        start=partial(wording.start_of, match),
        file_name=lambda path: Path(path).name,
    )
    hitters = dict(enumerate(match.who)) | {n: t.player for t in techniques for n in t.strokes}
    colours = colours_of(list(dict.fromkeys([*match.players, *hitters.values()])))
    write_page(
        output,
        template,
        report=report,
        match=match,
        nobody=NOBODY,
        hitters=hitters,
        colours=colours,
        rally_clips=rallies,
        clips=clips,
        unmeasured=unmeasured,
        opened={t.player: t for t in sorted(techniques, key=_interest)},
        curves=curves_of(techniques),
        chart=CHART,
        plans=drawings_of(observations, checked_area(report.following.area)),
        around=AROUND_COURT,
        strokes=_for_script(report, hitters, colours),
        shared_style=_shared("side-by-side.css"),
        script=script,
        script_hash=encoded(hashlib.sha256(script.encode()).digest()),
    )


def _interest(technique: Technique) -> tuple[bool, int]:
    """A player's most played stroke shows at first, or of a swing's phases that of the contact."""
    return name_key(technique.label) in ("impact", "contact"), len(technique.strokes)


def _filmed(
    report: "Report", kinds: list[Indices]
) -> tuple[list[RallyClip], dict[int, EmbeddedClip]]:
    """Each kind of stroke gets its most typical filmed, then its least, and then the others."""
    match, observations = report.match, report.observations
    queues = [[*own[:1], *own[1:][-1:], *own[1:-1]] for own in sorted(kinds, key=len, reverse=True)]
    in_turn = (index for index in chain(*zip_longest(*queues)) if index is not None)
    strokes = sorted(islice(in_turn, MOST_STROKE_CLIPS))
    best = _best_rallies(match)
    jobs: list[Callable[[], EmbeddedClip]] = [
        *(partial(rally_clip, [match.strokes[n] for n in own], match.slowed) for _, own in best),
        *(
            partial(stroke_clip, match.strokes[n], observations.motions[n], match.slowed)
            for n in strokes
        ),
    ]
    clips = []
    with progress("Making the clips", len(jobs)) as advance:
        for clip in in_order(lambda job: job(), jobs):
            clips.append(clip)
            advance(1)
    rallies = [RallyClip(*each, clip) for each, clip in zip(best, clips, strict=False)]
    return rallies, dict(zip(strokes, clips[len(best) :], strict=True))


def _best_rallies(match: MatchFigures) -> list[tuple[Rally, Indices]]:
    """Give the longest rallies, each with its strokes that there is time to show."""
    best, left_s = [], float(RALLIES_S)
    for rally in match.longest_rallies[:MOST_RALLY_CLIPS]:
        end_s = match.times_s[rally.strokes[-1]]
        shown_s = min(LONGEST_RALLY_S, left_s)
        shown = [index for index in rally.strokes if match.times_s[index] >= end_s - shown_s]
        best.append((rally, shown))
        if (left_s := left_s - (end_s - match.times_s[shown[0]])) < RALLIES_S / 10:
            break
    return best


def _for_script(
    report: "Report", hitters: dict[int, str], colours: dict[str, str]
) -> list[dict[str, Any]]:
    """Every stroke has its skeleton, so any two can be compared even if they are not filmed."""
    match, kinds = report.match, {n: each for each in report.techniques for n in each.strokes}
    rows = []
    for index, (stroke, motion) in enumerate(
        zip(match.strokes, report.observations.motions, strict=True)
    ):
        who, kind = hitters[index], kinds.get(index)
        row: dict[str, Any] = {
            "kind": match.label_of(index) if who == NOBODY else f"{who} · {stroke.label}",
            "time": f"{clock(stroke.time_s)}.{int(10 * stroke.time_s) % 10}",
            "video": Path(stroke.path).stem if match.parts[1:] else "",
            "colour": colours[who],
        }
        if motion and kind:
            peer = next((each for each in kind.strokes if each != index), None)
            row |= {"pose": skeleton(motion, kind.arm), "arm": kind.arm, "peer": peer}
        rows.append(row)
    return rows


def _shared(name: str) -> str:
    return (files("sportlens") / "web" / "page" / name).read_text("utf-8")


def _script() -> str:
    """Join the modules into one, as a page in one file cannot import any."""
    own = (files(__package__) / "templates" / "report.js").read_text("utf-8")
    return re.sub(r"(?m)^import .*\n", "", "".join([*map(_shared, SHARED), own]))
