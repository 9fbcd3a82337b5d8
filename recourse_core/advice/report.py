"""report.html of an advise run, for a risk manager, and what the terminal and Prefect show of it."""

from collections.abc import Mapping
from typing import Any

from recourse_core.advice.person import TONES, person_card
from recourse_core.advice.report_effort import ROWS_SHOWN, asks_section, asks_table, effort_section, typical_change
from recourse_core.advice.report_groups import group_section, group_table, outcomes
from recourse_core.advice.report_promise import promise_sections
from recourse_core.advice.tally import Tally
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.gaps import gap_sentence
from recourse_core.report.origin import Origin, show_command
from recourse_core.report.page import (
    Bar,
    Block,
    Cards,
    Command,
    Note,
    Plot,
    Section,
    Stat,
    Stats,
    Table,
    TextTable,
    render_page,
)
from recourse_core.report.plots import bar_chart
from recourse_core.report.scores import acceptance_of, threshold_text
from recourse_core.report.terms import terms_section
from recourse_core.report.words import counted, percent, signed_percent

Figures = Mapping[str, Any]

# Two rows of three on a wide screen.
CARDS_SHOWN = 6


def advice_report(tally: Tally, about: Mapping[str, Any], origin: Origin | None = None) -> str:
    """The page. `about` is the adviser's description of the job, and `origin` is None for a result made in Python."""
    summary = tally.summary(about)
    origin = origin or Origin(about["model"], {"Applicants": f"{summary['applicants']:,} rows, given in Python"})
    sections = [Section("", _top(summary))]
    if summary["with_advice"]:
        sections.append(asks_section(summary))
    if summary["refused"]:
        sections += [group_section(name, summary) for name in summary["groups"]]
    if summary["reasons"]:
        sections.append(_reasons(summary))
    if tally.examples:
        sections.append(_people(tally, about, origin))
    if summary["with_advice"]:
        sections += [*promise_sections(summary), effort_section(tally, summary)]
    terms = terms_section(["Promised advice", "Fragile advice", "No advice", "Effort", "Drift"], about["cost"])
    return render_page("Recourse advice", finding(summary), [*sections, _job(about), terms], origin)


def finding(summary: Figures) -> str:
    """What the run found, for someone who reads nothing else."""
    refused = summary["refused"]
    helped = summary["with_advice"]
    status = summary["status"]
    if not refused:
        if not summary["applicants"]:
            return "There were no applicants to advise."
        if not status["approved"]:
            return f"The model could score none of the {counted(summary['applicants'], 'applicant', 'applicants')}."
        return f"The model accepts all {counted(status['approved'], 'applicant', 'applicants')} that it could score."
    decider = "the model or the policy" if summary["job"].get("policy") else "the model"
    start = f"Of the {counted(refused)} that {decider} refuses,"
    if not helped:
        return f"{start} none got advice."
    promise = summary["invalidation"]
    if promise["target"] is None:
        return f"{start} {helped:,} were told what to change. It works today, but may not once the model is retrained."
    if not status["advised"]:
        return f"{start} {helped:,} were told what to change. It works today, but none of it meets the promise."
    start += f" {status['advised']:,} got promised advice:"
    if bound := promise["bound_among_advised"]:
        update = "retraining" if promise["covers_drift"] else "routine retraining"
        return f"{start} on average, at most {percent(bound)} of it stops working at the next {update}."
    return f"{start} every model that the promise covers accepts it."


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
        stats += [
            Stat(f"{status['advised']:,}", "Advised", fragile or f"{percent(status['advised'] / refused)} of those"),
            Stat(
                f"{refused - summary['with_advice']:,}",
                "No advice",
                f"{percent(cost['share_without_advice'])} of the refused",
            ),
        ]
    if common := _common_changes(summary):
        name, column = next(iter(common.items()))
        asked = f"{name} {typical_change(column, levels=1)}"
        stats.append(Stat(asked, "Most often asked", f"{percent(column['share'])} of advice changes it"))
    if summary["invalidation"]["target"] is not None and cost["added_by_promise"] is not None:
        stats.append(Stat(signed_percent(cost["added_by_promise"]), "Promise adds", "to the effort that works today"))
    return stats


def tables(summary: Figures) -> list[TextTable]:
    """The report's main tables as text."""
    found = []
    if common := _common_changes(summary):
        found.append(TextTable.of("advise-changes", "What people are asked to do", asks_table(common)))
    large: dict[str, Figures] = {}
    for name, groups in summary["groups"].items():
        large |= {f"{name}: {label}": each for label, each in groups.items() if each["refused"] >= SMALL_GROUP}
    if large:
        title = f"Groups with at least {SMALL_GROUP} people refused"
        found.append(TextTable.of("advise-groups", title, group_table("Group", large, summary)))
    return found


def pictures(summary: Figures) -> list[Plot]:
    """For Prefect's artifacts."""
    found = []
    if summary["applicants"]:
        shares = {status: count / summary["applicants"] for status, count in summary["status"].items()}
        found.append(bar_chart(shares, "Applicants by status"))
    if asked := {name: column["share"] for name, column in list(summary["columns"].items())[:ROWS_SHOWN]}:
        found.append(bar_chart(asked, "Share of advice that changes each column"))
    return found


def _common_changes(summary: Figures) -> dict[str, Figures]:
    """These leave the run's folder, and the typical change of a few people would be their own."""
    return {name: column for name, column in summary["columns"].items() if column["people"] >= SMALL_GROUP}


def _top(summary: Figures) -> list[Block]:
    blocks: list[Block] = [Stats(headline(summary))]
    if summary["refused"]:
        blocks.append(outcomes(summary))
    if summary["gaps"]:
        text = "That is more than chance. The command “recourse audit” looks into it."
        blocks.append(Note(gap_sentence(summary["gaps"][0]), text))
    if summary["with_advice"]:
        blocks.append(drift_note(summary))
    if invalid := summary["status"]["invalid"]:
        text = "They are in none of the shares below. The column detail of the advice table names the value at fault."
        blocks.append(Note(f"{counted(invalid, 'row', 'rows')} could not be scored.", text, "bad"))
    return blocks


def _reasons(summary: Figures) -> Section:
    shares = [(reason, count / summary["refused"]) for reason, count in summary["reasons"].items()][:ROWS_SHOWN]
    rows: list[list[str | Bar]] = [[reason, Bar(share, percent(share), "muted")] for reason, share in shares]
    text = (
        "Each refusal has up to four main reasons. They include what people cannot change, so they are not the advice."
    )
    return Section("Why people were refused", [text, Table(["Reason", "Share of refusals that give it"], rows)])


def _people(tally: Tally, about: Mapping[str, Any], origin: Origin) -> Section:
    # One person for each status and set of changed columns, so that the cards differ.
    kinds: dict[tuple[str, ...], Mapping[str, Any]] = {}
    for row in tally.examples:
        kinds.setdefault((row["status"], *sorted(change["column"] for change in row["changes"] or [])), row)
    by_status = {status: [row for row in kinds.values() if row["status"] == status] for status in TONES}
    others = [rows[0] for status, rows in by_status.items() if rows and status != "advised"]
    shown = by_status["advised"][: CARDS_SHOWN - len(others)] + others
    cards = Cards([person_card(f"{about['id']} {row['id']}", row, about) for row in shown])
    if origin.folder is None:
        return Section("A few people's advice", ["The result's table “advice” has a row for everyone.", cards])
    text = f"To read anyone's advice, give their {about['id']} to this command:"
    return Section("A few people's advice", [text, Command(show_command(origin.folder, shown[0]["id"])), cards])


def _job(about: Mapping[str, Any]) -> Section:
    engine = f" ({about['engine']} engine)" if about["engine"] else ""
    text = (
        f"The model ({about['model']}) accepts people whose score is {threshold_text(acceptance_of(about))}. "
        f"Advice comes from the search {about['method']}{engine}, and each piece was scored again with "
        "that model. Only these columns may change."
    )
    rows = [[each["column"], each["allowed"], f"{each['weight']:.3g}"] for each in about["actions"]]
    blocks: list[Block] = [text, Table(["Column", "Allowed change", "Weight"], rows, words=[1]), *about["notes"]]
    if about["rules"]:
        blocks.append(Table(["Rules across columns"], [[rule] for rule in about["rules"]]))
    if policy := about.get("policy"):
        blocks.append(Table(["Policy rules, which apply whatever the model says"], [[rule] for rule in policy]))
    return Section("What the job allowed", blocks)
