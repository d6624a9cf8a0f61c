"""HLS and DASH that players take although they are odd, and clocks that disagree."""

import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from following import KEY, Followed, encrypted
from hypothesis import given
from hypothesis import strategies as st
from origins import Site, live
from rig import ffmpeg

from sportlens.media.origins.dash import read_dash
from sportlens.media.origins.hls import read_hls
from sportlens.media.origins.playlists import RemoteRange
from sportlens.media.streams import StreamError

SHADES = 12
NOW = 1_800_000_000
FAIRPLAY = '#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://k",KEYFORMAT="com.apple.streamingkeydelivery"'
AES = '#EXT-X-KEY:METHOD=AES-128,URI="key",IV=0x07'
NUMBERED = '<SegmentTemplate media="$RepresentationID$?$Number$" duration="1" startNumber="0"/>'


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    """Segments of a second, each a lighter grey than the one before."""
    folder = tmp_path_factory.mktemp("shades")
    source = f"color=black:64x36:d={SHADES},geq=lum=16+219*20/255*floor(T):cb=128:cr=128"
    options = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p -g 25 -f segment -segment_time 1"
    ffmpeg("-f", "lavfi", "-i", source, *options.split(), folder / "%d.ts")
    return [(folder / f"{index}.ts").read_bytes() for index in range(SHADES)]


def shade_of(frame):
    return round(frame.image.getpixel((9, 9))[0] / 20)


def video(inside=NUMBERED, name="v", about='mimeType="video/mp4"', own='height="360"'):
    return f'<AdaptationSet {about}>{inside}<Representation id="{name}" {own}/></AdaptationSet>'


def timeline(entries):
    media = 'media="$RepresentationID$?$Time$"'
    return (
        f"<SegmentTemplate {media}><SegmentTimeline>{entries}</SegmentTimeline></SegmentTemplate>"
    )


def period(inside=None, about='start="PT0S"'):
    return f"<Period {about}>{video() if inside is None else inside}</Period>"


def manifest(periods, began=NOW - 100.5):
    start = datetime.fromtimestamp(began, UTC).isoformat()
    return f'<MPD type="dynamic" availabilityStartTime="{start}">{periods}</MPD>'.encode()


def test_hls_with_odd_spellings_gives_pictures(shades):
    def entry(number):
        return f"a?{number}"

    def respelled(old, new):
        page = live(entry)
        return lambda asked: page(asked)[2].replace(old, new)

    def guarded(asked):
        return shades[5] if asked.path.endswith("t=a+b/c") else 403

    lists = {
        "/target": respelled(b"DURATION:1", b"DURATION:1.0"),
        "/sequence": respelled(b"SEQUENCE:", b"SEQUENCE: "),
        "/no-comma": respelled(b"1.0,", b"1.0 tvg-id=5"),
        "/no-length": respelled(b"1.0,", b""),
        "/returns": respelled(b"\n", b" \r"),
        "/warning": respelled(b"\n#EXTINF", b"\n<b>Notice</b>: line 9\0\n#EXTINF"),
        "/bitrate": live(lambda n: f"#EXT-X-BITRATE:812.5\n{entry(n)}"),
        "/unread": live(entry, head="#EXT-X-VERSION:3.0\n#EXT-X-PROGRAM-DATE-TIME:0\n#EXT-X-START"),
        "/defined": live(lambda n: f"{{$x}}?{n}", head='#EXT-X-DEFINE:NAME="x",VALUE="a"'),
        "/passed": b'#EXTM3U\n#EXT-X-DEFINE:QUERYPARAM="t"\n#EXT-X-DEFINE:NAME="v",VALUE="own"\n'
        b'#EXT-X-STREAM-INF:BANDWIDTH=8.5e5, RESOLUTION="64X36"\n# a remark\n{$v}',
        "/key-first": live(lambda _: "secret", head=f"{AES}\n{FAIRPLAY}"),
        "/key-last": live(lambda _: "secret", head=f"{FAIRPLAY}\n{AES}"),
        "/key-over": live(entry, head=f"{FAIRPLAY}\n#EXT-X-KEY:METHOD=NONE"),
        "/key-typed": live(lambda _: "secret", head="#EXT-X-KEY: method=aes-128, URI=line, IV=0X7"),
    }
    pages = {
        "/a": shades[5],
        "/own": live(lambda n: f"guarded?{n}&t={{$t}}", head='#EXT-X-DEFINE:IMPORT="t"'),
        "/guarded": guarded,
        "/secret": encrypted(shades[5], 7),
        "/key": KEY,
        "/line": KEY + b"\r\n",
    }
    with Site(pages | lists) as site:
        urls = {name: f"{site.url}{name}?t=a+b%2Fc" for name in lists}
        with closing(Followed(urls)) as followed:
            frames = followed.pictures(3)
    assert {shade_of(frame) for own in frames.values() for frame in own} == {5}


def test_hls_counts_its_segments_and_their_bytes_through_gaps():
    text = """#EXTM3U
    #EXT-X-MEDIA-SEQUENCE:18446744073709551000
    #EXT-X-TARGETDURATION:4.0
    #EXT-X-SKIP:SKIPPED-SEGMENTS=2
    #EXT-X-MAP:URI="a,b",BYTERANGE=9@1
    #EXTINF:2.5,one\u2028two
    #EXT-X-BYTERANGE:100@10
    v
    #EXT-X-GAP
    #EXT-X-BYTERANGE:5
    #EXTINF:1
    v
    #EXTINF:-1,
    #EXT-X-BYTERANGE:7
    v
    #EXT-X-PART:URI="part",DURATION=1"""
    first, last = read_hls(text.encode(), "http://a/").segments
    assert (first.part, last.part) == (
        RemoteRange("http://a/v", 10, 100),
        RemoteRange("http://a/v", 115, 7),
    )
    assert (first.duration_s, last.duration_s) == (2.5, 4)
    assert (last.number, last.header) == (18446744073709551004, RemoteRange("http://a/a,b", 1, 9))


TRICK = '<{}Property schemeIdUri="http://dashif.org/guidelines/trickmode" value="1"/>' + NUMBERED
LARGE = video(own='height="720"')
LOCKED = video("<ContentProtection/>" + NUMBERED, "locked")
SHOWING = {
    "plain": period(),
    "future segments": period(video(timeline('<S t="90" d="1" r="500"/>'))),
    "future runs": period(video(timeline('<S t="90" d="1"/>' + '<S d="1"/>' * 99))),
    "an open run": period(video(timeline('<S t="0" d="1" r="-1"/>'))),
    "a clock of its own": period(video(timeline('<S t="96" d="1" r="2"/>')), 'start="PT9H"'),
    "a future period": period() + period(video(timeline('<S d="1"/>'), "ad"), 'start="PT105S"'),
    "a period with no time yet": period() + period(video(name="ad"), ""),
    "an empty period after": period() + period("", 'start="PT50S"') + "<Period/>",
    "an empty period before": period("", 'duration="PT0S"') + period(about=""),
    "an empty timeline": period() + period(video(timeline(""), "ad"), 'start="PT100S"'),
    "sound before": period(video(about='mimeType="audio/mp4"', own="")) + period(),
    "a file before": period(video("")) + period(),
    "DRM before and after": period(LOCKED) + period() + period(LOCKED, 'start="PT2M"'),
    "DRM beside": period(LOCKED + LARGE),
    "trick mode": period(video(TRICK.format("Essential"), "trick") + LARGE),
    "optional trick mode": period(video(TRICK.format("Supplemental"), "trick") + LARGE),
    "signing": period(video('<Role value="sign"/>' + NUMBERED, "sign") + LARGE),
    "thumbnails": period(video(name="tiles", about='mimeType="image/jpeg"') + LARGE),
    "no type": period(video(about="", own='codecs="avc1.42c00d"')),
    "decimals": period(video(own='height="360.0" bandwidth="5.5e5"')).replace('"1"', '" 1.0"'),
    "a long duration": period(about='start="P0Y0M0DT0H0M0.000S" duration="PT1700000000S"'),
    "loose XML": period("<scte35:Event/><BaseURL>?a=1&timestamp=2</BaseURL>" + video()),
}


@pytest.mark.parametrize("periods", SHOWING.values(), ids=SHOWING)
def test_live_dash_names_the_segment_that_is_showing(periods):
    content = b"\xef\xbb\xbf\n<?xml version='1.0'?>" + manifest(periods) + b"\0 served in 3 ms"
    playlist = read_dash(content, "http://a/m", NOW)
    assert playlist.segments[-1 - playlist.early].part.url == "http://a/v?98"


def test_dash_templates_keep_exact_ticks_and_their_format():
    entries = '<SegmentTimeline><S t="17000000000000001" d="3" r="9"/></SegmentTimeline>'
    media = "$$$Time$-$Number%3d$-$Number%02x$-$Other$"
    template = f'<SegmentTemplate media="{media}" endNumber="10" startNumber="9">{entries}'
    text = f"<d:MPD>{period(video(template + '</SegmentTemplate>'))}</d:MPD>"
    last = read_dash(text.encode(), "http://a/", NOW).segments[-1]
    assert last.part.url == "http://a/$17000000000000004-010-0a-$Other$"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (manifest(period() + period(LOCKED, 'start="PT90S"')), "DRM"),
        (manifest(period("")), "no video track"),
        (manifest(period())[:-9], "not a valid DASH"),
        (f"#EXTM3U\n{FAIRPLAY}\n#EXTINF:1,\na".encode(), "DRM"),
        (b'#EXTM3U\n#EXT-X-STREAM-INF:CODECS="mp4a.40.2, wvtt"\na', "no video track"),
        (b"#EXTM3U\n#EXT-X-DEFINE:NAME=a,VALUE=aa" + b"\n#EXT-X-DEFINE:NAME=a,VALUE={$a}{$a}" * 60,
         "limit of 64 MB"),
        (f'<MPD mediaPresentationDuration="P9Y">{period()}</MPD>'.encode(), "limit of 100,000"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)  # fmt: skip
def test_what_cannot_be_shown_keeps_its_reason(content, reason):
    with pytest.raises(StreamError, match=reason):
        read_hls(content, "http://a/") if content[:1] == b"#" else read_dash(content, "", NOW)


def test_a_manifests_entities_are_never_expanded():
    content = b'<!DOCTYPE MPD [<!ENTITY e "x">]>' + manifest(period(video(name="&e;/a")))
    assert read_dash(content, "http://a/", NOW).segments[0].part.url.startswith("http://a/&e;/a?")


@given(st.lists(st.sampled_from(["", "0", "-1", "1", "2.5", "x", "99"]), min_size=4, max_size=4))
def test_a_damaged_manifest_gives_segments_or_a_reason(values):
    inside = timeline('<S t="{}" d="{}" r="{}"/><S d="1"/>'.format(*values))
    content = manifest(period(video(inside.replace("media=", f'timescale="{values[3]}" media='))))
    try:
        playlist = read_dash(content, "http://a/", NOW)
    except StreamError as error:
        assert "it" in str(error)
    else:
        assert all(segment.duration_s > 0 for segment in playlist.segments)


class Packager:
    """Makes a segment each second, and keeps the last `kept`. Its clock is `error_s` ahead."""

    def __init__(self, shades, error_s=0, kept=99, missing=404):
        self.shades, self.error_s, self.kept, self.missing = shades, error_s, kept, missing
        self.began, self.ages, self.refused = time.time() - 1000, [], 0

    def pages(self, name, listed=False):
        def page(_):
            first = int(time.time() - self.began) - 3
            inside = timeline(f'<S t="{first}" d="1" r="2"/>') if listed else NUMBERED
            return manifest(period(video(inside, name)), self.began + self.error_s)

        return {f"/{name}.mpd": page, f"/{name}": self.segment}

    def segment(self, asked):
        number = int(asked.path.partition("?")[2])
        age_s = time.time() - self.began - number - 1
        if not 0 <= age_s < self.kept:
            self.refused += 1
            return self.missing
        self.ages.append(age_s)
        return self.shades[number % SHADES]


def test_live_dash_moves_on_when_the_encoders_clock_is_off_either_way(shades):
    packagers = {
        "fast": Packager(shades, -3),
        "faster": Packager(shades, -8, missing=403),
        "slow": Packager(shades, 3),
        "expired": Packager(shades, 6, kept=3),
        "listed-slow": Packager(shades, 6, kept=4),
        "listed-fast": Packager(shades, -6, kept=4),
    }
    with Site() as site:
        for name, packager in packagers.items():
            site.pages |= packager.pages(name, listed=name.startswith("listed"))
        with closing(Followed({n: f"{site.url}/{n}.mpd" for n in packagers})) as followed:
            followed.wait(
                lambda: all(len(set(map(shade_of, own))) > 3 for own in followed.frames.values())
            )
    assert followed.health == {name: [None] for name in packagers}
    for name, own in followed.frames.items():
        assert max(np.diff([shade_of(frame) for frame in own]) % SHADES) < SHADES / 2, name
        assert max(packagers[name].ages) < 7, name
    # The difference is remembered, and is not searched for again with each segment.
    assert packagers["faster"].refused < 8 + 2 * len(followed.frames["faster"])


@pytest.mark.parametrize("error_s", [-300, 300])
def test_the_servers_date_corrects_a_clock_that_is_minutes_off(shades, error_s):
    packager = Packager(shades, error_s)
    with Site(packager.pages("v")) as site:
        site.clock_error_s = error_s
        with closing(Followed({"s": site.url + "/v.mpd"})) as followed:
            followed.pictures(2)
    assert max(packager.ages) < 5


def test_a_caches_age_does_not_move_a_right_clock(shades):
    packager = Packager(shades)
    pages = packager.pages("v")
    with Site(pages | {"/old": lambda _: (200, {"Age": 300}, pages["/v.mpd"](_))}) as site:
        with closing(Followed({"renewed": site.url + "/old"})) as followed:
            followed.pictures(1)
        site.clock_error_s = -300
        with closing(Followed({"kept": site.url + "/old"})) as followed:
            followed.pictures(1)
    assert packager.refused == 0
    assert max(packager.ages) < 5


def test_hls_may_list_a_segment_before_it_is_served_and_lose_others(shades):
    page, newest = live(lambda n: f"v?{n}"), [0]

    def playlist(asked):
        answer = page(asked)
        newest[0] = int(answer[2].rpartition(b"?")[2])
        return answer

    def segment(asked):
        number = int(asked.path.partition("?")[2])
        return 404 if number in (newest[0], 2) else shades[number % SHADES]

    with Site({"/l": playlist, "/v": segment}) as site:
        with closing(Followed({"s": site.url + "/l"}, reference=True)) as followed:
            followed.wait(lambda: len(followed.references) >= 12)
        assert followed.health == {"s": [None]}
        assert min(np.diff([each.clock_s for each in followed.references])) > 0.15


def test_a_stream_whose_segments_stop_is_down_with_the_servers_answer(shades):
    packager = Packager(shades)
    with (
        Site(packager.pages("v")) as site,
        closing(Followed({"s": site.url + "/v.mpd"}, stall_timeout=2)) as followed,
    ):
        followed.pictures(1)
        packager.kept = 0
        followed.wait(lambda: followed.health["s"][-1])
        assert "a segment: the server answers 404" in followed.health["s"][1]
        packager.kept = 99
        followed.wait(lambda: not followed.health["s"][-1])
