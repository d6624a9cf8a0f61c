"""Exporting zip files from the store: corrections to train on, and the evidence of a match."""

import hashlib
import json
import time
import zipfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from sportlens.core.cache import digest
from sportlens.core.errors import DataError
from sportlens.core.messages import log
from sportlens.core.names import folder_names
from sportlens.core.options import DEFAULT_STORE, PathLike
from sportlens.core.storage import atomic, check_new_file
from sportlens.store.records import Store, iso_time

LIBRARIES = ("sportlens", "av", "numpy", "opencv-python-headless", "pillow")


def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def write_corrections(store: Store, file: IO[bytes]) -> None:
    """Write the corrected screenshots as a zip file of class folders.

    One stream's screenshots of one hour look alike, so they share a subfolder. That keeps them in
    the same split.
    """
    rows = store.corrections()
    folders = folder_names(row["correction"] for row in rows)
    with zipfile.ZipFile(file, "w") as archive:
        for row in rows:
            group = f"{digest(row['stream'])[:8]}-{iso_time(row['time'])[:13]}"
            name = f"corrections/{folders[row['correction']]}/{group}/{row['id']}.jpg"
            if (path := store.screenshot_path(row["id"])).exists():
                archive.write(path, name)
            else:
                log.warning("%s: it is gone, so its correction is left out", path)


def write_evidence(store: Store, number: int, file: IO[bytes]) -> None:
    event = store.event(number)
    if not event or event["event"] != "match":
        raise DataError(f"{store.folder}: it has no match with the id {number}")
    with zipfile.ZipFile(file, "w") as archive:
        pairs: list[dict[str, Any]] = []
        for index, pair in enumerate(event["pairs"], 1):
            pairs.append({})
            for side, shot in pair.items():
                path, name = store.screenshot_path(shot["screenshot"]), f"{index}-{side}.jpg"
                if not path.exists():
                    raise DataError(f"{path}: this screenshot is past the retention limit")
                if hashlib.sha256(content := path.read_bytes()).hexdigest() != shot["sha256"]:
                    raise DataError(f"{path}: this screenshot has changed since the match")
                archive.writestr(name, content)
                pairs[-1][side] = shot | {"file": name}
        head = {"format": "sportlens-evidence", "format_version": 1}
        manifest = head | event | {"pairs": pairs, "exported": iso_time(time.time())}
        archive.writestr("evidence.json", json.dumps(manifest, indent=2))


def export_evidence(event: int, output: PathLike, *, store: PathLike = DEFAULT_STORE) -> None:
    """Write the times, offset, screenshots, hashes and versions of a match to a new zip file.

    Args:
        event: The `id` of a match event that `watch` reported.
        output: The zip file to write. It must not exist yet.
        store: The folder that `watch` wrote.

    Example:
        sportlens.export_evidence(42, "match.zip", store="sportlens-store")
    """
    check_new_file(Path(output))
    with (
        closing(Store(Path(store), create=False)) as opened,
        atomic(Path(output)) as draft,
        draft.open("wb") as file,
    ):
        write_evidence(opened, event, file)
