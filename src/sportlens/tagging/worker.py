"""Does a review's slow work in one thread: following the athletes, learning and proposing."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sportlens.athletes.steps import RATE
from sportlens.core.errors import SportlensError, UnreadableError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import Runtime
from sportlens.core.progress import progress_to
from sportlens.data.samples import PLAYER
from sportlens.jobs.athletes import Following, follow, follow_one
from sportlens.media.clips import Span
from sportlens.model.base import Model
from sportlens.model.classifier import zero_shot
from sportlens.outputs.writers import tags_of
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.segments.timeline import timeline
from sportlens.spotting.learning.train import LEAST_TAGS
from sportlens.spotting.spotter import Spotter
from sportlens.tagging.model_folders import folder_for_model, model_digest
from sportlens.tagging.rows import new_id
from sportlens.tagging.session import Session
from sportlens.tagging.tags import LABEL, SIDE, Kind, Tag
from sportlens.training.train import train

FEW_TAGS = "Tag a few more first. About 35 are enough to find the rest."


@dataclass(frozen=True)
class Status:
    doing: str = ""
    share: float = 0
    is_learning: bool = False
    message: str = ""
    """This says how the last piece of work ended, if that is worth knowing."""


class _Interrupted(Exception):
    """The work is given up, as the review is over or something else must come first."""


class Worker(threading.Thread):
    def __init__(
        self, session: Session, model: Model | None, folder: Path, runtime: Runtime
    ) -> None:
        """`model` makes the first proposals. Learn saves its own in `folder`, if it may."""
        super().__init__(name="review", daemon=True)
        self._session, self._model, self._folder, self._runtime = session, model, folder, runtime
        self._given = model.folder if model else None
        self._tracked: dict[str, bool] = {}
        self._areas = session.notes.areas
        self._waiting = list(session.videos) if model else []
        """The videos that are to get new proposals."""
        self._kind, self._wanted, self._is_stopped = session.kind, threading.Event(), False
        self._is_spare = False
        self._doing, self._share, self._message = "", 0.0, ""
        # Only the page's requests raise the first count, and only this thread the second.
        self._asked = self._answered = 0

    @property
    def status(self) -> Status:
        return Status(self._doing, self._share, self._asked > self._answered, self._message)

    def learn(self) -> None:
        self._message = ""
        self._asked += 1
        self.wake()

    def wake(self, *, is_edited: bool = False) -> None:
        if is_edited and self._message == FEW_TAGS:
            self._message = ""
        self._wanted.set()

    def close(self) -> None:
        self._is_stopped = True
        self.wake()
        self.join()

    def athletes(self, video: str, time_s: float) -> list[list[float]]:
        """Give each athlete's box, in heights of the picture from its middle, once it is known."""
        step, path = round(time_s * RATE), self._session.videos[video]
        if not (self._tracked.get(video) and time_s < self._session.lengths[video]):
            return []
        following = Following(self._areas.get(video), margin_s=0.1)
        record = follow_one(Span(path, time_s, time_s + 1 / RATE), following)
        return [track.boxes[0].ravel().tolist() for track in record.between(step, step + 1).tracks]

    def run(self) -> None:
        while not self._is_stopped:
            self._wanted.clear()
            if not (job := self._next_job()):
                self._doing = ""
                self._wanted.wait()
                continue
            self._doing, self._share = job[0], 0
            try:
                with progress_to(self._advance):
                    job[1]()
            except _Interrupted:
                pass
            except Exception as error:  # The page must hear of any failure, and go on.
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._message = str(error) if isinstance(error, SportlensError) else repr(error)
        log.error("%s", self._message)

    def _next_job(self) -> tuple[str, Callable[[], None]] | None:
        session, self._is_spare = self._session, False
        if session.kind != self._kind:
            self._kind, self._model, self._waiting = session.kind, None, []
        areas = session.notes.areas
        for video in (v for v in session.videos if areas.get(v) != self._areas.get(v)):
            self._tracked.pop(video, None)
            self._waiting += [video] * bool(self._model and video not in self._waiting)
        self._areas = areas
        if session.kind == "sports" and not self._model:
            return "Loading the built-in sports", self._take_built_in_sports
        untracked = [
            v for v in session.videos if v not in self._tracked and session.kind != "sports"
        ]
        tagged = session.tagged_videos
        needed = [video for video in untracked if video in tagged]
        if self.status.is_learning and not (needed and self._has_enough_tags):
            return "Learning", self._learn
        ready = [video for video in self._waiting if video not in untracked]
        if ready and not self.status.is_learning:
            self._is_spare = True
            return f"Looking through {session.videos[ready[0]].name}", partial(
                self._propose, ready[0]
            )
        if untracked:
            video, self._is_spare = (needed or untracked)[0], False
            place = f"{len(self._tracked) + 1} of {len(session.videos)}"
            return f"Following the athletes in video {place}", partial(self._track, video)
        return None

    @property
    def _has_enough_tags(self) -> bool:
        return len(self._session.notes.rows) >= (1 if self._kind == "sports" else LEAST_TAGS)

    def _advance(self, share: float) -> None:
        is_overtaken = self._is_spare and self.status.is_learning
        has_new_area = self._session.notes.areas != self._areas and not self.status.is_learning
        if self._is_stopped or is_overtaken or has_new_area or self._session.kind != self._kind:
            raise _Interrupted
        self._share = share

    def _take_built_in_sports(self) -> None:
        try:
            self._model = zero_shot(device=self._runtime.device, precision=self._runtime.precision)
        except SportlensError as error:
            self._doing, self._message = "", str(error)
            self._wanted.wait()
        self._waiting = [v for v in self._session.videos if v not in self._session.notes.proposals]

    def _track(self, video: str) -> None:
        try:
            for each in follow([self._session.videos[video]], Following(self._areas.get(video))):
                if isinstance(each, UnreadableError):
                    raise each
                deque(each.parts, 0)  # This puts the parts in the cache.
        except _Interrupted:
            raise
        except Exception:
            self._tracked[video] = False
            raise
        self._tracked[video] = True

    def _learn(self) -> None:
        session, runtime, asked = self._session, self._runtime, self._asked
        try:
            if not (self._has_enough_tags and (labels := session.training_labels())):
                raise UsageError(FEW_TAGS)
            is_sports = self._kind == "sports"
            model = train(
                labels, extend=is_sports, device=runtime.device, precision=runtime.precision
            )
            folder = folder_for_model(self._folder, session.notes.models, self._given)
            model.save(folder, overwrite=True)
            session.remember_model(model_digest(folder))
            self._model, self._waiting = model, list(session.videos)
            self._message = f"The model is saved in {folder}."
        except SportlensError as error:  # The page must have the cause when it sees Learn end.
            self._fail(error)
        finally:
            self._answered = asked

    def _propose(self, video: str) -> None:
        self._waiting.remove(video)
        try:
            area = self._areas.get(video) if self._model and self._model.finds_moments else None
            segments = timeline(self._session.videos[video], self._model, area=area)
        except _Interrupted:
            self._waiting.insert(0, video)
            raise
        has_tagged_players = (
            isinstance(model := self._model, Spotter) and PLAYER in model.settings.tags
        )
        proposals = [
            _proposal(video, each, self._kind, has_tagged_players)
            for each in segments
            if each.end_s > each.start_s
        ]
        self._session.propose(video, proposals, self._kind)


def _proposal(video: str, segment: Segment, kind: Kind, has_tagged_players: bool) -> Tag:
    values = {LABEL: segment.label or "unknown"} | tags_of(segment)
    if isinstance(segment, MomentSegment) and segment.side and not has_tagged_players:
        values[SIDE] = segment.side
    # The score of an unknown segment is that of the sport which it might have been.
    score = round(segment.score if segment.label else 1 - segment.score, 3)
    if kind == "moments" and isinstance(segment, MomentSegment):
        return Tag(new_id(), video, max(segment.time_s, 0), None, values, score)
    return Tag(new_id(), video, segment.start_s, segment.end_s, values, score)
