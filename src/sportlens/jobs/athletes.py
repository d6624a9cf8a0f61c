"""Finds the athletes of many videos, here or on a cluster. Each video's tracks are cached."""

from collections.abc import Sequence
from pathlib import Path

from sportlens.athletes.selection import cache_key, video_athletes
from sportlens.athletes.tracks import Track, packed, unpacked
from sportlens.core.cache import cache_get, cache_put
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import note
from sportlens.core.parallel import batched, map_threads
from sportlens.core.progress import progress
from sportlens.data.readers.missing_media import video_length
from sportlens.jobs.spreading import spread
from sportlens.model.encoder import Encoder
from sportlens.model.moment_encoder import MomentEncoder

VIDEOS_AT_ONCE = 2  # each holds five seconds of frames, and keeps more than one core busy


def athletes_of(
    encoder: Encoder, paths: Sequence[Path], notes: list[str]
) -> dict[Path, list[Track]]:
    """Give the tracks of each video that can be read. The others are named in the notes."""
    lengths = dict(zip(paths, map_threads(video_length, paths), strict=True))
    keys = {path: cache_key(path) for path in paths if lengths[path]}
    known = cache_get(list(keys.values()))
    new = [path for path in paths if keys.get(path) not in known]
    ray = encoder.runtime.ray
    with progress("Seconds of video", int(sum(lengths[path] or 0 for path in new))) as advance:

        def work(own: Encoder, batch: list[Path]) -> list[tuple[Path, bytes | UnreadableError]]:
            def one(path: Path) -> bytes | UnreadableError:
                assert isinstance(own, MomentEncoder)
                try:
                    return packed(video_athletes(own.pose, path, count))
                except UnreadableError as error:
                    return error.bare()

            return list(zip(batch, map_threads(one, batch), strict=True))

        count = (lambda _: None) if ray else advance
        originals = {path.absolute(): path for path in new}
        batches = batched(originals, 1 if ray else VIDEOS_AT_ONCE)
        for results in spread(encoder, work, batches, lambda path: path):
            for absolute, result in results:
                path = originals[absolute]
                if isinstance(result, UnreadableError):
                    note(notes, f"Left out, as it is unreadable: {path}: {result.cause}")
                    continue
                known[keys[path]] = result
                if ray:
                    cache_put({keys[path]: result})
                    advance(int(lengths[path] or 0))
    return {path: unpacked(known[key]) for path, key in keys.items() if key in known}
