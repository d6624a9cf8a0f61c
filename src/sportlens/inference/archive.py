"""A job over many files, which resumes and may be spread over a cluster."""

import json
import mimetypes
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from sqlite3 import Connection

import numpy as np

from sportlens.cache import cache_database, code_digest, digest
from sportlens.errors import UnreadableError
from sportlens.inference.cluster import spread
from sportlens.inference.encoders import Encoder
from sportlens.inference.model import Model, ModelSource, Prediction, as_model
from sportlens.media.images import looks_like_image
from sportlens.messages import counted, log
from sportlens.models.folder import Description, ModelParts
from sportlens.models.head import Head
from sportlens.options import PathLike, several
from sportlens.parallel import batched
from sportlens.progress import progress

KEPT_S = 30 * 86_400  # from a result's last use
SCHEMA = """
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, used REAL, value BLOB);
CREATE INDEX IF NOT EXISTS results_by_use ON results (used);
"""

Result = bytes | UnreadableError
Work = Callable[[Model, list[Path]], list[Result]]
Task = list[tuple[int, Path]]


@dataclass(frozen=True)
class FileJob:
    name: str
    """With its settings: it keys the stored results."""
    work: Work
    batch_size: int
    shows_progress: bool = False
    """Whether `work` does, on the machine that runs it."""


def predict_files(
    files: PathLike | Sequence[PathLike], model: ModelSource = None, *, resume: bool = True
) -> Iterator[Prediction | UnreadableError]:
    """As `Model.predict_each`, but it keeps what is finished, and uses the model's cluster."""
    model, paths = as_model(model), [os.fspath(file) for file in several(files)]
    job = FileJob("Predicting", _predict, model.encoder.batch_size)
    for path, result in zip(paths, each_file(model, paths, job, resume), strict=True):
        if isinstance(result, UnreadableError):
            yield result
        else:
            values = np.frombuffer(result)
            yield Prediction.of(path, model.classes, values[1:], bool(values[0]))


def _predict(model: Model, paths: list[Path]) -> list[Result]:
    return [
        np.array([each.label is not None, *map(each.scores.get, model.classes)]).tobytes()
        if isinstance(each, Prediction)
        else each
        for each in model.predict_each(paths)
    ]


def each_file(model: Model, paths: Sequence[str], job: FileJob, resume: bool) -> Iterator[Result]:
    """What the job gives for each file, in order.

    A result is stored as soon as it is there, also when an earlier file is still running.
    Failures are not stored, and are tried again the next time.
    """
    parts, ray, key = model.parts, model.encoder.runtime.ray, digest(job.name, _model_key(model))
    with cache_database("results-1.sqlite", SCHEMA) if resume else nullcontext() as database:
        finished = _Finished(database, [_file_key(key, path) for path in paths if resume])
        if count := len(finished.before):
            log.info("%d of %s: done before, and not again", count, counted(len(paths), "file"))
        place = Path.absolute if ray else Path
        left = ((i, place(Path(p))) for i, p in enumerate(paths) if i not in finished.before)
        run = partial(_run, job.work, parts.description, parts.head)
        batches = (batched if model.takes_clips else _videos_alone)(left, job.batch_size)
        tasks = spread(model.encoder, run, batches, itemgetter(1))
        ready: dict[int, Result] = {}
        shown = progress(job.name, len(paths) - count) if ray or not job.shows_progress else None
        with closing(tasks), shown or nullcontext(lambda _: None) as advance:
            for index, path in enumerate(paths):
                while index not in finished.before and index not in ready:
                    ready |= (fresh := finished.add(next(tasks)))
                    advance(len(fresh))
                result = ready.pop(index) if index in ready else finished.result(index)
                yield result if isinstance(result, bytes) else UnreadableError(path, result.cause)


def _videos_alone(files: Iterable[tuple[int, Path]], size: int) -> Iterator[Task]:
    """A video may be long, and nothing should wait for it to be kept or shown."""

    def is_image(file: tuple[int, Path]) -> bool:
        kind = mimetypes.guess_type(file[1])[0]
        return kind.startswith("image/") if kind else looks_like_image(file[1])

    for are_images, group in groupby(files, is_image):
        yield from batched(group, size if are_images else 1)


def _run(
    work: Work, description: Description, head: Head, encoder: Encoder, task: Task
) -> dict[int, Result]:
    model = Model(ModelParts(description, encoder.backbone, head), encoder)
    return dict(zip(dict(task), work(model, [path for _, path in task]), strict=True))


class _Finished:
    """The stored results of one job's files, by their place in it."""

    def __init__(self, database: Connection | None, keys: list[str | None]) -> None:
        self._database, self._keys = database, keys
        self.before: set[int] = set()
        if database:
            database.execute("DELETE FROM results WHERE used < ?", [time.time() - KEPT_S])
            for batch in batched(enumerate(keys), 10_000):
                with database:
                    touch = "UPDATE results SET used = ? WHERE key = ?"
                    self.before |= {
                        i
                        for i, key in batch
                        if database.execute(touch, (time.time(), key)).rowcount
                    }

    def add(self, results: dict[int, Result]) -> dict[int, Result]:
        if self._database:
            rows = ((self._keys[index], time.time(), value) for index, value in results.items())
            with self._database:
                self._database.executemany(
                    "INSERT OR REPLACE INTO results VALUES (?, ?, ?)",
                    [row for row in rows if row[0] and isinstance(row[2], bytes)],
                )
        return results

    def result(self, index: int) -> bytes:
        assert self._database
        query = "SELECT value FROM results WHERE key = ?"
        return bytes(self._database.execute(query, [self._keys[index]]).fetchone()[0])


def _model_key(model: Model) -> str:
    head = (np.asarray(x).tobytes() for x in vars(model.parts.head).values() if x is not None)
    description = json.dumps(model.parts.description.model_dump())
    return digest(code_digest(), model.encoder.name, description, *head)


def _file_key(job: str, path: str) -> str | None:
    """By the file's place, size and times: its content would take as long to read as the job."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    state = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return digest(job, os.path.realpath(path), repr(state))
