"""A monitor's summary: what was lost, and what that says of the promise."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from scipy import stats

from recourse_core.advice.summary import ratio
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.models.model import Model
from recourse_core.monitor.alarm import Update, Verdict, Watch, judge, next_margin
from recourse_core.monitor.honouring import honouring
from recourse_core.monitor.losses import DUE, KINDS, PEOPLE, Batch, Losses
from recourse_core.monitor.spread import Spread
from recourse_core.search.task import Problem


@dataclass(frozen=True)
class CheckedModel:
    """The new model."""

    name: str
    problem: Problem
    model: Model
    """At the threshold that the latest advice is judged by."""
    key: str | None
    answers: str | None
    """A hash of its answers to the last batch that is judged, by which a later check knows it again."""
    gave_latest_advice: bool
    first_checked: str | None
    """The date on which an earlier check met this same update."""


@dataclass(frozen=True)
class Check:
    """All that the summary needs besides the losses. A run's folders give it, or objects in Python."""

    batches: list[Batch]
    """Oldest first."""
    history: list[dict[str, Any]]
    """The updates before this one."""
    model: CheckedModel | None
    watch: Watch
    before_release: bool = False
    advises_again: bool = False
    trial_runs: int = 0


def judged_until(history: Sequence[Mapping[str, Any]]) -> str:
    """The date of the last batch that one of these updates was judged on."""
    return history[-1]["issued_until"] if history else ""


def summarise(check: Check, losses: Losses) -> dict[str, Any]:
    """The content of summary.json, before any fresh advice."""
    update = _update(check, losses)
    is_on_record = update is not None and not check.before_release
    history = [*check.history, update] if update and is_on_record else check.history
    everything = sum(losses.batches.values(), Counter[str]())
    overall = _share(everything)
    return {
        "invalidation_rate": overall.pop("rate"),
        **overall,
        "people": _share(everything, PEOPLE),
        "promise_broken": bool(update and is_on_record and update["broken"]),
        "margin": history[-1]["next_margin"] if history else None,
        "update": update,
        "model": _described(check.model, is_update=update is not None),
        "before_release": check.before_release,
        "honouring": _honouring(check, losses, update),
        "alarm": {
            "false_alarms": update["false_alarms"] if update else check.watch.false_alarms,
            "limit": 1 / check.watch.false_alarms,
        },
        "kinds": {kind: _share(everything, [kind]) for kind in KINDS},
        "runs": {
            each.name: _share(losses.batches.get(each.name, Counter())) | {"judged": each.is_judged}
            for each in check.batches
        },
        "trial_runs": check.trial_runs,
        "groups": {name: _large_groups(groups) for name, groups in losses.groups.items()},
        "history": history,
        "long_run": _long_run(history),
        "with_job": check.advises_again,
        "fresh": None,
    }


def _described(model: CheckedModel | None, is_update: bool) -> dict[str, Any] | None:
    if model is None:
        return None
    return {
        "name": model.name,
        "is_unchanged": model.first_checked is not None or (model.gave_latest_advice and not is_update),
        "first_checked": model.first_checked,
        "acceptance": asdict(model.model.acceptance),
    }


def _share(counts: Counter[str], kinds: Sequence[str] = KINDS) -> dict[str, Any]:
    pieces = sum(counts[kind] for kind in kinds)
    lost = sum(counts[f"lost {kind}"] for kind in kinds)
    interval = list(map(float, stats.binomtest(lost, pieces).proportion_ci(method="wilson"))) if pieces else None
    return {"pieces": pieces, "lost": lost, "rate": ratio(lost, pieces), "interval": interval}


def _large_groups(groups: Mapping[str, Counter[str]]) -> dict[str, Any]:
    """A small group's label and figures would be a few people's own data."""
    shown = {}
    for label, counts in groups.items():
        people = _share(counts, PEOPLE)
        if people["pieces"] >= SMALL_GROUP:
            promised = None if 0 < counts["promised"] < SMALL_GROUP else _share(counts, ["promised"])
            shown[label] = _share(counts) | {"people": people, "promised": promised}
    return shown


def _update(check: Check, losses: Losses) -> dict[str, Any] | None:
    """This update's entry in the history. Different promises are judged apart, and never blended.

    It is that of a broken promise if there is one, or else of the latest that anyone holds.
    """
    judged = [each for each in check.batches if each.is_judged]
    if not judged or check.model is None:
        return None
    by_promise: dict[float | None, list[Batch]] = {}
    for batch in reversed(judged):
        by_promise.setdefault(batch.promise, []).append(batch)
    # The same advice under two models is not two independent trials, so such evidence must not add up.
    repeated = judged[-1].date <= judged_until(check.history)
    earlier = [] if repeated else [_verdict_of(each) for each in check.history]
    watch = check.watch.model_copy(update={"false_alarms": check.watch.false_alarms / len(by_promise)})
    unit = check.model.model.acceptance.spread
    promises = [_promise(batches, losses, earlier, watch, unit) for batches in by_promise.values()]
    main, *others = sorted(promises, key=lambda each: (not each["broken"], not each["advised"]))
    return {
        "update": len(check.history) + 1,
        "date": check.model.first_checked or datetime.now(UTC).isoformat(timespec="seconds"),
        "model": check.model.key,
        "model_name": check.model.name,
        "answers": check.model.answers,
        "issued_until": judged[-1].date,
        "repeated": repeated,
        **main,
        "false_alarms": round(sum(each["false_alarms"] for each in promises), 6),
        "other_promises": others,
    }


def _verdict_of(update: Mapping[str, Any]) -> Verdict:
    """That of an entry in the history. One from 0.2.0 has no chance."""
    return Verdict(update["broken"], update["evidence"], None if update["repeated"] else update.get("chance"))


def _promise(
    batches: Sequence[Batch], losses: Losses, earlier: Sequence[Verdict], watch: Watch, unit: float
) -> dict[str, Any]:
    """The verdict on batches with the same promise, latest first."""
    latest = batches[0]
    assert latest.promise is not None
    counts = [losses.batches.get(each.name, Counter()) for each in batches]
    advised = [each[DUE] for each in counts]
    margin = np.average([each.margin for each in batches], weights=advised if any(advised) else None)
    update = Update(sum(advised), sum(each[f"lost {DUE}"] for each in counts), latest.promise, round(float(margin), 9))
    refused = sum(batch.refused - each["repeated"] for batch, each in zip(batches, counts, strict=True))
    return {
        **vars(update),
        "rate": update.rate,
        "share_without_promise": ratio(refused - update.advised, refused),
        **vars(judge(update, earlier, watch, Spread.of(latest.evidence))),
        "next_margin": next_margin(update, watch, unit),
    }


def _honouring(check: Check, losses: Losses, update: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Of the promised advice, or of everyone's where none was promised for this update."""
    if not check.before_release or check.model is None:
        return None
    promised = sum(counts["promised"] for counts in losses.batches.values())
    kinds = ["promised"] if promised else PEOPLE
    scores = np.concatenate([np.empty(0), *(each for kind in kinds for each in losses.lost_scores.get(kind, []))])
    if not len(scores):
        return None
    may_lose = math.floor(update["promised"] * promised + 1e-9) if update and promised else None
    return honouring(check.model.problem, check.model.model, scores, may_lose)


def _long_run(history: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """The mean over updates, which is what the promise is about, with Student's interval over updates."""
    if len(history) < 2:
        return None
    rates = np.array([each["rate"] for each in history])
    half = stats.t.ppf(0.975, len(rates) - 1) * stats.sem(rates)
    return {
        "rate": float(rates.mean()),
        "interval": np.clip([rates.mean() - half, rates.mean() + half], 0, 1).tolist(),
        "promised": float(np.mean([each["promised"] for each in history])),
        "share_without_promise": float(np.mean([each["share_without_promise"] or 0 for each in history])),
    }
