"""The tasks of the `monitor` flow."""

from collections.abc import Sequence
from typing import Any

from recourse_core.advice.assignment import Assignment
from recourse_core.monitor import fresh, scoring, steps
from recourse_core.monitor.fresh import Fresh
from recourse_core.monitor.issued import Inspection
from recourse_core.monitor.losses import Losses
from recourse_core.monitor.scoring import Part
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Numbered
from recourse_flows.tasks.definition import run_task


@run_task("set up the folder")
def set_up_scoring(inspection: Inspection, parts: Sequence[Part], folder: Folder) -> Assignment | None:
    """Writes what workers need of the new model to the run's folder."""
    return steps.set_up_scoring(inspection, parts, folder)


@run_task("score issued advice", "score issued advice, batch {batch}")
def score_advice(assignment: Assignment, batch: Numbered[list[Part]]) -> Losses:
    """Writes which advice the new model still accepts, and counts what is lost."""
    return scoring.score_parts(assignment, batch.item)


@run_task("judge the promise")
def judge_promise(inspection: Inspection, losses: Sequence[Losses], folder: Folder) -> dict[str, Any]:
    """Writes the summary and the report, and gives the summary."""
    return steps.judge_promise(inspection, losses, folder)


@run_task("list whose advice broke")
def list_broken(inspection: Inspection, parts: Sequence[Part], folder: Folder, summary: dict[str, Any]) -> Fresh | None:
    """Writes the rows of those who need fresh advice, and gives the job for them."""
    return fresh.fresh_job(inspection, parts, folder, summary["margin"])


@run_task("add the fresh advice to the report")
def add_fresh_advice(
    inspection: Inspection, summary: dict[str, Any], fresh_summary: dict[str, Any], folder: Folder
) -> None:
    """Writes the summary and the report again."""
    steps.add_fresh_advice(inspection, summary, fresh_summary, folder)
