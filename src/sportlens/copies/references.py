"""References: indexed videos in the store, and the last minutes of a live stream."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from sportlens.copies.signatures import GRID, RATE, grid_of
from sportlens.core.arrays import Pixels
from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.messages import log
from sportlens.core.options import DEFAULT_STORE, PathLike, several
from sportlens.core.parallel import batched
from sportlens.core.progress import progress
from sportlens.media.digests import file_digest
from sportlens.media.files import files_in, find_media
from sportlens.media.images import to_jpeg
from sportlens.media.video import open_video
from sportlens.store.database import Database

STORED_SIDE, STORED_QUALITY = 160, 70
LIVE_S = 720  # This allows for ten minutes of delay, plus the time that a match takes.


class Reference(Protocol):
    """An original to find copies of. Its frames are numbered by tick: seconds times `RATE`."""

    name: str
    first_tick: int

    def grids(self) -> Pixels:
        """Return tiny grey frames, from `first_tick` on. A missing frame is all zeros."""

    def jpeg(self, tick: int) -> bytes | None: ...


@dataclass(frozen=True)
class IndexedVideo:
    """A reference video in the store, as `references` lists it. `digest` is its SHA-256."""

    path: str
    digest: str
    duration_s: float


class StoredReference:
    first_tick = 0

    def __init__(self, database: Database, number: int, video: IndexedVideo) -> None:
        self.name, self.video = video.path, video
        self._database, self._number = database, number

    def grids(self) -> Pixels:
        content = self._database.value(
            "SELECT grids FROM reference_videos WHERE id = ?", self._number
        )
        return np.frombuffer(content or b"", np.uint8).reshape(-1, *GRID[::-1])

    def jpeg(self, tick: int) -> bytes | None:
        query = "SELECT jpeg FROM reference_frames WHERE video = ? AND tick = ?"
        content: bytes | None = self._database.value(query, self._number, tick)
        return content

    def screenshot(self, tick: int) -> bytes | None:
        """Return a frame from the video if that is unchanged, or else the small stored one."""
        try:
            if file_digest(path := Path(self.video.path)) == self.video.digest:
                with open_video(path, 1280) as video:
                    return to_jpeg(video.frame_at(tick / RATE).image)
        except UnreadableError:
            pass
        return self.jpeg(tick)


class LiveReference:
    def __init__(self, name: str) -> None:
        self.name, self.first_tick = name, 0
        self._frames: deque[tuple[Pixels, bytes | None]] = deque()

    def add(self, clock_s: float, jpeg: bytes) -> None:
        frames, blank = self._frames, (np.zeros(GRID[::-1], np.uint8), None)
        tick = int(clock_s * RATE)
        if abs(tick - self.first_tick - len(frames)) > LIVE_S * RATE:
            frames.clear()
        while frames and self.first_tick + len(frames) > tick:  # The clock went back.
            frames.pop()
        self.first_tick = self.first_tick if frames else tick
        frames.extend([blank] * (tick - self.first_tick - len(frames)))
        grid = grid_of(Image.open(BytesIO(jpeg)))
        frames.append((grid, jpeg) if grid.any() else blank)
        while len(frames) > LIVE_S * RATE:
            frames.popleft()
            self.first_tick += 1

    def grids(self) -> Pixels:
        return np.array([grid for grid, _ in self._frames], np.uint8).reshape(-1, *GRID[::-1])

    def jpeg(self, tick: int) -> bytes | None:
        index = tick - self.first_tick
        return self._frames[index][1] if 0 <= index < len(self._frames) else None

    screenshot = jpeg


def stored_references(database: Database) -> list[StoredReference]:
    query = (
        "SELECT id, path, digest, duration_s FROM reference_videos WHERE length(grids) ORDER BY id"
    )
    rows = database.rows(query)
    return [StoredReference(database, row.pop("id"), IndexedVideo(**row)) for row in rows]


def index_video(database: Database, path: Path) -> str:
    """Add a video in place of any earlier footage at its path, and give its digest.

    A video that is already there, under any name, is not read again.
    """
    content, place = file_digest(path), _as_stored(path.absolute())
    done = "SELECT 1 FROM reference_videos WHERE digest = ? AND length(grids)"
    if not database.value(done, content):
        _read_frames(database, path, content)
    with database.transaction():
        database.run("UPDATE reference_videos SET path = ? WHERE digest = ?", place, content)
        query = "SELECT id, path FROM reference_videos WHERE digest != ? AND instr(path, ?)"
        for row in database.rows(query, content, _as_stored(path.name)):
            if _location(row["path"]) == _location(path):
                log.warning("%s: it has changed, so its earlier footage is dropped", path)
                remove_reference(database, row["id"])
    return content


def _as_stored(path: PathLike) -> str:
    return os.fspath(path).encode(errors="replace").decode()


def _location(path: PathLike) -> Path:
    """Return one spelling for all the paths to a file, whether or not the file still exists."""
    folder, name = os.path.split(path)
    return Path(_as_stored(os.path.realpath(folder)), _as_stored(name))


def remove_reference(database: Database, number: int) -> None:
    with database.transaction():
        database.run("DELETE FROM reference_frames WHERE video = ?", number)
        database.run("DELETE FROM reference_videos WHERE id = ?", number)


def _read_frames(database: Database, path: Path, content: str) -> None:
    with open_video(path, STORED_SIDE) as video:
        count, grids = int(video.duration_s * RATE - 1e-6) + 1, list[Pixels]()
        # A video is searched only once its grids are stored, so it can be written in short
        # transactions, which let other processes use the store meanwhile.
        database.run(
            "INSERT OR IGNORE INTO reference_videos (path, digest, duration_s) VALUES (?, ?, ?)",
            *(_as_stored(path.absolute()), content, video.duration_s),
        )
        number = database.value("SELECT id FROM reference_videos WHERE digest = ?", content)
        with progress(f"Indexing {path.name}", count) as advance:
            for ticks in batched(range(count), 256):
                images = [video.frame_at(tick / RATE).image for tick in ticks]
                grids += map(grid_of, images)
                rows = [
                    (number, tick, to_jpeg(image, STORED_QUALITY))
                    for tick, image in zip(ticks, images, strict=True)
                    if grids[tick].any()
                ]
                with database.transaction():
                    for row in rows:
                        database.run("REPLACE INTO reference_frames VALUES (?, ?, ?)", *row)
                advance(len(ticks))
    statement = "UPDATE reference_videos SET grids = ? WHERE id = ?"
    database.run(statement, np.array(grids).tobytes(), number)


def references(
    *,
    add: PathLike | Sequence[PathLike] = (),
    remove: PathLike | Sequence[PathLike] = (),
    store: PathLike = DEFAULT_STORE,
) -> list[IndexedVideo]:
    """Index videos into the store, or take them out, and give those that it then holds.

    Args:
        add: Videos, or folders of them. A file that has changed replaces its earlier footage.
        remove: Videos, or folders of them. They need not exist any more.
        store: The store's folder.

    Example:
        held = sportlens.references(add="archive", remove="archive-2019")
    """
    added, removed = ([Path(path) for path in several(given)] for given in (add, remove))
    with closing(Database(Path(store), create=bool(added))) as database:
        numbers = {number for path in removed for number in _references_at(database, path)}
        with database.transaction():
            for number in numbers:
                remove_reference(database, number)
        for path in files_in(added):
            index_video(database, path)
        return [reference.video for reference in stored_references(database)]


def _references_at(database: Database, path: Path) -> list[int]:
    """Find the references that were added from this file or folder, or whose footage is in it."""
    contents = set()
    for file in find_media(path) if path.is_dir() else [path]:
        with suppress(UnreadableError):  # A deleted file is still found by its path.
            contents.add(file_digest(file))
    own = {_location(path), Path(_as_stored(os.path.realpath(path))), path.absolute()}
    numbers = [
        row["id"]
        for row in database.rows("SELECT id, path, digest FROM reference_videos")
        if row["digest"] in contents
        or any(own & {each, *each.parents} for each in (Path(row["path"]), _location(row["path"])))
    ]
    if not numbers:
        raise DataError(f"{path}: not a reference in {database.folder}, nor a folder of any")
    return numbers
