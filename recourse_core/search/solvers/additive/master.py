"""The small linear program that sets the prices: the cheapest mixture of known points that keeps every constraint.

This is the master problem of column generation. Each point has a cost and an *excess* in each constraint, which must
be at most 0 on average. The program's dual values are the prices under which the next point is sought. It is solved by
the revised simplex method, with a row for each constraint and a last one that makes the shares sum to 1.

The first point stands for giving up: it keeps every constraint, for a little more than the best answer so far.
So the program always has a solution, and its value passes that answer's cost when the node holds nothing better.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, internal

# Giving up keeps each constraint by a slightly different hair. Ties between the rows could make the simplex cycle.
_HAIR = 1e-10
# Giving up costs this many times the best answer. At exactly its cost, that hair would keep the value just under it.
_GIVING_UP = 1.01
# A pivot smaller than this is rounding. Constraints are scaled to a size of about 1.
_LEAST_PIVOT = 1e-13
# A point enters the basis if it lowers the value by more than this share.
_LEAST_SAVING = 1e-12


class Master(NamedTuple):
    costs: Floats
    excesses: Floats
    """A row for each point."""
    basis: Ints
    """For each row, the index of its point, or -1 for a constraint's slack."""
    inverse: Floats
    """Of the basis. Its last column holds the shares."""
    duals: Floats
    """Each constraint's price, and then the program's value."""
    direction: Floats


def new_master(constraints: int, points: int) -> Master:
    rows = constraints + 1
    return Master(
        costs=np.zeros(points),
        excesses=np.zeros((points, constraints)),
        basis=np.zeros(rows, dtype=np.int64),
        inverse=np.zeros((rows, rows)),
        duals=np.zeros(rows),
        direction=np.zeros(rows),
    )


@internal
def restart(master: Master, best_cost: float) -> None:
    """Forgets every point but giving up. The prices stay, for the first search."""
    last = len(master.basis) - 1
    for row in range(last + 1):
        for column in range(last + 1):
            master.inverse[row, column] = row == column
        master.basis[row] = -1
    for row in range(last):
        master.inverse[row, last] = _HAIR * (1 + row / last)
        master.excesses[0, row] = -master.inverse[row, last]
    master.basis[last] = 0
    set_best_cost(master, best_cost)


@internal
def set_best_cost(master: Master, best_cost: float) -> None:
    master.costs[0] = best_cost * _GIVING_UP


@inlined
def priced_cost(master: Master, point: int) -> float:
    """A point's cost, with its excesses at the current prices."""
    cost = master.costs[point]
    for row in range(master.excesses.shape[1]):
        cost += master.duals[row] * master.excesses[point, row]
    return float(cost)


@internal
def optimise(master: Master, points: int) -> float:
    """Solves the program over the first so many points, sets the prices, and gives its value."""
    last = len(master.basis) - 1
    _update_duals(master)
    # Far more pivots than are ever needed. Stopping early is safe, since any prices of 0 or more give a true bound.
    for _ in range(8 * (last + 1)):
        least_saving = _LEAST_SAVING * abs(master.duals[last])
        slack = 0
        for row in range(last):
            if master.duals[row] < master.duals[slack]:
                slack = row
        entering = -1
        if master.duals[slack] < -least_saving:
            for row in range(last + 1):
                master.direction[row] = master.inverse[row, slack]
        else:
            least = master.duals[last] - least_saving
            for point in range(points):
                cost = priced_cost(master, point)
                if cost < least:
                    entering = point
                    least = cost
            if entering < 0:
                break
            for row in range(last + 1):
                master.direction[row] = master.inverse[row, last]
                for column in range(last):
                    master.direction[row] += master.inverse[row, column] * master.excesses[entering, column]
        if not _pivot(master, entering):
            break
        _update_duals(master)
    for row in range(last):
        master.duals[row] = max(master.duals[row], 0.0)
    return float(master.duals[last])


@inlined
def _update_duals(master: Master) -> None:
    last = len(master.basis) - 1
    for column in range(last + 1):
        total = 0.0
        for row in range(last + 1):
            if master.basis[row] >= 0:
                total += master.costs[master.basis[row]] * master.inverse[row, column]
        master.duals[column] = total if column == last else -total


@inlined
def _pivot(master: Master, entering: int) -> bool:
    """Moves along `direction` until a share reaches 0, and puts `entering` in that row. False if none does."""
    last = len(master.basis) - 1
    leaving = -1
    least = np.inf
    for row in range(last + 1):
        if master.direction[row] > _LEAST_PIVOT:
            reach = max(master.inverse[row, last], 0.0) / master.direction[row]
            if reach < least:
                leaving = row
                least = reach
    if leaving < 0:
        return False
    for column in range(last + 1):
        master.inverse[leaving, column] /= master.direction[leaving]
    for row in range(last + 1):
        if row != leaving:
            for column in range(last + 1):
                master.inverse[row, column] -= master.direction[row] * master.inverse[leaving, column]
    master.basis[leaving] = entering
    return True
