"""The audit report's tables of groups."""

from collections.abc import Callable, Mapping
from typing import Any

from recourse_core.advice.report_effort import typical_change
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.gaps import gap_sentence
from recourse_core.report.page import Bar, Block, Figure, Table
from recourse_core.report.words import NONE, interval, number, percent, times

Summary = Mapping[str, Any]

# As many as fit side by side. summary.json has them all.
REASONS_SHOWN = 5
MEASURES = {
    "approval": "Approval",
    "promised": "Promised advice",
    "fragile": "Fragile advice",
    "without_advice": "No advice",
    "typical_cost": "Typical effort",
    "invalidation": "Voided by retraining",
}


def gap_table(summary: Summary) -> Table:
    rows: list[list[str | Figure]] = [
        [
            MEASURES[gap["measure"]],
            gap_sentence(gap),
            Figure(number(gap["ratio"]["value"]), interval(gap["ratio"], number)),
        ]
        for gap in summary["gaps"]
    ]
    caption = (
        "For each way of grouping and each measure, the widest gap. The ratio is how well the first group fares "
        "against the second, where 1 is equally well. The gap that is surest to be large comes first."
    )
    return Table(["Measure", "Gap", "Ratio"], rows, caption, words=[1])


def group_blocks(name: str, groups: Mapping[str, Summary], summary: Summary) -> list[Block]:
    if not groups:
        return [f"No group has {SMALL_GROUP} applicants, so none is shown."]
    blocks: list[Block] = [approval_table(name, groups)]
    if advice := advice_table(name, groups, summary):
        blocks += ["What the refused are offered:", advice]
    if reasons := _reason_table(name, groups, summary):
        blocks += ["The reasons that they are given most often:", reasons]
    return blocks


def approval_table(heading: str, groups: Mapping[str, Summary]) -> Table:
    rows: list[list[str | Bar | Figure]] = []
    for label, each in groups.items():
        approval = each["approval"]
        is_worse = "approval" in each["worse_in"]
        span = approval["low"], approval["high"]
        bar = Bar(
            approval["value"],
            percent(approval["value"]),
            "bad" if is_worse else "accent",
            span,
            detail=interval(approval),
        )
        ratio = _cell(each.get("approval_ratio"), number, is_worse)
        rows.append([label, f"{each['applicants']:,}", f"{each['refused']:,}", bar, ratio])
    caption = (
        "Small print is the interval. Red marks a group that fares worse than another by more than chance. "
        f"Groups of fewer than {SMALL_GROUP} applicants are left out."
    )
    return Table([heading, "Applicants", "Refused", "Approved", "Ratio to the best"], rows, caption)


def advice_table(heading: str, groups: Mapping[str, Summary], summary: Summary) -> Table | None:
    """None if no group has enough people refused."""
    refits = summary["honest_refits"]["count"]
    shares = ["promised", "fragile", "without_advice"] if summary["promise"] else ["without_advice"]
    # A few refits give intervals so wide that they are worth a column only where they show a gap.
    shows_voided = any("invalidation" in each["worse_in"] for each in groups.values())
    measures = [*shares, "typical_cost", "invalidation"] if shows_voided else [*shares, "typical_cost"]
    usual_cost = summary["overall"]["typical_cost"]["value"]

    def effort(cost: float | None) -> str:
        return times(cost / usual_cost) if cost and usual_cost else NONE

    rows: list[list[str | Figure]] = []
    for label, each in _with_advice(groups).items():
        cells = [
            _cell(each[key], effort if key == "typical_cost" else percent, key in each["worse_in"]) for key in measures
        ]
        rows.append([label, *cells, _most_asked(each)])
    caption = (
        "Shares are of the group's refused. Typical effort is its median over everyone's, among those with advice. "
        + (
            f"Voided is the share of advice, fragile included, that {refits} refits on other rows refuse. "
            if shows_voided
            else ""
        )
        + f"Groups with fewer than {SMALL_GROUP} people refused are left out."
    )
    columns = [heading, *(MEASURES[key] for key in measures), "Most often asked"]
    return Table(columns, rows, caption, words=[len(columns) - 1]) if rows else None


def _reason_table(heading: str, groups: Mapping[str, Summary], summary: Summary) -> Table | None:
    reasons = list(summary["overall"]["reasons"])[:REASONS_SHOWN]
    rows: list[list[str | Figure]] = [
        [label, *(_cell(each["reasons"][reason], percent) for reason in reasons)]
        for label, each in _with_advice(groups).items()
    ]
    caption = "As a share of each group's refusals."
    return Table([heading, *reasons], rows, caption) if rows and reasons else None


def _with_advice(groups: Mapping[str, Summary]) -> dict[str, Summary]:
    return {label: each for label, each in groups.items() if "without_advice" in each}


def _cell(figure: Summary | None, words: Callable[[float | None], str], stands_out: bool = False) -> Figure:
    return Figure(words(figure["value"]), interval(figure, words), stands_out) if figure else Figure(NONE)


def _most_asked(group: Summary) -> Figure:
    if not group["columns"]:
        return Figure(NONE)
    name, column = next(iter(group["columns"].items()))
    # The typical change of a few people would be their own.
    change = f" {typical_change(column)}" if column["people"] >= SMALL_GROUP else ""
    return Figure(name + change, f"in {percent(column['share'])} of advice")
