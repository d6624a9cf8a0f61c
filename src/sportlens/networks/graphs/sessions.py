"""Opening an ONNX graph."""

import os
from pathlib import Path
from typing import Any

from sportlens.core.errors import ModelError, first_line


def switch_off_telemetry() -> None:
    """Before anything imports ONNX Runtime, which reads this once."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def open_session(graph: Path | bytes, remedy: str) -> Any:
    """A session that runs each call on the caller's thread alone."""
    switch_off_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        name = graph if isinstance(graph, Path) else "The int8 graph"
        raise ModelError(
            f"{name}: {first_line(error)} {remedy}, or pass `--precision fp32`."
        ) from error
