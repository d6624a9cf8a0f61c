"""Follows the rows through a save from outside the page, and lists what that save changed.

A spreadsheet may sort the rows, spell the numbers its own way, garble a cell, or save a copy from
before the page's latest changes. Nothing in the file says which row is which. So the page's
changes are taken back one by one, to find the version that the spreadsheet most likely opened, and
rows are matched by what they hold: against that version first, and then against any other.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sportlens.tagging.rows import PATH, TIMES, Row, RowChange, new_id
from sportlens.tagging.tags import LABEL

NUDGE_S = 0.5  # A row that has moved further is known only by its place in the file.

History = Sequence[Sequence[RowChange]]
RowKey = Callable[[Row], Hashable]
Earlier = Mapping[str, Sequence[Row | None]]
"""The states that each row had before. None says that it was once not there."""


@dataclass(frozen=True, slots=True)
class OutsideChange:
    """A cell that was changed, a row that was removed, or a deleted row that has come back."""

    id: str
    row: str
    column: str | None
    """None stands for the whole row."""
    was: Row | None
    line: int
    is_accident: bool

    def is_undone(self, now: Row | None) -> bool:
        """Tell whether the table is again as it was before."""
        if self.column is None or not self.was:
            return bool(now) == bool(self.was)
        return bool(now and now.text(self.column) == self.was.text(self.column))

    def described(self, now: Row | None, headings: Mapping[str, str]) -> str | None:
        """Say what happened, or give None if there is nothing to take back at present."""
        if self.is_undone(now):
            return None
        if self.column is None and (row := self.was or now):
            happened = "was removed" if self.was else "is back" if self.is_accident else "was added"
            return f"{_capital(row.about)} ({row.text(LABEL) or 'no class'}) {happened}."
        if self.column is None or not (now and self.was):
            return None
        name = "time" if self.column == TIMES else headings.get(self.column) or "note"
        texts = (row.text(self.column) for row in (self.was, now))
        old, new = (f"\u201c{text[:80]}\u201d" if text else "empty" for text in texts)
        return f"{_capital(self.was.about)}: its {name} was {old}, and is now {new}."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def earlier_states(history: History) -> Earlier:
    earlier: dict[str, list[Row | None]] = {}
    for step in (step for steps in history for step in steps):
        earlier.setdefault(step.id, []).append(step.before)
    return earlier


def _likeliest_version(
    known: Mapping[str, Row], history: History, found: Sequence[Row], time_keys: Collection[str]
) -> list[Row]:
    """Give the rows at the point in the history where the fewest cells differ from the file's."""

    def cells(*rows: Row | None) -> Iterator[Hashable]:
        for row in filter(None, rows):
            place = row.video, _times(row)
            yield from ((place, key, row.text(key)) for key in row.cells if key not in time_keys)

    rows: dict[str, Row | None] = dict(known)
    surplus = Counter(cells(*known.values()))
    surplus.subtract(cells(*found))
    distance = least = best = 0  # The distance counts from that of the present version.
    backwards = [step for steps in reversed(history) for step in (*steps, None)]
    for number, step in enumerate(backwards):
        if not step:
            least, best = min((least, best), (distance, number))
            continue
        for row, change in ((rows.get(step.id), -1), (step.before, 1)):
            for cell in cells(row):
                distance += abs(surplus[cell] + change) - abs(surplus[cell])
                surplus[cell] += change
        rows[step.id] = step.before
    rows = {**known, **{step.id: step.before for step in backwards[:best] if step}}
    return [row for row in rows.values() if row]


def _times(row: Row) -> Hashable:
    return round(row.start, 3), round(row.end or 0, 3)


def matched_ids(
    known: Mapping[str, Row],
    removed: Sequence[Row],
    history: History,
    found: Sequence[Row],
    time_keys: Collection[str],
    lengths: Mapping[str, float],
) -> list[str]:
    """Give the identity of each row that is `found`. A row that is like no other gets a new one.

    `removed` has the rows that earlier saves took away, and that may be back.
    """
    earlier, ids = earlier_states(history), dict[int, str]()
    others = [*known.values(), *removed, *(row for own in earlier.values() for row in own if row)]
    own_columns = sorted({key for row in others for key in row.cells} - {*time_keys, PATH})
    shared = sorted({key for row in found for key in row.cells}.intersection(own_columns))

    def texts(row: Row) -> Hashable:
        return tuple(map(row.text, shared))

    def place(row: Row) -> Hashable:
        return row.video, _times(row)

    def whole(row: Row) -> Hashable:
        """Leave out only the columns that the save has brought."""
        return place(row), tuple(map(row.text, own_columns))

    def match(rows: Sequence[Row], key: RowKey) -> None:
        """Pair the rows that have one key: the nearest in time first, and then the most alike."""
        taken, groups = set(ids.values()), defaultdict(list)
        for row in (row for row in rows if row.id not in taken):
            groups[key(row)].append(row)
        pairs = [
            (abs(old.start - row.start), len(old.differences(row, time_keys)), number, rank, old.id)
            for number, row in enumerate(found)
            if number not in ids
            for rank, old in _nearest(groups.get(key(row), ()), row)
            if abs(old.start - row.start) <= NUDGE_S
        ]
        for *_, number, _, id in sorted(pairs):
            if number not in ids and id not in taken:
                ids[number] = id
                taken.add(id)

    def match_in_order() -> None:
        """Pair the rest by their places among the rows that have been matched."""
        slots: dict[Hashable, list[Row]] = {}
        taken, above = set(ids.values()), None
        for old in known.values():
            if old.id in taken:
                above = old.id
            else:
                slots.setdefault((above, old.video, old.text(LABEL)), []).append(old)
        above = None
        for number, row in enumerate(found):
            above = ids.get(number, above)
            if number in ids or not (own := slots.get((above, row.video, row.text(LABEL)))):
                continue
            # A tag from the page may as well be lost to an old copy, and this row be a new one.
            if None not in earlier.get(own[0].id, ()) or _is_outside(row, lengths):
                ids[number] = own.pop(0).id

    opened = _likeliest_version(known, history, found, time_keys)
    for rows in (opened, others):
        rows.sort(key=lambda row: row.start)
        match(rows, whole)
        match(rows, place)
    for rows in (opened, sorted(known.values(), key=lambda row: row.start)):
        match(rows, lambda row: (_times(row), texts(row)))  # Its video was renamed.
        match(rows, lambda row: (row.video, texts(row)))
    match_in_order()
    return [ids.get(number) or new_id() for number in range(len(found))]


def _is_outside(row: Row, lengths: Mapping[str, float]) -> bool:
    return row.start > lengths.get(row.video, row.start)


def renamed_columns(known: Mapping[str, Row], found: Mapping[str, Row]) -> dict[str, str]:
    """Give the new key of each column whose cells now all stand under another heading."""
    ids = [id for id in known if id in found]
    old, new = ({key for id in ids for key in rows[id].cells} for rows in (known, found))
    contents = {tuple(found[id].text(key) for id in ids): key for key in new - old}
    pairs = ((key, contents.get(tuple(known[id].text(key) for id in ids))) for key in old - new)
    return {key: heir for key, heir in pairs if heir}


def _nearest(rows: Sequence[Row], row: Row, most: int = 8) -> Iterator[tuple[int, Row]]:
    """Give the few of some rows, which are in the order of time, that lie nearest to a row."""
    middle = bisect_left(rows, row.start, key=lambda each: each.start)
    first = max(middle - most, 0)
    return enumerate(rows[first : middle + most], first)


def changes_of(
    known: Mapping[str, Row],
    earlier: Earlier,
    found: Mapping[str, Row],
    time_keys: Collection[str],
    lines: Mapping[str, int],
    lengths: Mapping[str, float],
) -> Iterator[OutsideChange]:
    """List what a save did to the rows that were `known`. A save that only adds is not listed."""
    for id, old in known.items():
        if not (new := found.get(id)):
            yield OutsideChange(new_id(), id, None, old, lines[id], is_accident=True)
            continue
        for key in old.differences(new, time_keys):
            former = (row.text(key) if row else "" for row in earlier.get(id, ()))
            is_turned_back = new.text(key) in former
            if key == TIMES:
                is_garbled = _is_outside(new, lengths)
            else:
                is_garbled = _is_garbled(old.text(key), new.text(key))
            if is_turned_back or old.text(key):
                yield OutsideChange(new_id(), id, key, old, lines[id], is_turned_back or is_garbled)
    has_removed = not known.keys() <= found.keys()
    for id in (id for id in found if id not in known):
        # A new row may be what a removed one has become, so the user sees the two together.
        if id in earlier or has_removed:
            yield OutsideChange(new_id(), id, None, None, 0, is_accident=id in earlier)


def _is_garbled(old: str, new: str) -> bool:
    """Tell whether a change looks like a spreadsheet's own doing.

    It replaces the letters that its encoding lacks, and rewrites what it takes for a number or a
    date, such as `1-2` and `007`.
    """
    if new.count("?") > old.count("?") or new == old.encode().decode("cp1252", "replace"):
        return True
    if not old.isascii():
        return _ascii_part(old) == _ascii_part(new) != ""
    return bool(re.fullmatch(r"[\d\W]*\d[\d\W]+|[\d\W]+\d", old) and new)


def _ascii_part(text: str) -> str:
    return text.encode("ascii", "ignore").decode()
