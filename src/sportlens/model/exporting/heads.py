"""The arithmetic of `Head` and `UnknownTest` inside an exported graph."""

import numpy as np

from sportlens.core.arrays import Floats
from sportlens.model.classifier import CLEAR_MARGIN
from sportlens.model.head import TINY, Head, UnknownTest
from sportlens.networks.graphs.builder import Graph


def decision(g: Graph, head: Head, features: str) -> tuple[str, str]:
    """Give the scores (N x C), and whether the answer is unknown (N)."""
    logits, likeness, rivals = _maps(g, head, features)
    if head.owners is not None:
        rows = [np.flatnonzero(head.owners == owner) for owner in range(head.class_count)]
        table = [np.resize(own, max(map(len, rows))) for own in rows]  # it repeats to fill up
        logits = g("ReduceMax", g("Gather", logits, table, axis=1), [2], keepdims=0)
    margins = [g("ReduceMax", test, [1]) for test in likeness]
    if rivals:
        margins.append(g("Sub", g("ReduceMax", logits, [1]), g("ReduceMax", rivals, [1])))
    shared = g("Concat", logits, rivals, axis=1) if rivals and head.rivals_share else logits
    scores = g("Slice", g("Softmax", shared), [0], [head.class_count], [1])
    if head.unknown_test:
        evidence = _evidence(g, head.unknown_test, features)[0]
        margins.append(g("Sub", evidence, float(head.unknown_test.least)))
        # ONNX Runtime's Sigmoid is too coarse near zero.
        odds_against = g("Exp", g("Min", g("Mul", evidence, -float(head.unknown_test.slope)), 80.0))
        scores = g("Div", scores, g("Add", odds_against, 1.0))
    return scores, g("Less", g("Reshape", g("Min", *margins), [-1]), 0.0)


def is_close(g: Graph, head: Head, features: str) -> str:
    """Tell whether one image's `Head.margin` is too small for the quick pass to stand."""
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
    owners = np.arange(len(head.weight)) if head.owners is None else head.owners
    is_best = g("Equal", owners, g("Gather", owners, g("ArgMax", logits, axis=1)))
    distances = [g("Where", is_best, np.inf, to_classes)]
    distances += [
        distance(*best(*test)) for test in zip(likeness, head.likeness_weight, strict=True)
    ]
    if rivals:
        rival_logit, rival = best(rivals, head.rivals)
        distances.append(distance(g("Sub", rival_logit, logit), g("Sub", rival, weight)))
    if unknown_test := head.unknown_test:
        evidence, shares, supports, doubts = _evidence(g, unknown_test, features)
        support = g("Mul", best(supports, unknown_test.profiles)[1], shares)
        parts = (g("Div", x, g("Add", g("ReduceSum", x, [1]), TINY)) for x in (support, doubts))
        normal = g("MatMul", g("Sub", *parts), unknown_test.weight)
        if unknown_test.leans is not None:
            normal = g("Add", normal, best(supports, unknown_test.leans)[1])
        distances.append(distance(g("Sub", evidence, float(unknown_test.least)), normal))
    least = g("ReduceMin", g("Concat", *distances, axis=1), keepdims=0)
    return g("Less", least, CLEAR_MARGIN)


def _evidence(g: Graph, unknown_test: UnknownTest, features: str) -> tuple[str, str, str, str]:
    """Give the evidence (N x 1), shares, each profile's support and each entry's doubt."""
    rows = g.unit(g("Slice", features, [0], [unknown_test.weight.shape[1]], [1]))
    shares = g("Softmax", g("Gemm", rows, unknown_test.weight, unknown_test.bias, transB=1))
    supports = g("MatMul", shares, unknown_test.profiles.T)
    if unknown_test.leans is not None:
        supports = g("Mul", supports, g("Exp", g("MatMul", rows, unknown_test.leans.T)))
    support = g("ReduceMax", supports, [1])
    doubts = g("Pow", g("Mul", shares, unknown_test.against), float(unknown_test.order))
    doubt = g("Pow", g("ReduceSum", doubts, [1]), 1 / unknown_test.order)
    evidence = g("Sub", *(g("Log", g("Add", x, TINY)) for x in (support, doubt)))
    return evidence, shares, supports, doubts


def _maps(g: Graph, head: Head, features: str) -> tuple[str, list[str], str | None]:
    def linear(x: str, weight: Floats, *bias: Floats) -> str:
        return g("Gemm", x, weight, *bias, transB=1)

    x = g.unit(features) if head.unit_length else features
    if head.hidden_weight is not None and head.hidden_bias is not None:
        x = g("Relu", linear(x, head.hidden_weight, head.hidden_bias))
    tests = zip(head.likeness_weight, head.likeness_bias, strict=True)
    rivals = linear(x, head.rivals) if len(head.rivals) else None
    return linear(x, head.weight, head.bias), [linear(x, *test) for test in tests], rivals
