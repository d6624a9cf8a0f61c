"""Turns decoded frames into pictures as a player shows them."""

import math
from collections.abc import Sequence

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from PIL import Image

from sportlens.core.arrays import Pixels

# These numbers are those of ITU-T H.273. FFmpeg's scaler refuses the other colour matrices.
BT709, UNSPECIFIED, BT2020, DCI_P3, DISPLAY_P3 = 1, 2, 9, 11, 12
KNOWN_MATRICES = (0, 1, 4, 5, 6, 7, 9)
HD_WIDTH, HD_HEIGHT = 1280, 720
PQ, HLG = 16, 18
# FFmpeg expressions for the light of an HDR signal `X`, as a share of 1,000 nits (ITU-R BT.2100).
LIGHT = {
    PQ: "10*pow(max(pow(X,1/78.84375)-0.8359375,0)/(18.8515625-18.6875*pow(X,1/78.84375)),6.27739)",
    HLG: "pow(if(lte(X,0.5),X*X/3,(exp((X-0.55991073)/0.17883277)+0.28466892)/12),1.2)",
}
SRGB_LIGHT = "if(lte(X,0.04045),X/12.92,pow((X+0.055)/1.055,2.4))"
SRGB_VALUE = "if(lte(X,0.0031308),12.92*X,1.055*pow(X,1/2.4)-0.055)"
# These mix the light of wider primaries into that of BT.709, which are also those of sRGB.
FROM_P3 = "rr=1.2249:rg=-0.2249:gr=-0.0421:gg=1.0421:br=-0.0196:bg=-0.0786:bb=1.0983"
TO_USUAL_GAMUT = {
    BT2020: "rr=1.6605:rg=-0.5876:rb=-0.0728:gr=-0.1246:gg=1.1329:gb=-0.0083:"
    "br=-0.0182:bg=-0.1006:bb=1.1187",
    DCI_P3: FROM_P3,
    DISPLAY_P3: FROM_P3,
}
# HDR's white is 203 nits. Light above 0.6 of it is rolled off, so that highlights keep their detail
# and 1,000 nits become white. The result is coded as sRGB.
SCREEN_VALUE = (
    "st(0,X*1000/203);st(0,if(lte(ld(0),0.6),ld(0),0.6+(ld(0)-0.6)/(1+2.269*(ld(0)-0.6))));"
    + SRGB_VALUE.replace("X", "ld(0)")
)

Filter = tuple[str, str]


class PictureMaker:
    """Makes upright RGB pictures with square pixels, without interlacing and in ordinary range."""

    def __init__(self, threads: int = 1) -> None:
        """With no `threads`, the scaler takes one for each core."""
        self._scaler, self._threads = VideoReformatter(), threads
        self._tone_mapper: tuple[object, Graph] | None = None

    def __call__(
        self,
        frame: av.VideoFrame,
        pixel_aspect: float,
        longest_side: int | None,
        following: av.VideoFrame | None = None,
    ) -> Image.Image:
        """Convert a frame. The `following` frame, if given, makes deinterlacing sharper."""
        return Image.fromarray(self.pixels(frame, pixel_aspect, longest_side, following))

    def pixels(
        self,
        frame: av.VideoFrame,
        pixel_aspect: float,
        longest_side: int | None,
        following: av.VideoFrame | None = None,
    ) -> Pixels:
        size = frame.width * (pixel_aspect if 0.2 <= pixel_aspect <= 5 else 1), frame.height
        scale = min((longest_side or math.inf) / max(size), 1)
        width, height = (max(round(side * scale), 1) for side in size)
        for each in (frame, following or frame):
            if each.colorspace not in KNOWN_MATRICES:
                each.colorspace = _assumed_matrix(each)
        whole = _deinterlaced(frame, following) if frame.interlaced_frame else frame
        is_wide = frame.color_trc in LIGHT or frame.color_primaries in TO_USUAL_GAMUT
        form = "rgb48le" if is_wide else "rgb24"
        scaled = self._scaler.reformat(
            whole, width, height, form, interpolation="AREA", threads=self._threads
        )
        if is_wide:
            scaled = self._tone_mapped(scaled, frame.color_trc, frame.color_primaries)
        return _turned(np.asarray(scaled.to_ndarray(), np.uint8), frame)

    def _tone_mapped(self, frame: av.VideoFrame, transfer: int, primaries: int) -> av.VideoFrame:
        """Map HDR or a wide gamut to sRGB. The scaler's own way takes seconds to start."""
        frame.color_trc = frame.color_primaries = UNSPECIFIED  # or the scaler would act on them
        key = frame.width, frame.height, transfer, primaries
        if self._tone_mapper is None or self._tone_mapper[0] != key:
            mixing = TO_USUAL_GAMUT.get(primaries, TO_USUAL_GAMUT[BT2020])
            filters = [
                _curve(LIGHT.get(transfer, SRGB_LIGHT)),
                *[("colorchannelmixer", mixing)] * (primaries != BT709),
                _curve(SCREEN_VALUE if transfer in LIGHT else SRGB_VALUE),
                ("format", "rgb24"),
            ]
            self._tone_mapper = key, _graph(frame, filters)
        self._tone_mapper[1].vpush(frame)
        return self._tone_mapper[1].vpull()


class PixelAspect:
    """Follows the shape of a track's pixels, which a broadcast changes between programmes."""

    def __init__(self, track: av.VideoStream) -> None:
        self._track = track
        stated = track.sample_aspect_ratio
        self._stated = stated if stated != track.codec_context.sample_aspect_ratio else None

    def now(self) -> float:
        """Return the container's ratio if it overrules the codec's, or else the latest frame's."""
        return float(self._stated or self._track.codec_context.sample_aspect_ratio or 1)


def _assumed_matrix(frame: av.VideoFrame) -> int:
    """Guess as players do where a video names no colour matrix. Unspecified means BT.601."""
    if frame.format.is_rgb:
        return UNSPECIFIED
    if frame.color_primaries == BT2020 or frame.color_trc in LIGHT:
        return BT2020
    return BT709 if frame.width >= HD_WIDTH or frame.height >= HD_HEIGHT else UNSPECIFIED


def _curve(expression: str) -> Filter:
    """Make a filter that applies an expression from 0..1 to 0..1 to each colour channel."""
    value = f"'maxval*({expression.replace('X', '(val/maxval)')})'"
    return "lutrgb", f"r={value}:g={value}:b={value}"


def _graph(frame: av.VideoFrame, filters: Sequence[Filter]) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1:"
        f"colorspace={frame.colorspace}:range={frame.color_range}"
    )
    nodes = [graph.add(*each) for each in [("buffer", source), *filters, ("buffersink", "")]]
    graph.link_nodes(*nodes).configure()
    return graph


def _deinterlaced(frame: av.VideoFrame, following: av.VideoFrame | None) -> av.VideoFrame:
    """Deinterlace a frame. No earlier frame is used, so a seek gives the same picture."""
    if min(frame.width, frame.height) < 8:  # the filters refuse these
        return frame
    if following is None or _layout(following) != _layout(frame):
        # With no second frame to show what moves, one field stands for the whole picture.
        graph = _graph(frame, [("field", "top")])
        graph.vpush(frame)
    else:
        graph = _graph(frame, [("yadif", "mode=send_frame")])
        graph.vpush(frame)
        graph.vpush(following)
    return graph.vpull()


def _layout(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


def _turned(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # `frame.rotation` alone would hide a mirror.
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    image = Image.fromarray(pixels)
    if a * d - b * c < 0:
        image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
    return np.asarray(image.rotate(-90 * round(math.degrees(math.atan2(b, a)) / 90), expand=True))
