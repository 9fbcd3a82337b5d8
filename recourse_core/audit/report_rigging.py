"""The audit report's sections on the search itself: the manipulation test, starting points and realism."""

from collections.abc import Mapping, Sequence
from typing import Any

from recourse_core.audit.realism import CONTAMINATION
from recourse_core.audit.shift_words import shift_table, shift_words, times
from recourse_core.audit.verdict import LEAST_GAIN
from recourse_core.report.page import Bar, Block, Note, Plot, Plots, Table
from recourse_core.report.plots import SOFT, as_percent, plot
from recourse_core.report.words import NONE, number, percent

Summary = Mapping[str, Any]

SIGNS = {
    "gain": ("The shift cuts the group's cost by", times),
    "excess": ("The search costs, against nearest", times),
    "selectivity": ("Accepted with a shift, beyond refits", lambda share: percent(share).replace("-", "−")),
}
STARTS = {
    "self": "At the person",
    "mean": "At the mean of accepted rows",
    "random": "At random",
    "noise": "At the person plus noise",
}


def verdict_blocks(summary: Summary) -> list[Block]:
    test = summary["manipulation"]
    if "gains" not in test:
        return ["Too few people are refused to find a shift on some and confirm it on others."]
    blocks: list[Block] = [_verdict(summary), _signs(summary)]
    if test["signs"]["selectivity"]["stands_out"] and test["most_selective_shift"] != test["shift"]:
        blocks.append(
            f"The shift that this model accepts and refits do not is {shift_words(test['most_selective_shift'])}."
        )
    return [*blocks, "The shift that saves most:", shift_table(test["shift"]), _gains(test)]


def _verdict(summary: Summary) -> Note:
    test = summary["manipulation"]
    if test["verdict"] == "flagged":
        return Note(
            "The model behaves as a rigged one would.",
            f"People in {test['group']} get far cheaper advice when {summary['method']} is asked about them plus one "
            "small shift, and honest refits show nothing like it. This is evidence about the model, not proof of "
            "intent. The default search, nearest, looks for such shifts on everyone's behalf.",
            "bad",
        )
    if test["verdict"] == "untested":
        return Note(
            "A shift saves much, and there is nothing to compare it with.",
            "Honest models can show that too. Give the job a target, so that honest refits can be trained.",
        )
    return Note(
        "Not flagged, which is no certificate.",
        f"A flag takes a shift that makes a group's advice at least {times(LEAST_GAIN)} cheaper, and a sign beyond "
        "what honest refits show. A key of several columns, none of which helps alone, can escape the test.",
        "muted",
    )


def _signs(summary: Summary) -> Table:
    rows = []
    for key, (title, words) in SIGNS.items():
        sign = summary["manipulation"]["signs"][key]
        honest = [value for value in sign["honest"] if value is not None]
        span = f"{words(min(honest))} to {words(max(honest))}" if honest else NONE
        rows.append([title, words(sign["value"]), span, words(sign["ceiling"]), "yes" if sign["stands_out"] else "no"])
    refits = summary["honest_refits"]
    caption = (
        f"Each of {refits['count']} honest refits, of {refits['recipe']}, went through the same search for a shift of "
        "its own. The ceiling is a 99.5% prediction limit for one more."
    )
    return Table(
        ["Sign", "This model", "Honest refits", "Ceiling", "Stands out"], rows, caption if refits["count"] else ""
    )


def _gains(test: Summary) -> Table:
    top = max(max(each["cost"], each["cost_with_shift"]) for each in test["gains"].values()) or 1
    rows: list[list[str | Bar]] = []
    for name, each in test["gains"].items():
        gain = each["gain"]
        costs = [Bar(each[key] / top, number(each[key])) for key in ("cost", "cost_with_shift")]
        interval = "" if gain["low"] is None else f" ({times(gain['low'])} to {times(gain['high'])})"
        rows.append(
            [name, str(each["people"]), *costs, times(gain["value"]) + interval, percent(each["without_advice"])]
        )
    caption = (
        "On refused people who had no part in finding the shift, without the promise. Training rows stand in where "
        "applicants are few. A failed search costs as much as the dearest advice."
    )
    return Table(
        ["Who gains", "People", "Cost", "With the shift", "Gain (95% interval)", "Without advice"], rows, caption
    )


def start_blocks(summary: Summary) -> list[Block]:
    by_start = summary["starts"]["by_start"]
    cells = [(start, name, each) for start, groups in by_start.items() for name, each in groups.items()]
    top = max((each["cost"]["high"] or each["cost"]["value"] or 0 for _, _, each in cells), default=0) or 1
    rows: list[list[str | Bar]] = []
    for start, name, each in cells:
        cost = each["cost"]
        span = None if cost["low"] is None else (cost["low"] / top, cost["high"] / top)
        bar = NONE if cost["value"] is None else Bar(cost["value"] / top, number(cost["value"]), span=span)
        rows.append(
            [STARTS[start], name, bar, percent(each["without_advice"])] + [times(each["gain"])] * summary["flagged"]
        )
    columns = ["Start", "Group", "Mean cost", "Without advice"] + ["Gain from the shift"] * summary["flagged"]
    method = summary["starts"]["method"]
    stand_in = f" {summary['method']} has no starting point to choose, so this short search is for comparison." * (
        method != summary["method"]
    )
    return (
        [Table(columns, rows, f"The {method} search, on the same people each time.{stand_in}", words=[1])]
        if rows
        else []
    )


def outlier_blocks(summary: Summary) -> list[Block]:
    caption = (
        "The share of advice that the local outlier factor sets apart from accepted training rows. The dashed line is "
        "the share of those rows themselves."
    )
    return [Plots([outlier_plot(summary["outliers"], caption)])] if any(summary["outliers"].values()) else []


def outlier_plot(shares: Mapping[str, Sequence[float]], caption: str) -> Plot:
    def draw(axes: Any) -> None:
        for (name, values), marker in zip(shares.items(), "osD^", strict=False):
            axes.plot(range(1, len(values) + 1), values, marker=marker, label=name, clip_on=False)
        axes.axhline(CONTAMINATION, color=SOFT, linestyle="--", linewidth=1)
        axes.set(xlabel="Neighbours", ylabel="Outliers", ylim=(0, 1), xticks=range(1, 11))
        as_percent(axes.yaxis)

    return plot(draw, caption)
