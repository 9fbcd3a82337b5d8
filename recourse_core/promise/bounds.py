"""Bounds on the chance that the next model refuses a candidate."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.errors import InputError
from recourse_core.promise.fragile import BANDS
from recourse_core.promise.frontier import Frontier
from recourse_core.promise.safety import RefitEnsemble
from recourse_core.search.task import TIE, Problem

# Of the limit that is stated for fragile advice under given models. It is the customary level.
CONFIDENCE = 0.95


class Bound(Protocol):
    """Says which of a person's candidates are safe enough. Advice is the cheapest that passes every bound.

    A bound may be called from several threads at once, so it keeps no state between calls.
    """

    @property
    def covers(self) -> str:
        """The model updates that it speaks of, in words."""

    @property
    def floor(self) -> float:
        """The log-odds under today's model that it needs, so that a candidate is sought there. With -inf, candidates
        are sought at ever higher scores."""

    def passes(self, frontier: Frontier) -> Bools:
        """Which of the frontier's candidates meet it."""

    def chances(self, frontier: Frontier, chosen: Ints, is_met: Bools) -> Floats:
        """For each person's chosen candidate, the chance of refusal that it stands for; NaN where it gives none."""


def own_bound(given: Any, problem: Problem) -> Bound:
    """A user's bound, from the bound itself, or from a class or function that makes it of the problem."""
    is_maker = isinstance(given, type) or (callable(given) and not hasattr(given, "passes"))
    bound = given(problem) if is_maker else given
    if lacking := [name for name in ("covers", "floor", "passes", "chances") if not hasattr(bound, name)]:
        raise InputError(f"bound: a {type(bound).__name__} is no bound, since it has no `{lacking[0]}`")
    return bound


@dataclass(frozen=True)
class Replayed:
    """Advice is as safe as the replays of one source needed it to be."""

    covers: str
    column: int
    """The source's column in a frontier's safeties."""
    needed: float
    target: float
    fragile_chances: Floats
    """For each of the bands that `BANDS` separates, the share of fragile advice that the replays lost."""
    is_kept: bool = True
    """False where no safety kept the target in the replays. Nothing passes then, however safe it looks."""
    credit: float = 1.0
    """How much of its safety counts when fragile advice is weighed against its cost."""
    floor = -np.inf

    def progress(self, frontier: Frontier) -> Floats:
        """0 where the next model is as likely to refuse a candidate as not, and 1 at the needed safety."""
        return self.credit * frontier.safeties[:, self.column] / self.needed

    def passes(self, frontier: Frontier) -> Bools:
        return (self.progress(frontier) >= 1) & self.is_kept

    def chances(self, frontier: Frontier, chosen: Ints, is_met: Bools) -> Floats:
        bands = np.searchsorted(BANDS, self.progress(frontier)[chosen], side="right")
        return np.where(is_met, self.target, np.maximum(self.fragile_chances[bands], self.target))


@dataclass(frozen=True)
class Conformal:
    """Split conformal prediction over given models.

    Each of K models accepts all of a person's candidates from some point on, and the person needs the r-th earliest of
    those points, r = ceil((1 - target)(K + 1)). A next model exchangeable with them needs a later one with a chance of
    at most (K + 1 - r) / (K + 1). With too few models for that, advice must suit them all, and there is no probability.
    """

    what: str
    models: RefitEnsemble
    target: float
    margin: float
    """Extra log-odds."""
    floor = -np.inf

    @property
    def count(self) -> int:
        return len(self.models.members)

    @property
    def spare(self) -> int:
        """K + 1 - r. Advice may be refused by one model fewer than this."""
        return math.floor(self.target * (self.count + 1) + 1e-9)

    @property
    def covers(self) -> str:
        if self.spare:
            return f"a model like the {self.count} {self.what}"
        return f"acceptance by all {self.count} {self.what}, too few for a probability"

    def _refuses(self, frontier: Frontier, picks: Ints) -> Bools:
        surface = self.models.around(frontier.task)
        return surface.margins(frontier.indices[picks], frontier.candidates.points[picks]) < self.margin - TIE

    def passes(self, frontier: Frontier) -> Bools:
        # For each person and model, find the place from which that model accepts all their candidates.
        places = np.arange(len(frontier.indices))
        picks, models = np.nonzero(self._refuses(frontier, places))
        needs = np.zeros((len(frontier.task), self.count), dtype=np.int64)
        np.maximum.at(needs, (frontier.indices[picks], models), picks + 1)
        return places >= np.sort(needs, axis=1)[frontier.indices, -max(self.spare, 1)]

    def chances(self, frontier: Frontier, chosen: Ints, is_met: Bools) -> Floats:
        chances = np.full(len(chosen), self.spare / (self.count + 1) if self.spare else np.nan)
        if not is_met.all():
            from scipy.special import betaincinv

            # Fragile advice is chosen without a look at these models, so a Clopper-Pearson limit holds there.
            refusals = self._refuses(frontier, chosen[~is_met]).sum(axis=1)
            limits = betaincinv(refusals + 1, self.count - refusals, CONFIDENCE)
            chances[~is_met] = np.where(refusals < self.count, limits, 1.0)
        return chances


@dataclass(frozen=True)
class WithinTau:
    """Every model whose score is within `tau` of today's accepts advice that is `tau` past the threshold."""

    tau: float
    floor: float
    """The log-odds of that score, with any margin."""

    @property
    def covers(self) -> str:
        return f"every model whose score is within {self.tau:g} of today's"

    def passes(self, frontier: Frontier) -> Bools:
        return frontier.candidates.logits >= self.floor

    def chances(self, frontier: Frontier, chosen: Ints, is_met: Bools) -> Floats:
        return np.where(is_met, 0.0, 1.0)
