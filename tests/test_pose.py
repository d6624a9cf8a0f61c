"""The pose network's file, and following real athletes."""

import os
import random
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import playground
import pytest
from drawn import write_video
from PIL import ImageDraw, ImageOps
from rallies import figure
from synthetic_clips import draw_ground

from sportlens import ModelError
from sportlens.athletes.bodies import Body
from sportlens.athletes.selection import find_athletes
from sportlens.athletes.steps import RATE
from sportlens.athletes.tracking import _Followed, _Shot
from sportlens.athletes.tracks import packed, unpacked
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
        monkeypatch.setattr(pose, "ADDRESS", f"http://127.0.0.1:{server.server_port}/pose")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield tmp_path / "pose", content
        server.shutdown()


def test_the_download_is_checked_and_happens_once(makers):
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
    [same] = unpacked(packed([track.mirrored().mirrored()]))
    assert (same.first, same.end) == (4, 30)
    assert all(np.array_equal(value, getattr(same, name)) for name, value in vars(track).items())
    assert not np.array_equal(track.mirrored().metres, track.metres)


def athletes(path):
    with open_clip(path, 1280) as clip:
        return find_athletes(pose.PoseNetwork(pose.find_pose_weights()), clip)


def test_a_ball_is_no_athlete():
    playground.drill(Path("ball.mp4"), ["rise", "fall"] * 3)
    assert athletes("ball.mp4") == []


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
def test_a_thing_is_no_athlete_even_if_the_network_is_fairly_sure(thing):
    """The presence is held at 0.99, so that no processor's rounding decides the test."""
    network = pose.PoseNetwork(pose.find_pose_weights())

    def fairly_sure(crop):
        landmarks, presence, metres = network(crop)
        return landmarks, 0.99 if presence > 0.5 else presence, metres

    frames = [draw_ground(random.Random(thing), "#2e8b3d") for _ in range(20)]
    for step, frame in enumerate(frames):
        THINGS[thing](ImageDraw.Draw(frame), 60 + 3 * step, 45 + 2 * step)
    write_video("thing.mp4", frames, RATE)
    with open_clip("thing.mp4", 1280) as clip:
        assert find_athletes(fairly_sure, clip) == []


@pytest.mark.parametrize("name", ["forehand volley/10", "serve/15"])
def test_a_player_who_crouches_or_is_cut_off_is_an_athlete(shared, name):
    tracks = athletes(shared / f"clips/tennis/train/{name}.mp4")
    assert max(map(len, tracks)) > 1.5 * RATE


def test_a_person_who_loses_every_pose_to_another_is_forgotten():
    body = Body(np.eye(21, 2), np.zeros((21, 3)), np.array([0, 0, 100.0]), 1, np.zeros(3), 1)
    rival = _Followed({1: replace(body, square=np.array([9, 0, 100.0]))})
    shot, person = _Shot(None, None), _Followed({0: replace(body)})
    shot._people = [person, rival]
    shot._claim(person, body, SimpleNamespace(number=1), 1)
    assert list(person.bodies) == [0, 1]
    assert shot._people == [person]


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
