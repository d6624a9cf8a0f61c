"""Fetching a backbone's files from the Hugging Face Hub."""

import os
from pathlib import Path

from sportlens.errors import ModelError
from sportlens.progress import log

# Settings, tokenizers and safetensors: no code and no pickle.
FILES = ["*.json", "*.txt", "*.model", "README.md", "model*.safetensors"]
SUBFOLDERS = ["*/*"]


def fetch(repository: str) -> Path:
    """The folder that holds `repository`. The network is used only when the files are not here."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    def snapshot(*, local: bool) -> Path:
        return Path(
            snapshot_download(
                repository, allow_patterns=FILES, ignore_patterns=SUBFOLDERS, local_files_only=local
            )
        )

    try:
        folder = snapshot(local=True)
        if (folder / "config.json").exists() and any(folder.glob("model*.safetensors")):
            return folder
    except HFValidationError as error:
        raise ModelError(f"{repository}: not a folder, nor a Hugging Face model name") from error
    except OSError:
        pass  # not downloaded yet
    log.info("Downloading %s (once)", repository)
    try:
        return snapshot(local=False)
    except GatedRepoError as error:
        raise ModelError(
            f"{repository}: access is restricted. Accept its terms on huggingface.co, "
            "then run `hf auth login`."
        ) from error
    except RepositoryNotFoundError as error:
        raise ModelError(
            f"{repository}: Hugging Face has no such model. Check the spelling; "
            "for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # the HTTP client's errors share no base class with the hub's
        raise ModelError(
            f"{repository}: the download failed ({type(error).__name__}). Check the name, the "
            "connection and the free disk space, unset HF_HUB_OFFLINE, and run the command again. "
            f"With no network here, run `hf download {repository} --local-dir FOLDER` on another "
            "machine, copy FOLDER over and pass `--backbone FOLDER`."
        ) from error
