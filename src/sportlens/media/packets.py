"""Reads frame times and signs of damage from a track's packets, without decoding them."""

import copy
from array import array
from fractions import Fraction
from functools import cached_property

import av
import numpy as np

from sportlens.core.arrays import Floats
from sportlens.media.containers import BARE_FORMATS, BYTE_STREAMS, Packet
from sportlens.media.mp4_boxes import EditListEntry

ZEROS = bytes(512)  # a disk's smallest block; coded pictures rarely hold as many in a row
HOLE_BYTES = 400  # more than any container's headers take between two packets
NEAR_S = 1.0

Stretch = tuple[float, float]


def frame_rate(track: av.VideoStream) -> Fraction:
    return track.guessed_rate or Fraction(25)


def has_display_times(form: str) -> bool:
    """Return False if a format keeps only the decoding order. FFmpeg's guess there is wrong."""
    return form not in ("avi", "asf", *BARE_FORMATS)


class PacketIndex:
    """Collects one track's packets in the order of the file. Times are the container's own."""

    def __init__(self, track: av.VideoStream) -> None:
        form = track.container.format.name
        self._index, self._tick_s = track.index, float(track.time_base or 0)
        self.rate = frame_rate(track)
        self._frame_s = float(1 / self.rate)
        self._is_bare, self._has_times = form in BARE_FORMATS, has_display_times(form)
        # These formats pass over what they cannot read, which then shows only as missing bytes.
        self._shows_holes = form in ("matroska,webm", "flv")
        codec = track.codec_context.name
        self._has_lengths = codec in ("h264", "hevc") and form not in BYTE_STREAMS
        self._starts = array("d")
        self._read_to: int | None = None
        self._is_after_hole = False
        self._holes: list[float] = []
        self.end_s = -np.inf
        self.keys: list[tuple[float, int | None]] = []
        """The time of each frame that decodes on its own, and its place in the file if known."""
        self.suspects: list[float] = []
        """The times of frames that look damaged. Only decoding can tell whether they are."""

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, packet: Packet) -> None:
        """Take the next packet. Those of other tracks only show which bytes are accounted for."""
        place = packet.pos
        if place is not None and self._shows_holes:
            self._is_after_hole |= place > (self._read_to or place) + HOLE_BYTES
            self._read_to = max(self._read_to or 0, place) + packet.size
        if packet.stream_index != self._index or packet.is_discard:
            return
        ticks = packet.pts if self._has_times and packet.pts is not None else packet.dts
        if self._is_bare:
            start_s, length_s = len(self._starts) * self._frame_s, self._frame_s
        elif ticks is not None:
            start_s, length_s = ticks * self._tick_s, (packet.duration or 0) * self._tick_s
        else:
            return
        self._starts.append(start_s)
        self.end_s = max(self.end_s, start_s + (length_s or self._frame_s))
        if packet.is_keyframe and packet.size:
            self.keys.append((start_s, place))
        if packet.is_corrupt or self._looks_damaged(bytes(packet)):
            self.suspects.append(start_s)
        if self._is_after_hole or packet.is_corrupt:
            self._holes.append(start_s)
        self._is_after_hole = False

    def _looks_damaged(self, data: bytes) -> bool:
        """Look for a run of zeros, or for H.264 or HEVC whose first unit has a wrong length."""
        return ZEROS in data or (self._has_lengths and not 0 < int.from_bytes(data[:4]) < len(data))

    @cached_property
    def starts(self) -> Floats:
        """Return when each frame starts, in rising order."""
        return np.sort(self._starts)

    def edited(self, edit: EditListEntry, shift_s: float, rounding_s: float) -> "PacketIndex":
        """Give the index of the frames that an edit shows, with the times at which it does.

        Adding `shift_s` to a time of this index gives the time in the edit's media.
        """
        first_s = edit.media_s - shift_s
        end_s = edit.media_time(edit.end_s - rounding_s) - shift_s

        def shown(rising: Floats) -> list[float]:
            low, high = rising.searchsorted([first_s + 1e-6, end_s])
            return [edit.shown_time(each + shift_s) for each in rising[low:high].tolist()]

        index = copy.copy(self)
        keys, index.suspects, index._holes = map(shown, self._marked_times)
        index.keys = [(time_s, None) for time_s in (edit.start_s, *keys)]
        index._starts, index.end_s = array("d", [edit.start_s, *shown(self.starts)]), edit.end_s
        index.starts = np.array(index._starts)
        return index

    @cached_property
    def _marked_times(self) -> list[Floats]:
        keys = [time_s for time_s, _ in self.keys]
        return [np.sort(times_s) for times_s in (keys, self.suspects, self._holes)]

    def lost(self) -> list[Stretch]:
        """Return the stretches that lack both frames and bytes. A long frame alone is no damage."""
        if not self._holes or len(self) < 3:
            return []
        lengths, holes = np.diff(self.starts), np.sort(self._holes)
        gaps = np.flatnonzero(lengths > 1.5 * np.median(lengths))
        pairs = (self.starts[gap : gap + 2].tolist() for gap in gaps)
        return [
            (a, b)
            for a, b in pairs
            if holes.searchsorted(a - NEAR_S) < holes.searchsorted(b + NEAR_S)
        ]
