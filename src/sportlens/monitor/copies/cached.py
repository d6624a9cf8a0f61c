"""The cached index of references, for `identify` with no store.

Each video's index is a zip file, whose checksums reveal any damage. It is copied whole into the
run's own database before use, so nothing that happens to the cache can change an answer.
"""

import zipfile
from contextlib import suppress
from pathlib import Path

from sportlens.cache import cache_folder, code_digest, digest
from sportlens.errors import OutputError
from sportlens.media.digests import file_digest
from sportlens.monitor.copies.references import forget, index_video
from sportlens.monitor.database import Database
from sportlens.storage import atomic


def index_through_cache(database: Database, path: Path) -> str:
    """Do as `index_video` does, with the cache's help where it has a sound copy."""
    content = file_digest(path)
    entry = _entry(content)
    is_known = database.value("SELECT 1 FROM reference_videos WHERE digest = ?", content)
    is_cached = is_known or _load(database, content, entry)
    content = index_video(database, path)
    if not is_cached:
        with suppress(OSError, OutputError):  # a full or read-only cache only costs time
            _save(database, content)
    return content


def _entry(content: str) -> Path:
    return cache_folder() / "references" / f"{digest(content, code_digest())}.zip"


def _load(database: Database, content: str, entry: Path) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:
            own, duration_s, count = archive.read("about").decode().split()
            ticks = [name for name in archive.namelist() if name.isdecimal()]
            if (own, int(count)) != (content, len(ticks)):
                return False
            number = database.run(
                "INSERT INTO reference_videos (path, digest, duration_s, grids) "
                "VALUES ('', ?, ?, ?)",
                *(content, float(duration_s), archive.read("grids")),
            )
            with database.transaction():
                for tick in ticks:
                    row = (number, int(tick), archive.read(tick))
                    database.run("INSERT INTO reference_frames VALUES (?, ?, ?)", *row)
    except Exception:  # on a damaged file, zipfile raises nearly any type
        if number := database.value("SELECT id FROM reference_videos WHERE digest = ?", content):
            forget(database, number)
        return False
    return True


def _save(database: Database, content: str) -> None:
    [video] = database.rows("SELECT * FROM reference_videos WHERE digest = ?", content)
    frames = database.rows("SELECT tick, jpeg FROM reference_frames WHERE video = ?", video["id"])
    entry = _entry(content)
    for folder in (cache_folder(), entry.parent):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with atomic(entry) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("about", f"{content} {video['duration_s']} {len(frames)}")
        archive.writestr("grids", video["grids"])
        for frame in frames:
            archive.writestr(str(frame["tick"]), frame["jpeg"])
