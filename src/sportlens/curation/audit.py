"""Finds unreadable files, duplicates, leaks, doubtful labels and imbalance in a data set."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike, Precision, Runtime
from sportlens.core.pages import check_report, load_template, write_page
from sportlens.core.parallel import map_threads
from sportlens.core.storage import check_new_file
from sportlens.curation.findings import Audited, Finding
from sportlens.curation.moments import check_moments
from sportlens.curation.suspects import find_suspects
from sportlens.data.cleaned import write_samples
from sportlens.data.dataset import DataSource, read_samples, scan
from sportlens.data.defects import find_defects
from sportlens.data.labels import read_labels
from sportlens.data.moments import holds_moments, rival_answers
from sportlens.data.samples import Sample, class_indices, class_names
from sportlens.evaluation.thumbnails import thumbnail
from sportlens.model.encoders import make_encoder
from sportlens.training.recipe import load_recipe

ENOUGH = 20  # a class with fewer examples is reported
UNEVEN = 3  # so is a largest class that is over this many times the smallest
KINDS = ("unreadable", "conflict", "leak", "suspect_label", "duplicate")
PICTURED_FINDINGS, PICTURED_SAMPLES = 100, 6


def audit(
    data: DataSource,
    *,
    report: PathLike | None = None,
    clean: PathLike | None = None,
    suspects: bool = True,
    backbone: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    ray: str | None = None,
) -> list[Finding]:
    """List what is wrong with a labelled data set, without changing it.

    Args:
        data: Class folders, a label file, or samples.
        report: An HTML file in which to show the findings with pictures.
        clean: A new CSV file in which to list the samples that are worth keeping.
        suspects: Also look for wrong labels. This is the only check that runs a network.
        backbone: The network for that check. The default is the one that `train` uses.
        device: Where the network runs, such as `auto`, `cpu` or `cuda`.
        precision: `fp32` runs the network in full precision, and `auto` may use int8.
        ray: The address of a Ray cluster that computes the features.

    Example:
        for finding in sportlens.audit("photos", clean="clean.csv"):
            print(finding.kind, finding.detail)
    """
    runtime = Runtime(device, precision, ray)
    if report is not None:
        check_report(Path(report))
    if clean is not None:
        check_new_file(Path(clean))
    is_path = isinstance(data, str | os.PathLike)
    name, samples = read_samples(read_labels(data, check=False) if is_path else data)  # type: ignore[arg-type]
    if holds_moments(samples):
        # Suspect labels are not searched for among moments.
        checked = check_moments(name, samples)
    else:
        checked = _check_files_and_spans(name, samples, (backbone, runtime) if suspects else None)
    noun, findings, readable, rest, dropped = checked
    findings.sort(key=lambda finding: KINDS.index(finding.kind))
    balances = {"": _training_counts(readable, rest)}
    for tag in dict.fromkeys(tag for sample in readable for tag in sample.tags):
        balances[tag] = _training_counts(_labelled_by(tag, readable), _labelled_by(tag, rest))
    for tag, counts in balances.items():
        findings += _imbalance(counts, noun, tag)
    if clean is not None:
        # What is dropped keeps a row with no label, or training would learn it as "no action".
        dropped = [*dropped, *getattr(samples, "left_out", ())]
        blanks = [replace(sample, label="") for sample in dropped if sample.is_timed]
        write_samples(rest + blanks, Path(clean))
        log.info(
            "Cleaned table, with %d of %s: %s", len(rest), counted(len(samples), "label"), clean
        )
    if report is not None:
        _write_report(Path(report), name, len(samples), noun, findings, balances)
    return findings


def _check_files_and_spans(
    name: str, samples: list[Sample], suspects_with: tuple[str | None, Runtime] | None
) -> Audited:
    """Check images or clips. Given a backbone and its runtime, look for suspect labels too."""
    dataset = scan(name, samples, quiet=True)
    readable = set(dataset.samples)
    broken = zip((s for s in samples if s not in readable), dataset.unreadable, strict=True)
    findings = [Finding("unreadable", [sample], error.cause) for sample, error in broken]
    kept = np.ones(len(dataset), bool)
    for defect in find_defects(dataset) if len(dataset) else ():
        members = [dataset.samples[row] for row in defect.rows]
        findings.append(Finding(defect.kind, members, defect.detail))
        kept[defect.left_out] = False
    row_of = {sample: row for row, sample in enumerate(dataset.samples)}
    for same in getattr(samples, "disputed", ()):
        labels = ", ".join(sorted(rival_answers(same)))
        findings.append(Finding("conflict", list(same), f"overlapping spans labelled {labels}"))
        kept[[row_of[sample] for sample in same if sample in row_of]] = False
    if suspects_with and kept.any():
        backbone, runtime = suspects_with
        recipe = load_recipe("default").with_options(backbone=backbone)
        encoder = make_encoder(recipe.find_backbone(clips=dataset.has_clips), runtime)
        rows = np.flatnonzero(kept)
        for suspect in find_suspects(dataset.where(rows), encoder):
            sample = dataset.samples[rows[suspect.row]]
            detail = (
                f"labelled {sample.label}, but looks like {suspect.likely} ({suspect.score:.0%})"
            )
            facts = {"likely": suspect.likely, "score": suspect.score}
            findings.append(Finding("suspect_label", [sample], detail, facts))
            # Dropping the test samples that a model gets wrong would flatter its figures.
            kept[rows[suspect.row]] = sample.split != "train"
    rest, dropped = dataset.where(kept).samples, dataset.where(~kept).samples
    return Audited(dataset.noun, findings, dataset.samples, rest, dropped)


def _labelled_by(tag: str, samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples that have a tag, with its value as their label."""
    return [replace(sample, label=sample.tags[tag]) for sample in samples if tag in sample.tags]


def _training_counts(samples: Sequence[Sample], kept: Sequence[Sample]) -> dict[str, int]:
    """Count each class's kept training samples, with the smallest class first."""
    classes = class_names(sample.label for sample in samples)
    train = [sample for sample in kept if sample.split == "train"] or kept
    counts = Counter(class_indices(train, classes).tolist())
    return dict(sorted(((name, counts[i]) for i, name in enumerate(classes)), key=lambda c: c[1]))


def _imbalance(counts: dict[str, int], noun: str, tag: str) -> Iterator[Finding]:
    most, fewest = max(counts.values(), default=0), min(counts.values(), default=0)
    wanted = max(ENOUGH, math.ceil(most / 10))
    needs = {name: wanted - count for name, count in counts.items() if count < wanted}
    if needs or most > UNEVEN * fewest:
        detail = f"from {most} down to " * (most > fewest)
        detail += f"{counted(fewest, f'training {noun}')} a class"
        if needs:
            listed = ", ".join(f"{name} (+{more})" for name, more in list(needs.items())[:8])
            detail += f". Most in need of examples: {listed}"
        facts = {"counts": counts, "needs": needs, **({"tag": tag} if tag else {})}
        yield Finding("imbalance", [], f"the tag {tag}: {detail}" if tag else detail, facts)


def _write_report(
    path: Path,
    name: str,
    total: int,
    noun: str,
    findings: list[Finding],
    balances: dict[str, dict[str, int]],
) -> None:
    groups = {kind: [f for f in findings if f.kind == kind] for kind in KINDS}
    pictured = (f for kind in KINDS[1:] for f in groups[kind][:PICTURED_FINDINGS])
    shown = list({sample for f in pictured for sample in f.samples[:PICTURED_SAMPLES]})
    pictures = map_threads(lambda sample: thumbnail(sample, is_clip=noun != "image"), shown)
    write_page(
        path,
        load_template(__package__, "audit.html"),
        data_name=name,
        total=total,
        noun=noun,
        groups=groups,
        pictures=dict(zip(shown, pictures, strict=True)),
        balances=balances,
        needs={f.facts.get("tag", ""): f.facts["needs"] for f in findings if f.kind == "imbalance"},
        most_findings=PICTURED_FINDINGS,
        most_samples=PICTURED_SAMPLES,
    )
