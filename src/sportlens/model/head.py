"""Turns a backbone's features into class scores, and into the answer "unknown"."""

from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, Ints, softmax, unit
from sportlens.model.gate import Gate


@dataclass(frozen=True)
class Head:
    """Linear maps of D features for C classes.

    An image is known when it passes the gate, each of T likeness tests passes for at least one
    class, and no rival (something that is not a class) outscores the best class.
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
    gate: Gate | None = None

    @classmethod
    def of_rows(cls, weight: Floats, bias: Floats, owners: Ints, gate: Gate) -> "Head":
        """Make a head in which the gate alone decides what is unknown."""
        count, width = int(owners.max()) + 1, weight.shape[1]
        no_tests = np.zeros((0, count, width), np.float32), np.zeros((0, count), np.float32)
        rows = weight.astype(np.float32), bias.astype(np.float32)
        return cls(*rows, *no_tests, rows[0][:0], owners=owners, gate=gate)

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

    def scores(self, features: Floats) -> Floats:
        """Give each class's probability. What they leave of one is that of something else."""
        logits = self.logits(features).astype(np.float64)
        if self.rivals_share:
            logits = np.hstack([logits, self._apply(self.rivals, features)])
        scores = softmax(logits)[:, : self.class_count]
        if self.gate:
            scores = scores * self.gate.probability(self.gate.evidence(features))[:, None]
        return scores

    def likeness(self, features: Floats) -> Floats:
        """Give each image's value in each test for each class, as N x T x C."""
        return self._apply(self.likeness_weight, features) + self.likeness_bias

    def alike(self, features: Floats) -> Bools:
        passes = np.asarray((self.likeness(features).max(axis=2) >= 0).all(axis=1))
        if self.gate:
            passes &= self.gate.passes(self.gate.evidence(features))
        return passes

    def rival_logit(self, features: Floats) -> Floats:
        return np.asarray(self._apply(self.rivals, features).max(axis=1, initial=-np.inf))

    def known(self, features: Floats) -> Bools:
        unrivalled = self.logits(features).max(axis=1) >= self.rival_logit(features)
        return np.asarray(self.alike(features) & unrivalled)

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
        to_gate = self.gate.margin(features) if self.gate else np.inf
        return float((np.abs(np.concatenate(gaps)) / lengths).min(initial=to_gate))

    def _apply(self, weight: Floats, features: Floats) -> Floats:
        # BLAS is avoided: its result for a row depends on the batch, and its idle threads spin.
        rows = unit(features) if self.unit_length else features
        if self.hidden_weight is not None and self.hidden_bias is not None:
            rows = (np.einsum("hd,nd->nh", self.hidden_weight, rows) + self.hidden_bias).clip(min=0)
        result: Floats = np.einsum("...d,nd->n...", weight, rows)
        return result
