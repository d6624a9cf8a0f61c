from pathlib import Path

import numpy as np
import pytest
from drawn import write_video
from PIL import Image, ImageOps
from synthetic import draw

from sportlens import UnreadableError
from sportlens.media.video import open_video


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv", "http:a.mov"])
def test_each_time_gives_the_frame_that_shows_then(name):
    write_video(name, [Image.new("L", (64, 48), 2 * index) for index in range(120)], rate=5)
    times = [0, 0.3, 0.35, 7.1, 15.05, 23.9]
    with open_video(Path(name)) as video:
        assert video.duration_s == pytest.approx(24, abs=0.5)
        frames = list(video.frames_at(times))
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.2, 0.2, 7, 15, 23.8])
    assert [np.mean(frame.image) for frame in frames] == pytest.approx(
        [0, 2, 2, 70, 150, 238], abs=2
    )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_turned_and_mirrored_as_a_player_would(degrees, mirrored):
    picture = draw("tennis", 0)
    write_video("a.mp4", [picture] * 2, display=(degrees, mirrored))
    expected = picture.rotate(degrees, expand=True)
    expected = ImageOps.mirror(expected) if mirrored else expected
    with open_video(Path("a.mp4")) as video:
        [frame] = video.frames_at([0])
    assert np.abs(np.asarray(frame.image, float) - expected).mean() < 5


def test_a_playlist_cannot_open_other_files():
    write_video("secret.ts", [draw("tennis", 0)] * 5)
    Path("a.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nsecret.ts\n#EXT-X-ENDLIST"
    )
    Path("a.mp4").write_text("ffconcat version 1.0\nfile secret.ts\n")
    for name in ("a.m3u8", "a.mp4"):
        with pytest.raises(UnreadableError, match=f"{name}: not a video"), open_video(Path(name)):
            pass


def test_real_samples(shared):
    sizes = {}
    for path in (shared / "decoders").glob("*/*.mp4"):
        with open_video(path) as video:
            first, last = video.frames_at([0, video.duration_s])
        assert -0.1 < first.time_s < 0.1 < last.time_s
        sizes[path.stem] = first.image.size
    assert (sizes["sample_edit_list"], sizes["nasa_13013_rotated"]) == ((1080, 1920), (270, 480))
