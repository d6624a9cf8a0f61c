"""sportlens beside fastai, AutoGluon MultiModal and zero-shot transformers, on `sports22-lt`.

Each peer is installed into its own environment in the work folder, about 6 GB each. Weights are
downloaded first, and the timed runs are offline. Run nothing beside it.
"""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from common import PEER_SCRIPTS, Measured, environment, main, python, sportlens

from sportlens import ModelError
from sportlens.core.options import DEFAULT_BACKBONE
from sportlens.networks.hub import fetch

RARE = 20  # training images
PREDICT = ("-m", "sportlens", "predict", "--device=cpu", "--format=jsonl")
Part = Callable[[Path, Path], None]


def entrant(name: str, backbone: str, run: Callable[..., tuple[Measured | None, Measured]]) -> Part:
    def part(data: Path, work: Path) -> None:
        folder = work / "peers"
        shutil.rmtree(folder, ignore_errors=True)  # no run may find another's features cached
        folder.mkdir()
        try:
            fetch(backbone)
            with patch.dict(os.environ, HF_HUB_OFFLINE="1", SPORTLENS_CACHE=str(folder / "cache")):
                figures = _figures(data, *run(data, work, folder / "model"))
        except ModelError:
            figures = "Cannot run: its backbone cannot be downloaded"
        except subprocess.CalledProcessError as error:
            figures = f"Cannot run: {' '.join(map(str, error.cmd[1:4]))} failed; see above"
        print(f"| {name} | {backbone} | {figures} |", flush=True)

    return part


def _figures(data: Path, training: Measured | None, predicting: Measured) -> str:
    right = defaultdict(list)
    for row in (json.loads(line) for line in predicting.output.splitlines() if line[:1] == "{"):
        truth = Path(row["path"]).parent.name
        right[truth].append(row["best"] == truth)
    count = sum(map(len, right.values()))
    assert count == len(list(data.glob("test/*/*")))
    rare = [name for name in right if len(list((data / "train" / name).iterdir())) < RARE]
    accuracies = [f"{100 * mean(mean(right[n]) for n in names):.1f}" for names in (right, rare)]
    cost = f"{training.seconds:.0f} s, {training.peak_gb:.2f} GB" if training else "None"
    speed = f"{count / predicting.seconds:.1f} images/s, {predicting.peak_gb:.2f} GB"
    return " | ".join([*accuracies, cost, speed])


def trained(recipe: str, data: Path, work: Path, model: Path) -> tuple[Measured, Measured]:
    training = sportlens("train", data / "train", "-o", model, "--recipe", recipe, "--device=cpu")
    return training, python(*PREDICT, data / "test", "-m", model)


def untrained(data: Path, work: Path, model: Path) -> tuple[None, Measured]:
    names = ",".join(folder.name for folder in sorted((data / "train").iterdir()))
    return None, python(*PREDICT, data / "test", "--labels", names)


def peer(
    name: str, *options: str, trains: bool = True
) -> Callable[[Path, Path, Path], tuple[Measured | None, Measured]]:
    def run(data: Path, work: Path, model: Path) -> tuple[Measured | None, Measured]:
        script = partial(
            python, PEER_SCRIPTS / f"with_{name}.py", executable=environment(work, name)
        )
        training = script("train", data / "train", model, *options) if trains else None
        return training, script("predict", data / "test", model, *options)

    return run


ENTRANTS = {
    "sportlens": (DEFAULT_BACKBONE, partial(trained, "default")),
    "sportlens-fast": ("facebook/dinov2-small", partial(trained, "fast")),
    "sportlens-labels": (DEFAULT_BACKBONE, untrained),
    "transformers": (DEFAULT_BACKBONE, peer("transformers", trains=False)),
    "fastai": ("timm/resnet50.a1_in1k", peer("fastai")),
    "autogluon": ("timm/caformer_b36.sail_in22k_ft_in1k", peer("autogluon", "high_quality")),
    "autogluon-medium": (
        "timm/mobilenetv3_large_100.ra_in1k",
        peer("autogluon", "medium_quality"),
    ),
}

if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print("| | Backbone | Accuracy | Rare classes | Training | Predicting |", flush=True)
    main(__doc__, {n: entrant(n, *how) for n, how in ENTRANTS.items()}, "images/sports22-lt")
