"""The pose network's file, and following real athletes."""

import gc
import os
import random
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import playground
import pytest
from drawn import write_video
from PIL import ImageDraw, ImageOps
from rallies import figure, record_of
from rig import ffmpeg
from synthetic_clips import draw_ground

import sportlens
from sportlens import ModelError
from sportlens.athletes import following
from sportlens.athletes.record import Record
from sportlens.athletes.steps import RATE, Step
from sportlens.jobs.athletes import Following, follow_one
from sportlens.media.clips import open_clip
from sportlens.networks import pose


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """The folder that a server on loopback gives out in the makers' place, and the true file."""
    content = pose.find_pose_weights().read_bytes()
    monkeypatch.delenv("SPORTLENS_WEIGHTS", raising=False)
    monkeypatch.setenv("SPORTLENS_CACHE", str(tmp_path / "cache"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        addresses = [f"http://127.0.0.1:{server.server_port}/{name}" for name in ("gone", "pose")]
        monkeypatch.setattr(pose, "ADDRESSES", addresses)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield tmp_path / "pose", content
        server.shutdown()


def test_the_download_tries_both_addresses_is_checked_and_happens_once(makers):
    served, content = makers
    with pytest.raises(ModelError, match=r"download failed.*SPORTLENS_WEIGHTS"):
        pose.find_pose_weights()
    served.write_bytes(content[:-1])
    with pytest.raises(ModelError, match="is not the pose network"):
        pose.find_pose_weights()
    served.write_bytes(content)
    assert pose.find_pose_weights().read_bytes() == content
    served.unlink()
    assert pose.find_pose_weights().read_bytes() == content


def test_a_named_folder_must_hold_the_true_file(monkeypatch):
    monkeypatch.setenv("SPORTLENS_WEIGHTS", os.curdir)
    with pytest.raises(ModelError, match=f"{pose.POSE_FILE}: the pose network cannot be read"):
        pose.find_pose_weights()
    Path(pose.POSE_FILE).write_bytes(b"other")
    with pytest.raises(ModelError, match="damaged"):
        pose.find_pose_weights()


def test_tracks_survive_the_cache_and_two_mirrors():
    track = figure("near", [(1, "low", "near", "hard")], 3, 0).between(4, 30)
    [same] = Record.unpacked(record_of([track.mirrored().mirrored()]).packed()).tracks
    assert (same.first, same.end) == (4, 30)
    assert all(np.array_equal(value, getattr(same, name)) for name, value in vars(track).items())
    assert not np.array_equal(track.mirrored().metres, track.metres)


def athletes(path):
    return follow_one(path, Following()).tracks


def test_a_ball_is_no_athlete():
    playground.drill(Path("ball.mp4"), ["rise", "fall"] * 3)
    assert athletes("ball.mp4") == []


def test_no_frame_waits_for_the_garbage_collector():
    """A long video would hold gigabytes of them between two collections."""
    playground.drill(Path("balls.mp4"), ["fall", "rise"])
    gc.collect()
    gc.disable()
    try:
        athletes("balls.mp4")
        assert not any(type(each) is Step for each in gc.get_objects())
    finally:
        gc.enable()


THINGS = {
    "small ball": lambda pen, x, y: pen.circle((x, y), 9, "white"),
    "large ball": lambda pen, x, y: pen.circle((x, y), 22, "orange"),
    "ringed ball": lambda pen, x, y: pen.circle((x, y), 14, "black", "white", 3),
    "oval": lambda pen, x, y: pen.ellipse((x - 18, y - 11, x + 18, y + 11), "red", "white", 2),
    "logo": lambda pen, x, y: pen.text(
        (x, y), "Q", "black", font_size=40, anchor="mm", stroke_width=2, stroke_fill="white"
    ),
    "bar": lambda pen, x, y: pen.rounded_rectangle((x - 14, y - 10, x + 14, y + 10), 6, "white"),
}


@pytest.mark.parametrize("thing", THINGS)
def test_a_thing_is_no_athlete_even_if_the_network_is_fairly_sure(thing, monkeypatch):
    """The presence is held at 0.99, so that no processor's rounding decides the test."""
    network = pose.PoseNetwork(pose.find_pose_weights())

    def fairly_sure(crop):
        landmarks, presence, metres = network(crop)
        return landmarks, 0.99 if presence > 0.5 else presence, metres

    frames = [draw_ground(random.Random(thing), "#2e8b3d") for _ in range(20)]
    for step, frame in enumerate(frames):
        THINGS[thing](ImageDraw.Draw(frame), 60 + 3 * step, 45 + 2 * step)
    write_video("thing.mp4", frames, RATE)
    monkeypatch.setattr(following, "PoseNetwork", lambda _: fairly_sure)
    assert athletes("thing.mp4") == []


@pytest.mark.parametrize("name", ["forehand volley/10", "serve/15"])
def test_a_player_who_crouches_or_is_cut_off_is_an_athlete(shared, name):
    tracks = athletes(shared / f"clips/tennis/train/{name}.mp4")
    assert max(map(len, tracks)) > 1.5 * RATE


HARD_VIEWS = {
    "dark": "lutyuv=y=16+(val-16)*0.3:u=128+(val-128)*0.3:v=128+(val-128)*0.3",
    "flickering": "eq=brightness='0.05*sin(2*PI*20*t)':eval=frame",
}


@pytest.mark.parametrize("view", HARD_VIEWS)
def test_both_players_are_followed_in_poor_light(shared, view):
    rally = shared / "video/badminton/rally-26.mp4"
    ffmpeg("-i", rally, "-t", 4, "-vf", HARD_VIEWS[view], "-preset", "ultrafast", "hall.mp4")
    assert followed_share(sportlens.poses("hall.mp4"), 2, 4) > 0.9


@pytest.mark.parametrize(
    ("view", "picture"), [("from the waist up", "crop=iw:ih*0.55:0:0"), ("lying", "transpose=1")]
)
def test_a_player_is_followed_in_part_or_lying(shared, view, picture):
    drill = min(shared.glob("video/strokes/drills/*.mp4"))
    ffmpeg("-i", drill, "-t", 3, "-vf", picture, "-preset", "ultrafast", "view.mp4")
    assert followed_share(sportlens.poses("view.mp4"), 1, 3) > 0.75


def test_doubles_have_four_athletes_and_an_area_keeps_its_own(shared):
    doubles = shared / "video/strokes/doubles/unlabelled-tennis.mp4"
    seen = sportlens.poses(doubles, end=2)
    assert followed_share(seen, 4, 2) > 0.85
    assert len(set(seen.athlete)) == 4
    (width, height), net = seen.size, np.sort([seen.of(n).box[:, 3].mean() for n in (1, 2, 3, 4)])
    line = net[1:3].mean()
    near = sportlens.poses(
        doubles, end=2, area=f"0,{line} {width},{line} {width},{height} 0,{height}"
    )
    assert len(set(near.athlete)) == 2
    assert near.box[:, 3].min() > line


def followed_share(seen, count, seconds):
    """Give the share of the steps at which exactly that many athletes were seen."""
    _, counts = np.unique(seen.time_s[seen.confidence.any(axis=1)], return_counts=True)
    return (counts == count).sum() / (seconds * RATE)


def test_frames_in_memory_give_poses_too(shared):
    with open_clip(shared / "video/badminton/rally-01.mp4", 1280) as clip:
        frames = np.array([clip.frame_at(2 + number / 25).image for number in range(50)])
    seen = sportlens.poses(frames)
    assert (seen.path, followed_share(seen, 2, 2) > 0.9) == (None, True)


def test_two_players_are_followed_in_a_panning_portrait_video_and_anew_after_a_cut(shared):
    with open_clip(shared / "video/badminton/rally-01.mp4", 1280) as clip:
        frames = [clip.frame_at(2 + step / RATE).image for step in range(3 * RATE)]
    panned = [frame.crop((300 + 2 * n, 0, 900 + 2 * n, 720)) for n, frame in enumerate(frames)]
    other_shot = [ImageOps.invert(ImageOps.mirror(frame)) for frame in panned[:RATE]]
    write_video("portrait.mp4", [*panned, *other_shot], RATE)
    tracks = athletes("portrait.mp4")
    first_shot = [track for track in tracks if track.first < 3 * RATE]
    assert all(track.end <= 3 * RATE for track in first_shot)
    far, near = sorted(first_shot, key=lambda track: track.hips[:, 1].mean())
    assert min(len(far), len(near)) > 2.5 * RATE
    assert np.median(far.sides) < np.median(near.sides)
    assert abs(near.camera[-1, 0] - near.camera[0, 0]) == pytest.approx(
        2 * len(near) / 720, rel=0.3
    )
