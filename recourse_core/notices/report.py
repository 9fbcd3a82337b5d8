"""What a run of `recourse notices` wrote, for whoever sends the notices. It names no applicant."""

from collections.abc import Mapping
from typing import Any

from recourse_core.report.page import Block, Note, Plot, Section, Stat, Stats, TextTable, render_page

Summary = Mapping[str, Any]


def finding(summary: Summary) -> str:
    count = summary["notices"]
    if not count:
        return "Nobody was refused, so there is no notice to send."
    notices = "1 notice is" if count == 1 else f"{count:,} notices are"
    return f"{notices} ready, {summary['with_advice']:,} of them with advice."


def headline(summary: Summary) -> list[Stat]:
    return [
        Stat(f"{summary['notices']:,}", "Notices", "one for each refused person"),
        Stat(f"{summary['with_advice']:,}", "With advice", "the others give reasons only"),
    ]


def tables(summary: Summary) -> list[TextTable]:
    rows = [[status, f"{count:,}"] for status, count in summary["status"].items()]
    return [TextTable("notices-by-status", "Notices by the advice's status", ["Status", "Notices"], rows)]


def pictures(summary: Summary) -> list[Plot]:
    return []


def warnings(summary: Summary) -> list[Note]:
    """What the sender must deal with in another way."""
    notes = []
    if count := summary["not_scored"]:
        notes.append(
            Note(
                f"Applicants with no decision and no notice: {count:,}",
                "Their rows could not be scored. They are `invalid` in the run's advice, whose `detail` says why.",
            )
        )
    if count := summary["advice_withheld"]:
        notes.append(
            Note(
                f"Notices that leave the advice out: {count:,}",
                "It changes a column under `groups`. Take that column out of `actions`, and advise again.",
            )
        )
    return notes


def notices_report(summary: Summary) -> str:
    files = "notices.csv has one row for each notice."
    if summary["documents"]:
        files += " The files in documents/ print each notice on a page of its own."
    blocks: list[Block] = [
        Stats(headline(summary)),
        *warnings(summary),
        f"They are made from the run {summary['run']}. {files}",
        "The text is a template, and no legal advice. Have it checked against the law that applies to you.",
    ]
    return render_page("Notices", finding(summary), [Section("", blocks)])
