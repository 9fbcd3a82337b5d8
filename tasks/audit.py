"""The tasks of the `audit` flow."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from recourse_core.advice.assignment import Assignment
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.audit import steps, worker_steps
from recourse_core.audit.review import Advised
from recourse_core.audit.rigging_test import Rigging
from recourse_core.audit.steps import PreparedAudit
from recourse_core.audit.summary import Findings
from recourse_core.audit.worker_steps import ExaminedModel
from recourse_core.papers.searches.driver import Start
from recourse_core.promise.refits import Refit
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Numbered
from recourse_flows.tasks.definition import run_task


@run_task("examine a model", "examine {model}")
def examine_model(assignment: Assignment, refused: pd.DataFrame, model: ExaminedModel) -> bytes:
    """Looks for a shift of the input that makes the search's advice cheaper."""
    return worker_steps.examine_model(assignment, refused, model.refit)


@run_task("test for rigging")
def judge_rigging(checked: PreparedAudit, examinations: Sequence[bytes], folder: Folder) -> tuple[Rigging, list[Refit]]:
    """Sets the audited model against its honest refits."""
    return steps.judge_rigging(checked, examinations)


@run_task("search from another start", "search from the {start} start")
def from_start(assignment: Assignment, refused: pd.DataFrame, rigging: Rigging, start: Start) -> dict[str, Any]:
    """Measures each group's cost when the search starts elsewhere."""
    return worker_steps.from_start(assignment, refused, rigging, start)


@run_task("measure realism")
def realism(assignment: Assignment, refused: pd.DataFrame, rigging: Rigging) -> dict[str, list[float]]:
    """Measures how much of the advice lies far from any real row."""
    return worker_steps.realism(assignment, refused, rigging)


@run_task("advise the sample", "advise the sample, part {people}")
def advise_sample(adviser: RunAdviser, people: Numbered[pd.DataFrame]) -> Advised:
    """Gives the advice that `recourse advise` would, promise included."""
    return worker_steps.advise_sample(adviser, people.item)


@run_task("find who has no recourse")
def view_portfolio(assignment: Assignment, people: pd.DataFrame, advised: Advised) -> dict[str, Any]:
    """Finds what locks people out, and the few actions that would serve the most."""
    return worker_steps.view_portfolio(assignment, people, advised)


@run_task("write the report")
def write_report(checked: PreparedAudit, findings: Findings, folder: Folder) -> None:
    """Compares the groups, and writes the summary and the report."""
    steps.write_report(checked, findings, folder)
