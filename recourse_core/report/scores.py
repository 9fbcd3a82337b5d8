"""A model's scores in words. No score is rounded across the threshold."""

from collections.abc import Mapping
from typing import Any

from recourse_core.models.acceptance import Acceptance
from recourse_core.report.words import amount

# Enough for a threshold that someone typed, and few enough to read one that was tuned.
THRESHOLD_DIGITS = 6
# A probability this near 0 or 1 is told only by its side, since its digits would say nothing to a reader.
TAIL = 0.001


def acceptance_of(about: Mapping[str, Any]) -> Acceptance:
    """What a run's scores mean. Runs of 0.2.0 recorded only a threshold, for a probability."""
    return Acceptance(**about["acceptance"]) if "acceptance" in about else Acceptance(about["threshold"])


def score_text(score: float, acceptance: Acceptance) -> str:
    """A score in the model's own unit, with as many digits as it takes to stay on its side of the threshold."""
    if not acceptance.is_amount and score < TAIL <= acceptance.threshold:
        return "under 0.1%"
    if not acceptance.is_amount and score > 1 - TAIL >= acceptance.threshold:
        return "over 99.9%"
    sign = acceptance.sign
    is_accepted = sign * score >= sign * acceptance.threshold
    threshold = _rounded(acceptance.threshold, acceptance, THRESHOLD_DIGITS)
    fewest_digits = 4 if acceptance.is_amount else 3 if score > 0.99 else 2
    for digits in range(fewest_digits, THRESHOLD_DIGITS + 3):
        shown = _rounded(score, acceptance, digits)
        if (sign * shown >= sign * threshold) == is_accepted:
            return _with_unit(shown, acceptance)
    # As for a tied vote of a forest, which its `predict` refuses.
    return f"{_with_unit(shown, acceptance)} ({'at' if is_accepted else 'just short of'} the cut-off)"


def threshold_text(acceptance: Acceptance) -> str:
    """Such as "62.5% or more", with the digits that `score_text` keeps scores apart from."""
    shown = _with_unit(_rounded(acceptance.threshold, acceptance, THRESHOLD_DIGITS), acceptance)
    return f"{shown} or {'more' if acceptance.sign > 0 else 'less'}"


def _rounded(score: float, acceptance: Acceptance, digits: int) -> float:
    """The number that is shown: to this many significant digits, but never coarser than a whole number."""
    value = score if acceptance.is_amount else 100 * score
    whole_digits = len(f"{abs(value):.0f}")
    return float(f"{value:.{max(digits, whole_digits)}g}")


def _with_unit(shown: float, acceptance: Acceptance) -> str:
    return amount(shown) + ("" if acceptance.is_amount else "%")
