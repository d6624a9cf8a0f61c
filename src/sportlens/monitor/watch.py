"""`sportlens.watch`."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import cast

from sportlens.core.errors import UsageError
from sportlens.core.http import certificates_file, in_monitor_thread, tls_context
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_STORE, PathLike, several
from sportlens.model.base import Model
from sportlens.model.classifier import Classifier
from sportlens.model.loading import ModelSource, as_image_model
from sportlens.monitor.events import Event
from sportlens.monitor.running import POLL_S, Monitor, check_plan
from sportlens.monitor.sources import Sources
from sportlens.store.records import Store

MOST_HELD_MESSAGES = 1000


def watch(
    streams: PathLike | Sequence[PathLike],
    model: ModelSource | Callable[[], Model] = None,
    *,
    store: PathLike = DEFAULT_STORE,
    reference: PathLike | Sequence[PathLike] = (),
    interval: float | None = None,
    connect_timeout: float | None = None,
    stall_timeout: float | None = None,
    webhook: str | None = None,
    webhook_events: Sequence[str] | None = None,
    webhook_labels: Sequence[str] | None = None,
    with_url: bool | None = None,
    keep_days: float | None = None,
    keep_mb: float | None = None,
    keep_match_days: float | None = None,
    duration: float | None = None,
) -> Generator[Event]:
    """Follow URLs, cameras or lists of streams, and yield events once they are stored.

    A list is followed as it changes. An option that is given overrides the top of a TOML file.
    The streams are watched until the result is closed, whether or not its events are read.

    Args:
        streams: URLs, cameras, video files, or lists of them: TOML, M3U, or a URL on each line.
        model: A model of images, its folder or its Hugging Face name. None takes the built-in
            sports. A function that returns a model is called once the streams have been checked.
        store: The folder for events and screenshots. Only one `watch` can use it at a time.
        reference: Streams or video files whose copies are reported.
        interval: Seconds between a stream's screenshots.
        connect_timeout: Seconds to wait for a stream to open.
        stall_timeout: Seconds without video before a stream counts as down.
        webhook: A URL that gets each event at least once.
        webhook_events: The only kinds of event that it gets: `label`, `down`, `up` or `match`.
        webhook_labels: The only labels whose `label` events it gets. They lead on the wall too.
        with_url: Whether events carry each stream's address, less its user and password.
        keep_days: How many days screenshots are kept. The store remembers all three limits.
        keep_mb: How many megabytes screenshots may take.
        keep_match_days: How many days the evidence of matches is kept. The default is for ever.
        duration: Seconds after which it stops. With None, it runs until it is closed.

    Example:
        for event in sportlens.watch("streams.toml", duration=60):
            print(event["stream"], event.get("label"))
    """
    options = {
        "interval": interval,
        "connect_timeout": connect_timeout,
        "stall_timeout": stall_timeout,
        "webhook": webhook,
        "webhook_events": webhook_events,
        "webhook_labels": webhook_labels,
        "with_url": with_url,
        "keep_days": keep_days,
        "keep_mb": keep_mb,
        "keep_match_days": keep_match_days,
    }
    if duration is not None and not duration >= 0:
        raise UsageError("--duration must be at least 0")
    tls_context(certificates_file())
    sources = Sources(several(streams), several(reference), options)
    model = as_image_model(model() if callable(model) else model, "watch classifies screenshots")
    check_plan(sources.plan, model)
    return _events(sources, model, Path(store), math.inf if duration is None else duration)


def _events(
    sources: Sources, model: Classifier, folder: Path, duration_s: float
) -> Generator[Event]:
    """Read the events back from the store, so that they wait there for a slow caller."""
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(folder)))
        stack.enter_context(store.only_watcher())
        say_messages = stack.enter_context(_held_messages())
        last = store.value("SELECT IFNULL(MAX(id), 0) FROM events")
        monitor = Monitor(sources, model, store, stack)
        monitor.end = time.monotonic() + duration_s
        monitor.start()
        stack.callback(monitor.close)
        is_running = True
        while is_running:
            monitor.has_recorded.wait(POLL_S)
            monitor.has_recorded.clear()
            is_running = monitor.is_alive()
            say_messages()
            while events := store.events(after=last):
                yield from cast(list[Event], events)
                last = events[-1]["id"]
        if monitor.failure:
            raise monitor.failure


@contextmanager
def _held_messages() -> Iterator[Callable[[], None]]:
    """Leave the monitor's messages for the caller's thread to log, since a full pipe blocks."""
    held: deque[logging.LogRecord] = deque(maxlen=MOST_HELD_MESSAGES)

    def passes(record: logging.LogRecord) -> bool:
        if is_held := in_monitor_thread():
            held.append(record)
        return not is_held

    def say() -> None:
        while held:
            log.handle(held.popleft())

    log.addFilter(passes)
    try:
        yield say
    finally:
        log.removeFilter(passes)
