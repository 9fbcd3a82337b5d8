"""The bounds of Theorems 12 and 13 (Algorithm 1), and Algorithm 4.

They are reconstructed from the paper's appendix. Its Deltas need the true likelihood ratio, and are taken as 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.errors import InputError
from recourse_core.models.scorer import logits_of, sigmoid
from recourse_core.papers.robust_recourse.weighted import (
    RatioBounds,
    least_coverage,
    most_coverage,
    nonconformity,
    running,
)
from recourse_core.promise.frontier import Frontier
from recourse_core.promise.refits import MIN_ROWS
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem, SearchTask

# The log-odds above a person's target at which Algorithm 4 asks the base search for candidates.
MARGINS = np.array([0, 0.1, 0.25, 0.5, 0.8, 1.2, 1.7, 2.3, 3, 4])


@dataclass(frozen=True)
class Reading:
    """What the appendix leaves open."""

    bins: int = 10
    epsilon: float = 1.0
    """From 0, the paper's epsilon_0, to 1, its epsilon_max."""
    is_local: bool = True
    """Whether only calibration scores within tau of the advice's own count."""


LITERAL = Reading(bins=20, epsilon=0.0, is_local=False)
# PiRR needs a figure that falls as the advice's score rises, which only a local reading gives.
LOCAL = Reading()


@dataclass(frozen=True)
class Calibration:
    """Nonconformity scores, and the shift that they are to cover."""

    train: Floats
    held_out: Floats
    threshold: float
    tau: float
    reading: Reading

    def levels(self, scores: Floats) -> tuple[Floats, Floats]:
        """1 - alpha_1 = F(k_1) and 1 - alpha_2 = E(k_2), for advice with these scores under today's model."""
        ratios = RatioBounds.of(self.train, self.tau, self.reading.bins, self.reading.epsilon)
        ranked = np.sort(self.held_out)
        own = 1 - scores
        (lower, upper) = map(running, ratios.at(ranked))
        own_upper = ratios.at(own)[1]
        reach = self.tau if self.reading.is_local else np.inf
        first = np.searchsorted(ranked, own - reach)
        end = np.searchsorted(ranked, own + reach, side="right")
        k1 = np.clip(np.searchsorted(ranked, 1 - self.threshold, side="right"), first, end)
        k2 = np.clip(np.searchsorted(ranked, 1 - self.threshold + self.tau) + 1, first, end)
        return (
            least_coverage(lower[k1] - lower[first], upper[end] - upper[k1], own_upper),
            most_coverage(upper[k2] - upper[first], lower[end] - lower[k2], own_upper),
        )

    def bounds(self, theorem: Literal[12, 13], scores: Floats) -> Floats:
        """Algorithm 1. Theorem 12's figure means nothing where `is_within_12` is false."""
        least, most = self.levels(scores)
        return 1 - (least if theorem == 12 else least / most)

    def is_within_12(self, scores: Floats) -> Bools:
        return (2 * self.threshold - self.tau > 1) | (scores > 1 - self.threshold + self.tau)


@dataclass(frozen=True)
class TheoremBound:
    """One of the theorems as a bound for PiRR."""

    theorem: Literal[12, 13]
    calibration: Calibration
    target: float
    margin: float = 0.0
    floor = -np.inf

    @property
    def covers(self) -> str:
        return (
            f"models whose score is within {self.calibration.tau:g} of today's, by a reconstruction of Theorem "
            f"{self.theorem} that is an estimate and no guarantee"
        )

    def at(self, logits: Floats) -> Floats:
        """NaN outside the theorem."""
        scores = sigmoid(logits - self.margin)
        is_within = self.calibration.is_within_12(scores) | (self.theorem == 13)
        return np.where(is_within, self.calibration.bounds(self.theorem, scores), np.nan)

    def passes(self, frontier: Frontier) -> Bools:
        return self.at(frontier.candidates.logits) <= self.target

    def chances(self, frontier: Frontier, chosen: Ints, is_met: Bools) -> Floats:
        return self.at(frontier.candidates.logits[chosen])


def theorem_12(problem: Problem, reading: Reading = LOCAL) -> TheoremBound:
    return _for_job(12, problem, reading)


def theorem_13(problem: Problem, reading: Reading = LOCAL) -> TheoremBound:
    return _for_job(13, problem, reading)


def _for_job(theorem: Literal[12, 13], problem: Problem, reading: Reading) -> TheoremBound:
    """A job has no calibration table, so a random half of `train` estimates the ratio and the other calibrates."""
    settings = problem.settings
    assert settings.tau is not None and settings.invalidation is not None
    if problem.labels is None:
        raise InputError(f"`bound: theorem-{theorem}` calibrates on outcomes, so it needs a `target`")
    scores = nonconformity(sigmoid(logits_of(problem.model.scorer, problem.train)), problem.labels)
    scores = np.random.default_rng(settings.seed).permutation(scores[np.isfinite(scores)])
    if len(scores) < MIN_ROWS:
        raise InputError(f"`bound: theorem-{theorem}` takes at least {MIN_ROWS} rows of `train` that can be scored")
    calibration = Calibration(scores[::2], scores[1::2], settings.threshold, settings.tau, reading)
    return TheoremBound(theorem, calibration, settings.invalidation, settings.margin)


def lambda_menu(
    method: Solver, task: SearchTask, bound: TheoremBound, weights: Sequence[float]
) -> list[tuple[Candidates, Floats]]:
    """Algorithm 4: for each lambda, the valid advice with the least -log h + lambda x cost, and its bound.

    Equation 9 is solved over the base search's answers at rising margins, so that any method can serve.
    """
    tiled = task.take(np.repeat(task.everyone, len(MARGINS)))
    tiled = tiled.aiming(tiled.targets + np.tile(MARGINS, len(task)))
    found = settle(tiled, method.solve(tiled))
    menu = []
    for weight in weights:
        losses = np.where(found.found, np.logaddexp(0, -found.logits) + weight * found.costs, np.inf)
        advice = found.take(task.everyone * len(MARGINS) + losses.reshape(-1, len(MARGINS)).argmin(axis=1))
        menu.append((advice, np.where(advice.found, bound.at(advice.logits), np.nan)))
    return menu
