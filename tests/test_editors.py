"""Editors' files. OpenTimelineIO reads them back where it can."""

import re
import shutil
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import opentimelineio as otio
import pytest
from conftest import needs
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rig import ffmpeg

import sportlens
from sportlens import Segment, UsageError
from sportlens.media.timecodes import timecode_text
from sportlens.outputs.editors import edit_text


@pytest.fixture(autouse=True)
def _program():
    needs("ffmpeg", shutil.which("ffmpeg"))


def film(name, rate, timecode=None, seconds=2, size="32x18", channels=0):
    picture = ["-f", "lavfi", "-i", f"color=red:{size}:r={rate}:d={seconds}"]
    sound = ["-f", "lavfi", "-i", f"sine=d={seconds}", "-ac", channels] * bool(channels)
    ffmpeg(*picture, *sound, "-r", rate, *["-timecode", timecode] * bool(timecode), name)
    return name


def text_of(form, *spans):
    return edit_text([Segment(*span, "x", 1) for span in spans], form, None)


def events(text):
    return re.findall(r"(?m)^\d{3}  AX +\S+ +C +(\S+) (\S+) (\S+) (\S+)$", text)


def seconds(element, key):
    return Fraction(element.get(key).removesuffix("s"))


def fcpxml(*spans):
    return ElementTree.fromstring(text_of("fcpxml", *spans))


def change_timecode_track(name, *, first, flags=0, per_second):
    """Write what FFmpeg refuses to, but cameras do."""
    content = bytearray(Path(name).read_bytes())
    entry, table = content.rindex(b"stsd") + 12, content.rindex(b"stco")
    assert content[entry + 4 : entry + 8] == b"tmcd"
    place = int.from_bytes(content[table + 12 : table + 16])
    content[place : place + 4] = first.to_bytes(4)
    content[entry + 23], content[entry + 32] = flags, per_second
    Path(name).write_bytes(content)


@pytest.mark.parametrize(
    ("rate", "timecode", "origin", "expected"),
    [
        ("24000/1001", "01:00:00:00", 86_400, "01:00:01:06 01:00:02:13"),
        ("30000/1001", "00:00:58;20", 1760, "00:00:59;20 00:01:00;23"),
        ("30000/1001", "00:00:58:20", 1760, "00:00:59:20 00:01:00:21"),
        ("50", "10:00:00:40", 1_800_040, "10:00:01:20 10:00:02:01"),
    ],
)
def test_editors_get_exact_frames_from_the_sources_timecode(rate, timecode, origin, expected):
    name, fps = film("it's a & b.mov", rate, timecode, seconds=3, channels=1), Fraction(rate)
    segment = Segment(name, round(30 / fps * 1.0, 3), round(61 / fps * 1.0, 3), "a\n001 <b>", 1)
    for suffix in ("otio", "edl", "fcpxml"):
        sportlens.write_edit([segment, segment], f"cut.{suffix}")
    timeline = otio.adapters.read_from_file("cut.otio")
    assert [len(track) for track in timeline.tracks] == [2, 2]
    clip = timeline.find_clips()[0]
    assert clip.media_reference.target_url == Path(name).resolve().as_uri()
    span = clip.source_range
    assert (span.start_time.value, span.duration.value) == (origin + 30, 31)
    assert span.duration.rate == float(fps)
    text = Path("cut.edl").read_text()
    assert re.findall(r"(?m)^\d+ +AX +B +C +(\S+ \S+)", text) == [expected] * 2
    assert ("FCM: DROP" in text) == (";" in timecode) and name in text
    listed = otio.adapters.read_from_file("cut.edl", rate=float(fps)).find_clips()[0]
    assert (listed.source_range.start_time.value, listed.duration().value) == (origin + 30, 31)
    root = ElementTree.parse("cut.fcpxml")
    second = root.findall(".//asset-clip")[1]
    frames = [seconds(second, key) * fps for key in ("offset", "start", "duration")]
    assert frames == [31, origin + 30, 31]
    assert {seconds(each, "frameDuration") for each in root.iter("format")} == {1 / fps}
    assert len(otio.adapters.read_from_file("cut.fcpxml").find_clips()) == 2


@pytest.mark.parametrize("suffix", ["mov", "mkv"])
@pytest.mark.parametrize(
    ("rate", "timecode", "origin", "expected"),
    [
        ("100", "10:00:00:20", 3_600_020, ("10:00:00:30", "10:00:00:45")),
        ("120", "10:00:00:090", 4_320_090, ("10:00:00:100", "10:00:00:115")),
        ("120000/1001", "10:00:00:000", 4_320_000, ("10:00:00:010", "10:00:00:025")),
        ("240", "00:00:01:230", 470, ("00:00:02:000", "00:00:02:015")),
        ("15", "00:00:01:05", 20, ("00:00:02:00", "00:00:03:00")),
        ("30", "19:36:10;00", 2_114_982, ("19:36:10;10", "19:36:10;25")),
        ("60000/1001", "00:00:59;45", 3585, ("00:00:59;55", "00:01:00;14")),
    ],
)
def test_any_rate_is_stated_as_it_is(rate, timecode, origin, expected, suffix, caplog):
    name, fps = film(f"a.{suffix}", rate, timecode), Fraction(rate)
    span = name, round(float(10 / fps), 3), round(float(25 / fps), 3)
    [clip] = otio.adapters.read_from_string(text_of("otio", span)).find_clips()
    start, whole = clip.source_range.start_time, clip.available_range()
    assert (start.value, start.rate, clip.duration().value) == (origin + 10, float(fps), 15)
    assert (whole.start_time.value, whole.duration.value) == (origin, round(2 * fps))
    assert events(text_of("edl", span))[0][:2] == expected
    root = fcpxml(span)
    asset = root.find(".//asset")
    assert seconds(root.find(f".//format[@id='{asset.get('format')}']"), "frameDuration") == 1 / fps
    assert seconds(asset, "start") * fps == origin
    assert seconds(root.find(".//asset-clip"), "start") * fps == origin + 10
    assert not caplog.text


@pytest.mark.parametrize(
    ("rate", "track", "expected"),
    [
        ("24", {"first": 86_412, "flags": 1, "per_second": 24}, "01:00:00:12"),
        ("60", {"first": 108_012, "per_second": 30}, "01:00:00:24"),
        ("30000/1001", {"first": 108_012, "per_second": 29}, "01:00:00:12"),
    ],
)
def test_odd_timecode_tracks_of_cameras_are_read(rate, track, expected):
    change_timecode_track(film("a.mov", rate, "00:00:00:00"), **track)
    assert events(text_of("edl", ("a.mov", 0, 1)))[0][0] == expected


@given(st.sampled_from([30, 60]), st.integers(0, 2_589_407), st.booleans())
def test_timecodes_agree_with_opentimelineio(per_second, frames, drops):
    rate = Fraction(1000 * per_second, 1001)
    text = timecode_text(frames, rate, drops_frames=drops)
    assert otio.opentime.from_timecode(text, float(rate)).value == frames


def test_a_photo_is_a_video_element_with_no_rate():
    Image.new("RGB", (30, 40)).save("a.jpg")
    root = fcpxml(("a.jpg", 0, 3), (film("b.mp4", "30000/1001"), 0, 1))
    photo, clip = root.find(".//spine")
    assert (photo.tag, clip.tag) == ("video", "asset-clip")
    asset = root.find(f".//asset[@id='{photo.get('ref')}']")
    own = root.find(f".//format[@id='{asset.get('format')}']")
    assert (asset.get("duration"), own.get("frameDuration"), own.get("width")) == ("0s", None, "30")
    assert seconds(photo, "duration") == seconds(clip, "offset") == Fraction(90 * 1001, 30_000)
    ids = [each.get("id") for each in root.find("resources")]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("main", ["24000/1001", "25", "30000/1001", "120"])
def test_mixed_rates_fill_whole_frames_and_stay_within_their_sources(main):
    others = [film(f"{n}.mp4", rate) for n, rate in enumerate(["25", "30", "60000/1001", "240"])]
    spans = [(name, start_s, 9) for name in others for start_s in (0, 1.31, 1.995)]
    root = fcpxml(*spans, (film("main.mp4", main, seconds=12, size="18x32"), 0, 12))
    sequence, clips = root.find(".//sequence"), root.findall(".//asset-clip")
    own = root.find(f".//format[@id='{sequence.get('format')}']")
    assert (seconds(own, "frameDuration"), own.get("width")) == (1 / Fraction(main), "18")
    for clip in clips:
        asset = root.find(f".//asset[@id='{clip.get('ref')}']")
        frame_s = seconds(root.find(f".//format[@id='{asset.get('format')}']"), "frameDuration")
        start, length = seconds(clip, "start"), seconds(clip, "duration")
        assert 0 <= start < start + length <= seconds(asset, "duration")
        assert (length * Fraction(main)).denominator == (start / frame_s).denominator == 1
        is_conformed = clip.find("conform-rate[@scaleEnabled='0']") is not None
        assert is_conformed == (frame_s != 1 / Fraction(main))
    for a, b in pairwise(clips):
        assert seconds(a, "offset") + seconds(a, "duration") == seconds(b, "offset")


def test_an_edl_is_valid_or_gives_the_true_reason():
    drop, other = film("a.mov", "30000/1001", "01:00:00;00"), film("b.mov", "30000/1001", "1:0:0:0")
    plain, late = film("c.mp4", "30000/1001", channels=2), film("d.mov", 30, "23:59:59:00")
    assert len(events(text_of("edl", *[(drop, 0, 1)] * 999))) == 999
    for with_timecode, mode in ((drop, "FCM: DROP"), (other, "FCM: NON-DROP")):
        text = text_of("edl", (plain, 0, 1), (with_timecode, 0, 1))
        timeline = otio.adapters.read_from_string(text, "cmx_3600", rate=30_000 / 1001)
        assert mode in text and [len(track) for track in timeline.tracks] == [2, 1, 1]
    assert events(text_of("edl", (late, 1.5, 2)))[0][:2] == ("00:00:00:15", "00:00:01:00")
    for spans, reason in (
        ([(drop, 0, 1)] * 1000, "at most 999 cuts, and there are 1,000"),
        ([(other, 0, 1), (drop, 0, 1)], "a.mov has drop-frame and b.mov has non-drop-frame"),
        ([(drop, 0, 1), (late, 0, 0.5)], "a.mov has 29.97 and d.mov has 30"),
        ([(late, 0, 2)], "past midnight"),
    ):
        with pytest.raises(UsageError, match=f"{reason}.*Use .otio or .fcpxml"):
            text_of("edl", *spans)
        assert text_of("otio", *spans) and text_of("fcpxml", *spans)
