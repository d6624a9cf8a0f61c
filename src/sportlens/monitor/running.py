"""The monitor's main loop. It runs in a thread, so that a slow reader of events cannot stop it."""

import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sportlens.copies.references import index_video
from sportlens.core.errors import SportlensError
from sportlens.core.http import THREAD_NAME
from sportlens.core.messages import counted, log
from sportlens.media.streams import is_file
from sportlens.model.classifier import Classifier
from sportlens.monitor.announcer import check_labels
from sportlens.monitor.live_copies import CopyFinder
from sportlens.monitor.naming import Names
from sportlens.monitor.observer import Observer
from sportlens.monitor.ray_observer import RayObserver, check_spreadable
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan
from sportlens.monitor.sources import Sources
from sportlens.monitor.webhook import Webhook
from sportlens.store.records import Store

POLL_S = 0.5
OVERLOAD_NOTICE_S = 60


def check_plan(plan: Plan, model: Classifier) -> None:
    check_labels(plan, model.classes)
    if model.encoder.runtime.ray is not None:
        check_spreadable(plan.streams)


class Monitor(threading.Thread):
    def __init__(self, sources: Sources, model: Classifier, store: Store, stack: ExitStack) -> None:
        """Get everything ready, and put what must be closed on the `stack`."""
        super().__init__(name=f"{THREAD_NAME} monitor", daemon=True)
        self._sources, self._store, self._names = sources, store, Names(store)
        self._given, self._indexed = sources.plan, set[str]()
        self._digests: dict[str, str] = {}
        """The SHA-256 of each reference that is a file, once it has been indexed."""
        self._stopped, self.has_recorded = threading.Event(), threading.Event()
        self.failure: BaseException | None = None
        self.end = 0.0
        address = model.encoder.runtime.ray
        self._observer = Observer(model) if address is None else RayObserver(model, address)
        stack.callback(self._observer.close)
        self._plan = self._prepared(sources.plan)
        self._sender = stack.enter_context(closing(Webhook(self._plan.webhook, store)))
        self._recorder = Recorder(store, self._plan, is_listed=bool(sources.lists))
        stack.callback(self._recorder.close)
        self._copies = CopyFinder(store, self._recorder, self._plan, self._name_of_file)
        self._sender.start()
        self._observer.follow(self._plan.streams)
        stack.callback(sources.close)
        sources.follow(lambda plan: check_plan(plan, model))
        log.info("Watching %s. Store: %s", counted(len(self._plan.streams), "stream"), store.folder)

    def close(self) -> None:
        self._stopped.set()
        self.join()

    def run(self) -> None:
        try:
            self._loop()
        except BaseException as error:  # The caller's thread raises it.
            self.failure = error
        finally:
            self.has_recorded.set()

    def _loop(self) -> None:
        dropped, next_notice = 0, 0.0
        told: str | None = ""  # At the start, an earlier run's problem is cleared.
        while time.monotonic() < self.end and not self._stopped.is_set():
            if self._sources.plan is not self._given:
                self._take_up(self._sources.plan)
            if told != (told := self._sources.problem):
                self._recorder.writer.add(partial(self._store.set_list_problem, told))
            observations = self._observer.poll(POLL_S)
            self._copies.record(observations)
            self._recorder.record(observations)
            if observations:
                self._sender.wake()
                self.has_recorded.set()
            dropped += sum(getattr(each, "dropped", 0) for each in observations)
            if dropped and time.monotonic() >= next_notice:
                log.warning("Overloaded: dropped %s to stay live", counted(dropped, "screenshot"))
                dropped, next_notice = 0, time.monotonic() + OVERLOAD_NOTICE_S

    def _take_up(self, given: Plan) -> None:
        before, self._given = {stream.name for stream in self._plan.streams}, given
        self._plan = plan = self._prepared(given)
        self._sender.url = plan.webhook
        self._recorder.change_to(plan)
        self._copies.change_to(plan)
        self._observer.follow(plan.streams)
        now = {stream.name for stream in plan.streams}
        counts = (counted(len(now), "stream"), len(now - before), len(before - now))
        log.info("The list has changed: %s, with %d added and %d removed", *counts)

    def _prepared(self, plan: Plan) -> Plan:
        """Index the references that are files, and name the other streams."""
        files = {s.url for s in plan.streams if s.reference and is_file(s.url)}
        for url in sorted(files - self._indexed):
            if self.is_alive():  # Indexing takes minutes, and the streams must not wait.
                name = f"{THREAD_NAME} index"
                threading.Thread(target=self._index, args=[url], name=name, daemon=True).start()
            else:
                self._digests[url] = index_video(self._store, Path(url))
        self._indexed |= files
        live = [s for s in plan.streams if not (s.reference and s.url in self._indexed)]
        return plan.model_copy(update={"streams": self._names.of(live)})

    def _name_of_file(self, digest: str) -> str | None:
        """Give the name that the list has for a reference that is a file, if it has one."""
        named = (s for s in self._given.streams if s.reference and s.name)
        own = next((s.name for s in named if self._digests.get(s.url) == digest), None)
        return own and self._names.shown(own)

    def _index(self, url: str) -> None:
        try:
            self._digests[url] = index_video(self._store, Path(url))
        except SportlensError as error:
            log.warning("The reference is left out: %s", error)
