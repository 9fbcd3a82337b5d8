"""An advise run in the Prefect UI."""

import base64
import html
from collections.abc import Mapping
from typing import Any

from recourse_core.advice.report import drift_note, headline
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.plots import ACCENT, INK
from recourse_core.report.words import number, percent
from recourse_flows.flows.plumbing.artifacts import publish_picture, publish_table


def publish_advice(summary: Mapping[str, Any]) -> None:
    note = drift_note(summary)
    stats = [(stat.label, stat.value, stat.detail) for stat in headline(summary)]
    publish_table("advise-headline", f"{note.title} {note.text}", ["figure", "value", ""], stats)
    if rows := _groups(summary):
        columns = ["group", "applicants", "refused", "no advice", "mean cost"]
        publish_table("advise-groups", f"Groups with at least {SMALL_GROUP} people refused", columns, rows)
    if summary["applicants"]:
        shares = {status: count / summary["applicants"] for status, count in summary["status"].items()}
        publish_picture("advise-outcomes", "Applicants by status", _bars(shares))
    if asked := {name: column["share"] for name, column in list(summary["columns"].items())[:12]}:
        publish_picture("advise-columns", "Share of advice that changes each column", _bars(asked))


def _groups(summary: Mapping[str, Any]) -> list[list[str]]:
    # A small group's label and figures would be a few people's own data.
    return [
        [
            f"{column}: {label}",
            f"{each['applicants']:,}",
            f"{each['refused']:,}",
            percent(each["cost"]["share_without_advice"]),
            number(each["cost"]["mean"]),
        ]
        for column, groups in summary["groups"].items()
        for label, each in groups.items()
        if each["refused"] >= SMALL_GROUP
    ]


def _bars(shares: Mapping[str, float]) -> str:
    """A bar chart as a data URL. Importing Matplotlib would add a second to every run."""
    rows = (
        f'<g transform="translate(0 {12 + 30 * place})"><text x="190" y="16" text-anchor="end">{html.escape(name[:26])}'
        f'</text><rect x="200" width="{340 * share:.1f}" height="22" rx="2" fill="{ACCENT}"/>'
        f'<text x="{206 + 340 * share:.1f}" y="16">{html.escape(percent(share))}</text></g>'
        for place, (name, share) in enumerate(shares.items())
    )
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="600" height="{16 + 30 * len(shares)}" font-size="14" '
        f'font-family="sans-serif" fill="{INK}"><rect width="100%" height="100%" fill="white"/>{"".join(rows)}</svg>'
    )
    return "data:image/svg+xml;base64," + base64.b64encode(picture.encode()).decode()
