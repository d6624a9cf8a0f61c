"""Recordings as they come from broadcasts, cameras and failing disks."""

import shutil
from io import BytesIO
from itertools import groupby
from pathlib import Path

import av
import numpy as np
import pytest
from conftest import needs
from drawn import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rig import ffmpeg
from synthetic import draw

from sportlens import Segment, UnreadableError
from sportlens.media.clips import open_clip
from sportlens.media.cutting import cut
from sportlens.media.pictures import PictureMaker
from sportlens.media.video import open_video
from sportlens.outputs import writers

COLOURS = ("red", "lime", "blue")
H264 = "-c:v libx264 -preset veryfast -g 25 -sc_threshold 0 -pix_fmt yuv420p"
HEVC = "-c:v libx265 -preset ultrafast -g 25 -x265-params log-level=none"
MPEG2 = "-c:v mpeg2video -g 12 -bf 2 -q:v 4"
THREE = [("red", 0), ("lime", 4), ("blue", 8)]


@pytest.fixture(autouse=True)
def _program():
    needs("ffmpeg", shutil.which("ffmpeg"))


def record(name, colours=COLOURS, options=H264, seconds=4, size="96x64", rate=25, tone=0, more=""):
    """Each colour for some seconds, under a little noise so that the frames take some bytes."""
    pieces = "".join(f"color={c}:{size}:{rate}:{seconds}[{c}];" for c in colours)
    joined = "".join(f"[{c}]" for c in colours) + f"concat={len(colours)},noise=c0s=12:c0f=t"
    sound = ["-f", "lavfi", "-i", f"sine={tone}:d={seconds * len(colours)}"] if tone else []
    ffmpeg("-f", "lavfi", "-i", pieces + joined + more, *sound, *options.split(), "-y", name)
    return Path(name)


def join(name, *parts):
    Path(name).write_bytes(b"".join(part.read_bytes() for part in parts))
    return Path(name)


def colour(image):
    mean = np.asarray(image).mean(axis=(0, 1))
    return COLOURS[mean.argmax()] if np.ptp(mean) > 100 else "grey"


def check(path, expected, length_s, within=0.1):
    """Check when the colours change, played and sought, and give the damaged stretches."""
    with open_video(Path(path)) as video:
        video.find_damage()
        assert video.duration_s == pytest.approx(length_s, abs=within)
        times = np.arange(0.02, video.duration_s, 0.04).tolist()
        played = [(colour(f.image), f.time_s) for f in video.frames_at(times)]
        changes = [(name, next(rows)[1]) for name, rows in groupby(played, lambda row: row[0])]
        assert changes == [(name, pytest.approx(at, abs=within)) for name, at in expected]
        for row in np.random.default_rng(0).permutation(len(times))[:20]:
            frame = video.frame_at(times[row])
            assert (colour(frame.image), frame.time_s) == pytest.approx(played[row], abs=1e-4)
        return video.damage.stretches


def tone_at(path, time_s):
    with av.open(str(path)) as container:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    piece = sound[round(time_s * 48_000) :][:4800]
    return 10 * int(np.abs(np.fft.rfft(piece)).argmax()) if np.abs(piece).max() > 0.01 else 0


def offset(seconds):
    return f"{H264} -output_ts_offset {seconds}"


JOINS = {
    "restarts.ts": [H264] * 3,
    "restarts.m2ts": [H264] * 3,
    "restarts.vob": [MPEG2] * 3,
    "restarts.mpg": [MPEG2] * 3,
    "jumps on.ts": [H264, offset(3600), offset(3630)],
    "jumps back.ts": [offset(3600), offset(100), offset(101)],
    "spliced.ts": [H264, offset(5000), offset(4)],
    "steady.ts": [offset(1), offset(5), offset(9)],
    "wraps.ts": [offset(2**33 / 90_000 - 3), H264, H264],
    "other ids.ts": [f"{H264} -mpegts_start_pid {pid}" for pid in (256, 700, 900)],
    "spliced with another id.ts": [H264, f"{H264} -mpegts_start_pid 700", H264],
    "other codecs.ts": [MPEG2, H264, MPEG2],
    "other sizes.ts": [H264, f"{H264} -s 160x90 -r 50", H264],
    "whole files.mkv": [H264] * 3,
    "live.mkv": [f"{H264} -live 1"] * 3,
    "whole files.mp4": [H264, f"{H264} -s 160x90", H264],
    "fragments.mp4": [f"{H264} -movflags frag_keyframe+empty_moov -bf 0"] * 3,
    "whole files.flv": [f"{H264} -bf 0"] * 3,
    "whole files.ogv": ["-c:v libtheora -q:v 7"] * 3,
    "hevc.ts": [HEVC] * 3,
}


@pytest.mark.parametrize("tone", [0, 500])
@pytest.mark.parametrize("name", JOINS)
def test_the_clock_runs_on_through_joins(name, tone):
    parts = [
        record(f"{n}{Path(name).suffix}", [COLOURS[n]], options, tone=tone * (n + 1))
        for n, options in enumerate(JOINS[name])
    ]
    assert not check(join(name, *parts), THREE, 12, within=0.15)
    if tone:
        cut(Path(name), 3, 9, Path("cut.mp4"))
        check("cut.mp4", [("red", 0), ("lime", 1), ("blue", 5)], 6)
        assert [tone_at("cut.mp4", t) for t in (0.5, 1.5, 4.5, 5.5)] == [500, 1000, 1000, 1500]
    with open_video(Path(name).read_bytes()) as video:
        assert video.frame_times() == sorted(video.frame_times())
        assert colour(video.frame_at(9).image) == "blue"


def test_the_first_picture_after_a_change_of_codec_is_kept():
    """A plain picture is so small that FFmpeg's parser for the old codec swallows it."""
    first = record("0.ts", ["red"], MPEG2, seconds=12)
    ffmpeg("-f", "lavfi", "-i", "color=blue:96x64:25:4", *H264.split(), "1.ts")
    assert not check(join("a.ts", first, Path("1.ts")), [("red", 0), ("blue", 12)], 16)


def test_a_long_wait_for_a_picture_is_kept_while_the_sound_runs_on():
    options = f"{H264} -bf 0 -tune zerolatency -fps_mode vfr"
    record("a.ts", seconds=8, tone=500, options=options, more=",select='not(between(t,2,15.99))'")
    check("a.ts", [("red", 0), ("blue", 16)], 24)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mpeg4.ts", "-c:v mpeg4 -g 100 -sc_threshold 1000000000 -q:v 3"),
        ("open groups.ts", f"{H264} -x264-params open-gop=1"),
        ("no key frames.ts", f"{H264} -x264-params intra-refresh=1"),
        ("a.h264", H264),
        ("slow.264", f"{H264} -vf fps=10"),
        (
            "a.hevc",
            f"{HEVC}:open-gop=0",
        ),
        ("a.m2v", "-c:v mpeg2video -q:v 4"),
        ("a.avi", "-c:v mpeg4 -q:v 4"),
        ("a.wmv", "-q:v 4"),
        ("a.mxf", f"{MPEG2} -s 720x576"),
    ],
)
def test_seeking_agrees_with_playing(name, options):
    assert not check(record(name, options=options), THREE, 12, within=0.15)


def test_a_capture_that_starts_between_key_frames():
    whole = record("whole.ts").read_bytes()
    Path("a.ts").write_bytes(whole[len(whole) // 24 + 77 : -999])
    with open_video(Path("a.ts")) as video:
        video.find_damage()
        assert [colour(video.frame_at(t).image) for t in (0, 5, 11)] == list(COLOURS)
        assert video.duration_s == pytest.approx(11.5, abs=0.4)
        assert not video.damage.stretches


def test_empty_packets_repeat_a_frame():
    ffmpeg("-f", "lavfi", "-i", "color=red:64x48:25:4", "-c:v", "libtheora", "a.ogv")
    assert not check("a.ogv", [("red", 0)], 4, within=0.5)


@pytest.mark.parametrize("filler", ["zeros", "noise"])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv", "a.mov"])
def test_a_damaged_spot_is_skipped_and_reported(name, filler, caplog):
    content = bytearray(record(name, tone=500).read_bytes())
    place = int(0.42 * len(content))
    content[place : place + 4096] = (
        bytes(4096) if filler == "zeros" else np.random.default_rng(0).bytes(4096)
    )
    Path(name).write_bytes(content)
    with open_clip(name, 64, warn=True) as clip:
        assert [colour(clip.frame_at(t).image) for t in (1, 3.5, 7.7, 9, 11.9)] == [
            "red",
            "red",
            "lime",
            "blue",
            "blue",
        ]
    assert f"{name}: it is damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-movflags frag_keyframe+empty_moov"),
        ("b.mp4", "-movflags faststart"),
        ("a.mkv", ""),
        ("a.flv", ""),
        ("a.avi", ""),
    ],
)
@pytest.mark.parametrize("tone", [0, 500])
def test_a_file_that_is_cut_off_gives_what_is_there(name, options, tone, caplog):
    content = record(name, options=f"{H264} {options}", tone=tone).read_bytes()
    Path(name).write_bytes(content[: int(0.55 * len(content))])
    with open_clip(name, 64, warn=True) as clip:
        assert clip.end_s == pytest.approx(6.5, abs=1)
        assert [colour(frame) for frame in clip.frames(2)] == ["red", "lime"]
        assert colour(clip.frame_at(clip.end_s).image) == "lime"
    assert f"{name}: it is cut off" in caplog.text


def test_uneven_timing_and_longer_sound_are_no_damage(caplog):
    for name in ("a.mp4", "a.mkv", "a.ts", "a.flv"):
        more = ",select='not(between(t,2,3))*lt(t,9)'"
        record(name, options=f"{H264} -fps_mode vfr", tone=500, more=more)
        with open_clip(name, 64, warn=True) as clip:
            list(clip.frames(20))
    assert not caplog.text


def test_a_file_with_nothing_that_decodes_is_refused():
    content = bytearray(record("a.mp4", options=f"{H264} -movflags faststart").read_bytes())
    start = content.index(b"mdat") + 4
    Path("a.mp4").write_bytes(content[:start] + bytes(len(content) - start))
    with pytest.raises(UnreadableError, match=r"a\.mp4: not a video"), open_clip("a.mp4", 64) as c:
        c.frame_at(1)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("default", ["0", "1"])
def test_a_still_as_the_first_track_is_passed_over(name, default):
    record("play.mp4")
    ffmpeg("-f", "lavfi", "-i", "color=gray:320x240", "-frames:v", 1, "still.jpg")
    inputs = ["-i", "still.jpg", "-i", "play.mp4", "-map", 0, "-map", 1, "-c", "copy"]
    ffmpeg(*inputs, f"-disposition:v:{default}", "default", name)
    check(name, THREE, 12)


def test_the_default_track_is_taken():
    record("other.mp4", ["blue"], seconds=12, size="160x90")
    inputs = ["-i", "other.mp4", "-i", record("play.mp4"), "-map", 0, "-map", 1, "-c", "copy"]
    ffmpeg(*inputs, "-disposition:v:0", 0, "-disposition:v:1", "default", "a.mkv")
    check("a.mkv", THREE, 12)


def test_a_programme_with_no_packets_is_passed_over():
    maps = "-map 0 -map 0 -c copy -program st=0 -program st=1 both.ts".split()
    ffmpeg("-i", record("play.mp4"), *maps)
    packets = np.fromfile("both.ts", np.uint8).reshape(-1, 188)
    packets[(packets[:, 1] % 32 != 1) | (packets[:, 2] != 0)].tofile("a.ts")  # drops id 256
    check("a.ts", THREE, 12)


def late_picture(name):
    inputs = ["-itsoffset", 4, "-i", record("play.mp4"), "-f", "lavfi", "-i", "sine=500:d=16"]
    ffmpeg(*inputs, "-c:v", "copy", "-c:a", "aac", name)
    return Path(name)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_the_clock_starts_with_the_sound_as_in_a_player(name):
    check(late_picture(name), [("red", 4), ("lime", 8), ("blue", 12)], 16)
    with open_clip(name, 64) as clip:
        assert [colour(frame) for frame in clip.frames(3)] == list(COLOURS)
    cut(Path(name), 2, 10, Path("cut.mp4"))
    check("cut.mp4", [("red", 0), ("lime", 6)], 8)
    assert tone_at("cut.mp4", 0.5) == 500


def hdr_frame(transfer, rgb):
    """An sRGB colour as HDR video holds it, by the formulas of ITU-R BT.2087 and BT.2100."""
    widen = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (np.array(widen) @ ((np.array(rgb) / 255 + 0.055) / 1.055) ** 2.4)
    if transfer == "smpte2084":
        y = (nits / 10_000) ** 0.1593018
        signal = ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375
    else:
        e = (nits / 1000) ** (1 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * e - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(e <= 1 / 12, np.sqrt(3 * e), high)
    np.tile((65535 * signal).astype("<u2"), (48, 64, 1)).tofile("frame.raw")
    tags = f"-colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer}"
    coding = f"-vf scale=out_color_matrix=bt2020 -pix_fmt yuv420p10le {tags} -y a.mp4"
    ffmpeg(*"-f rawvideo -pix_fmt rgb48le -s 64x48 -i frame.raw".split(), *coding.split())
    with open_video(Path("a.mp4")) as video:
        return np.asarray(video.frame_at(0).image)[20, 20].tolist()


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_looks_as_on_an_ordinary_screen(transfer):
    for rgb in ((200, 60, 40), (50, 140, 70), (128, 128, 128)):
        assert hdr_frame(transfer, rgb) == pytest.approx(rgb, abs=5)
    white, brighter = (hdr_frame(transfer, [level] * 3)[0] for level in (255, 400))
    assert 220 < white < brighter - 10  # highlights keep their detail


@given(st.integers(0, 17), st.integers(0, 18), st.integers(0, 12), st.integers(0, 2))
def test_no_colour_tag_stops_a_frame(matrix, transfer, primaries, levels):
    frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), (250, 0, 0), np.uint8))
    frame = frame.reformat(format="yuv420p")
    frame.colorspace, frame.color_trc = matrix, transfer
    frame.color_primaries, frame.color_range = primaries, levels
    assert colour(PictureMaker()(frame, 1, None)) == "red"


def comb(image):
    rows = np.asarray(image.convert("L"), int)
    return (np.abs(rows[2:-2:2] - rows[3:-1:2]) > 100).mean()


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("codec", [H264, MPEG2])
def test_interlaced_video_shows_no_comb(order, codec):
    bar = "color=black:320x240:50:1[a];color=white:20x240:50:1[b];[a][b]overlay=x=250*t"
    flags = ["-flags", "+ildct+ilme", "-top", int(order == "tff")]
    ffmpeg("-f", "lavfi", "-i", f"{bar},interlace={order}:0", *codec.split(), *flags, "a.ts")
    with av.open("a.ts") as container:
        assert comb(next(container.decode(video=0)).to_image()) > 0.01
    cut(Path("a.ts"), 0.2, 1, Path("cut.mp4"))
    for name in ("a.ts", "cut.mp4"):
        with open_video(Path(name)) as video:
            assert max(comb(f.image) for f in video.frames_at(video.frame_times())) < 0.001


@pytest.mark.parametrize("codec", [H264, MPEG2])
def test_the_shape_of_the_picture_follows_the_broadcast(codec):
    parts = [
        record(f"{n}.ts", [COLOURS[n]], f"{codec} -aspect {shape}", size="180x144")
        for n, shape in enumerate(["4:3", "16:9", "4:3"])
    ]
    Path("list").write_text("".join(f"file {part}\n" for part in parts))
    ffmpeg("-f", "concat", "-i", "list", "-c", "copy", "steady.ts")
    for path in (Path("steady.ts"), join("joined.ts", *parts)):
        with open_video(path) as video:
            assert [video.frame_at(t).image.width for t in (6, 2, 6, 10)] == [256, 192, 256, 192]
        cut(path, 3, 5, Path(f"{path}.mp4"))
        with open_video(Path(f"{path}.mp4")) as video:
            assert np.asarray(video.frame_at(1.5).image)[4].max() < 30  # bars, and no stretching


def test_one_frame_of_a_long_recording_decodes_few(monkeypatch):
    from sportlens.media import decoding

    part, made = record("part.ts", seconds=10), []
    decoded = decoding.Decoded
    monkeypatch.setattr(decoding, "Decoded", lambda *x: made.append(x) or decoded(*x))
    with open_video(join("a.ts", *[part] * 10)) as video:
        assert colour(video.frame_at(285.5).image) == "lime"
    assert len(made) < 30


PAUSE_JUST_AFTER = """async () => {
  const video = document.querySelector("video");
  video.pause();
  while (video.seeking || video.readyState < 2) await new Promise(go => setTimeout(go, 20));
  video.currentTime += 0.2;
  await new Promise(go => video.onseeked = go);
}"""


@pytest.mark.parametrize("name", ["late.mkv", "late.mp4", "shifted.mkv", "shifted.mp4"])
def test_a_click_on_the_page_shows_the_segments_own_frames(name, page):
    record(name, options=offset(2), tone=500) if "shifted" in name else late_picture(name)
    with open_video(Path(name)) as video:
        starts = [video.start_s + 4 * n for n in range(3)]
        assert [colour(video.frame_at(start + 0.1).image) for start in starts] == list(COLOURS)
    segments = [Segment(name, a, a + 4, c, 1) for a, c in zip(starts, COLOURS, strict=True)]
    Path("t.html").write_text(writers.page({name: segments}, Path()))
    page.goto(Path("t.html").resolve().as_uri())
    page.wait_for_function("() => document.querySelector('video').readyState > 0")
    for wanted in ("lime", "blue", "red"):
        page.locator(".track button", has_text=wanted).click()
        page.evaluate(PAUSE_JUST_AFTER)
        page.locator(".list .now", has_text=wanted).wait_for(timeout=5000)
        assert (
            colour(Image.open(BytesIO(page.locator("video").screenshot())).convert("RGB")) == wanted
        )


def test_a_timeline_runs_through_joins_and_marks_long_damage(run, small_model):
    for sport in ("soccer", "tennis"):
        write_video(f"{sport}.ts", [draw(sport, "train 0").resize((320, 180))] * 100)
    join("a.ts", Path("soccer.ts"), Path("tennis.ts"), Path("soccer.ts"))
    ffmpeg("-i", "a.ts", "-c", "copy", "a.mp4")
    with av.open("a.mp4") as container:
        keys = [packet.pos for packet in container.demux() if packet.is_keyframe]
    with Path("a.mp4").open("r+b") as file:  # there is a key frame every 4 s
        file.seek(keys[11])
        file.write(bytes(keys[14] - keys[11]))
    result = run("timeline", "a.ts", "a.mp4", "-m", small_model, "--format=jsonl")
    start = [(0, 20, "soccer"), (20, 40, "tennis")]
    damaged = [(40, 43, "soccer"), (43, 56, None), (56, 60, "soccer")]
    found = [(round(r["start_s"]), round(r["end_s"]), r["label"]) for r in result.rows]
    assert found == [*start, (40, 60, "soccer"), *start, *damaged]
    assert (result.status, "a.mp4: it is damaged from 43." in result.err) == (0, True)
