"""An `Observer` that is spread over a Ray cluster, and moves the streams of a lost worker."""

import math
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.messages import counted, log
from sportlens.core.ray_connection import connect, named_errors
from sportlens.core.urls import redacted
from sportlens.jobs.spreading import check_shared, file_sizes
from sportlens.jobs.worker_models import WorkerModel, worker_model_of
from sportlens.media.streams import is_camera, is_file
from sportlens.model.classifier import Classifier
from sportlens.model.folder import Description, ModelParts
from sportlens.model.head import Head
from sportlens.monitor.inbox import Health
from sportlens.monitor.observer import Observation, Observer
from sportlens.monitor.settings import Stream

RATE = 4.0  # A worker is given this many screenshots a second, which leaves room for a failover.
START_S = 15  # The first worker waits this long for the others before it takes every stream.
SILENT_S = 30  # A worker that has not answered for this long is lost.
GROWTH_S = 30  # After a failed start, or under overload, another worker is requested this often.


def check_spreadable(streams: Iterable[Stream]) -> None:
    for stream in streams:
        if is_camera(stream.url):
            raise UsageError(f"{redacted(stream.url)}: a cluster cannot reach a local camera")


class _Actor:
    """The Ray actor that runs an `Observer` on one worker."""

    def load(self, worker_model: WorkerModel, description: Description, head: Head) -> None:
        encoder = worker_model.opened()
        self._observer = Observer(
            Classifier(ModelParts(description, encoder.backbone, head), encoder)
        )

    def poll(
        self, streams: list[Stream] | None, sizes: dict[Path, int], wait_s: float
    ) -> list[Observation]:
        if streams is not None:
            check_shared(sizes)
            self._observer.follow(streams)
        return self._observer.poll(wait_s)


@dataclass(eq=False)
class _Worker:
    actor: Any
    call: Any
    """The worker's one pending call. The first waits for a free core, and loads the model."""
    asked: float | None = None
    """The time of that call, or None while the worker is still loading."""
    streams: dict[str, Stream] = field(default_factory=dict)
    has_changed: bool = False


class RayObserver:
    def __init__(self, model: Classifier, address: str) -> None:
        self._ray = connect(address)
        self._worker_model = worker_model_of(model.encoder, self._ray)
        self._head = model.parts.description, model.parts.head
        self._class = self._ray.remote(scheduling_strategy="SPREAD", **self._worker_model.needs)(
            _Actor
        )
        self._workers: list[_Worker] = []
        self._unplaced: list[Stream] = []
        self._wanted = self._most = 0
        self._start: float | None = None
        self._next_request, self._next_notice = 0.0, time.monotonic() + 2 * SILENT_S
        self._next_growth = time.monotonic() + 2 * GROWTH_S

    def follow(self, streams: Iterable[Stream]) -> None:
        """Follow these streams from now on. Those that stay remain with their workers."""
        wanted = {}
        for stream in streams:
            if is_file(stream.url):
                stream = stream.model_copy(update={"url": os.path.abspath(stream.url)})  # noqa: PTH100
            wanted[stream.name] = stream
        load = sum(RATE / 2 if s.reference else 1 / s.interval for s in wanted.values())
        # Dead links count towards the load too, so the cluster's size bounds the request.
        cores = int(self._ray.cluster_resources().get("CPU", 0))
        self._most = len(wanted)
        for worker in self._workers:
            own = {name: wanted.pop(name) for name in worker.streams if name in wanted}
            worker.streams, worker.has_changed = own, worker.has_changed or own != worker.streams
        self._unplaced = list(wanted.values())
        nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in self._ray.nodes())
        needed = max(nodes, min(math.ceil(load / RATE), cores), 1)
        self._wanted = max(self._wanted, min(needed, self._most))

    def poll(self, wait_s: float) -> list[Observation]:
        # A worker that the cluster has no core for stays requested, and starts when one is free.
        while len(self._workers) < self._wanted and time.monotonic() >= self._next_request:
            actor = self._class.remote()
            self._workers.append(_Worker(actor, actor.load.remote(self._worker_model, *self._head)))
        observations = self._collect(wait_s)
        self._place()
        now, ready = time.monotonic(), sum(bool(worker.asked) for worker in self._workers)
        if not ready and now >= self._next_notice:
            self._next_notice = math.inf
            problem = "the Ray cluster has no worker for it"
            observations += [Health(stream.name, time.time(), problem) for stream in self._unplaced]
        is_overloaded = any(getattr(each, "dropped", 0) for each in observations)
        if is_overloaded and now > self._next_growth and ready == self._wanted:
            self._wanted, self._next_growth = min(self._wanted + 1, self._most), now + GROWTH_S
        return observations

    def close(self) -> None:
        for worker in self._workers if self._ray.is_initialized() else ():
            self._ray.kill(worker.actor)

    def _collect(self, wait_s: float) -> list[Observation]:
        if not (calls := [worker.call for worker in self._workers]):
            time.sleep(wait_s)
            return []
        self._ray.wait(calls, timeout=wait_s)
        done = set(self._ray.wait(calls, num_returns=len(calls), timeout=0)[0])
        observations: list[Observation] = []
        for worker in list(self._workers):
            if worker.call in done:
                try:
                    with named_errors(self._ray, "watch"):
                        seen = self._ray.get(worker.call) or []
                except SportlensError as error:
                    if (
                        self._start is None
                    ):  # No worker has ever started, so trying again is futile.
                        raise
                    self._lose(worker, error)
                    continue
                # A stream that has moved to another worker is reported by that worker alone.
                observations += [each for each in seen if each.stream in worker.streams]
                self._ask(worker, wait_s)
            elif worker.asked and time.monotonic() > worker.asked + SILENT_S:
                self._lose(worker, "it does not answer")
        return observations

    def _lose(self, worker: _Worker, cause: object) -> None:
        count = counted(len(worker.streams), "stream")
        log.warning("A Ray worker was lost: moving %s (%s)", count, cause)
        self._ray.kill(worker.actor)
        self._workers.remove(worker)
        self._unplaced += worker.streams.values()
        self._next_request = time.monotonic() + (START_S if worker.asked else GROWTH_S)
        if worker.streams:
            self._next_notice = 0

    def _ask(self, worker: _Worker, wait_s: float) -> None:
        streams = list(worker.streams.values()) if worker.has_changed else None
        sizes = file_sizes(Path(s.url) for s in streams or () if is_file(s.url))
        worker.call = worker.actor.poll.remote(streams, sizes, wait_s)
        worker.asked, worker.has_changed = time.monotonic(), False

    def _place(self) -> None:
        """Give each stream to the least busy worker, and even them out when one has joined."""
        if not (ready := [worker for worker in self._workers if worker.asked]):
            return
        self._start = self._start or time.monotonic() + START_S
        if len(ready) == len(self._workers):
            self._start = min(self._start, time.monotonic())
        while time.monotonic() >= self._start:
            idlest, busiest = (pick(ready, key=lambda w: len(w.streams)) for pick in (min, max))
            if self._unplaced:
                stream = self._unplaced.pop()
            elif len(busiest.streams) > len(idlest.streams) + 1:
                stream, busiest.has_changed = busiest.streams.popitem()[1], True
            else:
                return
            idlest.streams[stream.name], idlest.has_changed = stream, True
