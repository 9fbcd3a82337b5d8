"""How the heads of a model make one score, in a form that compiled code can evaluate.

Each head has a *total*, signed so that more is better. The pooled value never falls as a total rises, so bounds on the
totals give bounds on it. It is in the unit that is quickest to compute, and `needed_value` turns log-odds into that.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import inlined
from recourse_core.models.forest import Forest, Nodes, merged
from recourse_core.models.heads import Heads
from recourse_core.models.links import Link
from recourse_core.models.scorer import CERTAINTY, sigmoid

# One head, and then the rules of `Heads`.
SINGLE = 0
MEAN = 1
LIKELIEST = 2
SHARE = 3
_RULES = {"mean": MEAN, "likeliest": LIKELIEST, "share": SHARE}

HEAD = np.dtype(
    [
        ("sign", np.float64),  # the head gives `sign * total + bias`
        ("bias", np.float64),
        ("gives_probability", np.bool_),  # and that is a probability, as in a random forest, or else log-odds
        ("weight", np.float64),  # in a mean; the other fields are those of its `Link`
        ("sigmoid_before", np.bool_),
        ("scale", np.float64),
        ("shift", np.float64),
        ("first_knot", np.int64),
        ("end_knot", np.int64),
        ("sigmoid_after", np.bool_),
    ],
    align=True,
)


class Pooling(NamedTuple):
    rule: int
    heads: Any
    """`HEAD` records."""
    knots: Floats
    knot_values: Floats

    @classmethod
    def of(cls, scorer: Any) -> "Pooling":
        if not isinstance(scorer, Heads):
            return cls.apart([scorer])
        pooling = cls.apart(scorer.parts)
        heads = pooling.heads
        heads["sign"] = scorer.signs
        links: Sequence[Link] = scorer.links if scorer.rule == "mean" else ()
        if links:
            ends = np.cumsum([0, *(len(link.knots) for link in links)])
            heads["weight"] = scorer.weights
            heads["sigmoid_before"] = [link.before == "sigmoid" for link in links]
            heads["scale"] = [link.scale for link in links]
            heads["shift"] = [link.shift for link in links]
            heads["first_knot"] = ends[:-1]
            heads["end_knot"] = ends[1:]
            heads["sigmoid_after"] = [link.after == "sigmoid" for link in links]
        knots = np.concatenate([pooling.knots, *(link.knots for link in links)])
        values = np.concatenate([pooling.knot_values, *(link.values for link in links)])
        return cls(_RULES[scorer.rule], heads, knots, values)

    @classmethod
    def apart(cls, parts: Sequence[Any]) -> "Pooling":
        """Heads that are not pooled, for `head_logit`. An ensemble's total leaves out its bias; any other's has it."""
        heads = np.zeros(len(parts), dtype=HEAD)
        heads["sign"] = 1
        heads["bias"] = [part.bias if isinstance(part, Forest) else 0 for part in parts]
        heads["gives_probability"] = [isinstance(part, Forest) and part.sums_scores for part in parts]
        return cls(SINGLE, heads, np.empty(0), np.empty(0))

    def needed_value(self, logits: Floats) -> Floats:
        """What `pooled` must reach for the model to give these log-odds."""
        if self.rule != SINGLE:
            return sigmoid(logits) if self.rule == MEAN else logits
        return (sigmoid(logits) if self.heads["gives_probability"][0] else logits) - self.heads["bias"][0]


def parts_of(scorer: Any) -> Sequence[Any]:
    return scorer.parts if isinstance(scorer, Heads) else [scorer]


def can_pool(scorer: Any) -> bool:
    """Whether `Pooling` knows the scorer's links."""
    links = scorer.links if isinstance(scorer, Heads) else ()
    return all({link.before, link.after} <= {"identity", "sigmoid"} for link in links)


def stacked_trees(forests: Sequence[Forest], signs: Floats) -> tuple[Nodes, Any]:
    """All the heads' trees as one ensemble with signed leaves, and the head of each tree."""
    nodes = forests[0].nodes if len(forests) == 1 and signs[0] > 0 else merged(forests, signs.tolist()).nodes
    return nodes, np.repeat(np.arange(len(forests)), [len(forest.nodes.roots) for forest in forests])


@inlined
def head_logit(head: Any, total: float) -> float:
    output = head.sign * total + head.bias
    if not head.gives_probability:
        return output
    probability = min(max(output, CERTAINTY), 1 - CERTAINTY)
    return np.log(probability / (1 - probability))


@inlined
def head_term(pooling: Pooling, at: int, total: float) -> float:
    """What one head brings to the pool. It is the costly part, so a caller may keep those that have not changed."""
    if pooling.rule == SINGLE:
        return total
    head = pooling.heads[at]
    term = head_logit(head, total)
    if pooling.rule != MEAN:
        return term
    term = head.scale * (_sigmoid(term) if head.sigmoid_before else term) + head.shift
    if head.first_knot < head.end_knot:
        term = _interpolated(pooling, head.first_knot, head.end_knot - 1, term)
    return head.weight * (_sigmoid(term) if head.sigmoid_after else term)


@inlined
def pool_terms(pooling: Pooling, terms: Floats) -> float:
    if pooling.rule in (SINGLE, MEAN):
        total = 0.0
        for term in terms:
            total += term
        return total
    favourable = -np.inf
    unfavourable = -np.inf
    for at, term in enumerate(terms):
        others = favourable if pooling.heads[at].sign > 0 else unfavourable
        together = max(others, term) if pooling.rule == LIKELIEST else np.logaddexp(others, term)
        if pooling.heads[at].sign > 0:
            favourable = together
        else:
            unfavourable = together
    return favourable - unfavourable


@inlined
def pooled(pooling: Pooling, totals: Floats, terms: Floats) -> float:
    """The pooled value of the heads' totals. `terms` is room for one number a head."""
    for at, total in enumerate(totals):
        terms[at] = head_term(pooling, at, total)
    return pool_terms(pooling, terms)


@inlined
def _sigmoid(value: float) -> float:
    return 1 / (1 + np.exp(-value))


@inlined
def _interpolated(pooling: Pooling, left: int, right: int, value: float) -> float:
    """`np.interp` between the knots from `left` to `right`, which allocates and so cannot be called here."""
    knots = pooling.knots
    values = pooling.knot_values
    if not knots[left] < value < knots[right]:
        return values[right] if value >= knots[right] else values[left]
    while right - left > 1:
        middle = (left + right) // 2
        if value < knots[middle]:
            right = middle
        else:
            left = middle
    return values[left] + (values[right] - values[left]) / (knots[right] - knots[left]) * (value - knots[left])
