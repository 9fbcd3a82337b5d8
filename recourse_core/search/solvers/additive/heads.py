"""Models with several linear heads, in a form that the additive solver can search.

Each head becomes a variable that follows the columns linearly, costs nothing, and has a gain that rises with it:

- In a mean of calibrated folds, the variable is the input of a fold's calibrator. Its gain is that fold's share of the
  probability.
- A class is the likeliest if it leads every rival. The variable is its lead over one rival, and the gain is that lead
  while it is negative. The gains reach 0 together exactly when it leads them all.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.models.forms import is_linear
from recourse_core.models.heads import Heads, HeadsSurface
from recourse_core.models.links import Link
from recourse_core.models.piecewise import CONCAVE, CONVEX, FLAT, Piecewise, Stretches
from recourse_core.models.scorer import Scorer, sigmoid
from recourse_core.search.task import SearchTask

# The sigmoid's Taylor series converges within pi, so on pieces this wide these many terms are right to about 1e-11.
_PIECE_WIDTH = 0.25
_TERMS = 8
# Beyond this it is within 1e-13 of 0 or 1.
_SIGMOID_REACH = 30.0


class HeadVariables(NamedTuple):
    mixing: Floats
    """A row for each variable: how far it moves for one unit of each head's log-odds."""
    factual: Floats
    """A row for each person."""
    gains: list[tuple[Piecewise, Stretches]]
    needs: Floats
    """The gain that each person lacks."""


def has_linear_heads(scorer: Scorer) -> bool:
    """Whether `head_variables` can express it."""
    if not isinstance(scorer, Heads) or not all(map(is_linear, scorer.parts)):
        return False
    return scorer.rule == "likeliest" or (scorer.rule == "mean" and all(map(_is_known, scorer.links)))


def _is_known(link: Link) -> bool:
    return link.before == "identity" and link.after == ("identity" if len(link.knots) else "sigmoid")


def head_variables(task: SearchTask) -> list[HeadVariables]:
    """One set for each way to be accepted: several favourable classes are so many searches."""
    heads = task.scorer
    assert isinstance(heads, Heads) and isinstance(task.surface, HeadsSurface)
    logits = task.surface.each_logits(task.people, np.empty(0, dtype=np.int64), np.empty((len(task), 0)))
    if heads.rule == "mean":
        mixing = np.diag([link.scale for link in heads.links])
        factual = logits @ mixing + [link.shift for link in heads.links]
        gains = [_calibrator(link, weight) for link, weight in zip(heads.links, heads.weights, strict=True)]
        own_gain = sum(gain(values) for (gain, _), values in zip(gains, factual.T, strict=True))
        return [HeadVariables(mixing, factual, gains, sigmoid(task.targets) - own_gain)]

    is_favourable = np.array(heads.signs) > 0
    classes = np.eye(len(is_favourable))
    shortfall = Piecewise(np.array([0.0, np.inf]), np.zeros(2), np.array([[0.0, 1.0], [0.0, 0.0]]))
    ways = []
    for favourable in np.flatnonzero(is_favourable):
        leads = logits[:, [favourable]] - logits[:, ~is_favourable] - task.targets[:, None]
        gains = [(shortfall, shortfall.stretches())] * leads.shape[1]
        mixing = classes[favourable] - classes[~is_favourable]
        ways.append(HeadVariables(mixing, leads, gains, -np.minimum(leads, 0).sum(axis=1)))
    return ways


def _calibrator(link: Link, weight: float) -> tuple[Piecewise, Stretches]:
    """What a link does after its line, times `weight`."""
    if len(link.knots):
        slopes = np.diff(link.values) / np.diff(link.knots)
        coefficients = np.column_stack([np.append(link.values[0], link.values), [0.0, *slopes, 0.0]])
        gain = Piecewise(np.append(link.knots, np.inf), np.append(link.knots[0], link.knots), weight * coefficients)
        return gain, gain.stretches()

    ends = np.arange(-_SIGMOID_REACH, _SIGMOID_REACH + _PIECE_WIDTH, _PIECE_WIDTH)
    centres = np.append(ends, ends[-1] + _PIECE_WIDTH) - _PIECE_WIDTH / 2
    # Each Taylor coefficient follows from the earlier ones, since s' = s - s * s.
    terms = [sigmoid(centres)]
    for power in range(1, _TERMS):
        terms.append((terms[-1] - sum(a * b for a, b in zip(terms, terms[::-1], strict=True))) / power)
    coefficients = weight * np.column_stack(terms)
    coefficients[[0, -1], 1:] = 0
    stretches = Stretches(np.array([ends[0], 0.0, ends[-1], np.inf]), np.array([FLAT, CONVEX, CONCAVE, FLAT]))
    return Piecewise(np.append(ends, np.inf), centres, coefficients), stretches
