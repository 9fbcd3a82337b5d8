"""Joining a model's converted heads and their links into one scorer, whose log-odds rise towards acceptance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from recourse_core.arrays import Floats
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Part
from recourse_core.models.decision import Decision
from recourse_core.models.doubles import last_where
from recourse_core.models.features import CannotConvert
from recourse_core.models.forest import Forest
from recourse_core.models.forms import is_storable, merged, rescaled
from recourse_core.models.heads import Heads
from recourse_core.models.links import FURTHEST, Link
from recourse_core.models.scorer import Scorer, sigmoid

# Half the span over which a smooth link's slope is measured: small beside a total, and large beside its rounding.
SLOPE_SPAN = 1e-4


@dataclass(frozen=True)
class Joined:
    scorer: Scorer
    gives_scores: bool
    """As in `Conversion`."""
    heads: Sequence[Any]
    """The heads as the model has them."""
    scores: Callable[[Floats], Floats]
    """The model's scores, from a column of totals for each of `heads`."""
    doubt: str | None = None


def joined(
    parts: Sequence[Part], heads: Sequence[Sequence[Any]], decision: Decision | None, acceptance: Acceptance
) -> Joined:
    """`heads` has each part's heads, on the table's own columns. `decision` is None for a model that gives amounts."""
    if any(len(own) > 1 for own in heads):
        if decision is None or len(parts) > 1:
            raise CannotConvert("it combines several models that each have several outputs")
        return _of_classes(heads[0], decision)
    # A link gives the probability of the second class, or an amount.
    is_first_class = decision is not None and decision.outputs == (0,)
    if len(parts) == 1:
        return _of_one(heads[0][0], parts[0].link, is_first_class, acceptance)
    if decision is None:
        raise CannotConvert("it is a mean of several models' amounts")
    return _of_mean(parts, [own[0] for own in heads], is_first_class)


def _of_one(head: Any, link: Link, is_first_class: bool, acceptance: Acceptance) -> Joined:
    def scores(totals: Floats) -> Floats:
        return 1 - link(totals) if is_first_class else link(totals)

    def scores_of_table(totals: Floats) -> Floats:
        return scores(totals[:, 0])

    sign = -1 if is_first_class else acceptance.sign
    is_probability_sum = isinstance(head, Forest) and head.sums_scores
    if acceptance.is_amount and link.is_line_before("identity"):
        line = rescaled(head, sign * link.scale / acceptance.spread, float(acceptance.logits(link.shift)))
        return Joined(line, True, [head], scores_of_table)
    is_plain = link.scale == 1 and link.shift == 0
    if not acceptance.is_amount and link.is_line_before("sigmoid") and (is_plain or not is_probability_sum):
        return Joined(rescaled(head, sign * link.scale, sign * link.shift), True, [head], scores_of_table)

    # Any other link only moves the threshold: the head is shifted, to reach it just where the model does.
    direction = sign if link.is_rising else -sign
    far = np.array(FURTHEST)
    if acceptance.accepts(scores(-direction * far)) or not acceptance.accepts(scores(direction * far)):
        raise CannotConvert("its last step gives every row a score on the same side of the threshold")
    last_refused = last_where(lambda totals: acceptance.refuses(scores(direction * totals)), -far, far)
    crossing = direction * float(np.nextafter(last_refused, np.inf))
    slope = float(direction)
    if not len(link.knots):
        # A table is a staircase, with no slope to match. There the head keeps its own scale.
        before, after = acceptance.logits(scores(crossing + np.array([-SLOPE_SPAN, SLOPE_SPAN])))
        slope = (after - before) / (2 * SLOPE_SPAN)
    return Joined(rescaled(head, slope, acceptance.threshold_logit, crossing), False, [head], scores_of_table)


def _of_mean(parts: Sequence[Part], heads: Sequence[Any], is_first_class: bool) -> Joined:
    if not all(map(is_storable, heads)) or len({isinstance(head, Forest) for head in heads}) > 1:
        raise CannotConvert("it is a mean of models of different kinds")
    weights = tuple(part.weight for part in parts)
    rising_heads = []
    rising_links = []
    for head, part in zip(heads, parts, strict=True):
        link = part.link.complement() if is_first_class else part.link
        rising_heads.append(head if link.is_rising else rescaled(head, -1, 0))
        rising_links.append(link if link.is_rising else link.mirrored())

    def scores(totals: Floats) -> Floats:
        mean = np.dot(weights, [part.link(own) for part, own in zip(parts, totals.T, strict=True)])
        return 1 - mean if is_first_class else mean

    scorer = Heads(tuple(rising_heads), "mean", (1,) * len(heads), tuple(rising_links), weights)
    return Joined(scorer, True, heads, scores)


def _of_classes(heads: Sequence[Any], decision: Decision) -> Joined:
    """A head for each class: the inputs of a softmax, or in a random forest the probabilities themselves."""
    are_probabilities = isinstance(heads[0], Forest) and heads[0].sums_scores

    def scores(totals: Floats) -> Floats:
        return decision.plain_scores(sigmoid(totals) if are_probabilities else softmax(totals, axis=1))

    signs = tuple(1 if at in decision.outputs else -1 for at in range(len(heads)))
    scorer = Heads(tuple(heads), "likeliest" if decision.by_likeliest_class else "share", signs)
    whole = Joined(scorer, True, heads, scores)
    if not are_probabilities:
        return whole
    if decision.by_likeliest_class:
        return replace(whole, gives_scores=False, doubt="a forest's votes for two classes can tie")
    favourable = merged([heads[at] for at in decision.outputs], [1.0] * len(decision.outputs))
    assert favourable is not None
    return replace(whole, scorer=favourable)
