"""Works out what a review teaches besides its table: its rejections, and its open proposals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sportlens.data.labels import Labels
from sportlens.data.moments import tagged_stretches
from sportlens.data.samples import PLAYER, Sample, by_path, name_key
from sportlens.tagging.notes import Notes
from sportlens.tagging.proposals import by_video, covered
from sportlens.tagging.table import TagTable, video_name
from sportlens.tagging.tags import LABEL, SIDE, Tag


@dataclass(frozen=True)
class Teaching:
    table: TagTable
    notes: Notes
    lengths: Mapping[str, float]

    def open_proposals(self) -> list[Tag]:
        proposals = [tag for video in self.lengths for tag in self.notes.proposals.get(video, ())]
        closed = covered(proposals, self.table.tags.values())
        closed |= covered(proposals, self.notes.choices.rejected)
        return as_proposed([tag for tag in proposals if tag.id not in closed], self.notes)

    def stretches(self) -> dict[str, list[tuple[float, float]]]:
        """Give the stretches of each video in which a time with no tag teaches "no action"."""
        tags = by_video(tag for tag in self.table.tags.values() if LABEL in tag.values)
        return {
            video: tagged_stretches(_samples(tags.get(video, [])), self.lengths[video], rejected)
            for video, rejected in self._rejections().items()
        }

    def added_to(self, labels: Labels) -> Labels:
        """Add the rejections to the table's labels. Open proposals teach nothing either way."""
        samples, reading = by_path(labels), self.table.reading
        paths = {**reading.videos, **{video_name(reading.path, path): path for path in samples}}
        for video, own in by_video(self.open_proposals()).items():
            labels.left_out = [*labels.left_out, *_samples(own, paths[video])]
        stretches = {}
        for video, rejected in self._rejections().items():
            train = [each for each in samples.get(paths[video], ()) if each.split == "train"]
            # A video whose tags are all held out stays held out.
            if train or (rejected and paths[video] not in samples):
                stretches[paths[video]] = tagged_stretches(train, self.lengths[video], rejected)
        labels.stretches = stretches
        labels.areas = {paths[v]: area for v, area in self.notes.areas.items() if v in paths}
        return labels

    def _rejections(self) -> dict[str, list[Sample]]:
        """Give each video's closed proposals that have no tag in their place."""
        closed = self.notes.choices.rejected
        accepted = covered(closed, self.table.tags.values())
        rejected = by_video(tag for tag in closed if tag.id not in accepted)
        return {video: _samples(rejected.get(video, [])) for video in self.lengths}


def as_proposed(proposals: list[Tag], notes: Notes) -> list[Tag]:
    """Give proposals with only the user's present tags, under their values' present names."""
    fields = {LABEL, PLAYER, *notes.choices.tags}
    names = {(field, name_key(old)): new for field, old, new in notes.choices.renamed}

    # Once the user calls players by their places, the proposals do so too.
    places = {name_key(value): value for field, value in notes.choices.values if field == PLAYER}

    def values(tag: Tag) -> dict[str, str]:
        own = {f: names.get((f, name_key(v)), v) for f, v in tag.values.items() if f in fields}
        return own | {PLAYER: places[side]} if (side := tag.values.get(SIDE)) in places else own

    return [replace(tag, values=values(tag)) for tag in proposals]


def _samples(tags: list[Tag], path: Path = Path()) -> list[Sample]:
    return [
        Sample(path, "", time_s=tag.start)
        if tag.end is None
        else Sample(path, "", start_s=tag.start, end_s=tag.end)
        for tag in tags
    ]
