"""`sportlens identify`, and the `references` and `evidence` that go with it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.options import FormatOption, StoreOption
from sportlens.cli.output import Failures, write_rows
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_STORE

MATCH_KEYS = ["path", "reference", "start_s", "end_s", "reference_start_s", "offset_s", "score"]


def identify(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos or folders.")],
    reference: Annotated[
        list[Path] | None,
        typer.Option(metavar="VIDEO...", help="The originals. [default: those in the store]"),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Add the references to this store, and use all of its own."
        ),
    ] = None,
    form: FormatOption = "table",
) -> None:
    """Say which of your reference videos a video copies.

    It gives the span that is copied, and its place in the reference.
    """
    from sportlens.copies.identify import identify_each

    failures, rows = Failures(), []
    paths, originals = failures.expand(videos), failures.expand(reference) if reference else []
    for result in identify_each(paths, originals, store):
        if isinstance(result, UnreadableError):
            failures.add(result)
        else:
            rows.append({key: getattr(result, key) for key in MATCH_KEYS})
    write_rows(MATCH_KEYS, rows, form, left=2)
    if not rows:
        log.info("No copy was found")
    failures.finish()


def references(
    add: Annotated[
        list[Path] | None, typer.Option(metavar="VIDEO...", help="Add these videos to the store.")
    ] = None,
    remove: Annotated[
        list[Path] | None, typer.Option(metavar="VIDEO...", help="Remove these from the store.")
    ] = None,
    store: StoreOption = Path(DEFAULT_STORE),
    form: FormatOption = "table",
) -> None:
    """List, add or remove reference videos.

    These are the originals, whose copies `identify` and `watch` look for.
    """
    failures = Failures()
    added = failures.expand(add) if add else []
    if remove:
        sportlens.references(remove=remove, store=store)
    for path in added:
        try:
            sportlens.references(add=[path], store=store)
        except UnreadableError as error:
            failures.add(error)
    held = sportlens.references(store=store)
    write_rows(["path", "digest", "duration_s"], list(map(asdict, held)), form, left=2)
    failures.finish()


def evidence(
    event: Annotated[
        int, typer.Argument(metavar="ID", min=0, max=2**62, help="The id of a match event.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new zip file.")],
    store: StoreOption = Path(DEFAULT_STORE),
) -> None:
    """Export the evidence for a copy that watch has found.

    The zip file has the times, the offset, the screenshots, their hashes and the versions.
    """
    sportlens.export_evidence(event, output, store=store)
