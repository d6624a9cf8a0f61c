import os
import struct
import zlib
from io import BytesIO

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from synthetic import draw

from sportlens import UnreadableError
from sportlens.media.files import find_media
from sportlens.media.images import read_image

PICTURE = draw("basketball", 0)
TURN = Image.Transpose
# How a camera stores the upright picture, for each value of the orientation tag.
STORED = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def encoded(image, kind, **options):
    output = BytesIO()
    if kind == "HEIF":  # pi-heif, which sportlens reads with, has no encoder.
        pillow_heif.from_pillow(image).save(output, **options)
    else:
        image.save(output, kind, **options)
    return output.getvalue()


def difference(image, other):
    assert (image.mode, image.size) == ("RGB", other.size)
    return np.abs(np.asarray(image, float) - np.asarray(other.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(orientation, kind):
    stored = PICTURE.transpose(STORED[orientation]) if orientation > 1 else PICTURE
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert difference(read_image(encoded(stored, kind, exif=exif.tobytes())), PICTURE) < 5


def test_real_orientation_samples(shared):
    upright = read_image(shared / "decoders/exif/Portrait_1.jpg")
    for number in range(9):
        assert difference(read_image(shared / f"decoders/exif/Portrait_{number}.jpg"), upright) < 3


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("P", "PNG"), ("1", "PNG")],
)
def test_colour_modes(mode, kind):
    image = PICTURE.convert(mode)
    assert difference(read_image(encoded(image, kind)), image) < 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(kind):
    grey = PICTURE.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(read_image(encoded(deep, kind)), grey) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_parts_are_white(mode):
    image = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    image.putpixel((1, 1), (0, 0, 0, 255))
    result = read_image(encoded(image.convert(mode), "PNG"))
    assert (result.getpixel((0, 0)), result.getpixel((1, 1))) == ((255, 255, 255), (0, 0, 0))


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    path = tmp_path / "équipe №1.ashx"
    path.write_bytes(encoded(PICTURE, "PNG"))
    array = np.asarray(PICTURE)
    for source in (path, str(path), path.read_bytes(), PICTURE, array, array / 255):
        assert difference(read_image(source), PICTURE) == 0


def test_the_callers_image_is_not_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(BytesIO(encoded(PICTURE, "JPEG", exif=exif)))
    assert read_image(image).size == PICTURE.size[::-1]
    assert image.size == PICTURE.size


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((3, 20, 20), np.uint8), "shape"),
        (np.full((20, 20, 3), 200.0), "floats from 0 to 1"),
        (np.zeros((0, 20, 3), np.uint8), "no pixels"),
        (7, "give a path"),
    ],
)
def test_wrong_objects_are_refused(source, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_image(source)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encoded(PICTURE, "JPEG")[:4000], "truncated"),
        (encoded(PICTURE, "PNG")[:4000], "truncated"),
    ],
    ids=["empty", "html", "eps", "cut jpeg", "cut png"],
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "x.jpg").write_bytes(content)
    with pytest.raises(UnreadableError, match=f"x.jpg: .*{cause}"):
        read_image(tmp_path / "x.jpg")


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(UnreadableError, match="not an ordinary file"):
        read_image(tmp_path / "pipe.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = bytearray(encoded(Image.new("L", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableError, match="limit of 150,000,000 pixels"):
        read_image(bytes(content))


SMALL_FILES = [encoded(PICTURE.resize((48, 32)), k) for k in ("JPEG", "PNG", "WEBP", "GIF", "HEIF")]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SMALL_FILES), st.integers(0, 500), st.binary(min_size=1, max_size=6))
def test_damage_gives_a_picture_or_a_named_error(content, place, noise):
    try:
        image = read_image(content[:place] + noise + content[place + len(noise) :], (8, 8))
    except UnreadableError as error:
        assert error.path == "<bytes>"
    else:
        assert (image.mode, image.size) == ("RGB", (8, 8))


def test_finding_media_goes_by_content_and_survives_a_circle_of_links(tmp_path):
    (tmp_path / "a" / "__MACOSX").mkdir(parents=True)
    for name in ("a/1.JPG", "a/picture.txt", "no extension", "a/__MACOSX/1.jpg"):
        PICTURE.save(tmp_path / name, "JPEG")
    for name in (".DS_Store", "a/._1.JPG", "a/Thumbs.db", "a/notes.txt", "broken.jpg"):
        (tmp_path / name).write_text("not a picture")
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    found = [str(path.relative_to(tmp_path)) for path in find_media(tmp_path)]
    assert found == ["a/1.JPG", "a/picture.txt", "broken.jpg", "no extension"]


def test_eight_bit_values_in_a_32_bit_file_are_not_black():
    grey = PICTURE.convert("L")
    assert difference(read_image(encoded(grey.convert("I"), "TIFF")), grey) == 0


@pytest.mark.parametrize("size", [(1, 1_000_000), (1_000_000, 1), (3, 70_000)])
def test_a_very_long_thin_picture_is_refused(size):
    Image.new("L", size, 128).save("thin.png")
    with pytest.raises(UnreadableError, match=r"thin.png: .* limit is 65,535"):
        read_image("thin.png", (224, 224))
