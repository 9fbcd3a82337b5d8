"""report.html of a monitor run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.page import Bar, Block, Note, Plot, Plots, Section, Stat, Stats, Table, TextTable, render_page
from recourse_core.report.plots import ACCENT, BAD, INK, SOFT, as_percent, plot
from recourse_core.report.words import NONE, counted, listed, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figures = Mapping[str, Any]

ROWS_SHOWN = 20
_FRESH = {
    "approved": "now accepted as they were",
    "advised": "advised",
    "fragile": "with fragile advice",
    "impossible": "for whom no allowed change works",
    "not_found": "for whom none was found",
    "invalid": "whom the new model cannot score",
}
_KINDS = {
    "promised": "Promised for this update",
    "other_update": "Promised for another update",
    "unpromised": "Advised without a promise",
    "fragile": "Fragile",
    "alternative": "Alternatives",
}


def monitor_report(summary: Figures) -> str:
    """The page."""
    sections = [Section("", [Stats(headline(summary)), *next_steps(summary)])]
    if summary["pieces"]:
        sections.append(_lost(summary))
        sections += [_by_group(name, groups, summary) for name, groups in summary["groups"].items()]
    if summary["history"]:
        sections.append(_history(summary))
    return render_page("Recourse monitor", finding(summary), [*sections, _rule(summary)])


def finding(summary: Figures) -> str:
    """The run in one sentence."""
    if not summary["pieces"]:
        return "These runs issued no advice, so there is nothing to check."
    if not (update := summary["update"]) or not update["advised"]:
        rate = percent(summary["invalidation_rate"])
        return f"The new model refuses {rate} of the advice issued, none of which was promised for this update."
    facts = f"refuses {percent(update['rate'])} of the advice promised at {percent(update['promised'])}"
    if update["broken"]:
        together = (
            "" if update["rate"] / update["promised"] >= summary["alarm"]["limit"] else ", after other bad updates"
        )
        return f"The promise is broken: the new model {facts}{together}."
    if update["rate"] > update["promised"]:
        return f"The new model {facts}, which is more than promised but not yet enough for an alarm."
    return f"The promise held: the new model {facts}."


def headline(summary: Figures) -> list[Stat]:
    """The few figures that the report and the terminal lead with."""
    pieces = counted(summary["pieces"], "piece", "pieces")
    stats = [Stat(percent(summary["invalidation_rate"]), "Lost of all advice", f"{summary['lost']:,} of {pieces}")]
    if update := summary["update"]:
        limit = summary["alarm"]["limit"]
        stats += [
            Stat(percent(update["rate"]), "Lost at this update", f"against a promise of {percent(update['promised'])}"),
            Stat(number(update["evidence"]), "Evidence against the promise", f"the alarm goes off at {limit:g}"),
            Stat(number(update["next_margin"]), "Margin for the next advice", f"it was {number(update['margin'])}"),
        ]
    return stats


def tables(summary: Figures) -> list[TextTable]:
    """The report's table of kinds of advice, as text."""
    blocks = _lost(summary).blocks[:1] if summary["pieces"] else []
    return [TextTable.of("monitor-kinds", "Which advice was lost", each) for each in blocks if isinstance(each, Table)]


def pictures(summary: Figures) -> list[Plot]:
    """The report's plots."""
    blocks = _history(summary).blocks if summary["history"] else []
    return [each for block in blocks if isinstance(block, Plots) for each in block.items]


def next_steps(summary: Figures) -> list[Note]:
    """What to do about it."""
    notes = []
    if (update := summary["update"]) and update["next_margin"] != update["margin"]:
        text = "The next advice can be a little cheaper."
        if update["next_margin"] > update["margin"]:
            text = "The next advice is then safer, but it costs more, and fewer people can meet the promise."
        title = f"Put “margin: {update['next_margin']:g}” in the job."
        notes.append(Note(title, text, "bad" if update["broken"] else "accent"))
    if fresh := summary["fresh"]:
        outcomes = listed(f"{count:,} {_FRESH[status]}" for status, count in fresh["status"].items() if count)
        title = f"{counted(fresh['applicants'])} whose advice broke got a new answer."
        notes.append(Note(title, f"The folder “fresh” has {outcomes}.", "accent"))
    elif summary["lost"] and not summary["with_job"]:
        notes.append(Note("No fresh advice was written.", "Give --job to advise those whose advice broke."))
    return notes


def _scale(rows: Sequence[Figures], mark: float | None) -> float:
    return max([1.15 * (mark or 0), *(each["interval"][1] for each in rows if each["pieces"])]) or 1


def _cells(each: Figures, scale: float, mark: float | None) -> list[str | Bar]:
    if not each["pieces"]:
        return ["0", "0", NONE, NONE]
    low, high = each["interval"]
    bar = Bar(
        each["rate"] / scale,
        percent(each["rate"]),
        "muted" if mark is None else "warn" if each["rate"] > mark else "good",
        (low / scale, high / scale),
        None if mark is None else mark / scale,
    )
    return [f"{each['pieces']:,}", f"{each['lost']:,}", bar, f"{percent(low)} to {percent(high)}"]


_COLUMNS = ["Pieces of advice", "Lost", "Share lost", "95% interval"]


def _promised(summary: Figures) -> float | None:
    return summary["update"]["promised"] if summary["update"] else None


def _lost(summary: Figures) -> Section:
    kinds = {kind: each for kind, each in summary["kinds"].items() if each["pieces"]}
    scale = _scale(list(kinds.values()), _promised(summary))
    rows = [
        [_KINDS[kind], *_cells(each, scale, _promised(summary) if kind == "promised" else None)]
        for kind, each in kinds.items()
    ]
    caption = (
        "The dotted line is the promise. An interval says what share of such advice this one model would refuse. "
        "It is no test of the promise, which is an average over possible models."
    )
    blocks: list[Block] = [Table(["Kind", *_COLUMNS], rows, caption)]
    if len(runs := summary["runs"]) > 1:
        latest = list(runs.items())[: -ROWS_SHOWN - 1 : -1]
        scale = _scale([each for _, each in latest], None)
        rows = [[name, *_cells(each, scale, None), "yes" if each["judged"] else "no"] for name, each in latest]
        caption = "A promise is for the next update only, so older advice does not count toward the alarm."
        caption += " summary.json has the earlier runs." if len(runs) > ROWS_SHOWN else ""
        blocks.append(Table(["Run", *_COLUMNS, "Counts toward the alarm"], rows, caption))
    return Section("Which advice was lost", blocks)


def _by_group(name: str, groups: Mapping[str, Figures], summary: Figures) -> Section:
    promised = {label: each["promised"] for label, each in groups.items() if each["promised"]}
    mark = _promised(summary)
    shown = promised if mark is not None else groups
    floor = f"Groups of fewer than {SMALL_GROUP} people are left out."
    if not shown:
        return Section(f"By {name}", [floor])
    scale = _scale(list(shown.values()), mark)
    rows = [[label, *_cells(each, scale, mark)] for label, each in sorted(shown.items(), key=lambda g: -g[1]["pieces"])]
    caption = "All advice." if mark is None else "Advice promised for this update."
    return Section(f"By {name}", [Table([name, *_COLUMNS], rows, f"{caption} {floor}")])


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
    marker = "o" if len(history) < 40 else ""
    axes.plot(places, [each["next_margin"] for each in history], marker=marker, label="worked out after it")
    axes.plot(places, [each["margin"] for each in history], color=SOFT, ls="--", label="used before it")
    axes.set_ylim(bottom=0)
    _label(axes, "Margin, in log-odds")


def _label(axes: "Axes", title: str) -> None:
    axes.set(title=title, xlabel="model update")
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="x", visible=False)


def _history(summary: Figures) -> Section:
    history = summary["history"]
    mean = summary["long_run"]
    if len(history) == 1:
        text = "This is the first update on record. Give this folder as --history next time, so that evidence adds up."
        return Section("History", [text])
    low, high = mean["interval"]
    text = (
        f"Over {len(history)} updates, {percent(mean['rate'])} of promised advice was lost on average (95% interval "
        f"over updates: {percent(low)} to {percent(high)}), against a promise of {percent(mean['promised'])}. "
        f"{percent(mean['share_without_promise'])} of refused people had no promise."
    )
    plots = [
        plot(partial(_draw_rates, history), "What each update did to the advice issued just before it.", 3),
        plot(partial(_draw_margins, history), "The margin rises after a bad update and sinks after a good one.", 3),
    ]
    rows = [
        [
            f"{each['update']}: {each['model_name']}",
            each["date"][:10],
            f"{each['advised']:,}",
            percent(each["rate"]),
            percent(each["share_without_promise"]),
            number(each["evidence"]) + (" (alarm)" if each["broken"] else ""),
            number(each["next_margin"]),
        ]
        for each in history[: -ROWS_SHOWN - 1 : -1]
    ]
    columns = ["Update", "Checked", "Promised", "Lost", "No promise", "Evidence", "Next margin"]
    return Section("History", [text, Plots(plots), Table(columns, rows)])


def _rule(summary: Figures) -> Section:
    alarm = summary["alarm"]
    blocks: list[Block] = [
        "Everyone's advice faces the same new model, so it tends to fail together, and one update above the promise "
        "is to be expected now and then.",
        "Each update's share lost is divided by the share promised. These ratios are multiplied from update to update, "
        f"starting afresh after an alarm and whenever the product falls below 1. At {alarm['limit']:g} the alarm goes "
        f"off. While the promise holds, expect that on at most {percent(alarm['false_alarms'])} of updates.",
    ]
    if summary["update"] and summary["update"]["repeated"]:
        text = "No advice was issued since the last update, so the same advice is judged again, by itself."
        blocks.append(Note("This update stands alone.", text, "accent"))
    return Section("How the alarm works", blocks)
