"""Decodes any picture to upright 8-bit RGB."""

import os
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from sportlens.core.errors import UnreadableError
from sportlens.core.options import PathLike

ImageSource = PathLike | bytes | Image.Image | NDArray[Any]

MAX_PIXELS = 150_000_000
MAX_SIDE = 65_535  # as in JPEG. Resizing takes memory for each row, however narrow the picture is.
# Pillow's other formats are left out: its EPS reader, for one, hands the file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "JPEG2000", "PPM")
FRAME_SIDE = 384  # the shorter side of a frame that is saved for training
BLANK_DIFFERENCE = 12  # of 255
BAR_LEVEL = 24  # of 255

_LARGE_PIXELS = 25_000_000
_one_large_image = threading.Lock()  # keeps peak memory from growing with the number of cores

pi_heif.register_heif_opener(thumbnails=False)


def read_image(
    source: ImageSource,
    size: tuple[int, int] | None = None,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
    most_pixels: int = MAX_PIXELS,
) -> Image.Image:
    """Decode `source`; with a `size` (width, height), squash the whole frame to it."""
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else f"<{type(source).__name__}>"
    with _named_errors(name), _opened(source) as image:
        pixels = image.width * image.height
        if pixels > most_pixels:
            raise Image.DecompressionBombError
        if max(image.size) > MAX_SIDE:
            size_text = f"{image.width:,} x {image.height:,}"
            raise UnreadableError(name, f"it is {size_text}, and a side's limit is {MAX_SIDE:,}")
        if pixels == 0:
            raise ValueError("it has no pixels")
        with _one_large_image if pixels > _LARGE_PIXELS else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            upright = _as_rgb(image)
            return squashed(upright, size, resample) if size else upright.copy()


def squashed(image: Image.Image, size: tuple[int, int], resample: Image.Resampling) -> Image.Image:
    """Resize the width and then the height, as Pillow's own order and rounding vary by version."""
    return image.resize((size[0], image.height), resample).resize(size, resample)


def looks_like_image(file: PathLike | bytes) -> bool:
    """Tell whether the file starts as an image does, whatever its name."""
    try:
        with _named_errors(""), _opened(file):
            return True
    except UnreadableError:
        return False


@contextmanager
def open_file(path: PathLike) -> Iterator[BufferedReader]:
    """Open an ordinary file. Reading a pipe or a device could wait for ever."""
    with _named_errors(os.fspath(path)):
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            readable = os.access(path, os.R_OK | os.X_OK)
            raise ValueError("it is a folder" if readable else "no permission to list this folder")
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not an ordinary file")
        if status.st_size == 0:
            raise ValueError("the file is empty")
        with Path(path).open("rb") as file:
            yield file


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source.copy()  # turning it upright must not change the caller's image
    elif isinstance(source, np.ndarray):
        yield _from_array(source)
    elif source == b"":
        raise ValueError("the file is empty")
    elif isinstance(source, bytes | str | os.PathLike):
        stream = BytesIO(source) if isinstance(source, bytes) else open_file(source)
        with stream as file, Image.open(file, formats=FORMATS) as image:
            yield image
    else:
        raise ValueError("give a path, bytes, a PIL image or a NumPy array")


@contextmanager
def _named_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableError(name, "not an image in a format that sportlens reads") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(name, f"larger than the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # on a damaged file, the decoders raise nearly any type
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise UnreadableError(name, f"cannot be read: {cause}") from error


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"the shape must be height x width (x 3 or 4), not {array.shape}")
    return Image.fromarray(_to_8_bits(array))


def _to_8_bits(array: NDArray[Any]) -> NDArray[np.uint8]:
    kind = (array.dtype.kind, array.dtype.itemsize)
    if kind == ("u", 1):
        return array
    if kind == ("u", 2):
        return np.asarray(array >> 8, np.uint8)
    if array.dtype.kind in "fb" and array.min() >= 0 and array.max() <= 1:
        return np.asarray(np.rint(array * 255.0), np.uint8)
    raise ValueError("pixels must be uint8, uint16, or floats from 0 to 1")


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits to white
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixel values do not fit in 16 bits")
        has_8_bits = image.mode == "I" and values.max() <= 255  # 32-bit storage states no range
        image = _from_array(values.astype(np.uint8 if has_8_bits else np.uint16))
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:  # on white, as viewers show it
        with_alpha = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(with_alpha, mask=with_alpha)
    return image if image.mode == "RGB" else image.convert("RGB")


def is_blank(image: Image.Image) -> bool:
    """Tell whether the image is one colour all over, apart from noise or a small logo."""
    small = np.asarray(image.resize((32, 32), Image.Resampling.BOX), np.float32)
    distances = np.abs(small - np.median(small, axis=(0, 1))).max(axis=2)
    return bool(np.quantile(distances, 0.97) < BLANK_DIFFERENCE)


def picture_box(frames: Sequence[Image.Image]) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom inside any black bars that all `frames` have.

    Bars come in pairs, so a dark side of the picture itself is kept.
    """
    size = frames[0].size
    lit = np.any([np.asarray(f.resize(size).convert("L")) > BAR_LEVEL for f in frames], axis=0)
    margins: list[int] = []
    for lines in (lit.mean(axis=0) > 0.02, lit.mean(axis=1) > 0.02):
        margin = int(min(lines.argmax(), lines[::-1].argmax()))
        edges = lit[:, margin + 1 :] if len(margins) == 0 else lit[margin + 1 :].T
        # A bar ends in a straight edge. Something bright on a black ground does not.
        is_bar = 0 < margin < 0.36 * len(lines) and edges[:, 0].mean() > 0.4
        margins.append(margin if is_bar else 0)
    return margins[0], margins[1], size[0] - margins[0], size[1] - margins[1]


def shrink_frame(image: Image.Image) -> Image.Image:
    """Shrink a frame so that it is no larger than training needs."""
    scale = min(FRAME_SIDE / min(image.size), 1)
    return image.resize((round(image.width * scale), round(image.height * scale)))


def to_jpeg(image: Image.Image, quality: int = 80) -> bytes:
    output = BytesIO()
    image.save(output, "JPEG", quality=quality, comment=b"")  # a photo's comment stays out
    return output.getvalue()


def save_frame(image: Image.Image, path: Path) -> None:
    shrink_frame(image).save(path, "JPEG", quality=92)
