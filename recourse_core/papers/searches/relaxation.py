"""A search task as a gradient search sees it, and the way back to a proposal."""

from functools import cached_property

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.costs import median_deviation
from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import NetworkSurface
from recourse_core.models.scorer import Scorer, factual_logits
from recourse_core.papers.searches.driver import Found
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem, Slopes, prototype_sample
from recourse_core.papers.searches.slopes import DifferenceSlopes, LayerSlopes
from recourse_core.products import TILE_ROWS, packed, padded, product
from recourse_core.search.task import Problem, Proposal, SearchTask

# How far finite differences look each way, in standard deviations: far enough to feel a tree's next split.
DIFFERENCE_SPREAD = 0.5
# A cap on the training rows that are scored to find prototypes.
TRAINING_SAMPLE = 4000
# The keys of what the gradient searches learn from the training rows.
DEVIATIONS = "median_deviations"
ACCEPTED = "accepted_points"


class Coordinates:
    """A number is standardised. A category has a coordinate for each level, and one for an unseen or missing level."""

    def __init__(self, action_set: ActionSet, deviations: Floats) -> None:
        self.action_set = action_set
        levels = action_set.cost_table.levels
        positions = action_set.columns
        self.first = np.cumsum([0, *(levels + 1)])
        self.column = np.repeat(np.arange(len(levels)), levels + 1)
        """The changeable column that each coordinate belongs to."""
        self.numbers = levels == 0
        self.means = action_set.schema.means[positions]
        self.spreads = action_set.schema.spreads[positions]
        self.categories = np.column_stack([self.first[:-1], self.first[1:]])[~self.numbers]
        self.steps = (action_set.cost_table.step / self.spreads)[self.column]
        self.mads = np.where(self.numbers, deviations / self.spreads, 1.0)[self.column]

    def encoded(self, points: Floats) -> Floats:
        """A missing number stands at the mean."""
        encoded = np.nan_to_num((points - self.means) / self.spreads)[:, self.column]
        for start, end in self.categories:
            codes = np.nan_to_num(points[:, self.column[start]], nan=end - start - 1)
            encoded[:, start:end] = codes[:, None] == np.arange(end - start)
        return encoded

    def decoded(self, row_bounds: RowBounds, indices: Ints, origins: Floats, encoded: Floats) -> Floats:
        """Allowed points. They are built from moves, so a column that did not move comes back exactly."""
        factual = row_bounds.factual[indices]
        step = self.action_set.cost_table.step
        change = (encoded - origins)[:, self.first[:-1]] * self.spreads
        points = factual + np.where(step > 0, np.rint(change / np.where(step > 0, step, 1)) * step, change)
        for start, end in self.categories:
            at = self.column[start]
            codes = encoded[:, start:end].argmax(axis=1)
            points[:, at] = np.where(codes < end - start - 1, codes, factual[:, at])
        return row_bounds.snap(indices, points)

    def relaxed_problem(self, task: SearchTask, slopes: Slopes, accepted: Floats, real: type) -> RelaxedProblem:
        row_bounds = task.row_bounds
        origins, low, high = (self.encoded(each) for each in (row_bounds.factual, row_bounds.low, row_bounds.high))
        prices = np.tile(np.array([action.weight for action in self.action_set.actions])[self.column], (len(task), 1))
        for start, end in self.categories:
            at = self.column[start]
            held = origins[:, start:end]
            costs = np.pad(self.action_set.switches(at)[held.argmax(axis=1)], ((0, 0), (0, 1)), constant_values=np.inf)
            is_open = np.isfinite(costs) & (row_bounds.low[:, at] < row_bounds.high[:, at])[:, None]
            low[:, start:end] = 0
            high[:, start:end] = np.maximum(is_open, held)
            prices[:, start:end] = np.where(is_open, costs, 0)
        arrays = {"origins": origins, "low": low, "high": high, "prices": prices, "targets": task.targets}
        arrays |= {"steps": self.steps, "mads": self.mads}
        return RelaxedProblem(
            slopes=slopes,
            seeds=task.seeds(),
            categories=self.categories,
            accepted=prototype_sample(self.encoded(accepted).astype(real)),
            observed=self._observed(),
            **{name: np.ascontiguousarray(array, dtype=real) for name, array in arrays.items()},
        )

    def _observed(self) -> tuple[Floats, Floats]:
        columns = [self.action_set.schema.columns[position] for position in self.action_set.columns]
        ends = np.array([(column.low, column.high) for column in columns], dtype=float).reshape(-1, 2).T
        least, most = np.where(self.numbers, (ends - self.means) / self.spreads, [[0], [1]])[:, self.column]
        return least, most


class Relaxed:
    """Converted linear models and networks give exact gradients. All else, and any job in which one column follows
    another, is differenced. `with_accepted` also fills `relaxed_problem.accepted`."""

    def __init__(self, task: SearchTask, with_accepted: bool = False) -> None:
        self.task = task
        self.with_accepted = with_accepted
        self.coordinates = Coordinates(task.action_set, task.problem.learned[DEVIATIONS])

    @cached_property
    def relaxed_problem(self) -> RelaxedProblem:
        task = self.task
        surface = self.task.surface
        accepted = self._accepted() if self.with_accepted else task.row_bounds.factual[:0]
        if isinstance(surface, NetworkSurface) and not task.action_set.rules.followers:
            return self.coordinates.relaxed_problem(task, self._opened(surface), accepted, surface.inputs.dtype.type)
        # A level's probe must outweigh the level that is held now.
        spread = np.where(self.coordinates.numbers, DIFFERENCE_SPREAD, 1.01)[self.coordinates.column]
        slopes = DifferenceSlopes(self._logits, np.maximum(spread, self.coordinates.steps))
        return self.coordinates.relaxed_problem(task, slopes, accepted, np.float64)

    def proposal(self, found: Found) -> Proposal:
        return Proposal.unproved(self.points(found.points, self.task.everyone), found.success)

    def points(self, encoded: Floats, indices: Ints) -> Floats:
        return self.coordinates.decoded(self.task.row_bounds, indices, self.relaxed_problem.origins[indices], encoded)

    def _accepted(self) -> Floats:
        problem = self.task.problem
        if self.task.scorer is problem.model.scorer or self.task.scorer is problem.model:
            return problem.learned[ACCEPTED]
        # Refits are searched only while a job is calibrated or audited, with the training rows at hand.
        assert isinstance(problem, Problem)
        return accepted_points(problem, self.task.scorer)

    def _logits(self, encoded: Floats, indices: Ints) -> Floats:
        return self.task.logits(indices, self.points(encoded, indices))[0]

    def _opened(self, surface: NetworkSurface) -> LayerSlopes:
        task = self.task
        network = surface.network
        coordinates = self.coordinates
        within = np.arange(len(coordinates.column)) - coordinates.first[coordinates.column]
        slots = task.action_set.schema.first_slots[task.action_set.columns][coordinates.column] + within
        entry = np.nan_to_num(surface.entry.table[slots])
        origins = np.zeros((padded(len(task), TILE_ROWS), len(entry)), dtype=entry.dtype)
        origins[: len(task)] = coordinates.encoded(task.row_bounds.factual)
        shares = surface.inputs[task.people] - product(origins, packed(entry))[: len(task), : entry.shape[1]]
        return LayerSlopes(shares, [entry, *network.weights], network.biases, network.activation)


def median_deviations(problem: Problem) -> Floats:
    """Of each changeable column, in the training rows."""
    columns = problem.schema.columns
    return np.array([median_deviation(problem.train.values[:, at], columns[at]) for at in problem.action_set.columns])


def accepted_points(problem: Problem, scorer: Scorer) -> Floats:
    """The changeable columns of the rows that `scorer` accepts, in an even sample of the training rows."""
    sample = problem.train.take(np.arange(0, len(problem.train), -(-len(problem.train) // TRAINING_SAMPLE)))
    accepted = factual_logits(scorer.around(sample), np.arange(len(sample))) >= problem.threshold_logit
    return sample.values[accepted][:, problem.action_set.columns]
