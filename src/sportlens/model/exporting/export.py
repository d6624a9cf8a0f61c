"""Writes a model as one ONNX file, and checks it against the library."""

import json
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper

from sportlens.core.errors import ModelError, OutputError
from sportlens.core.messages import counted, log
from sportlens.core.options import PathLike, Runtime, several
from sportlens.core.storage import Scratch, atomic, check_writable, file_state
from sportlens.media.clips import is_video
from sportlens.media.files import files_in
from sportlens.media.images import looks_like_image
from sportlens.model.classifier import Classifier
from sportlens.model.clip_encoder import ClipEncoder
from sportlens.model.encoders import make_encoder
from sportlens.model.exporting.backbones import features
from sportlens.model.exporting.check import exportable, largest_gap
from sportlens.model.exporting.check_files import write_clips, write_images
from sportlens.model.exporting.heads import decision, is_close
from sportlens.model.loading import ModelSource
from sportlens.networks.graphs.builder import Graph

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

    Args:
        model: A model, its folder or its Hugging Face name. `None` means the built-in sports.
        output: The `.onnx` file to write.
        check: Files or folders on which to compare it with the library, beside some drawn ones.
        overwrite: Whether to replace a file that is at `output`.

    Example:
        sportlens.export("model", "model.onnx", check="photos")
    """
    check_target(target := Path(output), overwrite)
    old_state = file_state(target)
    given = files_in(map(Path, several(check)))
    model = exportable(model)
    runtime = Runtime("cpu", model.encoder.runtime.precision)
    model = Classifier(model.parts, make_encoder(model.parts.backbone, runtime))
    if target.resolve().is_relative_to(model.parts.backbone.folder):
        raise OutputError(f"{target}: it cannot go among the model's own files")
    backbones = filter(None, (model.parts.backbone, model.parts.backbone.scene))
    if 4 * sum(tensor.size for each in backbones for _, tensor in each.tensors()) > MOST_BYTES:
        raise ModelError(f"{model.parts.backbone.info.name}: over the 2 GB of one ONNX file")
    own = list(filter(is_video if model.takes_clips else looks_like_image, given))
    if others := sorted({*given} - {*own}):
        noun, count = "clips" if model.takes_clips else "images", counted(len(others), "file")
        log.warning("The check takes %s, and passes over %s, such as %s", noun, count, others[0])
    with atomic(target, lambda old: file_state(old) == old_state) as draft, Scratch() as scratch:
        log.info("Building the graph")
        draft.write_bytes(_graph(model).SerializeToString())
        files = own + (write_clips if model.takes_clips else write_images)(scratch)
        gap = largest_gap(model, draft, files)
    log.info(
        "Exported %s (%.0f MB). On %s it answers as the library does, with scores within %.1g.",
        *(target, target.stat().st_size / 1e6, counted(len(files), "file"), max(gap, 1e-6)),
    )


def check_target(target: Path, overwrite: bool) -> None:
    if target.suffix.lower() != ".onnx" or target.is_dir():
        raise OutputError(f"{target}: name a file that ends in .onnx")
    check_writable(target)
    if target.exists() and not overwrite:
        raise OutputError(f"{target}: it exists. Pass --overwrite, or choose another name.")


def _graph(model: Classifier) -> ModelProto:
    g, head, info = Graph(), model.parts.head, model.parts.backbone.info
    size, count = info.preprocessing, "N"
    if isinstance(model.encoder, ClipEncoder):
        from sportlens.model.exporting.clips import clip_features

        rows, count = clip_features(g, model.encoder), "one"
        outside = (
            "Decoding, tracking, poses and optical flow. sportlens.onnx_inputs gives the inputs."
        )
    elif size.frames:
        pixels = g.input("pixels", np.uint8, ["N", "T", "H", "W", 3])
        rows = features(g, model.encoder, pixels)
        outside = (
            "Decoding to upright RGB frames at a steady rate, shrunk by area averaging to at most "
            f"{size.longest_side} px."
        )
        if size.close_up:
            outside = "Decoding, and following the athlete. sportlens.onnx_inputs gives the inputs."
    else:
        pixels = g.input("pixels", np.uint8, ["N", "H", "W", 3])
        rows = features(g, model.encoder, pixels, partial(is_close, g, head))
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
