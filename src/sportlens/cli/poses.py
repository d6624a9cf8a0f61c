"""`sportlens poses`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

import sportlens
from sportlens.cli.options import (
    AreaOption,
    EndOption,
    RayOption,
    SlowedOption,
    StartOption,
    chosen_part,
)
from sportlens.cli.output import Failures, write_csv, write_json, write_table
from sportlens.cli.results import BY_EXTENSION, format_for, printing_to_new
from sportlens.core.errors import UnreadableError, UsageError

if TYPE_CHECKING:
    from sportlens import Poses

Form = Literal["table", "csv", "jsonl", "mp4"]


def poses(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or folders.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A new .csv or .jsonl, or an .mp4 with skeletons.",
        ),
    ] = None,
    form: Annotated[Form | None, typer.Option("--format", help=BY_EXTENSION)] = None,
    start: StartOption = None,
    end: EndOption = None,
    area: AreaOption = None,
    slowed: SlowedOption = 1,
    ray: RayOption = None,
) -> None:
    """Measure the athletes' joints and angles, or draw them."""
    from sportlens.jobs.athletes import Following, follow
    from sportlens.jobs.posing import MARGIN_S, poses_by_minute
    from sportlens.media.clips import video_parts

    form, part = form or format_for(output, get_args(Form)), chosen_part(start, end)
    following, failures = Following(area, slowed, ray, margin_s=MARGIN_S), Failures()
    paths = failures.expand(videos)
    if form == "mp4":
        if not output or paths[1:]:
            raise UsageError("skeletons are drawn on one video: sportlens poses VIDEO -o FILE.mp4")
        sportlens.draw_poses(paths[0], output, area=area, slowed=slowed, ray=ray, **part)
        failures.finish()
        return
    table: list[list[object]] = [["path", "athlete", "first_s", "last_s", "seen_s"]]
    sources, done = video_parts(paths, part.get("start", 0), part.get("end")), 0
    with printing_to_new(output):
        if form == "csv":
            write_csv(_header())
        for video in follow(sources, following):
            try:
                if isinstance(video, UnreadableError):
                    raise video
                table += _written(poses_by_minute(video), form)
                done += 1
            except UnreadableError as error:
                failures.add(error)
        if not done:
            failures.finish()
        if table[1:]:
            write_table(table)
    failures.finish()


def _written(minutes: Iterable["Poses"], form: Form) -> list[list[object]]:
    """Print the rows, or else give a line of the table for each athlete."""
    athletes: dict[tuple[str | None, int], tuple[float, float, float]] = {}
    for minute in minutes:
        for row in minute.rows() if form != "table" else ():
            write_json(row) if form == "jsonl" else write_csv(_cells(row))
        for number in sorted(set(minute.athlete.tolist())) if form == "table" else ():
            own = minute.of(number)
            first_s, _, seen_s = athletes.get((own.path, number), (own.time_s[0], 0, 0))
            seen_s += own.step_s * own.confidence.any(axis=1).sum()
            athletes[own.path, number] = first_s, own.time_s[-1], seen_s
    return [[*key, *(f"{each:.1f}" for each in times)] for key, times in athletes.items()]


def _header() -> list[str]:
    joints, angles = sportlens.Poses.joint_names, sportlens.Poses.angle_names
    return [
        *("path", "time_s", "athlete", "box_left", "box_top", "box_right", "box_bottom"),
        *(f"{name}_angle" for name in angles),
        *(f"{name}_{what}" for name in joints for what in ("x", "y", "confidence")),
    ]


def _cells(row: dict[str, Any]) -> list[object]:
    joints = (n for name, xy in row["joints"].items() for n in (*xy, row["confidence"][name]))
    return [
        row["path"],
        row["time_s"],
        row["athlete"],
        *row["box"],
        *row["angles"].values(),
        *joints,
    ]
