"""Interval arithmetic: bounds on a formula over a box of values.

The bounds hold for every value that is not NaN. They are NaN themselves where a missing value makes the formula
missing throughout. Those of a condition are whether it surely holds, and whether it may.
"""

from functools import reduce

import numpy as np

from recourse_core.actions.expressions import FUNCTIONS_OF_MANY, FUNCTIONS_OF_ONE, Columns, Expression, is_at_most
from recourse_core.arrays import Floats

Interval = tuple[Floats, Floats]

# Where each rising function's domain starts.
_DOMAINS = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}


def interval(expression: Expression, lows: Columns, highs: Columns) -> Interval:
    """Bounds for each box. A category's box is a range of its codes."""
    with np.errstate(all="ignore"):
        return _interval(expression, lows, highs)


def lookup_interval(table: Floats | tuple[float, ...], low: Floats, high: Floats) -> Interval:
    """The least and the greatest entry for the codes from `low` to `high`."""
    codes = np.arange(len(table))
    entries = np.where((low[:, None] <= codes) & (codes <= high[:, None]), table, np.nan)
    return np.fmin.reduce(entries, axis=1), np.fmax.reduce(entries, axis=1)


def _interval(node: Expression, lows: Columns, highs: Columns) -> Interval:
    parts = [_interval(each, lows, highs) for each in node.operands]
    match node.operator:
        case "number" | "missing" | "present":  # advice never makes or fills a missing value
            return node(lows), node(lows)
        case "column":
            return lows[node.column], highs[node.column]
        case "lookup":
            return lookup_interval(node.table, lows[node.column], highs[node.column])
        case "<=" | "<":
            (least, most), (other_least, other_most) = parts
            is_known = ~np.isnan(least) & ~np.isnan(other_least)
            surely = ~is_at_most(other_least, most) if node.operator == "<" else most <= other_least
            maybe = least < other_most if node.operator == "<" else is_at_most(least, other_most)
            return (surely & is_known).astype(float), (maybe & is_known).astype(float)
        case "and" | "or":
            combine = np.minimum if node.operator == "and" else np.maximum
            surely, maybe = (reduce(combine, map(np.nan_to_num, ends)) for ends in zip(*parts, strict=True))
            return surely, maybe
        case "if":
            (surely, maybe), then, otherwise = parts
            low = np.fmin(np.where(maybe == 1, then[0], np.nan), np.where(surely == 1, np.nan, otherwise[0]))
            high = np.fmax(np.where(maybe == 1, then[1], np.nan), np.where(surely == 1, np.nan, otherwise[1]))
            return low, high
    low, high = _arithmetic(node.operator, parts)
    is_missing = reduce(np.logical_or, [np.isnan(part[0]) for part in parts])
    # Any other NaN, as from inf - inf, says nothing. NaN ** 0 is 1, so a power is never surely missing.
    is_missing = is_missing & (node.operator != "**")
    low = np.where(np.isnan(low), -np.inf, low)
    high = np.where(np.isnan(high), np.inf, high)
    return np.where(is_missing, np.nan, low), np.where(is_missing, np.nan, high)


def _arithmetic(operator: str, parts: list[Interval]) -> Interval:
    low, high = parts[0]
    other_low, other_high = parts[-1]
    match operator:
        case "neg":
            return -high, -low
        case "+":
            return low + other_low, high + other_high
        case "-":
            return low - other_high, high - other_low
        case "*":
            return _hull([one * other for one in (low, high) for other in (other_low, other_high)])
        case "/":
            corners = [one / other for one in (low, high) for other in (other_low, other_high)]
            crosses_zero = (other_low <= 0) & (other_high >= 0)
            return _hull([np.where(crosses_zero, np.nan, corner) for corner in corners])
        case "**":
            return _power(low, high, other_low, other_high)
        case "abs":
            return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        case "min" | "max":
            low, high = (reduce(FUNCTIONS_OF_MANY[operator], ends) for ends in zip(*parts, strict=True))
            return low, high
    rising = FUNCTIONS_OF_ONE[operator]
    return rising(np.maximum(low, _DOMAINS.get(operator, -np.inf))), rising(high)


def _power(low: Floats, high: Floats, least: Floats, most: Floats) -> Interval:
    """A power is monotone in each operand on either side of a base of 0, so its extremes are at the corners or at 0."""
    nearest_zero = np.clip(0.0, low, high)
    corners = [base**exponent for base in (low, high, nearest_zero) for exponent in (least, most)]
    is_tame = (low > 0) | ((least >= 0) & ((low == 0) | (least == most))) | ((high < 0) & (least == most))
    return _hull([np.where(is_tame, corner, np.nan) for corner in corners])


def _hull(values: list[Floats]) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)
