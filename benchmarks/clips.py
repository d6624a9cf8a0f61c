"""The default recipe for clips."""

import csv
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from common import evaluate, main, percent, python, show, sportlens

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from synthetic_clips import CLASSES, draw_clips

# Each prints the seconds that each clip takes, decoding included, after the weights are loaded.
PREDICTING = """
import json, sys, time, sportlens
from sportlens.model.encoders import make_encoder
from sportlens.core.options import Runtime
from sportlens.networks.with_torch.saving import as_backbone
from sportlens.networks.with_torch.network import Network
from sportlens.training.recipe import load_recipe

model, *paths = sys.argv[1:]
if model == "video-swin-b":  # random weights take as long as trained ones
    recipe = load_recipe("video-swin").model_copy(update={"pretrained": False})
    start = recipe.find_backbone(clips=True)
    backbone = as_backbone(Network(start, pretrained=False), start)
    encoder = make_encoder(backbone, Runtime("cpu"))
    predict = lambda path: encoder.encode([encoder.prepare(path)])
else:
    predict = sportlens.load(model, device="cpu").predict
for path in paths:
    begin = time.perf_counter()
    predict(path)
    print(json.dumps(time.perf_counter() - begin))
"""
TRAINING = """
import json, sys, sportlens
options = {"recipe": sys.argv[2], "backbone": "video-swin-t:imagenet", "epochs": 1}
epoch = sportlens.train(sys.argv[1], device="cpu", **options).history[0].epochs[-1]  # on all layers
print(json.dumps(epoch.seconds / epoch.images))
"""
# The cheapest form of the recipe: no second pass for erasing, and nothing computed twice.
CHEAPEST = 'based_on = "video-swin-plain"\nmicro_batch = 1\ngradient_checkpointing = false\n'


def fold_folder(data: Path, work: Path, fold: int) -> Path:
    root = work / f"fold-{fold}"
    shutil.rmtree(root, ignore_errors=True)
    with (data / "clips/table-tennis-folds.csv").open() as file:
        for row in csv.DictReader(file):
            link = root / ("test" if int(row["fold"]) == fold else "train") / row["path"]
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(data / "clips/table-tennis" / row["path"])
    return root


def strokes(data: Path, work: Path) -> None:
    """Each fold's model chooses its own views and settings, without that fold."""
    right = defaultdict(list)
    for fold in range(5):
        root = fold_folder(data, work, fold)
        [row] = sportlens("train", root, "-o", work / "fold-model", "--overwrite").rows
        for index, (own, counts) in enumerate(zip(row["classes"], row["confusion"], strict=True)):
            right[own["name"]] += [True] * counts[index] + [False] * (sum(counts) - counts[index])
    score = mean(map(mean, right.values()))
    show("table-tennis, balanced accuracy over the fixed folds", f"{score:.1%}")


def tennis(data: Path, work: Path) -> None:
    """The test clips are also scored in a mirror, which makes right-handers left-handers."""
    clips, model = data / "clips/tennis", work / "tennis"
    [row] = sportlens("train", clips, "-o", model, "--overwrite").rows
    show("tennis test, balanced accuracy", percent(row["balanced_accuracy"]))
    show("tennis test, answered unknown", f"{row['unknown_rate']:.1%}")
    for path in clips.glob("test/*/*"):
        mirrored = work / "mirrored" / path.parent.name / path.name
        mirrored.parent.mkdir(parents=True, exist_ok=True)
        options = ("-v", "error", "-y", "-vf", "hflip", "-crf", "18", "-preset", "ultrafast")
        subprocess.run(["ffmpeg", "-nostdin", "-i", path, *options, mirrored], check=True)
    row = evaluate(model, work / "mirrored")
    show("tennis test in a mirror, balanced accuracy", percent(row["balanced_accuracy"]))
    table_tennis = sorted(data.glob("clips/table-tennis/*/*"))[::16]
    badminton = sorted(data.glob("video/badminton/*.mp4"))[::4]
    rows = sportlens("predict", *table_tennis, *badminton, "-m", model).rows
    unknown = sum(row["label"] is None for row in rows)
    show("The tennis model on badminton and table tennis: unknown", f"{unknown} of {len(rows)}")


def others(data: Path, work: Path) -> None:
    [row] = sportlens("train", data / "clips/hockey-lt", "-o", work / "hockey", "--overwrite").rows
    show("hockey-lt test, balanced accuracy", percent(row["balanced_accuracy"]))
    [row] = sportlens("train", data / "clips/cricket", "-o", work / "cricket", "--overwrite").rows
    figure = "{balanced_accuracy:.1%} against {chance:.1%}; fires: {high}".format(
        **row["scene_bias"]
    )
    show("cricket, from the background alone", figure)


def order(data: Path, work: Path) -> None:
    for split, count in (("train", 8), ("test", 10)):
        draw_clips(work / "order" / split, dict.fromkeys(CLASSES, count))
    sportlens("train", work / "order/train", "-o", work / "order-model", "--overwrite")
    row = evaluate(work / "order-model", work / "order/test")
    show("Drawn clips that differ only in time order", percent(row["balanced_accuracy"]))


def speed(data: Path, work: Path) -> None:
    clips, model = data / "clips/table-tennis", work / "timed-model"
    paths = sorted(clips.glob("*/*"))
    os.environ["SPORTLENS_CACHE"] = str(work / "cold")
    shutil.rmtree(work / "cold", ignore_errors=True)
    own = sportlens("train", clips, "-o", model, "--overwrite", "--device=cpu").seconds
    for index, path in enumerate(paths[::40]):  # one in each class, so that none is held out
        (work / "few-clips" / str(index)).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, work / "few-clips" / str(index) / path.name)
    (work / "cheapest.toml").write_text(CHEAPEST)
    epoch = len(paths) * python("-c", TRAINING, work / "few-clips", work / "cheapest.toml").rows[0]
    figure = f"{own:.0f} s beside {epoch:.0f} s: {epoch / own:.1f}"
    show("Training from a cold cache, beside an epoch of Video Swin-T", figure)
    slow = median(python("-c", PREDICTING, "video-swin-b", *paths[::40]).rows[1:])
    quick = median(python("-c", PREDICTING, model, *paths[::10]).rows[1:])
    figure = f"{quick:.2f} s beside {slow:.1f} s: {slow / quick:.1f}"
    show("Predicting a clip, beside Video Swin-B", figure)
    os.environ["SPORTLENS_CACHE"] = str(work / "cache")


if __name__ == "__main__":
    parts = (strokes, tennis, others, order, speed)
    main(__doc__, {f.__name__: f for f in parts})
