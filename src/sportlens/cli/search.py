"""`sportlens search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

import sportlens
from sportlens.cli.options import Format, LabelsOption, ModelOption, StoreOption, chosen_model
from sportlens.cli.output import write_rows, write_table
from sportlens.cli.results import (
    FILE_FOR_EACH,
    Form,
    FormOption,
    PadOption,
    ReelOption,
    check_joining,
    goes_to_folder,
    print_document,
    printing_to_new,
    segment_format,
    write_for_each_video,
)
from sportlens.core.cache import digest
from sportlens.core.errors import UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import DEFAULT_STORE
from sportlens.core.storage import ResumableOutput

if TYPE_CHECKING:
    from sportlens import Hit, Segment

KEYS = ["path", "start_s", "end_s", "score", "label", "time_s", "problem"]


def search(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]...", help="What is to be seen.")
    ] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A picture or a video, in place of words.")
    ] = None,
    at: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The moment of the --like video.")
    ] = None,
    store: StoreOption = Path(DEFAULT_STORE),
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="The most results. [default: 20]")
    ] = None,
    sport: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Keep only these labels.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep only the files below this.")
    ] = None,
    model: ModelOption = None,
    labels: LabelsOption = None,
    form: FormOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A new file, as for timeline."),
    ] = None,
    reel: ReelOption = None,
    pad: PadOption = None,
) -> None:
    """Search the index by words or by a picture.

    With no words and no picture, it lists every labelled stretch of the archive that passes the
    filters, such as --sport.
    """
    has_model = model is not None or labels is not None
    if not (words or like or sport or folder or has_model):
        raise UsageError("give some words, or --like FILE")
    form, text = form or segment_format(output), " ".join(words) if words else None
    check_joining(form, reel, pad, no_dead_time=False)
    labeller = chosen_model(model, labels, None, "auto", "auto") if has_model else None
    filters = {"sport": sport or (), "folder": folder, "model": labeller}
    hits = sportlens.search(text, like=like, at=at, store=store, limit=limit, **filters)  # type: ignore[arg-type]
    if not hits:
        log.info("Nothing in the index fits.")
        return
    # This refuses footage that is missing or has changed, before anything is written.
    for_reel = [hit.as_segment(text) for hit in hits] if reel else []
    if form in get_args(Format):
        with printing_to_new(output):
            _write_rows(hits, form)
    else:
        _write_document(hits, text, form, output, pad)
    if reel:
        sportlens.write_reel(for_reel, reel, pad=pad)


def _write_rows(hits: list["Hit"], form: Form) -> None:
    from sportlens.outputs.writers import clock

    if form != "table":
        write_rows(KEYS, [{key: getattr(hit, key) for key in KEYS} for hit in hits], form)
        return
    table = [["start", "end", "label", "score", "path"]]
    for hit in hits:
        times = ("-" if s is None else clock(s)[:10] for s in (hit.start_s, hit.end_s))
        table.append([*times, hit.label or "unknown", f"{hit.score:.2f}", hit.path])
    write_table(table, left=5)


def _write_document(
    hits: list["Hit"], words: str | None, form: Form, output: Path | None, pad: float | None
) -> None:
    photos = [hit for hit in hits if hit.end_s is None and form in (*FILE_FOR_EACH, "html")]
    if photos:
        log.warning("Left out %s, as %s is for videos", counted(len(photos), "photo"), form)
    segments = [hit.as_segment(words) for hit in hits if hit.end_s is not None or not photos]
    timelines: dict[str, list[Segment]] = {}
    for segment in sorted(segments, key=lambda segment: segment.start_s):
        timelines.setdefault(segment.path, []).append(segment)
    if goes_to_folder(form, output, list(map(Path, timelines))) and output:
        (files := ResumableOutput(output, digest(repr(segments), form))).check_folder()
        with files:
            write_for_each_video(files, timelines, form)
            files.finish()
    else:
        with printing_to_new(output):
            print_document(segments, timelines, form, output, pad)
