"""Fine-tuning speed with default settings, beside a bare torch loop, on the best device here.

Weights are random and the data is drawn, so nothing is downloaded. Our figure covers whole epochs
that train all layers: loading, augmenting, validating and checkpoints. The bare loop repeats one
batch that is already on the device, in passes of the same size and precision.
"""

import argparse
import gc
import logging
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from common import show

import sportlens
from sportlens.networks.with_torch.devices import pick_device
from sportlens.networks.with_torch.network import Network, layout
from sportlens.training.finetune.trainer import low_precision
from sportlens.training.recipe import Recipe, load_recipe

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from synthetic import draw_classes
from synthetic_clips import draw_clips

EPOCHS = 3  # of each step; the first warms up


@dataclass(frozen=True)
class Case:
    name: str
    recipe: str
    clips: bool
    class_size: int
    options: dict


FULL = [
    Case("Swin-B, 32 frames of 224 px", "video-swin", True, 80, {}),
    Case("ResNet-50, 224 px", "one-stage", False, 1024, {}),
]
SMALL_SWIN = {"backbone": "video-swin-t", "frames": 4, "image_size": 64}
SMALL = [
    Case("Swin-T, 4 frames of 64 px", "video-swin", True, 8, SMALL_SWIN),
    Case("ResNet-50, 64 px", "one-stage", False, 32, {"image_size": 64}),
]


class Listener(logging.Handler):
    """Reads from training's messages what the last step did, and when its epochs ended."""

    def __init__(self) -> None:
        super().__init__()
        self.samples, self.micro_batch, self.checkpointing, self.ends = 0, 0, False, []

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if found := re.match(r"Training on ([\d,]+)", text):
            self.samples = int(found[1].replace(",", ""))
        elif found := re.search(r"has (\d+) samples? in each pass", text):
            self.micro_batch, self.checkpointing = int(found[1]), "checkpointing" in text
        elif "(all), epoch" in text:
            self.ends.append(record.created)

    @property
    def rate(self) -> float:
        return self.samples * (len(self.ends) - 1) / (self.ends[-1] - self.ends[0])


def ours(case: Case, recipe: Path, data: Path) -> Listener:
    log, listener = logging.getLogger("sportlens"), Listener()
    log.setLevel(logging.INFO)
    log.handlers = [listener]
    try:
        sportlens.train(data, recipe=recipe, epochs=EPOCHS, **case.options)
    except sportlens.TrainingError:  # Random weights may end by giving one class to everything.
        if len(listener.ends) < EPOCHS:
            raise
    return listener


def bare(recipe: Recipe, clips: bool, fitted: Listener, device: torch.device) -> float:
    backbone = recipe.find_backbone(clips=clips)
    size, low = backbone.info.preprocessing, low_precision(device, "auto")
    network = Network(backbone, pretrained=False).to(device).train()
    network.save_memory(fitted.checkpointing)
    if not clips:
        network.to(memory_format=layout(device))
    optimizer = torch.optim.SGD(network.parameters(), 1e-6, momentum=0.9)
    shape = (recipe.batch_size, *([size.frames] if clips else []), 3, size.height, size.width)
    pixels = 255 * torch.rand(shape, device=device)
    forwards = 2 if recipe.background_erasing.alpha else 1  # Erasing also runs a blended copy.

    def seconds(batches: int) -> float:
        start = time.perf_counter()
        for _ in range(batches):
            optimizer.zero_grad()
            for part in pixels.split(fitted.micro_batch):
                with torch.autocast(device.type, low, enabled=low is not None):
                    loss = sum(network(part).float().square().mean() for _ in range(forwards))
                loss.backward()
            optimizer.step()
        next(network.parameters()).sum().item()  # This waits until a GPU has finished.
        return time.perf_counter() - start

    seconds(2)
    batches = max(fitted.samples // recipe.batch_size, 2)
    return batches * recipe.batch_size / seconds(batches)


def measure(case: Case, work: Path, device: torch.device) -> None:
    draw = draw_clips if case.clips else draw_classes
    classes = ("rise", "fall") if case.clips else ("soccer", "tennis")
    for split, count in (("train", case.class_size), ("val", case.class_size // 4)):
        draw(work / case.recipe / split, dict.fromkeys(classes, count))
    (path := work / f"{case.recipe}.toml").write_text(
        f'based_on = "{case.recipe}"\npretrained = false'
    )
    fitted = ours(case, path, work / case.recipe)
    gc.collect()
    alone = bare(load_recipe(path).with_options(**case.options), case.clips, fitted, device)
    show(
        f"{case.name}, {'clips' if case.clips else 'images'} a second",
        f"{fitted.rate:.1f}; a bare loop {alone:.1f}; micro_batch {fitted.micro_batch}, "
        f"{'with' if fitted.checkpointing else 'no'} checkpointing",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small inputs, for a CPU")
    cases, device = SMALL if parser.parse_args().small else FULL, pick_device("auto")
    show("Device", torch.cuda.get_device_name(device) if device.type == "cuda" else device.type)
    with tempfile.TemporaryDirectory() as work:
        os.environ["SPORTLENS_CACHE"] = str(Path(work, "cache"))
        for case in cases:
            measure(case, Path(work), device)


if __name__ == "__main__":
    main()
