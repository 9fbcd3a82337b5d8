"""The history of updates in a monitor's report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from recourse_core.report.page import Plot, Plots, Section, Table
from recourse_core.report.plots import ACCENT, BAD, INK, SOFT, as_percent, plot
from recourse_core.report.words import number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figures = Mapping[str, Any]

# A longer table is no longer read at a glance, and summary.json has the rest.
ROWS_SHOWN = 20
# More markers than this run together into a thick line.
MOST_MARKERS = 40


def history_section(summary: Figures) -> Section:
    history = summary["history"]
    mean = summary["long_run"]
    if mean is None:
        hint = [] if summary["before_release"] else ["Give this check as the next one's history, so that they add up."]
        return Section("History", [history_table(history), *hint])
    low, high = mean["interval"]
    text = (
        f"Over {len(history)} updates, {percent(mean['rate'])} of promised advice was lost on average (95% interval "
        f"over updates: {percent(low)} to {percent(high)}), against a promise of {percent(mean['promised'])}. "
        f"{percent(mean['share_without_promise'])} of refused people had no promise."
    )
    return Section("History", [text, Plots(history_plots(history)), history_table(history)])


def history_table(history: Sequence[Figures]) -> Table:
    rows = [
        [
            f"{each['update']}: {each['model_name']}",
            each["date"][:10],
            f"{each['lost']:,} of {each['advised']:,} ({percent(each['rate'])})",
            percent(each["promised"]),
            "yes" if each["broken"] else "no",
            number(each["next_margin"]),
        ]
        for each in history[: -ROWS_SHOWN - 1 : -1]
    ]
    return Table(["Update", "Checked", "Advice lost", "Promised", "Alarm", "Next margin"], rows)


def history_plots(history: Sequence[Figures]) -> list[Plot]:
    if len(history) < 2:
        return []
    return [
        plot(partial(_draw_rates, history), "What each update did to the advice issued just before it.", 3),
        plot(partial(_draw_margins, history), "The margin rises after a bad update and sinks after a good one.", 3),
    ]


def _draw_rates(history: Sequence[Figures], axes: "Axes") -> None:
    places = [each["update"] for each in history]
    rates = [each["rate"] for each in history]
    axes.bar(places, rates, color=ACCENT, label="lost", width=0.6)
    if alarms := [each for each in history if each["broken"]]:
        axes.bar([a["update"] for a in alarms], [a["rate"] for a in alarms], color=BAD, label="alarm", width=0.6)
    edges = [place - 0.5 for place in (*places, places[-1] + 1)]
    axes.stairs(
        [each["promised"] for each in history], edges, baseline=None, color=INK, ls=":", lw=1.5, label="promise"
    )
    as_percent(axes.yaxis)
    _label(axes, "Promised advice lost")


def _draw_margins(history: Sequence[Figures], axes: "Axes") -> None:
    places = [each["update"] for each in history]
    marker = "o" if len(history) < MOST_MARKERS else ""
    axes.plot(places, [each["next_margin"] for each in history], marker=marker, label="worked out after it")
    axes.plot(places, [each["margin"] for each in history], color=SOFT, ls="--", label="used before it")
    axes.set_ylim(bottom=0)
    _label(axes, "Margin")


def _label(axes: "Axes", title: str) -> None:
    axes.set(title=title, xlabel="model update")
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="x", visible=False)
