"""The rate, shape, colours and sound of reels, of `--cut` clips and of the pages' pieces."""

import base64
import shutil
import struct
import subprocess
from contextlib import closing
from fractions import Fraction
from io import BytesIO
from itertools import groupby
from pathlib import Path

import av
import numpy as np
import pytest
from conftest import needs
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from rig import ffmpeg

import sportlens
from sportlens import Segment, UnreadableError
from sportlens.media.cutting import cut, writing_mp4
from sportlens.media.encoding import VideoFormat
from sportlens.media.playback import Playback
from sportlens.media.sound import SOUND_RATE, mix
from sportlens.media.video import open_video

RED = (200, 60, 40)
TONES = (300, 500, 700, 1100, 1300, 1700, 1900, 2300)


@pytest.fixture(autouse=True)
def _program():
    needs("ffmpeg", shutil.which("ffmpeg"))


def lavfi(*graphs):
    return [part for graph in graphs for part in ("-f", "lavfi", "-i", graph)]


def numbered(name, rate=30, seconds=4, more="", options="", sounds=()):
    """Each frame shows its number, as twelve stripes that are dark or light."""
    stripes = "geq=lum='40+170*mod(floor(N/pow(2,floor(X/8))),2)':cb=128:cr=128"
    picture = f"color=black:96x16:r={rate}:d={seconds},{stripes}{more}"
    maps = [part for n in range(len(sounds) + 1) for part in ("-map", n)]
    ffmpeg(*lavfi(picture, *sounds), *maps, "-g", 25, *options.split(), name)
    return name


def number_of(image):
    stripes = np.asarray(image.convert("L"))[8, 4::8]
    return int((stripes > 128) @ 2 ** np.arange(12))


def frames_of(path):
    """Give the rate, which must be constant, and each frame's number."""
    with av.open(str(path)) as container:
        track, frames = container.streams.video[0], list(container.decode(video=0))
        rate = track.average_rate
        assert [f.pts * f.time_base * rate for f in frames] == list(range(len(frames)))
        assert track.duration * track.time_base * rate == len(frames) and track.base_rate == rate
        return rate, [number_of(frame.to_image()) for frame in frames]


def reel(*spans):
    Path("reel.mp4").unlink(missing_ok=True)
    sportlens.write_reel([Segment(*span, "x", 1) for span in spans], "reel.mp4")
    return "reel.mp4"


def each_output(name, end_s=1):
    """Write a video's start as a reel, a clip and a piece."""
    cut(Path(name), 0, end_s, Path("clip.mp4"))
    with closing(Playback()) as playback:
        Path("piece.mp4").write_bytes(playback.piece(Path(name), 0))
    return reel((name, 0, end_s)), "clip.mp4", "piece.mp4"


def samples_of(path):
    with av.open(str(path)) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)


def tones_in(samples, time_s=0.3):
    """Give the tones that are at least a quarter as loud as FFmpeg's sine, to the nearest 10 Hz."""
    piece = samples[round(time_s * SOUND_RATE) :][: SOUND_RATE // 10]
    return (10 * np.flatnonzero(np.abs(np.fft.rfft(piece)) / len(piece) * 2 > 1 / 32)).tolist()


@pytest.mark.parametrize(
    ("name", "rate"),
    [("a.mp4", "30"), ("a.mkv", "60000/1001"), ("a.ts", "25"), ("a.mov", "120"), ("a.avi", "25/2")],
)
def test_passages_that_start_between_frames_give_each_frame_once_at_a_constant_rate(name, rate):
    numbered(name, rate, options="-q:v 2")
    spans = [(name, 0.013 + 0.5507 * n, 0.33 + 0.5507 * n) for n in range(7)]
    found, numbers = frames_of(reel(*spans))
    assert found == Fraction(rate) and len(numbers) == pytest.approx(7 * 0.317 * found, abs=0.51)
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    assert [run[0] for run in runs] == [int((start_s + 0.001) * found) for _, start_s, _ in spans]
    assert all(run[-1] < span[2] * found for run, span in zip(runs, spans, strict=True))
    cut(Path(name), *spans[0][1:], Path("clip.mp4"))
    assert frames_of("clip.mp4") == (found, runs[0])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_uneven_time_stamps_neither_repeat_nor_drop_frames(name):
    jitter = ",settb=1/90000,setpts='(N+0.2*sin(N*N))/30/TB'"
    numbered(name, more=jitter, options="-fps_mode vfr -enc_time_base 1:90000")
    rate, numbers = frames_of(reel((name, 0, 3)))
    assert (float(rate), numbers) == (pytest.approx(30, abs=0.04), list(range(90)))


def test_dropped_frames_are_filled_and_other_rates_keep_their_speed():
    numbered("gaps.mp4", more=",select='not(between(n,10,19))'", options="-fps_mode vfr")
    fast, slow = numbered("fast.mp4", 60), numbered("slow.mp4", 15)
    rate, numbers = frames_of(reel((fast, 0, 0.2), ("gaps.mp4", 0, 1), (slow, 0, 0.2)))
    with_gap = [*range(10), *[9] * 10, *range(20, 30)]
    assert (rate, numbers) == (30, [0, 2, 4, 6, 8, 10, *with_gap, 0, 0, 1, 1, 2, 2])


def test_a_clip_has_the_rate_of_its_own_part_of_a_broadcast():
    parts = (Path(numbered(f"{rate}.ts", rate, 2, options="-q:v 2")) for rate in (25, 50))
    Path("a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    cut(Path("a.ts"), 2.5, 3, Path("clip.mp4"))
    assert frames_of("clip.mp4") == (50, list(range(25, 50)))


def test_a_clip_ends_with_its_video():
    cut(Path(numbered("a.mp4", seconds=1)), 0.9, 60, Path("clip.mp4"))
    assert frames_of("clip.mp4") == (30, [27, 28, 29])
    with pytest.raises(UnreadableError, match=r"a\.mp4: it ends at 1\.0 s"):
        cut(Path("a.mp4"), 2, 3, Path("late.mp4"))


def test_a_reel_has_the_shape_of_most_of_its_footage():
    def size_of(*spans):
        with open_video(Path(reel(*spans))) as video:
            return video.frame_at(0).image.size

    for name, size in {"wide": "64x36", "large": "128x72", "tall": "108x192"}.items():
        ffmpeg(*lavfi(f"color=red:{size}:r=10:d=3"), f"{name}.mp4")
    ffmpeg("-i", "wide.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", "turned.mp4")
    assert size_of(("turned.mp4", 0, 1), ("wide.mp4", 0, 3)) == (64, 36)
    assert size_of(("wide.mp4", 0, 1), ("turned.mp4", 0, 3)) == (36, 64)
    assert size_of(("tall.mp4", 0, 3), ("wide.mp4", 0, 3), ("large.mp4", 0, 1)) == (128, 72)
    assert size_of(("wide.mp4", 2, 99), ("tall.mp4", 0, 2)) == (108, 192)
    assert size_of(("wide.mp4", 0, 1), ("tall.mp4", 0, 1)) == (64, 36)
    Image.new("RGB", (30, 40)).save("a.png")
    assert size_of(("a.png", 0, 0.1)) == (1080, 1440)
    assert size_of(("a.png", 0, 3), ("wide.mp4", 0, 1)) == (64, 36)


def in_ffmpeg(path):
    command = f"ffmpeg -v error -i {path} -frames:v 1 -f image2pipe -c:v ppm -pix_fmt rgb24 -"
    picture = Image.open(BytesIO(subprocess.check_output(command.split())))
    return picture.getpixel((picture.width // 2, picture.height // 2))


def in_chromium(page, path):
    content = base64.b64encode(Path(path).read_bytes()).decode()
    page.set_content(f'<video width="80" muted autoplay src="data:video/mp4;base64,{content}">')
    page.wait_for_function("() => document.querySelector('video').currentTime > 0")
    picture = Image.open(BytesIO(page.locator("video").screenshot())).convert("RGB")
    return picture.getpixel((picture.width // 2, picture.height // 2))


def coloured(name, size, matrix, options="", colour=RED):
    Image.new("RGB", size, colour).save("colour.png")
    scale = f"scale=out_color_matrix={matrix},format=yuv420p"
    coding = ["-vf", scale, "-preset", "ultrafast", *options.split()]
    ffmpeg("-loop", 1, "-r", 10, "-i", "colour.png", "-t", 0.3, *coding, name)
    return name


def tagged(matrix, primaries, transfer):
    return f"-colorspace {matrix} -color_primaries {primaries} -color_trc {transfer}"


def test_colours_are_true_in_ffmpeg_and_in_chromium(page):
    for name in (
        coloured("tagged.mp4", (1280, 720), "bt709", tagged("bt709", "bt709", "bt709")),
        coloured("untagged.mp4", (1280, 720), "bt709"),
        coloured("small.mp4", (64, 48), "bt601"),
    ):
        for output in each_output(name, 0.3):
            assert in_ffmpeg(output) == pytest.approx(RED, abs=4), (name, output)
            assert in_chromium(page, output) == pytest.approx(RED, abs=4), (name, output)


@pytest.mark.parametrize(
    ("size", "matrix", "options", "stored"),
    [
        ((720, 1280), "bt709", "", RED),
        ((1280, 544), "bt709", "", RED),
        ((720, 576), "bt601", "", RED),
        ((360, 640), "bt601", "", RED),
        ((1280, 720), "bt601", "-colorspace bt470bg", RED),
        ((1280, 720), "bt709", "-flags +ildct+ilme", RED),
        ((64, 48), "bt709", "-colorspace bt709", RED),
        ((64, 48), "bt709:out_range=pc", "-colorspace bt709 -color_range pc", RED),
        ((64, 48), "bt2020", "-colorspace bt2020nc", RED),
        # These are the same red in wider primaries.
        ((64, 48), "bt2020", tagged("bt2020nc", "bt2020", "bt2020-10"), (166, 80, 49)),
        ((64, 48), "bt709", tagged("bt709", "smpte432", "iec61966-2-1"), (185, 71, 50)),
    ],
)
def test_colour_tags_are_heeded_and_missing_ones_guessed(size, matrix, options, stored):
    coloured("a.mp4", size, matrix, options, stored)
    with open_video(Path("a.mp4"), 320) as video:
        assert video.frame_at(0).image.getpixel((9, 9)) == pytest.approx(RED, abs=4)
    assert in_ffmpeg(reel(("a.mp4", 0, 0.1))) == pytest.approx(RED, abs=6)


def test_a_photos_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    Image.new("RGB", (32, 18), RED[::-1]).save("a.png", icc_profile=swapped)
    Image.new("RGB", (32, 18), RED).save("damaged.png", icc_profile=profile[:99])
    for name in ("a.png", "damaged.png"):
        assert in_ffmpeg(reel((name, 0, 0.04))) == pytest.approx(RED, abs=4)


def sines(count):
    return [f"sine={tone}:r=48000:d=2" for tone in TONES[:count]]


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        ("a.mxf", 2, ""),
        ("a.mxf", 8, ""),
        ("a.mov", 4, "-c:a pcm_s24le"),
        ("a.mp4", 2, "-ac 2 -ar 44100"),
        ("a.mkv", 2, "-c:a:0 aac -c:a:1 flac"),
        ("a.ts", 2, ""),
    ],
)
def test_every_track_is_heard_on_both_sides(name, count, options):
    numbered(name, 25, 2, options=options, sounds=sines(count))
    for output in each_output(name):
        assert [tones_in(side) for side in samples_of(output)] == [list(TONES[:count])] * 2
    with closing(Playback()) as playback:
        assert not playback.about(Path(name)).is_plain


@pytest.mark.parametrize(
    ("layout", "codec", "left", "right"),
    [
        ("stereo", "aac", [0], [1]),
        ("quad", "pcm_s16le", [0, 2], [1, 3]),
        ("5.1", "pcm_s16le", [0, 2, 3, 4], [1, 2, 3, 5]),
        ("7.1", "flac", [0, 2, 3, 4, 6], [1, 2, 3, 5, 7]),
    ],
)
def test_every_channel_is_heard_on_its_own_side(layout, codec, left, right):
    waves = "|".join(f"sin({tone}*2*PI*t)/8" for tone in TONES[: max(right) + 1])
    numbered("a.mp4", seconds=1)
    sound = lavfi(f"aevalsrc={waves}:c={layout}:d=1")
    name = "a.mkv" if codec == "flac" else "a.mov"
    ffmpeg("-i", "a.mp4", *sound, "-c:v", "copy", "-c:a", codec, name)
    heard = [tones_in(side) for side in samples_of(reel((name, 0, 1)))]
    assert heard == [[TONES[n] for n in left], [TONES[n] for n in right]]


def test_one_microphone_among_silent_ones_stays_loud_and_many_do_not_clip():
    numbered("a.mxf", 25, 2, sounds=["anullsrc=r=48000:cl=mono:d=2"] * 7 + sines(1))
    assert np.abs(samples_of(reel(("a.mxf", 0, 1)))).max() > 0.08
    numbered("loud.mxf", 25, 2, sounds=["aevalsrc=0.9*sin(300*2*PI*t):s=48000:d=2"] * 4)
    side = samples_of(reel(("loud.mxf", 0, 1)))[0]
    assert tones_in(side) == [300] and np.abs(side[4800:40_000]).max() < 1.05


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", "-metadata:s:a:0 language=eng -metadata:s:a:1 language=deu"),
        ("a.mkv", "-disposition:a:1 visual_impaired"),
        ("a.ts", "-c:a:0 mp2 -c:a:1 ac3"),
        ("a.ts", "-map 0 -program st=0:st=1 -program st=3:st=2"),
    ],
)
def test_other_languages_and_programmes_are_not_mixed_in(name, options):
    numbered(name, 25, 2, options=options, sounds=sines(2))
    assert tones_in(samples_of(reel((name, 0, 1)))[0]) == [TONES[0]]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", "-ar 44100"), ("a.mov", "-c:a pcm_s16le"), ("a.mkv", "-c:a flac"), ("a.mxf", "")],
)
def test_a_spans_sound_lies_on_the_videos_clock(name, options):
    clicks = "aevalsrc='between(mod(t,1),0.5,0.501)':s=48000:d=7:n=24000"
    numbered(name, 25, 8, options=options, sounds=[clicks])
    with open_video(Path(name)) as video:
        mono = np.concatenate(list(video.sound(4.25, 9)), axis=1).mean(axis=0)
    assert len(mono) == 4.75 * SOUND_RATE
    loud = np.flatnonzero(mono > 0.5) / SOUND_RATE + 4.25
    assert loud[np.diff(loud, prepend=0) > 0.1] == pytest.approx([4.5, 5.5, 6.5], abs=0.001)


@given(st.lists(st.tuples(st.integers(-9000, 60_000), st.integers(1, 30_000)), max_size=6))
def test_pieces_are_added_where_they_lie(pieces):
    expected, sound = np.zeros((2, 120_000), np.float32), []
    for place, length in pieces:
        sound.append((place, np.tile(np.arange(length, dtype=np.float32), (2, 1))))
        expected[:, 10_000 + place :][:, :length] += sound[-1][1]
    blocks = list(mix(iter(sound), 100, 50_000))
    assert np.array_equal(np.concatenate(blocks, axis=1), expected[:, 10_100:60_000])


def test_each_picture_can_be_redrawn():
    file = BytesIO()
    with (
        open_video(Path(numbered("a.mp4"))) as video,
        writing_mp4(file, VideoFormat((96, 16), video.rate, has_sound=False)) as writer,
    ):
        writer.add(video, 1, 1.1, lambda frame: ImageOps.invert(frame.image).resize((192, 32)))
    Path("b.mp4").write_bytes(file.getvalue())
    assert frames_of("b.mp4") == (30, [4095 - 30, 4095 - 31, 4095 - 32])


def with_edits(edits):
    """Make 4 s whose tone rises each second. An edit is a length, a start or None, and a speed."""
    steps = "aevalsrc='sin(2*PI*t*400*(1+floor(t)))/4':s=48000:d=4"
    content = Path(numbered("whole.mov", sounds=[steps])).read_bytes()

    def rebuilt(boxes):
        while boxes:
            size, name = struct.unpack(">I4s", boxes[:8])
            body, boxes = boxes[8:size], boxes[size:]
            if name in (b"moov", b"trak", b"edts"):
                body = b"".join(rebuilt(body))
            elif name == b"elst":
                scale, lead = next(scales), int.from_bytes(body[12:16])
                body = struct.pack(">II", 0, len(edits))
                for length_s, start_s, speed in edits:
                    start = -1 if start_s is None else round(lead + start_s * scale)
                    body += struct.pack(">Iii", round(1000 * length_s), start, int(speed * 2**16))
            yield struct.pack(">I4s", len(body) + 8, name) + body

    scales = iter([15_360, 48_000])
    Path("a.mov").write_bytes(b"".join(rebuilt(content)))
    return Path("a.mov")


EDITS = {
    "slowed": [(1, 0, 1), (4, 1, 0.25), (1, 2, 1)],
    "all slow": [(2, 1, 0.5)],
    "quickened": [(1, 0, 2), (1, 3, 1)],
    "cut and reordered": [(1, 2.5, 1), (1, 0.5, 1), (1, 2.5, 1)],
    "frozen": [(1, 0, 1), (1, 1.5, 0), (1, 3, 1), (1, 2, 0)],
    "with a gap": [(1, 0, 1), (1, None, 1), (1, 2, 1)],
}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_list_is_played_as_a_player_would(kind, caplog):
    path, shown, heard = with_edits(EDITS[kind]), [], []
    for length_s, start_s, speed in EDITS[kind]:
        media_s = (start_s or 0) + speed * (np.arange(30 * length_s) + 0.1) / 30
        is_gap = start_s is None
        shown += shown[-1:] * len(media_s) if is_gap else (30 * media_s).astype(int).tolist()
        tones = [round(400 * (1 + int(time_s)) * speed) for time_s in media_s[6::30]]
        heard += [[] if is_gap or not speed else [tone] for tone in tones]
    with open_video(path) as video:
        video.find_damage()
        video.damage.report("a.mov")
        assert video.duration_s == pytest.approx(len(shown) / 30) and not caplog.text
        for step in (*range(len(shown)), *np.random.default_rng(0).permutation(len(shown))[:30]):
            assert number_of(video.frame_at((step + 0.1) / 30).image) == shown[step]
        times = video.frame_times()[:-1]
        assert [frame.time_s for frame in video.frames_at(times)] == pytest.approx(times)
    rate, numbers = frames_of(reel((str(path), 0, 99)))
    assert [numbers[int((step + 0.1) / 30 * rate)] for step in range(len(shown))] == pytest.approx(
        shown, abs=1 if kind == "quickened" else 0
    )
    side = samples_of("reel.mp4")[0]
    assert [tones_in(side, second + 0.2) for second in range(len(heard))] == heard
    with closing(Playback()) as playback:
        assert not playback.about(path).is_plain


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([(1, 2, -1)], "backwards"),
        ([(1, 9, 2)], "none of its frames"),
        ([(1, 0, 1)] * 2001, "2,000"),
    ],
)
def test_an_edit_list_that_cannot_be_played_is_named(edits, cause):
    with pytest.raises(UnreadableError, match=rf"a\.mov: .*edit list .*{cause}"):
        reel((str(with_edits(edits)), 0, 1))
