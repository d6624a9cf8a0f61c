"""Holds an archive in a server's memory, and reads it anew once an `index` has changed it."""

import secrets
import threading
from contextlib import suppress

from sportlens.catalogue import queries
from sportlens.catalogue.archive import Archive
from sportlens.catalogue.database import Catalogue
from sportlens.core.errors import SportlensError


class ServedArchive:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self._lock, self._run = catalogue, threading.Lock(), secrets.token_hex(4)
        self._version = ""
        self._archive: Archive | None = None
        self._warming, self._is_closed = threading.Thread(target=self._load), False

    def version(self) -> str:
        """Give a text that changes whenever the index does, and when the server starts again."""
        return f"{self._run}-{self.catalogue.value('PRAGMA data_version')}"

    def archive(self) -> Archive:
        with self._lock:
            if (version := self.version()) != self._version or not self._archive:
                self._archive = None  # Two of them might not fit in memory.
                self._version, self._archive = version, Archive(self.catalogue, keeps_features=True)
            return self._archive

    def warm_up(self) -> None:
        """Load in the background what the first search would have to wait for."""
        self._warming.start()

    def close(self) -> None:
        """Wait for the loading to stop, since ending a process in the middle of it aborts."""
        self._is_closed = True
        if self._warming.is_alive():
            self._warming.join()

    def _load(self) -> None:
        with suppress(SportlensError):  # The first search meets the same failure, and shows it.
            if (archive := self.archive()).entries and not self._is_closed:
                queries.of_words("sport")
                archive.load_features(lambda: self._is_closed)
