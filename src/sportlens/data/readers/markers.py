"""Passes over the events with no length, such as line-ups, that tools write among their spans."""

from collections.abc import Iterable, Iterator

from sportlens.core.messages import counted, listed, log
from sportlens.data.readers.label_file import LabelFile
from sportlens.data.samples import Sample, class_names


def without_markers(file: LabelFile, samples: Iterable[Sample]) -> Iterator[Sample]:
    """If nothing that is picked has a length, the events are moments, and all of them stay."""
    every = list(samples)
    markers = [s for s in every if s.end_s == s.start_s]
    if not 0 < len(markers) < len(every):
        return iter(every)
    count, names = counted(len(markers), "event"), listed(class_names(s.label for s in markers))
    log.warning("%s: passed over %s with no length: %s", file.path, count, names)
    return (s for s in every if s.end_s != s.start_s)
