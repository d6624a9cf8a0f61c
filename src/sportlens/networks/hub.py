"""Fetching backbones and model folders from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sportlens.core.errors import ModelError
from sportlens.core.messages import log

WEIGHTS = "model*.safetensors"
# Settings, tokenizers and safetensors: no code and no pickle.
FILES = {
    "allow_patterns": ["*.json", "*.txt", "*.model", "README.md", WEIGHTS],
    "ignore_patterns": ["*/*"],
}


def fetch(repository: str) -> Path:
    """The folder that holds a backbone. The network is used only when the files are not here."""
    with _named_errors(repository, "--backbone FOLDER"):
        with suppress(OSError):  # not downloaded yet
            folder = _snapshot(repository, local_files_only=True, **FILES)
            # Other programs fetch only the files that they need, and the model card is never one.
            if all(any(folder.glob(name)) for name in ("config.json", "README.md", WEIGHTS)):
                return folder
        log.info("Downloading %s (once)", repository)
        return _snapshot(repository, **FILES)


def fetch_model(repository: str, names: list[str]) -> Path:
    """The latest version of a model folder or, with no network, the one downloaded before."""
    log.info("%s is not a folder here, so it is taken from Hugging Face", repository)
    with _named_errors(repository, "FOLDER"):
        # First the description alone: another kind of repository may hold gigabytes.
        if not (_snapshot(repository, allow_patterns=["model.json"]) / "model.json").exists():
            raise ModelError(f"{repository}: not a sportlens model: it has no model.json")
        return _snapshot(repository, allow_patterns=names)


def _snapshot(repository: str, **options: Any) -> Path:
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read at an import, maybe long past
    return Path(snapshot_download(repository, **options))


@contextmanager
def _named_errors(repository: str, remedy: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    try:
        yield
    except ModelError:
        raise
    except HFValidationError as error:
        raise ModelError(f"{repository}: not a folder, nor a Hugging Face model name") from error
    except GatedRepoError as error:
        raise ModelError(
            f"{repository}: access is restricted. Accept its terms on huggingface.co, "
            "then run `hf auth login`."
        ) from error
    except RepositoryNotFoundError as error:
        raise ModelError(
            f"{repository}: no such folder, and Hugging Face has no such model. Check the "
            "spelling; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # the HTTP client's errors share no base class with the hub's
        raise ModelError(
            f"{repository}: no such folder, and the download failed ({type(error).__name__}). "
            "Check the name, the connection and the free disk space, unset HF_HUB_OFFLINE, and run "
            f"the command again. With no network here, run `hf download {repository} --local-dir "
            f"FOLDER` on another machine, copy FOLDER over and pass `{remedy}`."
        ) from error
