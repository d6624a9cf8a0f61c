"""`sportlens timeline`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

import sportlens
from sportlens.cli.options import (
    DeviceOption,
    LabelsBackboneOption,
    LabelsOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    ResumeOption,
    chosen_model,
)
from sportlens.cli.output import Failures, write_csv, write_json, write_table
from sportlens.core.cache import digest
from sportlens.core.errors import OutputError, UnreadableError, UsageError
from sportlens.core.names import folded, with_extension
from sportlens.core.options import DEFAULT_STEP_S
from sportlens.core.storage import ResumableOutput

if TYPE_CHECKING:
    from sportlens import Model, Segment

Form = Literal["table", "csv", "jsonl", "vtt", "sportscode", "mediaeval", "html"]
SUFFIXES: dict[str, Form] = {
    "": "table",
    ".txt": "table",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".vtt": "vtt",
    ".html": "html",
    ".htm": "html",
}
FILE_FOR_EACH = {"vtt": ".vtt", "sportscode": ".xml", "mediaeval": ".xml"}


def timeline(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or folders.")],
    model: ModelOption = None,
    labels: LabelsOption = None,
    backbone: LabelsBackboneOption = None,
    form: Annotated[
        Form | None, typer.Option("--format", help="[default: by --output's extension, or table]")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A new file. For VTT or XML of several videos, a folder."
        ),
    ] = None,
    cut: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also cut the segments out, as clips.")
    ] = None,
    step: Annotated[
        float, typer.Option(help="Seconds between the frames of an image model's first pass.")
    ] = DEFAULT_STEP_S,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
    resume: ResumeOption = True,
) -> None:
    """Turn recordings into labelled segments."""
    from sportlens.segments import cuts, writers
    from sportlens.segments.timeline import check_step

    check_step(step)
    form, failures = form or _format_for(output), Failures()
    paths = failures.expand(videos)
    names_folder = bool(output and (output.is_dir() or not output.suffix))
    to_folder = form in FILE_FOR_EACH and (len(paths) > 1 or names_folder)
    if to_folder and not output:
        raise UsageError(f"{form} has a file for each video: name a folder for them with -o")
    if to_folder and len({folded(path.stem) for path in paths}) < len(paths):
        raise OutputError(f"{output}: two videos have the same name, and so would their files")
    if output and cut and not to_folder and cut.resolve().is_relative_to(output.resolve()):
        raise UsageError(f"{output} cannot be both the file of -o and a folder for --cut")

    # Only the same command may resume unfinished outputs, so they are keyed by its arguments.
    job = repr((sorted(str(video.resolve()) for video in videos), model, labels, backbone, step))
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

    def results() -> Iterator[list["Segment"]]:
        found = sportlens.timelines(paths, predictor, step=step, resume=resume)
        for path, result in zip(paths, found, strict=True):
            if isinstance(result, UnreadableError):
                failures.add(result)
            else:
                done[str(path)] = result
                yield result

    with ExitStack() as stack:
        outputs = [stack.enter_context(each) for each in (lists, clips) if each]
        predictor = chosen_model(model, labels, backbone, device, precision, ray)
        if to_folder and lists:
            list(results())
            for path, segments in done.items():
                name = with_extension(Path(path).stem, FILE_FOR_EACH[form])
                with lists.writing_file(name) as draft:
                    draft.write_text(getattr(writers, form)(path, segments), "utf-8")
        else:
            with _printing_to(lists, output):
                _write_rows(results(), form, predictor)
                if form == "html":
                    print(writers.page(done, output.parent if output else Path()))
                elif form in FILE_FOR_EACH and done:
                    print(getattr(writers, form)(*next(iter(done.items()))), end="")
                if not done:
                    failures.finish()
        for error in cuts.cut_into(clips, done) if clips else ():
            failures.add(error)
        failures.finish()
        for each in outputs:
            each.finish()


def _format_for(output: Path | None) -> Form:
    suffix = output.suffix.lower() if output else ""
    if suffix == ".xml":
        raise UsageError("for XML, pass --format sportscode or --format mediaeval")
    if suffix not in SUFFIXES:
        raise UsageError(
            f"{output}: no format has this extension. Use {', '.join(filter(None, SUFFIXES))}, "
            f"or pass --format with one of {', '.join(get_args(Form))}. For clips, use --cut."
        )
    return SUFFIXES[suffix]


@contextmanager
def _printing_to(folder: ResumableOutput | None, output: Path | None) -> Iterator[None]:
    if folder is None or output is None:
        yield
        return
    with (
        folder.writing_file(output.name) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        redirect_stdout(file),
    ):
        yield


def _write_rows(timelines: Iterable[list["Segment"]], form: Form, model: "Model") -> None:
    """A model of moments adds the time and a column for each tag."""
    from sportlens.segments.writers import clock, tags_of

    tags, has_moments = model.tags, model.finds_moments
    if form == "csv":
        write_csv(["path", "start_s", "end_s", "label", "score", *["time_s"] * has_moments, *tags])
    table = [[*(["time"] if has_moments else ["start", "end"]), "label", *tags, "score", "path"]]
    for s in (segment for segments in timelines for segment in segments):
        row, values = asdict(s), [tags_of(s)[tag] for tag in tags]
        if form == "jsonl":
            write_json(row)
        elif form == "csv":
            write_csv([*list(row.values())[: 5 + has_moments], *values])
        elif form == "table":
            times = (
                [clock(row["time_s"])[:11]]
                if has_moments
                else [clock(s.start_s)[:10], clock(s.end_s)[:10]]
            )
            score = f"{s.score:.2f}" if s.label else "-"
            table.append([*times, s.label or "unknown", *values, score, s.path])
    if form == "table":
        write_table(table, left=len(table[0]))
