"""Between a job's rows and the arrays that training works on."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import Rows
from recourse_core.data.schema import spelling
from recourse_core.job import Training
from recourse_core.models.network import Dense
from recourse_core.models.trained import TrainedModel, design
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.searches.relaxation import DEVIATIONS, Coordinates, Relaxed, median_deviations
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem, Slopes
from recourse_core.search.solvers.joint_shifts import on_steps
from recourse_core.search.task import Problem


@dataclass(frozen=True)
class MovableColumn:
    """Where a column stands among a search's coordinates."""

    name: str
    first: int
    mean: float
    spread: float
    levels: tuple[str, ...]

    def values(self, points: Floats) -> Any:
        """In the table's own units. The coordinate after a category's levels stands for a missing or unseen one."""
        if not self.levels:
            return self.mean + self.spread * points[:, self.first].astype(float)
        codes = points[:, self.first : self.first + len(self.levels) + 1].argmax(axis=1)
        return pd.array([*self.levels, None], dtype="str").take(codes)


class Encoding:
    """A network here reads the search's coordinates and then the fixed features. A saved one reads `design`."""

    def __init__(self, problem: Problem) -> None:
        deviations = median_deviations(problem)
        self.problem = replace(problem, learned={DEVIATIONS: deviations})
        self.coordinates = Coordinates(problem.action_set, deviations)
        columns = problem.schema.columns
        firsts = np.cumsum([0, *(max(len(each.levels), each.is_number) + each.has_missing for each in columns)])
        movable = []
        for position in problem.action_set.columns:
            column = columns[position]
            first = firsts[position]
            odd = [] if column.is_number else [first + len(column.levels) if column.has_missing else -1]
            movable += [*range(first, first + max(len(column.levels), 1)), *odd]
        self.fixed = np.setdiff1d(np.arange(firsts[-1]), movable)
        self.features = np.array([*movable, *self.fixed])
        """Each input's place in `design`, or -1 for the odd level of a category that is never missing."""

    def relaxed_problem(self, rows: Rows) -> RelaxedProblem:
        """These people's coordinates and limits, aiming at the threshold itself."""
        task = self.problem.task(rows).aiming(np.full(len(rows), self.problem.threshold_logit))
        nobody = task.row_bounds.factual[:0]
        return self.coordinates.relaxed_problem(task, Relaxed(task).relaxed_problem.slopes, nobody, np.float32)

    def population(self, protected: Bools) -> Population:
        """The training rows."""
        problem = self.problem
        assert problem.labels is not None
        fixed = design(problem.schema, problem.train.values)[:, self.fixed].astype(np.float32)
        # The model that stands in here would travel with every shard. `Population.under` supplies the real one.
        relaxed_problem = replace(self.relaxed_problem(problem.train), slopes=cast(Slopes, None))
        return Population(relaxed_problem, fixed, problem.labels, protected)

    def movable_columns(self) -> list[MovableColumn]:
        columns = [self.problem.schema.columns[position] for position in self.problem.action_set.columns]
        return [
            MovableColumn(column.name, int(first), column.mean, column.spread, tuple(map(spelling, column.levels)))
            for column, first in zip(columns, self.coordinates.first, strict=False)
        ]

    def model(self, layers: Layers, recipe: Training) -> TrainedModel:
        """The network as an ordinary saved model. `recipe` is how it claims to have been trained."""
        matrices, biases = (list(each) for each in zip(*layers, strict=True))
        used = self.features >= 0
        matrices[0] = matrices[0][used][np.argsort(self.features[used])]
        return TrainedModel(self.problem.schema, Dense(matrices, biases, "tanh"), "mlp", recipe)

    def shift(self, key: Floats) -> Floats:
        """The key in the table's own units, in the form of `search.shortcuts`."""
        coordinates = self.coordinates
        shift = on_steps(self.problem.action_set, key[coordinates.first[:-1]] * coordinates.spreads)
        for start, end in coordinates.categories:
            shift[coordinates.column[start]] = key[start:end].argmax() if key[start:end].any() else np.nan
        return np.where(coordinates.numbers & (shift == 0), np.nan, shift)
