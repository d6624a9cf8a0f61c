"""The stroke paper's runs. `hockey_table` needs a GPU, and the others are cut to fit two cores."""

import sys
from importlib.resources import files
from pathlib import Path

from common import main, percent, show, show_rows, sportlens

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from synthetic_clips import draw_clips

SWIN_T = "--backbone=video-swin-t:imagenet"
NO_ERASING = ("alpha = 1", "alpha = 0")
RUNS = {
    "plain": [NO_ERASING, ('"balanced-loss"', '"none"')],
    "balanced": [NO_ERASING],
    "erasing": [],
}
LONG_TAIL = (16, 12, 9, 7, 5, 4, 3)
# A narrow network from random weights needs AdamW, and the whole of each frame.
NARROW = """
backbone = "{backbone}"
frames = 8
image_size = 32
batch_size = 16
background_erasing = {{ {erasing} }}
[[stages]]
data = "target"
steps = [{{ {step} }}]
"""
NARROW_STEP = (
    'layers = "all", optimizer = "adamw", learning_rate = 0.001, schedule = "cosine", '
    "most_gradient = 5, epochs = 30, patience = 30"
)
ERASINGS = {
    "none": "alpha = 0",
    "own": "alpha = 1",
    "another": 'alpha = 1, frame_from = "another"',
    "stronger": 'alpha = 10, frame_from = "another", most_share = 0.7',
}


def recipe(work: Path, name: str, changes: list[tuple[str, str]], patience: int = 4) -> Path:
    """Write `video-swin` with a step that stops without gain."""
    text = (files("sportlens.training") / "recipes/video-swin.toml").read_text()
    for old, new in [("patience = 30", f"patience = {patience}"), *changes]:
        assert old in text
        text = text.replace(old, new)
    (work / f"{name}.toml").write_text(text)
    return work / f"{name}.toml"


def table(clips: Path, work: Path, recipes: list[Path], *options: str) -> None:
    chosen = (f"--recipe={path}" for path in recipes)
    show_rows(sportlens("compare", clips, "-o", work / "runs", SWIN_T, *chosen, *options).rows)


def adamw_recipe(work: Path, name: str) -> Path:
    """Write one of the three runs, with the settings of `video-swin-adamw`."""
    text = (files("sportlens.training") / "recipes/video-swin-adamw.toml").read_text()
    base = {"plain": "video-swin-plain", "balanced": "video-swin-balanced"}.get(name, "video-swin")
    quick = f'based_on = "{base}"\nmicro_batch = 8\ngradient_checkpointing = false'
    (path := work / f"adamw-{name}.toml").write_text(text.replace('based_on = "video-swin"', quick))
    return path


def tennis(data: Path, work: Path, own: Path | None = None) -> None:
    options = (SWIN_T, "--close-up", "--frames=8", "--image-size=96", "--overwrite")
    own, output = own or recipe(work, "sgd", [], patience=6), ("-o", work / "tennis")
    [row] = sportlens("train", data / "clips/tennis", *output, "--recipe", own, *options).rows
    show(f"tennis, close-ups, {own.stem}", percent(row["balanced_accuracy"]))


def tennis_adamw(data: Path, work: Path) -> None:
    tennis(data, work, adamw_recipe(work, "erasing"))


def hockey_table(data: Path, work: Path) -> None:
    recipes = [recipe(work, name, changes, patience=30) for name, changes in RUNS.items()]
    table(data / "clips/hockey-lt", work, recipes, "--frames=16")


def tennis_table(data: Path, work: Path) -> None:
    """The last four training clips of each stroke are the val split."""
    root = work / "tennis-lt"
    if not root.exists():
        for folder, count in zip(sorted(data.glob("clips/tennis/train/*")), LONG_TAIL, strict=True):
            paths = sorted(folder.iterdir())
            for split, chosen in (("train", paths[:count]), ("val", paths[-4:])):
                (root / split / folder.name).mkdir(parents=True)
                for path in chosen:
                    (root / split / folder.name / path.name).symlink_to(path)
        (root / "test").symlink_to(data / "clips/tennis/test")
    recipes = [adamw_recipe(work, name) for name in RUNS]
    table(root, work, recipes, "--close-up", "--frames=6", "--image-size=80")


def paper_loss(data: Path, work: Path) -> None:
    losses = {"our-loss": [], "paper-loss": [("frames = 32", "paper_loss = true")]}
    recipes = [recipe(work, name, changes, patience=2) for name, changes in losses.items()]
    table(data / "clips/hockey-lt", work, recipes, "--frames=4", "--image-size=80")


def misleading_background(data: Path, work: Path) -> None:
    """The ground's colour gives the class in nine of ten training clips, and in no others."""
    import torch
    from safetensors.torch import save_file

    from sportlens.networks.with_torch.video_swin import architecture, build

    root, backbone, names = (
        work / "biased",
        work / "narrow.safetensors",
        ("run right", "fall", "grow"),
    )
    if not root.exists():
        for split, count, bias in (("train", 80, 0.9), ("val", 15, 0), ("test", 45, 0)):
            draw_clips(root / split, dict.fromkeys(names, count), bias)
        torch.manual_seed(0)
        save_file(build(architecture(32, [1, 1, 1, 1])).state_dict(), backbone)
    for name, erasing in ERASINGS.items():
        text = NARROW.format(backbone=backbone.as_posix(), erasing=erasing, step=NARROW_STEP)
        (work / f"{name}.toml").write_text(text)
    recipes = [f"--recipe={work / name}.toml" for name in ERASINGS]
    show_rows(sportlens("compare", root, "-o", work / "runs", *recipes, "--seeds=2").rows)
    if not (fair := work / "fair").exists():  # This shows what the network can learn at all.
        draw_clips(fair / "train", dict.fromkeys(names, 80))
        for split in ("val", "test"):
            (fair / split).symlink_to(root / split)
    show_rows(sportlens("compare", fair, "-o", work / "runs", recipes[0], "--seeds=1").rows)


if __name__ == "__main__":
    parts = (tennis, tennis_adamw, tennis_table, paper_loss, misleading_background, hockey_table)
    main(__doc__, {f.__name__: f for f in parts})
