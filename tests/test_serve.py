"""The real server, with a real client and browser."""

import io
import re
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

import pytest
from drawn import write_video
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from rig import memory_mb, served
from synthetic import draw

import sportlens
from sportlens.core.names import safe_name
from sportlens.media.images import to_jpeg
from sportlens.monitor.inbox import Health
from sportlens.monitor.observer import Screenshot
from sportlens.monitor.recorder import Recorder
from sportlens.monitor.settings import Plan, Stream
from sportlens.store.records import Store
from sportlens.web.guard import MAX_UPLOAD_BYTES

NAME = "<img src=x onerror=alert(1)>"
TENNIS = to_jpeg(draw("tennis", "train 0"))


def serving(model, folder, *options):
    with closing(Store(folder)) as store:
        streams = [Stream(url="rtsp://u:secret@127.0.0.1/a", name=name) for name in (NAME, "b")]
        recorder = Recorder(store, Plan(streams=streams))
        shot = Screenshot(NAME, time.time(), 0, TENNIS, "soccer", "soccer", 0.9, 3)
        recorder.record([Health(NAME, 0, None), shot, Health("b", 0, "it sends nothing")])
        store.run("UPDATE streams SET watched = watched + 3600")
    return served("-m", model, "--store", folder, *options)


@pytest.fixture(scope="module")
def client(small_model, tmp_path_factory):
    with serving(small_model, tmp_path_factory.mktemp("served")) as client:
        yield client


def test_an_upload_gets_the_librarys_answer(client, small_model):
    answer = client.post("/api/predict", files={"file": ("a.jpg", TENNIS)}).json()
    assert answer["scores"] == pytest.approx(sportlens.load(small_model).predict(TENNIS).scores)
    write_video("a.mp4", [draw("soccer", index) for index in range(9)])
    causes = {
        b"": "the file is empty",
        str(client.base_url).encode(): "not an image",
        TENNIS[:900]: "truncated",
        Path("a.mp4").read_bytes()[:900]: "Was it cut off?",
    }
    for content, cause in causes.items():
        refused = client.post("/api/predict", files={"file": ("a.jpg", content)})
        assert (refused.status_code, refused.json()["detail"][:6]) == (422, "a.jpg:")
        assert cause in refused.json()["detail"]


def test_a_busy_server_stops_quietly_and_tells_its_clients(small_model, capfd, monkeypatch):
    monkeypatch.setenv("SPORTLENS_THREADS", "1")
    write_video("long.mp4", [draw("soccer", 0)] * 400, 5)
    upload = {"file": Path("long.mp4").read_bytes()}
    with served("-m", small_model) as client, ThreadPoolExecutor(12) as clients:
        replies = [clients.submit(client.post, "/api/predict", files=upload) for _ in range(12)]
        assert next(as_completed(replies)).result().status_code == 200
        client.process.terminate()
        assert {reply.result().status_code for reply in replies} == {200, 503}
        assert client.process.wait() == 0
    assert "Traceback" not in capfd.readouterr().err


def test_uploads_are_limited_with_or_without_a_stated_length(client):
    content = bytes(MAX_UPLOAD_BYTES)
    assert client.post("/api/predict", files={"file": ("a", content)}).status_code == 413
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = client.post("/api/predict", content=iter([start, content]), headers=headers)
    assert response.status_code == 413


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("start", [b"", b"\x89PNG\r\n\x1a\n", b"\0\0\0\x18ftypmp42"], ids=len)
def test_unreadable_uploads_leave_no_memory_behind(client, start):
    def upload():
        content = start + bytes(40 * 10**6)
        assert client.post("/api/predict", files={"file": ("a", content)}).status_code == 422
        return memory_mb(client.process)

    sizes = [upload() for _ in range(7)]
    assert max(sizes) - sizes[0] < 100


def test_streams_events_health_metrics_and_the_schema(client):
    streams = client.get("/api/streams")
    assert [(s["state"], s["label"]) for s in streams.json()] == [("up", "soccer"), ("down", None)]
    assert "secret" not in streams.text
    assert [e["event"] for e in client.get("/api/events").json()] == ["down", "label"]
    assert [e["id"] for e in client.get("/api/events?after=1").json()] == [2]
    assert client.get("/api/events", params={"stream": "' OR 1=1 --"}).json() == []
    assert client.get(f"/api/screenshots/{10**30}.jpg").status_code == 422
    assert client.get("/api/events/1/evidence.zip").status_code == 404
    assert client.get("/health").json()["streams"] == {"up": 1, "down": 1}
    families = {
        f.name: f.samples for f in text_string_to_metric_families(client.get("/metrics").text)
    }
    assert families["sportlens_stream_dropped"][0][1:3] == ({"stream": NAME}, 3)
    assert "/api/predict" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_can_neither_read_nor_post(client, headers):
    assert client.get("/api/screenshots/1.jpg", headers=headers).status_code == 403
    changed = client.put("/api/screenshots/1/correction", json={"label": "x"}, headers=headers)
    assert changed.status_code == 403


def test_another_address_needs_a_token(run):
    result = run("serve", "--host=0.0.0.0")
    assert (result.status, "SPORTLENS_TOKEN" in result.err) == (2, True)


def test_a_person_logs_in_corrects_a_label_and_exports_it(small_model, page):
    with serving(small_model, Path("store"), "--token=open-sesame") as client:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert client.get("/metrics", headers=headers).status_code == 401
        asked = []
        page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        page.goto(str(client.base_url))
        page.get_by_label("token").fill("пароль ☃")
        page.get_by_role("button", name="Open").click()
        page.get_by_text("That token is wrong.").wait_for()
        page.get_by_label("token").fill("open-sesame")
        page.get_by_role("button", name="Open").click()
        page.locator("#dead summary").click()
        assert "it sends nothing" in page.locator("[data-state=down]").inner_text()
        page.locator(".card", has_text=NAME).click()
        page.get_by_label("The right label").fill("../tennis")
        page.get_by_role("button", name="Save correction").click()
        page.get_by_role("button", name="Add it as a new class").click()
        page.get_by_text("Saved as ../tennis.").wait_for()
        assert page.locator("#chosen img").evaluate("image => image.naturalWidth") == 480
        page.get_by_role("button", name="Close").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Export corrections").click()
        zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())).extractall()
        assert all(url.startswith(str(client.base_url)) for url in asked)
    [sample] = sportlens.read_labels("corrections")
    assert (sample.label, sample.path.read_bytes()) == (safe_name("../tennis"), TENNIS)


def test_the_wall_on_a_phone(small_model, page):
    with serving(small_model, Path("store")) as client, closing(Store(Path("store"))) as store:
        store.correct(1, "tennis")
        store.start_stream("z", "", False)
        shot = store.add_screenshot(
            "z", time.time() - 600, TENNIS, ("chess", "chess", 0.5), evidence=0
        )
        store.update_stream(
            "z", state="up", label="golf", screenshot=shot, watched=time.time() + 3600
        )
        pairs = [{side: {"screenshot": shot} for side in ("stream", "reference")}]
        store.add_event("match", "z", 0, False, reference="feed", delay_s=3, pairs=pairs)
        page.set_viewport_size({"width": 390, "height": 700})
        page.route("**/1.jpg", lambda route: route.abort(), times=1)
        page.goto(str(client.base_url))
        expect(page.locator(".card").first).to_contain_text(re.compile("chess 50%.*10 min ago"))
        expect(page.locator(".card img[src]")).to_have_count(2, timeout=20_000)
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator(".card").first).to_contain_text(NAME)
        assert client.get("/api/matches").json() == []
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#matches")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.locator(".card", has_text=NAME).click()
        typed = page.get_by_label("The right label")
        typed.fill("half a wo")
        with page.expect_response("**/api/events?*"):
            page.get_by_role("button", name="Refresh").click()
        expect(typed).to_have_value("half a wo")
        page.get_by_role("button", name="View").click()
        expect(typed).to_have_value("tennis")
        expect(page.locator("#chosen")).to_be_in_viewport()
        page.get_by_role("button", name="Remove it").click()
        page.locator("#saved").get_by_role("button", name="Undo").click()
        page.get_by_text("Saved as tennis.").wait_for()
        page.get_by_role("button", name="Close").click()
        page.get_by_role("button", name="Corrections", exact=True).click()
        expect(page.locator("#shots .corrected")).to_have_text(["tennis"])
        page.get_by_role("button", name="Close").click()

        page.get_by_label("Filter").fill("curling")
        expect(page.get_by_text("No stream fits this filter.")).to_be_visible()
        client.process.kill()
        expect(page.locator("body.stale #notice")).to_contain_text("out of date", timeout=20_000)
