"""`sportlens.watch`."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from sportlens.copies.references import index_video
from sportlens.core.errors import UsageError
from sportlens.core.messages import counted, log
from sportlens.core.options import DEFAULT_STORE, PathLike, several
from sportlens.media.streams import is_file
from sportlens.model.predictor import Model, ModelSource, as_model
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.observer import Observer
from sportlens.monitor.ray_observer import RayObserver
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream, read_plan
from sportlens.monitor.webhook import Webhook
from sportlens.store.records import Event, Store
from sportlens.store.stream_names import migrated_names, stream_names

POLL_S = 0.5
OVERLOAD_NOTICE_S = 60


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
    keep_days: float | None = None,
    keep_mb: float | None = None,
    keep_match_days: float | None = None,
    duration: float | None = None,
) -> Generator[Event]:
    """Follow URLs, cameras or the streams of a TOML file, and yield events once they are stored.

    An option that is given overrides the top level of a TOML file.

    Args:
        streams: URLs, cameras, video files, or TOML files that list them.
        model: A model of images, its folder or its Hugging Face name. None takes the built-in
            sports. A function that returns a model is called once the streams have been checked.
        store: The folder for events and screenshots. Only one `watch` can use it at a time.
        reference: Streams or video files whose copies are reported.
        interval: Seconds between a stream's screenshots.
        connect_timeout: Seconds to wait for a stream to open.
        stall_timeout: Seconds without video before a stream counts as down.
        webhook: A URL that gets each event at least once.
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
        "keep_days": keep_days,
        "keep_mb": keep_mb,
        "keep_match_days": keep_match_days,
    }
    if duration is not None and not duration >= 0:
        raise UsageError("--duration must be at least 0")
    plan = read_plan(several(streams), several(reference), options)
    if (model := as_model(model() if callable(model) else model)).takes_clips:
        raise UsageError("watch classifies screenshots, so it needs a model of images")
    return _events(plan, model, Path(store), math.inf if duration is None else duration)


def _name_streams(streams: list[Stream], store: Store) -> list[Stream]:
    """Name the streams, and join each to any history that version 1 of the store had for it."""
    given, key = [(s.name, s.url) for s in streams], store.value("SELECT naming_key FROM store")
    names = stream_names(given, key)
    store.move_history(dict(zip(migrated_names(given, key), names, strict=True)))
    return [s.model_copy(update={"name": name}) for s, name in zip(streams, names, strict=True)]


def _events(plan: Plan, model: Model, folder: Path, duration_s: float) -> Generator[Event]:
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(folder)))
        stack.enter_context(store.only_watcher())
        address = model.encoder.runtime.ray
        observer = Observer(model) if address is None else RayObserver(model, address)
        stack.callback(observer.close)
        files = [s for s in plan.streams if s.reference and is_file(s.url)]
        live = _name_streams([stream for stream in plan.streams if stream not in files], store)
        plan = plan.model_copy(update={"streams": live})
        sender = Webhook(plan.webhook, store) if plan.webhook else None
        if sender:
            sender.start()
            stack.callback(sender.close)
        for file in files:
            index_video(store, Path(file.url))
        copies = CopyFinder(store, plan)
        recorder = stack.enter_context(closing(Recorder(store, plan)))
        observer.follow(plan.streams)
        log.info("Watching %s. Store: %s", counted(len(plan.streams), "stream"), folder)
        end, dropped, next_notice = time.monotonic() + duration_s, 0, 0.0
        while time.monotonic() < end:
            observations = observer.poll(POLL_S)
            events = recorder.record(observations) + copies.record(observations)
            if events and sender:
                sender.wake()
            yield from events
            dropped += sum(getattr(each, "dropped", 0) for each in observations)
            if dropped and time.monotonic() >= next_notice:
                log.warning("Overloaded: dropped %s to stay live", counted(dropped, "screenshot"))
                dropped, next_notice = 0, time.monotonic() + OVERLOAD_NOTICE_S
