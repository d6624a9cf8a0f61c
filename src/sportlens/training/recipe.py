"""A recipe is data: stages of steps, in a TOML file. docs/recipes.md lists the keys."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sportlens.errors import UsageError
from sportlens.models.backbone import Settings, first_problem
from sportlens.options import DEFAULT_BACKBONE, Balance


class Augmentation(Settings):
    """Ranges are symmetric, and mean what they do in Keras' `ImageDataGenerator`."""

    rotation_degrees: float = Field(default=0, ge=0, le=180)
    shift: float = Field(default=0, ge=0, le=1)
    shear_degrees: float = Field(default=0, ge=0, lt=90)
    zoom: float = Field(default=0, ge=0, lt=1)
    flip_horizontal: bool = False
    flip_vertical: bool = False
    colour: float = Field(default=0, ge=0, lt=1)
    copies_only: bool = False
    """Augment only the extra copies that oversampling adds."""


class Step(Settings):
    layers: Literal["head", "all"]
    learning_rate: float = Field(gt=0)
    epochs: int = Field(ge=1)
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    schedule: Literal["constant", "cosine"] = "constant"
    patience: int = Field(default=10, ge=1)


class Stage(Settings):
    data: Literal["bridge", "pool", "target"]
    """`bridge` runs once for each bridge. `pool` runs once on them all, labelled by a teacher."""
    balance: Balance | None = None
    """For a stage before the target. Left out, it is the one in the recipe's file."""
    steps: list[Step] = Field(min_length=1)


class Recipe(Settings):
    format_version: Literal[1] = 1
    name: str
    backbone: str = DEFAULT_BACKBONE
    pretrained: bool = True
    image_size: int | None = Field(default=None, ge=32, le=2048)
    balance: Balance = "logit-adjust"
    batch_size: int = Field(default=32, ge=1)
    onnx: bool = False
    """Put a graph in the model folder, so that a CPU predicts without loading torch."""
    augmentation: Augmentation = Augmentation()
    stages: list[Stage] = Field(default_factory=list)
    """With none, the backbone stays frozen and cross-validation fits the head."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        kinds = [stage.data for stage in self.stages]
        if kinds and (kinds[-1] != "target" or "target" in kinds[:-1]):
            raise ValueError('the last stage, and no other, must have data = "target"')
        if kinds and self.stages[-1].balance:
            raise ValueError("the target's balance goes at the top of the file, not in its stage")
        if not kinds and (self.onnx or not self.pretrained):
            raise ValueError("onnx = true and pretrained = false need stages")
        return self

    @property
    def needs_bridge(self) -> bool:
        return len(self.stages) > 1

    def with_options(
        self,
        *,
        backbone: str | None = None,
        balance: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        image_size: int | None = None,
    ) -> "Recipe":
        """The recipe with a user's options applied. `epochs` caps every step."""
        given = {
            "backbone": backbone,
            "balance": balance,
            "batch_size": batch_size,
            "image_size": image_size,
        }
        fields: dict[str, Any] = self.model_dump()
        fields |= {k: v for k, v in given.items() if v is not None}
        if epochs is not None:
            if epochs < 1:
                raise UsageError("epochs must be at least 1")
            for step in (step for stage in fields["stages"] for step in stage["steps"]):
                step["epochs"] = min(step["epochs"], epochs)
        for stage in fields["stages"][:-1]:
            stage["balance"] = stage["balance"] or self.balance
        return _validated(fields, self.name)


def built_in_recipes() -> dict[str, Any]:
    folder = files(__package__) / "recipes"
    return dict(sorted((path.name.removesuffix(".toml"), path) for path in folder.iterdir()))


def load_recipe(source: str | os.PathLike[str]) -> Recipe:
    """A built-in recipe by name, or a recipe file."""
    name, built_in = os.fspath(source), built_in_recipes()
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise UsageError(f"{name}: not a recipe file, nor one of {', '.join(built_in)}")
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{name}: not valid TOML: {error}") from error
    return _validated({"name": Path(name).stem} | fields, name)


def _validated(fields: dict[str, Any], source: str) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{source}: {first_problem(error)}") from error
