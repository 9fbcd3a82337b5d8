"""The last step that all advice goes through. Methods only propose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.models.scorer import logit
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

    def put(self, who: Ints, other: "Candidates") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[who] = theirs

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def settle(task: SearchTask, proposal: Proposal, who: Ints | None = None) -> Candidates:
    """The proposal snapped to allowed values, checked against every rule, and scored by the task's model.

    `who` is the owner of each proposed point, where that is not one point for everyone.
    """
    who, moves = task.everyone if who is None else who, task.moves
    own = moves.own[who]
    points = _storable(task, who, moves.snap(who, np.where(proposal.found[:, None], proposal.points, own)))
    costs = moves.cost(who, points)
    found = proposal.found & np.isfinite(costs)
    points[~found] = own[~found]
    logits, keeps = task.logits(who, points)
    # A point that the real model accepts stands, whatever an approximation of it says.
    disputed = np.flatnonzero(found & ~task.reaches(who, logits))
    if len(disputed) and len(disputed := disputed[(task.is_approximate & task.is_at_threshold)[who[disputed]]]):
        logits[disputed] = logit(real_scores(task, who[disputed], points[disputed]))
    found &= keeps & task.reaches(who, logits)
    points[~found] = own[~found]
    return Candidates(
        points, found, proposal.proved & (found == proposal.found), np.where(found, costs, np.nan), logits
    )


def _storable(task: SearchTask, who: Ints, points: Floats) -> Floats:
    """The points as the table's types will hold them: whole codes, and single precision where a column has it."""
    moves, prices = task.moves, task.space.prices
    np.rint(points, out=points, where=prices.levels > 0)
    for at in moves.singles:
        exact, own = points[:, at], moves.own[who, at].astype(np.float32)
        single = exact.astype(np.float32)
        if not prices.step[at]:
            further = np.nextafter(single, np.where(exact > own, np.inf, -np.inf).astype(np.float32))
            single = np.where(np.abs(single.astype(float) - own) < np.abs(exact - own), further, single)
            is_outside = (single > moves.high[who, at]) | (single < moves.low[who, at])
            single = np.where(is_outside, np.nextafter(single, own), single)
        points[:, at] = single
    return points


def real_scores(task: SearchTask, who: Ints, points: Floats) -> Floats:
    """The user's own model on the final rows, in raw values."""
    return task.problem.model.advice_scores(task.moves.frame(who, points))
