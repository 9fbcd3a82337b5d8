"""Runs a `Program` over a box of points. The box of a single point gives exact values and a certain verdict."""

from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.rules import DUST
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, internal
from recourse_core.search.rule_bounds import arithmetic
from recourse_core.search.rule_bounds.arithmetic import Interval, condition, exactly, is_nan, negative, opposite, rising
from recourse_core.search.rule_bounds.program import Op, Program

_RESULT = np.dtype([("low", np.float64), ("high", np.float64), ("may_be_nan", np.bool_)], align=True)


class Evaluator(NamedTuple):
    """A program, with room to run it. Each thread needs its own."""

    program: Program
    low: Floats
    high: Floats
    """The box to run it on, which the caller fills in. A category's side is a span of codes."""
    results: Any
    """Each step's interval."""

    @classmethod
    def of(cls, program: Program) -> "Evaluator":
        columns = program.reads.shape[1]
        return cls(program, np.zeros(columns), np.zeros(columns), np.zeros(len(program.steps), dtype=_RESULT))


class Verdict(NamedTuple):
    may_hold: bool
    """False only if every point of the box breaks a rule."""
    doubtful_step: int
    """A check that some point of the box may fail, or -1 if all of them keep every rule."""


@inlined
def turn_to(evaluator: Evaluator, person: int) -> None:
    """Works out what does not depend on the box. Call it before evaluating anything for that person."""
    _run_list(evaluator, len(evaluator.low) + 1, evaluator.program.inputs[person])


@inlined
def evaluate(evaluator: Evaluator) -> Verdict:
    """Bounds every step over the evaluator's box. `follower_interval` then gives the followers."""
    return evaluate_again(evaluator, len(evaluator.low))


@inlined
def evaluate_again(evaluator: Evaluator, column: int) -> Verdict:
    """A quicker `evaluate`, for when only this column's side has changed since the last."""
    program = evaluator.program
    _run_list(evaluator, column, program.tables[:0])
    doubtful_step = -1
    for step in program.check_steps:
        check = evaluator.results[step]
        if check.high != 1:
            return Verdict(False, step)
        if check.low < 1 or check.may_be_nan:
            doubtful_step = step
    return Verdict(True, doubtful_step)


@inlined
def follower_interval(evaluator: Evaluator, follower: int) -> Interval:
    return _result(evaluator.results, evaluator.program.follower_steps[follower])


@inlined
def _result(results: Any, step: int) -> Interval:
    return Interval(results[step].low, results[step].high, results[step].may_be_nan)


@inlined
def _run_list(evaluator: Evaluator, run: int, inputs: Floats) -> None:
    """Only the steps that depend on no column read `inputs`."""
    program = evaluator.program
    if program.first_run[run] < program.first_run[run + 1]:
        chosen = program.runs[program.first_run[run] : program.first_run[run + 1]]
        _run(program.steps, chosen, program.tables, inputs, evaluator.low, evaluator.high, evaluator.results)


@internal
def _run(steps: Any, chosen: Ints, tables: Floats, inputs: Floats, low: Floats, high: Floats, results: Any) -> None:
    for at in chosen:
        step = steps[at]
        if step.op == Op.CHOSEN:
            column = int(step.number)
            found = Interval(low[column], high[column], low[column] != low[column])
        elif step.op == Op.INPUT:
            found = exactly(inputs[int(step.number)])
        else:
            found = _run_step(step, tables, results)
        results[at].low = found.low
        results[at].high = found.high
        results[at].may_be_nan = found.may_be_nan


@inlined
def _run_step(step: Any, tables: Floats, results: Any) -> Interval:
    op = step.op
    a = _result(results, step.first)
    b = _result(results, step.second)
    if op == Op.NUMBER:
        return exactly(step.number)
    if op == Op.AS_TYPED:
        return rising(a, _as_typed(a.low), _as_typed(a.high))
    if op == Op.REPLACE:  # `a`, with an end that equals `b` moved to the third operand
        other = results[step.third].low
        return Interval(other if a.low == b.low else a.low, other if a.high == b.low else a.high, a.may_be_nan)
    if op == Op.LOOKUP:
        return arithmetic.look_up(tables[step.table_start : step.table_end], a)
    if op == Op.MISSING:
        return condition(is_nan(a), a.may_be_nan)
    if op == Op.NEGATIVE:
        return negative(a)
    if op == Op.ADD:
        return arithmetic.add(a, b)
    if op == Op.SUBTRACT:
        return arithmetic.add(a, negative(b))
    if op == Op.MULTIPLY:
        return arithmetic.multiply(a, b)
    if op == Op.DIVIDE:
        return arithmetic.divide(a, b)
    if op == Op.POWER:
        return arithmetic.power(a, b)
    if op == Op.MIN:
        return arithmetic.minimum(a, b)
    if op == Op.MAX:
        return negative(arithmetic.minimum(negative(a), negative(b)))
    if op == Op.ABS:
        return arithmetic.absolute(a)
    if op == Op.SQRT:
        return rising(a, np.sqrt(a.low), np.sqrt(a.high))
    if op == Op.LOG:
        return rising(a, np.log(a.low), np.log(a.high))
    if op == Op.LOG1P:
        return rising(a, np.log1p(a.low), np.log1p(a.high))
    if op == Op.EXP:
        return rising(a, np.exp(a.low), np.exp(a.high))
    if op == Op.FLOOR:
        return rising(a, np.floor(a.low), np.floor(a.high))
    if op == Op.CEIL:
        return rising(a, np.ceil(a.low), np.ceil(a.high))
    if op == Op.ROUND:  # to multiples of one over the number
        return rising(a, np.rint(a.low * step.number) / step.number, np.rint(a.high * step.number) / step.number)
    if op == Op.REMOVE_DUST:
        return rising(a, _without_dust(a.low, step.number), _without_dust(a.high, step.number))
    if op == Op.AT_MOST:
        return arithmetic.at_most(a, b)
    if op == Op.NOT:
        return opposite(a)
    if op == Op.AND:
        return arithmetic.both(a, b)
    if op == Op.OR:
        return opposite(arithmetic.both(opposite(a), opposite(b)))
    if op == Op.IF:
        return arithmetic.choose(a, b, _result(results, step.third))
    if op == Op.DIFFERS:  # from the single value `b`; a missing value differs from nothing
        return condition(a.low > b.low or a.high < b.low, a.low < b.low or a.high > b.low)
    if op == Op.IS_AMOUNT:
        return _is_amount(a, tables[step.table_start : step.table_end])
    return _keeps(a, b, results[step.third].low, step.number > 0)


@inlined
def _as_typed(value: float) -> float:
    """`precision.as_typed` of one value."""
    scale = 10.0 ** (6 - np.floor(np.log10(abs(value))))
    typed = np.rint(value * scale) / scale
    return typed if scale >= 1 and np.float32(typed) == np.float32(value) else value


@inlined
def _without_dust(value: float, per_unit: float) -> float:
    written = np.rint(value * per_unit) / per_unit
    return written if abs(written - value) <= DUST / per_unit else value


@inlined
def _is_amount(a: Interval, codes: Floats) -> Interval:
    """Whether a value is finite and no code."""
    is_sure = np.isfinite(a.low) and np.isfinite(a.high) and not a.may_be_nan
    for code in codes:
        is_sure &= not a.low <= code <= a.high
    return condition(is_sure, a.low < a.high or (np.isfinite(a.low) and (is_sure or a.may_be_nan)))


@inlined
def _keeps(smaller: Interval, larger: Interval, excess_today: float, is_strict: bool) -> Interval:
    """Whether an inequality of `require` holds. Someone who breaks it today may go on doing so, but by no more."""
    excess = arithmetic.add(smaller, negative(larger))
    if is_nan(excess):
        return exactly(1.0 if excess_today != excess_today else 0.0)
    is_met = condition(excess.high < 0, excess.low < 0) if is_strict else arithmetic.at_most(smaller, larger)
    was_broken = excess_today >= 0 if is_strict else excess_today > 0
    must_hold = is_met.low == 1 or (was_broken and excess.high <= excess_today)
    may_hold = is_met.high == 1 or (was_broken and excess.low <= excess_today)
    stays_unknown = excess.may_be_nan and excess_today != excess_today
    return condition(must_hold and not excess.may_be_nan, may_hold or stays_unknown)
