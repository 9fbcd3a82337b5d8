"""Figures and users' text as a reader sees them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping

NONE = "–"


def percent(share: float | None) -> str:
    """A share, never rounded to 0% or 100% unless it is that."""
    if share is None or math.isnan(share):
        return NONE
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    digits = 1 if abs(share) < 0.1 or 0.99 < share < 1 else 0
    return f"{100 * share:,.{digits}f}".removesuffix(".0") + "%"


def signed_percent(share: float | None) -> str:
    """A change, such as "+12%"."""
    return NONE if share is None else ("+" if share >= 0 else "") + percent(share)


def number(value: float | None) -> str:
    """A figure with two decimals, or with two significant digits when it is small."""
    if value is None or math.isnan(value):
        return NONE
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if 0 < abs(value) < 0.1 else f"{value:.2f}"


def times(ratio: float | None) -> str:
    """A ratio, such as "1.25×"."""
    if ratio is None or math.isnan(ratio):
        return NONE
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 3 else f"{ratio:.2f}×"


def amount(value: float) -> str:
    """An amount in a column's own unit, without the dust of floating point."""
    return f"{value:,.12g}"


def interval(figure: Mapping[str, float | None], words: Callable[[float | None], str] = percent) -> str:
    """Such as "4% to 9%", from a figure's `low` and `high`. Empty if it has none, or no width."""
    low = figure["low"]
    high = figure["high"]
    return "" if low is None or high is None or low == high else f"{words(low)} to {words(high)}"


def counted(count: int, one: str = "person", many: str = "people") -> str:
    """Such as "1 person" or "1,200 people"."""
    return f"{count:,} {one if count == 1 else many}"


def listed(items: Iterable[str], last: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, final = [*items] or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def printable(text: str) -> str:
    """`text` on one line, with the control characters that would drive a terminal spelt out."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], text)


def markdown_text(text: str) -> str:
    """`text` as Markdown that shows just that text, in a paragraph or a table's cell."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(text))
