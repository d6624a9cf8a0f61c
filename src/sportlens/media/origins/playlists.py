"""What HLS playlists and DASH manifests have in common: variants, and segments in order."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from sportlens.media.streams import StreamError

MOST_PLAYLIST_BYTES = 4 * 2**20
MOST_SEGMENTS = 100_000
MOST_ADDRESS_BYTES = 64 * 2**20  # in all, once templates and variables are filled in
RECENT = 50  # Only this many of a live playlist's segments can still be of use.
SLACK_S = 12  # A live segment may come this much earlier or later than it is announced.
ENOUGH_LINES = 360  # more than any default model sees, and enough for a person to recognise
ENOUGH_BITS = 500_000  # a second, for a variant that does not state its size
PROTECTED = "it is protected by DRM"
NO_VIDEO = "it has no video track"
TOO_LONG = f"its addresses come to more than the limit of {MOST_ADDRESS_BYTES // 2**20} MB"
_NUMBER = re.compile(r"\s*[+-]?(\d{1,20}(\.\d{1,20})?|\.\d{1,20})", re.ASCII)
_SOUND_OR_TEXT = ("mp4a", "mp3", "ac-3", "ec-3", "ac-4", "opus", "flac", "vorbis", "stpp", "wvtt")


@dataclass(frozen=True)
class RemoteRange:
    """A file on a server, or `count` of its bytes from `first` on."""

    url: str = field(repr=False)
    first: int = 0
    count: int | None = None


@dataclass(frozen=True)
class MediaSegment:
    part: RemoteRange
    number: int
    duration_s: float
    header: RemoteRange | None = None
    """The bytes that a decoder needs before it, as fragmented MP4 has."""
    key: tuple[str, bytes] | None = field(default=None, repr=False)
    """The address of its AES-128 key, and the initialisation vector."""

    @property
    def identity(self) -> tuple[int, str, int]:
        """A frozen playlist may still renew the tokens in its queries, so those are left out.

        A playlist that does not count its segments may have nothing else to tell them apart.
        """
        url = self.part.url
        return self.number, url.partition("?")[0] if self.number > 10 else url, self.part.first


@dataclass(frozen=True)
class Playlist:
    segments: Sequence[MediaSegment] = ()
    has_ended: bool = False
    variants: Sequence[str] = ()
    """The addresses of other playlists, the most suitable first."""
    whole_file: str | None = None
    """The address of one file that holds all of the video."""
    early: int = 0
    """How many of the last segments are not due yet by the clock."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What its variants may import."""


def number(text: str | None, default: float = 0) -> float:
    """Read the number that a text starts with, as players do. A whole one stays an exact int."""
    found = _NUMBER.match(text or "")
    if not found:
        return default
    value = Decimal(found[0])
    return int(value) if value == int(value) else float(value)


def sensible_s(duration_s: float) -> float:
    return min(max(duration_s, 0.1), 3600)


def slack_steps(duration_s: float) -> int:
    """Give the number of segments to look through, on each side of the one that is due."""
    return min(max(math.ceil(SLACK_S / duration_s), 2), SLACK_S)


def within_limits(segments: Iterable[MediaSegment]) -> list[MediaSegment]:
    listed, size = [], 0
    for segment in segments:
        listed.append(segment)
        if len(listed) > MOST_SEGMENTS:
            raise StreamError(f"it has more than the limit of {MOST_SEGMENTS:,} segments")
        size += len(segment.part.url) + len(segment.header.url if segment.header else "")
        if (size := size + len(segment.key[0] if segment.key else "")) > MOST_ADDRESS_BYTES:
            raise StreamError(TOO_LONG)
    return listed


def lacks_video(codecs: str) -> bool:
    return all(codec.strip().lower().startswith(_SOUND_OR_TEXT) for codec in codecs.split(","))


def suitability(lines: float, bits: float) -> tuple[int, float, float]:
    """Sort variants: the smallest that is large enough first, or else the largest."""
    size = lines / ENOUGH_LINES if lines else bits / ENOUGH_BITS
    return size < 1, abs(size - 1), bits
