"""Turns a backbone's features into class scores and the answer "unknown", and stores that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, softmax, unit

TINY = 1e-30


@dataclass(frozen=True)
class UnknownTest:
    """Tells whether a picture shows one of the classes at all, or is out of distribution.

    It describes the picture by its shares over E vocabulary entries, and weighs those shares.

    The evidence is the logarithm of the best profile's product with the shares, over a norm of the
    shares that speak against. With class names alone, one profile marks the entries that are ours
    and the norm sums the others, which gives the log odds. A trained model has a profile for each
    class and takes the Euclidean norm of all shares, which gives the logarithm of a cosine.

    Words cannot tell every sport from its relatives. So a profile may also have a linear term, its
    row of `leans`, whose product with the features is added to that profile's evidence.
    """

    weight: Floats  # E x D, for the first D features scaled to length one
    bias: Floats  # E
    profiles: Floats  # G x E
    against: Floats  # E
    order: float
    """The order of the norm: 1 or 2."""
    slope: float
    """The evidence times this is the log odds that the picture is one of ours."""
    least: float
    """A picture with less evidence is unknown."""
    leans: Floats | None = None  # G x D

    def shares(self, features: Floats) -> Floats:
        rows = self._rows(features)
        return softmax(np.einsum("ed,nd->ne", self.weight, rows).astype(np.float64) + self.bias)

    def evidence(self, features: Floats) -> Floats:
        shares = self.shares(features)
        support = self._supports(features, shares).max(axis=1)
        doubt = np.linalg.norm(shares * self.against, self.order, axis=1)
        return np.asarray(np.log(support + TINY) - np.log(doubt + TINY))

    def passes(self, evidence: Floats) -> Bools:
        return evidence >= self.least

    def probability(self, evidence: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -self.slope * evidence)))

    def margin(self, row: Floats) -> float:
        """How far one picture's features are from the threshold, to the first order."""
        [shares] = self.shares(row[None])
        best = self._supports(row[None], shares[None]).argmax()
        support = self.profiles[best] * shares
        doubt = (shares * self.against) ** self.order
        pull = support / (support.sum() + TINY) - doubt / (doubt.sum() + TINY)
        normal = np.einsum("e,ed->d", pull.astype(np.float32), self.weight)
        if self.leans is not None:
            normal += self.leans[best]
        gap = abs(self.evidence(row[None])[0] - self.least)
        return float(gap / max(np.linalg.norm(normal), 1e-12))

    def _rows(self, features: Floats) -> Floats:
        return unit(features[:, : self.weight.shape[1]])

    def _supports(self, features: Floats, shares: Floats) -> Floats:
        """Give each profile's support for each picture, as N x G."""
        supports: Floats = np.einsum("ge,ne->ng", self.profiles, shares)
        if self.leans is not None:
            supports *= np.exp(np.einsum("gd,nd->ng", self.leans, self._rows(features)))
        return supports


@dataclass(frozen=True)
class Head:
    """Linear maps of D features for C classes.

    An image is known when it passes the unknown test, each of T likeness tests passes for at least
    one class, and no rival (something that is not a class) outscores the best class.
    """

    weight: Floats  # C x D, calibrated
    bias: Floats  # C
    likeness_weight: Floats  # T x C x D
    likeness_bias: Floats  # T x C, with the threshold taken off: zero or more passes
    rivals: Floats  # R x D, on the scale of `weight`
    unit_length: bool = True
    """Whether the features are first scaled to length one."""
    hidden_weight: Floats | None = None
    """This and `hidden_bias` make a layer with ReLU that comes before all the maps."""
    hidden_bias: Floats | None = None
    owners: Ints | None = None
    """The class of each row of `weight`, where a class may have several. It takes their best."""
    rivals_share: bool = False
    """Whether the rivals take their share of the scores."""
    unknown_test: UnknownTest | None = None

    @classmethod
    def of_rows(
        cls, weight: Floats, bias: Floats, owners: Ints, unknown_test: UnknownTest
    ) -> "Head":
        """Make a head in which the unknown test alone decides what is unknown."""
        count, width = int(owners.max()) + 1, weight.shape[1]
        no_tests = np.zeros((0, count, width), np.float32), np.zeros((0, count), np.float32)
        rows = weight.astype(np.float32), bias.astype(np.float32)
        return cls(*rows, *no_tests, rows[0][:0], owners=owners, unknown_test=unknown_test)

    @property
    def class_count(self) -> int:
        return len(self.weight) if self.owners is None else int(self.owners.max()) + 1

    def logits(self, features: Floats) -> Floats:
        by_row: Floats = self._apply(self.weight, features) + self.bias
        if self.owners is None:
            return by_row
        by_class = np.full((self.class_count, len(features)), -np.inf, by_row.dtype)
        np.maximum.at(by_class, self.owners, by_row.T)
        return by_class.T

    def answers(self, features: Floats) -> tuple[Floats, Bools]:
        """Give each class's probability for each row, and tell which rows are known.

        A row may sum to less than one. The rest is the probability of none of the classes.
        """
        logits, rivals = self.logits(features), self._apply(self.rivals, features)
        alike, probability = self._alike(features)
        known = alike & (logits.max(axis=1) >= rivals.max(axis=1, initial=-np.inf))
        every = np.hstack([logits, rivals]) if self.rivals_share else logits
        every = every.astype(np.float64, order="C")  # Each row then sums as it would alone.
        return softmax(every)[:, : self.class_count] * probability, known

    def scores(self, features: Floats) -> Floats:
        return self.answers(features)[0]

    def known(self, features: Floats) -> Bools:
        return self.answers(features)[1]

    def likeness(self, features: Floats) -> Floats:
        """Give each image's value in each test for each class, as N x T x C."""
        return self._apply(self.likeness_weight, features) + self.likeness_bias

    def alike(self, features: Floats) -> Bools:
        """Tell which rows pass the likeness tests and the unknown test."""
        return self._alike(features)[0]

    def _alike(self, features: Floats) -> tuple[Bools, Floats | float]:
        passes = np.asarray((self.likeness(features).max(axis=2) >= 0).all(axis=1))
        if not (test := self.unknown_test):
            return passes, 1.0
        evidence = test.evidence(features)
        return passes & test.passes(evidence), test.probability(evidence)[:, None]

    def rival_logit(self, features: Floats) -> Floats:
        return np.asarray(self._apply(self.rivals, features).max(axis=1, initial=-np.inf))

    def margin(self, features: Floats) -> float:
        """How far one image's features are from changing its best class, or being unknown."""
        if self.hidden_weight is not None:
            return 0
        row = features[None]
        logits, likeness = self._apply(self.weight, row)[0] + self.bias, self.likeness(row)[0]
        best, tests, nearest = logits.argmax(), np.arange(len(likeness)), likeness.argmax(axis=1)
        owners = np.arange(len(logits)) if self.owners is None else self.owners
        others = owners != owners[best]
        gaps = [logits[others] - logits[best], likeness[tests, nearest]]
        normals = [self.weight[others] - self.weight[best], self.likeness_weight[tests, nearest]]
        if len(self.rivals):
            rivals = self._apply(self.rivals, row)[0]
            gaps.append(rivals.max(keepdims=True) - logits[best])
            normals.append(self.rivals[[rivals.argmax()]] - self.weight[best])
        lengths = np.linalg.norm(np.concatenate(normals), axis=1).clip(1e-12)
        to_unknown = self.unknown_test.margin(features) if self.unknown_test else np.inf
        return float((np.abs(np.concatenate(gaps)) / lengths).min(initial=to_unknown))

    def _apply(self, weight: Floats, features: Floats) -> Floats:
        # BLAS is avoided: its result for a row depends on the batch, and its idle threads spin.
        rows = unit(features) if self.unit_length else features
        if self.hidden_weight is not None and self.hidden_bias is not None:
            rows = (np.einsum("hd,nd->nh", self.hidden_weight, rows) + self.hidden_bias).clip(min=0)
        result: Floats = np.einsum("...d,nd->n...", weight, rows)
        return result


UNKNOWN_TEST_PREFIX = "gate_"
FLAGS = ("unit_length", "rivals_share")
UNKNOWN_TEST_NUMBERS = ("order", "slope", "least")


def head_tensors(head: Head) -> dict[str, Any]:
    own = {
        name: np.ascontiguousarray(value, np.int64 if name == "owners" else np.float32)
        for name, value in vars(head).items()
        if value is not None and name != "unknown_test"
    }
    return own | (unknown_test_tensors(head.unknown_test) if head.unknown_test else {})


def unknown_test_tensors(unknown_test: UnknownTest) -> dict[str, Any]:
    return {
        UNKNOWN_TEST_PREFIX + name: np.ascontiguousarray(value, np.float32)
        for name, value in vars(unknown_test).items()
        if value is not None
    }


def head_from(tensors: dict[str, Any]) -> Head:
    """A missing or unknown tensor raises `TypeError`."""
    fields = {
        name: value for name, value in tensors.items() if not name.startswith(UNKNOWN_TEST_PREFIX)
    }
    fields |= {name: bool(fields[name].item()) for name in FLAGS if name in fields}
    return Head(**fields, unknown_test=unknown_test_from(tensors))


def unknown_test_from(tensors: dict[str, Any]) -> UnknownTest | None:
    fields = {
        n.removeprefix(UNKNOWN_TEST_PREFIX): value
        for n, value in tensors.items()
        if n.startswith(UNKNOWN_TEST_PREFIX)
    }
    fields |= {name: fields[name].item() for name in UNKNOWN_TEST_NUMBERS if name in fields}
    return UnknownTest(**fields) if fields else None
