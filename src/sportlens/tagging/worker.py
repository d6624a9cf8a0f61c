"""Does a review's slow work in one thread: following the athletes, learning and proposing."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from sportlens.athletes.selection import video_athletes
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track, tracks_between
from sportlens.core.errors import SportlensError, UsageError
from sportlens.core.messages import log
from sportlens.core.options import Runtime
from sportlens.core.progress import progress, progress_to
from sportlens.model.folder import check_output
from sportlens.model.predictor import Model, zero_shot
from sportlens.networks.pose import PoseNetwork, find_pose_weights
from sportlens.segments.segment import MomentSegment, Segment
from sportlens.segments.timeline import timeline
from sportlens.segments.writers import tags_of
from sportlens.tagging.desk import Desk
from sportlens.tagging.table import video_name
from sportlens.tagging.tags import LABEL, Kind, Tag
from sportlens.training.train import train

NO_TAGS = "Tag a few first. About 35 are enough to find the rest."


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
    def __init__(self, desk: Desk, model: Model | None, folder: Path, runtime: Runtime) -> None:
        """`model` makes the first proposals. Learn saves its own model in `folder`."""
        super().__init__(name="review", daemon=True)
        self._desk, self._model, self._folder, self._runtime = desk, model, folder, runtime
        self._is_ours = desk.notes.model == video_name(desk.path, folder)
        if not self._is_ours and folder.exists() and check_output(folder, overwrite=True):
            raise UsageError(f"{folder}: another model is there. Name a folder with --save-model.")
        self._tracked: dict[str, bool] = {}
        self._waiting = list(desk.videos) if model else []
        """The videos that are to get new proposals."""
        self._kind, self._wanted, self._is_stopped = desk.kind, threading.Event(), False
        self._is_spare = False
        self._tracks = lru_cache(2)(self._follow)
        self.status = Status()

    def learn(self) -> None:
        self.status = replace(self.status, is_learning=True, message="")
        self.wake()

    def wake(self, *, is_edited: bool = False) -> None:
        if is_edited and self.status.message == NO_TAGS:
            self.status = replace(self.status, message="")
        self._wanted.set()

    def close(self) -> None:
        self._is_stopped = True
        self.wake()
        self.join()

    def athletes(self, video: str, time_s: float) -> list[list[float]]:
        """Give each athlete's box, in heights of the picture from its middle, once it is known."""
        step, tracks = round(time_s * RATE), self._tracks(video) if self._tracked.get(video) else []
        return [np.ravel(t.box(0)).tolist() for t in tracks_between(tracks, step, step + 1)]

    def run(self) -> None:
        while not self._is_stopped:
            self._wanted.clear()
            if not (job := self._next_job()):
                self.status = replace(self.status, doing="")
                self._wanted.wait()
                continue
            self.status = replace(self.status, doing=job[0], share=0)
            try:
                with progress_to(self._advance):
                    job[1]()
            except _Interrupted:
                pass
            except Exception as error:  # The page must hear of any failure, and go on.
                message = str(error) if isinstance(error, SportlensError) else repr(error)
                log.error("%s", message)
                self.status = replace(self.status, message=message)

    def _next_job(self) -> tuple[str, Callable[[], None]] | None:
        desk, self._is_spare = self._desk, False
        if desk.kind != self._kind:
            self._kind, self._model, self._waiting = desk.kind, None, []
        if desk.kind == "sports" and not self._model:
            return "Loading the built-in sports", self._take_built_in_sports
        untracked = [v for v in desk.videos if v not in self._tracked and desk.kind != "sports"]
        tagged = {tag.video for tag in desk.notes.known}
        needed = [video for video in untracked if video in tagged]
        if self.status.is_learning and not needed:
            return "Learning", self._learn
        ready = [video for video in self._waiting if video not in untracked]
        if ready and not self.status.is_learning:
            self._is_spare = True
            return f"Looking through {desk.videos[ready[0]].name}", partial(self._propose, ready[0])
        if untracked:
            video, self._is_spare = (needed or untracked)[0], False
            place = f"{len(self._tracked) + 1} of {len(desk.videos)}"
            return f"Following the athletes in video {place}", partial(self._track, video)
        return None

    def _advance(self, share: float) -> None:
        is_overtaken = self._is_spare and self.status.is_learning
        if self._is_stopped or is_overtaken or self._desk.kind != self._kind:
            raise _Interrupted
        self.status = replace(self.status, share=share)

    def _take_built_in_sports(self) -> None:
        try:
            self._model = zero_shot(device=self._runtime.device, precision=self._runtime.precision)
        except SportlensError as error:
            self.status = Status(message=str(error))
            self._wanted.wait()
        self._waiting = [v for v in self._desk.videos if v not in self._desk.notes.proposals]

    def _follow(self, video: str) -> list[Track]:
        with progress("Seconds of video", int(self._desk.lengths[video])) as advance:
            return video_athletes(
                PoseNetwork(find_pose_weights()), self._desk.videos[video], advance
            )

    def _track(self, video: str) -> None:
        try:
            self._follow(video)
        except _Interrupted:
            raise
        except Exception:
            self._tracked[video] = False
            raise
        self._tracked[video] = True

    def _learn(self) -> None:
        desk, runtime = self._desk, self._runtime
        try:
            if not (labels := desk.lessons()):
                raise UsageError(NO_TAGS)
            is_sports = self._kind == "sports"
            model = train(
                labels, extend=is_sports, device=runtime.device, precision=runtime.precision
            )
            model.save(self._folder, overwrite=self._is_ours)
            desk.notes.model, self._is_ours = video_name(desk.path, self._folder), True
            desk.save()
            self._model, self._waiting = model, list(desk.videos)
            self.status = replace(self.status, message=f"The model is saved in {self._folder}.")
        finally:
            self.status = replace(self.status, is_learning=False)

    def _propose(self, video: str) -> None:
        self._waiting.remove(video)
        try:
            segments = timeline(self._desk.videos[video], self._model)
        except _Interrupted:
            self._waiting.insert(0, video)
            raise
        proposals = [
            _proposal(video, each, self._kind) for each in segments if each.end_s > each.start_s
        ]
        self._desk.propose(video, proposals, self._kind)


def _proposal(video: str, segment: Segment, kind: Kind) -> Tag:
    values = {LABEL: segment.label or "unknown"} | tags_of(segment)
    # The score of an unknown segment is that of the sport which it might have been.
    score = round(segment.score if segment.label else 1 - segment.score, 3)
    if kind == "moments" and isinstance(segment, MomentSegment):
        return Tag(video=video, start=max(segment.time_s, 0), values=values, score=score)
    return Tag(video=video, start=segment.start_s, end=segment.end_s, values=values, score=score)
