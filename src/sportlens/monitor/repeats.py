"""Decides whether a copy that has just been found is one that was reported before."""

from sportlens.store.sightings import KnownCopy, Sighting

# A copy is the same one if it returns within this time, with about the same delay.
MOST_GAP_S, MOST_DRIFT_S = 300, 10
RESTART_GAP_S, DISMISSED_GAP_S = 3600, 86_400
NEAR_FOOTAGE_S = 30  # Two laps of a loop may be noticed at places that are this far apart.


def is_repeat(known: KnownCopy, new: Sighting, *, of_file: bool, run_began: float) -> bool:
    """Both are of one stream and one reference. `run_began` is when this `watch` started."""
    old = known.sighting
    gap_s = new.seen - (new.last_s - new.first_s) - old.seen
    is_from_earlier_run = old.seen < run_began
    if is_from_earlier_run and gap_s <= MOST_GAP_S:
        return True  # Connecting anew can change the delay, and starts a recording again.
    apart_s = max(new.first_s - old.last_s, old.first_s - new.last_s)
    is_same_footage = of_file and apart_s <= NEAR_FOOTAGE_S
    is_same_delay = abs(new.offset_s - old.offset_s) <= MOST_DRIFT_S
    if known.is_dismissed:
        return is_same_footage or (is_same_delay and gap_s <= DISMISSED_GAP_S)
    most_gap_s = RESTART_GAP_S if is_from_earlier_run else MOST_GAP_S
    return (is_same_footage or is_same_delay) and gap_s <= most_gap_s
