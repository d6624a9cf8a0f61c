"""Decides which of a stream's ups and downs are news."""

from collections import deque
from dataclasses import dataclass, field

FLAPPING_OUTAGES, FLAPPING_WITHIN_S = 3, 600
LEAST_STEADY_S = 30


@dataclass
class HealthReports:
    """A stream that keeps dropping out is reported once, and as back when it has been steady."""

    told_down: bool = False
    """The last event said that it is down, perhaps in an earlier run."""
    is_up: bool | None = None
    _outages: deque[float] = field(default_factory=lambda: deque(maxlen=FLAPPING_OUTAGES))
    _changed: float = 0
    _steady_s: float = 0
    """While it flaps, it must stay as it is for this long. Otherwise this is zero."""

    @property
    def is_flapping(self) -> bool:
        return bool(self._steady_s)

    def change(self, time: float, *, is_up: bool) -> str | None:
        """Take the stream's state, and give `up`, `down` or `flapping` if there is an event."""
        was_up, self.is_up = self.is_up, is_up
        if was_up == is_up:
            return None
        self._changed, was_flapping = time, self.is_flapping
        if was_up:
            self._outages.append(time)
            span_s = time - self._outages[0]
            if len(self._outages) == FLAPPING_OUTAGES and span_s <= FLAPPING_WITHIN_S:
                self._steady_s = max(span_s, LEAST_STEADY_S)  # which is two of its cycles
        if was_flapping:
            return None
        told_down, self.told_down = self.told_down, not is_up
        if is_up:
            return "up" if told_down else None
        return "flapping" if self.is_flapping else "down"

    def settle(self, time: float) -> str | None:
        """End the flapping if the stream has been steady, and give `up` if it is."""
        if not self.is_flapping or time < self._changed + self._steady_s:
            return None
        self._steady_s, self.told_down = 0, not self.is_up
        self._outages.clear()
        return "up" if self.is_up else None
