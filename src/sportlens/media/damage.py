"""Skips the damaged stretches of a video, and tells the user about them."""

import math
from collections.abc import Iterator

from sportlens.core.messages import listed, log
from sportlens.media.decoding import Decoded, Frames
from sportlens.media.packets import Stretch
from sportlens.media.recordings import Recording

LONGEST_SKIP_S = 10.0  # frames that follow a lost one are skipped for at most this long
NEAR_S = 0.5  # stretches that are closer than this count as one


class Damage:
    """The damaged stretches of one video."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.stretches: list[Stretch] = []

    def add(self, start_s: float, end_s: float) -> None:
        recording = self._recording
        # A recording may start or stop in the middle of a frame. That is not damage.
        if end_s < recording.start_s + NEAR_S / 2 or start_s > recording.end_s - NEAR_S / 2:
            return
        apart = [(a, b) for a, b in self.stretches if b + NEAR_S < start_s or a > end_s + NEAR_S]
        joined = [(start_s, end_s), *set(self.stretches).difference(apart)]
        self.stretches = sorted([*apart, (min(joined)[0], max(b for _, b in joined))])

    def is_near(self, time_s: float) -> bool:
        return any(a - NEAR_S <= time_s <= b + NEAR_S for a, b in self.stretches)

    def skipped(self, frames: Frames, *, is_from_start: bool = False) -> Iterator[Decoded]:
        """Pass on the frames that can be shown, and note the stretches that cannot.

        After a packet that does not decode, frames lack what they build on until the next key
        frame. A frame that the decoder has patched up is shown, as a player would show it.
        """
        good_s = self._recording.start_s if is_from_start else None
        is_broken, give_up_s, shown_s = False, math.inf, -math.inf
        for decoded in frames:
            if decoded is None:
                is_broken, give_up_s = True, math.inf
                continue
            time_s = decoded.time_s
            if is_broken:
                give_up_s = min(give_up_s, time_s + LONGEST_SKIP_S)
                if not decoded.frame.key_frame and time_s < give_up_s:
                    continue
                if good_s is not None:
                    self.add(good_s, time_s)
            elif decoded.frame.is_corrupt and good_s is not None:
                self.add(time_s, time_s)
            is_broken = False
            if time_s >= shown_s:  # damage can put a frame out of order
                good_s = shown_s = time_s
                yield decoded
        if is_broken and good_s is not None:
            self.add(good_s, self._recording.end_s)

    def report(self, name: str, *, with_end: bool = True) -> None:
        """Warn of the damaged stretches and, `with_end`, of a file that is cut off."""
        recording = self._recording
        if with_end and recording.is_cut_off:
            is_known = recording.stated_s > recording.end_s + 0.05
            stated = f" of a stated {recording.stated_s:.1f} s" if is_known else ""
            log.warning("%s: it is cut off: it holds %.1f s%s", name, recording.end_s, stated)
        if self.stretches:
            places = [
                f"from {a:.1f} to {b:.1f} s" if b - a >= 0.1 else f"at {a:.1f} s"
                for a, b in self.stretches
            ]
            log.warning("%s: it is damaged %s. The rest was read.", name, listed(places))
