"""Writes a self-contained HTML page from a template."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from sportlens.core.errors import OutputError
from sportlens.core.messages import counted, log
from sportlens.core.storage import atomic, check_writable

SIGNATURE = b'<meta name="generator" content="sportlens">'


def check_report(path: Path, option: str = "--report") -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier report."""
    check_writable(path)
    if path.exists() and not _is_report(path):
        raise OutputError(f"{path}: it exists and is not a report. Name another with {option}.")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(1000)


def write_page(path: Path, template: jinja2.Template, **values: object) -> None:
    with atomic(path, replaces=_is_report) as draft:
        draft.write_text(template.render(**values), encoding="utf-8", errors="replace")
    log.info("Report: %s", path)


def load_template(package: str, name: str, **filters: Callable[..., str]) -> jinja2.Template:
    """Load a template from a package's `templates` folder. It may extend `page.html`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters, counted=counted)
    return environment.get_template(name)
