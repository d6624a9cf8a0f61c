"""Sets up a review, and works its page as a person would."""

import csv
from contextlib import contextmanager
from pathlib import Path

from drawn import write_video
from playwright.sync_api import expect
from quickly import QUICKLY
from rig import served
from synthetic import draw

from sportlens.tagging.session import Session
from sportlens.tagging.tags import Tag

SECONDS, RATE = 20, 25
HEADER = "path,time,label,player,stroke\n"
SEEK = """(time) => new Promise((done) => {
    const video = document.querySelector("video");
    video.addEventListener("seeked", () => setTimeout(done, 60), { once: true });
    video.currentTime = time;
})"""
expect.set_options(timeout=60_000)


def reviewing(*arguments, port=None):
    return served(
        "--no-strokes", *arguments, "-o", "labels.csv", program=QUICKLY, command="review", port=port
    )


@contextmanager
def prepared(table=None, proposals=(), videos=("a.mp4", "b.mp4")):
    """Serve a table with a `stroke` tag, and a forehand drive proposed at each (video, time)."""
    for name in videos:
        picture = draw("tennis", "still").resize((96, 54))
        write_video(name, [picture] * SECONDS * RATE, rate=RATE)
    if table:
        Path("labels.csv").write_text(table)
        lengths = dict.fromkeys(map(Path, videos), SECONDS)
        session = Session(Path("labels.csv"), lengths, {"tags": ["stroke"]})
        values = {"label": "forehand", "player": "near", "stroke": "drive"}
        found = [
            Tag(f"p{n}", video, time_s, None, values, 0.5 + n / 100)
            for n, (video, time_s) in enumerate(proposals)
        ]
        for name in videos:
            session.propose(name, [each for each in found if each.video == name], "moments")
    with reviewing(*videos) as client:
        yield client


class Screen:
    def __init__(self, page, client):
        self.page, self.client = page, client
        page.goto(str(client.base_url))
        self.wait("video.readyState > 1")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def wait(self, condition):
        self.page.wait_for_function(
            f"() => {{ const video = document.querySelector('video'); return {condition}; }}",
            timeout=60_000,
        )

    def wait_until_still_at(self, time_s):
        near = f"Math.abs(video.currentTime - {time_s}) < 0.02"
        self.wait(f"video.readyState > 1 && video.paused && !video.seeking && {near}")

    def seek(self, time_s):
        self.wait("video.readyState > 1")
        self.page.evaluate(SEEK, time_s + 0.001)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def press_when(self, selector, text, key):
        """Press in the very frame in which a text shows, however busy the machine is."""
        shows = f"document.querySelector('{selector}').textContent.includes('{text}')"
        event = f"new KeyboardEvent('keydown', {{ key: '{key}', bubbles: true }})"
        self.wait(f"{shows} && document.body.dispatchEvent({event})")

    def shows(self, selector, text):
        """An empty text asks that the element has none."""
        found = expect(self[selector])
        found.to_contain_text(text) if text else found.to_be_empty()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def value(self, name):
        return self["#fields button"].filter(has_text=name)

    def add_classes(self, names):
        self.press("Shift+N")
        self.page.keyboard.type(names)
        self.press("Enter")
        expect(self["#naming"]).to_be_hidden()

    def rows(self):
        """Give the table's rows once all is saved, each as one text with no empty cells."""
        expect(self["#saved"]).to_have_text("Saved")
        with Path("labels.csv").open(newline="") as file:
            return [" ".join(filter(None, row)) for row in list(csv.reader(file))[1:]]


@contextmanager
def another_tab(page, client, **options):
    """`options` are those of a browser's context, such as its screen."""
    with page.context.browser.new_context(**options) as context:
        other, errors = context.new_page(), []
        other.on("pageerror", lambda error: errors.append(error))
        yield Screen(other, client)
    assert not errors
