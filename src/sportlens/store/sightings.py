"""What each match has shown since it was reported, so that one copy gives one event."""

from dataclasses import astuple, dataclass

from sportlens.store.database import Database


@dataclass(frozen=True)
class Sighting:
    seen: float
    """The time at which the stream last showed the copy."""
    offset_s: float
    """A moment's time in the reference minus its time in the stream."""
    first_s: float
    last_s: float
    """The copy has shown the reference from `first_s` to this, in the reference's own time."""


@dataclass(frozen=True)
class KnownCopy:
    event: int
    is_dismissed: bool
    sighting: Sighting


def known_copies(database: Database, stream: str, reference: str, since: float) -> list[KnownCopy]:
    """Give a stream's matches with one reference that are dismissed or recent, newest first.

    `reference` is a file's SHA-256, or a live stream's name.
    """
    rows = database.rows(
        "SELECT id, dismissed, seen, offset_s, first_s, last_s "
        "FROM sightings CROSS JOIN events ON events.id = sightings.event "
        "WHERE stream = ? AND (dismissed OR seen >= ?) AND ? = IFNULL("
        "json_extract(details, '$.reference_sha256'), json_extract(details, '$.reference')) "
        "ORDER BY id DESC",
        *(stream, since, reference),
    )
    return [KnownCopy(row.pop("id"), bool(row.pop("dismissed")), Sighting(**row)) for row in rows]


def add_sighting(database: Database, event: int, sighting: Sighting) -> None:
    """Record that a match's copy has been seen, for the first time or again."""
    database.run(
        "INSERT INTO sightings VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (event) DO UPDATE SET "
        "seen = ?2, offset_s = ?3, first_s = MIN(first_s, ?4), last_s = MAX(last_s, ?5)",
        *(event, *astuple(sighting)),
    )
