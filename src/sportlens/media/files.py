"""Finds the images and videos in a folder."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sportlens.core.errors import DataError, UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.names import SYSTEM_NAME
from sportlens.media.images import looks_like_image

# The folders of proxies, thumbnails and indexes on a camera's card, by the folder that holds them.
CARD_FOLDERS = {
    "m4root": {"sub", "thmbnl", "general"},
    "xdroot": {"sub", "thmbnl", "general"},
    "pxroot": {"sub", "thmbnl", "general"},
    "avchd": {"avchdtn", "canonthm", "iisvpl"},
    "contents": {"proxy", "icon", "voice"},
    "dcim": {"canonmsc"},
    "misc": {"thm"},
}
BESIDE_DCIM = {"misc", "avf_info"}
# Notes that people keep beside photos. Any other file has to decode, or is reported.
NOTE_SUFFIXES = frozenset(
    ".aae .csv .ini .json .jsonl .md .tsv .txt .xml .xmp .yaml .html .vtt .xlsx .xlsm .ndjson "
    ".srt .ass .ssa .sub .sbv .idx .smi .scc .ttml .nfo .gpx .fit .log .url .edl .eaf .pfsx .boris "
    ".cpi .mpl .bdm .clpi .mpls .bdmv .tid .tdt .bim .ppn .ifo .bup .moi .modd .moff .pgi .bnp "
    ".inp .int .ind .bin .ctg .sav .db .pp3 .dop .gyroflow .wav .fcpxml .otio .onnx .toml".split()
)
# A camera's small copies and thumbnails of its videos. They decode, but are not further footage.
PROXY_NAME = re.compile(r".*\.(lrv|lrf|thm|scr)|(pro_)?lrv_\d{8}_.*", re.IGNORECASE | re.DOTALL)
_IMAGES = "jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|hei[cf]|jp2|ppm"
_VIDEOS = "mp4|m4v|mov|webm|mkv|avi|m2?ts|ts|mpe?g|vob|flv|wmv|ogv|mxf|3gp|h264|insv"
# These tell whether a text in a label file names media. On disk, the content decides.
IMAGE_NAME = re.compile(rf"\.({_IMAGES})(\?.*)?$", re.IGNORECASE)
MEDIA_NAME = re.compile(rf"\.({_IMAGES}|{_VIDEOS})(\?.*)?$", re.IGNORECASE)


def entries(folder: Path) -> list[Path]:
    """List a folder in order, without hidden and system files, models and a camera's folders."""
    try:
        paths = [path for path in folder.iterdir() if not SYSTEM_NAME.fullmatch(path.name)]
    except OSError as error:
        raise UnreadableError(str(folder), f"cannot be listed: {error.strerror}") from error
    own = CARD_FOLDERS.get(folder.absolute().name.lower(), set())
    if any(path.name.lower() == "dcim" for path in paths):
        own = own | BESIDE_DCIM
    kept = (path for path in paths if not (path.name.lower() in own and path.is_dir()))
    wanted = (path for path in kept if MEDIA_NAME.search(path.name) or not _is_model(path))
    return sorted(wanted, key=lambda path: os.path.normcase(path.name))


def _is_model(path: Path) -> bool:
    return any(os.path.exists(path / f"{name}.safetensors") for name in ("head", "spotter"))  # noqa: PTH110


def is_video_name(name: str) -> bool:
    return bool(MEDIA_NAME.search(name)) and not IMAGE_NAME.search(name)


def is_sidecar_name(path: Path) -> bool:
    return path.suffix.lower() in NOTE_SUFFIXES or bool(PROXY_NAME.fullmatch(path.name))


def is_note(path: Path) -> bool:
    """Tell whether a file is a note, a sidecar or a camera's proxy."""
    if PROXY_NAME.fullmatch(path.name):
        return True
    return path.suffix.lower() in NOTE_SUFFIXES and not looks_like_image(path)


def find_media(folder: Path) -> list[Path]:
    """List every file below `folder` that should be media, whatever its extension."""
    media: list[Path] = []
    notes: list[Path] = []
    for path in walk(folder):
        (notes if is_note(path) else media).append(path)
    if proxies := _proxies(media):
        media, notes = [path for path in media if path not in proxies], [*notes, *sorted(proxies)]
    if notes:
        log.info("Passed over %s, such as %s", counted(len(notes), "sidecar file"), notes[0])
    return media


def _proxies(paths: list[Path]) -> set[Path]:
    """Return the files that are named as the proxy of another one among `paths`."""
    originals = {}
    for path in paths:
        stem, folder = path.stem.lower(), path.parent
        if folder.name.lower() in ("proxy", "proxies"):
            originals[path] = folder.parent, stem.removesuffix("_proxy")
        elif stem.endswith("_proxy"):
            originals[path] = folder, stem.removesuffix("_proxy")
    stems = {(path.parent, path.stem.lower()) for path in paths} if originals else set()
    return {path for path, original in originals.items() if original in stems}


def walk(folder: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    visited = visited or set()
    visited.add(folder.resolve())  # links are followed, and may lead in a circle
    for path in entries(folder):
        # A folder that cannot be listed is passed on, to be named with the unreadable files.
        if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            yield path
        elif path.resolve() not in visited:
            yield from walk(path, visited)


def expand(inputs: Iterable[Path]) -> tuple[list[Path], list[UnreadableError]]:
    """Return the files that `inputs` name or hold, and an error for each input that gave none."""
    paths, errors = [], []
    for path in inputs:
        try:
            if not os.path.lexists(path):
                raise UnreadableError(str(path), "no such file or folder")
            if not (found := find_media(path) if path.is_dir() else [path]):
                raise UnreadableError(str(path), "no images or videos in this folder")
            paths += found
        except UnreadableError as error:
            errors.append(error)
    return paths, errors


def files_in(inputs: Iterable[Path]) -> list[Path]:
    """Return the files that `inputs` name or hold, and raise if an input gives none."""
    paths, errors = expand(inputs)
    if errors:
        raise DataError(str(errors[0]))
    return paths
