"""Writing a self-contained HTML page from a template."""

from pathlib import Path

import jinja2

from sportlens.errors import OutputError
from sportlens.evaluation.summary import duration, interval, percent
from sportlens.messages import counted, log
from sportlens.storage import atomic, check_writable

SIGNATURE = b'<meta name="generator" content="sportlens">'


def check_report(path: Path, option: str = "--report") -> None:
    """A report replaces an earlier report, and nothing else."""
    check_writable(path)
    if path.exists() and not _is_report(path):
        raise OutputError(f"{path}: it exists and is not a report. Name another with {option}.")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(1000)


def write_page(path: Path, template: str, **values: object) -> None:
    with atomic(path, replaces=_is_report) as draft:
        draft.write_text(render_page(template, **values), encoding="utf-8", errors="replace")
    log.info("Report: %s", path)


def render_page(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, interval=interval, counted=counted, duration=duration
    )
    return environment.get_template(template).render(**values)
