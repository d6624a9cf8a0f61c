"""Decoding and sampling clips."""

import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from synthetic import draw

from sportlens import Span, UnreadableError
from sportlens.media.clips import is_video, open_clip
from sportlens.media.images import picture_box
from sportlens.media.video import open_video


def counting(count, size=(64, 48)):
    """Each frame's grey level is twice its number."""
    return [Image.new("L", size, 2 * index) for index in range(count)]


def numbers(source, count):
    with open_clip(source, 64) as clip:
        return [round(np.mean(frame) / 2) for frame in clip.frames(count)]


def write_timed(path, times_ms, codec="libx264", pixels="yuv420p", aspect=None):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, {"crf": "8", "x265-params": "log-level=none"})
        stream.width, stream.height, stream.pix_fmt = 64, 48, pixels
        stream.codec_context.time_base = Fraction(1, 1000)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for picture, time in zip(counting(len(times_ms)), times_ms, strict=True):
            frame = av.VideoFrame.from_image(picture.convert("RGB"))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv"])
def test_frames_are_evenly_spread_over_a_clip_or_a_span(name):
    write_video(name, counting(100), rate=5)
    assert numbers(name, 4) == pytest.approx([12, 37, 62, 87], abs=1)
    assert numbers(Span(name, 14, 16), 2) == pytest.approx([72, 77], abs=1)
    assert numbers(Span(name, 18), 1) == pytest.approx([95], abs=1)
    assert numbers(Path(name).read_bytes(), 4) == numbers(name, 4)


def test_an_uneven_rate_and_a_late_start_are_sampled_by_time():
    write_timed("a.mp4", [9000 + 10 * i for i in range(50)] + [9500 + 500 * i for i in range(8)])
    assert numbers("a.mp4", 4) == pytest.approx([50, 52, 54, 56], abs=1)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_short_clip_repeats_its_frames(count):
    write_video("a.mp4", counting(40)[::10][:count])
    assert numbers("a.mp4", 6) == pytest.approx(np.repeat([0, 10, 20][:count], 6 // count), abs=1)


def test_ten_bits_and_pixels_that_are_not_square():
    write_timed("a.mp4", range(0, 2000, 40), "libx265", "yuv420p10le", Fraction(3, 2))
    with open_clip("a.mp4", 200) as clip:
        [frame] = clip.frames(1)
    assert (frame.size, np.mean(frame)) == ((96, 48), pytest.approx(50, abs=3))


def test_a_header_that_overstates_the_length_is_not_believed():
    write_video("a.avi", counting(20), rate=5)
    content = bytearray(Path("a.avi").read_bytes())
    place = content.index(b"strh") + 40
    content[place : place + 4] = (2000).to_bytes(4, "little")
    Path("a.avi").write_bytes(content)
    assert numbers("a.avi", 2) == pytest.approx([5, 15], abs=1)


@given(st.integers(1, 60), st.integers(1, 14))
def test_pairs_are_in_order_and_show_movement_whenever_they_can(length, count):
    with open_clip(np.zeros((length, 4, 4, 3), np.uint8), 64) as clip:
        times = np.array([[a.time_s, b.time_s] for a, b in clip.pairs(count, 0.08)])
    assert len(times) == count and (np.diff(times, axis=0) >= 0).all()
    assert (times[:, 1] > times[:, 0]).all() == (length > 1)
    assert np.diff(times).max() <= 0.081


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 1), (5, 6), (1, 9), (float("nan"), 1)])
def test_a_span_outside_its_video_is_refused(start, end):
    write_video("a.mp4", counting(20), rate=5)
    with pytest.raises(UnreadableError, match=r"a\.mp4 \(.*not a span within the video's 4\.00 s"):
        numbers(Span("a.mp4", start, end), 2)


def test_a_file_that_was_cut_short_says_so():
    write_video("a.mp4", [draw("tennis", index) for index in range(30)])
    with av.open("a.mp4") as old, av.open("b.mp4", "w", options={"movflags": "faststart"}) as new:
        stream = new.add_stream_from_template(old.streams[0])
        for packet in old.demux():
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    for name in ("a.mp4", "b.mp4"):
        Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    with pytest.raises(UnreadableError, match=r"a\.mp4: .*its index is missing"):
        numbers("a.mp4", 4)
    assert len(numbers("b.mp4", 4)) == 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_damage_gives_frames_or_a_named_error(name):
    write_video(name, counting(30))
    whole, rng, failures = Path(name).read_bytes(), random.Random(0), []
    for _ in range(40):
        content = bytearray(whole[: rng.choice([len(whole), rng.randrange(len(whole))])])
        for _ in range(20 if content else 0):
            content[rng.randrange(len(content))] = rng.randrange(256)
        Path(name).write_bytes(content)
        try:
            assert len(numbers(name, 4)) == 4
        except UnreadableError as error:
            failures.append(error.path)
    assert set(failures) == {name}


def test_images_and_clips_are_told_apart_by_content():
    draw("tennis", 0).save("a.mp4", "JPEG")
    write_video("b.mp4", counting(2))
    Path("b.mp4").rename("b.jpg")
    assert (is_video("a.mp4"), is_video("b.jpg"), is_video("absent.mp4")) == (False, True, False)
    with pytest.raises(UnreadableError, match="it is an image"):
        numbers("a.mp4", 1)


def test_black_bars_are_found_and_a_dark_picture_is_kept():
    picture = draw("soccer", 0)
    assert picture_box([ImageOps.expand(picture, (0, 40))]) == (0, 40, 480, 310)
    assert picture_box([ImageOps.expand(picture, (60, 0))]) == (60, 0, 540, 270)
    assert picture_box([ImageOps.expand(picture.resize((20, 20)), 90)]) == (0, 0, 200, 200)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory as Linux counts it")
def test_a_long_fast_video_needs_no_more_memory_than_a_short_one():
    with av.open("short.mkv", "w") as container:
        stream = container.add_stream("libx264", 120, {"preset": "ultrafast", "g": "30"})
        stream.width, stream.height = 1920, 1080
        packets = [p for _ in range(30) for p in stream.encode(av.VideoFrame(1920, 1080))]
        container.mux(packets + stream.encode())
    with av.open("short.mkv") as short, av.open("long.mkv", "w") as long:
        stream = long.add_stream_from_template(short.streams[0])
        packets = [(bytes(p), p.is_keyframe) for p in short.demux() if p.size]
        for index, (content, is_key) in enumerate(packets * 60):
            packet = av.Packet(content)
            packet.stream, packet.is_keyframe, packet.time_base = stream, is_key, Fraction(1, 120)
            packet.pts = packet.dts = index
            long.mux(packet)
    script = (
        "import sys; from sportlens.media.clips import open_clip\n"
        "with open_clip(sys.argv[1], 256) as clip: frames = list(clip.frames(32))\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    short, long = (
        int(subprocess.check_output([sys.executable, "-c", script, name]))
        for name in ("short.mkv", "long.mkv")
    )
    assert long < 1.2 * short


def test_real_edit_lists_and_uneven_timing(shared):
    counts = {}
    for path in (shared / "decoders").glob("*/*.mp4"):
        with open_video(path) as video:
            counts[path.stem] = len(video.frame_times()) - 1
        assert len(numbers(path, 32)) == 32
    assert counts == {
        "sample_edit_list": 77,
        "sample_android_slow_motion": 7,
        "sample_edit_list_only_preroll_sync_sample": 16,
        "nasa_13013_rotated": 17,
        "test_non_zero_start": 12,
        "testsrc2_hdr": 60,
    }
