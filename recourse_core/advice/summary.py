"""summary.json: a run's figures, overall and by group."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.gaps import Group, Grouping, compare_groups
from recourse_core.report.scores import acceptance_of

if TYPE_CHECKING:
    from recourse_core.advice.tally import Tally

STATUSES = ("approved", "advised", "fragile", "impossible", "not_found", "invalid")
WITH_ADVICE = ("advised", "fragile")
UNIT = 10**12
"""Tallies hold sums as whole multiples of one part in this."""


def summarise(tally: "Tally", about: Mapping[str, Any]) -> dict[str, Any]:
    """The figures of a run. A figure that has nobody behind it is null, never 0."""
    is_among_advised = about["basis"] == "replays"
    summary = _figures(tally.overall, is_among_advised)
    summary["alternatives"] = tally.overall["sum:alternatives"] // UNIT
    summary["invalidation"] |= {
        "target": about["invalidation"],
        **{key: about[key] for key in ("covers", "covers_drift", "basis", "refits", "backtest", "evidence")},
        "prices": about.get("prices", []),
    }
    for name, column in summary["columns"].items():
        column |= _typical_move(tally.moves[name])
    summary["groups"] = {}
    summary["people_in_small_groups"] = {}
    for name, groups in tally.groups.items():
        figures = {label: _figures(counts, is_among_advised) for label, counts in groups.items()}
        shown = {label: _above_floor(each) for label, each in figures.items() if each["applicants"] >= SMALL_GROUP}
        summary["groups"][name] = shown
        summary["people_in_small_groups"][name] = summary["applicants"] - sum(
            each["applicants"] for each in shown.values()
        )
    groupings = [_grouping(name, groups) for name, groups in tally.groups.items()]
    summary["gaps"] = compare_groups(groupings, has_promise=about["invalidation"] is not None).gaps
    summary["job"] = {key: about[key] for key in ("id", "model", "engine", "method", "cost", "threshold", "notes")}
    summary["job"]["policy"] = about.get("policy", [])
    summary["job"]["acceptance"] = asdict(acceptance_of(about))
    return summary


def _grouping(column: str, counters: Mapping[str, Counter[str]]) -> Grouping:
    groups = {}
    for label, counts in counters.items():
        status = topic(counts, "status")
        scored = sum(status.values()) - status.get("invalid", 0)
        refused = scored - status.get("approved", 0)
        groups[label] = Group(f"{column} = {label}", scored, refused, status, spread(counts, "cost"))
    return Grouping((column,), groups)


def _above_floor(figures: dict[str, Any]) -> dict[str, Any]:
    """With few people refused, a group's advice and reasons would be those people's own."""
    if not 0 < figures["refused"] < SMALL_GROUP:
        return figures
    withheld = {key: dict.fromkeys(figures[key]) for key in ("status", "cost", "invalidation")}
    return figures | withheld | {"with_advice": None, "columns": {}, "reasons": {}}


def categories(about: Mapping[str, Any]) -> set[str]:
    """The columns that advice switches. Their levels may look like numbers, as postcodes do."""
    return {action["column"] for action in about["actions"] if not action["is_number"]}


def topic(counts: Counter[str], name: str) -> dict[str, int]:
    """The counts under one topic, largest first."""
    found = {key.removeprefix(f"{name}:"): count for key, count in counts.items() if key.startswith(f"{name}:")}
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


def spread(counts: Counter[str], name: str) -> list[tuple[float, int]]:
    """The rounded values under one topic with their counts, lowest value first."""
    return sorted((float(value), count) for value, count in topic(counts, name).items())


def ratio(part: float, whole: float) -> float | None:
    """`part / whole`, or None of nothing."""
    return part / whole if whole else None


def _quantile(values: list[tuple[float, int]], share: float) -> float | None:
    reached = list(accumulate(count for _, count in values))
    return next((value for (value, _), upto in zip(values, reached, strict=True) if upto >= share * reached[-1]), None)


def _figures(counts: Counter[str], is_among_advised: bool) -> dict[str, Any]:
    status = {name: counts[f"status:{name}"] for name in STATUSES}
    helped = status["advised"] + status["fragile"]
    refused = helped + status["impossible"] + status["not_found"]
    costs = spread(counts, "cost")
    promised = counts["sum:advised cost"]
    cheapest = counts["sum:advised cheapest cost"]
    return {
        "applicants": sum(status.values()),
        "refused": refused,
        "with_advice": helped,
        "status": status,
        "cost": {
            "share_without_advice": ratio(refused - helped, refused),
            "mean": ratio(counts["sum:cost"], helped * UNIT),
            "median": _quantile(costs, 0.5),
            "p90": _quantile(costs, 0.9),
            "max": _quantile(costs, 1),
            "share_proved_least": ratio(counts["sum:proved"], helped * UNIT),
            "advised_mean": ratio(promised, status["advised"] * UNIT),
            "advised_mean_without_promise": ratio(cheapest, status["advised"] * UNIT) if cheapest else None,
            "added_by_promise": ratio(promised - cheapest, cheapest),
        },
        "invalidation": _invalidation(counts, status, refused, is_among_advised),
        "columns": {
            name: {"people": count, "share": count / helped} for name, count in topic(counts, "column").items()
        },
        "reasons": topic(counts, "reason"),
    }


def _invalidation(counts: Counter[str], status: dict[str, int], refused: int, is_among_advised: bool) -> dict[str, Any]:
    bounds = spread(counts, "bound")
    mean = ratio(sum(bound * count for bound, count in bounds), sum(count for _, count in bounds))
    # Given models bound the chance of being advised and then refused. They also settle who is advised and who is
    # fragile, so all the risk of those with advice could fall on the advised.
    helped = status["advised"] + (0 if is_among_advised else status["fragile"])
    return {
        "bound_per_person": None if mean is None else round(mean, 9),
        "bound_among_advised": None if mean is None else round(min(1, mean * helped / status["advised"]), 9),
        "share_without_promise": ratio(refused - sum(count for _, count in bounds), refused),
        "fragile_mean_bound": ratio(counts["sum:fragile bound"], status["fragile"] * UNIT) or None,
    }


def _typical_move(moves: Counter[str]) -> dict[str, Any]:
    if levels := topic(moves, "to"):
        return {"levels": dict(list(levels.items())[:5])}
    return {"median_change": _quantile(spread(moves, "by"), 0.5)}
