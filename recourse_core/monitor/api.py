"""The monitor in one process, on objects, with no folder and no Prefect."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.fingerprint import hash_scores, same_scores
from recourse_core.advice.problem import problem_for
from recourse_core.advice.result import Result
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.data.frames import Table, as_frame
from recourse_core.data.groups import group_labels
from recourse_core.data.rows import with_text_names
from recourse_core.errors import InputError
from recourse_core.job import Accept, Settings, validated
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.models.files import load_model
from recourse_core.models.levels import check_levels
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.decisions import advised_rows, check_columns, decisions
from recourse_core.monitor.losses import Batch, Losses, Scored, find_repeats
from recourse_core.monitor.new_model import keys_for_scoring
from recourse_core.monitor.report import finding, monitor_report
from recourse_core.monitor.scoring import listed_pieces
from recourse_core.monitor.verdict import Check, CheckedModel, summarise
from recourse_core.report.origin import Origin
from recourse_core.report.reported import Reported
from recourse_core.search.task import Problem


@dataclass(frozen=True, repr=False, eq=False)
class MonitorResult(Reported):
    """What a new model does to issued advice. In a notebook it shows as its report.

    Attributes:
        finding: The conclusion, in a sentence or two.
        summary: The figures of a monitor run's `summary.json`.
        report: The HTML of its `report.html`, which works offline.
        invalidation: One row for each piece of advice: `run` (the result's place in `issued`), the id, `alternative`
            (0 for the main piece), `status`, `new_score` and `still_valid`.
    """

    invalidation: pd.DataFrame

    @property
    def promise_broken(self) -> bool:
        """Whether the alarm went off. Before a release: whether it would."""
        return bool(self.summary["update"] and self.summary["update"]["broken"])


def monitor_advice(
    issued: Result | Sequence[Result],
    model: Any,
    *,
    adviser: Adviser,
    train: Table | None = None,
    threshold: float | None = None,
    accept: Accept | Mapping[str, float] | None = None,
    policy: Sequence[str] = (),
    history: MonitorResult | Sequence[Mapping[str, Any]] = (),
    before_release: bool = False,
    false_alarms: float = 0.1,
    step: float = 2,
) -> MonitorResult:
    """Scores issued advice under a new model, and says whether the promise held.

    Args:
        issued: The advice that was given under the model which `model` replaces, oldest first. Where the job has an
            `id`, someone who is in several results counts once.
        model: The new model, in any form that `prepare` takes.
        adviser: The adviser that gave the advice. Its job says how to read the new model.
        train: Labelled rows that give the new model its types and labels. Default: the adviser's, which one that was
            saved and loaded does not have.
        threshold: The new model's threshold. Default: the job's, or the new model's own decision if the job gave none.
        accept: The amounts that the new model accepts. Default: the job's.
        policy: Hard rules that come in with the new model. The advice already meets the job's own.
        history: The result of the last check, or the `history` of its summary, so that poor updates add up.
        before_release: Only ask what this candidate would void, and what honouring that advice would take. The history
            and the margin stay as they were.
        false_alarms: While the promise holds, the most alarms to expect per update.
        step: How fast the margin adapts, in log-odds for each unit by which the share lost misses the promise.

    Returns:
        The finding, the summary, the report, and a row for each piece of advice.

    Raises:
        InputError: If the new model cannot be used, or needs a column that the advice lacks.
    """
    results = [issued] if isinstance(issued, Result) else list(issued)
    if not results or not all(isinstance(each, Result) for each in results):
        raise InputError("issued: give what `Adviser.advise` returned, or a list of such results")
    if any(each.about != adviser.about() for each in results):
        raise InputError("issued: this advice comes from another adviser; check each adviser's advice by itself")
    watch = validated(Watch, {"false_alarms": false_alarms, "step": step}, "monitor_advice()")
    problem = _new_problem(model, adviser, train, {"threshold": threshold, "accept": accept}, policy)
    tables, scored = zip(*(_score(problem, result, str(place)) for place, result in enumerate(results)), strict=True)
    invalidation = pd.concat(tables, ignore_index=True)

    updates = history.summary["history"] if isinstance(history, MonitorResult) else history
    check = _check(problem, adviser, results, invalidation, [dict(each) for each in updates], watch)
    people = [(batch, _person_keys(result, batch.name)) for batch, result in zip(check.batches, results, strict=True)]
    losses = sum(map(Losses.of, check.batches, scored, find_repeats(people)), Losses())
    summary = summarise(replace(check, before_release=before_release), losses)
    origin = Origin(problem.model.adapter.name, {"Advice": f"{len(invalidation):,} pieces, given in Python"})
    return MonitorResult(finding(summary), summary, monitor_report(summary, origin), invalidation)


def _new_problem(
    model: Any, adviser: Adviser, train: Table | None, cut_off: Mapping[str, Any], policy: Sequence[str]
) -> Problem:
    if train is not None:
        rows = as_frame(train, "train")
    elif adviser.plan is not None:
        rows = adviser.plan.train.rename(columns=adviser.problem.model.sample.own_names)
    else:
        raise InputError("train: an adviser that was loaded has no training rows, so give the new model's")
    if hasattr(model, "__fspath__") or (isinstance(model, str) and model not in BUILT_IN_MODELS):
        model = load_model(model)
    job = adviser.problem.settings
    keys = {key: getattr(job, key) for key in keys_for_scoring(model) & Settings.model_fields.keys()}
    if all(value is None for value in cut_off.values()):
        # `job.threshold` is the old model's own where the job gave none.
        cut_off = {"threshold": adviser.problem.model.sample.threshold, "accept": job.accept}
    settings = validated(Settings, {**keys, **cut_off, "policy": policy, "invalidation": None}, "monitor_advice()")
    check_levels(model, rows)
    return problem_for(model, rows, settings)


def _score(problem: Problem, result: Result, name: str) -> tuple[pd.DataFrame, Scored]:
    """The result's rows of `invalidation`, and the same for counting."""
    id = result.about["id"]
    applicants = with_text_names(result.applicants)
    changed = pd.concat([result.counterfactuals, result.alternative_counterfactuals], ignore_index=True)
    advised = advised_rows(with_text_names(changed), applicants, id)
    check_columns(problem, list(advised), "`issued`")
    pieces = listed_pieces(result.advice, result.alternatives)
    scores, is_valid = decisions(problem, problem.model, advised)
    table = pd.DataFrame({"run": name, id: advised[id], **pieces, "new_score": scores, "still_valid": is_valid})
    return table, Scored.of(
        pieces, scores, is_valid, advised_rows(advised[[id]], applicants, id), result.about["groups"]
    )


def _person_keys(result: Result, name: str) -> pd.Series:
    """Row numbers of different results are different people."""
    keys = group_labels(result.counterfactuals.iloc[:, 0])
    return f"{name}/" + keys if result.about["id"] == "row" else keys


def _check(
    problem: Problem,
    adviser: Adviser,
    results: Sequence[Result],
    invalidation: pd.DataFrame,
    updates: list[dict[str, Any]],
    watch: Watch,
) -> Check:
    """Objects have no dates and no files, so both the advice and the model are known by their scores."""
    main = invalidation[invalidation["alternative"] == 0]
    new_scores = main["new_score"].to_numpy(float)
    advice = pd.concat([each.advice[["status", "advised_score"]] for each in results])
    old_scores = advice["advised_score"][advice["status"].isin(WITH_ADVICE)].to_numpy(float)
    is_unchanged = same_scores(new_scores, old_scores) and bool(main["still_valid"].all())
    advice_key = hashlib.sha256(old_scores.tobytes()).hexdigest()
    answers = hash_scores(np.concatenate([new_scores, main["still_valid"]]))
    key = f"{advice_key}/{answers}"

    again = updates.pop() if updates and updates[-1]["model"] == key else None
    is_same_advice = bool(updates) and updates[-1]["model"].startswith(advice_key)
    date = updates[-1]["issued_until"] if is_same_advice else datetime.now(UTC).isoformat()
    job = adviser.problem.settings
    is_judged = job.invalidation is not None and not is_unchanged
    batches = [
        Batch(
            str(place), date, job.invalidation, job.margin, each.summary["refused"], each.about["evidence"], is_judged
        )
        for place, each in enumerate(results)
    ]
    name = problem.model.adapter.name
    model = CheckedModel(name, problem, problem.model, key, answers, is_unchanged, again["date"] if again else None)
    return Check(batches, updates, model, watch)
