"""Finding where whole files, each with a header of its own, were joined end to end.

FFmpeg would read such a file as its first piece, or mix the pieces up.
"""

import mmap
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from sportlens.media.containers import VideoSource

MOST_PIECES = 2000
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
# How each format's header begins. In Ogg, each track has a first page, and those come together.
HEADERS = {
    "matroska,webm": re.compile(rb"\x1a\x45\xdf\xa3.{1,60}?(?:matroska|webm)", re.DOTALL),
    "flv": re.compile(rb"FLV\x01.\0\0\0\x09\0\0\0\0", re.DOTALL),
    "ogg": re.compile(rb"OggS\0\x02\0{8}(?:.{1,400}?OggS\0\x02)*", re.DOTALL),
}

Content = bytes | mmap.mmap


def piece_ranges(source: VideoSource, form: str) -> list[tuple[int, int]]:
    """Give the range of bytes of each piece. An ordinary file is one piece."""
    if isinstance(source, bytes):
        return _ranges(source, form)
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _ranges(content, form)


def _ranges(content: Content, form: str) -> list[tuple[int, int]]:
    found: Iterator[int] = iter(())
    if form.startswith("mov"):
        found = _mp4_headers(content)
    elif form in HEADERS:
        skipped = _stated_matroska_bytes(content) if form.startswith("matroska") else 0
        found = (header.start() for header in HEADERS[form].finditer(content, skipped))
    starts = sorted({0, *islice(found, MOST_PIECES + 1)})
    if len(starts) > MOST_PIECES:
        raise ValueError(f"it is joined from more than {MOST_PIECES:,} files")
    return list(pairwise([*starts, len(content)]))


def _mp4_headers(content: Content) -> Iterator[int]:
    """Walk from box to box. Each starts with its size and its name."""
    place = 0
    while (size := int.from_bytes(content[place : place + 4])) == 1 or size >= 8:
        if content[place + 4 : place + 8] == b"ftyp":
            yield place
        place += size if size > 1 else max(int.from_bytes(content[place + 8 : place + 16]), 16)


def _stated_matroska_bytes(content: Content) -> int:
    """The first piece's length by its header, which spares a search. It is 0 for a live one."""
    place = content.find(MATROSKA_SEGMENT, 0, 4096) + len(MATROSKA_SEGMENT)
    length = 9 - content[place].bit_length()  # the leading zeros say how long the number is
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(content[place : place + length]) & unknown
    return 0 if size == unknown else place + length + size
