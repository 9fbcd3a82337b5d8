"""The steps of a comparison, and its summary."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.assignment import assign
from recourse_core.advice.steps import calibrate
from recourse_core.advice.summary import STATUSES, ratio
from recourse_core.arrays import Floats
from recourse_core.compare.comparison import Entry, PreparedComparison
from recourse_core.compare.report import compare_report
from recourse_core.compare.worker_steps import EntryResult, UnseenModels, fit_test_models, try_entry
from recourse_core.job import MethodChoice
from recourse_core.promise.refits import Refit
from recourse_core.report.origin import Origin
from recourse_core.runs import Folder
from recourse_core.runs.finished import REPORT, SUMMARY

# An entry is not the best for being cheap on the easy people alone.
COVERAGE_SLACK = 0.05


def run_comparison(comparison: PreparedComparison, folder: Folder) -> None:
    """The steps, one after another in this process. flows/compare.py runs the same steps as tasks."""
    assignment = assign(comparison.job, comparison.plan, folder, comparison.fingerprint)
    fitted = calibrate(assignment, comparison.plan, promised_methods(comparison))
    test_models = unseen_models(comparison, [fit_test_models(assignment, batch) for batch in comparison.unseen])
    results = [try_entry(assignment, entry, comparison.people, fitted, test_models) for entry in comparison.entries]
    write_report(comparison, results, folder)


def promised_methods(comparison: PreparedComparison) -> list[MethodChoice]:
    """Those that are tried with a promise, and so need replays."""
    return list({entry.method_name: entry.method for entry in comparison.entries if entry.target}.values())


def unseen_models(comparison: PreparedComparison, by_batch: Sequence[list[Refit]]) -> UnseenModels:
    by_source: dict[str, list[Refit]] = {}
    for batch, models in zip(comparison.unseen, by_batch, strict=True):
        by_source.setdefault(batch.keys[0].pool, []).extend(models)
    return UnseenModels(by_source, comparison.models)


def write_report(comparison: PreparedComparison, results: Sequence[EntryResult], folder: Folder) -> None:
    """Writes `comparison`, the summary and the report."""
    summary = summarise(comparison, results)
    table = pd.DataFrame(summary["entries"]).drop(columns=["status", "sources", "columns"])
    folder.write_table("comparison", table.astype(dict.fromkeys(table.columns[2:], float)))
    folder.write_json(SUMMARY, summary)
    folder.write_text(REPORT, compare_report(summary, Origin.of(comparison.job, folder)))


def summarise(comparison: PreparedComparison, results: Sequence[EntryResult]) -> dict[str, Any]:
    """The content of summary.json."""
    cheapest = np.fmin.reduce([result.costs for result in results])
    refused = sum(status not in ("approved", "invalid") for status in results[0].status)
    entries = [
        _entry(entry, result, cheapest, refused) for entry, result in zip(comparison.entries, results, strict=True)
    ]
    tested = [each for each in entries if each["invalidation"] is not None]
    safe = [each for each in tested if each["invalidation"] <= _highest_safe_loss(comparison, tested)]
    widest = min((each["share_without_advice"] for each in safe), default=0)
    wide = [each for each in safe if each["share_without_advice"] <= widest + COVERAGE_SLACK]
    test_models = Counter(key.pool for batch in comparison.unseen for key in batch.keys)
    return {
        "applicants": len(comparison.people),
        "refused": refused,
        "goal": comparison.goal,
        "cost": comparison.job.cost,
        "best": min(wide, key=lambda each: each["cost_over_cheapest"] or 0)["name"] if wide else None,
        "entries": entries,
        "test_models": dict(test_models) | ({"given": len(comparison.models)} if comparison.models else {}),
        "skipped": comparison.skipped,
    }


def _highest_safe_loss(comparison: PreparedComparison, entries: Sequence[dict[str, Any]]) -> float:
    """Refits on the job's own rows void less than a real retraining, so a choice must do as well on them as a promise
    that was calibrated to the goal."""
    promised = [each["invalidation"] for each in entries if each["target"] and each["target"] <= comparison.goal]
    return min(comparison.goal, max(promised)) if promised and not comparison.models else comparison.goal


def _entry(entry: Entry, result: EntryResult, cheapest: Floats, refused: int) -> dict[str, Any]:
    """Fragile advice counts, or a promise would look better for having set its hardest cases aside."""
    counts = Counter(result.status.tolist())
    has_advice = ~np.isnan(result.costs)
    sources = {source: _loss(*losses.T) for source, losses in result.losses.items()}
    worst = max(sources.values(), key=lambda each: each["invalidation"], default=_loss(np.empty(0), np.empty(0)))
    cost = float(result.costs[has_advice].sum())
    least = float(cheapest[has_advice].sum())
    return {
        "name": str(entry),
        "method": entry.method_name,
        "target": entry.target,
        **worst,
        "mean_cost": ratio(cost, int(has_advice.sum())),
        "cost_over_cheapest": ratio(cost - least, least),
        "share_fragile": ratio(counts["fragile"], refused),
        "share_without_advice": ratio(counts["impossible"] + counts["not_found"], refused),
        "status": {status: counts[status] for status in STATUSES},
        "sources": sources,
        "columns": result.columns,
    }


def _loss(of_all: Floats, of_promised: Floats) -> dict[str, Any]:
    """The error is over models, never over people, whose advice fails together."""
    return {
        "invalidation": float(of_all.mean()) if len(of_all) else None,
        "standard_error": float(of_all.std(ddof=1) / np.sqrt(len(of_all))) if len(of_all) > 1 else None,
        "worst_update": float(of_all.max()) if len(of_all) else None,
        "invalidation_of_promised": float(of_promised.mean()) if np.isfinite(of_promised).any() else None,
    }
