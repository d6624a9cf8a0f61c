"""Decodes a video's sound as one stereo mix of all its microphones, on the video's clock."""

import math
from collections.abc import Iterator, Sequence
from typing import cast

import av
import numpy as np
from av.container import InputContainer

from sportlens.core.arrays import Floats
from sportlens.media.containers import read_packets

SOUND_RATE = 48_000
BLOCK = SOUND_RATE // 4
SOUND_LEAD_S = 2.0  # A file may hold a track this far ahead of another, or behind it.
# Time stamps are rounded, so a piece that is only this early or late follows the one before it.
EARLY, LATE = SOUND_RATE // 20, SOUND_RATE // 100
HALF_POWER = math.sqrt(0.5)

Sound = Iterator[tuple[int, Floats]]
"""Stereo pieces of 2 x N samples, each with the number of its first sample on the video's clock.

Those of different tracks overlap, and they are only roughly in order.
"""


def sample_at(time_s: float) -> int:
    return round(time_s * SOUND_RATE)


def mix(sound: Sound, first: int, end: int) -> Iterator[Floats]:
    """Add pieces up into blocks that cover exactly those samples, with silence in any gap."""
    blocks: dict[int, Floats] = {}
    given, count = 0, math.ceil((end - first) / BLOCK)

    def block(number: int) -> Floats:
        if number not in blocks:
            blocks[number] = np.zeros((2, min(BLOCK, end - first - number * BLOCK)), np.float32)
        return blocks[number]

    def give(until: int) -> Iterator[Floats]:
        nonlocal given
        while given < min(until, count):
            yield block(given)
            del blocks[given]
            given += 1

    for place, samples in sound:
        start, stop = place - first, place - first + samples.shape[1]
        yield from give((start - sample_at(2 * SOUND_LEAD_S)) // BLOCK)
        for number in range(max(start // BLOCK, given), min(math.ceil(stop / BLOCK), count)):
            offset = start - number * BLOCK
            target = block(number)[:, max(offset, 0) :]
            part = samples[:, max(-offset, 0) :][:, : target.shape[1]]
            target[:, : part.shape[1]] += part
    yield from give(count)


def without_clipping(blocks: Iterator[Floats]) -> Iterator[Floats]:
    """Turn a mix down where it goes beyond -1 and 1, and smoothly up again."""
    before = 1.0
    for block in blocks:
        gain = 1 / max(float(np.abs(block).max()), 1)
        yield block * np.linspace(min(before, gain), gain, block.shape[1], dtype=np.float32)
        before = gain


def decode_sound(
    container: InputContainer,
    tracks: Sequence[av.AudioStream],
    shift_s: float,
    start_s: float,
    end_s: float,
) -> Sound:
    """Decode tracks from wherever the container has been sought to, and trim them to the span."""
    first, end = sample_at(start_s), sample_at(end_s)
    unfinished = {track.index: _Track(first, is_alone=len(tracks) == 1) for track in tracks}
    for packet in read_packets(container, tracks) if tracks else ():
        try:
            frames = packet.decode() if packet.size else []
        except av.FFmpegError:  # A damaged packet is a moment of silence.
            continue
        for frame in cast("list[av.AudioFrame]", frames):
            if frame.time is None:
                continue
            if (time_s := frame.time + shift_s) >= end_s:
                unfinished.pop(packet.stream_index, None)
                if not unfinished or time_s >= end_s + SOUND_LEAD_S:
                    return
            if track := unfinished.get(packet.stream_index):
                place, samples = track.placed(frame, sample_at(time_s))
                if (samples := samples[:, : max(end - place, 0)]).size:
                    yield place, samples


class _Track:
    """Turns one track's frames into stereo pieces that never overlap each other."""

    def __init__(self, first: int, *, is_alone: bool) -> None:
        self._given_to, self._is_alone = first, is_alone
        self._expected: int | None = None
        self._setup: tuple[object, ...] = ()

    def placed(self, frame: av.AudioFrame, stated: int) -> tuple[int, Floats]:
        # A broadcast goes from stereo to 5.1 and back at its breaks.
        if self._setup != (setup := (frame.format.name, frame.layout.name, frame.rate)):
            self._setup, self._resampler = setup, av.AudioResampler("flt", frame.layout, SOUND_RATE)
            self._shares = _shares(frame.layout, is_alone=self._is_alone)
        frame.pts, count = None, frame.layout.nb_channels
        pieces = [each.to_ndarray().reshape(-1, count) for each in self._resampler.resample(frame)]
        channels = np.concatenate(pieces or [np.zeros((0, count))], dtype=np.float32)
        place = stated
        if self._expected is not None and -EARLY < stated - self._expected < LATE:
            place = self._expected
        self._expected = place + len(channels)
        skip = max(self._given_to - place, 0)
        self._given_to = max(self._given_to, self._expected)
        return place + skip, self._shares @ np.nan_to_num(channels[skip:], posinf=0, neginf=0).T


def _shares(layout: av.AudioLayout, *, is_alone: bool) -> Floats:
    """Give the share of each channel that goes to the left and to the right, as 2 x channels.

    FFmpeg's own mix drops the channel that it takes for bass, which on a camera is a microphone.
    """
    names = [channel.name for channel in layout.channels]
    if len(names) == 2:
        return np.eye(2, dtype=np.float32)
    if len(names) == 1 and is_alone:
        return np.ones((2, 1), np.float32)
    sides = {"FL": (1, 0), "FR": (0, 1)}
    sides_behind = {"BL": (1, 0), "SL": (1, 0), "BR": (0, 1), "SR": (0, 1)}
    shares = [sides.get(n) or HALF_POWER * np.array(sides_behind.get(n, (1, 1))) for n in names]
    return np.array(shares, np.float32).T
