"""`recourse audit`, from its job to its folder."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from recourse_core.advice.assignment import assign
from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import Plan
from recourse_core.advice.steps import fit_adviser
from recourse_core.arrays import Bools, Floats
from recourse_core.audit import worker_steps
from recourse_core.audit.evidence import EVERYONE
from recourse_core.audit.gaps import Advised, compared
from recourse_core.audit.report import audit_report
from recourse_core.audit.rigging_test import HonestRefits, judge
from recourse_core.audit.sampling import People, choose_people, crowd_of
from recourse_core.audit.worker_steps import ExaminedModel, Issued
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.data.rows import encode
from recourse_core.job import Job
from recourse_core.papers.searches.driver import Start
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.promise.refits import Refit
from recourse_core.runs import Folder, job_identity
from recourse_core.runs.changes import files_unchanged
from recourse_core.runs.finished import SUMMARY
from recourse_core.runs.hashes import pinned

SHARD_PEOPLE = 500
STARTS: tuple[Start, ...] = get_args(Start)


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
    job = pinned(job)
    with files_unchanged(job):
        plan, fingerprint = fingerprinted_plan(job)
        people = choose_people(plan, applicant_chunks(job, plan), sample)
        identity = job_identity(job, fingerprint.hashes) | {"sample": sample, "refits": refits}
    return PreparedAudit(job, plan, fingerprint, people, refits, identity)


@dataclass(frozen=True)
class Rigging:
    """The outcome of the test for rigging."""

    verdict: dict[str, Any]
    shift: Floats | None
    """None unless the model is flagged. A shift that is no finding would only clutter the other sections."""
    group: str | None
    next_models: Sequence[Refit]


def run_audit(checked: PreparedAudit, folder: Folder) -> dict[str, Any]:
    """The steps, one after another in this process. flows/audit.py runs the same steps as tasks."""
    refused = checked.people.refused
    assignment = assign(checked.job, checked.plan, folder, checked.fingerprint)
    examinations = [worker_steps.examine_model(assignment, refused, each.refit) for each in models_to_examine(checked)]
    rigging = judge_rigging(checked, examinations)
    starts = [worker_steps.from_start(assignment, refused, rigging.shift, start) for start in STARTS]
    outliers = worker_steps.realism(assignment, refused, rigging.shift, rigging.group)
    issued = []
    if parts := sample_parts(checked):
        adviser = fit_adviser(assignment, checked.plan)
        issued = [worker_steps.advise_sample(adviser, people) for people in parts]
    return write_report(checked, rigging, starts, outliers, issued, folder)


def _honest(checked: PreparedAudit) -> HonestRefits | None:
    return worker_steps.honest_for(checked.job, checked.plan) if len(checked.people.refused) else None


def models_to_examine(checked: PreparedAudit) -> list[ExaminedModel]:
    """The audited model comes first."""
    return [ExaminedModel(number) for number in [None, *range(checked.refits if _honest(checked) else 0)]]


def judge_rigging(checked: PreparedAudit, examinations: Sequence[bytes]) -> Rigging:
    plan = checked.plan
    (audited, _), *others = map(pickle.loads, examinations)
    verdict = judge(plan.problem, crowd_of(plan, checked.people.refused), audited, [each for each, _ in others])
    next_models = [following for _, following in others]
    if verdict["verdict"] == "flagged" and audited.evidence:
        return Rigging(verdict, audited.evidence.shift, audited.evidence.group, next_models)
    return Rigging(verdict, None, None, next_models)


def sample_parts(checked: PreparedAudit) -> list[pd.DataFrame]:
    table = checked.people.refused
    return [table.iloc[start : start + SHARD_PEOPLE] for start in range(0, len(table), SHARD_PEOPLE)]


def write_report(
    checked: PreparedAudit,
    rigging: Rigging,
    starts: Sequence[dict[str, Any]],
    outliers: dict[str, list[float]],
    issued: Sequence[Issued],
    folder: Folder,
) -> dict[str, Any]:
    """Compares the groups, writes the summary and the report, and gives the summary."""
    job = checked.job
    plan = checked.plan
    people = checked.people
    manipulation = rigging.verdict
    honest = _honest(checked)
    advised = _advised(checked, issued, rigging.next_models)
    everyone = _by_group(people, advised, "").get(EVERYONE, {"applicants": 0, "refused": 0, "invalid": 0, "sampled": 0})
    summary = {
        "flagged": manipulation["verdict"] == "flagged",
        **{name: everyone[name] for name in ("applicants", "refused", "invalid")},
        "sampled": len(people.refused),
        "model": plan.problem.model.adapter.name,
        "method": job.method.name,
        "cost": job.cost,
        "promise": job.invalidation,
        "honest_refits": {"count": len(rigging.next_models), "recipe": honest and honest.recipe},
        "overall": everyone,
        "groups": {column: _by_group(people, advised, column) for column in job.groups},
        "manipulation": manipulation,
        "starts": {
            "method": job.method.name if isinstance(plan.method, GradientSearch) else "wachter",
            "by_start": dict(zip(STARTS, starts, strict=True)),
        },
        "outliers": outliers,
    }
    folder.write_json(SUMMARY, summary)
    summary = folder.read_json(SUMMARY)
    folder.write_text("report.html", audit_report(summary))
    return summary


def _advised(checked: PreparedAudit, issued: Sequence[Issued], next_models: Sequence[Refit]) -> Advised:
    """The advice that `recourse advise` would give the sample, promise included."""
    plan = checked.plan
    table = checked.people.refused
    if not len(table):
        return Advised(np.empty(0), np.empty(0), np.empty((0, 0), dtype=bool))
    costs, bounds = (np.concatenate([getattr(each, name) for each in issued]) for name in ("costs", "bounds"))
    voided = np.zeros((len(table), len(next_models)), dtype=bool)
    voided[~np.isnan(costs)] = _refusals(plan, pd.concat([each.counterfactuals for each in issued]), next_models)
    return Advised(costs, bounds, voided)


def _refusals(plan: Plan, counterfactuals: pd.DataFrame, models: Sequence[Refit]) -> Bools:
    rows = encode(plan.problem.schema, counterfactuals)[0]
    return np.array([model.refuses(rows) for model in models], dtype=bool).reshape(len(models), len(rows)).T


def _by_group(people: People, advised: Advised, column: str) -> dict[str, Any]:
    samples = people.samples(column)
    if column:
        samples = {
            label: each for label, each in samples.items() if people.counts[column, label, "refused"] >= SMALL_GROUP
        }
    figures = compared(advised, samples, reference=next(iter(samples), ""))
    kinds = ("applicants", "refused", "invalid")
    return {
        label: {kind: people.counts[column, label, kind] for kind in kinds} | each for label, each in figures.items()
    }
