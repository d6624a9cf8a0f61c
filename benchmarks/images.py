"""Accuracy, speed and memory of predict and train with default settings. Run nothing beside it."""

import os
import shutil
from pathlib import Path
from statistics import mean, median
from typing import Any

from common import PEER_SCRIPTS, evaluate, main, percent, python, show, sportlens

SPORTS = "sports22-lt"
# The built-in list's names for this set's folders, where they differ by more than an underscore.
BUILT_IN = {
    "formula1": "formula 1",
    "motogp": "motorcycle racing",
    "weight_lifting": "weightlifting",
    "wwe": "professional wrestling",
}
NEW_LABELS = (
    "a free kick,a tie-break,a pit stop,a slam dunk,a time-out,a medal ceremony,a warm-up,"
    "a team photo,a false start,a substitution"
)
CLIENT = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
from PIL import Image, ImageOps
session = onnxruntime.InferenceSession(sys.argv[1])
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
for path in sys.argv[2:]:
    pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[None]
    [scores], [unknown] = session.run(["scores", "unknown"], {"pixels": pixels})
    print(json.dumps([None if unknown else labels[scores.argmax()], float(scores.max())]))
"""


def trained(images: Path, work: Path) -> Path:
    if not (work / "model").exists():
        run = sportlens("train", images / SPORTS / "train", "-o", work / "model")
        show("Training, first time", f"{run.seconds:.0f} s, {run.peak_gb:.2f} GB")
    return work / "model"


def accuracy(images: Path, work: Path) -> None:
    model = trained(images, work)
    test = evaluate(model, images / SPORTS / "test")
    show("Test, balanced accuracy", percent(test["balanced_accuracy"]))
    show("Classes with under 20 images", percent(test["groups"]["tail"]))
    show("Calibration error", f"{test['calibration_error']:.1%}")
    show("Test photos unknown", f"{test['unknown_rate']:.1%}")
    broadcast = evaluate(model, images / "broadcast")
    show("Broadcast, the four known sports", percent(broadcast["balanced_accuracy"]))
    show("Those frames unknown", f"{broadcast['unknown_rate']:.1%}")
    show("American football (not a class) unknown", f"{broadcast['other_unknown_rate']:.1%}")
    others = evaluate(model, images / "not-sport")
    show("Not-sport unknown", f"{others['other_unknown_rate']:.1%}")

    for split in ("train", "test"):
        for index, folder in enumerate(sorted((images / SPORTS / split).iterdir())):
            shutil.copytree(folder, work / "numbered" / split / f"c{index}", dirs_exist_ok=True)
    [row] = sportlens("train", work / "numbered", "-o", work / "c-model", "--overwrite").rows
    show("Test, with the classes named c0, c1, ...", percent(row["balanced_accuracy"]))

    for name in ("broadcast", "not-sport"):
        rows = sportlens("predict", images / name).rows
        right = mean(row["label"] == (truth(row) if name == "broadcast" else None) for row in rows)
        show(f"No training: {name} answered rightly", f"{right:.1%}")


def truth(row: dict[str, Any]) -> str:
    folder = Path(row["path"]).parent.name
    return BUILT_IN.get(folder, folder.replace("_", " "))


def agreement(images: Path, work: Path) -> None:
    model, test = trained(images, work), images / SPORTS / "test"
    runs = [("--device", "cpu", "--precision", precision) for precision in ("auto", "fp32")]
    scores = [evaluate(model, test, *options)["balanced_accuracy"]["value"] for options in runs]
    show("Trained model: fast, fp32", "{:.1%}, {:.1%}".format(*scores))
    fast, exact = (sportlens("predict", test, *options).rows for options in runs)
    scores = [mean(row["best"] == truth(row) for row in rows) for rows in (fast, exact)]
    show("Built-in sports: fast, fp32", "{:.1%}, {:.1%}".format(*scores))
    same = mean(one["best"] == other["best"] for one, other in zip(fast, exact, strict=True))
    show("Same best class among the built-in sports", f"{same:.1%}")


def speed(images: Path, work: Path) -> None:
    model, test = trained(images, work), images / SPORTS / "test"
    sportlens("predict", min(test.glob("*/*")))  # the class names are read once for each machine
    built_in = sportlens("predict", test, "--device", "cpu")
    peer = python(PEER_SCRIPTS / "transformers_tower.py", test)
    own = sportlens("predict", test, "--device", "cpu", "-m", model)
    show("transformers pipeline", f"{peer.seconds:.0f} s, {peer.peak_gb:.2f} GB")
    for name, run in (("built-in sports", built_in), ("trained model", own)):
        figure = f"{run.seconds:.0f} s: {peer.seconds / run.seconds:.2f} times as fast"
        figure += f", {run.peak_gb:.2f} GB"
        show(f"predict, {name}, {len(run.rows)} images", figure)


def exported(images: Path, work: Path) -> None:
    model, test, graph = trained(images, work), images / SPORTS / "test", work / "model.onnx"
    run = python("-m", "sportlens", "export", model, "-o", graph, "--overwrite")
    show("export", f"{run.seconds:.0f} s, {graph.stat().st_size / 1e6:.0f} MB")
    rows = sportlens("predict", test, images / "not-sport", "--device=cpu", "-m", model).rows
    client = python("-c", CLIENT, graph, *(row["path"] for row in rows))
    pairs = list(zip(rows, client.rows, strict=True))
    same = sum(row["label"] == label for row, (label, _) in pairs)
    gap = max(abs(row["score"] - score) for row, (_, score) in pairs)
    figure = f"{same} of {len(rows)}; scores within {gap:.1g}; {client.seconds:.0f} s"
    show("A plain ONNX Runtime client: the same answer", figure)


def retraining(images: Path, work: Path) -> None:
    trained(images, work)
    more = work / "more"
    shutil.rmtree(more, ignore_errors=True)
    shutil.copytree(images / SPORTS / "train", more, copy_function=shutil.copyfile)
    (more / "soccer").chmod(0o755)
    for path in sorted((images / "five-sports/bridge/train/soccer").iterdir())[:10]:
        # Bytes after the picture make the file new to the cache, also when --work is reused.
        (more / "soccer" / f"new-{path.name}").write_bytes(path.read_bytes() + os.urandom(8))
    run = sportlens("train", more, "-o", work / "more-model", "--overwrite")
    show("Training again after adding ten images", f"{run.seconds:.0f} s")
    seconds = median(python("-m", "sportlens", "--help").seconds for _ in range(7))
    show("--help", f"{seconds:.2f} s")


def memory(images: Path, work: Path) -> None:
    paths = sorted((images / SPORTS / "test").glob("*/*"))
    cache = os.environ["SPORTLENS_CACHE"]
    os.environ["SPORTLENS_CACHE"] = str(work / "cold")
    shutil.rmtree(work / "cold", ignore_errors=True)
    runs = {
        "one image, empty cache": paths[:1],
        "one image, later": paths[:1],
        "one image, ten new labels": [paths[0], "--labels", NEW_LABELS],
        "66 images": paths[:66],
    }
    for name, arguments in runs.items():
        run = sportlens("predict", *arguments)
        show(f"predict, {name}", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")
    os.environ["SPORTLENS_CACHE"] = cache


if __name__ == "__main__":
    main(
        __doc__,
        {f.__name__: f for f in (accuracy, agreement, speed, exported, retraining, memory)},
        "images",
    )
