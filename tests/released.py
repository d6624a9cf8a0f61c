"""Running the released version's own code, to make files that later versions must open."""

import io
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

COMMIT = "7d880cb"


@cache
def _unpacked(commit):
    """The folder is deleted when the tests end."""
    command = ["git", "-C", Path(__file__).parents[1], "archive", commit, "src"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"this clone lacks the released commit {commit}")
    folder = TemporaryDirectory()
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder.name, filter="data")
    return folder


def run_released(code, *arguments, commit=COMMIT):
    """Run Python `code` with the sportlens of a release, and give what it printed."""
    source = str(Path(_unpacked(commit).name, "src"))
    check = f"import sportlens; assert sportlens.__file__.startswith({source!r})\n"
    command = [sys.executable, "-c", check + code, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": source}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
