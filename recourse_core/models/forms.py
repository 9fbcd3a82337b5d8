"""The three forms that a converted head takes, and what can be done to any of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.models import additive, forest
from recourse_core.models.additive import Additive
from recourse_core.models.curved_network import CurvedNetwork
from recourse_core.models.forest import Forest
from recourse_core.models.network import Network
from recourse_core.models.scorer import sigmoid

Form = Additive | Forest | Network


def is_linear(scorer: Any) -> bool:
    return isinstance(scorer, Network) and scorer.is_linear


def is_additive(scorer: Any) -> bool:
    """Whether each column adds its own gain to the log-odds, as in a scorecard or a linear model."""
    return isinstance(scorer, Additive) or is_linear(scorer)


def is_scorecard(scorer: Any) -> bool:
    """Whether it is additive, with a constant gain for each bin of every number."""
    return isinstance(scorer, Additive) and not np.nan_to_num(scorer.gains.coefficients[:, 1:]).any()


def is_storable(scorer: Any) -> bool:
    """Whether a scorer is only arrays, with none of the user's objects."""
    parts = getattr(scorer, "parts", [scorer])
    return all(isinstance(part, Form | CurvedNetwork) for part in parts)


def rescaled(head: Form, slope: float, new: float, old: float = 0.0) -> Form:
    """The head whose log-odds are `new` where this one's are `old`, and move `slope` times as fast there."""
    if slope == 1 and new == old:
        return head
    if isinstance(head, Forest) and head.sums_scores:
        # Its leaves add up to a probability, so the line is drawn between probabilities.
        old_score, new_score = sigmoid(np.array([old, new]))
        # The steepest line that keeps every total between 0 and 1.
        scale = np.sign(slope) * min(new_score, 1 - new_score) / max(old_score, 1 - old_score)
        return head.rescaled(scale, new_score - scale * old_score)
    return head.rescaled(slope, new - slope * old)


def merged(heads: Sequence[Any], weights: Sequence[float]) -> Form | None:
    """One head that is the weighted sum of these. None unless they are all trees, all additive or all linear."""
    if all(isinstance(head, Forest) and head.sums_scores == heads[0].sums_scores for head in heads):
        return forest.merged(heads, weights)
    if all(isinstance(head, Additive) for head in heads):
        return additive.merged(heads, weights)
    if all(map(is_linear, heads)):
        table = sum(weight * head.table for head, weight in zip(heads, weights, strict=True))
        bias = sum(weight * head.bias for head, weight in zip(heads, weights, strict=True))
        return replace(heads[0], table=table, bias=bias)
    return None
