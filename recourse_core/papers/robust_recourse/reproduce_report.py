"""The report of `recourse reproduce robust-recourse`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from recourse_core.report.page import Block, Note, Plot, Plots, Section, Stat, Table, TextTable, render_page
from recourse_core.report.plots import COLOURS, INK, MARKERS, as_percent, plot
from recourse_core.report.words import NONE, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary = Mapping[str, Any]
Row = Mapping[str, Any]

DATA = {
    "north-carolina": "Criminal justice",
    "students": "Students (Portugal)",
    "students-xapi": "Students (xAPI)",
    "german-corrected": "German credit",
    "sba": "SBA loans",
}
MODELS = {"logistic": "LR", "mlp": "NN"}
BOUNDS = ("Theorem 13", "resamples", "recent rows")
TABLE_8_TARGETS = (0.10, 0.05)


def _rows(summary: Summary, experiment: str, **labels: Any) -> list[Row]:
    wanted = {"experiment": experiment} | labels
    return [row for row in summary["rows"] if all(row.get(key) == value for key, value in wanted.items())]


def _pirr(summary: Summary, bound: str, **labels: Any) -> list[Row]:
    epsilon = summary["reading"]["epsilon"] if bound == BOUNDS[0] else None
    return _rows(summary, "pirr", bound=bound, epsilon=epsilon, **labels)


def finding(summary: Summary) -> str:
    rates = [row["invalidation"] for row in _rows(summary, "base") if "invalidation" in row]
    if not rates:
        return "No model refused anyone who could be advised."
    literal = [row["theorem_13"] for row in _rows(summary, "bounds", **summary["literal"]) if "theorem_13" in row]
    return (
        f"The shifts undo {percent(min(rates))} to {percent(max(rates))} of plain advice. "
        f"Read literally, Theorem 13 bounds that by {percent(min(literal))} to {percent(max(literal))}."
    )


def headline(summary: Summary) -> list[Stat]:
    return [Stat(f"{len(summary['rows']):,}", "Results", f"each a mean over {summary['folds']} folds")]


def tables(summary: Summary) -> list[TextTable]:
    section = _rates(summary, 5, "l1")
    [table] = [block for block in section.blocks if isinstance(block, Table)]
    return [TextTable.of("reproduce-invalidation", section.heading, table)]


def pictures(summary: Summary) -> list[Plot]:
    """Figure 3, for each data set."""
    heading, _, draw = _FIGURES[0]
    names = dict.fromkeys(row["data"] for row in _rows(summary, "robust"))
    return [plot(partial(draw, summary, name), f"{heading}, {DATA[name]}", height=4) for name in names]


def reproduction_report(summary: Summary) -> str:
    notes: list[Block] = [Note("A data set was skipped", text[:1].upper() + text[1:]) for text in summary["missing"]]
    if summary["quick"]:
        notes.append(Note("A quick run", "One fold and a few people: these figures only show that everything runs."))
    notes.append(
        f"Each figure is a mean ± standard deviation over {summary['folds']} folds, with the paper's beside it. The "
        "paper was withdrawn and only its appendix is at hand, so its figures are no targets. It cites the xAPI "
        "students but lists the Portuguese students' columns, so both stand beside its one row. It has no SBA loans. "
        "The comparisons behind the PFC cost are simulated."
    )
    names = list(dict.fromkeys(row["data"] for row in _rows(summary, "robust")))
    sections = [Section("", notes), _table_4(summary), _rates(summary, 5, "l1"), _rates(summary, 6, "pfc")]
    sections += [_table_7(summary), _table_8(summary, names)]
    for heading, text, draw in _FIGURES:
        plots: list[Plot] = [plot(partial(draw, summary, name), DATA[name], height=4) for name in names]
        sections.append(Section(heading, [text, Plots(plots)]))
    return render_page("Robust recourse under model shifts, reproduced", summary["finding"], sections)


def _cell(row: Row, name: str) -> str:
    if name not in row:
        return NONE
    return f"{row[name]:.2f}" + (f" ± {row[f'{name}_deviation']:.2f}" if f"{name}_deviation" in row else "")


def _both(row: Row, name: str) -> list[str]:
    return [_cell(row, name), _cell(row, f"published_{name}")]


def _case(row: Row) -> str:
    return ", ".join(filter(None, (row.get("method"), DATA[row["data"]], MODELS[row["model"]])))


def _by_method(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: ("CF", "AR", "MINT").index(row["method"]))


def _table_4(summary: Summary) -> Section:
    rows = [[_case(row), *_both(row, "accuracy"), _cell(row, "tau")] for row in _rows(summary, "accuracy")]
    text = (
        "An accuracy of 1.00 on the criminal justice data takes a column that leaks the outcome, which we drop. "
        "Tau is the largest gap between the scores before and after the shift, on the rows from before it."
    )
    return Section("Table 4: accuracy", [text, Table(["Case", "Accuracy", "Paper", "Tau"], rows)])


def _rates(summary: Summary, table: int, cost: str) -> Section:
    rows = [
        [_case(row), *_both(row, "invalidation"), _cell(row, "mean_cost"), percent(row["without_advice"]), _people(row)]
        for row in _by_method(_rows(summary, "base", cost=cost))
    ]
    columns = ["Case", "Invalidation", "Paper", "Cost", "No advice", "People"]
    return Section(f"Table {table}: invalidation under {cost.upper()} cost", [Table(columns, rows)])


def _people(row: Row) -> str:
    return f"{row['people'] * row['folds']:.0f}"


def _reading(reading: Row) -> str:
    scores = "scores within tau of the advice's" if reading["is_local"] else "all scores"
    return f"{reading['bins']:g} bins, epsilon at {reading['epsilon']:g}, {scores}"


def _table_7(summary: Summary) -> Section:
    nearest = {key: next(iter(summary["readings"]), summary["literal"])[key] for key in summary["literal"]}
    fitted, literal = (_by_method(_rows(summary, "bounds", **reading)) for reading in (nearest, summary["literal"]))
    rows = [
        [
            _case(row),
            *(cell for name in ("theorem_12", "theorem_13", "invalidation") for cell in _both(row, name)),
            number(plain.get("theorem_13")),
            percent(row.get("within_12")),
        ]
        for row, plain in zip(fitted, literal, strict=True)
    ]
    columns = ["Case", "Theorem 12", "Paper", "Theorem 13", "Paper", "Real", "Paper", "Literal 13", "Within 12"]
    text = (
        f"The theorems use the reading that comes nearest to the paper's figures: {_reading(nearest)}. Epsilon runs "
        f"from the paper's least (0) to its largest (1). The literal reading is {_reading(summary['literal'])}. The "
        "last column is the share of advice that meets Theorem 12's condition; for the rest its figure is outside the "
        "theorem."
    )
    readings = [
        [_reading(row), number(row.get("distance")), number(row["theorem_13"]), percent(row["holds"])]
        for row in summary["readings"]
    ]
    tried = Table(
        ["Reading", "Distance from the paper", "Mean of Theorem 13", "Rows that it bounds"],
        readings,
        "Every reading tried. The distance is the mean absolute difference over Table 7's bounds.",
    )
    return Section("Table 7: the theorems' bounds, PFC cost", [text, Table(columns, rows), tried])


def _table_8(summary: Summary, names: Sequence[str]) -> Section:
    blocks: list[Block] = [
        "Logistic models and PFC cost. Costs are in weighted standard deviations and the paper's unit is unknown, so "
        f"compare their order only. PiRR runs with Theorem 13 ({_reading(summary['reading'])}), and with this "
        "product's bound, on resamples alone or also on recent rows: a fifth of the shifted data, where that is "
        "enough to refit on.",
        "People without a promise get their safest advice, and count. All advice is valid before the shift, so the "
        "paper's rate before it, 0 throughout, is our share with no advice.",
    ]
    for name in names:
        entries = [(row["method"], row) for row in _rows(summary, "robust", data=name)]
        for bound in BOUNDS:
            found = (row for target in TABLE_8_TARGETS for row in _pirr(summary, bound, data=name, target=target))
            entries += [(f"PiRR({row['target']:.2f}), {bound}", row) for row in found]
        rows = [
            [
                label,
                *_both(row, "invalidation"),
                *_both(row, "mean_cost"),
                *map(percent, (row["without_advice"], row.get("promised"))),
            ]
            for label, row in entries
        ]
        blocks.append(Table([DATA[name], "After the shift", "Paper", "Cost", "Paper", "No advice", "Promised"], rows))
    return Section("Table 8: robust methods", blocks)


def _series(rows: Sequence[Row], *names: str) -> list[list[float]]:
    return [[row.get(name, float("nan")) for row in rows] for name in names]


def _label(axes: "Axes", across: str, up: str = "Invalidation after the shift") -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.set_ylim(bottom=-0.04 * max(axes.get_ylim()[1], 0.01))
    as_percent(axes.yaxis)


def _figure_3(summary: Summary, name: str, axes: "Axes") -> None:
    groups = [(row["method"], [row]) for row in _rows(summary, "robust", data=name)]
    groups += [(f"PiRR, {bound}", rows) for bound in BOUNDS if (rows := _pirr(summary, bound, data=name))]
    for (label, rows), colour, marker in zip(groups, COLOURS, MARKERS, strict=False):
        axes.plot(*_series(rows, "mean_cost", "invalidation"), color=colour, marker=marker, label=label)
        if not label.endswith(BOUNDS[1:]):
            theirs = _series(rows, "published_mean_cost", "published_invalidation")
            axes.plot(*theirs, color=colour, marker=marker, fillstyle="none", linestyle="")
    _label(axes, "Mean cost")


def _figure_4(summary: Summary, name: str, axes: "Axes") -> None:
    rows = _rows(summary, "pirr", data=name, bound=BOUNDS[0])
    for target, colour in zip(dict.fromkeys(row["target"] for row in rows), COLOURS, strict=False):
        line = [row for row in rows if row["target"] == target]
        axes.plot(*_series(line, "epsilon", "invalidation"), "o-", color=colour, label=f"target {percent(target)}")
        axes.plot(*_series(line, "epsilon", "promised"), ":", color=colour)
    axes.plot([], [], ":", color=INK, label="promised")
    _label(axes, "Epsilon, from the least (0) to the largest (1)", "Invalidation, and share promised")


def _figure_5(summary: Summary, name: str, axes: "Axes") -> None:
    rows = _rows(summary, "lambda", data=name)
    for method, colour in zip(dict.fromkeys(row["method"] for row in rows), COLOURS, strict=False):
        line = [row for row in rows if row["method"] == method]
        axes.plot(*_series(line, "mean_cost", "invalidation"), "o-", color=colour, label=method)
        axes.plot(*_series(line, "mean_cost", "theorem_13"), "--", color=colour)
    axes.plot([], [], "--", color=INK, label="Theorem 13")
    _label(axes, "Mean cost")


_FIGURES = (
    (
        "Figure 3: invalidation against cost",
        "PiRR at targets of 15%, 10% and 5%. The paper's pictures are not at hand, so hollow marks show its Table 8, "
        "in its own unit of cost. It reports that PiRR meets every target, at a lower cost than the other methods.",
        _figure_3,
    ),
    (
        "Figure 4: the effect of epsilon",
        "PiRR with Theorem 13. The paper reports that it meets its targets alike at every epsilon.",
        _figure_4,
    ),
    (
        "Figure 5: Algorithm 4",
        "Lambda is 1.7, 1.3, 0.9, 0.5 and 0.1 from left to right. The paper reports that the cost changes, that "
        "invalidation changes only slightly, and that the bounds hold.",
        _figure_5,
    ),
)
