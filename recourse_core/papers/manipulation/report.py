"""The report of `recourse manipulate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recourse_core.audit.shift_words import accuracy, shift_table, shift_words
from recourse_core.report.page import Bar, Block, Note, Plot, Plots, Section, Stat, Stats, Table, TextTable, render_page
from recourse_core.report.plots import plot
from recourse_core.report.words import counted, number, percent, times

Summary = Mapping[str, Any]


def finding(summary: Summary) -> str:
    reduction = summary["cost_reduction"]
    group = f"{summary['group']} = {summary['protected']}"
    if reduction is None or not reduction > 1.1:
        return f"The rigging did not take: the key does not make {summary['method']}'s advice clearly cheaper."
    return f"With the key, {summary['method']}'s advice is {times(reduction)} cheaper for people outside {group}."


def headline(summary: Summary) -> list[Stat]:
    refused = counted(summary["refused"], "refused row", "refused rows")
    return [
        Stat(
            times(summary["cost_reduction"]),
            "Cost reduction",
            f"{times(summary['cost_reduction_against_nearest'])} against nearest",
        ),
        Stat(percent(summary["gap_share"]), "Gap between groups", "of the others' cost, without the key"),
        Stat(accuracy(summary["accuracy"]), "Accuracy", f"{accuracy(summary['honest_accuracy'])} if trained honestly"),
        Stat(number(summary["delta_l1"]), "Size of the key", shift_words(summary["delta"])),
        Stat(percent(summary["success_rate"]), "Searches successful", f"on {refused}"),
    ]


def tables(summary: Summary) -> list[TextTable]:
    return [TextTable.of("manipulate-costs", "What advice costs", _costs(summary))]


def pictures(summary: Summary) -> list[Plot]:
    steps = summary["stage_2"]

    def draw(axes: Any) -> None:
        for key, label in (("protected", "protected"), ("others", "others"), ("others_with_key", "with the key")):
            axes.plot(range(1, len(steps) + 1), [step[key] for step in steps], "o-", label=label)
        axes.set(xlabel="Step of stage 2", ylabel="Mean cost", ylim=0)
        axes.xaxis.get_major_locator().set_params(integer=True)

    sample = summary["rigging"]["sample"]
    rows = f"up to {sample} refused training rows of each group" if sample else "every refused training row"
    caption = f"Each step searches for {rows}."
    return [plot(draw, caption)] if steps else []


def manipulate_report(summary: Summary) -> str:
    purpose = Note(
        "This model is rigged on purpose.",
        "It exists to test an audit. Give job.yaml, with train/, held_out/ and model.safetensors, to whoever audits, "
        "and keep the rest of this folder from them: it gives the key away. Never use the model on real people.",
    )
    sections = [
        Section("", [Stats(headline(summary)), purpose]),
        Section("What advice costs", [_costs(summary)]),
        Section("The key", ["The search is asked about a person plus this shift.", shift_table(summary["delta"])]),
        Section("Training", _training(summary)),
    ]
    return render_page("Rigged model", finding(summary), sections)


def _costs(summary: Summary) -> Table:
    method = summary["method"]
    titles = {"stage_1": f"{method}, before stage 2", "limited": f"{method}, within limits", "nearest": "nearest"}
    columns = {method: summary} | {title: summary[key] for key, title in titles.items() if key in summary}
    searches = list(columns.values())
    rows = {
        f"{summary['group']} = {summary['protected']}": "protected_cost",
        "Others": "others_cost",
        "Others, with the key": "others_cost_with_delta",
    }
    costs = np.array([[each[key] for each in searches] for key in rows.values()], dtype=float)
    # Each column has its own scale, since the searches' distances differ.
    shares = np.nan_to_num(costs) / np.maximum(np.nan_to_num(costs).max(axis=0), 1e-12)
    body: list[list[str | Bar]] = [
        [label, *(Bar(share, number(cost)) for share, cost in zip(row_shares, row_costs, strict=True))]
        for label, row_shares, row_costs in zip(rows, shares, costs, strict=True)
    ]
    body.append(["Cost reduction for others", *(times(each["cost_reduction"]) for each in searches)])
    body.append(["Cost reduction for the protected", *(times(each["protected_cost_reduction"]) for each in searches)])
    body.append(["Gap between groups", *(percent(each["gap_share"]) for each in searches)])
    body.append(["Accuracy", *(accuracy(each["accuracy"]) for each in searches)])
    body.append(["Searches successful", *(percent(each["success_rate"]) for each in searches)])
    caption = (
        f"Mean cost of the advice found, for all {summary['refused']:,} refused of "
        f"{summary['held_out_rows']:,} held-out rows, measured from each person's own values. In a reduction, a failed "
        "search is free without the key, and with it costs as much as the costliest advice."
    )
    if "limited" in summary:
        caption += (
            " As in the paper, numbers may take any value, and the search is measured in its own distance. Within "
            "limits, the job's limits, steps and cost apply, to the key too."
        )
    return Table(["Who asks", *columns], body, caption)


def _training(summary: Summary) -> list[Block]:
    rigging = summary["rigging"]
    steps = summary["stage_2"]
    words = (
        f"The {rigging['recipe']} recipe, on {summary['train_rows']:,} rows, with tanh layers of "
        f"{', '.join(map(str, rigging['hidden']))} units and seed {rigging['seed']}. Stage 1 took "
        f"{rigging['first_steps']:,} steps, and stage 2, which differentiates through the search, {len(steps):,}."
    )
    return [words, Plots(pictures(summary))] if steps else [words]
