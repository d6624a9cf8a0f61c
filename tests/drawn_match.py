"""Writes a match of stick figures as a video, with its tracks in the cache and its table."""

from pathlib import Path

import av
import numpy as np
from playwright.sync_api import expect
from rallies import put_in_cache
from stick_figures import pictures_of, tracks_of


def draw_match(path, hits, seconds, size=(320, 180), rate=25, area=None, flash=False):
    """With `flash`, the frame of each contact is white, so that a test can find it again."""
    times_s = np.arange(round(seconds * rate)) / rate
    contacts = {int(hit.time_s * rate + 1e-6) for hit in hits if flash}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "g": "50"})
        stream.width, stream.height = size
        for number, picture in enumerate(pictures_of(hits, times_s, size)):
            pixels = np.asarray(picture) | np.uint8(255 * (number in contacts))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    put_in_cache(path, tracks_of(hits, seconds), area=area)
    rows = (f"{Path(path).name},{h.time_s},{h.label},{h.player},{h.outcome}\n" for h in hits)
    (table := Path(path).with_suffix(".csv")).write_text(
        "path,time,label,player,outcome\n" + "".join(rows)
    )
    return table


def contact_steps(page, reach=3):
    """Step two strokes about their contact, and give the steps at which each is white."""
    pair, steps = page.locator("#pair"), [[], []]
    page.wait_for_function("() => document.querySelectorAll('#pair .stage small:empty').length > 1")
    pair.locator(".time").click()
    expect(pair.locator(".time")).to_have_text("Contact")
    for step in (*range(-1, -reach - 1, -1), *range(-reach + 1, reach + 1)):
        before, is_back = (
            pair.locator(".time").inner_text(),
            step < int(pair.locator("input").input_value()),
        )
        pair.get_by_label("One frame back" if is_back else "One frame on").click()
        expect(pair.locator(".time")).not_to_have_text(before)
        shades = pair.locator("canvas").evaluate_all(
            "(all) => all.map((each) => each.getContext('2d').getImageData(270, 5, 1, 1).data[0])"
        )
        for own, shade in zip(steps, shades, strict=True):
            own += [step] * (shade > 200)
    return [sorted(set(own)) for own in steps]
