"""From the text of a formula or a rule to its tree. Python's parser reads the text, and nothing is ever executed."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from recourse_core.actions.expressions import FUNCTIONS_OF_MANY, FUNCTIONS_OF_ONE, Expression, constant
from recourse_core.arrays import Floats
from recourse_core.data.schema import Column, Schema
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion

# Trees are walked by recursion, for which Python allows 1,000 frames.
MAX_DEPTH = 200
# `==` is rewritten as two comparisons, so nesting could double a tree at each level.
MAX_NODES = 100_000

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_TRUTHS = {"true": True, "false": False}
_QUOTED = re.compile(r"""`(?P<name>[^`]+)`|"(?P<double>[^"]*)"|'(?P<single>[^']*)'""")
_IF_THEN = re.compile(r"(?s)if\b(?P<condition>.+?),?\s*\bthen\b(?P<consequence>.+)")


def names_in(text: str, where: str) -> list[str]:
    """The names that a formula or a rule reads as columns."""
    nodes = list(ast.walk(_syntax_tree(text, where)))
    functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    names = [node.id for node in nodes if isinstance(node, ast.Name) and id(node) not in functions]
    return list(dict.fromkeys(names))


def levels_in(text: str, where: str) -> Iterator[tuple[str, str]]:
    """Each column that a rule compares with a text, and that text."""
    for node in ast.walk(_syntax_tree(text, where)):
        for sides in pairwise([node.left, *node.comparators]) if isinstance(node, ast.Compare) else ():
            for side, other in (sides, sides[::-1]):
                levels = map(_literal, getattr(other, "elts", [other]))
                if isinstance(side, ast.Name):
                    yield from ((side.id, level) for level in levels if isinstance(level, str))


@dataclass(frozen=True)
class Parser:
    """Reads formulas and rules on the columns of a schema."""

    schema: Schema
    ranks: Mapping[str, Floats]
    """For ordered categories, each code's place in the order."""
    where: str
    """The job's key, for messages."""
    ranks_numbers: bool = False
    """Whether an ordered category whose levels are numbers reads as its rank, and not as the level itself."""

    def formula(self, text: str) -> Expression:
        """Arithmetic, such as `debt / income`."""
        return self._number(_syntax_tree(text, self.where))

    def condition(self, text: str) -> Expression:
        """A rule, such as `if line == "none" then support == "no line"`."""
        return self._condition(_syntax_tree(text, self.where))

    def _number(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as number) if number <= sys.float_info.max:
                return constant(float(number))
            case ast.Name(id=name):
                return self._column_as_number(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._node("neg", self._number(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._node(_ARITHMETIC[type(op)], self._number(left), self._number(right))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS_OF_ONE:
                return self._node(name, self._number(argument))
            case ast.Call(func=ast.Name(id=name), args=[_, _, *_] as many, keywords=[]) if name in FUNCTIONS_OF_MANY:
                return self._node(name, *map(self._number, many))
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self._node("if", self._condition(test), self._number(then), self._number(otherwise))
        allowed = ", ".join([*FUNCTIONS_OF_MANY, *FUNCTIONS_OF_ONE])
        self._fail(f"{ast.unparse(node)[:200]!r} is not allowed; use columns, numbers, + - * / **, {allowed}")

    def _condition(self, node: ast.expr) -> Expression:
        match node:
            case ast.BoolOp(op=op, values=operands):
                return self._node("and" if isinstance(op, ast.And) else "or", *map(self._condition, operands))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._condition(operand).negated()
            case ast.Compare(left=left, ops=ops, comparators=others):
                sides = pairwise([left, *others])
                parts = [self._comparison(one, op, other) for op, (one, other) in zip(ops, sides, strict=True)]
                return parts[0] if len(parts) == 1 else self._node("and", *parts)
            case ast.Call(func=ast.Name(id="missing"), args=[ast.Name(id=name)], keywords=[]):
                return Expression("missing", column=self._column(name).name)
            case ast.Name(id=name) if self._is_flag(name):
                return self._comparison(node, ast.Eq(), ast.Constant(True))
        self._fail(f"{ast.unparse(node)[:200]!r} must compare with <=, <, >=, >, == or !=")

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Expression:
        match op:
            case ast.NotEq() | ast.NotIn():
                return self._comparison(left, ast.Eq() if isinstance(op, ast.NotEq) else ast.In(), right).negated()
            case ast.In() if isinstance(right, ast.List | ast.Tuple | ast.Set) and right.elts:
                if column := self._category(left):
                    return self._is_among(column, right.elts)
                return self._node("or", *(self._equal(left, each) for each in right.elts))
            case ast.Eq():
                return self._equal(left, right)
            case ast.Lt() | ast.LtE():
                return self._ordered("<" if isinstance(op, ast.Lt) else "<=", left, right)
            case ast.Gt() | ast.GtE():
                return self._ordered("<" if isinstance(op, ast.Gt) else "<=", right, left)
        self._fail("compare with <=, <, >=, >, == or !=, or with `in` and a list, or ask `missing(column)`")

    def _equal(self, left: ast.expr, right: ast.expr) -> Expression:
        if all(isinstance(side, ast.Compare | ast.BoolOp) for side in (left, right)):
            one = self._condition(left)
            other = self._condition(right)
            return self._node("and", self._node("or", one.negated(), other), self._node("or", one, other.negated()))
        for side, level in ((left, right), (right, left)):
            if (column := self._category(side)) and _literal(level) is not None:
                return self._is_among(column, [level])
        return self._node("and", self._ordered("<=", left, right), self._ordered("<=", right, left))

    def _ordered(self, operator: str, smaller: ast.expr, larger: ast.expr) -> Expression:
        for side, level in ((smaller, larger), (larger, smaller)):
            if not (isinstance(side, ast.Name) and isinstance(_literal(level), str)):
                continue
            column = self._column(side.id)
            if column.name not in self.ranks:
                kind = "a number" if column.is_number else "a category without an `order`"
                self._fail(f"{side.id!r} is {kind}, so it cannot be compared with {_literal(level)!r} in this way")
            ranks = np.append(self.ranks[column.name], np.nan)
            lead = (ranks[self._code(column, level)] - ranks) * (1 if side is smaller else -1)
            return _lookup(column, np.where(np.isnan(lead), np.nan, lead > 0 if operator == "<" else lead >= 0))
        return self._node(operator, self._number(smaller), self._number(larger))

    def _is_among(self, column: Column, levels: list[ast.expr]) -> Expression:
        codes = [self._code(column, level) for level in levels]
        return _lookup(column, np.isin(np.arange(len(column.levels) + 1), codes))

    def _code(self, column: Column, node: ast.expr) -> int:
        level = _literal(node)
        if level is None:
            self._fail(f'{ast.unparse(node)[:200]!r} is no level of {column.name!r}; write levels in "quotes"')
        if column.code(level) == len(column.levels):
            hint = suggestion(str(level), column.levels)
            self._fail(f"`train` has no level {level!r} in {column.name!r}{hint}")
        return column.code(level)

    def _column(self, name: str) -> Column:
        """The column of this name, or the one-hot group that it is in."""
        known = {member: column for column in self.schema.columns for member in column.members} | self.schema.by_name
        if name not in known:
            self._fail(f"there is no column {name!r}{suggestion(name, known)}")
        return known[name]

    def _category(self, node: ast.expr) -> Column | None:
        if not isinstance(node, ast.Name):
            return None
        column = self._column(node.id)
        return None if column.is_number or column.name != node.id else column

    def _is_flag(self, name: str) -> bool:
        column = self._column(name)
        is_binary = column.whole and column.low >= 0 and column.high <= 1
        return is_binary or name in column.members or (bool(column.levels) and set(column.levels) <= {0, 1})

    def _column_as_number(self, name: str) -> Expression:
        column = self._column(name)
        if column.is_number:
            return Expression("column", column=name)
        if name in column.members:
            return _lookup(column, np.arange(len(column.levels) + 1) == column.code(name))
        has_numbers = bool(column.levels) and not any(isinstance(level, str) for level in column.levels)
        if name in self.ranks and (self.ranks_numbers or not has_numbers):
            return _lookup(column, np.append(self.ranks[name], np.nan))
        if has_numbers:
            return _lookup(column, [*column.levels, np.nan])
        example = f', or name a level, as in {name} == "{column.levels[0]}"' if column.levels else ""
        self._fail(f"{name!r} is a category; give its action an `order` to read it as a number{example}")

    def _node(self, operator: str, *operands: Expression) -> Expression:
        node = Expression(operator, operands)
        if node.size > MAX_NODES:
            self._fail(f"a formula may have at most {MAX_NODES:,} parts")
        # Cached from the leaves up, these never recurse.
        _ = node.columns, node.is_linear
        return node

    def _fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.where}: {cause}")


def _lookup(column: Column, table: Any) -> Expression:
    return Expression("lookup", column=column.name, table=tuple(map(float, table)))


def _literal(node: ast.expr) -> Any:
    """The text, number or truth value that a node spells out, or None."""
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
    return None


def _syntax_tree(text: str, where: str) -> ast.expr:
    # Quoted names and levels are set aside, so that no word in them is taken for `then`, and no backslash is read.
    quoted: dict[str, re.Match[str]] = {}

    def placeholder(match: re.Match[str]) -> str:
        quoted[key := f"quoted__{len(quoted)}"] = match
        return f" {key} "

    plain = _QUOTED.sub(placeholder, text).strip()
    if rule := _IF_THEN.fullmatch(plain):
        plain = f"not ({rule['condition']}) or ({rule['consequence']})"
    too_deep = InputError(
        f"{where}: a formula may chain or nest at most {MAX_DEPTH} operations; group a long sum in brackets"
    )
    try:
        tree = ast.parse(plain, mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(
            f'{where}: cannot read {text[:200]!r}; put names with spaces in `backticks` and levels in "quotes", '
            "and write equality as =="
        ) from None
    except (RecursionError, MemoryError):  # how Python's parser gives up
        raise too_deep from None
    if _depth(tree) > MAX_DEPTH:
        raise too_deep
    return _Restore(quoted).visit(tree)


class _Restore(ast.NodeTransformer):
    """Puts back what was set aside, and reads YAML's `true` and `false`."""

    def __init__(self, quoted: Mapping[str, re.Match[str]]) -> None:
        self.quoted = quoted

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if match := self.quoted.get(node.id):
            return ast.Name(match["name"]) if match["name"] else ast.Constant(match[0][1:-1])
        return ast.Constant(_TRUTHS[node.id]) if node.id in _TRUTHS else node


def _depth(tree: ast.expr) -> int:
    """The longest chain of operations, counted without recursion."""
    depth = -1
    level = [tree]
    while level:
        level = [child for node in level for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        depth += 1
    return depth
