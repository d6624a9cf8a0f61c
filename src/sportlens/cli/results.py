"""The options that say where segments go, which `timeline` and `search` share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, get_args

import typer

from sportlens.core.errors import OutputError, UsageError
from sportlens.core.names import folded, with_extension
from sportlens.core.options import EDITOR_FORMATS
from sportlens.core.storage import ResumableOutput, atomic, check_new_file

if TYPE_CHECKING:
    from sportlens import Segment

F = TypeVar("F", bound=str)

Form = Literal[
    "table", "csv", "jsonl", "vtt", "sportscode", "mediaeval", "html", "otio", "edl", "fcpxml"
]
FILE_FOR_EACH = {"vtt": ".vtt", "sportscode": ".xml", "mediaeval": ".xml"}
OTHER_SUFFIXES = {"": "table", "txt": "table", "htm": "html"}

BY_EXTENSION = "[default: by --output's extension, or table]"
FormOption = Annotated[Form | None, typer.Option("--format", help=BY_EXTENSION)]
ReelOption = Annotated[
    Path | None, typer.Option(metavar="FILE.mp4", help="Also join the segments into one video.")
]
PadOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="Add this around each segment, in a reel or an editor's file."
    ),
]


def format_for(output: Path | None, choices: Sequence[F]) -> F:
    suffix = output.suffix.lower()[1:] if output else ""
    if suffix == "xml" and "sportscode" in choices:
        raise UsageError("for XML, pass --format sportscode or --format mediaeval")
    by_name = [each for each in choices if each not in ("table", "sportscode", "mediaeval")]
    for form in choices:
        if form == OTHER_SUFFIXES.get(suffix) or (form == suffix and form in by_name):
            return form
    advice = " For a video, use --reel." * ("edl" in choices)
    raise UsageError(
        f"{output}: no format has this extension. Use .txt, .{', .'.join(by_name)}, "
        f"or pass --format with one of {', '.join(choices)}.{advice}"
    )


def segment_format(output: Path | None) -> Form:
    form: Form = format_for(output, get_args(Form))
    return form


def check_joining(form: Form, reel: Path | None, pad: float | None, no_dead_time: bool) -> None:
    from sportlens.outputs.choosing import check_pad

    check_pad(pad)
    if reel:
        from sportlens.outputs.reels import check_reel

        check_reel(reel)
    elif (pad is not None or no_dead_time) and form not in EDITOR_FORMATS:
        option = "--no-dead-time" if no_dead_time else "--pad"
        raise UsageError(f"{option} needs --reel, or an editor's format such as -o FILE.edl")


@contextmanager
def printing_to(draft: Path) -> Iterator[None]:
    with (
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        redirect_stdout(file),
    ):
        yield


@contextmanager
def printing_to_new(output: Path | None) -> Iterator[None]:
    """Send what is printed to a new file, which appears once it is whole."""
    if output is None:
        yield
        return
    check_new_file(output)
    with atomic(output) as draft, printing_to(draft):
        yield


def write_for_each_video(
    folder: ResumableOutput, timelines: Mapping[str, Sequence["Segment"]], form: Form
) -> None:
    from sportlens.outputs import writers

    for path, segments in timelines.items():
        with folder.writing_file(with_extension(Path(path).stem, FILE_FOR_EACH[form])) as draft:
            draft.write_text(getattr(writers, form)(path, segments), "utf-8")


def goes_to_folder(form: Form, output: Path | None, paths: Sequence[Path]) -> bool:
    """Tell whether `output` names a folder, with a file for each video."""
    names_folder = bool(output and (output.is_dir() or not output.suffix))
    if not (form in FILE_FOR_EACH and (len(paths) > 1 or names_folder)):
        return False
    if not output:
        raise UsageError(f"{form} has a file for each video: name a folder for them with -o")
    if len({folded(path.stem) for path in paths}) < len(paths):
        raise OutputError(f"{output}: two videos have the same name, and so would their files")
    return True


def print_document(
    segments: Sequence["Segment"],
    timelines: Mapping[str, Sequence["Segment"]],
    form: Form,
    output: Path | None,
    pad: float | None,
    no_dead_time: bool = False,
) -> None:
    """Print any format that is not rows. `timelines` has the same segments, by their video."""
    from sportlens.outputs import writers

    if form == "html":
        print(writers.page(timelines, output.parent if output else Path()))
    elif form in FILE_FOR_EACH and timelines:
        print(getattr(writers, form)(*next(iter(timelines.items()))), end="")
    elif form in EDITOR_FORMATS and timelines:
        from sportlens.outputs.editors import edit_text

        print(edit_text(segments, form, pad, no_dead_time=no_dead_time), end="")
