"""Runs a job over many files, and stores each result so that the job can resume."""

import json
import logging
import mimetypes
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from sportlens.core.cache import RESULTS, cache_get, cache_put, code_digest, digest, drop_unused
from sportlens.core.errors import UnreadableError
from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike, several
from sportlens.core.parallel import batched
from sportlens.core.progress import progress
from sportlens.core.storage import file_state
from sportlens.jobs.spreading import spread
from sportlens.media.images import looks_like_image
from sportlens.model.base import Prediction
from sportlens.model.classifier import Classifier
from sportlens.model.encoders import Encoder
from sportlens.model.folder import Description, ModelParts
from sportlens.model.head import Head, head_tensors
from sportlens.model.loading import ModelSource, as_model

KEPT_S = 30 * 86_400  # a result is kept this long after its last use
READ_AHEAD = 1000  # stored results that are in memory at once

Result = bytes | UnreadableError
Work = Callable[[Classifier, list[Path]], list[Result]]
Outcome = tuple[Result, list[str]]
"""A file's result and the warnings about it, each without the path that it starts with."""
Task = list[tuple[int, Path]]


@dataclass(frozen=True)
class FileJob:
    name: str
    """The name includes the job's settings, since it keys the stored results."""
    work: Work
    batch_size: int
    shows_progress: bool = False
    """True if `work` shows its own progress on the machine that runs it."""


def predict_files(
    files: PathLike | Sequence[PathLike], model: ModelSource = None, *, resume: bool = True
) -> Iterator[Prediction | UnreadableError]:
    """Yield each file's prediction in order, or its error if it cannot be read.

    Args:
        files: One image or video file, or several.
        model: A model or its folder. If it was loaded with a Ray cluster, the work runs there.
        resume: Store each result in the cache, and reuse those of an earlier run.

    Example:
        results = list(sportlens.predict_files(["a.jpg", "b.mp4"], "model"))
    """
    model, paths = as_model(model), [os.fspath(file) for file in several(files)]
    if not isinstance(model, Classifier):  # A spotter resumes and spreads its own work.
        yield from model.predict_each(paths)
        return
    job, classes = FileJob("Predicting", _predict, model.encoder.batch_size), model.classes
    for path, result in zip(paths, each_file(model, paths, job, resume), strict=True):
        if isinstance(result, UnreadableError):
            yield result
        else:
            values = np.frombuffer(result)
            yield Prediction.of(path, classes, values[1:], bool(values[0]))


def _predict(model: Classifier, paths: list[Path]) -> list[Result]:
    return [
        np.float64(each[1]).tobytes() + each[0].tobytes() if isinstance(each, tuple) else each
        for each in model.answers(paths)
    ]


def each_file(
    model: Classifier, paths: Sequence[str], job: FileJob, resume: bool
) -> Iterator[Result]:
    """Yield the job's result for each file, in order.

    A result is stored as soon as it is there, also when an earlier file is still running.
    Failures are not stored, and are tried again the next time. A warning that starts with a
    file's path is stored with its result, and is logged again whenever that result is used.
    """
    parts, ray = model.parts, model.encoder.runtime.ray
    # A run that logs no warnings stores none, so its results must not serve a run that does.
    key = digest(job.name, _model_key(model), str(log.isEnabledFor(logging.WARNING)))
    stored = _Stored(_file_keys(key, paths) if resume else None)
    if count := len(stored.before):
        log.info(
            "%d of %s: done before, so the stored answers are used",
            count,
            counted(len(paths), "file"),
        )
    folder = Path.cwd() if ray else Path()
    run = partial(_run, job.work, parts.description, parts.head)

    def computed(indices: Iterable[int]) -> Generator[dict[int, Outcome]]:
        files = ((index, folder / paths[index]) for index in indices)
        batches = (batched if model.takes_clips else videos_alone)(files, job.batch_size)
        alone = job.shows_progress
        return spread(model.encoder, run, batches, itemgetter(1), keep=stored.add, one_by_one=alone)

    tasks = computed([index for index in range(len(paths)) if index not in stored.before])
    ready: dict[int, Outcome] = {}
    shown = progress(job.name, len(paths) - count) if ray or not job.shows_progress else None
    with closing(tasks), shown or nullcontext(lambda _: None) as advance:
        for index, path in enumerate(paths):
            if index in stored.before and index not in ready:
                found, lost = stored.read_from(index)
                ready |= found
                for fresh in computed(lost):  # The cache was deleted or trimmed meanwhile.
                    ready |= fresh
            while index not in ready:
                ready |= (fresh := next(tasks))
                advance(len(fresh))
            result, warnings = ready.pop(index)
            for warning in warnings if index in stored.before else ():
                log.warning("%s%s", path, warning)
            yield result if isinstance(result, bytes) else UnreadableError(path, result.cause)


def videos_alone(files: Iterable[tuple[int, Path]], size: int) -> Iterator[Task]:
    """Batch the images, but give each video its own task, so that nothing waits for a long one."""
    kind_of = cache(lambda suffix: mimetypes.guess_type(f"file{suffix}")[0])

    def is_image(file: tuple[int, Path]) -> bool:
        kind = kind_of(file[1].suffix)
        return kind.startswith("image/") if kind else looks_like_image(file[1])

    for are_images, group in groupby(files, is_image):
        yield from batched(group, size if are_images else 1)


def _run(
    work: Work, description: Description, head: Head, encoder: Encoder, task: Task
) -> dict[int, Outcome]:
    model = Classifier(ModelParts(description, encoder.backbone, head), encoder)
    paths = [path for _, path in task]
    with _warnings_about(paths) as warnings:
        results = work(model, paths)
    pairs = zip(task, results, strict=True)
    return {index: (result, warnings[str(path)]) for (index, path), result in pairs}


@contextmanager
def _warnings_about(paths: list[Path]) -> Iterator[dict[str, list[str]]]:
    """Collect what this batch's threads log about each file. The user still sees it at once."""
    token = _warnings.set(warnings := {str(path): list[str]() for path in paths})
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _collect(record: logging.LogRecord) -> bool:
    warnings = _warnings.get() or {}
    text = record.getMessage() if warnings and record.levelno == logging.WARNING else ""
    if names := [name for name in warnings if text.startswith((f"{name}:", f"{name} "))]:
        name = max(names, key=len)
        if (rest := text.removeprefix(name)) not in warnings[name]:
            warnings[name].append(rest)
    return True


_warnings: ContextVar[dict[str, list[str]] | None] = ContextVar("warnings", default=None)
log.addFilter(_collect)  # A handler would silence the one that Python uses when there is none.


class _Stored:
    """The stored results of one job's files, by their place in it. Without keys it stores none."""

    def __init__(self, keys: list[str | None] | None) -> None:
        self._keys = {index: key for index, key in enumerate(keys or ()) if key}
        self.before: set[int] = set()
        """The files whose results an earlier run stored."""
        if keys is not None:
            drop_unused(RESULTS, KEPT_S)
        for batch in batched(self._keys, READ_AHEAD):
            self.before.update(self._read(batch))

    def add(self, outcomes: dict[int, Outcome]) -> None:
        values = {
            self._keys[index]: json.dumps(warnings).encode() + b"\n" + result
            for index, (result, warnings) in outcomes.items()
            if index in self._keys and isinstance(result, bytes)
        }
        cache_put(values, RESULTS)

    def read_from(self, first: int) -> tuple[dict[int, Outcome], list[int]]:
        """Return the next results of `before`, and the files among them whose results are gone."""
        indices = [index for index in range(first, first + READ_AHEAD) if index in self.before]
        found = self._read(indices)
        self.before.difference_update(lost := [index for index in indices if index not in found])
        return found, lost

    def _read(self, indices: list[int]) -> dict[int, Outcome]:
        values = cache_get([self._keys[index] for index in indices], RESULTS)
        outcomes: dict[int, Outcome] = {}
        for index in indices:
            if value := values.get(self._keys[index]):
                warnings, _, result = value.partition(b"\n")
                outcomes[index] = result, json.loads(warnings)
        return outcomes


def _model_key(model: Classifier) -> str:
    head = (tensor.tobytes() for tensor in head_tensors(model.parts.head).values())
    description = json.dumps(model.parts.description.model_dump())
    return digest(code_digest(), model.encoder.name, description, *head)


def _file_keys(job: str, paths: Sequence[str]) -> list[str | None]:
    """Key each file by its place, size and times. Reading its content would take too long."""
    real_folder = cache(os.path.realpath)

    def key(path: str) -> str | None:
        folder, name = os.path.split(path)
        is_link = os.path.islink(path)  # noqa: PTH114  (pathlib would take most of the time.)
        place = os.path.realpath(path) if is_link else f"{real_folder(folder)}{os.sep}{name}"
        return digest(job, place, state) if (state := file_state(path)) else None

    return list(map(key, paths))
