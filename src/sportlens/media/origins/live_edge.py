"""Finds the newest segment that a live origin really has, and gives it a time on our clock."""

import time
from collections.abc import Sequence

from sportlens.media.live import JUMP_S
from sportlens.media.origins.playlists import MediaSegment, Playlist, slack_steps
from sportlens.media.origins.segment_reader import SegmentReader
from sportlens.media.streams import StreamError

LATE_SEGMENTS = 3  # A playlist may stand still for this many segments, whatever the time-out.
STAY_BEHIND_S = 60  # After this time, the segment that is due is tried first again.


class LiveEdge:
    """It outlasts a connection, so that a frozen playlist stays down.

    Clocks differ, and a playlist may reach a cache before its segments do. So the segment that is
    due may be missing, and then its neighbours are tried.
    """

    def __init__(self) -> None:
        self.segment: MediaSegment | None = None
        self.clock_s = 0.0
        """The time at which `segment` starts."""
        self.pictures = 0
        """How many have been taken from `segment`."""
        self._since = 0.0
        # The last segment was found this many after the one that was due. It is mostly 0 or less.
        self._shift, self._shifted = 0, 0.0

    async def advance(
        self, playlist: Playlist, reader: SegmentReader, stall_s: float
    ) -> MediaSegment:
        """Move on to the newest segment that the server has, or stay if it has no newer one."""
        segments, failure = playlist.segments, None
        held, due = self._index_in(segments), max(len(segments) - playlist.early - 1, 0)
        for index in self._to_try(segments, due, held):
            try:
                await reader.start(segments[index])
            except StreamError as error:
                if not error.is_missing:
                    raise
                failure = failure or error
                continue
            if failure:
                self._shift, self._shifted = index - due, time.monotonic()
            self.clock_s = self._clock_of_last(segments[: index + 1], held)
            self.segment, self._since, self.pictures = segments[index], time.monotonic(), 0
            return self.segment
        if failure and held < 0:
            raise failure
        if time.monotonic() > self._since + max(stall_s, LATE_SEGMENTS * segments[held].duration_s):
            raise StreamError(str(failure or "its playlist has stopped growing"), is_stall=True)
        return segments[held]

    def _index_in(self, segments: Sequence[MediaSegment]) -> int:
        """Give the place of the segment that is held, or -1 if it is not listed."""
        identity = self.segment and self.segment.identity
        return next((i for i, each in enumerate(segments) if each.identity == identity), -1)

    def _to_try(self, segments: Sequence[MediaSegment], due: int, held: int) -> list[int]:
        """Start where the last one was found and go back, but never to one that has been shown.

        Later ones are tried only when the place is lost, as a cache may remember that they were
        missing.
        """
        if time.monotonic() > self._shifted + STAY_BEHIND_S:
            self._shift = max(self._shift, 0)
        steps = slack_steps(segments[due].duration_s)
        oldest, newest = max(due - steps, 0), min(due + steps, len(segments) - 1)
        first = min(max(due + self._shift, oldest), newest)
        if held >= oldest:
            return [*range(first, held, -1)]
        return [*range(first, oldest - 1, -1), *range(first + 1, newest + 1)]

    def _clock_of_last(self, segments: Sequence[MediaSegment], held: int) -> float:
        """Count the segments' lengths, so that the clock is free of network jitter."""
        before, now = self.segment, time.time()
        if not before:
            return now
        between = [s for s in segments[held + 1 : -1] if held >= 0 or s.number > before.number]
        clock_s = self.clock_s + before.duration_s + sum(s.duration_s for s in between)
        if held < 0:  # Some may have left the playlist unseen.
            usual_s = before.duration_s
            clock_s += usual_s * max(round((now - clock_s) / usual_s - 0.25), 0)
        return clock_s if abs(clock_s - now) <= JUMP_S else now
