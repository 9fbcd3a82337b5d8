"""The search for one person. It uses scores alone, since a slope says little about a long move or a whole step.

1. Move greedily, always along the ray that gains most for its cost, until the point is accepted.
2. Shrink: take back as much as the target allows.
3. Trade: undo all of the point, or part of one change, and spend the saving on other rays. Repeat while that helps.

The constants were chosen on the Taiwan, Lending Club and German credit tables.
"""

import numpy as np

from recourse_core.compiled import Record, Records, inlined, internal
from recourse_core.search.solvers.small_networks.state import (
    State,
    at_least,
    at_most,
    go_to_incumbent,
    go_to_own_point,
    is_open,
    keep_as_incumbent,
    logit_at,
    move,
)

# A greedy move aims past the target by this share of the gap, so that it tends to arrive and not to creep closer.
OVERSHOOT = 1.1
# The moves that the greedy search may make, besides two for each ray.
SPARE_MOVES = 20
# Where no ray gains at its usual length, these shares of each ray's room are tried.
RESCUE_SHARES = (0.0, 0.12, 0.3, 0.6, 1.0)
# Trades use the rays of the first answer, and this many of the others that gain most from the person's own point.
KEPT_RAYS = 12
# A trade undoes these shares of one change.
UNDONE_SHARES = (1.0, 0.4, 0.12)
# A trade must save this share of the cost, and undoes at least `LEAST_TRADE` of it.
SETTLED = 0.002
LEAST_TRADE = 0.03
# Another round of trades follows one that saved this share.
WORTH_A_ROUND = 0.015
# Everything is traded again once the cost has fallen to this share of what it was the last time.
RESTART = 0.95
# A trade goes on while the best ray gains at least this share of what is needed for its cost.
PROMISING = 0.9
TRADE_MOVES = 5
# A trade tries only the rays that were seen to gain a share of what it needs. The share is this, less `LEEWAY` divided
# by the number of changes: the fewer there are, the more one trade can change the other rays' rates.
HOPEFUL = 0.95
LEEWAY = 0.7
LEAST_MARGINAL_RATE = 0.5
# Shrinking stops once it could save no more than this share of the cost: between trades, and at the end.
ROUGH = 1e-3
EXACT = 1e-6
LINE_STEPS = 12


@internal
def search(state: State, stride: float, rounds: int) -> bool:
    """Whether it found an accepted point, which the state is left at. `stride` is the cost of a typical move."""
    totals = state.totals[0]
    for at in range(totals.rays):
        ray = state.rays[at]
        amount = at_least(ray, stride)
        ray.own_rate = ray.rate = _rate(state, ray, amount, logit_at(state, ray, amount))
    if not _move_greedily(state):
        return False
    _shrink(state, ROUGH, -1)
    keep_as_incumbent(state)
    _keep_best_rays(state)
    last_restart = np.inf
    for _ in range(rounds):
        before = totals.cost
        changes = 0
        for at in range(totals.rays):
            changes += state.rays[at].amount > 0
        totals.hopeful = HOPEFUL - LEEWAY / changes
        if totals.cost < RESTART * last_restart and changes < TRADE_MOVES:
            last_restart = totals.cost
            _trade_everything(state)
        _note_rates(state)
        _trade_each_change(state)
        _trade_long_steps(state)
        if totals.cost > before * (1 - WORTH_A_ROUND):
            break
    _shrink(state, EXACT, -1)
    return True


@inlined
def _rate(state: State, ray: Record, amount: float, logit: float) -> float:
    """What going on to `amount` gains for its cost. What a whole step gains past the target does not count."""
    totals = state.totals[0]
    gain = logit - totals.logit
    gap = totals.target - totals.logit
    added = amount - ray.amount
    if gain > gap:
        return float(gap / (at_least(ray, ray.amount + max(added * gap / gain, ray.step / 2)) - ray.amount))
    # A point that the model cannot score gains nothing.
    return float(gain / added) if gain == gain else -np.inf


@internal
def _move_greedily(state: State) -> bool:
    """Only the ray with the best known rate is tried again. It is taken if it is still the best."""
    totals = state.totals[0]
    for _ in range(4 * totals.rays + 4 * SPARE_MOVES):
        gap = totals.target - totals.logit
        if gap <= 0:
            return True
        chosen = -1
        best_rate = 0.0
        next_rate = 0.0
        for at in range(totals.rays):
            ray = state.rays[at]
            if ray.rate > next_rate and is_open(state, ray):
                next_rate = min(ray.rate, best_rate)
                if ray.rate > best_rate:
                    chosen = at
                    best_rate = ray.rate
        if chosen < 0:
            if not _rescue(state):
                return False
            continue
        ray = state.rays[chosen]
        amount = at_least(ray, ray.amount + max(OVERSHOOT * gap / best_rate, ray.step / 2, 0.01 * totals.cost))
        logit = logit_at(state, ray, amount)
        ray.rate = _rate(state, ray, amount, logit)
        if ray.rate > 0 and ray.rate >= 0.9 * next_rate:
            move(state, ray, amount, logit)
    return False


@internal
def _rescue(state: State) -> bool:
    """Makes the move of any length, forward or back, that gains most. Gives whether there is one."""
    totals = state.totals[0]
    chosen = -1
    chosen_amount = 0.0
    highest = totals.logit + 1e-4
    for at in range(totals.rays):
        ray = state.rays[at]
        if ray.amount or is_open(state, ray):
            for share in RESCUE_SHARES:
                amount = at_most(ray, share * ray.room)
                logit = logit_at(state, ray, amount)
                if amount != ray.amount and logit > totals.logit:
                    if amount > ray.amount:
                        ray.rate = max(ray.rate, (logit - totals.logit) / (amount - ray.amount))
                    if logit > highest:
                        chosen = at
                        chosen_amount = amount
                        highest = logit
    if chosen >= 0:
        move(state, state.rays[chosen], chosen_amount, highest)
    return chosen >= 0


@internal
def _shrink(state: State, precision: float, spared: int) -> None:
    """Takes back the change that saves most, as far as it will go, and then the next. The ray `spared` stays."""
    totals = state.totals[0]
    for _ in range(totals.rays):
        surplus = totals.logit - totals.target
        chosen = -1
        chosen_logit = 0.0
        most = precision * totals.cost
        for at in range(totals.rays):
            ray = state.rays[at]
            if ray.amount > most and at != spared:
                without = logit_at(state, ray, 0.0)
                saving = ray.amount
                if not without >= totals.target:
                    saving -= at_least(ray, ray.amount * (1 - surplus / (totals.logit - without)))
                    if (
                        saving <= most
                        and ray.step > most
                        and surplus * 4 * ray.amount > ray.step * (totals.logit - without)
                    ):
                        # The score may be flatter here than it is on average.
                        shorter = at_most(ray, ray.amount - ray.step / 2)
                        saving = ray.step if logit_at(state, ray, shorter) >= totals.target else 0.0
                if saving > most:
                    chosen = at
                    chosen_logit = without
                    most = saving
        if chosen < 0:
            return
        before = totals.cost
        _line_search(state, state.rays[chosen], chosen_logit, precision * totals.cost)
        if totals.cost == before:
            return


@inlined
def _line_search(state: State, ray: Record, logit_without: float, precision: float) -> None:
    """Moves to the least amount that is still accepted, by the Illinois variant of false position."""
    totals = state.totals[0]
    refused = 0.0
    shortfall = totals.target - logit_without
    accepted = ray.amount if shortfall > 0 else 0.0
    accepted_logit = totals.logit if shortfall > 0 else logit_without
    surplus = accepted_logit - totals.target
    last_side = 0
    for _ in range(LINE_STEPS):
        if not accepted:
            break
        # Just past the estimate, so that on a straight stretch the first try is accepted and is the last.
        amount = at_least(ray, refused + (accepted - refused) * shortfall / (shortfall + surplus) + precision / 4)
        if amount > accepted - ray.step / 2 and ray.step > precision:
            amount = at_most(ray, accepted - min(ray.step, accepted) / 2)
        if not refused < amount < accepted - precision / 2:
            break
        logit = logit_at(state, ray, amount)
        if logit >= totals.target:
            accepted = amount
            accepted_logit = logit
            surplus = logit - totals.target
            shortfall *= 0.5 if last_side > 0 else 1.0
            last_side = 1
        else:
            refused = amount
            shortfall = totals.target - logit
            surplus *= 0.5 if last_side < 0 else 1.0
            last_side = -1
    move(state, ray, accepted, accepted_logit)


@internal
def _keep_best_rays(state: State) -> None:
    """Puts first the rays in use, and the best others that the incumbent's cost can pay for. The rest are dropped."""
    totals = state.totals[0]
    rays = state.rays
    used = 0
    for at in range(totals.rays):
        if rays[at].amount:
            _swap(rays, at, used)
            used += 1
    end = used
    worst = used
    for at in range(used, totals.rays):
        if rays[at].first >= totals.cost:
            continue
        if end < used + KEPT_RAYS:
            _swap(rays, at, end)
            worst = end if rays[end].own_rate < rays[worst].own_rate else worst
            end += 1
        elif rays[at].own_rate > rays[worst].own_rate:
            _swap(rays, at, worst)
            lowest = np.inf
            for other in range(used, end):
                worst = other if rays[other].own_rate < lowest else worst
                lowest = min(lowest, rays[other].own_rate)
    totals.rays = end


@inlined
def _swap(rays: Records, one: int, other: int) -> None:
    """The last record is spare."""
    if one != other:
        rays[-1] = rays[one]
        rays[one] = rays[other]
        rays[other] = rays[-1]


@internal
def _trade_everything(state: State) -> None:
    for at in range(state.totals[0].rays):
        state.rays[at].rate = np.inf
    go_to_own_point(state)
    _respend(state, -1)


@inlined
def _note_rates(state: State) -> None:
    """Each ray's better rate of two: from the person's own point, and from the incumbent."""
    totals = state.totals[0]
    for at in range(totals.rays):
        ray = state.rays[at]
        ray.rate = ray.own_rate
        if is_open(state, ray):
            amount = at_least(ray, ray.amount + max(UNDONE_SHARES[-1] * totals.cost, ray.step / 2))
            ray.rate = max(ray.rate, (logit_at(state, ray, amount) - totals.logit) / (amount - ray.amount))
        elif ray.amount:
            ray.rate = -np.inf


@internal
def _trade_each_change(state: State) -> None:
    totals = state.totals[0]
    for at in range(totals.rays):
        ray = state.rays[at]
        if not ray.amount:
            continue
        best_rate = 0.0
        for other in range(totals.rays):
            best_rate = max(best_rate, state.rays[other].rate if other != at else 0.0)
        tried = -1.0
        for share in UNDONE_SHARES:
            amount = at_most(ray, ray.amount * (1 - share))
            is_everything = amount == 0 and ray.amount >= totals.cost * (1 - EXACT)
            if ray.amount - amount > LEAST_TRADE * totals.cost and amount != tried and not is_everything:
                tried = amount
                logit = logit_at(state, ray, amount)
                if ray.first == ray.room or best_rate * (ray.amount - amount) > totals.hopeful * (
                    totals.target - logit
                ):
                    move(state, ray, amount, logit)
                    _respend(state, at)


@internal
def _trade_long_steps(state: State) -> None:
    """A switch, or a step that costs more than most trades free, is taken first and paid for by shrinking the rest."""
    totals = state.totals[0]
    for at in range(totals.rays):
        ray = state.rays[at]
        amount = at_least(ray, ray.amount + ray.step / 2)
        added = amount - ray.amount
        if added < UNDONE_SHARES[-1] * totals.cost or amount >= totals.cost or ray.rate <= 0:
            continue
        if not is_open(state, ray):
            for other in range(totals.rays):
                rival = state.rays[other]
                if rival.amount and rival.column == ray.column:
                    added -= rival.amount
                    move(state, rival, 0.0, logit_at(state, rival, 0.0))
        logit = logit_at(state, ray, amount)
        # The changes that would give way gain less for their cost than the whole advice does, but not far less.
        least_gain = LEAST_MARGINAL_RATE * added * (totals.target - totals.own_logit) / totals.best_cost
        if is_open(state, ray) and logit - totals.target > max(least_gain, 0.0):
            move(state, ray, amount, logit)
            _shrink(state, ROUGH, at)
        if totals.logit >= totals.target and totals.cost < totals.best_cost * (1 - SETTLED):
            keep_as_incumbent(state)
        elif totals.logit != totals.best_logit:
            go_to_incumbent(state)


@internal
def _respend(state: State, undone: int) -> None:
    """Tries to reach the target for less than the incumbent's cost. It ends at the incumbent, old or new."""
    totals = state.totals[0]
    budget = totals.best_cost * (1 - SETTLED)
    undone_column = state.rays[undone].column if undone >= 0 else -1
    for moves in range(TRADE_MOVES):
        gap = totals.target - totals.logit
        spare = budget - totals.cost
        if not (gap > 0 and spare > 0):
            break
        chosen = -1
        chosen_amount = 0.0
        chosen_logit = 0.0
        best_rate = PROMISING * gap / spare
        least_rate = totals.hopeful * gap / spare
        for at in range(totals.rays):
            ray = state.rays[at]
            if not moves:
                ray.trial_rate = np.inf if ray.column == undone_column else ray.rate
            if ray.trial_rate < least_rate or (at == undone and not moves) or not is_open(state, ray):
                continue
            amount = at_most(ray, ray.amount + spare)
            added = amount - ray.amount
            if added <= EXACT * spare:
                continue
            logit = logit_at(state, ray, amount)
            ray.trial_rate = _rate(state, ray, amount, logit)
            if undone < 0 and not moves:
                ray.own_rate = ray.trial_rate
            # A move that spends everything and falls short leads nowhere.
            if ray.trial_rate > best_rate and (logit >= totals.target or added < 0.98 * spare):
                chosen = at
                chosen_amount = amount
                chosen_logit = logit
                best_rate = ray.trial_rate
        if chosen < 0:
            break
        move(state, state.rays[chosen], chosen_amount, chosen_logit)
    if totals.logit >= totals.target:
        _shrink(state, ROUGH, -1)
        keep_as_incumbent(state)
    else:
        go_to_incumbent(state)
