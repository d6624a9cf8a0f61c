"""Pixels to features inside a graph, by the same route as the encoder in use."""

from collections.abc import Callable

from sportlens.model.encoders import Encoder
from sportlens.model.exporting.pixels import resized, resized_exactly, sampled
from sportlens.model.int8_encoder import QUICK_MERGES, FastEncoder
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.siglip import WIDTH, tail, trunk


def features(
    g: Graph, encoder: Encoder, pixels: str, unsettled: Callable[[str], str] | None = None
) -> str:
    """From N images or clips of any size to N x D.

    The fast path stops after its quick pass, unless `unsettled` says to go on.
    """
    size = encoder.backbone.info.preprocessing
    if not isinstance(encoder, FastEncoder):
        from sportlens.networks.with_torch.tracing import traced

        ready = (sampled if size.frames else resized)(g, pixels, size)
        return g.include(traced(encoder.backbone), ready)[0]
    weights = dict(encoder.backbone.tensors())

    def image(index: str) -> tuple[str, bool]:
        tokens = trunk(g, weights, resized_exactly(g, g("Gather", pixels, index), size))

        def attempt(number: str) -> tuple[str, str | bool]:
            row = tail(g, weights, tokens, g("Mul", QUICK_MERGES, g("Sub", 1, number)))
            return row, unsettled(row) if unsettled else False

        return g("Gather", g.loop(2, attempt), -1), True

    rows = g.loop(g("Gather", g("Shape", pixels), 0), image)
    return g("Reshape", rows, [-1, WIDTH])
