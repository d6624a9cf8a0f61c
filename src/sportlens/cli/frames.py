"""`sportlens frames`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import sportlens
from sportlens.cli.options import DeviceOption, FormatOption, PrecisionOption
from sportlens.cli.output import write_rows, write_table


def frames(
    videos: Annotated[Path, typer.Argument(metavar="VIDEOS", help="Videos in class folders.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The image set to write.")
    ],
    per_class: Annotated[
        int, typer.Option(metavar="N", help="The most frames of each class.")
    ] = 2500,
    val_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The share for validation.")
    ] = 0.2,
    labels: Annotated[
        str | None, typer.Option(metavar="A,B", help="Take only these classes.")
    ] = None,
    sports1m: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Take the labels from a Sports-1M list, such as train_partition.txt.",
        ),
    ] = None,
    sports1m_names: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its labels.txt. [default: beside or above the list]"),
    ] = None,
    keep_non_sport: Annotated[
        bool, typer.Option("--keep-non-sport", help="Keep adverts, interviews and the like.")
    ] = False,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Build a set of labelled images from videos.

    `train --bridge` can learn from it before it learns from your own data.
    """
    results = sportlens.frames(
        videos,
        output,
        per_class=per_class,
        val_share=val_share,
        labels=None if labels is None else labels.split(","),
        sports1m=sports1m or (),
        sports1m_names=sports1m_names,
        keep_non_sport=keep_non_sport,
        device=device,
        precision=precision,
    )
    rows: list[dict[str, Any]] = [asdict(result) | {"path": str(result.path)} for result in results]
    if form != "table":
        write_rows(list(rows[0]), rows, form)
    else:
        counts = ["kept", "blank", "duplicate", "not_sport", "error"]
        table: list[list[object]] = [["class", "videos", *counts[:3], "not sport", "unreadable"]]
        for label in dict.fromkeys(row["label"] for row in rows):
            own = [row | {"error": bool(row["error"])} for row in rows if row["label"] == label]
            table.append([label, len(own), *(sum(row[key] for row in own) for key in counts)])
        write_table(table)
