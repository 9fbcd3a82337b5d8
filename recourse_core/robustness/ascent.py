"""Rungs for linear models and networks: steps that raise the design refits' mean score and shun what they dispute.

Each step solves one linear problem for the mean less some standard deviations, so a whole ladder takes about as many
steps as it has rungs, where a search for each rung would take ten times more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.models.panel import Panel
from recourse_core.models.scorer import Scorer
from recourse_core.robustness.guides import LEAST_SPREAD, SAFETIES, UNSCORED, next_level
from recourse_core.search.gradient import NODES
from recourse_core.search.linear import solve_line
from recourse_core.search.task import SearchTask

MAX_STEPS = 24
# An ascent ends after this many steps in a row that add less safety than `LEAST_GAIN`.
PATIENCE, LEAST_GAIN = 4, 0.02
# The least share of the spread's slope that steers. With many columns, all of it would find directions in which these
# few refits agree by chance.
LEAST_CAUTION = 0.7
# Sources whose cautious scores are within about this many log-odds steer together.
SOFTNESS = 0.1


@dataclass(frozen=True)
class Ascent:
    panel: Panel
    """Today's model, then each source's design refits."""
    ends: Ints
    """Where today's model and each source end in the panel."""
    bar: float

    @classmethod
    def of(cls, today: Scorer, designs: Sequence[Sequence[Scorer]], bar: float) -> "Ascent":
        panel = Panel.of([today, *(model for source in designs for model in source)])
        return cls(panel, np.cumsum([1, *map(len, designs)]), bar)

    def path(self, task: SearchTask, points: Floats) -> tuple[Ints, Floats, Floats]:
        """Every point visited, from `points` on: its owner, itself and its safety. Today's model may refuse some.

        Steps keep to a trust region around each person's safest point, which is unlimited while they deliver.
        """
        surface, who, visited = self.panel.around(task.moves.rows), task.everyone, []
        best, halfway = np.full((2, len(who)), -np.inf)
        (radius, stride), (stalls, needs) = np.full((2, len(who)), np.inf), np.zeros((2, len(who)))
        centres, lines = points.copy(), np.zeros((len(who), task.space.first_slopes[-1]))
        for _ in range(MAX_STEPS):
            logits, slopes = surface.linearised(who, task.space.columns, points)
            means, spreads, safety = _outlook(logits, self.ends, self.bar)
            visited.append((who, points, safety))
            has_gained = safety > best + LEAST_GAIN
            best, stalls = np.where(has_gained, safety, best), np.where(has_gained, 0, stalls + 1)
            radius = np.where(safety >= halfway, 2 * radius, np.minimum(radius, stride))
            radius, level = np.where(has_gained, radius, stride / 2), next_level(best)
            goals = SAFETIES[np.minimum(level, len(SAFETIES) - 1)]
            np.copyto(centres, points, where=has_gained[:, None])
            aims = goals, task.targets[who], self.bar
            _cautious_lines((logits, slopes), (means, spreads, has_gained), self.ends, aims, (lines, needs))
            points = solve_line(task, who, (centres, lines, needs), radius, NODES)[0]
            stride, halfway = task.moves.longest_stride(centres, points), (best + goals) / 2
            goes_on = (level < len(SAFETIES)) & (stalls <= PATIENCE) & (stride > 0)
            if not goes_on.any():
                break
            if not goes_on.all():
                who, points, best, stalls, radius, stride, halfway, centres, lines, needs = (
                    each[goes_on]
                    for each in (who, points, best, stalls, radius, stride, halfway, centres, lines, needs)
                )
        owners, path, safeties = map(np.concatenate, zip(*visited, strict=True))
        return owners, path, safeties


@kernel
def _outlook(logits: Floats, ends: Ints, bar: float) -> tuple[Floats, Floats, Floats]:
    """Each source's mean and spread at each point, and the least of their safeties. Fills in unscored `logits`."""
    count, sources = len(logits), len(ends) - 1
    means, spreads, safety = np.empty((count, sources)), np.empty((count, sources)), np.full(count, np.inf)
    for row in range(count):
        for source in range(sources):
            first, end, total, squares = ends[source], ends[source + 1], 0.0, 0.0
            for model in range(first, end):
                if logits[row, model] != logits[row, model]:
                    logits[row, model] = UNSCORED
                total += logits[row, model]
            mean = total / (end - first)
            for model in range(first, end):
                squares += (logits[row, model] - mean) ** 2
            means[row, source], spreads[row, source] = mean, max(np.sqrt(squares / (end - first - 1)), LEAST_SPREAD)
            safety[row] = min(safety[row], (mean - bar) / spreads[row, source])
    return means, spreads, safety


@kernel
def _cautious_lines(
    models: tuple[Floats, Floats],
    outlook: tuple[Floats, Floats, Bools],
    ends: Ints,
    aims: tuple[Floats, Floats, float],
    found: tuple[Floats, Floats],
) -> None:
    """Where a point is new, fills `found` with the slopes to follow, and the gain that reaches its goal of safety and
    its target under today's model."""
    (logits, slopes), (means, spreads, is_new), (goals, targets, bar), (line, needs) = models, outlook, aims, found
    sources, caution = len(ends) - 1, max(1 - slopes.shape[2] / (2 * (ends[1] - ends[0])), LEAST_CAUTION)
    shares, weights = np.empty(sources + 1), np.empty(logits.shape[1])
    for row in np.flatnonzero(is_new):
        shares[0] = need = targets[row] - logits[row, 0]
        for source in range(sources):
            shares[source + 1] = bar + goals[row] * spreads[row, source] - means[row, source]
            need = max(need, shares[source + 1])
        total = 0.0
        for at in range(sources + 1):
            shares[at] = np.exp((shares[at] - need) / SOFTNESS)
            total += shares[at]
        weights[0], needs[row] = shares[0] / total, need + 1e-3
        for source in range(sources):
            size, share = ends[source + 1] - ends[source], shares[source + 1] / total
            level, tilt = share / size, share * caution * goals[row] / ((size - 1) * spreads[row, source])
            for model in range(ends[source], ends[source + 1]):
                weights[model] = level - tilt * (logits[row, model] - means[row, source])
        its = row if len(slopes) > 1 else 0
        for at in range(slopes.shape[2]):
            slope = 0.0
            for model in range(len(weights)):
                slope += weights[model] * slopes[its, model, at]
            line[row, at] = slope
