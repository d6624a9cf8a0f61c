"""`sportlens.export`."""

import json
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx import ModelProto, helper

from sportlens.errors import ModelError, OutputError
from sportlens.inference.athletes import AthleteEncoder
from sportlens.inference.encoders import make_encoder
from sportlens.inference.export.backbones import features
from sportlens.inference.export.check import largest_gap
from sportlens.inference.export.heads import decision, unsettled
from sportlens.inference.graph import Graph
from sportlens.inference.model import Model, ModelSource, as_model
from sportlens.media.files import expand
from sportlens.media.test_cards import write_clips, write_images
from sportlens.messages import counted, log
from sportlens.options import PathLike, Runtime, several
from sportlens.storage import atomic, check_new_file, check_writable

FORMAT_VERSION = 1
MOST_BYTES = 2**31 - 2**24  # of one ONNX file


def export(
    model: ModelSource,
    output: PathLike,
    *,
    check: PathLike | Sequence[PathLike] = (),
    overwrite: bool = False,
) -> None:
    """Write one ONNX file that answers as `model` does on a CPU.

    It is first compared with the library on drawn files, and on the files or folders in `check`.
    """
    target = Path(output)
    if target.suffix.lower() != ".onnx" or target.is_dir():
        raise OutputError(f"{target}: name a file that ends in .onnx")
    (check_writable if overwrite else check_new_file)(target)
    own, errors = expand(map(Path, several(check)))
    if errors:
        raise errors[0]
    model = as_model(model)
    runtime = Runtime("cpu", model.encoder.runtime.precision)
    model = Model(model.parts, make_encoder(model.parts.backbone, runtime))
    if target.resolve().is_relative_to(model.parts.backbone.folder):
        raise OutputError(f"{target}: it cannot go among the model's own files")
    if model.parts.size_bytes > MOST_BYTES:
        raise ModelError(f"{model.parts.backbone.info.name}: over the 2 GB of one ONNX file")
    with atomic(target) as draft, TemporaryDirectory(prefix="sportlens-") as scratch:
        log.info("Building the graph")
        draft.write_bytes(_graph(model).SerializeToString())
        files = (write_clips if model.takes_clips else write_images)(Path(scratch)) + own
        gap = largest_gap(model, draft, files)
    log.info(
        "Exported %s (%.0f MB). On %s it answers as the library does, with scores within %.1g.",
        *(target, target.stat().st_size / 1e6, counted(len(files), "file"), max(gap, 1e-6)),
    )


def _graph(model: Model) -> ModelProto:
    g, head, info = Graph(), model.parts.head, model.parts.backbone.info
    size, count = info.preprocessing, "N"
    if isinstance(model.encoder, AthleteEncoder):
        from sportlens.inference.export.views import view_features

        rows, count = view_features(g, model.encoder), "one"
        outside = "Decoding, tracking and optical flow. sportlens.onnx_inputs gives the inputs."
    elif size.frames:
        pixels = g.input("pixels", np.uint8, ["N", "T", "H", "W", 3])
        rows = features(g, model.encoder, pixels)
        outside = (
            "Decoding to upright RGB frames at a steady rate, shrunk by area averaging to at most "
            f"{size.longest_side} px."
        )
    else:
        pixels = g.input("pixels", np.uint8, ["N", "H", "W", 3])
        rows = features(g, model.encoder, pixels, partial(unsettled, g, head))
        outside = "Decoding to upright RGB."
    scores, unknown = decision(g, head, rows)
    graph = g.model(
        {
            "scores": (scores, np.float32, [count, len(model.classes)]),
            "unknown": (unknown, np.bool_, [count]),
        }
    )
    graph.producer_name, graph.producer_version = "sportlens", version("sportlens")
    backbones = {each.name: each.licence for each in (info, info.scene) if each}
    metadata = {"labels": json.dumps(model.classes), "licences": json.dumps(backbones)}
    helper.set_model_props(
        graph, metadata | {"outside": outside, "format_version": str(FORMAT_VERSION)}
    )
    return graph
