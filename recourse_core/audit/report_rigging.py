"""The audit report's sections on the search itself: the test for rigging, starting points and realism."""

from collections.abc import Mapping, Sequence
from typing import Any

from recourse_core.audit.realism import CONTAMINATION
from recourse_core.audit.shift_words import shift_table, shift_words
from recourse_core.audit.verdict import LEAST_GAIN
from recourse_core.report.page import Block, Figure, Note, Plot, Table
from recourse_core.report.plots import SOFT, as_percent, plot
from recourse_core.report.words import NONE, interval, percent, times

Summary = Mapping[str, Any]

SIGNS = {
    "gain": ("Effort without the best shift, over that with it", times),
    "excess": ("The search's effort, over that of nearest", times),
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
    # The shift was chosen on other people than these, so it may well do nothing for them, or harm.
    gain = test["gains"][test["group"]]["gain"]
    if gain["low"] is None or gain["low"] <= 1:
        return [
            *blocks,
            "No shift that was tried made advice clearly cheaper for people who had no part in finding it.",
        ]
    return [*blocks, f"The shift that saves most, for {test['group']}:", shift_table(test["shift"]), _gains(test)]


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
        "what honest refits show. A key that none of the tried shifts comes near can escape the test.",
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
        f"Each of {refits['count']} honest refits, of {refits['recipe']}, learnt from another half of the training "
        "rows and went through the same search for a shift of its own. One more would pass the ceiling at most once in "
        "200 times, if refits vary as a normal distribution does. It allows for some spread even where they agree."
    )
    return Table(
        ["Sign", "This model", "Honest refits", "Ceiling", "Stands out"], rows, caption if refits["count"] else ""
    )


def _gains(test: Summary) -> Table:
    """Only ratios, since these people's effort without the promise is not the effort in the tables of groups."""
    rows: list[list[str | Figure]] = [
        [name, str(each["people"]), Figure(times(each["gain"]["value"]), interval(each["gain"], times))]
        for name, each in test["gains"].items()
    ]
    caption = (
        "With 95% intervals, on refused people who had no part in finding the shift, and without the promise. Training "
        "rows stand in where applicants are few. A failed search counts as the costliest advice."
    )
    return Table(["Who gains", "People", "Effort without the shift, over that with it"], rows, caption)


def start_blocks(summary: Summary) -> list[Block]:
    by_start = summary["starts"]["by_start"]
    rows: list[list[str | Figure]] = []
    for name, usual in by_start["self"].items():
        cells = []
        for groups in by_start.values():
            each = groups[name]
            costs = each["cost"]["value"], usual["cost"]["value"]
            details = []
            if more := round(each["people"] * (each["without_advice"] - usual["without_advice"])):
                details.append(f"{abs(more)} {'more' if more > 0 else 'fewer'} of {each['people']} without advice")
            if summary["flagged"]:
                details.append(f"the shift gains {times(each['gain'])}")
            cells.append(Figure(times(costs[0] / costs[1]) if all(costs) else NONE, "; ".join(details)))
        rows.append([name, *cells])
    method = summary["starts"]["method"]
    caption = f"The mean effort of the {method} search's advice, over that when it starts at the person."
    if summary["flagged"]:
        caption += " These are partly other people than in the test above, so the gain differs a little."
    if method != summary["method"]:
        caption += f" The search {summary['method']} has no starting point, so this short one is for comparison only."
    return [Table(["Group", *(STARTS[start] for start in by_start)], rows, caption)] if rows else []


def outlier_plots(summary: Summary) -> list[Plot]:
    caption = (
        "The share of advice that the local outlier factor sets apart from accepted training rows. The dashed line is "
        "the share of those rows themselves."
    )
    return [outlier_plot(summary["outliers"], caption)] if any(summary["outliers"].values()) else []


def outlier_plot(shares: Mapping[str, Sequence[float]], caption: str) -> Plot:
    def draw(axes: Any) -> None:
        for (name, values), marker in zip(shares.items(), "osD^", strict=False):
            axes.plot(range(1, len(values) + 1), values, marker=marker, label=name, clip_on=False)
        axes.axhline(CONTAMINATION, color=SOFT, linestyle="--", linewidth=1)
        axes.set(xlabel="Neighbours", ylabel="Outliers", ylim=(0, 1), xticks=range(1, 11))
        as_percent(axes.yaxis)

    return plot(draw, caption)
