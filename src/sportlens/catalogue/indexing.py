"""`sportlens.index`."""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np

from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.shots import SHOT, Content, labeller_of, read_contents, relabelled
from sportlens.core.cache import digest
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import DEFAULT_STORE, PathLike, several
from sportlens.core.parallel import batched
from sportlens.core.progress import Advance, progress, progress_to
from sportlens.core.storage import file_state
from sportlens.core.urls import holds_url
from sportlens.jobs.resuming import Task, videos_alone
from sportlens.jobs.spreading import spread
from sportlens.media.digests import file_digest
from sportlens.media.files import entries, expand
from sportlens.model.base import Model
from sportlens.model.classifier import Classifier
from sportlens.model.encoders import Encoder
from sportlens.model.folder import Description, ModelParts
from sportlens.model.head import Head, head_tensors
from sportlens.model.loading import ModelSource


@dataclass
class IndexResult:
    """What `index` did with the files that it was given.

    Attributes:
        added: The files that were looked at, as they are new or changed.
        unchanged: The files that were in the index already.
        recognised: The files whose content was known under another path or date.
        gone: The files that have been deleted, which searches no longer find.
        out_of_reach: The files whose whole folder is empty or unreadable. They stay in the index.
        errors: One for each file or input that could not be read.

    Example:
        print(sportlens.index("archive").added)
    """

    added: int = 0
    unchanged: int = 0
    recognised: int = 0
    gone: int = 0
    out_of_reach: int = 0
    errors: list[UnreadableError] = field(default_factory=list)


def index(
    inputs: PathLike | Sequence[PathLike],
    model: ModelSource | Callable[[], Model] = None,
    *,
    store: PathLike = DEFAULT_STORE,
    relabel: bool | None = None,
    prune: bool = False,
) -> IndexResult:
    """Keep the features, the sport and a thumbnail of each shot, for `search`.

    Only new and changed files are looked at. Each is stored as soon as it is done.

    Args:
        inputs: Videos, photos or folders of them.
        model: The model that names the sports, or its folder. None takes the built-in sports. If it
            was loaded with a Ray cluster, the work runs there. A function that returns a model is
            called only if one is needed.
        store: The folder for the index. `watch` may use the same one.
        relabel: Whether this model also labels all that is indexed already, from the stored
            features. The default is to do so if a model is given.
        prune: Whether to delete what is kept of the files that have gone.

    Example:
        sportlens.index(["videos", "photos"], store="archive-index")
    """
    # The name of a file that is a link is kept, since users know it by that.
    given = [Path(each) for each in several(inputs)]
    if url := next((str(path) for path in given if holds_url(str(path))), None):
        raise UnreadableError(url, "only files and folders can be indexed")
    roots = [p.resolve() if p.is_dir() else p.parent.resolve() / p.name for p in given]

    @cache
    def loaded() -> Classifier:
        found = labeller_of(model() if callable(model) else model)
        return found

    with closing(Catalogue(Path(store))) as catalogue:
        paths, errors = expand(roots)
        for error in errors:
            log.error("%s", error)
        result, known, own = (
            IndexResult(errors=errors),
            catalogue.file_states(),
            Path(store).resolve(),
        )
        inside = f"{own}{os.sep}"  # The store's own screenshots are no part of an archive.
        states = {name: file_state(p) for p in paths if not (name := str(p)).startswith(inside)}
        new = {p: state or "" for p, state in states.items() if known.get(p, ("",))[0] != state}
        catalogue.mark_gone((p for p in states if p not in new and known[p][1]), gone=False)
        result.unchanged = len(states) - len(new)
        if model is not None if relabel is None else relabel:
            _relabel(catalogue, loaded())
        if new:
            _add(catalogue, loaded, new, result)
        reached = [str(root) for root in roots if str(root) not in {error.path for error in errors}]
        _note_missing(catalogue, reached, states, new, result)
        catalogue.drop_unused(with_gone=prune)
    return result


def _labeller(model: Classifier) -> str:
    return digest(*model.classes, *(t.tobytes() for t in head_tensors(model.parts.head).values()))


def _add(
    catalogue: Catalogue, loaded: Callable[[], Classifier], new: dict[str, str], result: IndexResult
) -> None:
    paths, digests = list(new), dict[int, str]()

    def fail(number: int, cause: str) -> None:
        result.errors.append(UnreadableError(paths[number], cause))
        log.error("%s", result.errors[-1])
        catalogue.mark_gone([paths[number]], gone=True)  # What it showed before is there no more.

    def unseen(advance: Advance) -> Iterator[tuple[int, Path]]:
        for number, path in enumerate(paths):
            try:
                digests[number] = file_digest(Path(path))
            except UnreadableError as error:
                fail(number, error.cause)
            else:
                if not (content := catalogue.content_with(digests[number])):
                    yield number, Path(path)
                    continue
                catalogue.set_file(path, new[path], content)
                result.recognised += 1
            advance(1)

    with progress("Indexing", len(paths)) as advance:
        files = unseen(advance)
        if not (first := next(files, None)):  # All have only moved, which needs no model.
            return
        model = loaded()
        parts, labeller = model.parts, _labeller(model)
        work = partial(_read, parts.description, parts.head, len(paths) > 1)
        tasks = videos_alone(chain([first], files), model.encoder.batch_size)
        for found in spread(model.encoder, work, tasks, itemgetter(1)):
            with catalogue.transaction():
                for number, content in found.items():
                    if isinstance(content, UnreadableError):
                        fail(number, content.cause)
                        continue
                    # A recording that is still growing must not be kept under its earlier digest.
                    is_steady = file_state(Path(path := paths[number])) == new[path]
                    key = digests[number] if is_steady else digest(digests[number], "changing")
                    catalogue.set_file(
                        path, new[path], catalogue.add_content(key, labeller, content)
                    )
                    result.added += 1
            advance(len(found))


def _read(
    description: Description, head: Head, is_quiet: bool, encoder: Encoder, task: Task
) -> dict[int, Content | UnreadableError]:
    model = Classifier(ModelParts(description, encoder.backbone, head), encoder)
    with progress_to(lambda _: None) if is_quiet else nullcontext():
        contents = read_contents(model, [path for _, path in task])
    return {number: content for (number, _), content in zip(task, contents, strict=True)}


def _relabel(catalogue: Catalogue, model: Classifier) -> None:
    labeller = _labeller(model)
    rows = catalogue.rows("SELECT id, shots FROM contents WHERE labeller != ?", labeller)
    with progress("Labelling from the stored features", len(rows)) as advance:
        for batch in batched(rows):
            vectors = catalogue.vectors([row["id"] for row in batch])
            with catalogue.transaction():
                for row in (row for row in batch if row["id"] in vectors):
                    shots, own = np.frombuffer(row["shots"], SHOT), vectors[row["id"]]
                    catalogue.set_labels(row["id"], labeller, *relabelled(model, shots, own))
            advance(len(batch))
    if rows:
        log.info("Labelled %s anew, from the stored features", counted(len(rows), "file"))


def _note_missing(
    catalogue: Catalogue,
    roots: list[str],
    present: Container[str],
    new: Container[str],
    result: IndexResult,
) -> None:
    """Mark the files that have been deleted or moved, and keep those on a share that is away.

    Below the `roots`, a file has gone if the folder above it shows other things, as a lost share
    shows none. Elsewhere, only files whose content has just turned up are looked for. Their whole
    folder may be a share, so they stay unless it is plain that they were moved.
    """
    below = tuple(os.path.join(root, "") for root in roots)  # noqa: PTH118  (It adds the separator.)
    rows = catalogue.rows("SELECT path, state, content FROM files WHERE NOT gone")
    files = {os.fsdecode(row["path"]): (row["content"], row["state"]) for row in rows}
    # A file keeps its state when its folder is renamed, while a copy gets a new one.
    arrivals = {file for path, file in files.items() if path in new}
    arrived = {content for content, _ in arrivals}

    @cache
    def shows_files(folder: Path) -> bool:
        with suppress(UnreadableError):
            return bool(entries(folder))
        return False

    @cache
    def is_there(folder: Path) -> bool:
        if folder == folder.parent or os.path.lexists(folder):
            return shows_files(folder)
        return is_there(folder.parent)

    gone, kept = [], []
    for path, (content, state) in files.items():
        if path in present:
            continue
        is_below = path.startswith(below)
        if not (is_below or content in arrived) or os.path.lexists(path):
            continue
        if (content, state) in arrivals or (is_there if is_below else shows_files)(
            Path(path).parent
        ):
            gone.append(path)
            result.gone += content not in arrived  # One that has moved counts as recognised.
        elif is_below:
            kept.append(path)
    catalogue.mark_gone(gone, gone=True)
    if kept:
        result.out_of_reach, count = len(kept), counted(len(kept), "file")
        log.warning("Kept in the index, though out of reach: %s, such as %s", count, kept[0])
