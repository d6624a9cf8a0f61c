"""Lists of streams, as they are written and as they change."""

import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from drawn import write_video
from origins import Site, live
from rig import PASSWORD, Receiver, Watch, free_port, until
from synthetic import draw

from sportlens import UsageError
from sportlens.monitor.following import DEAD_A_SECOND, LAST_RETRY_S, Followers, retry_wait_s
from sportlens.monitor.inbox import Inbox
from sportlens.monitor.lists import FileList
from sportlens.monitor.naming import Names
from sportlens.monitor.settings import Stream
from sportlens.monitor.sources import Sources
from sportlens.store.records import Store

CHANNELS = """#EXTM3U
#EXTINF:-1 tvg-id="c1" tvg-logo="http://h/secret" group-title="Sport, live",Café 1, HD
#EXTVLCOPT:http-referrer=http://site/
http://h/1

#EXTINF:-1,Court 2
http://h/2|User-Agent=a%20b
#EXTINF:-1,Other
acestream://abc
"""


def streams_of(*sources):
    return Sources(sources, [], {}).plan.streams


@pytest.mark.parametrize(
    ("name", "encoding", "ending"),
    [("a.m3u", "utf-8", "\n"), ("A.M3U8", "utf-8-sig", "\r\n"), ("list", "utf-16", "\r")],
)
def test_a_channel_list_gives_names_facts_and_headers(name, encoding, ending, caplog):
    Path(name).write_bytes(CHANNELS.replace("\n", ending).encode(encoding))
    first, second = streams_of(name)
    assert (first.name, first.url, first.headers) == (
        "Café 1, HD",
        "http://h/1",
        {"Referer": "http://site/"},
    )
    assert first.meta == {"tvg-id": "c1", "group-title": "Sport, live"}
    assert (second.url, second.headers) == ("http://h/2", {"User-Agent": "a b"})


def test_a_list_of_urls_and_a_list_on_a_server():
    Path("links.txt").write_text("# today\n http://h/a?id=1 \n\nhttp://h/a?id=2\nhttp://h/a?id=1")
    assert [s.url for s in streams_of("links.txt")] == ["http://h/a?id=1", "http://h/a?id=2"]
    listed = f"#EXTM3U\n#EXTINF:-1,Mine\n{Path('links.txt').resolve()}\n".encode()
    with Site({"/c.m3u": listed, "/hls.m3u": live(str)}) as site:
        [stream] = streams_of(site.url + "/c.m3u")
        assert stream.url.startswith(site.url)  # and so it is no local file
        assert [s.url for s in streams_of(site.url + "/hls.m3u")] == [site.url + "/hls.m3u"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no streams"),
        (f"http://h/a\nu:{PASSWORD}@h/a", "line 2: it is neither"),
        ("#EXTM3U\n#EXTINF:-1,One", "has no address"),
        ("#EXTM3U\n#EXTINF:-1,One\ncamera:0", "line 3"),
        ("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts", "Give its URL"),
    ],
)
def test_a_wrong_list_is_refused_by_its_line(text, message):
    Path("a.m3u").write_text(text)
    with pytest.raises(UsageError, match=rf"a\.m3u.*{message}") as raised:
        streams_of("a.m3u")
    assert PASSWORD not in str(raised.value)


def saved(listed, text):
    """Save a list, and give the addresses that are then followed."""
    Path(listed.shown).write_text(text)
    listed.plan = listed.changed() or listed.changed()
    return [stream.url for stream in listed.plan.streams]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.txt", "{}\n"),
        ("a.m3u", "#EXTINF:-1,\n{}\n"),
        ("a.toml", '[[streams]]\nurl = "{}"\n'),
    ],
)
def test_a_list_is_followed_after_one_of_its_files_is_deleted(name, form):
    Path("d").mkdir()
    Path("d/x.mp4").touch()
    Path("d", name).write_text(form.format("x.mp4"))
    listed = FileList(Path("d", name))
    Path("d/x.mp4").unlink()
    text = form.format("x.mp4") + form.format("http://h/1")
    assert saved(listed, text) == [str(Path("d/x.mp4")), "http://h/1"]


@pytest.mark.parametrize(
    ("before", "after", "ends"),
    [
        ("http://h/1\nhttp://h/23", "http://h/1\nhttp://h/2", ["1", "2"]),
        ("http://h/12\n", "http://h/1", ["1"]),
        ("http://h/12\nhttp://h/1", "http://h/1", ["1"]),
        ("http://h/1", "http://h/1http://h/2\n", ["1", "2"]),
        ("http://h/a-1", "http://h/a-1#EXTINF:-1,Two\nhttp://h/2", ["a-1", "2"]),
        ("http://h/1", "http://h/http://i/?u=rtsp://j", ["http://i/?u=rtsp://j"]),
    ],
)
def test_the_last_line_needs_no_line_break(before, after, ends):
    Path("a.txt").write_text(before)
    assert saved(FileList(Path("a.txt")), after) == [f"http://h/{end}" for end in ends]


def test_a_refusal_lasts_as_long_as_its_cause(monkeypatch):
    monkeypatch.setattr("sportlens.monitor.sources.CHECK_S", 0.02)
    monkeypatch.setattr("sportlens.monitor.lists.REREAD_S", 0)
    Path("a.txt").write_text(whole := "http://h/10\nhttp://h/20\nhttp://h/30\n")
    with closing(Sources(["a.txt"], [], {})) as sources:
        sources.follow(lambda _: None)
        for text, message in ((whole[:22], "cut off"), (whole + "x.mp4", "line 4")):
            Path("a.txt").write_text(text)
            until(lambda: message in (sources.problem or ""))  # noqa: B023
            assert len(sources.plan.streams) == 3
        Path("x.mp4").touch()
        until(lambda: sources.problem is None)
        assert len(sources.plan.streams) == 4


def test_streams_that_stay_keep_their_names():
    streams = [Stream(url=f"http://h/{n}", name="Sport") for n in range(6)]
    with closing(Store(Path("s"))) as store:
        names, given = Names(store), {}
        for first, end in ((0, 1), (0, 3), (1, 6), (4, 6)):
            named = names.of(streams[first:end])
            assert all(given.setdefault(s.url, s.name) == s.name for s in named)
            assert len({s.name for s in named}) == len(named)


def test_a_changing_list_is_followed_and_the_webhook_gets_what_it_asked_for(small_model):
    for sport in ("soccer", "tennis"):
        write_video(f"{sport}.ts", [draw(sport, "train 0")] * 5)
    pages = {f"/{s}.ts": Path(f"{s}.ts").read_bytes() for s in ("soccer", "tennis")}
    pages |= {f"/{s}": live(lambda _, s=s: f"{s}.ts") for s in ("soccer", "tennis")}
    with Site(pages) as site, Receiver() as receiver:

        def listed(*names):
            top = f'interval = 0.5\nwebhook = "{receiver.url}"\nwebhook_labels = ["Tennis"]\n'
            url = site.url.replace("//", f"//u:{PASSWORD}@")
            table = (
                '[[streams]]\nname = "{0}"\nurl = "{1}/{0}?id=1"\nmeta = {{ day = 2027-01-01 }}\n'
            )
            Path("s.toml").write_text(top + "".join(table.format(name, url) for name in names))

        listed("soccer")
        with Watch("s.toml", "-m", small_model, "--with-url", "--webhook-events=label") as watch:
            watch.expect("label", "soccer")
            listed("soccer", "tennis", "gone")
            event = watch.expect("label", "tennis")
            watch.expect("down", "gone")
            for wrong in (Path("s.toml").read_text()[:-9], "", "interval = 0"):
                count = "".join(watch.messages).count("last good list")
                Path("s.toml").write_text(wrong)
                until(lambda: "".join(watch.messages).count("last good list") > count)  # noqa: B023
            with closing(Store(Path("sportlens-store"))) as store:
                assert [s["wanted"] for s in store.streams()] == [0, 0, 1]
                until(lambda: "last good list" in (store.list_problem() or ""))
                listed("tennis")
                until(lambda: store.list_problem() is None)
                until(lambda: [s["name"] for s in store.streams()] == ["tennis"])
            # The stream that stays is the clock: it is asked as often as the other one was.
            site.wait_for_more("/tennis?", 2)
            asked = site.count("/soccer")
            site.wait_for_more("/tennis?", 3)
            assert (site.count("/soccer"), watch.stop()) == (asked, 0)
    assert [e["event"] for e in watch.events].count("label") == len(watch.events) - 1 == 2
    assert receiver.events == [event]
    assert (event["meta"], event["url"]) == ({"day": "2027-01-01"}, f"{site.url}/tennis?id=1")
    assert event["screenshot_path"] == f"/api/screenshots/{event['screenshot']}.jpg"


def test_dead_links_are_asked_less_and_less_and_cost_no_thread():
    assert retry_wait_s(20, is_recent=True) < 3 < retry_wait_s(20, is_recent=False)
    assert LAST_RETRY_S / 2 < retry_wait_s(1e6, is_recent=False) <= LAST_RETRY_S
    inbox, port, before = Inbox(), free_port(), threading.active_count()
    with Site() as site, closing(Followers(inbox)) as following:
        urls = [
            url for n in range(150) for url in (f"{site.url}/{n}", f"rtsp://127.0.0.1:{port}/{n}")
        ]
        following.follow(Stream(url=url, name=url) for url in urls)
        until(lambda: len(inbox.news) == len(urls))
        asked, start = len(site.asked), time.monotonic()
        site.wait_for_more("/", DEAD_A_SECOND)
        assert len(site.asked) - asked <= DEAD_A_SECOND * (time.monotonic() - start) + 10
        assert threading.active_count() < before + 20
