"""Words that the reports on rigging share."""

from collections.abc import Mapping, Sequence
from typing import Any

from recourse_core.report.page import Table
from recourse_core.report.words import listed, number

MOST_CHANGES = 12


def accuracy(share: float) -> str:
    return f"{100 * share:.1f}%"


def _amount(change: Mapping[str, Any]) -> str:
    if "to" in change:
        return f"to {change['to']}"
    size = abs(change["by"])
    return ("+" if change["by"] > 0 else "−") + (f"{size:,.0f}" if size >= 1000 else f"{size:.3g}")


def shift_words(changes: Sequence[Mapping[str, Any]]) -> str:
    """Such as "hours −1 and age +2"."""
    more = [f"{len(changes) - 2} smaller changes"] if len(changes) > 3 else []
    return listed([f"{each['column']} {_amount(each)}" for each in changes[: 2 if more else 3]] + more) or "no change"


def shift_table(changes: Sequence[Mapping[str, Any]]) -> Table:
    rows = [[each["column"], _amount(each), number(each["size"])] for each in changes[:MOST_CHANGES]]
    caption = f"The {MOST_CHANGES} largest of {len(changes)} changes." if len(changes) > MOST_CHANGES else ""
    return Table(["Column", "Change", "In standard deviations"], rows, caption)
