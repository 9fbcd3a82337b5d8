"""A monitor run's summary: what was lost, and what that says of the promise."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from scipy import stats

from recourse_core.advice.summary import ratio
from recourse_core.monitor.alarm import Update, Verdict, judge
from recourse_core.monitor.issued import Inspection, judged_until
from recourse_core.monitor.losses import KINDS, Losses


def summarise(inspection: Inspection, losses: Losses) -> dict[str, Any]:
    """The content of summary.json, before any fresh advice."""
    judged = inspection.judged
    update = _update(inspection, losses) if judged else None
    history = inspection.history + ([update] if update else [])
    everything = sum(losses.runs.values(), Counter[str]())
    overall = _share(everything)
    return {
        "invalidation_rate": overall.pop("rate"),
        **overall,
        "promise_broken": bool(update and update["broken"]),
        "margin": history[-1]["next_margin"] if history else None,
        "update": update,
        "alarm": {"false_alarms": inspection.watch.false_alarms, "limit": 1 / inspection.watch.false_alarms},
        "kinds": {kind: _share(everything, [kind]) for kind in KINDS},
        "runs": {
            each.name: _share(losses.runs.get(each.name, Counter())) | {"judged": each in judged}
            for each in inspection.issued
        },
        "groups": {name: _large_groups(losses, name) for name in losses.groups},
        "history": history,
        "long_run": _long_run(history),
        "with_job": inspection.advises_again,
        "fresh": None,
    }


def _share(counts: Counter[str], kinds: Sequence[str] = KINDS) -> dict[str, Any]:
    pieces = sum(counts[kind] for kind in kinds)
    lost = sum(counts[f"lost {kind}"] for kind in kinds)
    interval = list(map(float, stats.binomtest(lost, pieces).proportion_ci(method="wilson"))) if pieces else None
    return {"pieces": pieces, "lost": lost, "rate": ratio(lost, pieces), "interval": interval}


def _large_groups(losses: Losses, name: str) -> dict[str, Any]:
    """A small group's label and figures would be a few people's own data."""
    groups = {}
    for label, counts in losses.groups[name].items():
        if losses.has_enough_people(name, label):
            can_show = not counts["promised"] or losses.has_enough_people(name, label, with_promise=True)
            groups[label] = _share(counts) | {"promised": _share(counts, ["promised"]) if can_show else None}
    return groups


def _update(inspection: Inspection, losses: Losses) -> dict[str, Any]:
    assert inspection.model is not None
    judged = inspection.judged
    repeated = judged[-1].date <= judged_until(inspection.history)
    counts = [losses.runs.get(each.name, Counter()) for each in judged]
    advised = [each["promised"] for each in counts]

    def mean(key: str) -> float:
        values = [each.job[key] for each in judged]
        return round(float(np.average(values, weights=advised if any(advised) else None)), 9)

    outcome = Update(sum(advised), sum(each["lost promised"] for each in counts), mean("invalidation"), mean("margin"))
    # The same advice under two models is not two independent trials, so its evidence must not multiply.
    last = inspection.history[-1] if inspection.history and not repeated else None
    before = Verdict(last["evidence"], last["broken"], last["next_margin"]) if last else None
    refused = sum(each.run.summary["refused"] for each in judged)
    return {
        "update": len(inspection.history) + 1,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": inspection.model.key,
        "model_name": PurePosixPath(inspection.model.job.model).name,
        "answers": inspection.answers,
        "issued_until": judged[-1].date,
        "repeated": repeated,
        **vars(outcome),
        "rate": outcome.rate,
        "share_without_promise": ratio(refused - outcome.advised, refused),
        **vars(judge(outcome, before, inspection.watch)),
    }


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
