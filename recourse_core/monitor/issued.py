"""What a monitor run looks at: the runs that issued advice, the updates on record, and the new model."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from recourse_core.advice.fingerprint import fingerprinted_plan
from recourse_core.errors import InputError
from recourse_core.job import Job, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.monitor.advice_runs import Issued, issued_by, model_key
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.decisions import check_columns
from recourse_core.monitor.history import recorded_checks
from recourse_core.monitor.new_model import NewModel, keys_for_scoring
from recourse_core.monitor.verdict import Check, CheckedModel, judged_until
from recourse_core.report.origin import Origin
from recourse_core.runs import Folder, Run, find_runs, job_identity, open_run
from recourse_core.runs.hashes import pinned, pinned_place

FRESH = "fresh"


@dataclass(frozen=True)
class Inspection:
    """A monitor run that has passed every check."""

    issued: list[Issued]
    """Oldest first."""
    check: Check
    already_alarmed: bool
    """Whether an earlier check of this same model raised the alarm."""
    model: NewModel | None
    """None if there is neither a run nor a job."""
    places: list[str]
    identity: dict[str, Any]

    def origin(self, folder: Folder) -> Origin:
        """For the report."""
        inputs = {"Advice": ", ".join(self.places)}
        if self.model is None:
            return Origin("none was read", inputs, str(folder))
        inputs["Training rows"] = self.model.job.train
        judged = [each for each, batch in zip(self.issued, self.check.batches, strict=True) if batch.is_judged]
        latest = str((judged or self.issued)[-1].run) if self.issued else None
        return Origin(self.model.job.model, inputs, str(folder), latest)


def inspect(
    places: Sequence[str],
    model: str,
    job: Job | None,
    history: str | None,
    watch: Watch,
    allow_empty: bool = False,
    before_release: bool = False,
) -> Inspection:
    """Raises InputError for anything that can be found wrong before scoring."""
    model = pinned_place(model)
    job = job and pinned(job)

    def is_wanted(place: str) -> bool:
        return not allow_empty or Folder(place).exists("")

    found = find_runs([place for place in places if is_wanted(place)], "advise")
    runs = [run for run in found if not run.manifest.get("trial")]
    if not runs and not allow_empty:
        but = ", other than trial runs, whose advice was never issued" if found else ""
        raise InputError(f"there is no finished run of `advise` in {', '.join(places)}{but}")
    monitors = recorded_checks(history) if history and is_wanted(history) else []
    issued = _named(runs, [each for each in monitors if each.exists(FRESH)])
    updates = monitors[-1].summary["history"] if monitors else []
    check = Check([], updates, None, watch, before_release, trial_runs=len(found) - len(runs))
    dates = {str(run): run.manifest["date"] for run in runs}
    identity: dict[str, Any] = {"runs": dates, "watch": watch.model_dump(), "before_release": before_release}
    if job is None and not runs:
        check = replace(check, batches=[each.batch(is_judged=False) for each in issued])
        return Inspection(issued, check, False, None, list(places), identity)

    scoring = job.model_copy(update={"model": model}) if job else _scoring_job(runs[-1], model)
    new = _new_model(scoring, has_own_job=job is not None)
    for each in issued:
        held = [*each.schema("counterfactuals").names, *each.schema("applicants").names]
        check_columns(new.plan.problem, held, each.run)
    replaced = new.replaced(issued)
    # Checking a model again, as a nightly schedule does, replaces its entry and is no further update.
    again = updates.pop() if replaced and updates and new.is_checked_again(updates[-1], replaced) else None
    # If no advice was issued since the last update, the latest advice is judged again.
    judged = [each for each in replaced if each.date > judged_until(updates)] or replaced
    checked = _checked_model(new, issued, judged, again)
    batches = [each.batch(each in judged) for each in issued]
    check = replace(check, batches=batches, model=checked, advises_again=job is not None and not before_release)

    identity |= {"model": new.key, "hashes": new.fingerprint.hashes, "answers": checked.answers}
    identity["updates_before"] = [each["model"] for each in updates]
    if job:
        # The job's applicants play no part here, and need not exist.
        identity |= job_identity(scoring.model_copy(update={"applicants": None}), new.fingerprint.hashes)
    return Inspection(issued, check, bool(again and again["broken"]), new, list(places), identity)


def _checked_model(
    new: NewModel, issued: Sequence[Issued], judged: Sequence[Issued], again: Mapping[str, Any] | None
) -> CheckedModel:
    problem = new.plan.problem
    return CheckedModel(
        name=PurePosixPath(new.job.model).name,
        problem=problem,
        model=problem.model.judged_at(*new.cut_off((judged or issued)[-1])) if issued else problem.model,
        key=new.key,
        answers=new.answers_to(judged[-1]) if judged else None,
        gave_latest_advice=bool(issued) and not judged and new.is_model_of(issued[-1:]),
        first_checked=again["date"] if again else None,
    )


def _named(runs: Sequence[Run], monitors: Sequence[Run]) -> list[Issued]:
    """The runs, and the fresh advice of earlier monitor runs, each under its folder's name or else its whole path."""
    names = {str(run): (run.name, run) for run in runs}
    for monitor in monitors:
        fresh = open_run(f"{monitor}/{FRESH}", "advise")
        names[str(fresh)] = (f"{monitor.name}/{FRESH}", fresh)
    short = [name for name, _ in names.values()]
    return issued_by({name if short.count(name) == 1 else path: run for path, (name, run) in names.items()})


def _scoring_job(run: Run, model: str) -> Job:
    keys = {key: value for key, value in run.manifest["job"].items() if key in keys_for_scoring(model)}
    # Scoring reads no applicants, but a job with the user's own model must name some.
    applicants = keys["applicants"] or (None if model in BUILT_IN_MODELS else keys["train"])
    keys |= {"model": model, "applicants": applicants, "invalidation": None}
    return validated(Job, keys, f"{run}/manifest.json")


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
