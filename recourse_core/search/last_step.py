"""The last step that all advice goes through: a solver's proposal becomes an allowed point, with a cost and a score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.search.proofs import is_approximate, is_at_threshold
from recourse_core.search.task import Proposal, SearchTask


@dataclass(frozen=True)
class Candidates:
    """One allowed point for each person. Where `found` is false it is their own."""

    points: Floats
    found: Bools
    proved: Bools
    costs: Floats
    logits: Floats

    def take(self, picks: Ints | Bools) -> "Candidates":
        return Candidates(*(array[picks] for array in vars(self).values()))

    def put(self, indices: Ints, other: "Candidates") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[indices] = theirs

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def settle(task: SearchTask, proposal: Proposal, indices: Ints | None = None) -> Candidates:
    """The proposal snapped to allowed values, checked against every rule, and scored by the task's model.

    `indices` is the owner of each proposed point, where that is not one point for everyone.
    """
    indices = task.everyone if indices is None else indices
    row_bounds = task.row_bounds
    factual = row_bounds.factual[indices]
    proposed = np.where(proposal.found[:, None], proposal.points, factual)
    points = _storable(task, indices, row_bounds.snap(indices, proposed))
    costs = row_bounds.cost(indices, points)
    found = proposal.found & np.isfinite(costs)
    points[~found] = factual[~found]

    logits, keeps_rules = task.logits(indices, points)
    short = np.flatnonzero(found & ~task.reaches(indices, logits))
    if len(short):
        # A point that the real model accepts stands, whatever an approximation of it says.
        disputed = short[(is_approximate(task) & is_at_threshold(task))[indices[short]]]
        scores = real_scores(task, indices[disputed], points[disputed]) if len(disputed) else np.empty(0)
        logits[disputed] = task.problem.model.acceptance.logits(scores)
    found &= keeps_rules & task.reaches(indices, logits)
    points[~found] = factual[~found]
    proved = proposal.proved & (found == proposal.found)
    return Candidates(points, found, proved, np.where(found, costs, np.nan), logits)


def _storable(task: SearchTask, indices: Ints, points: Floats) -> Floats:
    """The points as the table's types will hold them: whole codes, and single precision where a column has it."""
    row_bounds = task.row_bounds
    cost_table = task.action_set.cost_table
    np.rint(points, out=points, where=cost_table.levels > 0)
    for column in row_bounds.singles:
        exact = points[:, column]
        single = exact.astype(np.float32)
        if not cost_table.step[column]:
            # Rounding must not shorten the move, which could lose acceptance, nor carry it past a limit.
            factual = row_bounds.factual[indices, column].astype(np.float32)
            further = np.nextafter(single, np.where(exact > factual, np.inf, -np.inf).astype(np.float32))
            single = np.where(np.abs(single.astype(float) - factual) < np.abs(exact - factual), further, single)
            is_outside = (single > row_bounds.high[indices, column]) | (single < row_bounds.low[indices, column])
            single = np.where(is_outside, np.nextafter(single, factual), single)
        points[:, column] = single
    return points


def real_scores(task: SearchTask, indices: Ints, points: Floats) -> Floats:
    """The user's own model on the final rows, in raw values."""
    return task.problem.model.advice_scores(task.row_bounds.frame(indices, points))
