"""`recourse audit`, from its job to its folder."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recourse_core.advice.assignment import assign
from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import Plan
from recourse_core.advice.steps import fit_adviser
from recourse_core.audit import worker_steps
from recourse_core.audit.report import audit_report
from recourse_core.audit.review import Advised
from recourse_core.audit.rigging_test import Rigging, judge
from recourse_core.audit.sampling import People, choose_people, rows_to_examine
from recourse_core.audit.search_checks import STARTS
from recourse_core.audit.summary import Findings, honest_refits, summarise
from recourse_core.audit.worker_steps import ExaminedModel
from recourse_core.job import Job
from recourse_core.promise.refits import Refit
from recourse_core.report.origin import Origin
from recourse_core.runs import Folder, job_identity
from recourse_core.runs.changes import files_unchanged
from recourse_core.runs.finished import REPORT, SUMMARY
from recourse_core.runs.hashes import pinned

# One group's default sample, which takes seconds: well over what Prefect spends on a task.
PART_PEOPLE = 500


@dataclass(frozen=True)
class PreparedAudit:
    """A job that has passed every check."""

    job: Job
    plan: Plan
    fingerprint: Fingerprint
    people: People
    refits: int
    identity: dict[str, Any]


def prepare_audit(job: Job, sample: int, refits: int) -> PreparedAudit:
    """Scores every applicant and draws the sample. Raises InputError for anything that is wrong with the job."""
    job = pinned(job)
    with files_unchanged(job):
        plan, fingerprint = fingerprinted_plan(job)
        people = choose_people(plan, applicant_chunks(job, plan), sample)
        identity = job_identity(job, fingerprint.hashes) | {"sample": sample, "refits": refits}
    return PreparedAudit(job, plan, fingerprint, people, refits, identity)


def run_audit(checked: PreparedAudit, folder: Folder) -> dict[str, Any]:
    """The steps, one after another in this process. flows/audit.py runs the same steps as tasks."""
    refused = checked.people.refused
    assignment = assign(checked.job, checked.plan, folder, checked.fingerprint)
    parts = sample_parts(checked)
    adviser = fit_adviser(assignment, checked.plan) if parts else None
    advised = Advised.joined([worker_steps.advise_sample(adviser, people) for people in parts] if adviser else [])
    portfolio = worker_steps.view_portfolio(assignment, refused.head(checked.people.size), advised)
    examinations = [worker_steps.examine_model(assignment, refused, each.refit) for each in models_to_examine(checked)]
    rigging, successors = judge_rigging(checked, examinations)
    starts = [worker_steps.from_start(assignment, refused, rigging, start) for start in STARTS]
    outliers = worker_steps.realism(assignment, refused, rigging)
    return write_report(checked, Findings(advised, portfolio, rigging, successors, starts, outliers), folder)


def sample_parts(checked: PreparedAudit) -> list[pd.DataFrame]:
    table = checked.people.refused
    return [table.iloc[start : start + PART_PEOPLE] for start in range(0, len(table), PART_PEOPLE)]


def models_to_examine(checked: PreparedAudit) -> list[ExaminedModel]:
    """The audited model comes first."""
    refits = checked.refits if honest_refits(checked.plan, checked.people) else 0
    return [ExaminedModel(number) for number in [None, *range(refits)]]


def judge_rigging(checked: PreparedAudit, examinations: Sequence[bytes]) -> tuple[Rigging, list[Refit]]:
    """The verdict, and the models of a retraining that came with the examinations."""
    (audited, _), *others = map(pickle.loads, examinations)
    rows = rows_to_examine(checked.plan, checked.people.refused)
    rigging = judge(checked.plan.problem, rows, audited, [examination for examination, _ in others])
    return rigging, [successor for _, successor in others]


def write_report(checked: PreparedAudit, findings: Findings, folder: Folder) -> dict[str, Any]:
    """Compares the groups, writes the summary and the report, and gives the summary."""
    summary = summarise(checked.plan, checked.people, findings)
    folder.write_json(SUMMARY, summary)
    folder.write_text(REPORT, audit_report(summary, Origin.of(checked.job, folder)))
    return summary
