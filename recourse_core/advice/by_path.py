"""An adviser's work from files to files, for a team's own workflow. Each function can be done twice without harm."""

import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.plan import applicant_columns, plan_job
from recourse_core.advice.saved import load_adviser
from recourse_core.data.expected import Expected
from recourse_core.data.tables import read_table
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.csv import Csv
from recourse_core.runs import Folder
from recourse_core.runs.claims import OWNER
from recourse_core.runs.finished import MANIFEST, REPORT, SUMMARY
from recourse_core.runs.hashes import pinned

TABLES = ("advice", "counterfactuals", "applicants", "alternatives", "alternative_counterfactuals")


def fit_and_save(job: Job, out: str, allow_pickle: bool) -> None:
    """Fits the job's adviser in this process, and saves it in `out`. The job's applicants are not read."""
    plan = plan_job(pinned(job))
    Adviser.of(plan, plan.calibrate()).save(out, allow_pickle=allow_pickle)


def advise_table(adviser_place: str, applicants: str, out: Folder, csv: Csv) -> None:
    """Writes the tables of a run's folder, the summary and the report."""
    _refuse_a_runs_folder(out)
    adviser = load_adviser(adviser_place)
    result = adviser.advise(read_applicants(adviser, applicants, csv))
    for name in TABLES:
        out.write_table(name, getattr(result, name))
    out.write_json(SUMMARY, result.summary)
    out.write_text(REPORT, result.report)


def check_plans(adviser_place: str, plans: str, out: Folder, before: str | None, csv: Csv) -> None:
    """Writes what `Adviser.check` gives as the table `checks`."""
    _refuse_a_runs_folder(out)
    adviser = load_adviser(adviser_place)
    origins = read_applicants(adviser, before, csv) if before else None
    out.write_table("checks", adviser.check(read_applicants(adviser, plans, csv), before=origins))


def _refuse_a_runs_folder(out: Folder) -> None:
    if out.exists(MANIFEST) or out.exists(OWNER):
        raise InputError(f"{out} is the folder of a run, which nothing else may write to; choose another")


def read_applicants(adviser: Adviser, place: str, csv: Csv) -> pd.DataFrame:
    """Reads each column as the model takes it. A saved adviser has no `train`, but its made-up rows are like it."""
    problem = adviser.problem
    names = applicant_columns(problem)
    like = {str(name): column for name, column in problem.model.sample.rows.source.items() if str(name) in names}
    labels = [name for name in names if name == problem.settings.id or name not in like]
    return read_table(place, csv.of("applicants"), Expected(names, like, names, labels))
