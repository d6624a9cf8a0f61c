"""The cached index of references, for `identify` with no store.

Each video's index is one value of the cache, which verifies it. It is copied whole into the run's
own database before use, so nothing that happens to the cache can change an answer.
"""

import zipfile
from io import BytesIO
from pathlib import Path

from sportlens.copies.references import index_video
from sportlens.core.cache import cache_get, cache_put, code_digest, digest
from sportlens.media.digests import file_digest
from sportlens.store.database import Database


def index_through_cache(database: Database, path: Path) -> str:
    """Index a video as `index_video` does, but reuse the cache's copy of the work if it has one."""
    content = file_digest(path)
    if database.value("SELECT 1 FROM reference_videos WHERE digest = ?", content):
        return index_video(database, path)
    if packed := cache_get([_key(content)]).get(_key(content)):
        _unpack(database, content, packed)
    content = index_video(database, path)
    if not packed:
        cache_put({_key(content): _packed(database, content)})
    return content


def _key(content: str) -> str:
    return digest("reference", content, code_digest())


def _packed(database: Database, content: str) -> bytes:
    [video] = database.rows("SELECT * FROM reference_videos WHERE digest = ?", content)
    with zipfile.ZipFile(packed := BytesIO(), "w") as archive:
        archive.writestr("duration_s", repr(video["duration_s"]))
        archive.writestr("grids", video["grids"])
        for frame in database.rows("SELECT * FROM reference_frames WHERE video = ?", video["id"]):
            archive.writestr(str(frame["tick"]), frame["jpeg"])
    return packed.getvalue()


def _unpack(database: Database, content: str, packed: bytes) -> None:
    with zipfile.ZipFile(BytesIO(packed)) as archive, database.transaction():
        number = database.run(
            "INSERT INTO reference_videos (path, digest, duration_s, grids) VALUES ('', ?, ?, ?)",
            *(content, float(archive.read("duration_s")), archive.read("grids")),
        )
        for tick in filter(str.isdecimal, archive.namelist()):
            row = (number, int(tick), archive.read(tick))
            database.run("INSERT INTO reference_frames VALUES (?, ?, ?)", *row)
