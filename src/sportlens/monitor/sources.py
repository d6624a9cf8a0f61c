"""Merges the streams, lists and options that `watch` was given, and follows the lists."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import ValidationError

from sportlens.core.errors import UsageError
from sportlens.core.http import THREAD_NAME
from sportlens.core.messages import log
from sportlens.core.options import PathLike
from sportlens.core.settings import first_problem, option_problem
from sportlens.core.urls import scheme_of
from sportlens.media.streams import check_source
from sportlens.monitor.lists import FileList, RemoteList, open_list
from sportlens.monitor.settings import MAX_STREAMS, Plan, Shared, Stream
from sportlens.monitor.webhook import check_webhook

CHECK_S = 0.75


class Sources:
    """An option that is given overrides a file's top level. A stream's own keys override both."""

    def __init__(
        self,
        sources: Sequence[PathLike],
        references: Sequence[PathLike],
        options: Mapping[str, Any],
    ) -> None:
        self._options = {key: value for key, value in options.items() if value is not None}
        self._fixed = [_stream(os.fspath(each).strip(), reference=True) for each in references]
        self.lists: list[FileList | RemoteList] = []
        given = [os.fspath(source).strip() for source in sources]
        # A list may be fetched, which needs a thread with no event loop and a quiet log.
        with ThreadPoolExecutor(1, THREAD_NAME) as pool:
            for source, found in zip(given, pool.map(open_list, given), strict=True):
                self.lists += [found] if found else []
                self._fixed += [] if found else [_stream(source)]
        self._checked: set[str] = set()
        self._problems: dict[FileList | RemoteList, str | None] = dict.fromkeys(self.lists)
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self.plan = self._merged([each.plan for each in self.lists])
        """This is replaced by another object whenever a list changes."""
        if not self.plan.streams and not any(
            "streams" in e.plan.model_fields_set for e in self.lists
        ):
            raise UsageError("give at least one stream to watch")

    @property
    def problem(self) -> str | None:
        """Why the latest changes to the lists are refused, if they are."""
        return " ".join(filter(None, self._problems.values())) or None

    def follow(self, check: Callable[[Plan], None]) -> None:
        """Take up each change that passes `check`, until `close`."""
        for each in self.lists:
            name = f"{THREAD_NAME} list"
            threading.Thread(
                target=self._follow, args=(each, check), name=name, daemon=True
            ).start()

    def close(self) -> None:
        self._stopped.set()

    def _follow(self, own: FileList | RemoteList, check: Callable[[Plan], None]) -> None:
        while not self._stopped.wait(CHECK_S):
            try:
                if (new := own.changed(is_refused=bool(self._problems[own]))) is not None:
                    with self._lock:
                        plan = self._merged([new if e is own else e.plan for e in self.lists])
                        check(plan)
                        own.plan, self.plan, self._problems[own] = new, plan, None
            except UsageError as error:
                problem = f"{own.shown}: {error}" if own.shown not in str(error) else str(error)
                problem = f"{problem.rstrip('.')}. The last good list stays."
                if problem != self._problems[own]:
                    self._problems[own] = problem
                    log.warning("%s", problem)

    def _merged(self, plans: list[Plan]) -> Plan:
        top: dict[str, Any] = {}
        for each in plans:
            top |= each.model_dump(exclude_unset=True, exclude={"streams"})
        try:
            plan = Plan(**(top | self._options))
        except ValidationError as error:
            raise UsageError(option_problem(error)) from None
        streams = [*self._fixed, *(stream for each in plans for stream in each.streams)]
        if len(streams) > MAX_STREAMS:
            raise UsageError(f"give at most {MAX_STREAMS:,} streams to watch")
        if plan.webhook is not None:
            check_webhook(plan.webhook)
        for stream in streams:
            if stream.url not in self._checked:  # A file that has gone since is down, not wrong.
                check_source(stream.url)
            if stream.headers and scheme_of(stream.url) not in ("http", "https"):
                raise UsageError("only an http or https stream takes headers")
        self._checked = {stream.url for stream in streams}
        shared = plan.model_dump(include=set(Shared.model_fields), exclude_unset=True)
        streams = [
            s.model_copy(update={k: v for k, v in shared.items() if k not in s.model_fields_set})
            for s in streams
        ]
        return plan.model_copy(update={"streams": streams})


def _stream(url: str, *, reference: bool = False) -> Stream:
    try:
        return Stream(url=url, reference=reference)
    except ValidationError as error:
        raise UsageError(f"a stream's {first_problem(error)}") from None
