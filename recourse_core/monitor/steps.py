"""The steps of a monitor run. flows/monitor.py runs the same steps as tasks."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from recourse_core.advice.assignment import Assignment, assign
from recourse_core.monitor.fresh import BROKEN
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.report import monitor_report
from recourse_core.monitor.scoring import INVALIDATION, Losses, Part, batches_of, score_parts
from recourse_core.monitor.verdict import summarise
from recourse_core.runs import Folder
from recourse_core.runs.finished import REPORT, SUMMARY

_NO_ADVICE = {"run": "str", "id": "str", "alternative": "int64", "status": "str", "new_score": "f8", "still_valid": "?"}


def rescore(inspection: Inspection, parts: Sequence[Part], folder: Folder) -> dict[str, Any]:
    """The steps up to the verdict, one after another in this process. Gives the summary."""
    assignment = set_up_scoring(inspection, parts, folder)
    losses = [score_parts(assignment, batch) for batch in batches_of(parts)] if assignment else []
    return judge_promise(inspection, losses, folder)


def set_up_scoring(inspection: Inspection, parts: Sequence[Part], folder: Folder) -> Assignment | None:
    """None where there is no advice to score."""
    for table in (INVALIDATION, BROKEN):
        folder.remove(table)  # an interrupted attempt's
    if (model := inspection.model) and parts:
        return assign(model.job, model.plan, folder, model.fingerprint)
    folder.write_table(INVALIDATION, pd.DataFrame(columns=list(_NO_ADVICE)).astype(_NO_ADVICE))
    return None


def judge_promise(inspection: Inspection, losses: Sequence[Losses], folder: Folder) -> dict[str, Any]:
    """Writes the summary and the report, and gives the summary."""
    summary = summarise(inspection.check, sum(losses, Losses()))
    write_up(inspection, summary, folder)
    return summary


def add_fresh_advice(
    inspection: Inspection, summary: dict[str, Any], fresh_summary: dict[str, Any], folder: Folder
) -> None:
    fresh = {key: fresh_summary[key] for key in ("applicants", "status", "cost")}
    write_up(inspection, summary | {"fresh": fresh}, folder)


def write_up(inspection: Inspection, summary: dict[str, Any], folder: Folder) -> None:
    """Writes the summary and the report."""
    folder.write_json(SUMMARY, summary)
    folder.write_text(REPORT, monitor_report(summary, inspection.origin(folder)))
