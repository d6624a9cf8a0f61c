"""MediaPipe's pose network, which finds the joints of the one person in a square crop."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

from sportlens.core.arrays import Floats, Pixels
from sportlens.core.cache import Files, private_entry
from sportlens.core.errors import ModelError
from sportlens.core.messages import log
from sportlens.networks.graphs.sessions import cached_sessions

POSE_FILE = "pose_landmark_full.tflite"
_MAKERS = "https://storage.googleapis.com/mediapipe-assets"
ADDRESSES = (
    f"{_MAKERS}/{POSE_FILE}?generation=1661875894245786",
    f"{_MAKERS}/modules/pose_landmark/{POSE_FILE}?generation=1782183658450386",
)
SHA256 = "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
LICENCE = "apache-2.0"
SIDE = 256
MOST_BYTES = 2**24
TIMEOUT_S = 30
OUTPUTS = ("Identity", "Identity_1", "Identity_4")  # the landmarks, the presence, and the metres


def find_pose_weights() -> Path:
    """Give the network's file: from the folder `SPORTLENS_WEIGHTS`, or else from its makers."""
    if folder := os.environ.get("SPORTLENS_WEIGHTS"):
        path = Path(folder, POSE_FILE).expanduser().absolute()
        _read_checked(path)
        return path
    return private_entry(f"backbones/{SHA256[:24]}", _download) / POSE_FILE


class PoseNetwork:
    def __init__(self, weights: Path) -> None:
        self._weights = weights

    def __call__(self, crop: Pixels) -> tuple[Floats, float, Floats]:
        """Give 39 x 5 landmarks in the crop's pixels, the presence, and 39 x 3 in metres."""
        landmarks, presence, metres = _session(self._weights).run(None, {"pixels": crop})
        return landmarks.reshape(-1, 5), presence.item(), metres.reshape(-1, 3)


@cache
def _session(weights: Path) -> Any:
    def build() -> list[bytes]:
        from sportlens.networks.graphs.tflite_graph import tflite_graph

        return [tflite_graph(_read_checked(weights), OUTPUTS)]

    return cached_sessions(f"{SHA256[:16]}-fp32-pose-2", build)[0]


def _read_checked(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES)
    except OSError as error:
        raise ModelError(f"{path}: the pose network cannot be read: {error.strerror}") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise ModelError(f"{path}: it is damaged, or is not the pose network that sportlens uses")
    return content


def _download() -> Files:
    import httpx2

    log.info("Downloading MediaPipe's pose network (6 MB, once)")
    for address in ADDRESSES:
        content, cause = b"", "what came is not the pose network"
        try:
            with httpx2.stream("GET", address, timeout=TIMEOUT_S, follow_redirects=True) as answer:
                for piece in answer.raise_for_status().iter_bytes():
                    if len(content := content + piece) > MOST_BYTES:
                        break
        except httpx2.HTTPError as error:
            cause = type(error).__name__
        if hashlib.sha256(content).hexdigest() == SHA256:
            return {POSE_FILE: content}
    raise ModelError(
        f"The pose network's download failed ({cause}). To go on without it, get {POSE_FILE} on "
        f"another machine from {ADDRESSES[0]}, or out of the wheel that `pip download --no-deps "
        "--only-binary :all: --python-version 3.11 mediapipe==0.10.21` saves. Then set "
        "SPORTLENS_WEIGHTS to its folder."
    )
