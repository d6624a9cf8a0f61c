"""Work on a Ray cluster. Weights travel through it; media must be at one path on every machine."""

import logging
import os
import socket
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from sportlens.cache import cache_folder, code_digest, digest
from sportlens.errors import ClusterError
from sportlens.inference.connection import connect, named_errors
from sportlens.inference.encoders import Encoder, make_encoder, resolved_device
from sportlens.messages import log
from sportlens.models.backbone import Backbone, BackboneInfo
from sportlens.models.folder import read_backbone
from sportlens.options import Runtime
from sportlens.storage import atomic

T = TypeVar("T")
R = TypeVar("R")

RETRIES = 5  # of a task whose worker died
NOTICE_S = 30

_encoders: dict[str, Encoder] = {}  # in a worker: the one that it has loaded


@dataclass(frozen=True)
class Shipment:
    """An encoder on its way to the workers. Each machine keeps the weights in its cache."""

    info: BackboneInfo
    runtime: Runtime
    code: str
    key: str
    files: Any
    """A reference to them, which a machine follows only when its cache lacks them."""

    @classmethod
    def of(cls, encoder: Encoder, ray: Any) -> "Shipment":
        with TemporaryDirectory(prefix="sportlens-") as scratch:
            encoder.backbone.copy_to(folder := Path(scratch, "backbone"))
            paths = sorted(filter(Path.is_file, folder.rglob("*")))
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        # The workers compute as this machine would, so that the results are its results.
        device = resolved_device(encoder.runtime.device).partition(":")[0]
        precision = encoder.runtime.precision if device == "cpu" else "fp32"
        runtime = Runtime("cuda" if device == "cuda" else "cpu", precision)
        key = digest(*files, *files.values())
        return cls(encoder.backbone.info, runtime, code_digest(), key, ray.put(files))

    @property
    def needs(self) -> dict[str, int]:
        return {"num_cpus": 1, "num_gpus": int(self.runtime.device == "cuda")}

    def encoder(self) -> Encoder:
        if self.code != code_digest():
            raise ClusterError(f"{socket.gethostname()} has another version of sportlens")
        os.environ["SPORTLENS_THREADS"] = "1"  # Ray runs a worker on each core
        name = digest(self.key, self.info.model_dump_json(), repr(self.runtime))
        if name not in _encoders:
            _encoders.clear()
            _encoders[name] = make_encoder(self._backbone(), self.runtime)
        return _encoders[name]

    def _backbone(self) -> Backbone:
        import ray

        folder = cache_folder() / "backbones" / f"shipped-{self.key[:24]}"
        if not (folder / "complete").exists():  # file by file, as several workers may be at it
            for name, content in (*ray.get(self.files).items(), ("complete", b"")):
                if not (folder / name).exists():
                    with atomic(folder / name) as draft:
                        draft.write_bytes(content)
        return read_backbone(folder, self.info)


def file_sizes(paths: Iterable[Path]) -> dict[Path, int]:
    """Of those that exist."""
    sizes = {}
    for path in paths:
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    return sizes


def check_shared(sizes: dict[Path, int]) -> None:
    """On a worker. A file that it lacks must not pass for a damaged one."""
    if differing := sizes.items() - file_sizes(sizes).items():
        raise ClusterError(
            f"{min(differing)[0]}: {socket.gethostname()} does not have this file. "
            "Mount the media at the same path on every machine."
        )


def spread(
    encoder: Encoder,
    work: Callable[[Encoder, T], R],
    tasks: Iterable[T],
    files_of: Callable[[T], Iterable[Path]],
) -> Generator[R]:
    """The tasks' results: in turn on this machine, or from a cluster as they finish."""
    if encoder.runtime.ray is None:
        yield from (work(encoder, task) for task in tasks)
        return
    ray, waiting, running = connect(encoder.runtime.ray), iter(tasks), dict[Any, T]()
    shipment = None
    try:
        while True:
            cores = int(ray.cluster_resources().get("CPU", 0))
            for task in islice(waiting, max(2 * cores + 2 - len(running), 0)):
                if shipment is None:
                    shipment, shared_work = Shipment.of(encoder, ray), ray.put(work)
                    remote = ray.remote(max_retries=RETRIES, **shipment.needs)(_run)
                sizes = file_sizes(files_of(task))
                running[remote.remote(shipment, shared_work, task, sizes)] = task
            if not running:
                return
            if not ray.wait(list(running), timeout=NOTICE_S)[0] and not cores:
                log.warning("The Ray cluster has no worker. Waiting for one.")
            for done in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                task = running.pop(done)
                with named_errors(ray, str(next(iter(files_of(task))))):
                    result, warnings = ray.get(done)
                for warning in warnings:
                    log.warning("%s", warning)
                yield result
    finally:
        for left in running if ray.is_initialized() else ():
            ray.cancel(left)


def _run(
    shipment: Shipment, work: Callable[[Encoder, T], R], task: T, sizes: dict[Path, int]
) -> tuple[R, list[str]]:
    check_shared(sizes)
    log.addHandler(kept := BufferingHandler(10_000))
    try:
        result = work(shipment.encoder(), task)
        return result, [r.getMessage() for r in kept.buffer if r.levelno >= logging.WARNING]
    finally:
        log.removeHandler(kept)
