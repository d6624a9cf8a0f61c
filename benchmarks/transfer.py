"""The two-stage paper's experiments, and the distill recipe. `paper_size` needs a GPU."""

import shutil
from pathlib import Path
from statistics import median

from common import (
    PEER_SCRIPTS,
    environment,
    evaluate,
    main,
    percent,
    python,
    show,
    show_rows,
    sportlens,
)

SMALL = ("--backbone", "resnet18.tv_in1k", "--image-size", 128)
SHEETS = shutil.ignore_patterns("*.csv")
ONE_STEP = """
backbone = "resnet18"
augmentation = { rotation_degrees = 90, shift = 0.2, zoom = 0.2, flip_horizontal = true }
stages = [{ data = "target", steps = [{ layers = "all", learning_rate = 0.001, epochs = 50 }] }]
"""
TIMED = """
import json, sys, sportlens
for epoch in sportlens.train(sys.argv[1], recipe=sys.argv[2], epochs=2).history[0].epochs:
    print(json.dumps(epoch.images / epoch.seconds))
"""


def compare(images: Path, work: Path, *options: object) -> None:
    target = images / "five-sports/target"
    show_rows(sportlens("compare", target, "-o", work / "comparison", *options).rows)


def paper_size(images: Path, work: Path) -> None:
    bridge = ("--bridge", images / "five-sports/bridge")
    methods = "--balance=none,weight,log-weight,undersample,oversample,imbalance-fit"
    compare(images, work, *bridge, "--recipe=one-stage,two-stage", methods)


def video_bridge(images: Path, work: Path) -> None:
    """The bridge is frames of real videos, but of other sports than the target's."""
    videos, bridge = work / "videos", work / "frames"
    if not bridge.exists():
        for folder in (images.parent / "clips").glob("*/"):
            paths = sorted(folder.rglob("*.mp4"))
            (videos / folder.name).mkdir(parents=True)
            for number, path in enumerate(paths[:: len(paths) // 40]):
                shutil.copyfile(path, videos / folder.name / f"{number}.mp4")
        shutil.copytree(images.parent / "video/badminton", videos / "badminton", ignore=SHEETS)
        run = sportlens("frames", videos, "-o", bridge, "--per-class=100")
        show("frames", f"{sum(row['kept'] for row in run.rows)} kept; {run.seconds:.0f} s")
    for each in (bridge, images / "five-sports/bridge"):
        compare(images, work, *SMALL, "--bridge", each, "--recipe=two-stage", "--seeds=1")


def weights(images: Path, work: Path) -> None:
    """Without clipping, `weight` wrecks ResNet-50 even in so small a run."""
    options = ("--recipe=one-stage", "--balance=weight,log-weight", "--image-size=64", "--epochs=4")
    compare(images, work, *options, "--seeds=2")
    compare(images, work, *options, *SMALL[:2])


def subset(source: Path, copy: Path, **per_class: int) -> Path:
    shutil.rmtree(copy, ignore_errors=True)
    for split, count in per_class.items():
        for folder in (source / split).iterdir():
            (copy / split / folder.name).mkdir(parents=True)
            for path in sorted(folder.iterdir())[:count]:
                shutil.copyfile(path, copy / split / folder.name / path.name)
    return copy


def backbones(images: Path, work: Path) -> None:
    """At their own sizes, with undersampling as in the paper, on a few images."""
    data = subset(images / "five-sports/target", work / "few", train=10, val=3, test=12)
    names = "--backbone=resnet50,vgg16,inception_resnet_v2"
    options = ("--recipe=one-stage", "--balance=undersample", "--epochs=2", "--batch-size=8")
    show_rows(sportlens("compare", data, "-o", work / "three", names, *options, "--seeds=1").rows)


def distill(images: Path, work: Path) -> None:
    target, small, default = images / "five-sports/target", work / "distilled", work / "teacher"
    pool = ("--bridge", images / "five-sports/bridge", "--bridge", images / "sports22-lt/train")
    for model, options in ((default, ()), (small, ("--recipe", "distill", *pool))):
        if not model.exists():
            run = sportlens("train", target, "-o", model, *options)
            show(f"{model.name}: training", f"{run.seconds:.0f} s")
        for data in (target / "test", images / "broadcast"):
            row = evaluate(model, data)
            figure = f"{percent(row['balanced_accuracy'])}; {row['unknown_rate']:.1%} unknown"
            show(f"{model.name}: {data.name}", figure)
        row = evaluate(model, images / "not-sport")
        show(f"{model.name}: not-sport unknown", f"{row['other_unknown_rate']:.1%}")
    predict = ("predict", target / "test", "--device=cpu", "-m")
    slow = sportlens(*predict, default).seconds
    quick = median(sportlens(*predict, small).seconds for _ in range(3))
    show("predict, whole process", f"{quick:.1f} s beside {slow:.0f} s: {slow / quick:.1f}")


def trainer(images: Path, work: Path) -> None:
    (work / "one-step.toml").write_text(ONE_STEP)
    data = subset(images / "five-sports/bridge", work / "timed", train=64, val=4)
    peer = python(
        PEER_SCRIPTS / "fastai_epochs.py", data, 2, executable=environment(work, "fastai")
    )
    own = python("-c", TIMED, data, work / "one-step.toml")
    speeds = f"{own.rows[-1]:.1f} beside {peer.rows[-1]:.1f}"
    show("Images per second in the second epoch, beside fastai", speeds)
    for count in (24, 240):
        data = subset(images / "five-sports/bridge", work / "timed", train=count, val=4)
        options = ("--recipe", work / "one-step.toml", "--epochs=1", "--image-size=112")
        run = sportlens("train", data, "-o", work / "timed-model", "--overwrite", *options)
        show(f"Peak memory, {5 * count} images", f"{run.peak_gb:.2f} GB")


if __name__ == "__main__":
    parts = (video_bridge, weights, backbones, distill, trainer, paper_size)
    main(__doc__, {f.__name__: f for f in parts}, "images")
