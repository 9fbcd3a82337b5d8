"""`recourse audit`, from its job to its folder."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, get_args

import numpy as np
import pandas as pd

from recourse_core.advice.assignment import Assignment, assign
from recourse_core.advice.calibration import calibrate_all
from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import Plan
from recourse_core.arrays import Bools
from recourse_core.audit import worker_steps
from recourse_core.audit.evidence import EVERYONE
from recourse_core.audit.gaps import Advised, compared
from recourse_core.audit.report import audit_report
from recourse_core.audit.rigging_test import judge
from recourse_core.audit.sampling import People, choose_people, crowd_of
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.data.rows import encode
from recourse_core.job import Job
from recourse_core.papers.searches.driver import Start
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.promise.refits import Refit
from recourse_core.runs import Folder, job_identity
from recourse_core.runs.changes import files_unchanged
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.finished import SUMMARY

SHARD_PEOPLE = 500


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
    with files_unchanged(job):
        plan, fingerprint = fingerprinted_plan(job)
        people = choose_people(plan, applicant_chunks(job, plan), sample)
        identity = job_identity(job, fingerprint.hashes) | {"sample": sample, "refits": refits}
    return PreparedAudit(job, plan, fingerprint, people, refits, identity)


def run_audit(checked: PreparedAudit, folder: Folder, fanout: Fanout = HERE) -> dict[str, Any]:
    job = checked.job
    plan = checked.plan
    people = checked.people
    assignment = assign(job, plan, folder, checked.fingerprint)
    shared = repeat(assignment), repeat(people.refused)
    honest = worker_steps.honest_for(job, plan) if len(people.refused) else None

    numbers = [None, *range(checked.refits if honest else 0)]
    (audited, _), *others = map(
        pickle.loads, fanout.tasks("examine model")(worker_steps.examine_model, *shared, numbers)
    )
    manipulation = judge(plan.problem, crowd_of(plan, people.refused), audited, [each for each, _ in others])
    # A shift that is no finding would only clutter the other sections.
    evidence = audited.evidence if manipulation["verdict"] == "flagged" else None
    shift, group = (evidence.shift, evidence.group) if evidence else (None, None)
    starts = fanout.tasks("starting point")(worker_steps.from_start, *shared, repeat(shift), get_args(Start))
    (outliers,) = fanout.tasks("realism")(worker_steps.realism, *shared, [shift], [group])
    advised = _advised(checked, assignment, [following for _, following in others], fanout)

    everyone = _by_group(people, advised, "").get(EVERYONE, {"applicants": 0, "refused": 0, "invalid": 0, "sampled": 0})
    summary = {
        "flagged": manipulation["verdict"] == "flagged",
        **{name: everyone[name] for name in ("applicants", "refused", "invalid")},
        "sampled": len(people.refused),
        "model": plan.problem.model.adapter.name,
        "method": job.method.name,
        "cost": job.cost,
        "promise": job.invalidation,
        "honest_refits": {"count": len(others), "recipe": honest and honest.recipe},
        "overall": everyone,
        "groups": {column: _by_group(people, advised, column) for column in job.groups},
        "manipulation": manipulation,
        "starts": {
            "method": job.method.name if isinstance(plan.method, GradientSearch) else "wachter",
            "by_start": dict(zip(get_args(Start), starts, strict=True)),
        },
        "outliers": outliers,
    }
    folder.write_json(SUMMARY, summary)
    summary = folder.read_json(SUMMARY)
    folder.write_text("report.html", audit_report(summary))
    return summary


def _advised(checked: PreparedAudit, assignment: Assignment, next_models: Sequence[Refit], fanout: Fanout) -> Advised:
    """The advice that `recourse advise` would give the sample, promise included."""
    plan = checked.plan
    table = checked.people.refused
    if not len(table):
        return Advised(np.empty(0), np.empty(0), np.empty((0, 0), dtype=bool))
    unwritten = calibrate_all(assignment, plan, fanout)
    shards = [table.iloc[start : start + SHARD_PEOPLE] for start in range(0, len(table), SHARD_PEOPLE)]
    issued = fanout.tasks("advise")(worker_steps.advise_sample, repeat(assignment), shards, repeat(unwritten))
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
