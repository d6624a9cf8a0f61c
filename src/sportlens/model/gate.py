"""The test of whether a picture shows one of a model's classes at all."""

from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, softmax, unit

TINY = 1e-30


@dataclass(frozen=True)
class Gate:
    """Describes a picture by its shares over E vocabulary entries, and weighs those shares.

    The evidence is the logarithm of the best profile's product with the shares, over a norm of the
    shares that speak against. With class names alone, one profile marks the entries that are ours
    and the norm sums the others, which gives the log odds. A trained model has a profile for each
    class and takes the Euclidean norm of all shares, which gives the logarithm of a cosine.

    Words cannot tell every sport from its relatives. So a profile may also have a lean, whose
    product with the features is added to that profile's evidence.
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
