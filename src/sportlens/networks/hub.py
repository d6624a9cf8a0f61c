"""Fetching backbones and model folders from the Hugging Face Hub.

A name is `OWNER/NAME` or `OWNER/NAME@REVISION`, where the revision is a branch, a tag or a commit.
The Hub's client takes 0.4 s to import, so the default weights are found without it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import constants

from sportlens.core.errors import ModelError
from sportlens.core.messages import log
from sportlens.core.storage import atomic

WEIGHTS = "model*.safetensors"
# Only settings, tokenizers and safetensors are downloaded, never code or pickles.
FILES = {
    "allow_patterns": ["*.json", "*.txt", "*.model", "README.md", WEIGHTS],
    "ignore_patterns": ["*/*"],
}
TIMEOUT_S = 30
_WORD = r"\w[\w.-]*"
NAME = re.compile(rf"(?P<repository>{_WORD}/{_WORD})(@(?P<revision>{_WORD}(/{_WORD})*))?")


class Pin(NamedTuple):
    """The commit that a name stands for, its licence, and the files that sportlens reads there."""

    commit: str
    licence: str
    files: tuple[str, ...]


_IMAGE_FILES = ("config.json", "preprocessor_config.json", "model.safetensors", "README.md")
_TEXT_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
PINS = {
    "google/siglip2-base-patch16-224": Pin(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", "apache-2.0", _IMAGE_FILES + _TEXT_FILES
    ),
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056", "apache-2.0", _IMAGE_FILES
    ),
}


def model_name(name: str) -> str:
    """Return `OWNER/NAME` without any `@REVISION`."""
    return _split_name(name)[0]


def _split_name(name: str) -> tuple[str, str]:
    """Return the repository and any revision. A URL stays whole, so that errors can redact it."""
    found = NAME.fullmatch(name)
    return (found["repository"], found["revision"] or "") if found else (name, "")


def fetch(name: str) -> Path:
    """Return the folder that holds a backbone, and download it only if it is not here yet."""
    constants.HF_HUB_DISABLE_TELEMETRY = True  # Its variable is read only at the first import.
    repository, asked = _split_name(name)
    pin = PINS.get(repository)
    revision = asked or (pin.commit if pin else "main")
    if pin and revision == pin.commit:
        folder = _cache_folder(repository) / "snapshots" / revision
        if all((folder / file).exists() for file in pin.files):
            return folder
    elif found := _downloaded_backbone(repository, revision):
        return found
    with _named_errors(repository, revision, "--backbone FOLDER"):
        try:
            log.info("Downloading %s (once)", name)
            return _snapshot(repository, revision, **FILES)
        except Exception:
            # sportlens 0.1.0 downloaded the main branch, which may have been at another commit.
            if asked or not (found := _downloaded_backbone(repository, "main")):
                raise
            log.warning("%s: the download failed, so the copy fetched before is used", name)
            return found


def fetch_model(name: str, files: list[str]) -> Path:
    """Return the latest version of a model folder or, if that fails, the one fetched before."""
    constants.HF_HUB_DISABLE_TELEMETRY = True
    log.info("%s is not a folder here, so it is taken from Hugging Face", name)
    repository, revision = model_name(name), _split_name(name)[1] or "main"
    with _named_errors(repository, revision, "FOLDER"):
        try:
            return _update_model(repository, revision, files)
        except ModelError:
            raise
        except Exception as error:
            with suppress(OSError):
                found = _snapshot(repository, revision, allow_patterns=files, local_files_only=True)
                log.warning("%s: it cannot be updated, so the copy fetched before is used", name)
                return found
            raise error


def licence_of(folder: Path) -> str:
    """Return the licence that the model card in a backbone's folder states."""
    if known := [pin.licence for pin in PINS.values() if pin.commit == folder.name]:
        return known[0]
    from huggingface_hub import metadata_load

    try:
        stated = (metadata_load(folder / "README.md") or {}).get("license")
    except Exception:  # A card may be missing, or hold anything, and a backbone works without it.
        stated = None
    return ", ".join(map(str, stated if isinstance(stated, list) else [stated or "not stated"]))


def _update_model(repository: str, revision: str, files: list[str]) -> Path:
    """Download a revision by its commit, and only then record that the revision means that commit.

    The Hub's client records it first, so an interrupted download would hide the earlier version.
    """
    from huggingface_hub import model_info

    info = model_info(repository, revision=revision, timeout=TIMEOUT_S)
    # This is checked before the download, since another kind of repository may hold gigabytes.
    if not info.sha or all(file.rfilename != "model.json" for file in info.siblings or ()):
        raise ModelError(f"{repository}: not a sportlens model: it has no model.json")
    folder = _snapshot(repository, info.sha, allow_patterns=files)
    if revision != info.sha:
        record = _cache_folder(repository) / "refs" / revision
        record.parent.mkdir(parents=True, exist_ok=True)
        if not record.exists() or record.read_text() != info.sha:
            with atomic(record, replaces=lambda _: True) as draft:
                draft.write_text(info.sha)
    return folder


def _downloaded_backbone(repository: str, revision: str) -> Path | None:
    with suppress(OSError, ValueError):
        folder = _snapshot(repository, revision, local_files_only=True, **FILES)
        # Other programs fetch only the files that they need, and the model card is never one.
        if all(any(folder.glob(file)) for file in ("config.json", "README.md", WEIGHTS)):
            return folder
    return None


def _cache_folder(repository: str) -> Path:
    """Return a repository's folder in the Hub's cache, whose layout is documented and shared."""
    return Path(constants.HF_HUB_CACHE).expanduser() / f"models--{repository.replace('/', '--')}"


def _snapshot(repository: str, revision: str, **options: Any) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(repository, revision=revision, **options))


@contextmanager
def _named_errors(repository: str, revision: str, option: str) -> Iterator[None]:
    """Turn a failed download into a `ModelError` that gives the cause and what to do about it."""
    from huggingface_hub import errors

    try:
        yield
    except ModelError:
        raise
    except errors.HFValidationError as error:
        raise ModelError(f"{repository}: not a folder, nor a Hugging Face model name") from error
    except errors.GatedRepoError as error:
        raise ModelError(
            f"{repository}: access is restricted. Accept its terms on huggingface.co, "
            "then run `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"{repository}: it has no branch, tag or commit {revision!r}") from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"{repository}: no such folder, and Hugging Face has no such model. Check the "
            "spelling; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        raise ModelError(
            f"{repository}: {_cause_and_remedy(error)} Or run `hf download {repository} --revision "
            f"{revision} --local-dir FOLDER` on another machine, copy FOLDER over and pass "
            f"`{option}`."
        ) from error


def _cause_and_remedy(error: BaseException) -> str:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", 0)
    if status == 429:
        return (
            "Hugging Face has had too many requests from here (status 429). Wait a few minutes "
            "and run the command again; `hf auth login` raises the limit."
        )
    if status >= 500:
        return f"Hugging Face is failing (status {status}). Run the command again later."
    return (
        f"no such folder, and the download failed ({type(error).__name__}). Check the name, the "
        "connection and the free disk space, unset HF_HUB_OFFLINE, and run the command again."
    )
