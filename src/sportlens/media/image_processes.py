"""Decodes small image files in other processes, for a network that is faster than threads are.

With a small picture, most of the time goes to Pillow's Python code, which holds the interpreter's
lock. The processes run this module, and never the caller's script, so that needs no main guard.
Each reads a line of JSON, and answers with a byte for each file and then the pixels.
"""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from sportlens.core.arrays import Pixels
from sportlens.core.errors import UnreadableError
from sportlens.core.options import PathLike
from sportlens.core.parallel import MAX_THREADS
from sportlens.media.images import read_image

# A larger picture is left to the caller, whose threads decode it as fast, and in less memory.
MOST_PIXELS = 4_000_000

Process = subprocess.Popen[bytes]


class ImageProcesses:
    """Each thread that calls `read` borrows a process. They end when this object or Python does."""

    def __init__(self, size: tuple[int, int], resample: Image.Resampling) -> None:
        self._size, self._resample, self._deaths = size, resample, 0
        self._idle: list[Process] = []
        weakref.finalize(self, _end, self._idle)

    def read(self, paths: Sequence[PathLike]) -> list[Pixels | None]:
        """Give what `read_image` would, or None where the caller has to read the file itself.

        That holds for a bad file, and for all of them if the process has died. So an error is
        always the caller's own, in the same words as without processes.
        """
        if self._deaths > MAX_THREADS:  # This Python cannot start them.
            return [None] * len(paths)
        (width, height), process = self._size, None
        is_read = np.zeros(len(paths), np.uint8)
        pixels = np.empty((len(paths), height, width, 3), np.uint8)
        try:
            request = [str(Path.cwd()), [os.fspath(p) for p in paths], self._size, self._resample]
            process = self._borrowed()
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            for array in (is_read, pixels):
                if process.stdout.readinto(array) != array.size:  # type: ignore[attr-defined]
                    raise BrokenPipeError
        except OSError:
            self._deaths += 1
            _end([process] if process else [])
            return [None] * len(paths)
        self._deaths = 0
        self._idle.append(process)
        return [own if flag else None for flag, own in zip(is_read.tolist(), pixels, strict=True)]

    def _borrowed(self) -> Process:
        with suppress(IndexError):
            return self._idle.pop()
        settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
            start_new_session=True,  # Ctrl+C is for the caller alone.
        )


def _end(processes: list[Process]) -> None:
    for process in processes:
        with suppress(OSError), process:
            process.kill()


def _serve() -> None:
    """Answer requests until the input ends, which it also does when the caller is killed."""
    for line in sys.stdin.buffer:
        folder, paths, (width, height), resample = json.loads(line)
        is_read = np.zeros(len(paths), np.uint8)
        pixels = np.zeros((len(paths), height, width, 3), np.uint8)
        for number, path in enumerate(paths):
            with suppress(UnreadableError):
                image = read_image(Path(folder, path), (width, height), resample, MOST_PIXELS)
                pixels[number], is_read[number] = image, True
        sys.stdout.buffer.writelines([is_read.data, pixels.data])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
