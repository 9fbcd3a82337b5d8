"""Arithmetic on columns, for derived columns and inequalities. Parsed, never executed."""

import ast
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.errors import InputError

MAX_DEPTH = 200

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_OF_ONE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "floor": np.floor,
    "ceil": np.ceil,
}
_OF_MANY: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Expression:
    """A function of columns."""

    evaluate: Callable[[Mapping[str, Floats]], Any]
    columns: frozenset[str]
    is_linear: bool

    def __call__(self, values: Mapping[str, Floats]) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.evaluate(values), dtype=float)


@dataclass(frozen=True)
class Inequality:
    """`smaller <= larger`, or `<` if strict."""

    text: str
    smaller: Expression
    larger: Expression
    is_strict: bool


def parse_formula(text: str, where: str) -> Expression:
    tree, quoted = _parse(text, where)
    return _compile(tree, quoted, where)


def parse_inequalities(text: str, where: str) -> list[Inequality]:
    """One inequality for each comparison in `text`, which may chain them."""
    tree, quoted = _parse(text, where)
    if not isinstance(tree, ast.Compare) or not all(
        isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in tree.ops
    ):
        raise InputError(f"{where}: {text!r} must compare with <=, <, >= or >")
    sides = [_compile(side, quoted, where) for side in (tree.left, *tree.comparators)]
    found = []
    for left, op, right in zip(sides, tree.ops, sides[1:], strict=False):
        smaller, larger = (left, right) if isinstance(op, ast.Lt | ast.LtE) else (right, left)
        found.append(Inequality(text, smaller, larger, isinstance(op, ast.Lt | ast.Gt)))
    return found


def _parse(text: str, where: str) -> tuple[ast.expr, dict[str, str]]:
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        quoted[key := f"quoted__{len(quoted)}"] = match[1]
        return key

    too_deep = InputError(
        f"{where}: a formula may chain or nest at most {MAX_DEPTH} operations; group a long sum in brackets"
    )
    try:
        tree = ast.parse(re.sub(r"`([^`]+)`", placeholder, text).strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"{where}: cannot read {text[:200]!r}; put names with spaces in `backticks`") from None
    except (RecursionError, MemoryError):  # how Python's parser gives up
        raise too_deep from None
    if _depth(tree) > MAX_DEPTH:
        raise too_deep
    return tree, quoted


def _depth(tree: ast.expr) -> int:
    """The longest chain of operations, counted without recursion."""
    depth = -1
    level = [tree]
    while level:
        level = [child for node in level for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        depth += 1
    return depth


def _compile(node: ast.expr, quoted: Mapping[str, str], where: str) -> Expression:
    def applied(function: Callable[..., Any], parts: list[Expression], is_linear: bool) -> Expression:
        columns = frozenset().union(*(part.columns for part in parts))
        is_linear = not columns or (is_linear and all(part.is_linear for part in parts))
        return Expression(lambda values: function(*(part.evaluate(values) for part in parts)), columns, is_linear)

    match node:
        case ast.Constant(value=int() | float() as number) if number <= sys.float_info.max:
            return Expression(lambda _: float(number), frozenset(), True)
        case ast.Name(id=name):
            column = quoted.get(name, name)
            return Expression(lambda values: values[column], frozenset([column]), True)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return applied(np.negative, [_compile(operand, quoted, where)], True)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            first = _compile(left, quoted, where)
            second = _compile(right, quoted, where)
            scales = isinstance(op, ast.Mult | ast.Div) and not second.columns
            is_linear = isinstance(op, ast.Add | ast.Sub) or scales or (isinstance(op, ast.Mult) and not first.columns)
            return applied(_OPERATORS[type(op)], [first, second], is_linear)
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _OF_ONE:
            return applied(_OF_ONE[name], [_compile(argument, quoted, where)], False)
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_] as arguments, keywords=[]) if name in _OF_MANY:
            parts = [_compile(argument, quoted, where) for argument in arguments]
            return applied(lambda *values: reduce(_OF_MANY[name], values), parts, False)
    allowed = ", ".join([*_OF_MANY, *_OF_ONE])
    raise InputError(
        f"{where}: {ast.unparse(node)[:200]!r} is not allowed; use columns, numbers, + - * / **, {allowed}"
    )
