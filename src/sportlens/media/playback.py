"""Makes any video playable in a browser, on sportlens's own clock."""

import threading
from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from sportlens.core.errors import UnreadableError
from sportlens.core.storage import file_state
from sportlens.media.containers import choose_microphones, open_container
from sportlens.media.cutting import write_piece
from sportlens.media.recordings import IndexedRecording
from sportlens.media.video import Video, named_video_errors, open_video

PIECE_S = 2
PIECE_SIDE = 960
OPEN_VIDEOS, KEPT_PIECES = 3, 64
PROGRESSIVE = (0, 1)  # FFmpeg's field orders: unknown, and progressive


@dataclass(frozen=True)
class Playable:
    duration_s: float
    start_s: float
    rate: float
    has_sound: bool
    is_plain: bool
    """Whether browsers play the file itself with the same clock. Otherwise they need pieces."""
    piece_s: float = PIECE_S


class Playback:
    """Keeps the last few videos open, since opening a broadcast recording reads all of it."""

    def __init__(self) -> None:
        self._open: OrderedDict[object, tuple[ExitStack, Video, Playable]] = OrderedDict()
        self._lock = threading.Lock()
        self._pieces = lru_cache(KEPT_PIECES)(self._encoded)

    def about(self, path: Path) -> Playable:
        with self._lock:
            return self._opened(path)[1]

    def piece(self, path: Path, number: int) -> bytes:
        """Give a fragmented MP4 of the `number`th `PIECE_S` seconds, whose times start at zero."""
        with self._lock:
            return self._pieces(path, file_state(path), number)

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1][0].close()

    def _encoded(self, path: Path, _state: object, number: int) -> bytes:
        (video, about), start_s, file = self._opened(path), number * PIECE_S, BytesIO()
        if start_s >= video.duration_s:
            raise UnreadableError(str(path), f"it ends before {start_s} s")
        with named_video_errors(path):
            end_s = min(start_s + PIECE_S, video.duration_s)
            write_piece(video, start_s, end_s, file, has_sound=about.has_sound)
        return file.getvalue()

    def _opened(self, path: Path) -> tuple[Video, Playable]:
        if (key := (path, file_state(path))) not in self._open:
            with ExitStack() as stack:
                video = stack.enter_context(open_video(path, PIECE_SIDE))
                times = video.duration_s, video.start_s, float(video.rate)
                about = Playable(*times, video.has_sound(), _is_plain(path, video))
                self._open[key] = stack.pop_all(), video, about
            if len(self._open) > OPEN_VIDEOS:
                self._open.popitem(last=False)[1][0].close()
        self._open.move_to_end(key)
        return self._open[key][1:]


def _is_plain(path: Path, video: Video) -> bool:
    if not isinstance(video.recording, IndexedRecording) or video.recording.is_cut_off:
        return False
    with open_container(path) as container:
        [first, *others] = [track.codec_context for track in container.streams.video]
        sounds = [track.codec_context for track in container.streams.audio]
        return (
            container.format.name.startswith("mov")
            and not (others or container.start_time or video.start_s)
            and (first.name, first.pix_fmt) in (("h264", "yuv420p"), ("h264", "yuvj420p"))
            and first.field_order in PROGRESSIVE
            and all(sound and sound.name == "aac" for sound in sounds)
            # A browser plays only one track.
            and len(choose_microphones(container, container.streams.video[0])) < 2
        )
