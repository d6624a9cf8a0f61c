"""Recycle bins, snapshots, camera proxies and sidecars are not data."""

from pathlib import Path

import pytest
from synthetic import draw

from sportlens import read_labels
from sportlens.media.files import find_media


def lay_out(*names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        if name.lower().endswith((".jpg", ".thm")):
            draw("tennis", 0).save(Path("data", name), "JPEG")
        else:
            Path("data", name).write_bytes(b"x")


@pytest.mark.parametrize(
    "name",
    "@Recycle,@Recently-Snapshot,#recycle,#snapshot,@eaDir,~snapshot,.snapshot,$RECYCLE.BIN,"
    "RECYCLER,.Trashes,@GMT-2026.01.01-01.00.00,Network Trash Folder".split(","),
)
def test_a_bin_or_snapshot_is_no_class_and_no_group(name):
    lay_out("golf/1.jpg", "tennis/1.jpg", f"{name}/golf/2.jpg", f"golf/{name}/3.jpg")
    assert [sample.label for sample in read_labels("data")] == ["golf", "tennis"]
    Path("data/l.csv").write_text("path,label\n2.jpg,golf\ntennis/1.jpg,tennis")
    assert [sample.label for sample in read_labels("data/l.csv", skip_missing=True)] == ["tennis"]


CARDS = {
    "gopro": "DCIM/100GOPRO/GX01.MP4 DCIM/100GOPRO/GL01.LRV DCIM/100GOPRO/GX01.THM MISC/card",
    "dji": "DCIM/DJI_001/D1.MP4 DCIM/DJI_001/D1.LRF DCIM/DJI_001/D1.SRT MISC/THM/100/D1.SCR",
    "sony": "M4ROOT/CLIP/C1.MP4 M4ROOT/CLIP/C1M01.XML M4ROOT/SUB/C1S03.MP4 M4ROOT/THMBNL/C1T01.JPG",
    "insta360": "VID_20260101_101010_00_001.insv LRV_20260101_101010_11_001.insv",
    "avchd": "AVCHD/BDMV/STREAM/0.MTS AVCHD/BDMV/CLIPINF/0.CPI AVCHD/BDMV/INDEX.BDM "
    "AVCHD/BDMV/PLAYLIST/0.MPL AVCHD/AVCHDTN/THUMB.TID",
    "editor": "a.mov Proxy/a.mov Proxies/a_Proxy.mp4 a_proxy.mp4",
}


@pytest.mark.parametrize("names", CARDS.values(), ids=CARDS)
def test_a_card_has_one_video(names):
    lay_out(*names.split())
    assert find_media(Path("data")) == [Path("data", names.split()[0])]


def test_ordinary_folders_may_have_a_cameras_names():
    lay_out("misc/1.jpg", "sub/1.jpg", "proxy/1.jpg")
    assert [sample.label for sample in read_labels("data")] == ["misc", "proxy", "sub"]
