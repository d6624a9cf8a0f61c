"""Sends an encoder to a Ray cluster's workers."""

import os
import socket
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from sportlens.core.cache import code_digest, digest, one_process, private_entry
from sportlens.core.errors import ClusterError
from sportlens.core.options import Runtime
from sportlens.core.storage import Scratch
from sportlens.model.encoders import Encoder, make_encoder
from sportlens.model.folder import read_backbone
from sportlens.networks.backbone import BackboneInfo
from sportlens.networks.torch_extra import resolved_device

_encoders: dict[str, Encoder] = {}  # in a worker: the one that it has loaded


@dataclass(frozen=True)
class WorkerFiles:
    """Files on their way to the workers. Each machine keeps them in its cache."""

    code: str
    key: str
    files: Any
    """This is a Ray reference, which a machine fetches only if its cache lacks the files."""

    @classmethod
    def of(cls, files: dict[str, bytes], ray: Any) -> "WorkerFiles":
        return cls(code_digest(), digest(*files, *files.values()), ray.put(files))

    @property
    def needs(self) -> dict[str, int]:
        return {"num_cpus": 1}

    def opened(self) -> Path:
        """Give the folder that has the files on this worker."""
        import ray

        if self.code != code_digest():
            raise ClusterError(f"{socket.gethostname()} has another version of sportlens")
        os.environ["SPORTLENS_THREADS"] = "1"  # Ray runs a worker on each core
        with one_process("shipment"):
            return private_entry(f"backbones/shipped-{self.key[:24]}", lambda: ray.get(self.files))


@dataclass(frozen=True)
class WorkerModel:
    """An encoder on its way to the workers."""

    info: BackboneInfo
    runtime: Runtime
    files: WorkerFiles

    @property
    def needs(self) -> dict[str, int]:
        return {"num_cpus": 1, "num_gpus": int(self.runtime.device == "cuda")}

    def opened(self) -> Encoder:
        name = digest(
            self.files.code, self.files.key, self.info.model_dump_json(), repr(self.runtime)
        )
        if name not in _encoders:
            _encoders.clear()
            _encoders[name] = make_encoder(
                read_backbone(self.files.opened(), self.info), self.runtime
            )
        return _encoders[name]


@lru_cache(maxsize=1)
def worker_model_of(encoder: Encoder, ray: Any) -> WorkerModel:
    with Scratch() as scratch:
        encoder.backbone.copy_to(folder := scratch / "backbone")
        paths = sorted(filter(Path.is_file, folder.rglob("*")))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    # The workers compute as this machine would, so that the results are its results.
    device = resolved_device(encoder.runtime.device)
    on_gpu = device.startswith("cuda") and "GPU" in ray.cluster_resources()
    precision = encoder.runtime.precision if device == "cpu" or on_gpu else "fp32"
    runtime = Runtime("cuda" if on_gpu else "cpu", precision)
    return WorkerModel(encoder.backbone.info, runtime, WorkerFiles.of(files, ray))
