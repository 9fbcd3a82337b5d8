"""Models with several heads: a mean of calibrated folds, or one head for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.forms import Form, merged, rescaled
from recourse_core.models.links import Link
from recourse_core.models.scorer import Surface, logit, sigmoid

# A link's slope is taken over this much to each side, in log-odds, since an isotonic one is a staircase.
SLOPE_SPAN = 1.0


@dataclass(frozen=True)
class Heads:
    """The model's log-odds never fall as a part of sign +1 rises, and never rise as a part of sign -1 does."""

    parts: Sequence[Form]
    rule: Literal["mean", "likeliest", "share"]
    """`mean`: the probability is the weighted mean of the parts' links. `likeliest` and `share`: the parts are the
    inputs of a softmax, and the likeliest of sign +1, or their sum, is set against that of the others."""
    signs: Sequence[int]
    links: Sequence[Link] = ()
    """For a `mean`, a link from each part's log-odds to a probability. None of them ever falls."""
    weights: Sequence[float] = ()
    """For a `mean`. They add up to 1."""
    is_smooth = False

    @property
    def margin(self) -> float:
        return max(part.margin for part in self.parts)

    def combine(self, part_logits: Floats) -> Floats:
        """The model's log-odds, from a column for each part."""
        if self.rule == "mean":
            terms = zip(self.weights, self.links, part_logits.T, strict=True)
            return logit(sum(weight * link(logits) for weight, link, logits in terms))
        is_favourable = np.array(self.signs) > 0
        pooled = np.maximum if self.rule == "likeliest" else np.logaddexp
        with np.errstate(invalid="ignore"):
            favourable = pooled.reduce(part_logits[:, is_favourable], axis=1)
            return favourable - pooled.reduce(part_logits[:, ~is_favourable], axis=1)

    def surrogate(self, threshold_logit: float) -> Form | None:
        """One head that is close to these near the threshold, to search on first. None if they cannot be merged."""
        if self.rule != "mean":
            signs = np.array(self.signs)
            return merged(self.parts, [sign / np.count_nonzero(signs == sign) for sign in signs])
        threshold = sigmoid(np.array([threshold_logit]))
        lines = []
        for part, link in zip(self.parts, self.links, strict=True):
            crossing = link.least_input(threshold)[0]
            if not np.isfinite(crossing):
                return None
            below, above = logit(np.clip(link(crossing + np.array([-SLOPE_SPAN, SLOPE_SPAN])), 0.01, 0.99))
            slope = (above - below) / (2 * SLOPE_SPAN) or 1.0
            lines.append(rescaled(part, slope, threshold_logit, crossing))
        return merged(lines, self.weights)

    def around(self, rows: Rows) -> "HeadsSurface":
        return HeadsSurface(self, [part.around(rows) for part in self.parts])


@dataclass(frozen=True)
class HeadsSurface:
    heads: Heads
    surfaces: Sequence[Surface]

    def each_logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        """A column for each part."""
        return np.column_stack([surface.logits(indices, columns, points) for surface in self.surfaces])

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        return self.heads.combine(self.each_logits(indices, columns, points))
