"""`sportlens audit`."""

from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    DataArgument,
    DeviceOption,
    FormatOption,
    PrecisionOption,
    RayOption,
)
from sportlens.cli.output import printable, write_csv, write_json

MOST_LISTED = 6


@with_label_options(without="skip_missing")
def audit(
    data: DataArgument,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML page. [default: DATA.audit.report.html]"),
    ] = None,
    clean: Annotated[
        Path | None,
        typer.Option(
            "--clean",
            "-o",
            metavar="FILE",
            help="Write a CSV table of the samples that pass, for train.",
        ),
    ] = None,
    suspects: Annotated[bool, typer.Option(help="Look for wrong labels, which is slow.")] = True,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The network that finds wrong labels. [default: as for train]"
        ),
    ] = None,
    *,
    read_labels: LabelReader,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Check labelled data for faults before you train.

    It lists unreadable files, duplicates, conflicting labels, leaks between the splits, labels that
    look wrong, and the imbalance of the classes.
    """
    labelled = read_labels(data, check=False)
    findings = sportlens.audit(
        labelled,
        report=report or Path(f"{data.resolve().name}.audit.report.html"),
        clean=clean,
        suspects=suspects,
        backbone=backbone,
        device=device,
        precision=precision,
        ray=ray,
    )
    if form == "csv":
        write_csv(
            ["finding", "kind", "path", "label", "split", "start_s", "end_s", "detail", "time_s"]
        )
    elif form == "table" and not findings:
        print("Nothing found.")
    for number, finding in enumerate(findings, 1):
        items: list[tuple[object, ...]] = [
            (s.label, s.split, s.start_s, s.end_s, s.time_s) for s in finding.samples
        ]
        if form == "jsonl":
            keys = ("labels", "splits", "starts_s", "ends_s", "times_s")
            row = {"kind": finding.kind, "paths": finding.paths, "detail": finding.detail}
            write_json(row | {k: [i[n] for i in items] for n, k in enumerate(keys)} | finding.facts)
        elif form == "csv":
            for path, item in zip(finding.paths or [""], items or [("",) * 5], strict=True):
                write_csv([number, finding.kind, path, *item[:4], finding.detail, item[4]])
        else:
            lines = [str(sample) for sample in finding.samples[:MOST_LISTED]]
            if more := len(finding.samples[MOST_LISTED:]):
                lines.append(f"and {more} more")
            print(f"{finding.kind:13}  {printable(finding.detail)}")
            for line in lines:
                print(f"{'':15}{printable(line)}")
