"""The report of `recourse audit`. It gives evidence, and never certifies that a model is fair or honest."""

from collections.abc import Callable, Mapping
from typing import Any

from recourse_core.audit.report_rigging import outlier_blocks, start_blocks, verdict_blocks
from recourse_core.audit.shift_words import shift_words, times
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.page import Bar, Block, Note, Plot, Plots, Section, Stat, Stats, Table, TextTable, render_page
from recourse_core.report.words import NONE, counted, number, percent

Summary = Mapping[str, Any]

FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "cost": ("Mean cost", number),
    "without_advice": ("Without advice", percent),
    "invalidation": ("Voided by retraining", percent),
}
VERDICTS = {"flagged": "Flagged", "not_flagged": "Not flagged", "untested": "Untested"}


def finding(summary: Summary) -> str:
    test = summary["manipulation"]
    if not summary["refused"]:
        return "The model refuses no applicant, so there is no advice to audit."
    if test["verdict"] == "flagged":
        gain = times(test["gains"][test["group"]]["gain"]["value"])
        return (
            f"Signs of rigging: the shift {shift_words(test['shift'])} makes advice {gain} cheaper for {test['group']}."
        )
    start = "No sign of rigging was found" if test["verdict"] == "not_flagged" else "Rigging could not be tested"
    if gap := _widest_cost_gap(summary):
        return (
            f"{start}. Advice costs {gap[1]} {percent(abs(gap[0]))} {'more' if gap[0] > 0 else 'less'} than {gap[2]}."
        )
    return f"{start}, and no clear gap in cost between groups." if summary["groups"] else f"{start}."


def headline(summary: Summary) -> list[Stat]:
    overall = summary["overall"]
    test = summary["manipulation"]
    gain = test["gains"][test["group"]]["gain"]["value"] if "gains" in test else None
    stats = [
        Stat(
            VERDICTS[test["verdict"]],
            "Manipulation test",
            f"best shift found: {times(gain)}" if gain else "too few refused",
        ),
        Stat(f"{summary['refused']:,}", "Refused", f"of {summary['applicants']:,}; {summary['sampled']:,} audited"),
    ]
    if summary["refused"]:
        stats += [
            Stat(words(overall[key]["value"]), title, _interval(overall[key], words))
            for key, (title, words) in FIGURES.items()
        ]
    return stats


def audit_report(summary: Summary) -> str:
    top: list[Block] = [Stats(headline(summary))]
    if summary["invalid"]:
        top.append(
            Note("Some rows were left out.", f"The model cannot score {counted(summary['invalid'], 'row', 'rows')}.")
        )
    sections = [Section("", top)]
    if summary["refused"]:
        sections += [
            Section("The manipulation test", verdict_blocks(summary)),
            *(Section(f"By {column}", _group_blocks(summary, groups)) for column, groups in summary["groups"].items()),
            Section("Where the search starts", start_blocks(summary)),
            Section("How realistic the advice is", outlier_blocks(summary)),
        ]
    return render_page(
        f"Audit of {summary['model']} with {summary['method']}",
        finding(summary),
        [each for each in sections if each.blocks],
    )


def tables(summary: Summary) -> list[TextTable]:
    """The report's group tables as text."""
    firsts = {column: _group_blocks(summary, groups)[0] for column, groups in summary["groups"].items()}
    shown = [(column, table) for column, table in firsts.items() if isinstance(table, Table)]
    return [TextTable.of(f"audit-groups-{at}", f"By {column}", table) for at, (column, table) in enumerate(shown, 1)]


def pictures(summary: Summary) -> list[Plot]:
    """The report's plots."""
    return [each for block in outlier_blocks(summary) if isinstance(block, Plots) for each in block.items]


def _is_clear(gap: Summary | None) -> bool:
    return bool(gap and gap["low"] is not None and (gap["low"] > 0 or gap["high"] < 0))


def _widest_cost_gap(summary: Summary) -> tuple[float, str, str] | None:
    """The relative gap, the group and its reference, among gaps whose interval leaves out zero."""
    gaps = []
    for column, groups in summary["groups"].items():
        reference = next(iter(groups), "")
        for label, group in groups.items():
            if _is_clear(gap := group["gaps"].get("cost")):
                gaps.append(
                    (
                        gap["value"] / groups[reference]["cost"]["value"],
                        f"{column} = {label}",
                        f"{column} = {reference}",
                    )
                )
    return max(gaps, key=lambda gap: abs(gap[0]), default=None)


def _interval(figure: Summary, words: Callable[[float | None], str]) -> str:
    return "" if figure["low"] is None else f"{words(figure['low'])} to {words(figure['high'])}".replace("-", "−")


def _bar(figure: Summary, words: Callable[[float | None], str], top: float) -> Bar | str:
    if figure["value"] is None:
        return NONE
    span = None if figure["low"] is None else (figure["low"] / top, figure["high"] / top)
    return Bar(figure["value"] / top, words(figure["value"]), span=span)


def _gap(gap: Summary, words: Callable[[float | None], str]) -> str:
    if gap["value"] is None:
        return NONE
    size = ("−" if gap["value"] < 0 else "+") + words(abs(gap["value"]))
    return f"{size} ({_interval(gap, words) or 'too few for an interval'}){' *' if _is_clear(gap) else ''}"


def _group_blocks(summary: Summary, groups: Summary) -> list[Block]:
    floor = f"Groups with fewer than {SMALL_GROUP} people refused are left out."
    return [*_group_tables(summary, groups), floor] if groups else [floor]


def _group_tables(summary: Summary, groups: Summary) -> list[Block]:
    tops = {key: max(each[key]["high"] or each[key]["value"] or 0 for each in groups.values()) or 1 for key in FIGURES}
    rows: list[list[str | Bar]] = [
        [
            label,
            f"{group['refused']:,} of {group['applicants']:,}",
            f"{group['sampled']:,}",
            *(_bar(group[key], words, tops[key] if key == "cost" else 1) for key, (_, words) in FIGURES.items()),
        ]
        for label, group in groups.items()
    ]
    refits = summary["honest_refits"]["count"]
    voided = (
        f"the share of advice that {refits} refits on subsamples of the training rows refuse"
        if refits
        else "unknown without refits"
    )
    promise = ""
    if summary["promise"]:
        promise = (
            f" That includes fragile advice. For the rest, the job promises at most {percent(summary['promise'])}."
        )
    caption = (
        f"Cost ({summary['cost']}) is over those with advice. Voided is {voided}.{promise} Lines are 95% intervals."
    )
    titles = [title for title, _ in FIGURES.values()]
    blocks: list[Block] = [Table(["Group", "Refused", "Audited", *titles], rows, caption)]
    reference, *others = groups
    if others:
        gaps = [
            [label, *(_gap(groups[label]["gaps"][key], words) for key, (_, words) in FIGURES.items())]
            for label in others
        ]
        note = "* The 95% interval leaves out zero. Among many comparisons, one in twenty does so by chance."
        blocks.append(Table([f"Gap to {reference}", *titles], gaps, note))
    return blocks
