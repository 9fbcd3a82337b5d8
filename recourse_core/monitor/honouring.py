"""What it would take to honour the advice that a candidate model refuses."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.model import Model
from recourse_core.search.task import Problem

# Enough training rows to give a share of them to within a point.
MOST_ROWS = 20_000
# A threshold that a person would type, and that is nobody's own score.
THRESHOLD_DIGITS = 4


def honouring(problem: Problem, model: Model, lost_scores: Floats, may_lose: int | None) -> dict[str, Any]:
    """Either accept these people as exceptions, or move the threshold, which lets others in as well.

    Args:
        problem: The candidate's, for its training rows.
        model: The candidate, at the threshold that the advice is judged by.
        lost_scores: Its scores for the advice that is lost, to the model or to a policy rule.
        may_lose: How many people the promise allows to lose their advice. None without a promise.
    """
    acceptance = model.acceptance
    rows = np.unique(np.linspace(0, len(problem.train) - 1, MOST_ROWS).astype(int))
    scores = model.scores(problem.train.take(rows).frame())
    # No threshold helps a row without a score, or one that only a policy rule refuses. NumPy sorts NaN last.
    lost_scores = np.where(acceptance.refuses(lost_scores), lost_scores, np.nan)
    nearest_first = lost_scores[np.argsort(-acceptance.sign * lost_scores)]

    def option(people: int) -> dict[str, Any]:
        found: dict[str, Any] = {"exceptions": people, "threshold": None, "more_accepted": None, "unfavourable": None}
        if not people or math.isnan(nearest_first[people - 1]):
            return found
        moved = replace(acceptance, threshold=_just_accepting(nearest_first[people - 1], acceptance))
        is_let_in = moved.accepts(scores) & ~acceptance.accepts(scores)
        found |= {"threshold": moved.threshold, "more_accepted": float(is_let_in.mean())}
        if problem.labels is not None and is_let_in.any():
            found["unfavourable"] = float(1 - problem.labels[rows][is_let_in].mean())
        return found

    return {
        "everyone": option(len(lost_scores)),
        "promise": None if may_lose is None else option(max(len(lost_scores) - may_lose, 0)),
        "threshold": acceptance.threshold,
        "accepted": float(acceptance.accepts(scores).mean()),
    }


def _just_accepting(score: float, acceptance: Acceptance) -> float:
    rounding = ROUND_FLOOR if acceptance.sign > 0 else ROUND_CEILING
    return float(Context(THRESHOLD_DIGITS, rounding).create_decimal_from_float(float(score)))
