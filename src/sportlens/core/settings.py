"""The base of stored and user-written settings."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    """Such as `stages.0.steps.1.epochs: Field required`. A misspelt key goes before its effects."""
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    message = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{'.'.join(map(str, first['loc']))}: {message}".removeprefix(": Value error, ")


def option_problem(error: ValidationError) -> str:
    """For a value that came from an option, and not from a file."""
    return f"--{first_problem(error).replace('_', '-')}"
