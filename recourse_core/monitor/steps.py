"""The steps of a monitor run, in the order that the flow takes them."""

from itertools import repeat
from typing import Any

import pandas as pd

from recourse_core.advice.assignment import assign
from recourse_core.monitor.fresh import BROKEN
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.report import monitor_report
from recourse_core.monitor.scoring import INVALIDATION, Losses, Part, batches_of, score_parts
from recourse_core.monitor.verdict import summarise
from recourse_core.runs import Folder
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.finished import REPORT, SUMMARY

_NO_ADVICE = {"run": "str", "id": "str", "alternative": "int64", "status": "str", "new_score": "f8", "still_valid": "?"}


def rescore(inspection: Inspection, parts: list[Part], folder: Folder, fanout: Fanout = HERE) -> dict[str, Any]:
    """Writes `invalidation`, and gives the summary."""
    for table in (INVALIDATION, BROKEN):
        folder.remove(table)  # an interrupted attempt's
    losses = Losses()
    if (model := inspection.model) and parts:
        assignment = assign(model.job, model.plan, folder, model.fingerprint)
        losses = sum(fanout.tasks("score")(score_parts, repeat(assignment), batches_of(parts)), losses)
    else:
        folder.write_table(INVALIDATION, pd.DataFrame(columns=list(_NO_ADVICE)).astype(_NO_ADVICE))
    return summarise(inspection, losses)


def write_up(summary: dict[str, Any], folder: Folder) -> None:
    """Writes the summary and the report."""
    folder.write_json(SUMMARY, summary)
    folder.write_text(REPORT, monitor_report(summary))
