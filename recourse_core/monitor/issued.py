"""What a monitor run looks at: the runs that issued advice, the updates on record, and the new model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recourse_core.advice.fingerprint import fingerprinted_plan
from recourse_core.advice.plan import Plan
from recourse_core.errors import InputError
from recourse_core.job import Job, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.monitor.advice_runs import Issued, model_key
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.new_model import NewModel
from recourse_core.runs import Folder, Run, find_runs, job_identity, open_run
from recourse_core.runs.hashes import pinned, pinned_place

FRESH = "fresh"
# All that scoring needs of a job. The rest may name files that are gone, or not suit the new model.
_FOR_SCORING = {"train", "applicants", "csv", "target", "favourable", "id", "time", "columns", "groups", "accept"}
_FOR_TRAINING = {"actions", "rules", "training", "seed"}


@dataclass(frozen=True)
class Inspection:
    """A monitor run that has passed every check."""

    issued: list[Issued]
    """Oldest first."""
    judged: list[Issued]
    """The runs whose promise spoke of this update: those made for the model that the new one replaces.

    If none was issued since the last update, the latest advice is judged again.
    """
    history: list[dict[str, Any]]
    """The updates before this one."""
    already_alarmed: bool
    """Whether an earlier check of this same model raised the alarm."""
    model: NewModel | None
    """None if there is neither a run nor a job."""
    answers: str | None
    """The model's answers to the last run that is judged, by which a later check knows it again."""
    watch: Watch
    identity: dict[str, Any]

    @property
    def advises_again(self) -> bool:
        return self.model is not None and self.model.has_own_job


def judged_until(history: Sequence[dict[str, Any]]) -> str:
    """The date of the last run that one of these updates was judged on."""
    return history[-1]["issued_until"] if history else ""


def inspect(
    places: Sequence[str], model: str, job: Job | None, history: str | None, watch: Watch, allow_empty: bool = False
) -> Inspection:
    """Raises InputError for anything that can be found wrong before scoring."""
    model = pinned_place(model)
    job = job and pinned(job)

    def found(places: Sequence[str], flow: str) -> list[Run]:
        return find_runs([place for place in places if not allow_empty or Folder(place).exists("")], flow)

    runs = found(places, "advise")
    monitors = found([history] if history else [], "monitor")
    if not runs and not allow_empty:
        raise InputError(f"there is no finished run of `advise` in {', '.join(places)}")
    issued = _named(runs, [each for each in monitors if each.exists(FRESH)])
    updates = monitors[-1].summary["history"] if monitors else []
    dates = {str(run): run.manifest["date"] for run in runs}
    identity: dict[str, Any] = {"runs": dates, "watch": watch.model_dump()}
    if job is None and not runs:
        return Inspection(issued, [], updates, False, None, None, watch, identity)

    scoring = job.model_copy(update={"model": model}) if job else _scoring_job(runs[-1], model)
    new = _new_model(scoring, has_own_job=job is not None)
    for each in issued:
        _check_columns(each, new.plan)
    replaced = new.replaced(issued)
    # Checking a model again, as a nightly schedule does, replaces its entry and is no further update.
    again = updates.pop() if replaced and updates and new.is_checked_again(updates[-1], replaced) else None
    judged = [each for each in replaced if each.date > judged_until(updates)] or replaced
    answers = new.answers_to(judged[-1]) if judged else None

    identity |= {"model": new.key, "hashes": new.fingerprint.hashes, "answers": answers}
    identity["updates_before"] = [each["model"] for each in updates]
    if job:
        # The job's applicants play no part here, and need not exist.
        identity |= job_identity(scoring.model_copy(update={"applicants": None}), new.fingerprint.hashes)
    return Inspection(issued, judged, updates, bool(again and again["broken"]), new, answers, watch, identity)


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


def _new_model(job: Job, has_own_job: bool) -> NewModel:
    try:
        plan, fingerprint = fingerprinted_plan(job)
    except InputError as error:
        if has_own_job or job.train not in str(error):
            raise
        why = "The run's training table gives the model its types and labels; name another with --job"
        raise InputError(f"{error}. {why}") from error
    if job.model in BUILT_IN_MODELS and plan.trained:
        key = hashlib.sha256(plan.trained.to_bytes()).hexdigest()
    else:
        key = model_key(job.model, fingerprint.hashes)
    return NewModel(job, plan, fingerprint, key, has_own_job)


def _check_columns(issued: Issued, plan: Plan) -> None:
    held = issued.schema("counterfactuals").names
    if lacking := [name for name in plan.problem.schema.names if name not in held]:
        raise InputError(
            f"the new model needs the column {lacking[0]!r}, which the advice in {issued.run} does not have"
        )
