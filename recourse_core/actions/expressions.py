"""Formulas and conditions on columns, as trees that can be evaluated, bounded and stored. `parsing` builds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from recourse_core.arrays import Floats

Columns = Mapping[str, Floats]
"""Encoded values by name: a number is itself, a level is its code, and a missing value is NaN."""

# `a <= b` forgives this share of the two sides, so that 0.1 + 0.2 <= 0.3 holds.
ROUNDING = 1e-14

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
FUNCTIONS_OF_ONE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "floor": np.floor,
    "ceil": np.ceil,
}
FUNCTIONS_OF_MANY: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
_OPPOSITES = {"and": "or", "or": "and", "<=": "<", "<": "<=", "missing": "present", "present": "missing"}


@dataclass(frozen=True)
class Expression:
    """One node of a formula. A condition gives 1 for true, 0 for false and NaN where a missing value leaves it open.

    The operators, besides those of the three tables above:

    - `number` and `column`.
    - `lookup`: the entry of `table` for a category's level. It stands for a rank, and for a test of levels.
    - `if`: a condition, the value where it holds and the value where it does not.
    - `<=`, `<`, `and`, `or`, and `missing` and `present` of a column. Other conditions are rewritten as these.
    """

    operator: str
    operands: tuple["Expression", ...] = ()
    number: float = 0.0
    column: str = ""
    table: tuple[float, ...] = ()
    """One entry for each level, and a last one for a level that `train` does not have."""

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns that it reads."""
        return frozenset([self.column] if self.column else []).union(*(each.columns for each in self.operands))

    @cached_property
    def size(self) -> int:
        """The number of nodes."""
        return 1 + sum(each.size for each in self.operands)

    @cached_property
    def is_linear(self) -> bool:
        """Whether it is a sum of multiples of numbers and of lookups."""
        if not self.columns or self.operator in ("column", "lookup"):
            return True
        if self.operator == "*":
            keeps_linear = not all(each.columns for each in self.operands)
        elif self.operator == "/":
            keeps_linear = not self.operands[1].columns
        else:
            keeps_linear = self.operator in ("+", "-", "neg")
        return keeps_linear and all(each.is_linear for each in self.operands)

    def __call__(self, values: Columns) -> Floats:
        """Its value in each row; a single value if it reads no column."""
        with np.errstate(all="ignore"):
            return np.asarray(_evaluate(self, values), dtype=float)

    def negated(self) -> "Expression":
        """The opposite of a condition."""
        if self.operator == "lookup":
            return replace(self, table=tuple(1 - entry for entry in self.table))
        if self.operator == "number":
            return constant(1 - self.number)
        is_comparison = self.operator in ("<=", "<")
        operands = self.operands[::-1] if is_comparison else tuple([each.negated() for each in self.operands])
        return replace(self, operator=_OPPOSITES[self.operator], operands=operands)

    def conjuncts(self) -> list["Expression"]:
        """The conditions that must all hold for this one to."""
        if self.operator != "and":
            return [self]
        return [part for each in self.operands for part in each.conjuncts()]


def constant(number: float) -> Expression:
    return Expression("number", number=number)


def look_up(table: Floats | tuple[float, ...], codes: Floats) -> Floats:
    """The entry for each code, and NaN for a missing one."""
    return np.append(table, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def is_at_most(smaller: Floats, larger: Floats) -> Any:
    """`smaller <= larger`, but for rounding."""
    rounding = ROUNDING * (np.abs(smaller) + np.abs(larger))
    return (smaller <= larger) | ((smaller - larger <= rounding) & (rounding < np.inf))


def _evaluate(node: Expression, values: Columns) -> Any:
    parts = [_evaluate(each, values) for each in node.operands]
    match node.operator:
        case "number":
            return np.float64(node.number)
        case "column":
            return values[node.column]
        case "lookup":
            return look_up(node.table, values[node.column])
        case "missing" | "present":
            return (np.isnan(values[node.column]) == (node.operator == "missing")).astype(float)
        case "<=" | "<":
            smaller, larger = parts
            holds = is_at_most(smaller, larger) if node.operator == "<=" else ~is_at_most(larger, smaller)
            return np.where(np.isnan(smaller) | np.isnan(larger), np.nan, holds)
        case "and":  # one false part settles it, even if another is open
            return np.where(reduce(np.fmin, parts) == 0, 0.0, reduce(np.minimum, parts))
        case "or":
            return np.where(reduce(np.fmax, parts) == 1, 1.0, reduce(np.maximum, parts))
        case "if":
            condition, then, otherwise = parts
            return np.where(condition == 1, then, np.where(condition == 0, otherwise, np.nan))
        case "min" | "max":
            return reduce(FUNCTIONS_OF_MANY[node.operator], parts)
    return (ARITHMETIC.get(node.operator) or FUNCTIONS_OF_ONE[node.operator])(*parts)
