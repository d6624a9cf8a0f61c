"""Opens a live stream or a camera. Errors never quote the URL."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

import av
from av.container import InputContainer

from sportlens.core.errors import UsageError
from sportlens.core.http import certificates_file
from sportlens.core.urls import HIDDEN, redacted, scheme_of
from sportlens.media.containers import FILE_OPTIONS, OPTIONS

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp")
# Without `file`, nothing that a server sends can make FFmpeg open a local one.
PROTOCOLS = "tcp,tls,udp,rtp,rtmp,rtmps"
NETWORK_OPTIONS = {
    "protocol_whitelist": PROTOCOLS,
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "tls_verify": "1",
}
# For bytes that we have fetched: FFmpeg may open nothing itself, and reads no playlist.
BYTES_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": OPTIONS["format_whitelist"] + ",mpjpeg,mjpeg,jpeg_pipe",
}
SILENT = "it sends nothing"
UNDECODABLE = "none of its frames can be decoded"
QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}
_CAMERA = re.compile(r"camera:(.+)|(/dev/(?:video|v4l/).+)")


class StreamError(Exception):
    """A stream is down. The message says why, in words that are safe to show."""

    def __init__(self, reason: str, *, is_stall: bool = False, is_missing: bool = False) -> None:
        super().__init__(reason)
        self.is_stall = is_stall
        """Whether a time-out has already been waited for."""
        self.is_missing = is_missing
        """Whether the server lacks one file, so that it may still have others."""


class ResponseBody(Protocol):
    """The bytes of a stream that our own client receives."""

    is_multipart: bool

    def read(self, size: int) -> bytes: ...


def is_camera(url: str) -> bool:
    return bool(_CAMERA.fullmatch(url))


def is_file(url: str) -> bool:
    return scheme_of(url) not in SCHEMES and os.path.isfile(url)  # noqa: PTH113  (never raises)


def check_source(url: str) -> None:
    """Refuse an address that could never work, however often it was tried."""
    scheme = scheme_of(url)
    if re.search(r"[\x00-\x1f]", url):
        raise UsageError(f"{redacted(url)}: the address holds a control character")
    if scheme == "srt" and not shutil.which("ffmpeg"):
        raise UsageError(f"{redacted(url)}: SRT needs the ffmpeg program. Install it first.")
    if scheme not in SCHEMES and not is_camera(url) and not is_file(url):
        shown = "the address" if redacted(url) == HIDDEN else redacted(url)
        raise UsageError(
            f"{shown}: not a file, a camera (camera:0) or a URL ({', '.join(SCHEMES)})"
        )


@contextmanager
def open_stream(
    url: str | ResponseBody, connect_s: float, stall_s: float
) -> Iterator[InputContainer]:
    """Open a stream. Any failure, also later in the block, becomes a `StreamError`."""
    scheme, form = scheme_of(url) if isinstance(url, str) else "", None
    with ExitStack() as stack:
        source: Any
        if not isinstance(url, str):
            source, form, options = url, "mpjpeg" if url.is_multipart else None, BYTES_OPTIONS
        elif camera := _CAMERA.fullmatch(url):
            source, form, options = _camera(camera[1] or camera[2])
        elif scheme == "srt":
            source, form, options = stack.enter_context(_Relay(url, connect_s, stall_s)), "nut", {}
        elif scheme in SCHEMES:
            source = scheme + url[len(scheme) :]
            options = NETWORK_OPTIONS | {"ca_file": certificates_file()}
        else:
            source, options = f"file:{url}", FILE_OPTIONS
        try:
            with av.open(
                source,
                "r",
                format=form,
                container_options=options | QUICK_START,
                timeout=(connect_s, stall_s),
                metadata_errors="replace",
            ) as container:
                yield container
        except av.ExitError:
            raise StreamError(SILENT, is_stall=True) from None
        except av.InvalidDataError:
            raise StreamError("what it sends is not video") from None
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = "no video arrives" if scheme == "srt" else getattr(error, "strerror", None)
            raise StreamError(cause or "it cannot be opened") from None


def _camera(name: str) -> tuple[str, str, dict[str, str]]:
    if sys.platform == "darwin":
        return name, "avfoundation", {"framerate": "30"}
    if sys.platform == "win32":
        return f"video={name}", "dshow", {}
    return f"/dev/video{name}" if name.isdecimal() else name, "video4linux2", {}


class _Relay:
    """Receives SRT through the ffmpeg program, since PyAV's FFmpeg is built without it."""

    def __init__(self, url: str, connect_s: float, stall_s: float) -> None:
        command = "ffmpeg -v quiet -protocol_whitelist pipe,fd,srt -f concat -safe 0 -i pipe:0"
        output = "-map 0:v:0 -c copy -flush_packets 1 -write_index 0 -f nut pipe:1"
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            f"{command} {output}".split(),
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._stall_s, self._deadline = stall_s, time.monotonic() + connect_s
        # On standard input, the passphrase stays out of the list of processes.
        quoted = ("srt" + url[3:]).replace("'", r"'\''")
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as script:
            script.write(f"file '{quoted}'\noption analyzeduration 500000\n".encode())
        threading.Thread(target=self._watch, daemon=True).start()

    def read(self, size: int) -> bytes:
        assert self._process.stdout
        data: bytes = self._process.stdout.read(size)
        self._deadline = time.monotonic() + self._stall_s
        return data

    def _watch(self) -> None:
        while self._process.poll() is None and time.monotonic() < self._deadline:
            time.sleep(0.25)
        self._process.kill()

    def __enter__(self) -> "_Relay":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()
