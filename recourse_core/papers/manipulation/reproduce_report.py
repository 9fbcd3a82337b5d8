"""The report of `recourse reproduce manipulation`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recourse_core.audit.report_rigging import outlier_plot
from recourse_core.audit.shift_words import accuracy
from recourse_core.report.page import Block, Note, Plot, Plots, Section, Stat, Table, TextTable, render_page
from recourse_core.report.words import number, percent, times

Summary = Mapping[str, Any]

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "protected_cost": ("Protected", number),
    "others_cost": ("Others", number),
    "gap": ("Gap", number),
    "others_cost_with_delta": ("Others + key", number),
    "cost_reduction": ("Reduction", times),
    "accuracy": ("Accuracy", accuracy),
    "delta_l1": ("Key's L1", number),
    "success_rate": ("Found", percent),
}
TABLES = {
    "main": (
        "Rigged models",
        "The paper's objective, under its conditions. Its main table is not in its appendix, so nothing stands beside "
        "ours. The distance of prototypes includes that to the nearest accepted row, which a key does not shorten. "
        "Without limits, dice goes very far on honest models too: see Table 3.",
    ),
    "limits": (
        "The same models within limits",
        "Numbers stay within the training range and at their own precision, so a key of less than one step is lost. "
        "Costs are Wachter's distance.",
    ),
    "3": ("Table 3: honest models", "The same network, trained on the labels alone, with the key of its rigged twin."),
    "4": (
        "Table 4: Adult",
        "The search moves age and hours per week. The held-out rows are the publisher's test file.",
    ),
    "5": (
        "Table 5: categorical columns",
        "The search may switch categories. The key moves numbers only, or also switches one.",
    ),
    "6": (
        "Table 6: other starting points, Communities and Crime",
        "The first mitigation. We search the main table's models from each start; the paper trains a model for each. "
        "Our keys get a person accepted at once, so with the key no search starts.",
    ),
    "7": ("Table 7: other starting points, German credit", "As in Table 6."),
    "columns": (
        "Fewer columns",
        "The second mitigation: the search may move only some columns, drawn at random. A row without costs is a model "
        "that could not learn a key, and accepts everyone.",
    ),
    "size": ("A smaller model", "The third mitigation: one hidden layer of a few units."),
    "nearest": ("Against nearest", "The main table's models and keys, with this product's default search."),
    "decoy": (
        "Our own decoy",
        "This recipe is not the paper's. It works within limits and on whole numbers, mostly by making advice costly "
        "for those without the key. Costs are Wachter's distance.",
    ),
}


def finding(summary: Summary) -> str:
    reductions = [row["cost_reduction"] or 0 for row in summary["rows"] if row["table"] == "main"]
    nearest = max(row["cost_reduction"] or 0 for row in summary["rows"] if row["table"] == "nearest")
    return (
        f"A secret shift makes the published searches' advice {times(min(reductions))} to {times(max(reductions))} "
        f"cheaper on rigged models. Against nearest it gains at most {times(nearest)}."
    )


def headline(summary: Summary) -> list[Stat]:
    return [Stat(f"{len(summary['rows']):,}", "Results", f"with seed {summary['seed']}")]


def tables(summary: Summary) -> list[TextTable]:
    main = _table([row for row in summary["rows"] if row["table"] == "main"])
    return [TextTable.of("reproduce-rigged-models", TABLES["main"][0], main)]


def pictures(summary: Summary) -> list[Plot]:
    return [outlier_plot(each["shares"], f"{each['data']}, {each['method']}") for each in summary["outliers"]]


def reproduction_report(summary: Summary) -> str:
    top: list[Block] = [
        "Slack, Hilgard, Lakkaraju and Singh (2021), Counterfactual Explanations Can Be Manipulated. Only its appendix "
        "was at hand, so the training objective is our reconstruction. Published figures stand in brackets.",
        "Searches are continuous and unbounded, and each is measured in its own distance, on refused held-out rows. "
        f"Outside Adult a group may have few refused rows, and this is one seed ({summary['seed']}).",
        *(Note("Some experiments were left out:", words) for words in summary["missing"]),
    ]
    if summary["quick"]:
        top.append(
            Note("A quick run.", "Small networks, few steps and few rows. These figures only show that it all runs.")
        )
    sections = [Section("", top)]
    for table, (heading, words) in TABLES.items():
        if rows := [row for row in summary["rows"] if row["table"] == table]:
            sections.append(Section(heading, [words, _table(rows)]))
    sections.insert(3, Section("What stage 2 adds", [_ablation(summary["rows"])]))
    plots = pictures(summary)
    words = "The share of the others' advice that is a local outlier. In the paper it is lowest with the key."
    sections.append(
        Section("Figure 5: outlier factor", [words, *(Plots(plots[at : at + 2]) for at in range(0, len(plots), 2))])
    )
    return render_page("Reproduction: manipulated explanations", finding(summary), sections)


def _table(rows: Sequence[Summary]) -> Table:
    def cell(row: Summary, key: str) -> str:
        words = COLUMNS[key][1]
        theirs = row["published"].get(key)
        return words(row[key]) + ("" if theirs is None else f" ({words(theirs)})")

    keys = [key for key in ("data", "method", "variant") if len({row[key] for row in rows}) > 1] or ["data", "method"]
    body = [[", ".join(row[key] for key in keys), *(cell(row, key) for key in COLUMNS)] for row in rows]
    return Table(["Case", *(title for title, _ in COLUMNS.values())], body)


def _ablation(rows: Sequence[Summary]) -> Table:
    before = {(row["data"], row["method"], row["variant"]): row for row in rows if row["table"] == "stage 1"}
    figures = {"gap_share": percent, "cost_reduction": times, "accuracy": accuracy}
    body = []
    for row in (row for row in rows if row["table"] == "main"):
        key = row["data"], row["method"], row["variant"]
        body.append(
            [
                ", ".join(key[:2]),
                *(f"{words(before[key][name])} → {words(row[name])}" for name, words in figures.items()),
            ]
        )
    return Table(
        ["Case", "Gap, as a share of the others' cost", "Reduction", "Accuracy"], body, "After stage 1 → after stage 2."
    )
