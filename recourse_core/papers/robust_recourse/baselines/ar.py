"""Actionable recourse (Ustun, Spangher and Liu 2019): an integer program over a grid of actions."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from recourse_core.actions.row_bounds import Moves
from recourse_core.papers.robust_recourse.baselines.surrogate import Lines, Surrogated, cheapest_on
from recourse_core.search.solvers.additive.linear import search_linear
from recourse_core.search.task import Proposal, SearchTask


class Ar(Surrogated):
    grid: int = Field(100, ge=1, le=100_000)
    """The most steps across a number's allowed range. A coarser `step` in the job stays."""

    def propose(self, task: SearchTask) -> Proposal:
        return super().propose(replace(task, moves=self._on_grid(task.moves)))

    def solve(self, task: SearchTask, lines: Lines) -> Proposal:
        """Exact, unless the job has rules across columns."""
        return cheapest_on(task, lines) if task.space.rules.reads else search_linear(task)

    def _on_grid(self, moves: Moves) -> Moves:
        space, step = moves.space, moves.space.prices.step
        lowest, highest, down, up = space.bounds
        finest = np.nan_to_num(np.minimum(highest - lowest, down + up)) / self.grid
        multiples = np.maximum(np.ceil(finest / np.where(step > 0, step, 1) - 1e-9), 1)
        prices = space.prices._replace(step=np.where(step > 0, multiples * step, finest))
        coarse, who = replace(moves, space=replace(space, prices=prices)), np.arange(len(moves))
        low, high = (coarse.snap(who, end, outward=False) for end in (moves.low, moves.high))
        return replace(coarse, low=low, high=high)
