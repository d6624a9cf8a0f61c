"""Works out the time of each annotation in an ELAN document, as ELAN shows it."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from xml.etree.ElementTree import Element

from sportlens.data.readers.label_file import LabelFile

Spans = dict[str, tuple[float, float]]


def annotation_spans(file: LabelFile, root: Element) -> Spans:
    """Map each annotation's id to its start and end in seconds, unless nothing tells them.

    The parts of a subdivided annotation need no times of their own. They then share theirs evenly.
    """
    texts = {e.get("TIME_SLOT_ID", ""): e.get("TIME_VALUE", "") for e in root.iter("TIME_SLOT")}
    slots = {name: float(text) / 1000 for name, text in texts.items() if text.strip().isdecimal()}
    spans: Spans = {}
    for tier in _parents_first(file, root):
        ends = {
            e.get("ANNOTATION_ID", ""): (e.get("TIME_SLOT_REF1", ""), e.get("TIME_SLOT_REF2", ""))
            for e in tier.iter("ALIGNABLE_ANNOTATION")
        }
        _fill_slots(slots, dict(ends.values()))
        for name, (first, last) in ends.items():
            if first in slots and last in slots:
                spans[name] = slots[first], slots[last]
        parts = defaultdict(list)
        for each in tier.iter("REF_ANNOTATION"):
            parts[each.get("ANNOTATION_REF", "")].append(each)
        for parent in parts.keys() & spans.keys():
            start, end = spans[parent]
            share = (end - start) / len(parts[parent])
            for index, name in enumerate(_in_order(parts[parent])):
                spans[name] = start + index * share, start + (index + 1) * share
    return spans


def _parents_first(file: LabelFile, root: Element) -> list[Element]:
    tiers = defaultdict(list)
    sorter = TopologicalSorter[str | None]()
    for tier in root.iter("TIER"):
        tiers[name := tier.get("TIER_ID", "")].append(tier)
        sorter.add(name, tier.get("PARENT_REF"))
    try:
        return [tier for name in sorter.static_order() if name is not None for tier in tiers[name]]
    except CycleError as error:
        raise file.error("", f"the tier {error.args[1][0]} descends from itself") from None


def _fill_slots(slots: dict[str, float], following: dict[str, str]) -> None:
    """Spread a tier's slots that have no time evenly between their neighbours that have one."""
    for first in [name for name in following if name in slots]:
        chain = [first, following.pop(first)]
        while chain[-1] not in slots and chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        if chain[-1] in slots:
            share = (slots[chain[-1]] - slots[first]) / (len(chain) - 1)
            slots |= {name: slots[first] + i * share for i, name in enumerate(chain[1:-1], 1)}


def _in_order(parts: list[Element]) -> list[str]:
    """Give the ids of one annotation's parts, each of which names the one before it."""
    following = {e.get("PREVIOUS_ANNOTATION", ""): e.get("ANNOTATION_ID", "") for e in parts}
    names = [""]
    while names[-1] in following:
        names.append(following.pop(names[-1]))
    return names[1:] if len(names) > len(parts) else [e.get("ANNOTATION_ID", "") for e in parts]
