"""`sportlens train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sportlens
from sportlens.cli.label_options import LabelReader, with_label_options
from sportlens.cli.options import (
    BALANCE_HELP,
    AttributesOption,
    BatchSizeOption,
    BridgeOption,
    CloseUpOption,
    DeviceOption,
    EpochsOption,
    FormatOption,
    FramesOption,
    ImageSizeOption,
    MicroBatchOption,
    PrecisionOption,
    RayOption,
)
from sportlens.cli.scores import write_evaluation
from sportlens.core.options import Balance
from sportlens.core.parallel import launch_number


@with_label_options()
def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="Class folders, tables of labels, or tools' exports."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The model folder to write.")
    ],
    from_model: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Go on from this model of strokes or other moments, or from `built-in`.",
        ),
    ] = None,
    recipe: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="How to train: default, fast, distill, two-stage, one-stage, scratch, "
            "scratch-no-aug, video-swin, video-swin-balanced, video-swin-plain, video-swin-adamw "
            "or a TOML file.",
        ),
    ] = "default",
    bridge: BridgeOption = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The pretrained timm, Hugging Face or Video Swin model, or its path.",
        ),
    ] = None,
    balance: Annotated[
        Balance | None,
        typer.Option(metavar="METHOD", help=f"{BALANCE_HELP} [default: the recipe's]"),
    ] = None,
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    micro_batch: MicroBatchOption = None,
    image_size: ImageSizeOption = None,
    frames: FramesOption = None,
    close_up: CloseUpOption = False,
    gaps: Annotated[bool, typer.Option(help='Learn "no action" from between timed labels.')] = True,
    extend: Annotated[
        bool, typer.Option("--extend", help="Add to the built-in sports or correct them.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same model.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the model that is at --output.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML report. [default: OUTPUT.report.html]"),
    ] = None,
    attributes: AttributesOption = None,
    *,
    read_labels: LabelReader,
    form: FormatOption = "table",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Learn your own classes from labelled images, clips or moments.

    It writes a model and a report. When interrupted, the same command goes on where it stopped.
    """
    is_built_in = (from_model or "").lower().replace("-", "") == "builtin"
    model = sportlens.train(
        [partial(read_labels, each) for each in data],
        output,
        from_model=sportlens.strokes() if is_built_in else from_model,
        recipe=recipe,
        bridge=bridge or (),
        backbone=backbone,
        balance=balance,
        epochs=epochs,
        batch_size=batch_size,
        micro_batch=micro_batch,
        image_size=image_size,
        frames=frames,
        close_up=close_up,
        gaps=gaps,
        extend=extend,
        seed=seed,
        overwrite=overwrite,
        report=report,
        attributes=attributes,
        device=device,
        precision=precision,
        ray=ray,
    )
    if not launch_number("RANK"):
        write_evaluation(model.evaluation, form)
