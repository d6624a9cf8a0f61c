"""Comparing watched streams with the live references and the indexed ones."""

import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO
from typing import Any

from PIL import Image

from sportlens.copies.agreement import QueryFrame
from sportlens.copies.evidence import versions
from sportlens.copies.index import Index
from sportlens.copies.matcher import Matcher, OngoingMatch
from sportlens.copies.references import (
    IndexedVideo,
    LiveReference,
    StoredReference,
    stored_references,
)
from sportlens.copies.signatures import RATE, grey
from sportlens.monitor.inbox import ReferenceFrame
from sportlens.monitor.observer import Observation, Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.repeats import RESTART_GAP_S, is_repeat
from sportlens.monitor.settings import Plan
from sportlens.store.records import OF_MATCH, Store, api_path, iso_time
from sportlens.store.sightings import Sighting, add_sighting, known_copies

REINDEX_S = 4
UPDATE_S = 2.5
PAIRS = 3


class CopyFinder:
    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        plan: Plan,
        name_of_file: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        """`name_of_file` takes a reference's SHA-256. With no name, events give its path."""
        self._store, self._recorder, self._name_of_file = store, recorder, name_of_file
        self._began: float | None = None
        self._live: dict[str, LiveReference] = {}
        self._matchers: dict[str, Matcher] = {}
        self._updated: dict[str, float] = {}
        self._videos: list[IndexedVideo] = []
        self._stored_index, self._live_index, self._next_index = Index([]), Index([]), 0.0
        self._building: Future[Index] | None = None
        self.change_to(plan)
        if self._building:
            self._building.result()

    def change_to(self, plan: Plan) -> None:
        """Streams that stay keep their footage and their matches."""
        self._compared = {s.name for s in plan.streams if not s.reference}
        references = (s.name for s in plan.streams if s.reference)
        self._live = {name: self._live.get(name) or LiveReference(name) for name in references}
        for known in (self._matchers, self._updated):
            for name in known.keys() - self._compared:
                del known[name]
        self._reindex()

    def record(self, observations: Sequence[Observation]) -> None:
        for each in observations:
            if isinstance(each, ReferenceFrame) and each.stream in self._live:
                self._live[each.stream].add(each.clock_s, each.jpeg)
        if self._building and self._building.done():
            self._stored_index, self._building = self._building.result(), None
        if time.monotonic() >= self._next_index:
            self._reindex()
        for each in observations if self._live or self._videos else ():
            if isinstance(each, Screenshot) and each.stream in self._compared:
                self._compare(each)

    def _reindex(self) -> None:
        stored = stored_references(self._store)  # Another process may have changed them.
        if self._videos != (videos := [reference.video for reference in stored]):
            pool = ThreadPoolExecutor(1)  # Indexing can take seconds, and streams must not wait.
            self._building, self._videos = pool.submit(Index, stored), videos
            pool.shutdown(wait=False)
        self._live_index = Index(list(self._live.values()))
        self._next_index = time.monotonic() + REINDEX_S

    def _compare(self, shot: Screenshot) -> None:
        self._began = self._began or shot.time
        matcher = self._matchers.setdefault(shot.stream, Matcher())
        matcher.add(QueryFrame(shot.clock_s, grey(Image.open(BytesIO(shot.jpeg))), shot.jpeg))
        if shot.time < self._updated.get(shot.stream, 0) + UPDATE_S:
            return
        self._updated[shot.stream] = shot.time
        end_s = matcher.current and matcher.current.end_s
        is_new = bool(matcher.update([self._live_index, self._stored_index]))
        if matcher.current and (is_new or matcher.current.end_s != end_s):
            self._report(shot, replace(matcher.current), is_new=is_new)

    def _report(self, shot: Screenshot, found: OngoingMatch, *, is_new: bool) -> None:
        """Add a sighting to the match that it repeats, or else to a new one."""
        reference, offset_s = found.alignment.reference, float(found.alignment.offset_s)
        digest = reference.video.digest if isinstance(reference, StoredReference) else None
        sighting = Sighting(shot.time, offset_s, found.start_s + offset_s, found.end_s + offset_s)
        announcer, began = self._recorder.announcer, self._began or 0

        def write() -> None:
            since = found.start_s - RESTART_GAP_S
            for known in known_copies(self._store, shot.stream, digest or reference.name, since):
                if is_repeat(known, sighting, of_file=bool(digest), run_began=began):
                    return add_sighting(self._store, known.event, sighting)
            if is_new:
                details = self._details(shot.stream, found)
                event = announcer.add("match", shot.stream, shot.time, **details)
                add_sighting(self._store, event["id"], sighting)

        self._recorder.writer.add(write, is_routine=not is_new)

    def _details(self, stream: str, found: OngoingMatch) -> dict[str, Any]:
        reference, offset_s = found.alignment.reference, float(found.alignment.offset_s)
        assert isinstance(reference, LiveReference | StoredReference)
        stored = reference.video if isinstance(reference, StoredReference) else None
        shown = (self._name_of_file(stored.digest) if stored else None) or reference.name

        def kept(name: str, when: float, jpeg: bytes) -> dict[str, Any]:
            number = self._store.add_screenshot(name, when, jpeg, evidence=OF_MATCH)
            return {"screenshot": number, "sha256": hashlib.sha256(jpeg).hexdigest()}

        pairs: list[dict[str, Any]] = []
        for index in sorted({i * (len(found.queries) - 1) // (PAIRS - 1) for i in range(PAIRS)}):
            query, tick = found.queries[index], found.ticks[index]
            place = {"time_s": tick / RATE} if stored else {"time": iso_time(tick / RATE)}
            if jpeg := reference.screenshot(tick):
                own = kept(stream, query.time_s, query.jpeg) | {"time": iso_time(query.time_s)}
                theirs = kept(shown, query.time_s if stored else tick / RATE, jpeg)
                pairs.append({"stream": own, "reference": theirs | place})
        return {
            "reference": shown,
            "score": found.score,
            "start": iso_time(found.start_s),
            "end": iso_time(found.end_s),
            "delay_s": None if stored else round(-offset_s, 2),
            "reference_start_s": round(found.start_s + offset_s, 2) if stored else None,
            "reference_sha256": stored and stored.digest,
            "pairs": pairs,
            "screenshot_path": api_path(pairs[-1]["stream"]["screenshot"]) if pairs else None,
            "versions": versions(),
        }
