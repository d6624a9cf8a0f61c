"""Deciding whether torch is needed and whether it is there, without importing it."""

import os
import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from sportlens.core.errors import UsageError

PACKAGES = ("torch", "torchvision", "timm", "transformers")
LINUX_GPU_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL and ROCm


def has_torch() -> bool:
    return all(map(find_spec, PACKAGES))


def require_torch(what: str) -> None:
    """Raise an error with the install line if the `torch` extra, which `what` needs, is missing."""
    if not has_torch():
        raise UsageError(
            f"{what} needs sportlens's torch extra. Install it with `pip install '.[torch]'` in a "
            "clone, or with `pip install 'sportlens[torch] @ git+URL'`."
        )


def resolved_device(device: str) -> str:
    """Turn `auto` into a GPU that works, or else `cpu`. Any other device is checked."""
    if device == "cpu" or (device == "auto" and not (has_torch() and _may_have_gpu())):
        return "cpu"
    require_torch(f"--device {device}")
    from sportlens.networks.with_torch.devices import pick_device

    return str(pick_device(device))


def _may_have_gpu() -> bool:
    """Importing torch takes seconds, so it is not asked where there can be no GPU."""
    system: str = sys.platform
    if system == "darwin":
        return platform.machine() == "arm64"
    if system == "win32":  # the usual build of torch for Windows has no CUDA
        driver = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll")
        return driver.exists() and "+cu" in version("torch")
    return any(Path(name).exists() for name in LINUX_GPU_FILES)
