"""From a backbone's features to class scores, and to the answer "unknown"."""

from dataclasses import dataclass

import numpy as np

from sportlens.core.arrays import Bools, Floats, softmax, unit


@dataclass(frozen=True)
class Head:
    """Linear maps of the features, for C classes and D features.

    An image is known when it passes each of T likeness tests for at least one class, and no
    rival (a description of something that is not a class) outscores the best class.
    """

    weight: Floats  # C x D, calibrated
    bias: Floats  # C
    likeness_weight: Floats  # T x C x D
    likeness_bias: Floats  # T x C, with the threshold taken off: zero or more passes
    rivals: Floats  # R x D, on the scale of `weight`
    unit_length: bool = True  # whether the features are first scaled to length one
    hidden_weight: Floats | None = None  # a layer with ReLU that comes before all the maps
    hidden_bias: Floats | None = None

    def logits(self, features: Floats) -> Floats:
        return self._apply(self.weight, features) + self.bias

    def scores(self, features: Floats) -> Floats:
        return softmax(self.logits(features).astype(np.float64))

    def likeness(self, features: Floats) -> Floats:
        """N x T x C."""
        return self._apply(self.likeness_weight, features) + self.likeness_bias

    def alike(self, features: Floats) -> Bools:
        return np.asarray((self.likeness(features).max(axis=2) >= 0).all(axis=1))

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
        logits, likeness = self.logits(row)[0], self.likeness(row)[0]
        best, tests, nearest = logits.argmax(), np.arange(len(likeness)), likeness.argmax(axis=1)
        others = np.arange(len(logits)) != best
        gaps = [logits[others] - logits[best], likeness[tests, nearest]]
        normals = [self.weight[others] - self.weight[best], self.likeness_weight[tests, nearest]]
        if len(self.rivals):
            rivals = self._apply(self.rivals, row)[0]
            gaps.append(rivals.max(keepdims=True) - logits[best])
            normals.append(self.rivals[[rivals.argmax()]] - self.weight[best])
        lengths = np.linalg.norm(np.concatenate(normals), axis=1).clip(1e-12)
        return float((np.abs(np.concatenate(gaps)) / lengths).min(initial=np.inf))

    def _apply(self, weight: Floats, features: Floats) -> Floats:
        # Not BLAS, whose result for a row depends on the batch, and whose idle threads spin.
        rows = unit(features) if self.unit_length else features
        if self.hidden_weight is not None and self.hidden_bias is not None:
            rows = (np.einsum("hd,nd->nh", self.hidden_weight, rows) + self.hidden_bias).clip(min=0)
        result: Floats = np.einsum("...d,nd->n...", weight, rows)
        return result
