"""Between a job's rows and the arrays that training works on."""

from dataclasses import replace

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.job import Training
from recourse_core.models.network import Dense
from recourse_core.models.trained import TrainedModel, design
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.searches.relaxation import DEVIATIONS, Coordinates, Relaxed, median_deviations
from recourse_core.search.task import Problem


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

    def population(self, protected: Bools) -> Population:
        """The training rows."""
        problem = self.problem
        real = np.float32
        assert problem.labels is not None
        task = problem.task(problem.train).aiming(np.full(len(problem.train), problem.threshold_logit))
        relaxed_problem = self.coordinates.relaxed_problem(
            task, Relaxed(task).relaxed_problem.slopes, task.row_bounds.factual[:0], real
        )
        fixed = design(problem.schema, problem.train.values)[:, self.fixed].astype(real)
        return Population(relaxed_problem, fixed, problem.labels, protected)

    def model(self, layers: Layers, recipe: Training) -> TrainedModel:
        """The network as an ordinary saved model. `recipe` is how it claims to have been trained."""
        matrices, biases = (list(each) for each in zip(*layers, strict=True))
        used = self.features >= 0
        matrices[0] = matrices[0][used][np.argsort(self.features[used])]
        return TrainedModel(self.problem.schema, Dense(matrices, biases, "tanh"), "mlp", recipe)

    def shift(self, key: Floats) -> Floats:
        """The key in the table's own units, in the form of `search.shortcuts`."""
        coordinates = self.coordinates
        step = self.problem.action_set.cost_table.step
        shift = key[coordinates.first[:-1]] * coordinates.spreads
        shift = np.where(step > 0, np.rint(shift / np.where(step > 0, step, 1)) * step, shift)
        for start, end in coordinates.categories:
            shift[coordinates.column[start]] = key[start:end].argmax() if key[start:end].any() else np.nan
        return np.where(coordinates.numbers & (shift == 0), np.nan, shift)
