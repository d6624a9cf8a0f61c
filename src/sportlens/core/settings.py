"""Validates settings that are stored or that users write."""

import re

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """The base of all settings. They cannot be changed, and unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    """Describe one problem, as in `stages.0.steps.1.epochs: Field required`.

    An unknown key is chosen first, since a misspelt key also makes the right one missing.
    """
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    message = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{'.'.join(map(str, first['loc']))}: {message}".removeprefix(": Value error, ")


def option_problem(error: ValidationError) -> str:
    """Describe one problem by the name of the command's option, such as `--batch-size`."""
    return "--" + re.sub(r"\.\d+(?=: )", "", first_problem(error), count=1).replace("_", "-")
