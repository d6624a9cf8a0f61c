"""Fetching a backbone's files from the Hugging Face Hub."""

from pathlib import Path

from sportlens.errors import ModelError
from sportlens.progress import log

WEIGHTS = "model*.safetensors"
# Settings, tokenizers and safetensors: no code and no pickle.
FILES = ["*.json", "*.txt", "*.model", "README.md", WEIGHTS]
SUBFOLDERS = ["*/*"]


def fetch(repository: str) -> Path:
    """The folder that holds `repository`. The network is used only when the files are not here."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read at an import, maybe long past

    def snapshot(*, local: bool) -> Path:
        return Path(
            snapshot_download(
                repository, allow_patterns=FILES, ignore_patterns=SUBFOLDERS, local_files_only=local
            )
        )

    try:
        folder = snapshot(local=True)
        # Other programs fetch only the files that they need, and the model card is never one.
        if all(any(folder.glob(name)) for name in ("config.json", "README.md", WEIGHTS)):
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
