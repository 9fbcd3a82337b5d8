"""DiRRAc (Nguyen, Bui and Nguyen 2023): the least worst-case chance of refusal that a budget can buy."""

from dataclasses import dataclass, fields, replace

import numpy as np
from pydantic import Field

from recourse_core.arrays import Floats, Ints
from recourse_core.errors import InputError
from recourse_core.models.training import Draw, train_heads
from recourse_core.papers.robust_recourse.baselines.backoff import BackOff
from recourse_core.papers.robust_recourse.baselines.surrogate import Lines, Surrogated, cheapest_on
from recourse_core.promise.refits import MIN_ROWS
from recourse_core.search.task import Problem, Proposal, SearchProblem, SearchTask

# Ten halvings narrow an interval to a thousandth of its width.
HALVINGS = 10
MAX_COMPONENTS = 20
_NUDGE = 1e-6


@dataclass(frozen=True)
class Mixture:
    """How the next weights differ from today's, on the features of `design` and then a bias."""

    shares: Floats
    means: Floats
    """A row for each component."""
    roots: Floats
    """For each component, a matrix R whose R'R is the covariance."""

    @classmethod
    def learned_in(cls, problem: SearchProblem) -> "Mixture":
        return cls(*(problem.learned[f"dirrac_{part.name}"] for part in fields(cls)))


def worst_refusal(mean: Floats, spread: Floats, radius: Floats) -> Floats:
    """The paper's ((-AC + B sqrt(A^2 + B^2 - C^2)) / (A^2 + B^2))^2, with A = -mean, B = spread and C = radius.

    That is the squared sine of a sum of two angles. It is 1 unless A + C < 0.
    """
    angle = np.arctan2(spread, mean) + np.arcsin(np.minimum(radius / np.maximum(np.hypot(mean, spread), 1e-300), 1))
    return np.sin(np.minimum(angle, np.pi / 2)) ** 2


class Dirrac(Surrogated, BackOff):
    radius: float = Field(0.1, ge=0)
    """How far the weights' true mean and covariance may be from the estimated ones, in Gelbrich distance."""
    budget: float = Field(0.5, ge=0)
    """The cost to spend on safety, beyond the least at which the worst-case chance of refusal is below 1."""
    refits: int = Field(32, ge=2, le=1000)
    """Logistic refits on bootstrap samples of `train`, for each component's mean and covariance."""
    by: str | None = None
    """A category of the model. The weights are then a mixture, with a component refitted on each level's rows."""

    def check(self, problem: Problem) -> None:
        self._pools(problem)
        if problem.labels is None or problem.labels.all():
            raise InputError("method: dirrac refits weights, which takes a `target` column with both outcomes")

    def learn(self, problem: Problem) -> dict[str, Floats]:
        mixture = _refitted(problem, self._pools(problem), self.refits)
        return {f"dirrac_{name}": array for name, array in vars(mixture).items()}

    def _pools(self, problem: Problem) -> list[Ints]:
        if self.by is None:
            return [np.arange(len(problem.train))]
        at = problem.schema.position(self.by, "method.options.by")
        levels = range(len(problem.schema.columns[at].levels))
        pools = [np.flatnonzero(problem.train.values[:, at] == level) for level in levels]
        if not 0 < len(pools := [pool for pool in pools if len(pool) >= MIN_ROWS]) <= MAX_COMPONENTS:
            raise InputError(
                f"method.options.by: {self.by!r} must be a category with 1 to {MAX_COMPONENTS} levels of at least "
                f"{MIN_ROWS} rows, and has {len(pools)}"
            )
        return pools

    def solve_linear(self, task: SearchTask, lines: Lines) -> Proposal:
        return self.backing_off(task, lambda part, strength: self._safest(part, lines, strength))

    def _safest(self, task: SearchTask, lines: Lines, strength: float) -> Proposal:
        """The least cost rises with the safety asked for, so bisection finds the safety that the budget buys."""
        bars, levels = np.zeros((2, len(lines.constants)))
        bars[task.people] = task.targets
        mixture = Mixture.learned_in(task.problem)
        surface = _Safety(lines, bars, replace(mixture, means=strength * mixture.means), strength * self.radius, levels)
        task = task.aiming(np.zeros(len(task)))
        best = cheapest_on(task, surface)
        indices = np.flatnonzero(best.found)
        budgets = task.row_bounds.cost(indices, best.points[indices]) + self.budget
        part = task.take(indices)
        low = np.zeros(len(indices))
        high = np.full(len(indices), np.pi / 2)
        for _ in range(HALVINGS if self.budget and len(indices) else 0):
            middle = (low + high) / 2
            levels[part.people] = np.tan(middle)
            answer = cheapest_on(part, surface, near=best.points[indices])
            fits = answer.found & (part.row_bounds.cost(part.everyone, answer.points) <= budgets)
            best.points[indices[fits]] = answer.points[fits]
            low = np.where(fits, middle, low)
            high = np.where(fits, high, middle)
        return best


def _refitted(problem: Problem, pools: list[Ints], refits: int) -> Mixture:
    assert problem.labels is not None
    random = np.random.default_rng(problem.settings.seed)
    samples = [
        np.arange(len(problem.train)),
        *(random.choice(pool, len(pool)) for pool in pools for _ in range(refits)),
    ]
    data = (problem.train.values, problem.labels)
    draws = [Draw(rows, 0) for rows in samples]
    heads = train_heads("logistic", problem.settings.training, problem.schema, data, draws, flags_codes=False)
    weights = np.array([np.append(head.weights[0], head.biases[0]) for head in heads])  # type: ignore[union-attr]
    shifts = (weights[1:] - weights[0]).reshape(len(pools), refits, -1)
    sizes = np.array([len(pool) for pool in pools])
    means = shifts.mean(axis=1)
    return Mixture(sizes / sizes.sum(), means, (shifts - means[:, None]) / np.sqrt(refits - 1))


@dataclass(frozen=True)
class _Safety:
    """A surface that is at least 0 where A + C < 0 in every component, and the mixture's worst-case chance of
    refusal is at most 1 / (1 + level^2). It is scaled like log-odds, so that it is nearly linear."""

    lines: Lines
    bars: Floats
    mixture: Mixture
    radius: float
    levels: Floats

    def _moments(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats, Floats]:
        """-A, B and C, stacked, for each point and component; the features; and the roots times the features."""
        features = self.lines.features(indices, columns, points)
        today = self.lines.logits(indices, columns, points) - self.bars[indices]
        means = today[:, None] + np.einsum("pf,cf->pc", features, self.mixture.means)
        deviations = np.einsum("pf,crf->pcr", features, self.mixture.roots)
        radii = self.radius * np.linalg.norm(features, axis=1, keepdims=True) + np.zeros(means.shape)
        return np.array([means, np.linalg.norm(deviations, axis=2), radii]), features, deviations

    def _value(self, indices: Ints, moments: Floats) -> Floats:
        (means, spreads, radii) = moments
        shares = self.mixture.shares
        if len(shares) == 1:
            # For one component the same condition has a concave form.
            return (
                means[..., 0]
                - self.levels[indices] * spreads[..., 0]
                - np.hypot(1, self.levels[indices]) * radii[..., 0]
            )
        chance = np.clip((shares * worst_refusal(means, spreads, radii)).sum(axis=-1), 1e-12, 1)
        gap = (means - radii).min(axis=-1)
        scale = (shares * (spreads + radii)).sum(axis=-1)
        return np.minimum(gap, scale * (np.sqrt(1 / chance - 1) - self.levels[indices]) + np.minimum(gap, 0))

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        return self._value(indices, self._moments(indices, columns, points)[0])

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        moments, features, deviations = self._moments(indices, columns, points)
        value = self._value(indices, moments)
        (by_mean, by_spread, by_radius) = self._partials(indices, moments)
        layout = self.lines.layout
        slots = self.lines.layout.slots
        mixture = self.mixture
        pulls = deviations * (by_spread / np.maximum(moments[1], 1e-300))[:, :, None]
        outward = features.take(slots, axis=1) * layout.is_number / np.linalg.norm(features, axis=1, keepdims=True)
        slopes = np.einsum("pc,cs->ps", by_mean, mixture.means.take(slots, axis=1))
        slopes += np.einsum("pcr,crs->ps", pulls, mixture.roots.take(slots, axis=2))
        slopes += self.radius * by_radius.sum(axis=1, keepdims=True) * outward
        return value, slopes * layout.scales + by_mean.sum(axis=1, keepdims=True) * self.lines.slopes[indices]

    def _partials(self, indices: Ints, moments: Floats) -> Floats:
        """The value's derivative by each moment, by differences."""
        count = 3 * moments.shape[2]
        nudges = _NUDGE * np.eye(count).reshape(count, 3, 1, -1).swapaxes(0, 1)
        rises = self._value(indices, moments[:, None] + nudges) - self._value(indices, moments)
        return rises.reshape(3, -1, len(indices)).swapaxes(1, 2) / _NUDGE
