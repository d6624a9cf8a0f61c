"""`sportlens.report`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from sportlens.core.errors import DataError, OutputError, UnreadableError, UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import AreaSource, PathLike, several
from sportlens.core.pages import check_report
from sportlens.data.labels import LABEL_SUFFIXES, read_labels
from sportlens.jobs.athletes import Following
from sportlens.matches.figures import MatchFigures, Rally
from sportlens.matches.observations import Observations, observations_of
from sportlens.matches.page import write_report
from sportlens.matches.tables import review_notes, strokes_in
from sportlens.matches.technique import Technique, techniques
from sportlens.matches.wording import sentences
from sportlens.media.clips import Span, part_of
from sportlens.media.files import files_in
from sportlens.media.video import open_video
from sportlens.model.base import Model
from sportlens.model.loading import load
from sportlens.segments.segment import MomentSegment
from sportlens.segments.timeline import timelines
from sportlens.spotting.built_in import strokes as built_in_strokes
from sportlens.spotting.spotter import SPAN_MARGIN_S, Spotter


class Report:
    """A match's figures, as `report` returns them.

    Attributes:
        title: The heading of its page.
        strokes: Every stroke as a `MomentSegment`, by video and time.
        rallies: Every `Rally`, in that order.
        sentences: The match in a few plain sentences.
        unreadable: The error of each video that could not be read, and so is not counted.

    Example:
        found = sportlens.report("match.mp4")
        print(*found.sentences)
        found.write("match.html")
    """

    def __init__(
        self,
        match: MatchFigures,
        title: str,
        following: Following | None = None,
        table: str | None = None,
        unreadable: Sequence[UnreadableError] = (),
        open_proposals: int = 0,
    ) -> None:
        """`table` is the name of the table that the strokes come from, if no model found them."""
        self.match, self.title, self.table, self.unreadable = match, title, table, list(unreadable)
        self.following = following or Following(margin_s=SPAN_MARGIN_S)
        self.open_proposals = open_proposals
        self.strokes: list[MomentSegment] = match.strokes
        self.rallies: list[Rally] = match.rallies
        self.sentences = sentences(match)

    @cached_property
    def observations(self) -> Observations:
        return observations_of(self.match, self.following, is_table=self.table is not None)

    @cached_property
    def techniques(self) -> list[Technique]:
        return techniques(self.match, self.observations)

    def write(self, output: PathLike) -> None:
        """Write the page, as one file that needs no network and no video.

        Args:
            output: An `.html` file that is new, or is an earlier report.

        Example:
            sportlens.report("labels.csv").write("match.html")
        """
        _check_output(Path(output))
        write_report(self, Path(output))


def report(
    source: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    model: Model | PathLike | None = None,
    *,
    title: str | None = None,
    start: float = 0,
    end: float | None = None,
    area: AreaSource = None,
    slowed: float = 1,
    ray: str | None = None,
    **label_options: Any,
) -> Report:
    """Count a match or a drill, and write a page with its figures, its technique and its clips.

    Args:
        source: Videos or folders, whose strokes a model finds. Or one table of strokes.
        output: The page's `.html` file. Without it, only the figures are returned.
        model: A model of moments, or its folder. The default is the built-in one of racket sports.
        title: The page's heading. The default is the name of the first file.
        start: The second from which each video is read.
        end: The second up to which each is read.
        area: The corners of the playing area, as `poses` takes them. Four are drawn as a court.
        slowed: How many times slower than life the videos play.
        ray: The address of a Ray cluster, over which the videos' parts are spread.
        label_options: Any options of `read_labels`, such as `media="videos"`, for a table.

    Example:
        for rally in sportlens.report("match.mp4", "match.html").rallies:
            print(rally.start_s, rally.hits, rally.served_by)
    """
    signature(read_labels).bind("", **label_options)
    following = Following(area, slowed, ray, margin_s=SPAN_MARGIN_S)
    part_of("", start, end)  # A wrong part is refused before any work.
    if not (inputs := [Path(each) for each in several(source)]):
        raise UsageError("a report needs a video or a table")
    if output is not None:
        _check_output(Path(output))
    names = [path.resolve().stem for path in inputs]
    title = title or " and ".join([names[0], f"{len(names) - 1} more"] if names[2:] else names)
    if tables := [path for path in inputs if path.suffix.lower() in LABEL_SUFFIXES]:
        if inputs[1:] or model is not None:
            raise UsageError(
                f"{tables[0]}: a table has its own strokes and names its videos, so give it alone, "
                "with no model. If the videos have moved, --media says where they are."
            )
        match = _of_table(tables[0], label_options, start, end, slowed)
        areas, undecided = review_notes(tables[0], match.strokes)
        following = following if area else replace(following, areas=areas)
        if undecided:
            log.warning(
                "%s: its review has %s still open, and a report counts only those that you accept",
                tables[0],
                counted(undecided, "proposal"),
            )
        found = Report(match, title, following, tables[0].name, open_proposals=undecided)
    else:
        if any(label_options.values()):
            raise UsageError("--tag and the other label options are for a table, and not a video")
        paths, spotter = files_in(inputs), _spotter(model, ray)
        match, errors = _of_videos(paths, spotter, start, end, following)
        found = Report(match, title, spotter.following(area, slowed), None, errors)
    if output is not None:
        found.write(output)
    return found


def _check_output(output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{output}: a report's name must end in .html")
    check_report(output, "-o")


def _spotter(model: Model | PathLike | None, ray: str | None) -> Spotter:
    if model is None:
        return built_in_strokes(ray=ray)
    if not isinstance(
        loaded := model if isinstance(model, Model) else load(model, ray=ray), Spotter
    ):
        raise UsageError(
            "a report needs a model of moments, and this one labels pictures or clips. Drop -m, or "
            "save its timeline with `sportlens timeline -o FILE.csv` and give that table."
        )
    return loaded


def _of_videos(
    paths: list[Path], model: Spotter, start_s: float, end_s: float | None, following: Following
) -> tuple[MatchFigures, list[UnreadableError]]:
    strokes, parts, errors = list[MomentSegment](), list[Span](), list[UnreadableError]()
    paths = list({path.resolve(): path for path in paths}.values())
    reading: dict[str, Any] = {"area": following.area, "slowed": following.slowed}
    with threadpool_limits(1):  # The model's matrices are too small to gain from threads.
        results = list(timelines(paths, model, start=start_s, end=end_s, **reading))
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, UnreadableError):
            errors.append(result)
        else:
            strokes += [each for each in result if isinstance(each, MomentSegment)]
            parts.append(_part(os.fspath(path), start_s, end_s))
    for error in errors[not parts :]:
        log.error("%s", error)
    if not parts:
        raise errors[0]
    # A camera's chapters may be listed between those of other recordings.
    places, recordings = [str(part.path) for part in parts], {s.path: s.recording for s in strokes}
    parts.sort(key=lambda part: places.index(recordings.get(str(part.path)) or str(part.path)))
    return MatchFigures(strokes, parts, following.slowed), errors


def _of_table(
    table: Path,
    label_options: Mapping[str, Any],
    start_s: float,
    end_s: float | None,
    slowed: float,
) -> MatchFigures:
    every = strokes_in(table, label_options)
    strokes = [s for s in every if start_s <= s.time_s and (end_s is None or s.time_s <= end_s)]
    if not strokes:
        raise DataError(f"{table}: none of its {counted(len(every), 'stroke')} is in that time")
    paths = dict.fromkeys(stroke.path for stroke in strokes)
    return MatchFigures(strokes, [_part(path, start_s, end_s) for path in paths], slowed)


def _part(path: str, start_s: float, end_s: float | None) -> Span:
    with open_video(Path(path)) as video:
        return Span(path, start_s, min(video.duration_s, end_s or video.duration_s))
