"""Opening ONNX graphs, and keeping those that take long to build in the cache."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sportlens.core.cache import find_entry, one_process, store_entry
from sportlens.core.errors import ModelError, first_line


def switch_off_telemetry() -> None:
    """Call this before anything imports ONNX Runtime, which reads the setting once."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def open_session(graph: Path | bytes, remedy: str = "Install ONNX Runtime again") -> Any:
    """Open a session that runs each call on the caller's thread alone."""
    switch_off_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        name = graph if isinstance(graph, Path) else "A built-in graph"
        raise ModelError(f"{name}: {first_line(error)} {remedy}.") from error


def cached_sessions(name: str, build: Callable[[], Sequence[bytes]]) -> list[Any]:
    """Open the graphs that the cache holds under `name`. If it lacks them, `build` makes them."""
    entry = f"graphs/{name}"
    if sessions := _from_cache(entry):
        return sessions
    with one_process("graphs"):
        if sessions := _from_cache(entry):
            return sessions
        graphs = build()
        store_entry(entry, {f"{number}.onnx": graph for number, graph in enumerate(graphs)})
    # A session that is opened from memory keeps a second copy of its graph there.
    return _from_cache(entry) or [open_session(graph) for graph in graphs]


def _from_cache(entry: str) -> list[Any]:
    if folder := find_entry(entry):
        paths = sorted(folder.glob("*.onnx"))
        with suppress(ModelError):  # The cache has just been deleted.
            sessions = [open_session(path) for path in paths]
            return sessions if folder.exists() else []
    return []
