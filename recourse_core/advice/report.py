"""report.html of an advise run, for a risk manager."""

import math
from collections.abc import Mapping
from typing import Any

from recourse_core.advice.person import TONES, person_card
from recourse_core.advice.report_promise import promise_sections
from recourse_core.advice.summary import ratio, spread
from recourse_core.advice.tally import Tally
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.page import (
    Bar,
    Block,
    Cards,
    Histogram,
    Note,
    Section,
    Stack,
    Stat,
    Stats,
    Table,
    render_page,
)
from recourse_core.report.words import NONE, counted, listed, number, percent, signed_percent

Figures = Mapping[str, Any]

ROWS_SHOWN = 12
OUTCOMES = {
    "advised": "Advised",
    "fragile": "Fragile: works today, no promise",
    "impossible": "Impossible: no allowed change works",
    "not_found": "None found",
}
COST_UNITS = {
    "l1": "moving a number by one standard deviation, or a category by one level, times the column's weight",
    "mad": "moving a number by one median absolute deviation, or a category by one level, times the column's weight",
    "percentile": "moving a number across all percentiles, or a category by one level, times the column's weight",
    "pfc": "moving a number by one standard deviation, or a category by one level, times how hard it was judged",
}


def advice_report(tally: Tally, about: Mapping[str, Any]) -> str:
    """The page. `about` is the adviser's description of the job."""
    summary = tally.summary(about)
    sections = [Section("", _top(summary))]
    if summary["refused"]:
        sections += [_by_group(name, groups, summary) for name, groups in summary["groups"].items()]
    if summary["with_advice"]:
        sections += [_asks(summary), _costs(tally, summary), *promise_sections(summary)]
    if summary["reasons"]:
        sections.append(_reasons(summary))
    if tally.examples:
        sections.append(_people(tally, about))
    return render_page("Recourse advice", finding(summary), [*sections, _job(about)])


def finding(summary: Figures) -> str:
    """The run in one sentence."""
    refused = summary["refused"]
    helped = summary["with_advice"]
    status = summary["status"]
    if not refused:
        if not summary["applicants"]:
            return "There were no applicants to advise."
        if not status["approved"]:
            return f"The model could score none of the {counted(summary['applicants'], 'applicant', 'applicants')}."
        return f"The model accepts all {counted(status['approved'], 'applicant', 'applicants')} that it could score."
    start = f"Of the {counted(refused)} that the model refuses,"
    if not helped:
        return f"{start} none got advice."
    promise = summary["invalidation"]
    if promise["target"] is None:
        return f"{start} {percent(helped / refused)} got advice that works today, with no promise about retraining."
    if not status["advised"]:
        return f"{start} {percent(helped / refused)} got advice that works today, but none of it meets the promise."
    update = "retraining" if promise["covers_drift"] else "routine retraining"
    share = percent(status["advised"] / refused)
    if bound := promise["bound_among_advised"]:
        return f"{start} {share} got promised advice, of which {update} should void at most {percent(bound)}."
    return f"{start} {share} got advice that every model covered by the promise accepts."


def drift_note(summary: Figures) -> Note:
    """What the promise does not reach."""
    promise = summary["invalidation"]
    if promise["target"] is None:
        return Note("No promise was made.", "The cheapest advice barely passes, so any retraining may void much of it.")
    if promise["covers"].startswith("nothing"):
        cause = promise["covers"].removeprefix("nothing: ").capitalize()
        return Note("No promise could be made.", f"{cause}. So all advice is marked fragile.", "bad")
    if promise["covers_drift"]:
        text = "A larger or different change in the applicants or the economy can still void advice."
        return Note("Drift is covered only as far as the given rows show it.", text, "accent")
    return Note(
        "Drift is not covered.",
        "If the applicants or the economy change before the next model is trained, far more advice can fail than "
        "promised. Give the job recent rows or a time column to cover drift, and monitor each new model.",
    )


def headline(summary: Figures) -> list[Stat]:
    """The few figures that the report, the terminal and Prefect's artifacts lead with."""
    status = summary["status"]
    cost = summary["cost"]
    refused = summary["refused"]
    stats = [Stat(f"{refused:,}", "Refused", f"of {counted(summary['applicants'], 'applicant', 'applicants')}")]
    if refused:
        fragile = f"and {status['fragile']:,} more with fragile advice" if status["fragile"] else ""
        stats.append(
            Stat(f"{status['advised']:,}", "Advised", fragile or f"{percent(status['advised'] / refused)} of those")
        )
        stats.append(Stat(number(cost["mean"]), "Mean cost", f"{percent(cost['share_without_advice'])} got no advice"))
    if summary["invalidation"]["target"] is not None and cost["added_by_promise"] is not None:
        stats.append(
            Stat(signed_percent(cost["added_by_promise"]), "Promise adds", "to the cost of the cheapest advice")
        )
    return stats


def _outcomes(figures: Figures) -> Stack:
    return Stack([(label, figures["status"][status], TONES[status]) for status, label in OUTCOMES.items()])


def _top(summary: Figures) -> list[Block]:
    blocks: list[Block] = [Stats(headline(summary))]
    if summary["refused"]:
        blocks.append(_outcomes(summary))
    if summary["with_advice"]:
        blocks.append(drift_note(summary))
    if invalid := summary["status"]["invalid"]:
        text = "They are in none of the shares below. The column detail of the advice table names the value at fault."
        blocks.append(Note(f"{counted(invalid, 'row', 'rows')} could not be scored.", text, "bad"))
    return blocks


def _by_group(name: str, groups: Mapping[str, Figures], summary: Figures) -> Section:
    promised = summary["invalidation"]["target"] is not None
    highest = max((each["cost"]["mean"] or 0 for each in groups.values()), default=0) or 1
    columns = [name, "Applicants", "Refused", "Outcome of the refused", "No advice", "Mean cost"]
    rows = []
    for label, each in sorted(groups.items(), key=lambda item: -item[1]["applicants"]):
        cost = each["cost"]
        is_withheld = each["with_advice"] is None
        mean = "no advice" if each["refused"] and not is_withheld else NONE
        row: list[str | Bar | Stack] = [
            label + (" †" if is_withheld else ""),
            f"{each['applicants']:,}",
            f"{each['refused']:,} ({percent(ratio(each['refused'], each['applicants']))})",
            NONE if is_withheld else _outcomes(each),
            percent(cost["share_without_advice"]),
            mean if cost["mean"] is None else Bar(cost["mean"] / highest, number(cost["mean"])),
        ]
        if promised:
            row += [percent(each["invalidation"]["share_without_promise"]), signed_percent(cost["added_by_promise"])]
        rows.append(row)
    if promised:
        columns += ["No promise", "Promise adds"]
    notes = []
    if any(each["with_advice"] is None for each in groups.values()):
        notes.append(f"† Fewer than {SMALL_GROUP} people refused, so their advice is not shown.")
    if hidden := summary["people_in_small_groups"][name]:
        notes.append(f"Left out: {counted(hidden)} in groups of fewer than {SMALL_GROUP}.")
    return Section(f"By {name}", [*_gaps(groups), Table(columns, rows, " ".join(notes)) if rows else " ".join(notes)])


def _gaps(groups: Mapping[str, Figures]) -> list[str]:
    """The widest gaps between groups of some size. A cost is never named without the share left without advice."""
    large = {label: each["cost"] for label, each in groups.items() if each["refused"] >= SMALL_GROUP}
    costs = sorted((cost["mean"], label) for label, cost in large.items() if cost["mean"])
    sentences = [f"Nobody in {label} got advice." for label, cost in large.items() if cost["mean"] is None]
    if len(costs) > 1:
        (low, cheap) = costs[0]
        (high, dear) = costs[-1]
        sentences.append(
            f"Advice costs {percent(high / low - 1)} more for {dear} than for {cheap}. "
            f"Of those refused, {percent(large[dear]['share_without_advice'])} and "
            f"{percent(large[cheap]['share_without_advice'])} got no advice, and are not in these costs. "
            "The command “recourse audit” tells whether such a gap is more than chance."
        )
    return [" ".join(sentences)] if sentences else []


def _typical(column: Figures) -> str:
    if "levels" in column:
        return "to " + (listed(list(column["levels"])[:2], "or") or "another level")
    change = column["median_change"]
    return f"{'up' if change > 0 else 'down'} by {abs(change):,.12g}"


def _asks(summary: Figures) -> Section:
    columns = summary["columns"]
    asked = sum(each["people"] for each in columns.values()) / summary["with_advice"]
    shown = list(columns)[:ROWS_SHOWN]
    rows: list[list[str | Bar]] = [
        [name, Bar(columns[name]["share"], percent(columns[name]["share"])), _typical(columns[name])] for name in shown
    ]
    rest = f"summary.json has the other {len(columns) - len(shown)} columns." if len(columns) > len(shown) else ""
    blocks: list[Block] = [
        f"A piece of advice asks for {asked:.1f} changes on average.",
        Table(["Column", "Share of advice that changes it", "Typical change"], rows, rest, words=[2]),
    ]
    for name, groups in summary["groups"].items():
        shares = [
            [label, *(percent(each["columns"].get(column, {"share": 0})["share"]) for column in shown[:6])]
            for label, each in sorted(groups.items(), key=lambda item: -item[1]["applicants"])
            if each["with_advice"]
        ]
        if shares:
            blocks.append(Table([name, *shown[:6]], shares, f"Share of advice that changes each column, by {name}."))
    return Section("What the advice asks for", blocks)


def _costs(tally: Tally, summary: Figures) -> Section:
    cost = summary["cost"]
    text = (
        f"Half of the advice costs {number(cost['median'])} or less, and nine in ten {number(cost['p90'])} or less. "
        f"That leaves out the {percent(cost['share_without_advice'])} of refused people who got none. "
        f"A cost of 1 is {COST_UNITS[summary['job']['cost']]}."
    )
    if cost["share_proved_least"] and summary["invalidation"]["target"] is None:
        text += f" For {percent(cost['share_proved_least'])} of the advice, the cost is proved to be the least."
    return Section("What it costs", [text, _histogram(spread(tally.overall, "cost"), cost)])


def _histogram(costs: list[tuple[float, int]], cost: Figures) -> Histogram:
    # A few dear cases would squeeze everyone else into one bar, so the last bar may be open-ended.
    top = min(cost["max"], 2 * cost["p90"]) or cost["max"] or 1
    power = 10 ** math.floor(math.log10(top / 20))
    width = next(power * step for step in (1, 2, 2.5, 5, 10) if top / (power * step) < 20)
    counts = [0] * (int(top / width + 1e-9) + 1)
    for value, count in costs:
        counts[min(int(value / width + 1e-9), len(counts) - 1)] += count
    edges = [f"{place * width:g}" if place % 2 == 0 else "" for place in range(len(counts) + 1)]
    tail = f" The last bar runs up to {number(cost['max'])}." if cost["max"] >= width * len(counts) else ""
    return Histogram(counts, edges, f"People by the cost of their advice.{tail}")


def _reasons(summary: Figures) -> Section:
    shares = [(reason, count / summary["refused"]) for reason, count in summary["reasons"].items()][:ROWS_SHOWN]
    rows: list[list[str | Bar]] = [[reason, Bar(share, percent(share), "muted")] for reason, share in shares]
    text = (
        "Each refusal has up to four main reasons. They include what people cannot change, so they are not the advice."
    )
    return Section("Why people were refused", [text, Table(["Reason", "Share of refusals that give it"], rows)])


def _people(tally: Tally, about: Mapping[str, Any]) -> Section:
    # One person for each status and set of changed columns, so that the cards differ.
    kinds: dict[tuple[str, ...], Mapping[str, Any]] = {}
    for row in tally.examples:
        kinds.setdefault((row["status"], *sorted(change["column"] for change in row["changes"] or [])), row)
    by_status = {status: [row for row in kinds.values() if row["status"] == status] for status in TONES}
    others = [rows[0] for status, rows in by_status.items() if rows and status != "advised"]
    shown = by_status["advised"][: 6 - len(others)] + others
    cards = [person_card(f"{about['id']} {row['id']}", row, about) for row in shown]
    return Section(
        "A few people's advice", ["The command “recourse show” prints the same for anyone in the run.", Cards(cards)]
    )


def _job(about: Mapping[str, Any]) -> Section:
    engine = f" ({about['engine']} engine)" if about["engine"] else ""
    text = (
        f"The model ({about['model']}) accepts people whose score is {percent(about['threshold'])} or more. "
        f"Advice comes from the search {about['method']}{engine}, and each piece was scored again with "
        "that model. Only these columns may change."
    )
    rows = [[each["column"], each["allowed"], f"{each['weight']:.3g}"] for each in about["actions"]]
    blocks: list[Block] = [text, Table(["Column", "Allowed change", "Weight"], rows, words=[1]), *about["notes"]]
    if about["rules"]:
        blocks.append(Table(["Rules across columns"], [[rule] for rule in about["rules"]]))
    return Section("What the job allowed", blocks)
