"""What HLS playlists and DASH manifests have in common: variants, and segments in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

MOST_PLAYLIST_BYTES = 4 * 2**20
MOST_SEGMENTS = 100_000
ENOUGH_LINES = 360  # more than any default model sees, and enough for a person to recognise
ENOUGH_BITS = 500_000  # a second, for a variant that does not state its size
PROTECTED = "it is protected by DRM"


@dataclass(frozen=True)
class Part:
    """A file on a server, or `count` of its bytes from `first` on."""

    url: str = field(repr=False)
    first: int = 0
    count: int | None = None


@dataclass(frozen=True)
class Segment:
    part: Part
    number: int
    duration_s: float
    header: Part | None = None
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
    segments: Sequence[Segment] = ()
    has_ended: bool = False
    variants: Sequence[str] = ()
    """The addresses of other playlists, the most suitable first."""
    whole_file: str | None = None
    """The address of one file that holds all of the video."""


def suitability(lines: int, bits: int) -> tuple[int, float, float]:
    """Sort variants: the smallest that is large enough first, or else the largest."""
    size = lines / ENOUGH_LINES if lines else bits / ENOUGH_BITS
    return size < 1, abs(size - 1), bits
