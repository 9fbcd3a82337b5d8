"""An action set's followers, `require` and `policy`, flattened into a list of steps that compiled code can run.

The steps say what `JointRules.follow`, `JointRules.hold` and `RowBounds.complete` do to a point. Those stay the judges
of all advice, and a test holds the two against each other.
"""

from enum import IntEnum, auto
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.expressions import Expression
from recourse_core.actions.limits import limits_for
from recourse_core.actions.row_bounds import ROUNDING, RowBounds
from recourse_core.actions.rules import Follower, Inequality
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.precision import SINGLE_DUST, decimals_of


class Op(IntEnum):
    """What a step does. `evaluation._run_step` spells each one out."""

    NUMBER = auto()
    INPUT = auto()
    CHOSEN = auto()
    AS_TYPED = auto()
    REPLACE = auto()
    LOOKUP = auto()
    MISSING = auto()
    NEGATIVE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MIN = auto()
    MAX = auto()
    ABS = auto()
    SQRT = auto()
    LOG = auto()
    LOG1P = auto()
    EXP = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    REMOVE_DUST = auto()
    AT_MOST = auto()
    NOT = auto()
    AND = auto()
    OR = auto()
    IF = auto()
    DIFFERS = auto()
    IS_AMOUNT = auto()
    KEEPS = auto()


_SYMBOLS = {
    "neg": Op.NEGATIVE,
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "**": Op.POWER,
    "<=": Op.AT_MOST,
}

STEP = np.dtype(
    [
        ("op", np.int64),
        ("first", np.int64),  # the operands: earlier steps
        ("second", np.int64),
        ("third", np.int64),
        ("number", np.float64),  # a constant, the index of an input or a changeable column, or a setting of the op
        ("table_start", np.int64),  # a lookup's entries or a column's codes, in `Program.tables`
        ("table_end", np.int64),
    ]
)


class Program(NamedTuple):
    steps: Any
    """`STEP` records, each after its operands."""
    tables: Floats
    inputs: Floats
    """A row for each person: their own values, and their limits on columns that a link drags."""
    follower_steps: Ints
    """The step that gives each follower's value."""
    follower_positions: Ints
    """In the schema."""
    check_steps: Ints
    """The conditions that an allowed point meets."""
    reads: Bools
    """For each step, the changeable columns that it depends on."""
    columns_read: Ints
    """Those that any step does."""
    first_run: Ints
    runs: Ints
    """Lists of steps, and where each starts: those that depend on each column in turn, on any, and on none."""


def sides_of(action_set: ActionSet) -> Ints:
    """Where the model reads each column of the schema from, in a list of the changeable columns and then the followers.

    It is -1 for a column that never moves.
    """
    followers = [action_set.schema.positions[follower.name] for follower in action_set.rules.followers]
    sides = np.full(len(action_set.schema.columns), -1)
    sides[action_set.columns] = np.arange(len(action_set.columns))
    sides[followers] = len(action_set.columns) + np.arange(len(followers))
    return sides


def compile_rules(row_bounds: RowBounds) -> Program:
    """The program for these people. It has no steps if the action set has no rules."""
    action_set = row_bounds.action_set
    compiler = _Compiler(row_bounds)
    followers = [compiler.add_follower(follower) for follower in action_set.rules.followers]
    for rule in action_set.rules.inequalities:
        compiler.add_requirement(rule)
    compiler.checks += [compiler.expression(rule.condition, compiler.after) for rule in action_set.policy_rules]
    positions = [action_set.schema.positions[follower.name] for follower in action_set.rules.followers]
    reads = np.array(compiler.reads, dtype=bool).reshape(len(compiler.steps), len(action_set.columns))
    runs = [np.flatnonzero(each) for each in (*reads.T, reads.any(axis=1), ~reads.any(axis=1))]
    return Program(
        steps=np.array(compiler.steps, dtype=STEP),
        tables=np.array(compiler.tables, dtype=float),
        inputs=np.array(compiler.inputs, dtype=float).reshape(len(compiler.inputs), len(row_bounds)).T.copy(),
        follower_steps=np.array(followers, dtype=np.int64),
        follower_positions=np.array(positions, dtype=np.int64),
        check_steps=np.array(compiler.checks, dtype=np.int64),
        reads=reads,
        columns_read=np.flatnonzero(reads.any(axis=0)),
        first_run=np.cumsum([0, *map(len, runs)]),
        runs=np.concatenate(runs),
    )


class _Compiler:
    """Its methods add steps, and give the index of the one that holds their result."""

    def __init__(self, row_bounds: RowBounds) -> None:
        self.row_bounds = row_bounds
        self.action_set = row_bounds.action_set
        self.steps: list[tuple[Any, ...]] = []
        self.reads: list[Bools] = []
        self.tables: list[float] = []
        self.inputs: list[Floats] = []
        self.checks: list[int] = []
        self.before = {name: self.input(values) for name, values in sorted(row_bounds.rule_inputs.items())}
        self.after = dict(self.before)
        for column, name in enumerate(self.action_set.names):
            if name in self.before:
                self.after[name] = self.step(Op.CHOSEN, number=column)
                if column in row_bounds.singles:
                    # Rules read a value in single precision as it was typed: 0.3, and not 0.30000001.
                    self.after[name] = self.step(Op.AS_TYPED, self.after[name])

    def step(self, op: Op, *operands: int, number: float = 0.0, table: Any = ()) -> int:
        reads = np.arange(len(self.action_set.columns)) == (number if op == Op.CHOSEN else -1)
        for operand in operands:
            reads |= self.reads[operand]
        table_start = len(self.tables)
        self.tables.extend(table)
        self.steps.append((op, *(*operands, 0, 0, 0)[:3], number, table_start, len(self.tables)))
        self.reads.append(reads)
        return len(self.steps) - 1

    def constant(self, number: float) -> int:
        return self.step(Op.NUMBER, number=number)

    def input(self, values: Floats) -> int:
        self.inputs.append(values)
        return self.step(Op.INPUT, number=len(self.inputs) - 1)

    def fold(self, op: Op, operands: list[int]) -> int:
        return reduce(lambda first, second: self.step(op, first, second), operands)

    def expression(self, node: Expression, columns: dict[str, int]) -> int:
        operands = [self.expression(each, columns) for each in node.operands]
        match node.operator:
            case "number":
                return self.constant(node.number)
            case "column":
                return columns[node.column]
            case "lookup":
                return self.step(Op.LOOKUP, columns[node.column], table=node.table)
            case "missing":
                return self.step(Op.MISSING, columns[node.column])
            case "present":
                return self.step(Op.NOT, self.step(Op.MISSING, columns[node.column]))
            case "<":
                return self.step(Op.NOT, self.step(Op.AT_MOST, *reversed(operands)))
            case "min" | "max" | "and" | "or":
                return self.fold(Op[node.operator.upper()], operands)
        return self.step(_SYMBOLS.get(node.operator) or Op[node.operator.upper()], *operands)

    def add_follower(self, follower: Follower) -> int:
        """Gives the value that the model reads."""
        name = follower.name
        if follower.formula is not None:
            value = self.expression(follower.formula, self.after)
            moves = [
                self.step(Op.DIFFERS, self.after[each], self.before[each]) for each in sorted(follower.formula.columns)
            ]
        else:
            shifts = [
                self.step(Op.MULTIPLY, self.constant(link.by), self._move(link.column)) for link in follower.links
            ]
            value = self.step(Op.ADD, self.after[name], self.fold(Op.ADD, shifts))
            moves = [self.step(Op.DIFFERS, shift, self.constant(0)) for shift in shifts]
        if follower.decimals is not None:
            value = self.step(Op.ROUND, value, number=10.0**follower.decimals)
        elif follower.column.precision:
            value = self.step(Op.REMOVE_DUST, value, number=10.0 ** decimals_of(follower.column.precision))

        codes = follower.column.codes
        follows = self.step(Op.AND, self.fold(Op.OR, moves), self.step(Op.IS_AMOUNT, self.before[name], table=codes))
        self.checks.append(self.step(Op.IF, follows, self.step(Op.IS_AMOUNT, value, table=codes), self.constant(1)))
        self.after[name] = self.step(Op.IF, follows, value, self.after[name])
        if name in self.action_set.names:
            self._keep_within_limits(name)
        rows = self.row_bounds.rows
        if name not in rows.singles:
            return self.after[name]
        stored = self.input(rows.values[:, self.action_set.schema.positions[name]])
        return self.step(Op.REPLACE, self.after[name], self.before[name], stored)

    def add_requirement(self, rule: Inequality) -> None:
        sides = (rule.smaller, rule.larger)
        excess_today = self.step(Op.SUBTRACT, *(self.expression(side, self.before) for side in sides))
        after = (self.expression(side, self.after) for side in sides)
        self.checks.append(self.step(Op.KEEPS, *after, excess_today, number=rule.is_strict))

    def _move(self, name: str) -> int:
        """How far a column has moved, in ranks if it is a category; 0 if that is not known."""
        ends = [self.after[name], self.before[name]]
        if name in self.action_set.rules.ranks:
            ends = [self.step(Op.LOOKUP, end, table=[*self.action_set.rules.ranks[name], np.nan]) for end in ends]
        move = self.step(Op.SUBTRACT, *ends)
        return self.step(Op.IF, self.step(Op.MISSING, move), self.constant(0), move)

    def _keep_within_limits(self, name: str) -> None:
        """A column that advice may also change keeps its own limits when it is dragged."""
        row_bounds = self.row_bounds
        column = self.action_set.names.index(name)
        limits = limits_for(self.action_set, row_bounds.rows, row_bounds.factual)
        tolerance = SINGLE_DUST if column in row_bounds.singles else ROUNDING
        own = np.abs(row_bounds.factual[:, column])
        for sign, limit in ((-1, limits.lowest[:, column]), (1, limits.highest[:, column])):
            end = self.input(limit + sign * tolerance * (np.abs(limit) + own))
            is_within = self.step(Op.AT_MOST, *(self.after[name], end)[::sign])
            self.checks.append(self.step(Op.IF, self.step(Op.MISSING, is_within), self.constant(1), is_within))
