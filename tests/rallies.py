"""Invented rallies: tracks of two stick figures who swing in turn, and videos that stand for them.

The pose network sees no person in a drawing, so the tracks are put into the cache.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from drawn import write_video
from synthetic import draw

from sportlens.athletes import joints as bodies
from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracks import Track
from sportlens.core.cache import cache_put
from sportlens.jobs.athletes import Following, plan
from sportlens.media.video import open_video

PLAYERS = {"near": (0.25, 0.4), "far": (-0.25, 0.2)}  # how far down each stands, and their size
STANDING = {
    "EARS": (0.07, -0.7),
    "SHOULDERS": (0.2, -0.5),
    "ELBOWS": (0.25, -0.25),
    "WRISTS": (0.25, 0),
    "LITTLE_FINGERS": (0.25, 0.05),
    "FOREFINGERS": (0.25, 0.05),
    "HIPS": (0.1, 0),
    "KNEES": (0.1, 0.4),
    "ANKLES": (0.1, 0.8),
    "TOES": (0.1, 0.85),
}


def figure(player, hits, seconds, seed, left_handed=False, kit=0.5):
    """A "high" swing raises the hand, and a "low" one crosses the body. A "hard" one crouches."""
    rng, steps = np.random.default_rng(seed), np.arange(seconds * RATE)
    metres = rng.normal(0, 0.01, (len(steps), len(bodies.LANDMARKS), 3))
    metres[:, bodies.NOSE] += (0, -0.7, -0.1)
    for name, (across, down) in STANDING.items():
        metres[:, getattr(bodies, name)] += [(across, down, 0), (-across, down, 0)]
    hand = [bodies.WRISTS[1], bodies.FOREFINGERS[1], bodies.ELBOWS[1]]
    for time_s, label, who, force in hits:
        bell = (who == player) * np.exp(-0.5 * ((steps - time_s * RATE) / 2) ** 2)[:, None, None]
        metres[:, hand] += bell * ((0, -1, 0) if label == "high" else (0.7, 0, -0.3))
        metres[:, bodies.KNEES] += bell * (0, -0.2, -0.3) * (force == "hard")
    down, side = PLAYERS[player]
    parts = [metres[..., :2] * side / 2 + (0, down), metres, np.ones(metres.shape[:2])]
    parts += [np.full(len(steps), side), np.zeros((len(steps), 2)), np.full(len(steps), 0.2)]
    parts += [np.full((2, 3), kit)]
    track = Track(0, *(part.astype(np.float32) for part in parts))
    return track.mirrored() if left_handed else track


def rally(path, seed, seconds=12, scene="tennis", left_handed=False):
    """Write the video, and give each hit's time, label, player and force."""
    rng, hits, time_s = np.random.default_rng(seed), [], 1.0
    while time_s < seconds - 1:
        label, force = rng.choice(["high", "low"]), rng.choice(["hard", "soft"])
        hits.append(
            (round(time_s, 2), str(label), list(PLAYERS)[(seed + len(hits)) % 2], str(force))
        )
        time_s += rng.uniform(0.8, 1.4)
    write_video(path, [draw(scene, f"rally {seed}")] * 5 * seconds)
    tracks = [figure(p, hits, seconds, [seed, n], left_handed) for n, p in enumerate(PLAYERS)]
    put_in_cache(path, tracks)
    return hits


def record_of(tracks, size=(480, 360), frame_rate=25):
    end = max(track.end for track in tracks)
    return Record(0, end, RATE, frame_rate, size, list(tracks), [], np.zeros((0, 5)))


def put_in_cache(path, tracks, onsets=(), slowed=1, area=None):
    """Have these tracks stand for what the pose network would see in a video."""
    with open_video(Path(path)) as video:
        frame_rate = float(video.rate)
    for task in plan(Path(path), Following(area, slowed))[1]:
        record = record_of(tracks, task.part.size, frame_rate)
        record = replace(record, end=task.part.steps.stop, rate=task.part.rate)
        record = replace(record, onsets=np.reshape(onsets, (-1, 5)))
        cache_put({task.keys[0]: record.between(task.part.steps.start, record.end).packed()})


def write_sheet(path, videos):
    """`videos` has the hits of each video's name."""
    rows = [",".join(map(str, (name, *hit))) for name, hits in videos.items() for hit in hits]
    Path(path).write_text("\n".join(["path,time,label,player,force", *rows]))
    return path
