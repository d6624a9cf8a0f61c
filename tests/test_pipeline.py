"""The pipeline that all jobs share, and the parts of a GPU's path that run without one."""

import random
import signal
import subprocess
import sys
import threading
import weakref
from dataclasses import astuple
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from drawn import tiny_backbone, write_video
from PIL import Image
from rig import ffmpeg, until
from synthetic import draw

import sportlens
from sportlens.core.parallel import check_stopped, in_order, map_threads
from sportlens.media.clips import open_clip
from sportlens.media.frame_readers import FrameReaders
from sportlens.model.encoders import LEAST_FOR_PROCESSES, TorchEncoder
from sportlens.networks.backbone import find_backbone
from sportlens.networks.with_torch.network import Network


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_nested_work_keeps_its_order_and_uses_no_more_threads_than_cores(threads, monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", str(threads))
    rng, used = random.Random(threads), set()

    def tree(depth):
        return [tree(depth - 1) for _ in range(rng.randrange(5))] if depth else rng.random()

    def copied(node):
        used.add(threading.get_ident())
        return map_threads(copied, node) if isinstance(node, list) else node

    trees = [tree(4) for _ in range(30)]
    assert list(in_order(copied, trees)) == trees
    assert len(used) <= threads and threading.get_ident() not in used


def test_one_large_item_uses_all_cores(monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", "4")
    together = threading.Barrier(4, timeout=60)
    [places] = in_order(lambda own: map_threads(lambda _: together.wait(), own), [range(4)])
    assert sorted(places) == [0, 1, 2, 3]


def test_the_queue_is_bounded_and_keeps_no_result():
    taken = count()
    results = in_order(lambda _: np.zeros(1), taken, 3)
    first = weakref.ref(next(results))
    next(results)
    assert next(taken) == 5
    until(lambda: first() is None)


def test_an_error_comes_in_its_turn_and_ends_all_work_below_it(monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", "3")
    begun, ended = threading.Semaphore(0), []

    def endless(_):
        begun.release()
        try:
            until(check_stopped)
        finally:
            ended.append(True)

    def work(number):
        if number == 1:
            assert begun.acquire(timeout=60) and begun.acquire(timeout=60)
            raise KeyboardInterrupt
        return number and map_threads(endless, range(2))

    results = in_order(work, range(3))
    assert next(results) == 0
    with pytest.raises(KeyboardInterrupt):
        next(results)
    assert ended == [True, True]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Two sports take turns in a moving picture, which has a key frame in every two seconds."""
    folder, frames = tmp_path_factory.mktemp("parts"), []
    for number, seconds in enumerate((7.4, 5.2, 9, 6.4)):
        picture = np.array(draw(("soccer", "tennis")[number % 2], "train 0").resize((320, 180)))
        frames += [Image.fromarray(np.roll(picture, n, 1)) for n in range(round(5 * seconds))]
    write_video(folder / "source.mp4", frames)
    for name, coding in (("closed.mp4", ""), ("open.ts", "-x264-params open-gop=1")):
        keys = "-c:v libx264 -g 10 -sc_threshold 0 -bf 2"
        ffmpeg("-i", folder / "source.mp4", *keys.split(), *coding.split(), folder / name)
    content = bytearray((folder / "closed.mp4").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    (folder / "damaged.mp4").write_bytes(content)
    return folder


@pytest.mark.parametrize("name", ["closed.mp4", "open.ts"])
def test_parts_give_the_frames_that_one_reader_gives(videos, name, monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", "4")
    rng = random.Random(name)
    times = sorted([*range(0, 28, 2), *(rng.uniform(0, 28) for _ in range(20))])
    with open_clip(videos / name, 160) as clip:
        expected = list(map(clip.frame_at, times))
        with FrameReaders(clip) as readers:
            parts = readers.parts(times)
            found = [frame for part in readers.read(parts, lambda own: own) for frame in part]
    assert len(parts) > 4 and found == expected


@pytest.mark.parametrize("name", ["closed.mp4", "damaged.mp4"])
def test_a_timeline_is_the_same_on_any_cores(videos, name, small_model, monkeypatch):
    model, found = sportlens.load(small_model), []
    for threads in "16":
        monkeypatch.setenv("SPORTLENS_THREADS", threads)
        found.append([astuple(each) for each in sportlens.timeline(videos / name, model)])
    assert found[0] == found[1]
    assert found[0][0][1:4] == (0, pytest.approx(7.4, abs=0.11), "soccer")
    # The last good frame goes on showing until the damage ends.
    assert found[0][1][2] == pytest.approx(16 if name == "damaged.mp4" else 12.6, abs=0.11)


@pytest.fixture
def backbone():
    return find_backbone(tiny_backbone("ResNetForImageClassification"))


@pytest.fixture
def files():
    """These are enough for processes. One is large, one is no image and one is missing."""
    paths = [f"é {number}.{('jpg', 'png')[number % 2]}" for number in range(LEAST_FOR_PROCESSES)]
    for number, path in enumerate(paths[:-1]):
        size = (2100, 2000) if number == 4 else (40 + number, 30)
        Image.effect_noise((40, 30), 60).resize(size).save(path)
    Path(paths[9]).write_text("no image")
    return paths


def shown(results):
    return [str(each) if isinstance(each, Exception) else each.tobytes() for each in results]


def test_processes_decode_as_threads_do_also_after_one_has_died(backbone, files):
    encoder = TorchEncoder(backbone, "cpu")
    expected = [shown(encoder.prepare_each([path]))[0] for path in files]
    idle = encoder._processes._idle
    assert not idle and "not an image" in expected[9] and "No such file" in expected[-1]
    assert shown(encoder.prepare_each(files)) == expected
    for process in (killed := list(idle)):
        process.kill()
    assert killed and shown(encoder.prepare_each(files)) == expected
    assert [own is None for own in encoder._processes.read(files[3:6])] == [False, True, False]
    alive = list(idle)
    del encoder
    assert all(process.returncode is not None for process in killed + alive)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_script_needs_no_main_guard_and_leaves_no_process(files, ending):
    Path("script.py").write_text(
        "from sportlens.media.image_processes import ImageProcesses\n"
        "readers = ImageProcesses((8, 8), 2)\n"
        f"print(readers.read({files[:2]!a})[1].shape[0], readers._idle[0].pid, flush=True)\n"
        "input()\n"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "script.py"], **pipes) as script:
        side, reader = map(int, script.stdout.readline().split())
        script.send_signal(ending)
        assert (side, script.stdout.read()) == (8, b"")
    until(lambda: not subprocess.getoutput(f"cat /proc/{reader}/cmdline 2>/dev/null"))


def test_half_precision_stays_near_and_gives_way_where_it_overflows(backbone, monkeypatch):
    exact, half = (TorchEncoder(backbone, "cpu", half=each) for each in (False, True))
    pixels = exact.prepare_all([draw("soccer", "new"), draw("tennis", "new")])
    expected = exact.encode(pixels)
    gap = np.linalg.norm(half.encode(pixels) - expected) / np.linalg.norm(expected)
    assert 0 < gap < 0.03 and half.name != exact.name
    forward = Network.forward

    def overflowing(own, batch):
        return forward(own, batch) * (np.inf if torch.is_autocast_enabled("cpu") else 1)

    monkeypatch.setattr(Network, "forward", overflowing)
    np.testing.assert_array_equal(half.encode(pixels), expected)


def test_a_batch_that_does_not_fit_is_halved(backbone, monkeypatch):
    encoder, sizes, forward, most = TorchEncoder(backbone, "cpu"), [], Network.forward, 3
    pixels = encoder.prepare_all([draw("soccer", str(number)) for number in range(7)])
    expected = encoder.encode(pixels)

    def limited(own, batch):
        sizes.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return forward(own, batch)

    monkeypatch.setattr(Network, "forward", limited)
    np.testing.assert_allclose(encoder.encode(pixels), expected, atol=1e-4)
    assert sizes == [7, 3, 3, 1]
    most = 0
    with pytest.raises(sportlens.ModelError, match="ran out of memory"):
        encoder.encode(pixels)


def test_the_head_answers_a_row_of_a_batch_as_it_does_alone(small_model):
    features = np.random.default_rng(0).normal(size=(16, 768)).astype(np.float32)
    for model in (sportlens.load(small_model), sportlens.zero_shot()):
        alone = [model.parts.head.scores(row[None])[0] for row in features]
        assert np.array_equal(model.parts.head.scores(features), alone)


def test_naming_a_sport_loads_no_slow_library_that_it_does_not_need():
    write_video("a.mp4", [draw("soccer", 0)] * 5)
    sportlens.zero_shot().predict("a.mp4")  # This builds the graphs, which does need some.
    for command in ("predict", "timeline"):
        arguments = [sys.executable, "-X", "importtime", "-m", "sportlens", command, "a.mp4"]
        lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in lines.splitlines()}
        assert loaded & {"numpy", "cv2", "matplotlib", "ml_dtypes", "scipy", "torch"} == {"numpy"}
