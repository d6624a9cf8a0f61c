"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

import sportlens
from sportlens.cli.help import Command
from sportlens.core.errors import UsageError
from sportlens.core.options import DEFAULT_BACKBONE, Balance, Precision

LISTS = ("--reference", "--add", "--remove")
BALANCE_HELP = f"How to make up for rare classes: {', '.join(get_args(Balance))}."
Format = Literal["table", "csv", "jsonl"]

DataArgument = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="Class folders, a table of labels, or a tool's export."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", metavar="MODEL", help="A model's folder, or its Hugging Face name."
    ),
]
LabelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="With no model: choose among these, such as tennis,squash,padel."
    ),
]
LabelsBackboneOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="With no model: another SigLIP or CLIP, by name or folder."),
]
StoreOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The folder of events, references and the index.")
]
HostOption = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS", help="The address to listen on. Any but loopback needs a token."
    ),
]
PortOption = Annotated[
    int, typer.Option(metavar="N", help="The port to listen on. 0 takes a free one.")
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        envvar="SPORTLENS_TOKEN", metavar="SECRET", help="A secret that every request must carry."
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="The form of the results.")]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
PrecisionOption = Annotated[
    Precision, typer.Option(help="auto uses int8 or mixed precision where it is faster.")
]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")
]
ResumeOption = Annotated[bool, typer.Option(help="Reuse and keep the results of finished files.")]
StartOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="Read from this time on, such as 90 or 1:30.")
]
EndOption = Annotated[str | None, typer.Option(metavar="TIME", help="Read up to this time.")]
AreaOption = Annotated[
    str | None,
    typer.Option(
        metavar='"X,Y X,Y ..."',
        help="The playing area's corners in pixels. Only people in it count.",
    ),
]
SlowedOption = Annotated[
    float, typer.Option(metavar="FACTOR", help="For slow motion: how many times slower it plays.")
]
BridgeOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DATA", help="Related data to train on first. Distill needs no labels. Repeatable."
    ),
]
EpochsOption = Annotated[
    int | None, typer.Option(metavar="N", help="The most epochs in each step of the recipe.")
]
BatchSizeOption = Annotated[
    int | None, typer.Option(metavar="N", help="Samples in each update, summed over all processes.")
]
MicroBatchOption = Annotated[
    int | None, typer.Option(metavar="N", help="Samples in each pass. The default fits the memory.")
]
CloseUpOption = Annotated[
    bool, typer.Option("--close-up", help="Fine-tune on a square around each clip's main athlete.")
]
FramesOption = Annotated[
    int | None, typer.Option(metavar="N", help="Frames taken from a clip. [default: the recipe's]")
]
AttributesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A TOML file that groups the classes. [default: by their names' words]"
    ),
]
ImageSizeOption = Annotated[
    int | None,
    typer.Option(
        metavar="PIXELS",
        help="The side of the pictures that the network sees. [default: the backbone's own]",
    ),
]


class CommandWithLists(Command):
    """A command whose `LISTS` options take several values once the videos have been given.

    So `VIDEO --reference a b` has two references, while `--reference a VIDEO` has one.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option, has_videos = "", self.name == "references"
        for before, word in zip(["", *args], args, strict=False):
            is_value = before.startswith("-") and "=" not in before
            if word.startswith("-"):
                option = word.partition("=")[0] if has_videos else ""
            elif option in LISTS and not is_value:
                spread.append(option)
            elif not is_value:
                has_videos = True
            spread.append(word)
        return super().parse_args(ctx, spread)


def chosen_part(start: str | None, end: str | None) -> dict[str, Any]:
    """Read `--start` and `--end`, as the keyword arguments of those names."""
    from sportlens.data.readers.times import parse_seconds

    part = {}
    for name, text in (("start", start), ("end", end)):
        if text is not None:
            part[name] = parse_seconds(text)
            if part[name] is None:
                raise UsageError(f"--{name} {text}: give seconds or a time, such as 90 or 1:30")
    return part


def chosen_model(
    model: str | None,
    labels: str | None,
    backbone: str | None,
    device: str,
    precision: Precision,
    ray: str | None = None,
) -> "sportlens.Model":
    """Load the model of `--model`, or else make a zero-shot model of `--labels`."""
    if model is not None and (labels is not None or backbone):
        raise UsageError("a model has its own classes and backbone: drop --labels and --backbone")
    if model is not None:
        return sportlens.load(model, device=device, precision=precision, ray=ray)
    return sportlens.zero_shot(
        None if labels is None else labels.split(","),
        backbone=backbone or DEFAULT_BACKBONE,
        device=device,
        precision=precision,
        ray=ray,
    )
