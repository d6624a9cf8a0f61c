"""`sportlens report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    AreaOption,
    EndOption,
    ModelOption,
    RayOption,
    SlowedOption,
    StartOption,
    chosen_part,
)
from sportlens.cli.output import printable, write_rows, write_table
from sportlens.cli.results import BY_EXTENSION, format_for, printing_to_new
from sportlens.core.errors import UsageError
from sportlens.core.messages import counted, log

if TYPE_CHECKING:
    from sportlens import Report
    from sportlens.matches.figures import Bar, CountsRow

Form = Literal["table", "csv", "jsonl", "html"]
KEYS = "path rally start_s end_s hits served_by first_hit_by last_hit_by".split()


@with_label_options()
def report(
    source: Annotated[
        list[Path],
        typer.Argument(metavar="VIDEO...|TABLE", help="Videos or folders, or a table of strokes."),
    ],
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The page, as .html. A .csv has a row for each rally.",
        ),
    ] = None,
    form: Annotated[Form | None, typer.Option("--format", help=BY_EXTENSION)] = None,
    model: ModelOption = None,
    title: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The page's heading. [default: the file's name]"),
    ] = None,
    start: StartOption = None,
    end: EndOption = None,
    area: AreaOption = None,
    slowed: SlowedOption = 1,
    ray: RayOption = None,
    read_labels: LabelReader,
) -> None:
    """Make a report of a match or a drill, as one file to send.

    It has the figures, the players' technique and clips of the strokes.
    """
    if output and not output.suffix and not form:
        raise UsageError(f"{output}: give the file's extension too, as in {output}.html")
    form = form or format_for(output, get_args(Form))
    if form == "html" and not output:
        raise UsageError("a page needs a file: add -o FILE.html")
    page, options = (
        output if form == "html" else None,
        read_labels.keywords | chosen_part(start, end),
    )
    with printing_to_new(None if page else output):
        found = sportlens.report(
            source, page, model, title=title, area=area, slowed=slowed, ray=ray, **options
        )
        if form in ("csv", "jsonl"):
            write_rows(KEYS, [rally.row() for rally in found.rallies], form)
        else:
            print(*map(printable, found.sentences), sep="\n")
        if form == "table":
            _print_figures(found)
    if found.unreadable:
        log.error("%s could not be read", counted(len(found.unreadable), "video"))
        raise typer.Exit(1)


def _print_figures(found: "Report") -> None:
    from sportlens.matches.technique import ANGLES

    match = found.match

    def show(header: list[str], rows: list[list[object]], left: int = 1) -> None:
        if rows:
            print()
            write_table([[*header], *rows], left)

    def show_counts(name: str, rows: list["CountsRow"]) -> None:
        players = match.players if match.players[1:] else []
        lines: list[list[object]] = [
            ["  " * (each is not row) + each.name, *map(len, each.cells[-1 - len(players) :])]
            for row in rows
            for each in (row, *row.parts)
        ]
        show([name, *players, "all"], lines)

    def show_bars(header: list[str], bars: list["Bar"], decimals: int = 0) -> None:
        show(header, [[bar.name, f"{bar.value:.{decimals}f}"] for bar in bars if bar.value])

    show_counts("phase" if match.phases else "stroke", match.by_label(match.everything))
    for tag in match.tags:
        show_counts(tag, match.by_tag(tag))
    if match.phases:
        show_bars(["from phase to phase", "seconds"], match.phase_times(), 2)
    else:
        show_counts("last hit", match.last_hits())
        show_bars(["rally length", "rallies"], match.rally_lengths())
        show_bars(["tempo from", "strokes a minute"], match.tempo())
    angles: list[list[object]] = [
        [each.player, each.label, each.arm, len(each.strokes), *each.at_contact()]
        for each in found.techniques
    ]
    show(["player", "at contact", "arm", "strokes", *ANGLES], angles, left=3)
    if doubts := found.observations.doubts:
        print("", *(doubt.text for doubt in doubts), sep="\n")
