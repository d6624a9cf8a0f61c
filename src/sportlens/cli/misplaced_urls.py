"""Checking the command line before Typer, whose usage errors quote what was typed."""

from collections.abc import Sequence

from sportlens.core.errors import UsageError
from sportlens.core.urls import holds_url, shown_path

# These options may hold a URL, since the code that reads them never prints a whole value.
TAKE_SECRETS = ("--ray", "--token")
WATCH_TAKES_URLS = ("", "--reference", "--webhook")  # The empty name stands for its streams.


def refuse_misplaced_urls(arguments: Sequence[str]) -> None:
    """Refuse a URL where none is expected, before it can be quoted or become a file's name."""
    allowed = TAKE_SECRETS + (WATCH_TAKES_URLS if list(arguments[:1]) == ["watch"] else ())
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word.startswith("--") and "=" in word and not holds_url(word.partition("=")[0]):
            option, _, value = word.partition("=")
        elif word.startswith("-"):  # The value may be joined on, as in -oVALUE.
            option, value = word[:2], word[2:]
        else:
            is_value = before.startswith("-") and before != "--" and "=" not in before
            option, value = before if is_value else "", word
        # Without a command before it, an option's value could be quoted as the command's name.
        if holds_url(value) and (option not in allowed or arguments[0].startswith("-")):
            raise UsageError(
                f"{shown_path(value)}: a URL cannot be used here. Only `sportlens watch` takes "
                "URLs, as its streams, --reference and --webhook."
            )
