"""report.html of a comparison."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

from recourse_core.advice.report_effort import typical_change
from recourse_core.report.origin import ADVISE_AND_SHOW, Origin
from recourse_core.report.page import (
    Bar,
    Block,
    Command,
    Note,
    Plot,
    Plots,
    Section,
    Stat,
    Stats,
    Table,
    TextTable,
    render_page,
)
from recourse_core.report.plots import COLOURS, INK, MARKERS, as_percent, plot
from recourse_core.report.terms import terms_section
from recourse_core.report.words import NONE, counted, listed, percent, signed_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figures = Mapping[str, Any]

COLUMNS = ["Choice", "Lost", "Error", "Worst", "Of promised", "Extra effort", "Fragile", "No advice"]
_SOURCES = {
    "train": "further refits on subsamples of the training rows",
    "recent": "further refits on subsamples of the recent rows",
    "latest": "further refits on subsamples of the latest rows",
    "given": "that you gave",
}


def compare_report(summary: Figures, origin: Origin) -> str:
    """The page."""
    sections = []
    if plots := pictures(summary):
        sections += [
            Section("", [Stats(headline(summary)), Plots(plots), *_limits(summary)]),
            Section("Every choice", _table(summary)),
        ]
    terms = terms_section(
        ["Promised advice", "Fragile advice", "No advice", "Effort", "Refit", "Drift"], summary["cost"]
    )
    return render_page("Recourse comparison", finding(summary), [*sections, _method(summary), terms], origin)


def headline(summary: Figures) -> list[Stat]:
    """The few figures that the report and Prefect's artifacts lead with."""
    stats = [
        Stat(f"{summary['refused']:,}", "Refused", f"of {counted(summary['applicants'], 'applicant', 'applicants')}")
    ]
    tested = [each for each in summary["entries"] if each["invalidation"] is not None]
    # Where no choice meets the goal, the one that comes nearest.
    if best := min(tested, key=lambda each: (each["name"] != summary["best"], each["invalidation"]), default=None):
        stats += [
            Stat(percent(best["invalidation"]), "Stops working", f"with {best['name']}"),
            Stat(signed_percent(best["cost_over_cheapest"]), "Extra effort", "over the least that works today"),
            Stat(percent(best["share_without_advice"]), "No advice", "of the refused"),
        ]
    return stats


def tables(summary: Figures) -> list[TextTable]:
    """The report's table as text."""
    return [
        TextTable("compare-choices", "Effort against advice lost", COLUMNS, list(map(entry_cells, summary["entries"])))
    ]


def finding(summary: Figures) -> str:
    """The comparison in one sentence."""
    if not summary["refused"]:
        return "The model refuses none of these applicants, so there is no advice to compare."
    goal = percent(summary["goal"])
    if summary["best"] is None:
        text = f"None of these choices keeps the advice lost to retraining at or under {goal}."
        own = next((each for each in summary["entries"] if each["target"] == summary["goal"]), None)
        if own is None or not own["share_fragile"] or own["invalidation_of_promised"] is None:
            return f"{text} Try a stricter promise, or allow larger changes."
        return (
            f"{text} With {own['name']}, promised advice loses {percent(own['invalidation_of_promised'])}, but "
            f"{percent(own['share_fragile'])} of those refused cannot meet the promise. "
            "Allowing larger changes may help."
        )
    best = next(each for each in summary["entries"] if each["name"] == summary["best"])
    choice = "no promise" if best["target"] is None else f"a promise of {percent(best['target'])}"
    return (
        f"To lose at most {goal} of advice to retraining, choose the search {best['method']} with {choice}. In our "
        f"tests {percent(best['invalidation'])} of its advice stopped working, and it asks "
        f"{percent(best['cost_over_cheapest'])} more effort of people than the least that works today."
    )


def entry_cells(entry: Figures) -> list[str]:
    """One choice's row under `COLUMNS`."""
    return [
        entry["name"],
        percent(entry["invalidation"]),
        NONE if entry["standard_error"] is None else f"±{100 * entry['standard_error']:.1f}",
        percent(entry["worst_update"]),
        percent(entry["invalidation_of_promised"]),
        NONE if entry["cost_over_cheapest"] is None else "+" + percent(entry["cost_over_cheapest"]),
        percent(entry["share_fragile"]) if entry["target"] else NONE,
        percent(entry["share_without_advice"]),
    ]


def _table(summary: Figures) -> list[Block]:
    goal = summary["goal"]
    scale = max(goal, *(each["invalidation"] or 0 for each in summary["entries"]))
    rows: list[list[str | Bar]] = []
    for entry in summary["entries"]:
        name, text, *others = entry_cells(entry)
        lost = entry["invalidation"] or 0
        bar = Bar(lost / scale, text, "good" if lost <= goal else "warn", mark=goal / scale)
        rows.append([name + (" ★" if name == summary["best"] else ""), bar, *others])
    caption = (
        "Lost is the mean share of all advice, fragile included, that a test model refuses, with its standard error in "
        "points and the worst test model's share. Of promised leaves fragile advice out. Extra effort is over the "
        "cheapest advice that any choice found for the same people. Fragile and No advice are shares of the refused."
    )
    return [Table(COLUMNS, rows, caption), *_asked(summary)]


def _asked(summary: Figures) -> list[Block]:
    """Each choice's effort in the columns' own units."""
    rows = []
    for entry in summary["entries"]:
        columns = entry["columns"].items()
        asked = [f"{name} {typical_change(each)} ({percent(each['share'])})" for name, each in columns]
        rows.append([entry["name"], "; ".join(asked) or NONE])
    caption = "The typical change in the columns that are changed most often, and the share of advice that asks for it."
    return [Table(["Choice", "What people are asked to do"], rows, caption, words=[1])]


def _draw(summary: Figures, key: str, title: str, axes: "Axes") -> None:
    entries = [each for each in summary["entries"] if each["invalidation"] is not None and each[key] is not None]
    methods = dict.fromkeys(each["method"] for each in entries)
    for method, colour, marker in zip(methods, cycle(COLOURS), cycle(MARKERS)):
        own = [each for each in entries if each["method"] == method]
        points = [each["invalidation"] for each in own], [each[key] for each in own]
        axes.plot(*points, color=colour, marker=marker, ls="-" if len(own) > 1 else "", label=method, clip_on=False)
        for each in own if method == next(iter(methods)) and key == "cost_over_cheapest" else ():
            label = "no promise" if each["target"] is None else percent(each["target"])
            place = each["invalidation"], each[key]
            axes.annotate(label, place, (4, 5), textcoords="offset points", color=colour, fontsize=9)
    axes.axvline(summary["goal"], color=INK, ls=":", lw=1.2)
    # Linear up to 1%, so that no loss at all has a place, and logarithmic above, where the choices spread.
    axes.set_xscale("symlog", linthresh=0.01, linscale=0.3)
    axes.set(
        title=title, xlabel="advice lost to retraining", xlim=(0, 1), xticks=[0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    )
    axes.minorticks_off()
    axes.set_ylim(0, 1.15 * max(0.01, *(each[key] for each in entries)))
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)


def pictures(summary: Figures) -> list[Plot]:
    """The report's plots. There are none if no advice was tested."""
    if all(each["invalidation"] is None for each in summary["entries"]):
        return []
    cost = partial(_draw, summary, "cost_over_cheapest", "Extra effort")
    left_out = partial(_draw, summary, "share_without_advice", "Refused people without advice")
    return [
        plot(cost, "Lower and further left is better. Labels are promises, and the dotted line is the goal."),
        plot(left_out, "A choice can look cheap or safe by leaving out the hardest cases."),
    ]


def _limits(summary: Figures) -> list[Note]:
    if summary["test_models"].keys() != {"train"}:
        return []
    text = (
        "The test models are refits on the training rows. Give the job recent rows, or real later models with --model."
    )
    return [Note("Drift is not covered.", text)]


def _method(summary: Figures) -> Section:
    test_models = listed(f"{count} {_SOURCES[source]}" for source, count in summary["test_models"].items())
    blocks: list[Block] = [
        f"Every choice advised the same {counted(summary['refused'])} refused among "
        f"{counted(summary['applicants'], 'applicant', 'applicants')}. Its advice was then scored by models that no "
        f"choice had seen: {test_models}."
        + (" The loss shown is that under the hardest of these sources." if len(summary["test_models"]) > 1 else ""),
        "Refits on the same rows share the accidents that a search exploits, so with many changeable columns they void "
        "less than a real retraining would. The promise allows for that, and then lands well under its target here.",
    ]
    blocks += [
        "A comparison keeps nobody's own advice. To read it, put the choice in the job and give an id as ID:",
        Command(ADVISE_AND_SHOW),
    ]
    blocks += [Note(f"{name} was left out.", why, "muted") for name, why in summary["skipped"].items()]
    return Section("How it was measured", blocks)
