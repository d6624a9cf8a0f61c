"""The options for reading labels, which every command that reads them shares."""

import csv
from collections.abc import Callable
from functools import partial, wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

import sportlens
from sportlens.core.options import SeveralLabels, TimeUnit

if TYPE_CHECKING:
    from sportlens.data.labels import Labels

Command = Callable[..., None]
LabelReader: TypeAlias = "partial[Labels]"


def _label_reader(
    *,
    media: Annotated[
        Path | None,
        Option(metavar="PATH", help="Where a label file's media is. [default: beside it]"),
    ] = None,
    time_unit: Annotated[TimeUnit | None, Option(help="The unit of a table's times.")] = None,
    fps: Annotated[
        float | None,
        Option(metavar="RATE", help="The frame rate, for times that are frame numbers."),
    ] = None,
    several_labels: Annotated[
        SeveralLabels | None, Option(help="What to do with an item that has several labels.")
    ] = None,
    label_column: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The column, tier or attribute that holds the labels."),
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Read this column as a tag beside the label. Repeatable."),
    ] = None,
    only_labels: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Read only the rows with these labels, such as serve,lob."),
    ] = None,
    skip_labels: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Leave out the rows with these labels.")
    ] = None,
    keep_overlaps: Annotated[
        bool, Option("--keep-overlaps", help="Take overlapping spans as separate actions.")
    ] = False,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Go on without labels whose media is missing.")
    ] = False,
) -> LabelReader:
    return partial(
        sportlens.read_labels,
        media=media,
        time_unit=time_unit,
        fps=fps,
        several_labels=several_labels,
        label_column=_split_names(label_column),
        tags=_split_names(tag),
        only_labels=_split_names(only_labels),
        skip_labels=_split_names(skip_labels),
        keep_overlaps=keep_overlaps,
        skip_missing=skip_missing,
    )


def with_label_options(without: str = "") -> Callable[[Command], Command]:
    """Give a command the options above, in the place of its parameter `read_labels`.

    That parameter then receives `sportlens.read_labels` with the user's choices filled in.
    """
    shared = [each for each in signature(_label_reader).parameters.values() if each.name != without]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            reader = _label_reader(**{each.name: given.pop(each.name) for each in shared})
            command(read_labels=reader, **given)

        # Typer makes a command's options from its signature and its annotations.
        own = signature(command).parameters.values()
        options = [new for old in own for new in (shared if old.name == "read_labels" else [old])]
        run.__dict__["__signature__"] = Signature(options)
        run.__annotations__ = {each.name: each.annotation for each in options}
        return run

    return decorate


def _split_names(values: list[str] | None) -> list[str]:
    """Split a repeated option's values at commas. A name that has a comma must be in quotes."""
    rows = csv.reader((" ".join(v.splitlines()) for v in values or ()), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]
