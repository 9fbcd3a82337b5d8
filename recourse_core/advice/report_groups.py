"""The groups in an advise run's report."""

from collections.abc import Mapping
from typing import Any

from recourse_core.advice.person import TONES
from recourse_core.advice.summary import ratio
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.gaps import gap_sentence
from recourse_core.report.page import Section, Stack, Table
from recourse_core.report.words import NONE, counted, percent, signed_percent, times

Figures = Mapping[str, Any]

OUTCOMES = {
    "advised": "Advised",
    "fragile": "Fragile: works today, no promise",
    "impossible": "Impossible: no allowed change works",
    "not_found": "None found",
}


def outcomes(figures: Figures) -> Stack:
    """What became of the refused."""
    return Stack([(label, figures["status"][status], TONES[status]) for status, label in OUTCOMES.items()])


def group_section(name: str, summary: Figures) -> Section:
    groups = summary["groups"][name]
    notes = ["Typical effort is the group's median over everyone's, among those with advice."] if groups else []
    if any(each["with_advice"] is None for each in groups.values()):
        notes.append(f"† Fewer than {SMALL_GROUP} people refused, so their advice is not shown.")
    if hidden := summary["people_in_small_groups"][name]:
        notes.append(f"Left out: {counted(hidden)} in groups of fewer than {SMALL_GROUP}.")
    if not groups:
        return Section(f"By {name}", notes)
    by_size = dict(sorted(groups.items(), key=lambda item: -item[1]["applicants"]))
    return Section(f"By {name}", [_gaps(name, summary), group_table(name, by_size, summary, " ".join(notes))])


def group_table(heading: str, groups: Mapping[str, Figures], summary: Figures, caption: str = "") -> Table:
    has_promise = summary["invalidation"]["target"] is not None
    columns = [heading, "Applicants", "Refused", "Outcome of the refused", "No advice", "Typical effort"]
    rows = []
    for label, each in groups.items():
        cost = each["cost"]
        is_withheld = each["with_advice"] is None
        scored = each["applicants"] - (each["status"]["invalid"] or 0)
        row: list[str | Stack] = [
            label + (" †" if is_withheld else ""),
            f"{each['applicants']:,}",
            f"{each['refused']:,} ({percent(ratio(each['refused'], scored))})",
            NONE if is_withheld else outcomes(each),
            percent(cost["share_without_advice"]),
            NONE if cost["median"] is None else times(ratio(cost["median"], summary["cost"]["median"])),
        ]
        if has_promise:
            row += [percent(each["invalidation"]["share_without_promise"]), signed_percent(cost["added_by_promise"])]
        rows.append(row)
    return Table([*columns, "No promise", "Promise adds"] if has_promise else columns, rows, caption)


def _gaps(name: str, summary: Figures) -> str:
    sentences = [gap_sentence(gap) for gap in summary["gaps"] if gap["columns"] == [name]]
    if sentences:
        return " ".join([*sentences, "Any other kind of difference in this table could be chance."])
    if len(summary["groups"][name]) < 2:
        return "Only one group is large enough to show, so there is nothing to compare."
    return "The differences between these groups are no larger than chance could give."
