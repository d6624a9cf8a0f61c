"""Plays an MP4 or QuickTime file through its edit lists, which cut it or change its speed."""

import heapq
import math
from bisect import bisect_right
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from operator import itemgetter

import av
import numpy as np

from sportlens.media.containers import VideoSource, choose_microphones, open_container
from sportlens.media.decoding import Decoded, Frames
from sportlens.media.mp4_boxes import EditListEntry
from sportlens.media.parts import SteadyPart
from sportlens.media.recordings import IndexedRecording
from sportlens.media.sound import SOUND_LEAD_S, SOUND_RATE, Sound, decode_sound, sample_at

SEEK_LEAD_S = 0.5  # A seek goes by the order of decoding, so it can land a few frames late.
ROUNDING_S = 0.001  # An edit's length is often stated in milliseconds.


def needs_editing(edits: dict[int, list[EditListEntry]]) -> bool:
    """Tell whether the lists do more than trim or delay a track, which FFmpeg does well."""
    return any(len(own) > 1 or own[0].speed != 1 for own in edits.values())


class EditedRecording:
    """Where an edit list shows nothing, the frame before goes on showing."""

    stated_s = 0.0

    def __init__(
        self,
        source: VideoSource,
        edits: dict[int, list[EditListEntry]],
        stack: ExitStack,
        threads: int,
    ) -> None:
        if any(edit.speed < 0 for own in edits.values() for edit in own):
            raise ValueError("its edit list plays a part backwards. Export it from a player first")
        self._open = partial(open_container, source, ignore_editlist="1")
        self._media = media = IndexedRecording(
            stack.enter_context(self._open()), self._open, threads=threads
        )
        # The clock starts with the first sound or picture.
        zero_s = min(own[0].start_s for own in edits.values())
        self._edits = {
            track: [replace(e, start_s=e.start_s - zero_s, end_s=e.end_s - zero_s) for e in own]
            for track, own in edits.items()
        }
        own = self._edits.get(media.track.id, [EditListEntry()])
        shifted = (replace(edit, media_s=edit.media_s - media.origin_s) for edit in own)
        self._shown = [edit for edit in shifted if edit.media_s < media.end_s]
        if not self._shown:
            raise ValueError("its edit list shows none of its frames")
        last = self._shown[-1]
        self.start_s, self.end_s = self._shown[0].start_s, last.end_s
        if last.speed or last.end_s == math.inf:
            media_end_s = replace(last, speed=last.speed or 1).shown_time(media.end_s)
            self.end_s = min(last.end_s, media_end_s)
        self._shown[-1] = replace(last, end_s=self.end_s)
        self.rate, self.is_cut_off = media.rate, media.is_cut_off

    @cached_property
    def parts(self) -> list[SteadyPart]:
        [whole] = self._media.parts
        return [
            replace(whole, shift_s=0, index=whole.index.edited(edit, whole.shift_s, ROUNDING_S))
            for edit in self._shown
        ]

    def frames_from(self, time_s: float, *, need_key: bool = True) -> Frames:
        first = max(bisect_right(self._shown, time_s, key=lambda edit: edit.start_s) - 1, 0)
        for edit in self._shown[first:]:
            from_s = edit.media_time(time_s) - SEEK_LEAD_S
            yield from _edited(self._media.frames_from(from_s, need_key=need_key), edit)

    def sound(self, start_s: float, end_s: float) -> Sound:
        with self._open() as container:
            picture = container.streams.video[self._media.track_number]
            numbers = [track.index for track in choose_microphones(container, picture)]
        tracks = (self._track_sound(number, start_s, end_s) for number in numbers)
        return heapq.merge(*tracks, key=itemgetter(0))

    def _track_sound(self, number: int, start_s: float, end_s: float) -> Sound:
        with self._open() as container:
            [track] = [each for each in container.streams.audio if each.index == number]
            for edit in self._edits.get(track.id, [EditListEntry()]):
                from_s, until_s = edit.media_time(start_s), edit.media_time(end_s)
                if from_s < until_s:
                    container.seek(round(max(from_s - SOUND_LEAD_S, 0) * av.time_base))
                    yield from _stretched(
                        decode_sound(container, [track], 0, from_s, until_s), edit
                    )


def _edited(frames: Frames, edit: EditListEntry) -> Frames:
    """Give the frames that an edit shows their times. It opens with the last one before it."""
    opening: Decoded | None = None
    media_end_s = edit.media_time(edit.end_s - ROUNDING_S)
    for decoded in frames:
        if decoded is None:
            yield None
        elif decoded.time_s <= edit.media_s + 1e-6:
            opening = replace(decoded, time_s=edit.start_s)
        elif decoded.time_s >= media_end_s:
            break
        else:
            if opening:
                yield opening
            opening = None
            yield replace(decoded, time_s=edit.shown_time(decoded.time_s))
    if opening:
        yield opening


def _stretched(sound: Sound, edit: EditListEntry) -> Sound:
    """Move sound to where an edit plays it. At another speed its pitch changes, as on a tape."""
    start, media_start = sample_at(edit.start_s), sample_at(edit.media_s)
    for place, samples in sound:
        own = place - media_start + np.arange(samples.shape[1])
        first, end = (math.ceil(each / edit.speed) for each in (own[0], own[-1] + 1))
        for part in range(first, end, SOUND_RATE):  # A very slow edit makes a piece very long.
            wanted = np.arange(part, min(part + SOUND_RATE, end)) * edit.speed
            yield start + part, np.array([np.interp(wanted, own, s) for s in samples], np.float32)
