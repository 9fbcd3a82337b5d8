"""What a search is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.row_bounds import RowBounds, row_bounds_for
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Schema
from recourse_core.job.settings import Resolved
from recourse_core.models.model import Model
from recourse_core.models.scorer import Scorer, Surface, factual_logits

# Log-odds this close below a target may be an exact tie, which the last step settles with the real model.
TIE = 1e-9
# The values that a search may hold at once: 32 MB, which keeps a worker small and NumPy's overhead negligible.
BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """A model and the actions allowed: all that a search may read. It holds no training row."""

    settings: Resolved
    model: Model
    action_set: ActionSet
    learned: Mapping[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)
    """What the solvers learnt from the training rows. `Driver.prepared` fills it, and nothing changes it after."""

    @property
    def schema(self) -> Schema:
        return self.action_set.schema

    @property
    def threshold_logit(self) -> float:
        return self.model.acceptance.threshold_logit

    def least_target(self, scorer: Scorer) -> float:
        """The log-odds at which `scorer` stands for acceptance by today's model, rounding allowed for."""
        return self.threshold_logit + max(scorer.margin, self.model.margin)

    def task(self, rows: Rows, scorer: Scorer | None = None) -> "SearchTask":
        """The task of getting these people accepted, by default by the converted model."""
        scorer = scorer or self.model.scorer
        targets = np.full(len(rows), self.least_target(scorer))
        row_bounds = row_bounds_for(self.action_set, rows)
        return SearchTask(self, row_bounds, scorer, scorer.around(rows), np.arange(len(rows)), targets)


@dataclass(frozen=True, eq=False)
class Problem(SearchProblem):
    """A search problem with the model's training rows, for whatever is fitted before anyone is advised."""

    train: Rows
    labels: Bools | None
    """Whether each training row had the favourable outcome; None without a `target`."""

    def without_training_rows(self) -> SearchProblem:
        """What a saved adviser keeps. It gives the same advice."""
        return SearchProblem(self.settings, self.model, self.action_set, learned=self.learned)


@dataclass(frozen=True)
class SearchTask:
    """Find each person a cheap point whose log-odds reach their target. `indices` arguments index these people."""

    problem: SearchProblem
    row_bounds: RowBounds
    """Each person's own point, and how far they may move."""
    scorer: Scorer
    """The model to search: today's, converted or not, or a refit."""
    surface: Surface
    """`scorer`, ready to score changes to these people."""
    people: Ints
    """Each person's index in `surface`."""
    targets: Floats
    effort: float = 1.0
    """The share of its usual budget of steps that a search should spend."""
    offsets: Floats | None = None
    """How far each person's real log-odds are from the converted model's, where that matters to converted refits."""

    def __len__(self) -> int:
        return len(self.people)

    @property
    def action_set(self) -> ActionSet:
        return self.row_bounds.action_set

    @property
    def everyone(self) -> Ints:
        return np.arange(len(self))

    def take(self, indices: Ints | slice) -> "SearchTask":
        """The task for some of its people."""
        return replace(
            self,
            row_bounds=self.row_bounds.take(indices),
            people=self.people[indices],
            targets=self.targets[indices],
            offsets=None if self.offsets is None else self.offsets[indices],
        )

    def under(self, scorer: Scorer) -> "SearchTask":
        """The same people, limits and targets, on another model."""
        return replace(self, scorer=scorer, surface=scorer.around(self.row_bounds.rows), people=self.everyone)

    def aiming(self, targets: Floats) -> "SearchTask":
        """The same task with other log-odds to reach."""
        return replace(self, targets=targets)

    def factual_logits(self) -> Floats:
        return factual_logits(self.surface, self.people)

    def logits(self, indices: Ints, points: Floats) -> tuple[Floats, Bools]:
        """The log-odds once followers have moved, and whether each point keeps the rules across columns."""
        full, keeps = self.row_bounds.complete(indices, points)
        return self.surface.logits(self.people[indices], self.action_set.touched, full), keeps

    def reaches(self, indices: Ints, logits: Floats) -> Bools:
        """Whether these log-odds meet the targets. A converted model may miss by its last bits."""
        return logits >= self.targets[indices] - (0 if self.scorer is self.problem.model else TIE)

    def in_blocks(self, search: Callable[["SearchTask"], "Proposal"], points_each: int) -> "Proposal":
        """Bounds the memory of a search that holds this many points at once for each person."""
        size = max(1, BLOCK_CELLS // (points_each * (len(self.action_set.columns) + 4)))
        if len(self) <= size:
            return search(self)
        parts = [search(self.take(slice(start, start + size))) for start in range(0, len(self), size)]
        return Proposal(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def seeds(self) -> Ints:
        """One for each person, from their values and the job's seed alone."""
        hashes = pd.util.hash_pandas_object(pd.DataFrame(self.row_bounds.rows.values), index=False).to_numpy()
        return pd.util.hash_array(hashes ^ np.uint64(self.problem.settings.seed))


@dataclass(frozen=True)
class Proposal:
    """A solver's answer to a task."""

    points: Floats
    """One row for each person. It need not be on the steps or within the limits: the last step sees to that."""
    found: Bools
    proved: Bools
    """Where found, that no cheaper point reaches the target; elsewhere, that none does."""

    @classmethod
    def unproved(cls, points: Floats, found: Bools) -> "Proposal":
        return cls(points, found, np.zeros(len(found), dtype=bool))

    @classmethod
    def nothing(cls, task: SearchTask) -> "Proposal":
        """No point for anyone yet, and no proof. `put` fills it in."""
        return cls.unproved(task.row_bounds.factual.copy(), np.zeros(len(task), dtype=bool))

    @property
    def is_complete(self) -> bool:
        """Whether everyone has a point."""
        return np.count_nonzero(self.found) == len(self.found)

    def costs(self, task: SearchTask) -> Floats:
        """Infinite without a point."""
        return np.where(self.found, task.row_bounds.cost(task.everyone, self.points), np.inf)

    def put(self, indices: Ints | slice, other: "Proposal") -> None:
        self.points[indices] = other.points
        self.found[indices] = other.found
        self.proved[indices] = other.proved
