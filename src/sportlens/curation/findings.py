"""Defines what an audit finds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sportlens.core.urls import shown_path
from sportlens.data.samples import Sample


@dataclass(frozen=True)
class Finding:
    """One problem that `audit` found.

    Attributes:
        kind: `unreadable`, `conflict`, `leak`, `suspect_label`, `duplicate` or `imbalance`.
        samples: The samples concerned. An imbalance has none.
        detail: The problem in words.
        facts: A suspect label's `likely` class and `score`, or an imbalance's `counts` and `needs`.
            The imbalance of a tag has its name in `tag`.

    Example:
        leaked = [f.paths for f in sportlens.audit("photos") if f.kind == "leak"]
    """

    kind: str
    samples: list[Sample]
    detail: str
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [shown_path(str(sample.path)) for sample in self.samples]


class Audited(NamedTuple):
    """The findings about a data set, and what becomes of its samples."""

    noun: str
    findings: list[Finding]
    readable: list[Sample]
    kept: list[Sample]
    dropped: list[Sample]
    """Something may happen in these samples, but their labels are not to be learnt."""
