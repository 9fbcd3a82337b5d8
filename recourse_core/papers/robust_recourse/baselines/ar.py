"""Actionable recourse (Ustun, Spangher and Liu 2019): an integer program over a grid of actions."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.papers.robust_recourse.baselines.surrogate import Lines, Surrogated, cheapest_on
from recourse_core.search.solvers.additive.linear import search_linear
from recourse_core.search.task import Proposal, SearchTask


class Ar(Surrogated):
    grid: int = Field(100, ge=1, le=100_000)
    """The most steps across a number's allowed range. A coarser `step` in the job stays."""

    def solve(self, task: SearchTask) -> Proposal:
        return super().solve(replace(task, row_bounds=self._on_grid(task.row_bounds)))

    def solve_linear(self, task: SearchTask, lines: Lines) -> Proposal:
        """Exact, unless the job has rules across columns."""
        return cheapest_on(task, lines) if task.action_set.rules.reads else search_linear(task)

    def _on_grid(self, row_bounds: RowBounds) -> RowBounds:
        action_set = row_bounds.action_set
        step = row_bounds.action_set.cost_table.step
        lowest, highest, down, up = action_set.bounds
        finest = np.nan_to_num(np.minimum(highest - lowest, down + up)) / self.grid
        multiples = np.maximum(np.ceil(finest / np.where(step > 0, step, 1) - 1e-9), 1)
        coarse_step = np.where(step > 0, multiples * step, finest)
        # The first move grows as much as a step does, so the coarse values are among those that the job allows.
        coarse = replace(
            row_bounds,
            action_set=replace(action_set, cost_table=action_set.cost_table._replace(step=coarse_step)),
            below=row_bounds.below - (coarse_step - step),
            above=row_bounds.above + (coarse_step - step),
        )
        indices = np.arange(len(row_bounds))
        low, high = (coarse.snap(indices, end, outward=False) for end in (row_bounds.low, row_bounds.high))
        return replace(coarse, low=low, high=high)
