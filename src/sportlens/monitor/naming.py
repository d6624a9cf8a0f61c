"""Names the streams of a list that changes, so that those which stay keep their names."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from sportlens.core.errors import OutputError
from sportlens.monitor.settings import Stream
from sportlens.store.records import Store
from sportlens.store.stream_names import migrated_names, stream_names, without_url


class Names:
    def __init__(self, store: Store) -> None:
        self._store, self._key = store, store.value("SELECT naming_key FROM store")
        self._given: dict[tuple[str, str, int], str] = {}

    def shown(self, name: str) -> str:
        """Hide the secrets of any URL in a name that the user gave."""
        return without_url(name, self._key)

    def of(self, streams: Sequence[Stream]) -> list[Stream]:
        """Name the streams, and join new ones to any history that version 1 of the store had."""
        seen: Counter[tuple[str, str]] = Counter()
        entries = []
        for stream in streams:
            entries.append((stream.name, stream.url, seen[stream.name, stream.url]))
            seen[stream.name, stream.url] += 1
        given = {entry: self._given[entry] for entry in entries if entry in self._given}
        new, taken = [entry for entry in entries if entry not in given], set(given.values())
        pairs = [entry[:2] for entry in new]
        for entry, name in zip(new, stream_names(pairs, self._key), strict=True):
            numbered = (f"{name} #{number}" if number > 1 else name for number in count(1))
            given[entry] = next(each for each in numbered if each not in taken)
            taken.add(given[entry])
        earlier = zip(migrated_names(pairs, self._key), map(given.__getitem__, new), strict=True)
        with suppress(OutputError):  # With a full disk, the history stays under its old name.
            self._store.move_history({old: name for old, name in earlier if old not in taken})
        self._given = given
        return [
            s.model_copy(update={"name": given[e]}) for s, e in zip(streams, entries, strict=True)
        ]
