"""What a monitor run looks at: the runs that issued advice, the updates on record, and the new model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recourse_core.errors import InputError
from recourse_core.job import Job, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.robustness.alarm import Watch
from recourse_core.runs import Folder, Run, find_runs, hash_model, job_identity, open_run
from recourse_core.stages.assignment import MODEL
from recourse_core.stages.plan import Plan, plan_job

FRESH = "fresh"
# All that scoring needs of a job. The rest may name files that are gone, or not suit the new model.
_FOR_SCORING = {"train", "applicants", "csv", "target", "favourable", "id", "time", "columns", "groups"}
_FOR_TRAINING = {"actions", "rules", "training", "seed"}


@dataclass(frozen=True)
class Issued:
    """A finished advise run."""

    name: str
    run: Run
    model: str
    """The hash of the model that its advice was made for."""

    @classmethod
    def of(cls, name: str, run: Run) -> "Issued":
        return cls(name, run, run.manifest["hashes"].get("model") or hash_model(f"{run}/{MODEL}"))

    @property
    def job(self) -> dict[str, Any]:
        return self.run.manifest["job"]

    @property
    def date(self) -> str:
        return self.run.manifest["date"]

    @property
    def id(self) -> str:
        return self.run.manifest["about"]["id"]

    def schema(self, table: str) -> pa.Schema:
        return pq.read_schema(self.run.path(self.run.parts(table)[0]), filesystem=self.run.filesystem)


@dataclass(frozen=True)
class Inspection:
    """A monitor run that has passed every check."""

    issued: list[Issued]
    """Oldest first."""
    history: list[dict[str, Any]]
    """The updates before this one."""
    already_alarmed: bool
    """Whether an earlier check of this same model raised the alarm."""
    job: Job | None
    """The job that scores with the new model. None if there is neither a run nor a job."""
    plan: Plan | None
    model: str
    advises_again: bool
    watch: Watch
    identity: dict[str, Any]

    @property
    def judged_until(self) -> str:
        """The date of the last run that an earlier update was judged on."""
        return self.history[-1]["issued_until"] if self.history else ""

    @cached_property
    def judged(self) -> list[Issued]:
        """The runs whose promise spoke of this update: those made for the model that the new one replaces.

        If none was issued since the last update, the latest advice is judged again.
        """
        promised = [each for each in self.issued if each.job["invalidation"] and each.model != self.model]
        new = [each for each in promised if each.date > self.judged_until]
        return [each for each in new or promised if each.model == promised[-1].model]


def inspect(
    places: Sequence[str], model: str, job: Job | None, history: str | None, watch: Watch, allow_empty: bool = False
) -> Inspection:
    """Raises InputError for anything that can be found wrong before scoring."""

    def found(places: Sequence[str], flow: str) -> list[Run]:
        return find_runs([place for place in places if not allow_empty or Folder(place).exists("")], flow)

    runs, monitors = found(places, "advise"), found([history] if history else [], "monitor")
    if not runs and not allow_empty:
        raise InputError(f"there is no finished run of `advise` in {', '.join(places)}")
    issued = _named(runs, [each for each in monitors if each.exists(FRESH)])
    scoring = job.model_copy(update={"model": model}) if job else _scoring_job(runs[-1], model) if runs else None
    plan = _plan(scoring, given=job is not None) if scoring else None
    digest = hashlib.sha256(plan.trained.to_bytes()).hexdigest() if plan and plan.trained else ""
    if plan:
        digest = digest or hash_model(model)
        for each in issued:
            _check_columns(each, plan)

    # Checking a model again, as a nightly schedule does, replaces its entry and is no further update.
    updates = monitors[-1].summary["history"] if monitors else []
    again = updates.pop() if updates and updates[-1]["model"] == digest else None
    # The job's applicants play no part here, and need not exist.
    identity = (job_identity(scoring.model_copy(update={"applicants": None})) if scoring and job else {}) | {
        "model": digest,
        "runs": {str(run): run.manifest["date"] for run in runs},
        "updates_before": [each["model"] for each in updates],
        "watch": watch.model_dump(),
    }
    alarmed = bool(again and again["broken"])
    return Inspection(issued, updates, alarmed, scoring, plan, digest, job is not None, watch, identity)


def _named(runs: Sequence[Run], monitors: Sequence[Run]) -> list[Issued]:
    """The runs, and the fresh advice of earlier monitor runs, each under its folder's name or else its whole path."""
    names = {str(run): (run.name, run) for run in runs}
    for monitor in monitors:
        fresh = open_run(f"{monitor}/{FRESH}", "advise")
        names[str(fresh)] = (f"{monitor.name}/{FRESH}", fresh)
    short = [name for name, _ in names.values()]
    issued = [Issued.of(name if short.count(name) == 1 else path, run) for path, (name, run) in names.items()]
    return sorted(issued, key=lambda each: each.date)


def _scoring_job(run: Run, model: str) -> Job:
    wanted = _FOR_SCORING | _FOR_TRAINING if model in BUILT_IN_MODELS else _FOR_SCORING
    keys = {key: value for key, value in run.manifest["job"].items() if key in wanted}
    job = validated(Job, keys | {"invalidation": None}, f"{run}/manifest.json")
    return job.model_copy(update={"model": model})


def _plan(job: Job, given: bool) -> Plan:
    try:
        return plan_job(job)
    except InputError as error:
        if given or job.train not in str(error):
            raise
        why = "The run's training table gives the model its types and labels; name another with --job"
        raise InputError(f"{error}. {why}") from error


def _check_columns(issued: Issued, plan: Plan) -> None:
    held = issued.schema("counterfactuals").names
    if lacking := [name for name in plan.problem.schema.names if name not in held]:
        raise InputError(
            f"the new model needs the column {lacking[0]!r}, which the advice in {issued.run} does not have"
        )
