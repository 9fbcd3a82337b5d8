"""report.html of a monitor run, and what the terminal and Prefect show of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from recourse_core.data.groups import SMALL_GROUP
from recourse_core.monitor.report_history import ROWS_SHOWN, history_plots, history_section, history_table
from recourse_core.monitor.report_words import alarm_blocks, finding, next_steps
from recourse_core.report.origin import Origin, show_command, without_secrets
from recourse_core.report.page import Bar, Block, Command, Plot, Section, Stat, Stats, Table, TextTable, render_page
from recourse_core.report.terms import terms_section
from recourse_core.report.words import counted, percent

__all__ = ["finding", "headline", "monitor_report", "next_steps", "pictures", "tables"]

Figures = Mapping[str, Any]

_KINDS = {
    "promised": "Promised for this update",
    "other_update": "Promised, but not for this update",
    "unpromised": "Advised without a promise",
    "fragile": "Fragile",
    "superseded": "Further advice to the same people",
    "alternative": "Alternatives",
}
_COLUMNS = ["Advice", "Lost", "Share lost", "95% interval"]
# Room on a bar's scale beyond the dotted line of the promise.
_HEADROOM = 1.15


def monitor_report(summary: Figures, origin: Origin) -> str:
    """The page."""
    sections = [Section("", [Stats(headline(summary)), *next_steps(summary)])]
    if summary["pieces"]:
        sections.append(_lost(summary))
        floor = f"Groups of fewer than {SMALL_GROUP} people are left out."
        sections += [Section(f"By {name}", [_by_group(name, summary) or floor]) for name in summary["groups"]]
    if summary["lost"]:
        sections.append(_whose(summary, origin))
    if summary["history"]:
        sections.append(history_section(summary))
    if _counted_update(summary):
        sections.append(Section("How the alarm decided", alarm_blocks(summary)))
    terms = terms_section(["Promised advice", "Fragile advice", "Replay", "Margin"])
    title = "Recourse monitor, before a release" if summary["before_release"] else "Recourse monitor"
    return render_page(title, finding(summary), [*sections, terms], origin)


def headline(summary: Figures) -> list[Stat]:
    """The few figures that the report and the terminal lead with. The first is the finding's own."""
    people = summary["people"]
    everyone = f"{people['lost']:,} of {counted(people['pieces'])}"
    if not (update := _counted_update(summary)):
        return [Stat(percent(people["rate"]), "Advice lost", everyone)]
    stats = [
        Stat(percent(update["rate"]), "Promised advice lost", f"{update['lost']:,} of {counted(update['advised'])}"),
        Stat(percent(update["promised"]), "Promised at most", "on average over updates"),
    ]
    if update["alarm_at"] is not None:
        at = update["alarm_at"]
        stats.append(Stat(percent(at / update["advised"]), "Alarm from", f"{counted(at)} in one update"))
    if people["pieces"] > update["advised"]:
        stats.append(Stat(percent(people["rate"]), "With fragile and other advice", f"{everyone} lost"))
    return stats


def tables(summary: Figures) -> list[TextTable]:
    """The report's main tables as text."""
    found = []
    if summary["pieces"]:
        found.append(TextTable.of("monitor-kinds", "Which advice was lost", _by_kind(summary)))
    for number, name in enumerate(summary["groups"], 1):
        if table := _by_group(name, summary):
            found.append(TextTable.of(f"monitor-groups-{number}", f"Advice lost, by {name}", table))
    if summary["history"]:
        found.append(TextTable.of("monitor-history", "The updates on record", history_table(summary["history"])))
    return found


def pictures(summary: Figures) -> list[Plot]:
    """The report's plots."""
    return history_plots(summary["history"])


def _counted_update(summary: Figures) -> Figures | None:
    """The update, if anyone held a promise for it."""
    return summary["update"] if summary["update"] and summary["update"]["advised"] else None


def _mark(summary: Figures) -> float | None:
    """The promise to draw beside promised advice, where there is just one."""
    update = _counted_update(summary)
    return update["promised"] if update and not any(each["advised"] for each in update["other_promises"]) else None


def _rows(shares: Mapping[str, Figures], marks: Sequence[float | None]) -> list[list[str | Bar]]:
    highest = [each["interval"][1] for each in shares.values()]
    scale = max([*highest, *(_HEADROOM * mark for mark in marks if mark)])
    rows: list[list[str | Bar]] = []
    for (label, each), mark in zip(shares.items(), marks, strict=True):
        low, high = each["interval"]
        bar = Bar(
            each["rate"] / scale,
            percent(each["rate"]),
            "muted" if mark is None else "warn" if each["rate"] > mark else "good",
            (low / scale, high / scale),
            None if mark is None else mark / scale,
        )
        rows.append([label, f"{each['pieces']:,}", f"{each['lost']:,}", bar, f"{percent(low)} to {percent(high)}"])
    return rows


def _by_kind(summary: Figures) -> Table:
    kinds = {kind: each for kind, each in summary["kinds"].items() if each["pieces"]}
    marks = [_mark(summary) if kind == "promised" else None for kind in kinds]
    caption = "The dotted line is the promise. " if any(marks) else ""
    caption += (
        "An interval says what share of such advice this one model would refuse. It is no test of the promise, which "
        "is an average over possible models."
    )
    return Table(["Kind", *_COLUMNS], _rows({_KINDS[kind]: each for kind, each in kinds.items()}, marks), caption)


def _lost(summary: Figures) -> Section:
    blocks: list[Block] = [_by_kind(summary)]
    runs = {name: each for name, each in summary["runs"].items() if each["pieces"]}
    if len(runs) > 1:
        latest = dict(list(runs.items())[: -ROWS_SHOWN - 1 : -1])
        rows = _rows(latest, [None] * len(latest))
        for row, each in zip(rows, latest.values(), strict=True):
            row.append("yes" if each["judged"] else "no")
        caption = "A promise is for the next update only, and someone who is in several runs counts once in it."
        caption += " summary.json has the earlier runs." if len(runs) > ROWS_SHOWN else ""
        blocks.append(Table(["Run", *_COLUMNS, "Counts toward the alarm"], rows, caption))
    if trials := summary["trial_runs"]:
        blocks.append(f"Left out: {counted(trials, 'trial run', 'trial runs')}, whose advice was never issued.")
    return Section("Which advice was lost", blocks)


def _by_group(name: str, summary: Figures) -> Table | None:
    is_promised = _counted_update(summary) is not None
    shares = {label: each["promised" if is_promised else "people"] for label, each in summary["groups"][name].items()}
    shown = {label: each for label, each in shares.items() if each and each["pieces"]}
    if not shown:
        return None
    rows = _rows(dict(sorted(shown.items(), key=lambda item: -item[1]["pieces"])), [_mark(summary)] * len(shown))
    caption = "Advice promised for this update." if is_promised else "Each person's latest advice."
    caption += f" Groups of fewer than {SMALL_GROUP} people are left out."
    return Table([name, *_COLUMNS], rows, caption)


def _whose(summary: Figures, origin: Origin) -> Section:
    title = "Whose advice was lost"
    if origin.folder is None:
        return Section(title, ["The result's table “invalidation” has a row for each piece of advice."])
    table = f"{origin.folder}/invalidation"
    blocks: list[Block] = [
        "The table “invalidation” has a row for each piece of advice. In Python, these are the lost ones:",
        Command(f"pandas.read_parquet({without_secrets(table)!r}).query('not still_valid')"),
    ]
    if summary["fresh"]:
        blocks += ["To read someone's new answer, put their id in place of ID:"]
        blocks += [Command(show_command(f"{origin.folder}/fresh", "ID"))]
    elif origin.advice_folder:
        blocks += ["To read what someone was told in the latest of these runs, put their id in place of ID:"]
        blocks += [Command(show_command(origin.advice_folder, "ID"))]
    return Section(title, blocks)
