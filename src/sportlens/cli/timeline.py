"""`sportlens timeline`."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

import sportlens
from sportlens.cli.options import (
    AreaOption,
    DeviceOption,
    EndOption,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    ResumeOption,
    SlowedOption,
    StartOption,
    chosen_model,
    chosen_part,
)
from sportlens.cli.output import Failures, write_csv, write_json, write_table
from sportlens.cli.results import (
    Form,
    FormOption,
    PadOption,
    ReelOption,
    check_joining,
    goes_to_folder,
    print_document,
    printing_to,
    segment_format,
    write_for_each_video,
)
from sportlens.core.cache import digest
from sportlens.core.errors import UnreadableError, UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import DEFAULT_STEP_S
from sportlens.core.storage import ResumableOutput

if TYPE_CHECKING:
    from sportlens import Model, Segment


def timeline(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or folders.")],
    model: ModelOption = None,
    strokes: Annotated[
        bool, typer.Option("--strokes", help="Find the hits of a racket sport, with no training.")
    ] = False,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    form: FormOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A new file. For VTT or XML of several videos, a folder.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Keep segments with one of these labels or tags. Repeatable."
        ),
    ] = None,
    min_score: Annotated[
        float, typer.Option(metavar="SCORE", help="Keep segments with at least this score.")
    ] = 0,
    reel: ReelOption = None,
    pad: PadOption = None,
    no_dead_time: Annotated[
        bool, typer.Option("--no-dead-time", help="Join whole rallies, and drop the time between.")
    ] = False,
    speed: Annotated[
        float, typer.Option(metavar="FACTOR", help="How fast the reel plays, such as 0.25.")
    ] = 1,
    zoom: Annotated[bool, typer.Option("--zoom", help="Follow the athlete in the reel.")] = False,
    portrait: Annotated[
        bool, typer.Option("--portrait", help="Zoom, and make the reel upright for a phone.")
    ] = False,
    names: Annotated[
        bool | None,
        typer.Option(
            help="Mark the reel's strokes with their names. "
            "[default: on, but off for --no-dead-time without --only]"
        ),
    ] = None,
    angles: Annotated[
        bool, typer.Option("--angles", help="Add the body's angles at each contact to the rows.")
    ] = False,
    cut: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also cut the segments out, as clips.")
    ] = None,
    start: StartOption = None,
    end: EndOption = None,
    area: AreaOption = None,
    slowed: SlowedOption = 1,
    step: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", help="Seconds between the frames of an image model's first pass."
        ),
    ] = DEFAULT_STEP_S,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
    resume: ResumeOption = True,
) -> None:
    """Say which sport or stroke is on at each time of a video."""
    from sportlens.outputs import choosing, cuts
    from sportlens.segments.timeline import check_step

    check_step(step)
    choosing.check_score(min_score)
    reading = chosen_part(start, end)
    reading.update(area=area, slowed=slowed)
    form, failures = form or segment_format(output), Failures()
    check_joining(form, reel, pad, no_dead_time)
    choosing.check_speed(speed)
    if (speed != 1 or zoom or portrait) and not reel:
        raise UsageError("--speed, --zoom and --portrait are for a reel: add --reel FILE.mp4")
    if angles and form not in ("csv", "jsonl"):
        raise UsageError("--angles adds columns to a table: add -o FILE.csv, or --format jsonl")
    if strokes and (model or labels or backbone):
        raise UsageError("--strokes is a model of its own: drop --model, --labels and --backbone")
    paths = failures.expand(videos)
    to_folder = goes_to_folder(form, output, paths)
    if output and cut and not to_folder and cut.resolve().is_relative_to(output.resolve()):
        raise UsageError(f"{output} cannot be both the file of -o and a folder for --cut")

    # Only the same command may resume unfinished outputs, so they are keyed by its arguments.
    job = repr((sorted(str(video.resolve()) for video in videos), model, labels, backbone, step))
    job += repr((only, min_score, reading, strokes, angles))
    lists = clips = None
    if output and to_folder:
        lists = ResumableOutput(output, digest(job, form))
        lists.check_folder()
    elif output:
        output = output.resolve() if output.is_symlink() else output
        lists = ResumableOutput(output.parent, digest(job, form, output.name))
        lists.check_file(output.name)
    if cut:
        clips = ResumableOutput(cut, digest(job, "cut"))
        clips.check_folder()

    done: dict[str, list[Segment]] = {}
    rallies: list[Segment] = []

    def results() -> Iterator[list["Segment"]]:
        found = sportlens.timelines(paths, predictor, step=step, resume=resume, **reading)
        for path, result in zip(paths, found, strict=True):
            if isinstance(result, UnreadableError):
                failures.add(result)
            else:
                done[str(path)] = sportlens.choose_segments(result, only or (), min_score)
                if result and not done[str(path)]:
                    log.warning(
                        "%s: none of its %s is chosen", path, counted(len(result), "segment")
                    )
                # A stretch of one sport is no rally, so a filter of those takes no others in.
                among = result if predictor.takes_clips else done[str(path)]
                rallies.extend(choosing.whole_rallies(done[str(path)], among))
                yield done[str(path)]

    def chosen() -> list["Segment"]:
        return rallies if no_dead_time else [each for own in done.values() for each in own]

    with ExitStack() as stack:
        outputs = [stack.enter_context(each) for each in (lists, clips) if each]
        predictor: Model
        if strokes:
            predictor = sportlens.strokes(ray=ray)
        else:
            predictor = chosen_model(model, labels, backbone, device, precision, ray)
        if no_dead_time and not predictor.takes_clips and not only:
            raise UsageError(
                "--no-dead-time keeps the rallies, so it needs a model that finds strokes. Add "
                "--strokes for a racket sport, or name your own model of moments with -m."
            )
        if angles and not predictor.finds_moments:
            raise UsageError(
                "--angles needs a model of moments: add --strokes, or name yours with -m"
            )
        values = {"label": predictor.classes} | predictor.tag_values
        only = choosing.checked_only(only or (), values, has_sides=predictor.finds_moments)
        if to_folder and lists:
            list(results())
            write_for_each_video(lists, done, form)
        else:
            with _printing_to(lists, output):
                _write_rows(results(), form, predictor, (area, slowed) if angles else None)
                print_document(chosen(), done, form, output, pad, no_dead_time)
                if not done:
                    failures.finish()
        for error in cuts.cut_into(clips, done) if clips else ():
            failures.add(error)
        if reel and done:
            # Whole rallies with no choice of strokes are the match itself, which needs no names.
            is_named = bool(only) or not no_dead_time if names is None else names
            sportlens.write_reel(
                chosen(),
                reel,
                pad=pad,
                no_dead_time=no_dead_time,
                speed=speed,
                zoom=zoom,
                portrait=portrait,
                names=[each for own in done.values() for each in own] if is_named else False,
                area=area,
                slowed=slowed,
            )
        failures.finish()
        for each in outputs:
            each.finish()


@contextmanager
def _printing_to(folder: ResumableOutput | None, output: Path | None) -> Iterator[None]:
    if folder is None or output is None:
        yield
        return
    with folder.writing_file(output.name) as draft, printing_to(draft):
        yield


def _write_rows(
    timelines: Iterable[list["Segment"]],
    form: Form,
    model: "Model",
    angles: tuple[str | None, float] | None,
) -> None:
    """A model of moments adds the time, each tag, the rally and the side.

    If the angles are wanted, `angles` holds the options `--area` and `--slowed`.
    """
    from sportlens.outputs.writers import clock, csv_cells, csv_header, rally_columns, tags_of

    tags, has_moments = model.tags, model.finds_moments
    more = rally_columns(tags) if has_moments else []
    if form == "csv":
        angle_names = [f"{name}_angle" for name in sportlens.Poses.angle_names] if angles else []
        write_csv([*csv_header(tags, has_moments=has_moments), *angle_names])
    when = ["time"] if has_moments else ["start", "end"]
    table = [[*when, "label", *tags, *more, "score", "path"]]
    for segments in timelines:
        measured = _angles_at_contact(segments, *angles) if angles else [{}] * len(segments)
        for s, degrees in zip(segments, measured, strict=True):
            row = asdict(s)
            if form == "jsonl":
                write_json(row | {"angles": degrees} if angles else row)
            elif form == "csv":
                write_csv([*csv_cells(s, tags), *degrees.values()])
            elif form == "table":
                times = (
                    [clock(row["time_s"])[:11]]
                    if has_moments
                    else [clock(s.start_s)[:10], clock(s.end_s)[:10]]
                )
                values = [each or "-" for each in (*map(tags_of(s).get, tags), *map(row.get, more))]
                score = f"{s.score:.2f}" if s.label else "-"
                table.append([*times, s.label or "unknown", *values, score, s.path])
    if form == "table":
        write_table(table, left=len(table[0]))


def _angles_at_contact(
    strokes: list["Segment"], area: str | None, slowed: float
) -> list[dict[str, float | None]]:
    from sportlens.jobs.athletes import Following
    from sportlens.outputs.motions import CONTACT, motions_of

    names, following = sportlens.Poses.angle_names, Following(area, slowed)
    rows = (
        motion.angles[CONTACT].tolist() if motion else [math.nan] * len(names)
        for motion in motions_of(cast(list[sportlens.MomentSegment], strokes), following)
    )
    return [
        {name: None if math.isnan(a) else round(a, 1) for name, a in zip(names, row, strict=True)}
        for row in rows
    ]
