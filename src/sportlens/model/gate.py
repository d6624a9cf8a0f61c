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

    def shares(self, features: Floats) -> Floats:
        rows = unit(features[:, : self.weight.shape[1]])
        return softmax(np.einsum("ed,nd->ne", self.weight, rows).astype(np.float64) + self.bias)

    def evidence(self, features: Floats) -> Floats:
        shares = self.shares(features)
        support = np.einsum("ge,ne->ng", self.profiles, shares).max(axis=1)
        doubt = np.linalg.norm(shares * self.against, self.order, axis=1)
        return np.asarray(np.log(support + TINY) - np.log(doubt + TINY))

    def passes(self, evidence: Floats) -> Bools:
        return evidence >= self.least

    def probability(self, evidence: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -self.slope * evidence)))

    def margin(self, row: Floats) -> float:
        """How far one picture's features are from the threshold, to the first order."""
        [shares] = self.shares(row[None])
        support = self.profiles[np.einsum("ge,e->g", self.profiles, shares).argmax()] * shares
        doubt = (shares * self.against) ** self.order
        pull = support / (support.sum() + TINY) - doubt / (doubt.sum() + TINY)
        normal = np.einsum("e,ed->d", pull.astype(np.float32), self.weight)
        gap = abs(self.evidence(row[None])[0] - self.least)
        return float(gap / max(np.linalg.norm(normal), 1e-12))
