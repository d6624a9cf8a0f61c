"""Tells whether a table's players are places or people, and learns what the people wear."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sportlens.data.samples import PLAYER, name_key
from sportlens.spotting.kits import Kits, kits_at, names_by_kit
from sportlens.spotting.learning.columns import SIDED
from sportlens.spotting.learning.excerpts import Excerpt
from sportlens.spotting.places import side_of

# While nobody changes ends, only the words tell a place from a person.
PLACES = re.compile(r"\b(near|far|top|bottom|upper|lower|front|back)(\b|er\b|side|court)")
MOSTLY = 0.85


def players_in(excerpts: Sequence[Excerpt], names: list[str]) -> dict[str, Any]:
    """Give the settings `players` and `kits`. `names` are the values of the tag `player`."""
    spelt = {name_key(name): name for name in names}
    rows = [
        (
            excerpt.path,
            spelt[key],
            side_of(tag.actor, excerpt.tracks),
            kits_at(tag.actor, excerpt.tracks),
        )
        for excerpt in excerpts
        for tag in excerpt.tags
        if tag.actor and (key := name_key(tag.sample.tags.get(PLAYER, ""))) in spelt
    ]
    worn = defaultdict(list)
    for path, name, _, kits in rows:
        worn[path, name].append(kits[0])
    usual = {key: np.median(own, axis=0).round(3).tolist() for key, own in worn.items()}

    def kits_without(video: Path | None) -> Kits:
        return [(name, kit) for (path, name), kit in usual.items() if path != video]

    counts = Counter((side, name) for _, name, side, _ in rows if side)
    commonest = {side: counts[side, name] for side, name in sorted(counts, key=counts.__getitem__)}
    keep_their_places = sum(commonest.values()) >= MOSTLY * counts.total()
    # A kit that has one name in this video and another in the next belongs to no person.
    elsewhere = [
        names_by_kit(kits[None], kits_without(path))[0] not in (name, None)
        for path, name, _, kits in rows[:: len(rows) // 200 + 1]
    ]
    are_place_words = all(PLACES.search(key) or SIDED.search(key) for key in spelt)
    if are_place_words or (keep_their_places and np.mean(elsewhere) > 1 - MOSTLY):
        return {"players": "places", "kits": []}
    return {"players": "kits", "kits": kits_without(None)}
