"""One person's search state, and the moves that change it.

A *ray* is one way to change one column: a number up, a number down, or a category to one level. All amounts along rays
are measured in cost, so a point's cost is the sum of its amounts. At most one ray of a column is in use.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import Record, Records, inlined, record
from recourse_core.models.small_network import SmallNetwork, add_to_inputs, logit_after

# A count of steps may be off a whole number by this much through rounding alone.
_SLACK = 1e-6

RAY = record(
    row=np.int32,  # in `State.rows`, and in `ActionSet.rays`
    column=np.int32,
    first=float,  # the allowed amounts are 0, `first`, `first + step` and so on, up to `room`
    step=float,  # 0 where every amount from `first` is allowed
    steps_per_cost=float,
    room=float,
    amount=float,
    best=float,  # the amount in the incumbent
    rate=float,  # the log-odds that the ray gained for its cost, when it was last tried
    own_rate=float,  # the same from the person's own point
    trial_rate=float,  # the same within the trade that is being tried
)
TOTALS = record(
    rays=int,  # how many of `State.rays` the search looks at
    target=float,
    logit=float,
    cost=float,
    own_logit=float,
    best_logit=float,
    best_cost=float,
    hopeful=float,  # the share of the needed rate that makes a ray worth trying in a trade
)


class State(NamedTuple):
    network: SmallNetwork
    rows: Floats
    """What one unit of cost along each ray adds to the first layer's inputs."""
    units: Floats
    """As in `logit_after`, and then the first layer's inputs at the person's own point."""
    rays: Records
    amounts: Floats
    """The amount in use in each column."""
    totals: Records
    """A single record."""


OWN_INPUTS = 3


@inlined
def at_most(ray: Record, amount: float) -> float:
    """The greatest allowed amount that is `amount` or less."""
    if amount >= ray.room:
        return float(ray.room)
    if ray.step:
        steps = np.floor((amount - ray.first) * ray.steps_per_cost + _SLACK)
        return float(ray.first + steps * ray.step) if steps >= 0 else 0.0
    return amount if amount >= ray.first else 0.0


@inlined
def at_least(ray: Record, amount: float) -> float:
    """The least allowed amount, other than 0, that is `amount` or more, or else the whole room."""
    if ray.step:
        amount = ray.first + np.ceil((amount - ray.first) * ray.steps_per_cost - _SLACK) * ray.step
    return float(min(max(amount, ray.first), ray.room))


@inlined
def is_open(state: State, ray: Record) -> bool:
    """Whether the point can go further along this ray."""
    if ray.amount:
        return bool(ray.amount < ray.room)
    return bool(state.amounts[ray.column] == 0)


@inlined
def logit_at(state: State, ray: Record, amount: float) -> float:
    return logit_after(state.network, state.units, state.rows, ray.row, amount - ray.amount)


@inlined
def move(state: State, ray: Record, amount: float, logit: float) -> None:
    """`logit` is `logit_at` this amount."""
    totals = state.totals[0]
    add_to_inputs(state.units, state.rows, ray.row, amount - ray.amount)
    totals.cost += amount - ray.amount
    totals.logit = logit
    state.amounts[ray.column] = ray.amount = amount


@inlined
def go_to_own_point(state: State) -> None:
    totals = state.totals[0]
    for at in range(totals.rays):
        ray = state.rays[at]
        state.amounts[ray.column] = ray.amount = 0.0
    for unit in range(np.uint64(state.units.shape[1])):
        state.units[0, unit] = state.units[OWN_INPUTS, unit]
    totals.logit = totals.own_logit
    totals.cost = 0.0


@inlined
def go_to_incumbent(state: State) -> None:
    """By way of the person's own point, so that rounding errors do not pile up."""
    go_to_own_point(state)
    for at in range(state.totals[0].rays):
        ray = state.rays[at]
        if ray.best:
            move(state, ray, ray.best, state.totals[0].best_logit)


@inlined
def keep_as_incumbent(state: State) -> None:
    totals = state.totals[0]
    for at in range(totals.rays):
        state.rays[at].best = state.rays[at].amount
    totals.best_logit = totals.logit
    totals.best_cost = totals.cost
