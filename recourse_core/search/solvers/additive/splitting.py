"""Where to split a node: on the variable that does most to keep its bound below the cost of a real answer."""

from typing import NamedTuple

import numpy as np

from recourse_core.compiled import Record, internal
from recourse_core.search.rule_bounds.evaluation import Evaluator, evaluate, follower_interval
from recourse_core.search.solvers.additive.master import Master
from recourse_core.search.solvers.additive.pricing import at_least, at_most, may_stay
from recourse_core.search.solvers.additive.relaxation import evaluate_at, is_optional, move_gain_and_cost, rounded
from recourse_core.search.solvers.additive.rule_rows import form_at, play_of
from recourse_core.search.solvers.additive.segments import segment_of
from recourse_core.search.solvers.additive.state import Columns, LinearRules, Scratch

# A point with less than this share of the mixture is there through rounding.
_LEAST_SHARE = 1e-9
# A follower within this share of its ratio, beyond its play, agrees with it.
_AGREEMENT = 1e-9


class Split(NamedTuple):
    variable: int
    """-1 if the node is a single point."""
    at: float
    """One child has the values up to this one, and the other has those above."""
    loss: float
    """The cost that the bound misses on account of this variable."""


@internal
def mix(master: Master, scratch: Scratch) -> None:
    """Sets `mean`, and each variable's least and greatest value in the mixture. A category takes its main level."""
    variables = scratch.variables
    for variable in variables:
        variable.mixed_low = np.inf
        variable.mixed_high = -np.inf
        scratch.mean[variable.index] = 0.0
    total = 0.0
    largest = 0.0
    for row in range(len(master.basis)):
        share = master.inverse[row, -1]
        if master.basis[row] > 0 and share > _LEAST_SHARE:
            total += share
            for variable in variables:
                value = scratch.points[master.basis[row], variable.index]
                variable.mixed_low = min(variable.mixed_low, value)
                variable.mixed_high = max(variable.mixed_high, value)
                if not variable.levels:
                    scratch.mean[variable.index] += share * value
                elif share > largest:
                    scratch.mean[variable.index] = value
            largest = max(largest, share)
    for variable in variables:
        if not total or variable.factual != variable.factual:
            scratch.mean[variable.index] = scratch.points[1, variable.index]
        elif not variable.levels:
            mean = scratch.mean[variable.index] / total
            scratch.mean[variable.index] = min(max(mean, variable.mixed_low), variable.mixed_high)


@internal
def choose_split(columns: Columns, rules: LinearRules, evaluator: Evaluator, worth: float, scratch: Scratch) -> Split:
    best = Split(-1, 0.0, -np.inf)
    for variable in scratch.variables:
        if max(variable.mixed_low, variable.low) < min(variable.mixed_high, variable.high):
            split = _split_mixed(columns, worth, scratch, variable)
            if split.loss > best.loss:
                best = split
    for follower in range(len(rules.sources)):
        split = _split_loose_follower(columns, rules, evaluator, worth, scratch, follower)
        if split.variable >= 0 and split.loss > best.loss:
            best = split
    return best if best.variable >= 0 else split_widest(columns, evaluator, scratch, -1)


@internal
def _split_mixed(columns: Columns, worth: float, scratch: Scratch, variable: Record) -> Split:
    """For a variable that has several values in the mixture, where a real point can have only one."""
    low = max(variable.mixed_low, variable.low)
    high = min(variable.mixed_high, variable.high)
    if variable.levels:
        spread = abs(move_gain_and_cost(columns, variable, high)[1] - move_gain_and_cost(columns, variable, low)[1])
        return Split(variable.index, np.floor((low + high) / 2), spread if spread < np.inf else 0.0)

    mean = min(max(scratch.mean[variable.index], low), high)
    value = rounded(variable, mean, True)
    gain, cost = move_gain_and_cost(columns, variable, value)
    shortfall = variable.move_profit - (worth * gain - variable.price * (value - variable.factual) - cost)
    rounding = cost - move_gain_and_cost(columns, variable, mean)[1]
    loss = max(shortfall, 0.0) + rounding if shortfall == shortfall else np.inf
    change_price = scratch.progress[0].change_price
    if change_price > 0 and is_optional(variable) and low <= variable.factual <= high:
        return Split(variable.index, _beside_own(variable, high > variable.factual), loss + change_price)
    # A split inside a bin would leave the same bin on both sides, so it goes to the end of the segment.
    segment = columns.table.segments[segment_of(columns.table, variable.index, mean)]
    at = mean if mean < high else low
    if shortfall > rounding or shortfall != shortfall:
        if segment.high < high:
            at = segment.high
        elif segment.low > low:
            at = np.nextafter(segment.low, -np.inf)
    return Split(variable.index, at, loss)


@internal
def _beside_own(variable: Record, is_above: bool) -> float:
    """The split that parts the person's own value from those above it, or from those below."""
    return float(variable.factual if is_above else np.nextafter(variable.factual, -np.inf))


@internal
def _split_loose_follower(
    columns: Columns, rules: LinearRules, evaluator: Evaluator, worth: float, scratch: Scratch, follower: int
) -> Split:
    """For a follower whose value in the mixture is not what its formula gives there."""
    person = scratch.progress[0].person
    width = len(scratch.best)
    variable = scratch.variables[width + follower]
    claimed = scratch.mean[variable.index]
    play = 0.0
    if rules.is_ratio[person, follower]:
        real = form_at(rules.numerator[person, follower], scratch.variables[:width], scratch.mean)
        real /= form_at(rules.denominator[person, follower], scratch.variables[:width], scratch.mean)
        play = play_of(rules, person, follower, scratch.variables)
    else:
        evaluate_at(evaluator, scratch.mean)
        real = follower_interval(evaluator, follower).low
    if not abs(real - claimed) > play + _AGREEMENT * (abs(real) + abs(claimed)):
        return Split(-1, 0.0, 0.0)
    loss = worth * (move_gain_and_cost(columns, variable, claimed)[0] - move_gain_and_cost(columns, variable, real)[0])
    loss = loss if loss == loss else np.inf
    if rules.is_ratio[person, follower]:
        # The claimed value becomes an end of the range, where the rows are exact.
        at = claimed if real > claimed else np.nextafter(claimed, -np.inf)
        if variable.low <= at < variable.high:
            return Split(variable.index, at, loss)
    split = split_widest(columns, evaluator, scratch, evaluator.program.follower_steps[follower])
    return Split(split.variable, split.at, loss)


@internal
def split_widest(columns: Columns, evaluator: Evaluator, scratch: Scratch, step: int) -> Split:
    """Halves the costliest range among the columns that a step of the rules reads.

    With -1, the step is the rule that the mixture breaks, and if there is none any column will do.
    """
    if step < 0 and len(evaluator.results) and not evaluate_at(evaluator, scratch.mean):
        step = evaluate(evaluator).doubtful_step
    chosen = -1
    chosen_rank = (False, 0.0)
    for column in range(len(scratch.best)):
        variable = scratch.variables[column]
        if variable.low < variable.high:
            span = np.inf if variable.levels else (variable.high - variable.low) * columns.cost_table.rate[column]
            rank = (step >= 0 and evaluator.program.reads[step, column], span)
            if chosen < 0 or rank > chosen_rank:
                chosen = column
                chosen_rank = rank
    if chosen < 0:
        return Split(-1, 0.0, 0.0)
    variable = scratch.variables[chosen]
    if may_stay(variable) and scratch.mean[chosen] == variable.factual:
        return Split(chosen, _beside_own(variable, variable.high > variable.factual), 0.0)
    middle = (variable.low + variable.high) / 2
    return Split(chosen, middle if middle < variable.high else variable.low, 0.0)


@internal
def ends_beside(variable: Record, at: float) -> tuple[float, float]:
    """The greatest allowed value up to `at`, and the least one above it."""
    if variable.levels:
        return np.floor(at), np.floor(at) + 1
    return at_most(variable, at), at_least(variable, np.nextafter(at, np.inf))
