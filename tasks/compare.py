"""The tasks of the `compare` flow."""

from collections.abc import Sequence

import pandas as pd

from recourse_core.advice.assignment import Assignment
from recourse_core.advice.calibration import FittedBatch
from recourse_core.compare import steps, worker_steps
from recourse_core.compare.comparison import Entry, PreparedComparison
from recourse_core.compare.worker_steps import EntryResult, UnseenModels
from recourse_core.promise.refits import Refit
from recourse_core.promise.sources import FitBatch
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Numbered
from recourse_flows.tasks.definition import run_task


@run_task("fit test models", "fit test models, batch {batch}")
def fit_test_models(assignment: Assignment, batch: Numbered[FitBatch]) -> list[Refit]:
    """Fits models that no promise is calibrated on, to test the advice with."""
    return worker_steps.fit_test_models(assignment, batch.item)


@run_task("try a choice", "try {entry}")
def try_entry(
    assignment: Assignment, entry: Entry, people: pd.DataFrame, fitted: Sequence[FittedBatch], test_models: UnseenModels
) -> EntryResult:
    """Advises by one method and promise, and scores that advice with every test model."""
    return worker_steps.try_entry(assignment, entry, people, fitted, test_models)


@run_task("write the report")
def write_report(comparison: PreparedComparison, results: Sequence[EntryResult], folder: Folder) -> None:
    """Writes `comparison`, the summary and the report."""
    steps.write_report(comparison, results, folder)
