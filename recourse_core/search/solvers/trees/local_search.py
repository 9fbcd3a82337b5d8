"""Local search on a tree ensemble, which finds a cheap valid point quickly and proves nothing.

A *climb* makes the move of one column that gains most for its cost, again and again, until the target is reached. A
*trade* undoes one change of the best point so far, and climbs again from there.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, internal, kernel
from recourse_core.search.rule_bounds.evaluation import turn_to
from recourse_core.search.solvers.incumbents import CHEAPER
from recourse_core.search.solvers.trees.cells import Grid, SearchState, look_within, move, start_at
from recourse_core.search.solvers.trees.gains import measure_gains
from recourse_core.search.solvers.trees.people import People, person_at

# A climb ends by itself, since each move raises the score or lowers the cost. This only bounds the worst case.
MAX_MOVES = 200
# A trade may pass through points that cost this many times the best, since shrinking them may still beat it.
TRADE_SLACK = 1.15
# Every move counts as costlier by this share of the cost in view, or hundreds of tiny ones would be made.
MOVE_PENALTY = 0.02
# A trade that saves this share of the cost has changed the point enough for the earlier trades to be tried again.
FRESH_START_SAVING = 0.01


class Options(NamedTuple):
    max_changes: int
    trade_passes: int
    """The passes over the trees that one person's trades may take."""
    typical_cost: float


class _Climb(NamedTuple):
    needed: float
    """The pooled value to reach."""
    max_changes: int
    budget: float
    """No point on the way may cost this much."""
    penalty: float
    """Added to the cost of each move when moves are compared."""
    barred: int
    """A column that the first move must leave alone, or -1."""


class _Move(NamedTuple):
    column: int
    """-1 for no move."""
    cell: int


@kernel
def local_search(grid: Grid, state: SearchState, people: People, options: Options) -> tuple[Floats, Bools]:
    """Each person's point, and whether one was found."""
    points = people.factual.copy()
    found = np.zeros(len(points), dtype=np.bool_)
    for index in range(len(points)):
        person = person_at(people, index)
        turn_to(state.rules, index)
        start_at(grid, person, state)
        look_within(state, np.inf)
        best = state.start_cell.copy()
        climb = _Climb(person.needed, options.max_changes, np.inf, MOVE_PENALTY * options.typical_cost, -1)
        cost = _climb(grid, state, climb, best)[0]
        if cost < np.inf:
            _trade(grid, state, person.needed, options, best, cost)
            points[index] = state.values[best]
            found[index] = True
    return points, found


@kernel
def _trade(grid: Grid, state: SearchState, needed: float, options: Options, best: Ints, cost: float) -> None:
    """Improves the cells in `best`, by trading each changed column in turn, the costliest first."""
    candidate = best.copy()
    is_tried = np.zeros(len(best), dtype=np.bool_)
    passes = 0
    while passes < options.trade_passes:
        column = _costliest_change(state, best, is_tried)
        if column < 0:
            return
        is_tried[column] = True
        _go_to(grid, state, best)
        move(grid, state, column, state.start_cell[column])
        look_within(state, TRADE_SLACK * cost)
        climb = _Climb(needed, options.max_changes, TRADE_SLACK * cost, MOVE_PENALTY * cost, column)
        new_cost, passes_spent = _climb(grid, state, climb, candidate)
        passes += passes_spent
        if new_cost < (1 - FRESH_START_SAVING) * cost:
            is_tried[:] = False
        if new_cost < CHEAPER * cost:
            cost = new_cost
            best[:] = candidate


@internal
def _climb(grid: Grid, state: SearchState, climb: _Climb, best: Ints) -> tuple[float, int]:
    """Climbs from the current point, noting before each move whether one move would be enough. Then it goes to the
    cheapest valid point so noted, and shrinks that while any one move makes it cheaper and leaves it valid.

    Leaves the point's cells in `best`. Gives its cost, which is infinite if there is none, and the passes spent.
    """
    cost = np.inf
    barred = climb.barred
    is_shrinking = False
    for passes in range(1, MAX_MOVES):
        shortfall = climb.needed - measure_gains(grid, state)
        finish, step = _best_moves(state, climb, shortfall, min(climb.budget, CHEAPER * cost), barred)
        barred = -1
        if finish.column >= 0:
            cost = 0.0
            for column, cell in enumerate(state.current_cell):
                best[column] = finish.cell if column == finish.column else cell
                cost += state.costs[best[column]]
            look_within(state, np.nextafter(cost, np.inf))
        if step.column >= 0 and not is_shrinking:
            move(grid, state, step.column, step.cell)
        elif cost < np.inf and (finish.column >= 0 or not is_shrinking):
            is_shrinking = True
            _go_to(grid, state, best)
        else:
            return cost, passes
    return cost, MAX_MOVES


@inlined
def _best_moves(state: SearchState, climb: _Climb, shortfall: float, budget: float, barred: int) -> tuple[_Move, _Move]:
    """The cheapest move that makes up the shortfall, and of the cheaper ones the one that gains most for its cost."""
    spent = 0.0
    changes = 0
    for cell in state.current_cell:
        spent += state.costs[cell]
        changes += state.costs[cell] > 0
    finish = _Move(-1, -1)
    step = _Move(-1, -1)
    step_cost = 0.0
    best_rate = 0.0
    for column, current in enumerate(state.current_cell):
        if column == barred or (changes >= climb.max_changes and state.costs[current] == 0):
            continue
        for cell in range(state.first_in_view[column], state.last_in_view[column] + 1):
            extra = state.costs[cell] - state.costs[current]
            if spent + extra >= budget:
                continue
            price = max(extra, 0.0) + climb.penalty
            if state.gains[cell] >= shortfall:
                finish = _Move(column, cell)
                budget = spent + extra
            elif state.gains[cell] > best_rate * price:
                step = _Move(column, cell)
                step_cost = spent + extra
                best_rate = state.gains[cell] / price
    return finish, step if step_cost < budget else _Move(-1, -1)


@inlined
def _costliest_change(state: SearchState, cells: Ints, is_tried: Bools) -> int:
    """The column, or -1 if all changed ones have been tried."""
    costliest = -1
    cost = 0.0
    for column, cell in enumerate(cells):
        if state.costs[cell] > cost and not is_tried[column]:
            costliest = column
            cost = state.costs[cell]
    return costliest


@inlined
def _go_to(grid: Grid, state: SearchState, cells: Ints) -> None:
    for column, cell in enumerate(cells):
        if cell != state.current_cell[column]:
            move(grid, state, column, cell)
