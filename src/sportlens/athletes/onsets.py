"""Finds the clicks in a video's sound. A racket that meets a ball makes one."""

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.media.sound import SOUND_RATE
from sportlens.media.video import Video

WINDOW, HOP = 512, 192  # samples: 11 ms, every 4 ms
BAND_EDGES_HZ = np.geomspace(600, 12_000, 17)
PAST = 8  # A click is loud beside the mean of this many earlier windows.
APART = 12  # Clicks lie at least this many windows apart.
LEAST_RISE_DB = 3.0
MARGIN_S = 0.2
COLUMNS = ("time_s", "rise", "level", "pitch", "fall")
"""An onset has its time, and then in decibels: how much the sound rises, how loud it gets, how much
of that is in the high bands, and how far it has fallen again after 40 ms."""


def find_onsets(video: Video | None, start_s: float, end_s: float) -> Floats:
    """Give a row of `COLUMNS` for each onset. A video with no sound has none."""
    from_s = max(start_s - MARGIN_S, 0)
    blocks = video.sound(from_s, end_s + MARGIN_S) if video else ()
    sound = np.concatenate([np.zeros(0, np.float32), *(block.mean(axis=0) for block in blocks)])
    onsets = onsets_in(sound) + np.eye(len(COLUMNS))[0] * from_s
    return np.asarray(onsets[(start_s <= onsets[:, 0]) & (onsets[:, 0] < end_s)].round(4))


def onsets_in(sound: Floats) -> Floats:
    if len(sound) < WINDOW + 4 * APART * HOP or not sound.any():
        return np.zeros((0, len(COLUMNS)))
    view = np.lib.stride_tricks.sliding_window_view
    spectra = np.fft.rfft(view(sound, WINDOW)[::HOP] * np.hanning(WINDOW).astype(np.float32))
    edges = np.rint(BAND_EDGES_HZ * WINDOW / SOUND_RATE).astype(int)
    power = np.add.reduceat(np.square(abs(spectra[:, : edges[-1]])), edges[:-1], axis=1)
    bands = 10 * np.log10(power + 1e-5 * power.mean() + 1e-12)
    past = view(np.pad(bands, [(PAST + 2, 0), (0, 0)], "reflect"), PAST, axis=0)[: len(bands)]
    rises = (bands - past.mean(axis=-1)).clip(min=0).mean(axis=1)
    is_highest = view(np.pad(rises, APART), 2 * APART + 1).argmax(axis=1) == APART
    rows = np.flatnonzero(is_highest & (rises >= LEAST_RISE_DB))
    level, later = bands.mean(axis=1), np.minimum(rows + 10, len(bands) - 1)
    pitch = bands[rows, 8:].mean(axis=1) - bands[rows, :8].mean(axis=1)
    times_s = (rows * HOP + WINDOW / 2) / SOUND_RATE
    return np.column_stack([times_s, rises[rows], level[rows], pitch, level[rows] - level[later]])
