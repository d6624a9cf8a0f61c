"""`sportlens.search`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from sportlens.catalogue import queries
from sportlens.catalogue.archive import Archive
from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.entries import EXPLANATIONS
from sportlens.catalogue.results import Hit, labelled, ranked
from sportlens.catalogue.shots import UNKNOWN, labeller_of
from sportlens.core.errors import DataError, UsageError
from sportlens.core.messages import counted, listed, log
from sportlens.core.options import DEFAULT_LIMIT, DEFAULT_STORE, PathLike, several
from sportlens.data.samples import name_key
from sportlens.media.clips import Source
from sportlens.model.base import Model
from sportlens.model.vocabulary import built_in

MOST_RESULTS = 10_000


def search(
    words: str | None = None,
    *,
    like: Source | None = None,
    at: float | None = None,
    store: PathLike = DEFAULT_STORE,
    limit: int | None = None,
    sport: str | Sequence[str] = (),
    folder: PathLike | None = None,
    model: Model | PathLike | None = None,
) -> list[Hit]:
    """Find the spans and photos of an index that fit some words or a picture, the best first.

    The list is empty when nothing fits. With neither words nor a picture, it has every labelled
    stretch of the archive, in order.

    Args:
        words: A description of what is to be seen, in any language that SigLIP 2 reads.
        like: A picture, a video or a `Span`, in place of words.
        at: The moment of that video, in seconds. The default is its middle.
        store: The folder that `index` wrote.
        limit: The most results. The default is 20 for words or a picture, and otherwise all.
        sport: Keep only the shots that have one of these labels. `unknown` is for no sport.
        folder: Keep only the files below this folder.
        model: A model of images, which labels the shots for this search from their stored features.

    Example:
        hits = sportlens.search("a goalkeeper diving", sport="soccer", limit=5)
        sportlens.write_reel([hit.as_segment() for hit in hits], "saves.mp4")
    """
    if words is not None and like is not None:
        raise UsageError("give words or --like, and not both")
    if at is not None and like is None:
        raise UsageError("--at needs --like VIDEO")
    if limit is not None and not 0 < limit <= MOST_RESULTS:
        raise UsageError(f"--limit must be from 1 to {MOST_RESULTS:,}")
    with closing(Catalogue(Path(store), create=False)) as catalogue, ThreadPoolExecutor(1) as pool:
        opening = pool.submit(Archive, catalogue)
        query = None if like is None else queries.of_picture(like, at)
        query = query if words is None else queries.of_words(words)
        if query and query.note:
            log.warning("%s", query.note)
        if not (archive := opening.result()).entries:
            raise DataError(f"{store}: its index is empty. Add to it with `sportlens index`.")
        classes: list[str] = []
        if model is not None:
            model = labeller_of(model)
            archive.relabel(model)
            classes = model.classes
        sports, top = _labels_of(several(sport), archive, classes), os.fspath(folder or "")
        hits = find(archive, query, sports, top, limit)
    for problem, explanation in EXPLANATIONS.items():
        if paths := list(dict.fromkeys(hit.path for hit in hits if hit.problem == problem)):
            others = f" The same goes for {counted(len(paths) - 1, 'more file')}." * (
                len(paths) > 1
            )
            log.warning("%s: %s%s", paths[0], explanation, others)
    return hits


def find(
    archive: Archive,
    query: queries.Query | None,
    sports: Sequence[str],
    folder: str,
    limit: int | None,
) -> list[Hit]:
    """An empty `folder` stands for all of them."""
    labels, allowed = archive.shots["label"], np.ones(len(archive.shots), bool)
    if sports:
        keys = set(map(name_key, sports))
        wanted = [n for n, name in enumerate(archive.labels) if name_key(name) in keys]
        allowed = np.isin(labels, wanted + [UNKNOWN] * ("unknown" in keys))
    elif not query:
        allowed = labels != UNKNOWN
    folders = archive.folders.below(folder) if folder else set()
    if folder:
        if not folders:
            raise DataError(f"{folder}: the index has no file below this folder")
        allowed &= archive.in_folders(folders)
    if not query:
        return labelled(archive, allowed, limit, folders)
    cosines = archive.similarities(query.vector)
    return ranked(archive, query, cosines, allowed, limit or DEFAULT_LIMIT, folders)


def _labels_of(sports: Sequence[str], archive: Archive, classes: list[str]) -> list[str]:
    """Take another name of a built-in sport, or a kind of sport, for the labels that it means."""
    vocabulary, labels = built_in(), []
    own = set(map(name_key, [*archive.labels, *classes, "unknown"]))
    for name in (part.strip() for text in sports for part in text.split(",") if part.strip()):
        terms = [] if name_key(name) in own else vocabulary.named(name)
        if name_key(name) not in own and not terms:
            raise UsageError(
                f"--sport {name}: no such label. The index has {listed(archive.labels, 30)}."
            )
        labels += [name, *(vocabulary.names[n] for term in terms for n in vocabulary.members(term))]
    return labels
