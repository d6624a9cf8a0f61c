"""Cuts a clip down to a square that follows its main athlete."""

from pathlib import Path

import cv2
import numpy as np

from sportlens.athletes.movement import crop
from sportlens.athletes.record import TRACKER, pack_tracks, unpack_tracks
from sportlens.athletes.steps import RATE, WORKING_SIDE
from sportlens.athletes.tracks import Track
from sportlens.clip_features.pose_views import clip_athletes, prominence
from sportlens.core.arrays import Pixels
from sportlens.core.cache import cache_get, cache_put, digest
from sportlens.media.clips import Source, Span, open_clip, source_path
from sportlens.media.digests import file_digest
from sportlens.networks.pose import PoseNetwork

STEADY_STEPS = 3.0  # the square's place is smoothed over about this many steps each way


def close_ups(network: PoseNetwork, source: Source, count: int, side: int) -> Pixels:
    """Give `count` evenly spread squares. A clip with no athlete gives its whole frames."""
    track = max(_athletes(network, source), key=prominence, default=None)
    with open_clip(source, WORKING_SIDE) as clip:
        frames = [np.asarray(frame) for frame in clip.frames(count)]
        times_s = clip.start_s + (np.arange(count) + 0.5) * (clip.end_s - clip.start_s) / count
    if track is None:
        return np.stack([cv2.resize(f, (side, side), interpolation=cv2.INTER_AREA) for f in frames])
    steps = (times_s * RATE - track.first).clip(0, len(track) - 1)
    near = np.exp(-0.5 * ((steps[:, None] - np.arange(len(track))) / STEADY_STEPS) ** 2)
    middles, length = near @ track.hips / near.sum(axis=1, keepdims=True), np.median(track.sides)
    squares = []
    for frame, middle in zip(frames, middles, strict=True):
        height, width = frame.shape[:2]
        box = np.array([*middle, length]) * height + [width / 2, height / 2, 0]
        squares.append(crop(frame, box, side))
    return np.stack(squares)


def _athletes(network: PoseNetwork, source: Source) -> list[Track]:
    """Follow the athletes. Those of a file are cached, as training asks for them many times."""
    if (path := source_path(source)) is None or not Path(path).is_file():
        return clip_athletes(network, source)
    times = (source.start_s, source.end_s) if isinstance(source, Span) else ()
    key = digest(TRACKER, file_digest(Path(path)), "clip", repr(times))
    if known := cache_get([key]):
        return unpack_tracks(known[key])[0]
    tracks = clip_athletes(network, source)
    cache_put({key: pack_tracks(tracks)})
    return tracks
