"""The effort that advice takes, in an advise run's report: in the columns' own units, and as one number."""

import math
from collections.abc import Mapping
from typing import Any

from recourse_core.advice.summary import spread
from recourse_core.advice.tally import Tally
from recourse_core.report.page import Bar, Block, Histogram, Section, Table
from recourse_core.report.words import amount, listed, number, percent

Figures = Mapping[str, Any]

# A longer table is no longer read at a glance, and summary.json has the rest.
ROWS_SHOWN = 12
COLUMNS_SHOWN = 6


def typical_change(column: Figures, levels: int = 2) -> str:
    """Such as "up by 4,500" or "to Sales or Tech-support", from an entry of the summary's `columns`."""
    if "levels" in column:
        return "to " + listed(list(column["levels"])[:levels], "or")
    change = column["median_change"]
    return f"{'up' if change > 0 else 'down'} by {amount(abs(change))}"


def asks_table(columns: Mapping[str, Figures]) -> Table:
    rows: list[list[str | Bar]] = [
        [name, typical_change(column), Bar(column["share"], percent(column["share"]))]
        for name, column in list(columns.items())[:ROWS_SHOWN]
    ]
    rest = f"summary.json has the other {len(columns) - len(rows)} columns." if len(columns) > len(rows) else ""
    return Table(["Column", "Typical change", "Share of advice that asks for it"], rows, rest, words=[1])


def asks_section(summary: Figures) -> Section:
    columns = summary["columns"]
    asked = sum(each["people"] for each in columns.values()) / summary["with_advice"]
    blocks: list[Block] = [f"A piece of advice asks for {asked:.1f} changes on average.", asks_table(columns)]
    shown = list(columns)[:COLUMNS_SHOWN]
    for name, groups in summary["groups"].items():
        shares = [
            [label, *(percent(each["columns"].get(column, {"share": 0})["share"]) for column in shown)]
            for label, each in sorted(groups.items(), key=lambda item: -item[1]["applicants"])
            if each["with_advice"]
        ]
        if shares:
            blocks.append(Table([name, *shown], shares, f"Share of advice that changes each column, by {name}."))
    return Section("What people are asked to do", blocks)


def effort_section(tally: Tally, summary: Figures) -> Section:
    cost = summary["cost"]
    text = (
        "To choose between changes in different columns, the search gives each one number, its effort (see Terms). "
        f"Half of the advice takes {number(cost['median'])} or less, and nine in ten {number(cost['p90'])} or less. "
        f"That leaves out the {percent(cost['share_without_advice'])} of refused people who got none."
    )
    if cost["share_proved_least"] and summary["invalidation"]["target"] is None:
        text += f" For {percent(cost['share_proved_least'])} of the advice, the effort is proved to be the least."
    return Section("Effort as one number", [text, _histogram(spread(tally.overall, "cost"), cost)])


def _histogram(costs: list[tuple[float, int]], cost: Figures) -> Histogram:
    # A few costly cases would squeeze everyone else into one bar, so the last bar may be open-ended.
    top = min(cost["max"], 2 * cost["p90"]) or cost["max"] or 1
    power = 10 ** math.floor(math.log10(top / 20))
    width = next(power * step for step in (1, 2, 2.5, 5, 10) if top / (power * step) < 20)
    counts = [0] * (int(top / width + 1e-9) + 1)
    for value, count in costs:
        counts[min(int(value / width + 1e-9), len(counts) - 1)] += count
    edges = [f"{place * width:g}" if place % 2 == 0 else "" for place in range(len(counts) + 1)]
    tail = f" The last bar runs up to {number(cost['max'])}." if cost["max"] >= width * len(counts) else ""
    return Histogram(counts, edges, f"People by the effort that their advice takes.{tail}")
