"""`sportlens timeline`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
from sportlens.errors import OutputError, UnreadableError, UsageError
from sportlens.options import DEFAULT_STEP_S
from sportlens.storage import atomic, check_new_file, check_new_folder

if TYPE_CHECKING:
    from sportlens import Segment

Form = Literal["table", "csv", "jsonl", "vtt", "sportscode", "mediaeval", "html"]
SUFFIXES: dict[str, Form] = {".csv": "csv", ".jsonl": "jsonl", ".vtt": "vtt", ".html": "html"}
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
        float, typer.Option(help="Seconds between an image model's first looks.")
    ] = DEFAULT_STEP_S,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
    resume: ResumeOption = True,
) -> None:
    """Turn recordings into labelled segments."""
    from sportlens.evaluation import timeline_files
    from sportlens.inference.timeline import check_step

    check_step(step)
    suffix = output.suffix.lower() if output else ""
    if not form and suffix == ".xml":
        raise UsageError("for XML, pass --format sportscode or --format mediaeval")
    form, failures = form or SUFFIXES.get(suffix, "table"), Failures()
    paths = failures.expand(videos)
    to_folder = form in FILE_FOR_EACH and (len(paths) > 1 or bool(output and not suffix))
    if to_folder and not output:
        raise UsageError(f"{form} has a file for each video: name a folder for them with -o")
    if to_folder and len({path.stem.lower() for path in paths}) < len(paths):
        raise OutputError(f"{output}: two videos have the same name, and so would their files")
    if output:
        (check_new_folder if to_folder else check_new_file)(output)
    if cut:
        check_new_folder(cut)
    predictor = chosen_model(model, labels, backbone, device, precision, ray)

    done: dict[str, list[Segment]] = {}

    def results() -> Iterator[list["Segment"]]:
        found = sportlens.timelines(paths, predictor, step=step, resume=resume)
        for path, result in zip(paths, found, strict=True):
            if isinstance(result, UnreadableError):
                failures.add(result)
            else:
                done[str(path)] = result
                yield result

    if to_folder and output:
        with atomic(output) as draft:
            draft.mkdir()
            list(results())
            for path, segments in done.items():
                text = getattr(timeline_files, form)(path, segments)
                (draft / (Path(path).stem + FILE_FOR_EACH[form])).write_text(text, "utf-8")
    else:
        with _written_to(output):
            _write_rows(results(), form)
            if form == "html":
                print(timeline_files.page(done, output.parent if output else Path()))
            elif form in FILE_FOR_EACH and done:
                print(getattr(timeline_files, form)(*next(iter(done.items()))), end="")
            if not done:
                failures.finish()
    if cut:
        timeline_files.cut_segments([s for segments in done.values() for s in segments], cut)
    failures.finish()


@contextmanager
def _written_to(output: Path | None) -> Iterator[None]:
    if output is None:
        yield
        return
    with (
        atomic(output) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        redirect_stdout(file),
    ):
        yield


def _write_rows(timelines: Iterable[list["Segment"]], form: Form) -> None:
    from sportlens.evaluation.timeline_files import clock

    if form == "csv":
        write_csv(["path", "start_s", "end_s", "label", "score"])
    table = [["start", "end", "label", "score", "path"]]
    for s in (segment for segments in timelines for segment in segments):
        if form == "jsonl":
            write_json(asdict(s))
        elif form == "csv":
            write_csv(asdict(s).values())
        elif form == "table":
            answer = [s.label, f"{s.score:.2f}"] if s.label else ["unknown", "-"]
            table.append([clock(s.start_s)[:10], clock(s.end_s)[:10], *answer, s.path])
    if form == "table":
        write_table(table, left=5)
