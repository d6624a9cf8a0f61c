"""Following HLS, DASH and snapshots over HTTP. No model is needed to see which picture came."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from following import KEY, Followed, encrypted
from hypothesis import given
from hypothesis import strategies as st
from origins import Site, certificate, live, master
from PIL import Image
from rig import PASSWORD, ffmpeg, free_port

from sportlens.media.origins.dash import read_dash
from sportlens.media.origins.hls import read_hls
from sportlens.media.origins.playlists import MOST_PLAYLIST_BYTES
from sportlens.media.origins.segment_pictures import picture_at
from sportlens.media.streams import StreamError

X264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    """Segments by name. `long.ts` is six seconds of noise, and `clock.mp4` grows brighter."""
    folder = tmp_path_factory.mktemp("segments")
    fragments = "-movflags frag_keyframe+empty_moov+default_base_moof"
    for name, source, options in (
        ("a.ts", "color=red:320x180:d=1", ""),
        ("a.mp4", "color=red:320x180:d=1", fragments),
        ("b.mp4", "color=blue:160x90:d=1", fragments),
        ("long.ts", "color=gray:640x360:d=6,noise=alls=6:allf=t", "-g 50 -b:v 1500k"),
        ("clock.mp4", "color=black:64x36:d=2,geq=lum=16+100*T:cb=128:cr=128", ""),
    ):
        ffmpeg("-f", "lavfi", "-i", source, *f"{X264} {options}".split(), folder / name)
    found = {f"/{path.name}": path.read_bytes() for path in folder.iterdir()}
    for name in "ab":
        start = found[f"/{name}.mp4"].index(b"moof") - 4
        found[f"/{name}.init"], found[f"/{name}.m4s"] = np.split(
            np.frombuffer(found[f"/{name}.mp4"], np.uint8), [start]
        )
    return {name: bytes(content) for name, content in found.items()}


def image(form):
    Image.new("RGB", (320, 180), "red").save(file := BytesIO(), form)
    return file.getvalue()


@pytest.mark.parametrize("ranges", [True, False])
def test_ordinary_but_awkward_origins_give_pictures_and_never_go_down(media, ranges):
    segment, size = media["/a.ts"], len(media["/a.ts"])
    part = b"--b\r\nContent-Type: image/jpeg\r\n\r\n" + image("JPEG") + b"\r\n"
    pages = media | {
        "/bare": segment,
        "/x.png": image("PNG") + segment,
        "/key": KEY,
        "/joined": bytes(100) + segment * 3,
        "/numbered": lambda asked: encrypted(segment, int(asked.path.partition("?")[2])),
        "/stated": encrypted(segment, 7),
        "/guarded": lambda asked: segment if asked.headers["Cookie"] == "s=1" else 403,
        "/deep/list": live(lambda _: "../guarded"),
        "/motion": (200, {"Content-Type": "multipart/x-mixed-replace; boundary=b"}, part * 9),
    }
    lists = {
        "/play.php": live(lambda n: f"bare?{n}"),
        "/disguised": live(lambda _: "x.png"),
        "/aes": live(lambda n: f"numbered?{n}", head='#EXT-X-KEY:METHOD=AES-128,URI="key"'),
        "/iv": live(lambda _: "stated", head='#EXT-X-KEY:METHOD=AES-128,URI="key",IV=0x07'),
        "/parts": live(lambda n: f"#EXT-X-BYTERANGE:{size}@{100 + n % 3 * size}\njoined"),
        "/moved": (302, {"Location": "/deep/list", "Set-Cookie": "s=1"}, b""),
        "/master": master(("BANDWIDTH=600000", "gone"), ("BANDWIDTH=900000", "play.php")),
        "/ended": b"\xef\xbb\xbf#EXTM3U\r\n#EXTINF:1,\r\nbare\r\n#EXT-X-ENDLIST\r\n",
        "/snapshot": image("JPEG"),
    }
    with Site(pages | lists, ranges=ranges) as site:
        urls = {name: site.url + name for name in [*lists, "/a.ts", "/a.mp4", "/motion"]}
        with closing(Followed(urls)) as followed:
            frames = followed.pictures(4)
    for name, own in frames.items():
        assert own[-1].image.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=9), name
    assert site.count("/snapshot") <= len(frames["/snapshot"]) + 2


def test_screenshots_go_on_through_a_splice(media):
    def entry(number):
        name = "ab"[number >= 4]
        return f'#EXT-X-MAP:URI="{name}.init"\n{name}.m4s'

    with (
        Site(media | {"/l": live(entry)}) as site,
        closing(Followed({"s": site.url + "/l"})) as followed,
    ):
        followed.wait(lambda: any(frame.image.width == 160 for frame in followed.frames["s"]))
    assert (followed.frames["s"][0].image.width, followed.health["s"]) == (320, [None])


def test_only_the_start_of_the_smallest_sufficient_variant_is_fetched(media):
    variants = master(
        ("BANDWIDTH=9,RESOLUTION=1920x1080", "large"),
        ("BANDWIDTH=3,RESOLUTION=640x360", "enough"),
        ("BANDWIDTH=2,RESOLUTION=320x180", "small"),
        ('BANDWIDTH=500000,CODECS="mp4a.40.2"', "sound"),
    )
    pages = media | {"/m": variants, "/enough": live(lambda _: "long.ts", 0.4)}
    with Site(pages) as site, closing(Followed({"s": site.url + "/m"})) as followed:
        count = len(followed.pictures(5)["s"])
    assert {asked.path for asked in site.asked} == {"/m", "/enough", "/long.ts"}
    assert site.sent < count * len(media["/long.ts"]) / 6


def test_a_long_segment_gives_further_pictures_on_the_streams_clock(media):
    with Site(media | {"/l": live(lambda _: "long.ts", 6)}) as site:
        with closing(Followed({"s": site.url + "/l"})) as followed:
            frames = followed.pictures(3)["s"]
        assert np.diff([frame.clock_s for frame in frames[:3]]) == pytest.approx(0.5)
        assert len({frame.image.tobytes() for frame in frames}) == len(frames)


def test_a_cut_off_key_frame_is_never_a_picture(media):
    whole, needed = picture_at(media["/long.ts"], True, 0)
    for count in (0, 100, 1000, needed // 2, needed - 500, needed + 40_000):
        found = picture_at(media["/long.ts"][:count], False, 0)
        assert (found[0] == whole) if count > needed else found is None


def test_a_reference_is_seen_whole(media):
    with Site(media | {"/l": live(lambda _: "a.ts")}) as site:
        with closing(Followed({"s": site.url + "/l"}, reference=True)) as followed:
            followed.wait(lambda: len(followed.references) >= 12)
        gaps = np.diff([each.clock_s for each in followed.references])
        assert gaps == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("options", ["", "-use_timeline 0", "-use_template 0", "-single_file 1"])
def test_dash_as_ffmpeg_writes_it(options):
    source = "color=black:64x36:d=3,geq=lum=16+70*T:cb=128:cr=128"
    ffmpeg("-f", "lavfi", "-i", source, *f"{X264} -g 25 -seg_duration 1 {options} m.mpd".split())
    with Site({f"/{path}": path.read_bytes() for path in Path().iterdir()}) as site:
        with closing(Followed({"s": site.url + "/m.mpd"})) as followed:
            frames = followed.pictures(5)["s"]
        assert len({frame.image.getpixel((9, 9))[0] // 40 for frame in frames}) >= 2


def test_live_dash_takes_the_newest_whole_segment():
    began = datetime.fromtimestamp(time.time() - 1_000_004.5, UTC).isoformat()
    text = f"""<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="dynamic"
    availabilityStartTime="{began}">
    <BaseURL>v/</BaseURL><Period start="PT0S"><AdaptationSet mimeType="video/mp4">
    <SegmentTemplate media="$RepresentationID$-$Number%07d$" duration="2" startNumber="5"/>
    <Representation id="hd" height="720"/><Representation id="sd" height="360"/>
    </AdaptationSet></Period></MPD>"""
    playlist = read_dash(text.encode(), "http://a/m", time.time())
    assert playlist.segments[-1 - playlist.early].part.url == "http://a/v/sd-0500005"


@given(
    st.lists(
        st.sampled_from(
            [
                "#EXTINF:1,",
                "#EXTINF:x",
                "a.ts",
                "#EXT-X-KEY:METHOD=AES-128",
                "#EXT-X-BYTERANGE:5@",
                "#EXT-X-MAP:",
                "#EXT-X-STREAM-INF:BANDWIDTH=x",
                "#EXT-X-STREAM-INF:RESOLUTION=1x1",
                "#EXT-X-MEDIA-SEQUENCE:-1",
                "http://[",
                "#EXT-X-ENDLIST",
            ]
        )
    )
)
def test_a_damaged_playlist_gives_segments_or_a_reason(lines):
    try:
        playlist = read_hls("\n".join(["#EXTM3U", *lines]).encode(), "http://a/")
    except StreamError as error:
        assert "it" in str(error)
    else:
        assert all(segment.duration_s > 0 for segment in playlist.segments)


def test_each_failure_has_its_own_reason_and_no_local_file_is_read(media, request):
    Path("private.ts").write_bytes(media["/a.ts"])
    is_over = threading.Event()
    request.addfinalizer(is_over.set)
    expected = {
        "/gone": (404, "404 Not Found"),
        "/page": (b"<!DOCTYPE html><p>Back soon", "a web page"),
        "/noise": (bytes(range(256)) * 20, "not video"),
        "/local": (live(lambda _: Path("private.ts").resolve().as_uri()), "other than http"),
        "/concat": (live(lambda _: "script"), "can be decoded"),
        "/lost": (live(lambda _: "gone"), "a segment: the server answers 404"),
        "/nested": (master(("BANDWIDTH=1", "nested")), "nested more than"),
        "/huge": (b"#EXTM3U\n" + b"#" * MOST_PLAYLIST_BYTES, "larger than the limit"),
        "/round": ((302, {"Location": "/round"}, b""), "redirects without end"),
        "/drm": (live(lambda _: "a", head='#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"'), "DRM"),
        "/slow": (lambda _: is_over.wait(), "does not answer"),
    }
    pages = {name: page for name, (page, _) in expected.items()}
    with Site(pages | {"/script": b"ffconcat version 1.0\nfile private.ts\n"}) as site:
        urls = {name: f"{site.url}{name}?{PASSWORD}" for name in pages}
        urls |= {kind: f"{kind}://127.0.0.1:{free_port()}/a" for kind in ("http", "rtsp")}
        with closing(Followed(urls, connect_timeout=3)) as followed:
            reasons = followed.reasons()
            site.pages["/gone"] = 403
            followed.wait(lambda: "403" in followed.health["/gone"][-1])
    assert PASSWORD not in str(reasons)
    assert reasons.pop("http") == reasons.pop("rtsp") == "the connection is refused"
    assert not {name: why for name, why in reasons.items() if expected[name][1] not in str(why)}


def test_headers_and_passwords_stay_with_their_host_unless_the_user_says(media):
    def guarded(page):
        return lambda asked: page(asked) if asked.headers["Authorization"] else (401, {}, b"")

    with Site(media) as other, Site() as home:
        home.pages["/away"] = (302, {"Location": other.url + "/a.ts"}, b"")
        home.pages["/l"] = guarded(live(lambda n: ["away", other.url + "/a.ts"][n % 2]))
        url = home.url.replace("//", f"//u:{PASSWORD}@") + "/l"
        for hosts in ((), ("127.0.0.*",)):
            other.asked.clear()
            settings = {"headers": {"Referer": "secret"}, "header_hosts": hosts}
            with closing(Followed({"s": url}, **settings)) as followed:
                followed.pictures(4)
            assert {asked.headers["Referer"] for asked in home.asked} == {"secret"}
            seen = {
                (asked.headers["Referer"], asked.headers["Authorization"]) for asked in other.asked
            }
            assert seen == {("secret" if hosts else None, None)}


def test_every_hosts_certificate_is_verified(media, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted := certificate("trusted")))
    pages = media | {"/l": live(lambda _: "a.ts")}
    with Site(pages, certificate("other")) as other, Site(pages, trusted) as home:
        home.pages["/m"] = master(("BANDWIDTH=1", other.url + "/l"))
        with closing(Followed({name: home.url + name for name in ("/l", "/m")})) as followed:
            reasons = followed.reasons()
    assert (reasons["/l"], other.asked) == (None, [])
    assert "certificate is not trusted" in reasons["/m"]


def test_a_looping_file_stays_up_and_moves_on(media):
    Path("clock.mp4").write_bytes(media["/clock.mp4"])
    with Site(media) as site:
        urls = {"file": "clock.mp4", "web": site.url + "/clock.mp4"}  # Its index is at its end.
        with closing(Followed(urls, interval=1)) as followed:
            frames = followed.pictures(5)
    assert all(len({f.image.getpixel((9, 9)) for f in own}) >= 3 for own in frames.values())


def test_one_lost_segment_is_no_outage_and_an_ended_stream_is_not_replayed(media):
    with Site(media | {"/l": live(lambda _: "part")}) as site:
        site.pages["/part"] = lambda _: 503 if site.count("/part") == 2 else media["/a.ts"]
        with closing(Followed({"s": site.url + "/l"})) as followed:
            followed.pictures(4)
            site.pages["/l"] = b"#EXTM3U\n#EXTINF:1,\npart\n#EXT-X-ENDLIST"
            followed.wait(lambda: followed.health["s"] == [None, "it has ended"])
