"""A recipe is data: stages of steps, in a TOML file. docs/recipes.md lists the keys."""

import os
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, model_validator

from sportlens.core.errors import UsageError
from sportlens.core.options import DEFAULT_BACKBONE, DEFAULT_CLIP_BACKBONE, Balance, PathLike
from sportlens.core.settings import Settings, first_problem, option_problem
from sportlens.core.text_files import read_toml
from sportlens.networks.backbone import DINOV2_DIGEST, Backbone, find_backbone

ATHLETE_SIDE = 140  # for the default backbone of clips: 10 x 10 patches
IMAGE_NETWORK_FRAMES = 8
# The `weight` method multiplies a rare sample's gradient by the whole imbalance, such as 40, which
# no usual learning rate survives. Scaling the weights to a mean of one does not prevent that.
MOST_WEIGHTED_GRADIENT = 5.0


class Augmentation(Settings):
    """Ranges are symmetric, and mean what they do in Keras' `ImageDataGenerator`."""

    rotation_degrees: float = Field(default=0, ge=0, le=180)
    shift: float = Field(default=0, ge=0, le=1)
    shear_degrees: float = Field(default=0, ge=0, lt=90)
    zoom: float = Field(default=0, ge=0, lt=1)
    flip_horizontal: bool = False
    flip_vertical: bool = False
    flip_clips: bool = False
    """Whether the flips apply to clips too. A mirror turns a forehand into a backhand."""
    colour: float = Field(default=0, ge=0, lt=1)
    copies_only: bool = False
    """Augment only the extra copies that oversampling adds."""


class HeadShape(Settings):
    hidden: int = Field(default=0, ge=0, le=8192)
    """The width of a hidden layer. With none, the head is linear."""
    dropout: float = Field(default=0, ge=0, lt=1)


class BackgroundErasing(Settings):
    """The loss is `alpha` times the feature loss plus `beta` times the cross-entropy."""

    alpha: float = Field(default=0, ge=0)
    beta: float = Field(default=1, gt=0)
    most_share: float = Field(default=0.3, gt=0, le=1)
    frame_from: Literal["own", "another"] = "own"
    """The clip that gives the still frame. A clip's own leaves a steady background as it is."""


class TrainingStep(Settings):
    layers: Literal["head", "all"]
    learning_rate: float = Field(gt=0)
    epochs: int = Field(ge=1)
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    plateau_patience: int = Field(default=1, ge=0)
    plateau_samples: int = Field(default=0, ge=0)
    """A plateau also lasts for at least this many training samples."""
    monitor: Literal["loss", "top1"] = "loss"
    """The validation figure that picks the best epoch, stops the step and finds a plateau."""
    most_gradient: float | None = Field(default=None, gt=0)
    patience: int = Field(default=10, ge=1)

    @property
    def passes(self) -> int:
        """The cost of a sample, in forward passes."""
        return 3 if self.layers == "all" else 1


class Stage(Settings):
    data: Literal["bridge", "pool", "target"]
    """`bridge` runs once for each bridge. `pool` runs once on them all, labelled by a teacher."""
    balance: Balance | None = None
    """Only a stage before the target has its own. The default is the recipe's."""
    optional: bool = False
    """Whether it is left out when no bridge is given."""
    steps: list[TrainingStep] = Field(min_length=1)


class Recipe(Settings):
    format_version: Literal[1] = 1
    name: str
    backbone: str | None = None
    """Left out, it is the default for images or for clips."""
    pretrained: bool = True
    image_size: int | None = Field(default=None, ge=32, le=2048)
    frames: int | None = Field(default=None, ge=1, le=256)
    crop: float = Field(default=1, ge=0.25, le=1)
    close_up: bool = False
    """Cut each clip down to a square that follows its main athlete."""
    balance: Balance = "logit-adjust"
    rare_class_offset: bool = True
    """After fine-tuning, lift rare classes by as much as the validation samples show is needed."""
    paper_loss: bool = False
    """Divide the cross-entropy by the number of classes, and sum the features' differences."""
    batch_size: int = Field(default=32, ge=1)
    micro_batch: int | None = Field(default=None, ge=1)
    """How many samples go through the network at once. Their gradients add up to a batch's."""
    gradient_checkpointing: bool | None = None
    """Left out, this and `micro_batch` are fitted to the device's memory."""
    head: HeadShape = HeadShape()
    background_erasing: BackgroundErasing = BackgroundErasing()
    onnx: bool = False
    """Put a graph in the model folder, so that a CPU predicts without loading torch."""
    augmentation: Augmentation = Augmentation()
    stages: list[Stage] = Field(default_factory=list)
    """A recipe with no stages keeps the backbone frozen, and cross-validation fits the head."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        kinds = [stage.data for stage in self.stages]
        if kinds and (kinds[-1] != "target" or "target" in kinds[:-1]):
            raise ValueError('the last stage, and no other, must have data = "target"')
        if kinds and self.stages[-1].balance:
            raise ValueError("the target's balance goes at the top of the file, not in its stage")
        if not kinds and not self.pretrained:
            raise ValueError("pretrained = false needs stages")
        trains = self.head != HeadShape() or self.background_erasing.alpha or self.close_up
        if not kinds and trains:
            raise ValueError("head, background_erasing and close_up need stages")
        return self

    @field_serializer("gradient_checkpointing", when_used="json")
    def _as_key(self, checkpointing: bool | None) -> bool:
        """A recipe's JSON names its stored runs, and a fitted value gives the result of `false`."""
        return bool(checkpointing)

    @property
    def takes_bridge(self) -> bool:
        return len(self.stages) > 1

    @property
    def needs_bridge(self) -> bool:
        return not all(stage.optional for stage in self.stages[:-1])

    def backbone_name(self, *, clips: bool) -> str:
        return self.backbone or (DEFAULT_CLIP_BACKBONE if clips else DEFAULT_BACKBONE)

    def find_backbone(self, *, clips: bool) -> Backbone:
        """The backbone, set up for this recipe and this kind of data."""
        name = self.backbone_name(clips=clips)
        if clips and any(stage.data == "pool" for stage in self.stages):
            raise UsageError(f"the {self.name} recipe learns from images, and the data has clips")
        for_clips = self.frames or self.background_erasing.alpha or self.close_up
        found = None if for_clips and not clips else find_backbone(name, pretrained=self.pretrained)
        if not found or (found.info.preprocessing.frames and not clips):
            problem = "takes clips, and the data has images"
            raise UsageError(f"the {self.name} recipe, with these options, {problem}")
        own = found.info.preprocessing
        side, changes = self.image_size, dict[str, Any](crop=self.crop)
        if clips and (self.stages or self.frames or own.frames):
            changes["frames"] = self.frames or own.frames or IMAGE_NETWORK_FRAMES
            if self.close_up:
                changes["close_up"], found = True, found.with_pose()
        elif clips:
            changes["athletes"], found = 2, found.with_pose()
            found = found if self.backbone else found.with_scene(find_backbone(DEFAULT_BACKBONE))
            side = side or (ATHLETE_SIDE if name == DEFAULT_CLIP_BACKBONE else own.width)
        if found.info.digest == DINOV2_DIGEST and not self.stages:
            found = replace(found, info=found.info.model_copy(update={"int8": True}))
        return found.with_preprocessing(
            **changes, **({"width": side, "height": side} if side else {})
        )

    def with_options(
        self,
        *,
        backbone: str | None = None,
        balance: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        micro_batch: int | None = None,
        image_size: int | None = None,
        frames: int | None = None,
        close_up: bool = False,
    ) -> "Recipe":
        """The recipe as it is run, with a user's options applied.

        `epochs` caps every step. With the `weight` method, every step's gradient is clipped.
        """
        given = {
            "backbone": backbone,
            "balance": balance,
            "batch_size": batch_size,
            "micro_batch": micro_batch,
            "image_size": image_size,
            "frames": frames,
            "close_up": close_up or None,
        }
        fields: dict[str, Any] = self.model_dump()
        fields |= {k: v for k, v in given.items() if v is not None}
        if epochs is not None:
            if epochs < 1:
                raise UsageError("--epochs must be at least 1")
            for step in (step for stage in fields["stages"] for step in stage["steps"]):
                step["epochs"] = min(step["epochs"], epochs)
        for stage in fields["stages"][:-1]:
            stage["balance"] = stage["balance"] or self.balance
        for stage in fields["stages"]:
            if (stage["balance"] or fields["balance"]) == "weight":
                for step in stage["steps"]:
                    step["most_gradient"] = step["most_gradient"] or MOST_WEIGHTED_GRADIENT
        try:
            return Recipe.model_validate(fields)
        except ValidationError as error:
            raise UsageError(option_problem(error)) from error


def built_in_recipes() -> dict[str, Any]:
    folder = files(__package__) / "recipes"
    return dict(sorted((path.name.removesuffix(".toml"), path) for path in folder.iterdir()))


def load_recipe(source: PathLike) -> Recipe:
    """A built-in recipe by name, or a recipe file."""
    name = os.fspath(source)
    try:
        return Recipe.model_validate({"name": Path(name).stem} | _fields(name))
    except ValidationError as error:
        raise UsageError(f"{name}: {first_problem(error)}") from error


def _fields(name: str) -> dict[str, Any]:
    built_in = built_in_recipes()
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise UsageError(f"{name}: not a recipe file, nor one of {', '.join(built_in)}")
    fields = read_toml(path)
    if (base := fields.pop("based_on", None)) is None:
        return fields
    if not isinstance(base, str) or base not in built_in:
        raise UsageError(f"{name}: based_on must be one of {', '.join(built_in)}")
    return _fields(base) | fields
