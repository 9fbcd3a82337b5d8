"""Tasks for a team's own flow, under any task runner. Each takes paths or URLs, and gives the one that it wrote.

As in our flows, an exception's message stays out of Prefect. Its traceback is written under the task's `out`.
"""

from pathlib import Path

from prefect.runtime import task_run

from recourse_core.advice import by_path
from recourse_core.job import Job, load_job
from recourse_core.job.csv import Csv
from recourse_core.runs import Folder
from recourse_flows.tasks.definition import retrying_task
from recourse_flows.tasks.privacy import private_errors


@retrying_task("fit an adviser")
def fit_adviser(job: Job | str | Path, out: str | Path, allow_pickle: bool = True) -> str:
    """Reads the job's model and training rows, calibrates the promise, and saves the adviser.

    Args:
        job: The job, or its file. Its applicants are not read.
        out: A new or empty folder for the adviser. One that was saved there before is replaced.
        allow_pickle: Whether to pickle what no other format can hold, such as a model that is a function.

    Returns:
        The adviser's folder, for the other tasks or for `recourse_core.load_adviser`.
    """
    folder = Folder(out)
    loaded = job if isinstance(job, Job) else load_job(job)
    with private_errors(folder, task_run.name, {"job": loaded}):
        by_path.fit_and_save(loaded, str(folder), allow_pickle)
    return str(folder)


@retrying_task("advise a table", "advise {applicants}")
def advise_table(adviser: str | Path, applicants: str | Path, out: str | Path, csv: Csv | None = None) -> str:
    """Advises one table of applicants, which must fit in memory.

    Args:
        adviser: The folder of a saved adviser, or of a finished `advise` run.
        applicants: A table in any format that a job can name.
        out: The folder for the advice's tables, `summary.json` and `report.html`.
        csv: How to read a text table, where the file alone does not say. It is the job's key of that name.

    Returns:
        That folder.
    """
    folder = Folder(out)
    with private_errors(folder, task_run.name, {"adviser": str(adviser), "applicants": str(applicants)}):
        by_path.advise_table(str(adviser), str(applicants), folder, csv or Csv())
    return str(folder)


@retrying_task("check plans", "check {plans}")
def check_plans(
    adviser: str | Path, plans: str | Path, out: str | Path, before: str | Path | None = None, csv: Csv | None = None
) -> str:
    """Says of each plan whether the model accepts it, and whether it keeps the promise.

    Args:
        adviser: The folder of a saved adviser, or of a finished `advise` run.
        plans: A table with each plan as the row that the person would apply with.
        out: The folder for the table `checks`, which holds what `Adviser.check` gives.
        before: A table of the rows that the plans started from, in the same order.
        csv: How to read a text table, where the file alone does not say. It is the job's key of that name.

    Returns:
        That folder.
    """
    folder = Folder(out)
    origins = str(before) if before else None
    with private_errors(folder, task_run.name, {"adviser": str(adviser), "plans": str(plans), "before": origins}):
        by_path.check_plans(str(adviser), str(plans), folder, origins, csv or Csv())
    return str(folder)
