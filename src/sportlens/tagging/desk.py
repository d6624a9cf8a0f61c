"""Holds one review together: the videos, the user's table, and the notes beside it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sportlens.core.errors import DataError, OutputError, UsageError
from sportlens.core.storage import file_state
from sportlens.data.labels import Labels
from sportlens.data.moments import tagged_stretches
from sportlens.data.samples import PLAYER, Sample, name_key
from sportlens.tagging.losses import MOST_REPLACED, losses, missing, still_lost
from sportlens.tagging.notes import read_notes, write_notes
from sportlens.tagging.stretches import been_through, merged, still_open
from sportlens.tagging.table import TagTable, can_be_tag, video_name
from sportlens.tagging.tags import LABEL, Change, Kind, Stretch, Tag


class Desk:
    """Threads use it in turn. Each change is on the disk when its call returns."""

    def __init__(self, table: Path, lengths: dict[Path, float], kind: Kind | None) -> None:
        self.path, self._lock = table, threading.RLock()
        self.videos = {video_name(table, path): path for path in lengths}
        self.lengths = {video_name(table, path): length_s for path, length_s in lengths.items()}
        self.notes, self.version = read_notes(table), time.time_ns() // 1000
        self._table: TagTable | None = None
        self._current()
        if kind and kind != self.kind:
            self.take_kind(kind)

    @property
    def kind(self) -> Kind:
        if tags := self.notes.known:
            is_sports = self.notes.kind == "sports"
            return "moments" if tags[0].end is None else "sports" if is_sports else "spans"
        return self.notes.kind or "moments"

    def state(self, known_version: int | None = None) -> dict[str, Any]:
        """Give what the page shows, or only the version if the page has that one."""
        with self._lock:
            try:
                self._current()
            except (DataError, OutputError) as error:
                return self._whole_state() | {"problem": str(error)}
            return (
                {"version": self.version} if known_version == self.version else self._whole_state()
            )

    def apply(self, change: Change) -> None:
        """Sending a change twice does no harm, so the page can try again after any failure."""
        with self._lock:
            table, notes = self._current(), self.notes
            self._check(change)
            if change.kind:
                self.take_kind(change.kind)
            if change.edits:
                self._table = None  # If it cannot be saved, it is read anew.
                table.edit(change.edits)
                table.save()
                replaced = notes.replaced + missing(notes.known, table.tags)
                self._table, notes.known = table, table.tags
                notes.replaced = replaced[-MOST_REPLACED:]
                notes.lost = still_lost(notes.lost, notes.known)
            again = {tag.place for tag in (*change.reject, *change.unreject)}
            notes.rejected = [t for t in notes.rejected if t.place not in again] + change.reject
            for video, start_s, end_s in change.played:
                notes.played[video] = merged([*notes.played.get(video, ()), (start_s, end_s)])
            notes.values = [pair for pair in notes.values if pair not in change.drop_values]
            notes.lost = [] if change.forget_lost else notes.lost
            self._add_values(change.add_values, notes.known)
            self.save()

    def propose(self, video: str, proposals: list[Tag], kind: Kind) -> None:
        with self._lock:
            if kind == self.kind:
                self.notes.proposals[video] = proposals
                self._add_values((), proposals)
                self.save()

    def lessons(self) -> Labels:
        """Give the user's tags as samples. Open proposals teach nothing, for or against."""
        with self._lock:
            tags = self._current().tags
            labels = Labels(self._sample(tag) for tag in tags if LABEL in tag.values)
            unnamed = (tag for tag in tags if LABEL not in tag.values)
            labels.left_out = list(map(self._sample, (*unnamed, *self._open())))
            labels.stretches = {self.videos[name]: own for name, own in self._through().items()}
            labels.name = str(self.path)
            return labels

    def save(self) -> None:
        with self._lock:
            self.version += 1
            write_notes(self.path, self.notes)

    def _current(self) -> TagTable:
        """Read the table if it has changed, and note what that change brought and took."""
        if self._table and self._table.state == file_state(self.path):
            return self._table
        self._table = table = TagTable(self.path, list(self.videos.values()))
        notes, tags = self.notes, table.tags
        before = {tag.place for tag in notes.known}
        notes.lost = still_lost(notes.lost, tags) + losses(notes.known, tags, notes.replaced)
        for video, own in _by_video(t for t in tags if t.place not in before).items():
            if video in self.lengths:  # Tags from elsewhere count as they do in `train`.
                found = tagged_stretches(list(map(self._sample, own)), self.lengths[video])
                notes.played[video] = merged([*notes.played.get(video, ()), *found])
        is_changed, notes.known = notes.known != tags, tags
        self._add_values((), tags)
        if is_changed:
            self.save()
        return table

    def _check(self, change: Change) -> None:
        tags = [tag for pair in change.edits for tag in pair if tag] + change.reject
        known = self.videos.keys() | {tag.video for _, tag in self.notes.lost}
        if {tag.video for tag in tags} - known or {p[0] for p in change.played} - known:
            raise UsageError("that video is not under review")
        is_moment = (change.kind or self.kind) == "moments"
        if any((tag.end is None) != is_moment for _, tag in change.edits if tag):
            raise UsageError("a table has either moments or spans, as a model learns one kind")
        for name, _ in change.add_values:
            if name not in (LABEL, PLAYER, *self._current().columns) and not can_be_tag(name):
                raise UsageError(f"a tag cannot be named {name!r}, which has another meaning")

    def take_kind(self, kind: Kind) -> None:
        if self.notes.known and (kind == "moments") != (self.kind == "moments"):
            raise UsageError(f"{self.path}: it holds {self.kind}, and {kind} need another table")
        if kind != self.kind:
            self.notes.proposals, self.notes.rejected = {}, []
        self.notes.kind = kind

    def _add_values(self, pairs: Iterable[tuple[str, str]], tags: Sequence[Tag]) -> None:
        known = {(name, name_key(value)): (name, value) for name, value in self.notes.values}
        for name, value in dict.fromkeys(
            [*pairs, *(p for tag in tags for p in tag.values.items())]
        ):
            known.setdefault((name, name_key(value)), (name, value))
        self.notes.values = [pair for pair in known.values() if all(pair)]

    def _whole_state(self) -> dict[str, Any]:
        own = [tag for tag in self.notes.known if tag.video in self.videos]
        found = {"tags": own, "proposals": self._open(), "lost": self.notes.lost}
        return found | {
            "version": self.version,
            "kind": self.kind,
            "values": self.notes.values,
            "through": self._through(),
        }

    def _open(self) -> list[Tag]:
        decided, proposals = (
            _by_video([*self.notes.known, *self.notes.rejected]),
            self.notes.proposals,
        )
        return [
            p for video in self.videos for p in still_open(proposals.get(video, []), decided[video])
        ]

    def _through(self) -> dict[str, list[Stretch]]:
        tags, rejected, played = (
            _by_video(self.notes.known),
            _by_video(self.notes.rejected),
            self.notes.played,
        )
        return {
            video: been_through(tags[video], rejected[video], played.get(video, ()), length_s)
            for video, length_s in self.lengths.items()
        }

    def _sample(self, tag: Tag) -> Sample:
        path, tags = self.videos.get(tag.video, self.path.parent / tag.video), dict(tag.values)
        label = tags.pop(LABEL, "")
        if tag.end is None:
            return Sample(path, label, time_s=tag.start, tags=tags)
        return Sample(path, label, start_s=tag.start, end_s=tag.end, tags=tags)


def _by_video(tags: Iterable[Tag]) -> dict[str, list[Tag]]:
    groups = defaultdict(list)
    for tag in tags:
        groups[tag.video].append(tag)
    return groups
