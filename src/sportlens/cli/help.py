"""Lays out `--help` in groups, with no line cut short."""

import textwrap
from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

OPTION_GROUPS = {
    "Fine-tuning, with a recipe such as two-stage": (
        "--bridge --epochs --batch-size --micro-batch --close-up"
    ),
    "Highlights, reels and clips": (
        "--only --min-score --reel --pad --no-dead-time --speed --zoom --portrait --names --cut"
    ),
    "Reading videos": "--start --end --area --slowed --step",
    "Reading labels": (
        "--media --time-unit --fps --several-labels --label-column --tag --only-labels "
        "--skip-labels --keep-overlaps --skip-missing"
    ),
    "Sending events": "--webhook --webhook-events --webhook-labels --with-url",
    "Keeping screenshots": "--keep-days --keep-mb --keep-match-days",
    "The server": "--host --port --token",
    "Where and how it runs": "--device --precision --ray --resume",
}
"""Any command that has one of these options shows it under that heading."""
WIDEST_NAME = 26  # A longer name has its text on the next line.

Sections = Mapping[str, list[tuple[str, str]]]


class Command(TyperCommand):
    """A command whose help shows each argument's `metavar` as it is, and groups the options."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings = {name: title for title, own in OPTION_GROUPS.items() for name in own.split()}
        sections: Sections = {title: [] for title in ("Arguments", "Options", *OPTION_GROUPS)}
        for each in self.get_params(ctx):
            if each.param_type_name == "argument":
                sections["Arguments"].append((str(each.metavar), getattr(each, "help", "")))
            elif row := each.get_help_record(ctx):
                sections[headings.get(each.opts[0], "Options")].append(row)
        _write(sections, formatter)


class Commands(TyperGroup):
    """Lists the commands under the heading that each was given as its `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n\n")[0]
            sections.setdefault(getattr(command, "rich_help_panel", ""), []).append((name, summary))
        options = [row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))]
        _write(sections | {"Options": options}, formatter)


def _write(sections: Sections, formatter: Any) -> None:
    """Align all the sections' texts. Typer's own lists would break `two-stage` at its hyphen."""
    lengths = [len(name) for rows in sections.values() for name, _ in rows]
    indent = " " * (4 + max(length for length in lengths if length <= WIDEST_NAME))
    for title, rows in sections.items():
        if rows:
            formatter.write(f"\n{title}:\n")
        for name, text in rows:
            start = f"  {name}".ljust(len(indent))
            if len(name) > WIDEST_NAME:
                formatter.write(f"  {name}\n")
                start = indent
            lines = textwrap.fill(
                " ".join(text.split()),
                formatter.width,
                initial_indent=start,
                subsequent_indent=indent,
                break_on_hyphens=False,
            )
            formatter.write(f"{lines}\n")
