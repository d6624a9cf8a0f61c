"""`models.head.Head` inside a graph."""

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.model.head import Head
from sportlens.model.predictor import CLEAR_MARGIN
from sportlens.networks.graphs.builder import Graph


def decision(g: Graph, head: Head, features: str) -> tuple[str, str]:
    """The scores (N x C), and whether the answer is unknown (N)."""
    logits, likeness, rivals = _maps(g, head, features)
    margins = [g("ReduceMax", test, [1]) for test in likeness]
    if rivals:
        margins.append(g("Sub", g("ReduceMax", logits, [1]), g("ReduceMax", rivals, [1])))
    return g("Softmax", logits), g("Less", g("Reshape", g("Min", *margins), [-1]), 0.0)


def is_close(g: Graph, head: Head, features: str) -> str:
    """Whether one image's `Head.margin` is too small for the quick pass to stand."""
    if head.hidden_weight is not None:
        return g("Identity", True)
    logits, likeness, rivals = _maps(g, head, features)

    def best(values: str, weight: Floats) -> tuple[str, str]:
        row = g("Gather", weight, g("ArgMax", values, axis=1, keepdims=0))
        return g("ReduceMax", values, [1]), row

    def distance(gap: str, normal: str) -> str:
        length = g("Max", g("ReduceL2", normal, [1], keepdims=0), 1e-12)
        return g("Div", g("Abs", gap), length)

    logit, weight = best(logits, head.weight)
    to_classes = distance(g("Sub", logits, logit), g("Sub", head.weight, weight))
    is_best = g("Equal", np.arange(len(head.weight)), g("ArgMax", logits, axis=1))
    distances = [g("Where", is_best, np.inf, to_classes)]
    distances += [
        distance(*best(*test)) for test in zip(likeness, head.likeness_weight, strict=True)
    ]
    if rivals:
        rival_logit, rival = best(rivals, head.rivals)
        distances.append(distance(g("Sub", rival_logit, logit), g("Sub", rival, weight)))
    least = g("ReduceMin", g("Concat", *distances, axis=1), keepdims=0)
    return g("Less", least, CLEAR_MARGIN)


def _maps(g: Graph, head: Head, features: str) -> tuple[str, list[str], str | None]:
    def linear(x: str, weight: Floats, *bias: Floats) -> str:
        return g("Gemm", x, weight, *bias, transB=1)

    x = g.unit(features) if head.unit_length else features
    if head.hidden_weight is not None and head.hidden_bias is not None:
        x = g("Relu", linear(x, head.hidden_weight, head.hidden_bias))
    tests = zip(head.likeness_weight, head.likeness_bias, strict=True)
    rivals = linear(x, head.rivals) if len(head.rivals) else None
    return linear(x, head.weight, head.bias), [linear(x, *test) for test in tests], rivals
