"""The `sportlens` command. Each subcommand imports the library only when it runs."""

import io
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from sportlens.cli.audit import audit
from sportlens.cli.compare import compare
from sportlens.cli.evaluate import evaluate
from sportlens.cli.export import export
from sportlens.cli.frames import frames
from sportlens.cli.help import Command, Commands
from sportlens.cli.identify import evidence, identify, references
from sportlens.cli.index import index
from sportlens.cli.misplaced_urls import refuse_misplaced_urls
from sportlens.cli.options import CommandWithLists
from sportlens.cli.output import MessageHandler
from sportlens.cli.poses import poses
from sportlens.cli.predict import predict
from sportlens.cli.report import report
from sportlens.cli.review import review
from sportlens.cli.search import search
from sportlens.cli.serve import serve
from sportlens.cli.timeline import timeline
from sportlens.cli.train import train
from sportlens.cli.watch import watch
from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.messages import log
from sportlens.core.parallel import launch_number

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "For everyone": [predict, timeline, train, evaluate],
    "For coaches": [report, review, poses],
    "For archivists": [index, search],
    "For those who monitor streams": [watch, identify, references, evidence],
    "For researchers": [audit, compare, frames],
    "For developers": [serve, export],
}

app = typer.Typer(
    cls=Commands,
    epilog="Run `sportlens COMMAND --help` for a command's options.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for heading, commands in COMMANDS.items():
    for command in commands:
        kind = CommandWithLists if command in (watch, identify, references) else Command
        app.command(cls=kind, rich_help_panel=heading)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sportlens {version('sportlens')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Tell the sport or stroke in images and video, and learn new classes from a few labels."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with 0 for success, 1 for a failure or 2 for wrong usage."""
    log.handlers, log.propagate = [MessageHandler()], False
    log.setLevel(logging.ERROR if launch_number("RANK") else logging.INFO)
    # Pillow warns of odd metadata, and of large pictures that are within our own limit.
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        refuse_misplaced_urls(sys.argv[1:] if arguments is None else arguments)
        app(arguments, prog_name="sportlens")
    except (SportlensError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
