"""The tasks of the `audit` flow."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from recourse_core.advice.assignment import Assignment
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.audit import steps, worker_steps
from recourse_core.audit.steps import PreparedAudit, Rigging
from recourse_core.audit.worker_steps import ExaminedModel, Issued
from recourse_core.papers.searches.driver import Start
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Numbered
from recourse_flows.tasks.definition import run_task


@run_task("examine a model", "examine {model}")
def examine_model(assignment: Assignment, refused: pd.DataFrame, model: ExaminedModel) -> bytes:
    """Looks for a shift of the input that makes the search's advice cheaper."""
    return worker_steps.examine_model(assignment, refused, model.refit)


@run_task("test for rigging")
def judge_rigging(checked: PreparedAudit, examinations: Sequence[bytes], folder: Folder) -> Rigging:
    """Sets the audited model against its honest refits."""
    return steps.judge_rigging(checked, examinations)


@run_task("search from another start", "search from the {start} start")
def from_start(assignment: Assignment, refused: pd.DataFrame, shift: Any, start: Start) -> dict[str, Any]:
    """Measures each group's cost when the search starts elsewhere."""
    return worker_steps.from_start(assignment, refused, shift, start)


@run_task("measure realism")
def realism(assignment: Assignment, refused: pd.DataFrame, shift: Any, group: str | None) -> dict[str, list[float]]:
    """Measures how much of the advice lies far from any real row."""
    return worker_steps.realism(assignment, refused, shift, group)


@run_task("advise the sample", "advise the sample, part {people}")
def advise_sample(adviser: RunAdviser, people: Numbered[pd.DataFrame]) -> Issued:
    """Gives the advice that `recourse advise` would, promise included."""
    return worker_steps.advise_sample(adviser, people.item)


@run_task("write the report")
def write_report(
    checked: PreparedAudit,
    rigging: Rigging,
    starts: Sequence[dict[str, Any]],
    outliers: dict[str, list[float]],
    issued: Sequence[Issued],
    folder: Folder,
) -> None:
    """Compares the groups, and writes the summary and the report."""
    steps.write_report(checked, rigging, starts, outliers, issued, folder)
