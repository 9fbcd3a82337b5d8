"""Trying a model on rows of `train`, to find what its outputs mean and whom it accepts."""

from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.job import Accept
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Cutoff
from recourse_core.models.calls import Caller
from recourse_core.models.decision import USUAL_THRESHOLD, Decision, own_decision
from recourse_core.models.labels import check_direction, favourable_outputs
from recourse_core.models.sample import Today
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN

# The share of an amount that sums in single precision may lose: about ten roundings of 1.2e-7 each.
SINGLE_PRECISION_ERROR = 1e-6


@dataclass(frozen=True)
class Tryout:
    """What the sample showed of a model. The fields are explained on `Model`."""

    caller: Caller
    decision: Decision | None
    acceptance: Acceptance
    margin: float
    scores: Floats
    classes: int
    """How many probabilities it gives for a row. 0 for a model that gives an amount."""


def try_out(caller: Caller) -> Tryout:
    """Raises InputError for a model that cannot score the sample, or whose outputs do not fit the job."""
    accept = caller.sample.accept
    return _try_classifier(caller) if accept is None else _try_amounts(caller, accept)


def _try_classifier(caller: Caller) -> Tryout:
    adapter = caller.adapter
    sample = caller.sample
    probabilities = caller.checked_probabilities(sample.rows)
    outputs = favourable_outputs(adapter, sample, probabilities, caller.checked_probabilities, caller.role)
    is_scored = np.isfinite(probabilities).all(axis=1)
    known = probabilities[is_scored]
    classes = known.shape[1]
    scores = np.full(len(probabilities), np.nan)
    if sample.threshold is not None or (classes == 2 and adapter.cutoff is None):
        decision = Decision(outputs, sample.threshold or USUAL_THRESHOLD)
        scores[is_scored] = decision.plain_scores(known)
    else:
        is_accepted = caller.checked_decisions(outputs, sample.rows.source[is_scored], known)
        decision = own_decision(outputs, adapter.cutoff or Cutoff(), known, is_accepted)
        scores[is_scored] = decision.scores(known, lambda rows: is_accepted[rows])
    # Multiples of 1/1024, such as a few trees' votes, are exact in any precision, so that rounding costs nothing.
    is_exact = bool((known[:, -1] * 1024 % 1 == 0).all())
    margin = SINGLE_PRECISION_MARGIN if _is_single(caller, known[:, -1]) and not is_exact else 0.0
    caller = _remembering(caller, Today(adapter.classes, outputs))
    return Tryout(caller, decision, Acceptance(decision.threshold), margin, scores, classes)


def _try_amounts(caller: Caller, accept: Accept) -> Tryout:
    scores = caller.checked_amounts(caller.sample.rows)
    known = scores[np.isfinite(scores)]
    today = caller.sample.today
    spread = _spread(known, caller.role) if today is None else today.spread
    acceptance = Acceptance.of(accept, spread)
    if caller.role != "refit":
        check_direction(acceptance, scores, caller.sample, caller.role)
    margin = 0.0
    # Whole points are exact in any precision, and advice that scores the very threshold is accepted.
    if _is_single(caller, known) and (known != np.rint(known)).any():
        margin = max(SINGLE_PRECISION_MARGIN, SINGLE_PRECISION_ERROR * abs(acceptance.threshold) / spread)
    return Tryout(_remembering(caller, Today(spread=spread)), None, acceptance, margin, scores, classes=0)


def _spread(amounts: Floats, role: str) -> float:
    """Their standard deviation, so that the log-odds of an amount vary about as much as a classifier's do.

    It is rounded, so that machines that differ in the last digits of a score still agree on it.
    """
    if amounts.min() == amounts.max():
        raise InputError(f"{role}: it gives the same amount, {amounts[0]:g}, for every row of `train` that was tried")
    return float(f"{amounts.std():.2g}")


def _is_single(caller: Caller, values: Floats) -> bool:
    """Whether the model computes in single precision."""
    return caller.adapter.is_single or bool((values.astype(np.float32) == values).all())


def _remembering(caller: Caller, today: Today) -> Caller:
    """The first model that is tried on a sample is today's. Later ones are read in its terms."""
    return caller if caller.sample.today else replace(caller, sample=replace(caller.sample, today=today))
