"""Treats a review's tags as a match: for the summary, the report and strokes side by side."""

from collections.abc import Sequence
from typing import Any

from sportlens.core.errors import DataError, UsageError
from sportlens.data.samples import PLAYER
from sportlens.jobs.athletes import Following
from sportlens.matches.actors import with_actors
from sportlens.matches.clips import encoded, skeleton, stroke_clip
from sportlens.matches.figures import NOBODY, CountsRow, Indices, MatchFigures
from sportlens.matches.report import Report
from sportlens.matches.technique import playing_arm
from sportlens.matches.wording import sentences
from sportlens.media.clips import Span
from sportlens.outputs.motions import motions_of
from sportlens.segments.segment import MomentSegment
from sportlens.spotting.spotter import SPAN_MARGIN_S
from sportlens.tagging.session import Session
from sportlens.tagging.tags import LABEL, Tag

NEIGHBOURS_S = 6.0  # The tags this near to a stroke help to tell whose it is.


def following_of(session: Session) -> Following:
    """Follow as the page does, so that the tracks come from the cache."""
    areas = {
        session.videos[v]: area for v, area in session.notes.areas.items() if v in session.videos
    }
    return Following(margin_s=SPAN_MARGIN_S, areas=areas)


def match_of(session: Session, tags: Sequence[Tag]) -> tuple[MatchFigures, list[Tag]]:
    """Give the match of the tags that have a class, and the tag of each of its strokes."""
    tags = [tag for tag in tags if LABEL in tag.values]
    videos = {tag.video for tag in tags}
    parts = [Span(str(p), 0, session.lengths[v]) for v, p in session.videos.items() if v in videos]
    match = MatchFigures((_stroke(session, tag) for tag in tags), parts)
    return match, [tags[place] for place in match.order]


def summary_of(session: Session) -> dict[str, Any]:
    """A cell of its tables has a count, and the ids of the tags behind that."""
    match, tags = match_of(session, [t for t in session.tags_and_proposals() if t.score is None])
    players = match.players if match.players != [NOBODY] else []

    def cell(count: float, strokes: Indices) -> dict[str, Any]:
        return {"count": count, "ids": [tags[index].id for index in strokes]}

    def counts(title: str, rows: list[CountsRow]) -> dict[str, Any]:
        lines = [
            {
                "name": each.name,
                "is_part": each is not row,
                "cells": [cell(len(own), own) for own in each.cells[-1 - len(players) :]],
            }
            for row in rows
            for each in (row, *row.parts)
        ]
        return {"head": [title, *players, "All"], "rows": lines}

    if not tags:
        return {"sentences": ["There are no tags yet."], "tables": []}
    tables = [counts("Class", match.by_label(match.everything))]
    tables += [counts(tag, match.by_tag(tag)) for tag in match.tags]
    if session.kind != "sports" and not match.phases:
        bars = [bar for bar in match.rally_lengths() if bar.value]
        rows = [{"name": bar.name, "cells": [cell(bar.value, bar.strokes)]} for bar in bars]
        tables.append({"head": ["Hits in a rally", "Rallies"], "rows": rows})
    return {
        "sentences": sentences(match)[:1] if session.kind == "moments" else [],
        "tables": tables,
    }


def report_of(session: Session, tags: Sequence[Tag]) -> Report:
    if session.kind == "sports":
        raise UsageError("a report is about strokes, and this table says which sport is on")
    match, counted = match_of(session, tags)
    if not counted:
        raise DataError("there are no tags yet")
    videos = list(session.videos.values())
    title = session.path.stem if videos[1:] else videos[0].stem
    proposals = sum(tag.score is not None for tag in counted)
    left_out = sum(tag.score is not None for tag in session.tags_and_proposals()) - proposals
    table = session.path.name + " and its proposals" * bool(proposals)
    return Report(match, title, following_of(session), table, open_proposals=left_out)


def filmed(session: Session, id: str) -> dict[str, Any]:
    """Give a stroke as side-by-side.js takes it."""
    tags = session.tags_and_proposals()
    if not (own := next((tag for tag in tags if tag.id == id), None)):
        raise DataError("That tag is gone.")
    near = [t for t in tags if t.video == own.video and abs(t.start - own.start) <= NEIGHBOURS_S]
    strokes = with_actors([_stroke(session, tag) for tag in near], following_of(session))
    motions = motions_of(strokes, following_of(session))
    stroke, motion = strokes[near.index(own)], motions[near.index(own)]
    clip = stroke_clip(stroke, motion)
    found = {"mp4": encoded(clip.mp4), "rate": clip.rate, "contact": clip.contact}
    if motion:
        pairs = zip(strokes, motions, strict=True)
        arm = playing_arm(
            m for s, m in pairs if m and (s.player, s.side) == (stroke.player, stroke.side)
        )
        found |= {"pose": skeleton(motion, arm), "arm": arm}
    return found


def _stroke(session: Session, tag: Tag) -> MomentSegment:
    values, score = dict(tag.values), 1 if tag.score is None else tag.score
    label, player = values.pop(LABEL, None), values.pop(PLAYER, None)
    time_s = (tag.start + tag.until) / 2
    path = str(session.videos[tag.video])
    return MomentSegment(path, tag.start, tag.until, label, score, time_s, player, values, [])
