"""Says a match's figures in plain sentences. They describe, and give no advice."""

from pathlib import Path

from sportlens.core.messages import counted
from sportlens.data.samples import SIDES, name_key
from sportlens.matches.figures import NOBODY, MatchFigures, Rally, clock
from sportlens.spotting.built_in import CLASSES

MOST_PLAYERS, MOST_LABELS = 6, 5  # The tables have the rest.


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes} min {rest} s".removeprefix("0 min ").removesuffix(" 0 s")


def rallies(count: int) -> str:
    return "1 rally" if count == 1 else f"{count:,} rallies"


def start_of(match: MatchFigures, rally: Rally) -> str:
    return clock(rally.start_s) + f" of {Path(rally.path).name}" * bool(match.parts[1:])


def sentences(match: MatchFigures) -> list[str]:
    video = f"{duration(match.length_s)} of video"
    if not match.strokes:
        return [f"No stroke was found in {video}."]
    count, longest = len(match.rallies), match.longest_rallies[0]
    if match.phases:
        return [
            f"There {'is' if count == 1 else 'are'} {counted(count, 'swing')} in {video}, with "
            f"{len(match.phases)} phases from {match.phases[0]} to {match.phases[-1]}.",
            f"A swing takes {match.play_s / count:.1f} s{' on average' * (count > 1)}.",
        ]
    found = [
        f"Play took {duration(match.play_s)} of {video}, in {rallies(count)} with "
        f"{counted(len(match.strokes), 'stroke')}."
    ]
    if count > 1:
        found.append(
            f"The longest rally had {counted(longest.hits, 'stroke')} in "
            f"{duration(match.duration_s(longest))}, from {start_of(match, longest)}."
        )
    rows = match.by_label(match.everything)
    for column, player in enumerate(match.players[:MOST_PLAYERS]):
        own = [(len(row.cells[column]), row.name) for row in rows if row.cells[column]]
        parts = [_strokes(*each, is_alone=not own[1:]) for each in own[:MOST_LABELS]]
        if rest := sum(number for number, _ in own[MOST_LABELS:]):
            parts.append(counted(rest, "other stroke"))
        found.append(f"{_subject(match, player)} {_all_of(parts)}.")
    return found


def _subject(match: MatchFigures, player: str) -> str:
    if player == NOBODY:
        return "No player is named for" if match.players[1:] else "The count is"
    if name_key(player) in SIDES:
        return f"The {player} side hit"
    return f"{player[:1].upper()}{player[1:]} hit"


def _strokes(count: int, label: str, *, is_alone: bool) -> str:
    if name_key(label) == "hit":
        return counted(count, "stroke" if is_alone else "other stroke")
    if name_key(label) in CLASSES:
        return counted(count, label.lower())
    return f"{count:,} \u00d7 {label}"


def _all_of(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
