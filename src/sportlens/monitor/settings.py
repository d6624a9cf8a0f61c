"""The streams to watch and their settings, which come from options or from a TOML file."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from sportlens.core.errors import UsageError
from sportlens.core.options import PathLike
from sportlens.core.settings import Settings, first_problem, option_problem
from sportlens.core.text_files import read_toml
from sportlens.core.urls import scheme_of
from sportlens.media.streams import check_source

HLS_STALL_S = 30  # An HLS segment may be ten seconds long, and may arrive late.
MAX_STREAMS = 20_000


class Timing(Settings):
    interval: float = Field(default=5, ge=0.1, le=86_400)
    connect_timeout: float = Field(default=20, ge=0.1, le=3600)
    stall_timeout: float = Field(default=15, ge=0.1, le=3600)


class Stream(Timing):
    url: str = Field(min_length=1, max_length=8192, repr=False)
    name: str = Field(default="", max_length=200)
    reference: bool = False


class Plan(Timing):
    webhook: str | None = Field(default=None, repr=False)
    # None leaves the store's own limit as it is.
    keep_days: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    keep_mb: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    keep_match_days: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    streams: list[Stream] = Field(default_factory=list, max_length=MAX_STREAMS)


def read_plan(
    sources: Sequence[PathLike],
    references: Sequence[PathLike],
    options: Mapping[str, Any],
) -> Plan:
    """Check and merge the streams, TOML files and options that `watch` was given.

    An option that is not None overrides a file's top level, and a stream's own keys override both.
    """
    given = {key: value for key, value in options.items() if value is not None}
    top: dict[str, Any] = {}
    streams = [_parse_stream({"url": os.fspath(r).strip(), "reference": True}) for r in references]
    for source in (os.fspath(source).strip() for source in sources):
        if source.lower().endswith(".toml") and not scheme_of(source):
            found = _read_file(Path(source))
            if not found.model_fields_set:
                raise UsageError(f"{source}: it lists no streams")
            streams += found.streams
            top |= found.model_dump(exclude_unset=True, exclude={"streams"})
        else:
            streams.append(_parse_stream({"url": source}))
    try:
        plan = Plan(**(top | given))
    except ValidationError as error:
        raise UsageError(option_problem(error)) from None
    if not 0 < len(streams) <= MAX_STREAMS:
        raise UsageError(f"give between 1 and {MAX_STREAMS:,} streams to watch")
    if plan.webhook is not None and scheme_of(plan.webhook) not in ("http", "https"):
        raise UsageError("the webhook must be an http or https URL")
    for stream in streams:
        check_source(stream.url)
    names = Counter(stream.name for stream in streams if stream.name)
    if twice := [name for name, count in names.items() if count > 1]:
        raise UsageError(f"two streams have the name {twice[0]!r}")
    timing = plan.model_dump(include=set(Timing.model_fields), exclude_unset=True)
    for index, stream in enumerate(streams):
        usual: dict[str, Any] = (
            {"stall_timeout": HLS_STALL_S} if ".m3u8" in stream.url.lower() else {}
        )
        streams[index] = Stream(**(usual | timing | stream.model_dump(exclude_unset=True)))
    return plan.model_copy(update={"streams": streams})


def _parse_stream(fields: dict[str, Any]) -> Stream:
    try:
        return Stream(**fields)
    except ValidationError as error:
        raise UsageError(f"a stream's {first_problem(error)}") from None


def _read_file(path: Path) -> Plan:
    fields = read_toml(path)
    if isinstance(listed := fields.get("streams"), list):
        fields["streams"] = [_stream_table(each, path.parent) for each in listed]
    try:
        return Plan.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{path}: {first_problem(error)}") from None


def _stream_table(entry: Any, folder: Path) -> Any:
    """Turn a bare URL into a table, and look for a relative path in the TOML file's folder."""
    entry = {"url": entry} if isinstance(entry, str) else entry
    if isinstance(entry, dict) and isinstance(url := entry.get("url"), str):
        beside = folder / url.strip()
        return entry | {"url": str(beside) if os.path.isfile(beside) else url.strip()}  # noqa: PTH113
    return entry
