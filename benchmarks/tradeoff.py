"""Cost at the same real invalidation: the default promise against each robust baseline with its knob swept.

    python benchmarks/tradeoff.py --data FOLDER --log trials.jsonl [--repeats 12] [--ellice PYTHON]

A cell is a data set and a model. Each repeat draws training rows, people and real next models afresh. Every method is
judged on the same people, and one whom it gives no advice counts with the cheapest advice. The log is resumed, so
slow baselines can run on fewer repeats through --methods. A baseline's column is its cost over the default's.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recourse_core.advice.plan import Evidence, Plan, plan_for
from recourse_core.advice.problem import labelled
from recourse_core.data.datasets import load_dataset
from recourse_core.data.rows import encode
from recourse_core.errors import InputError
from recourse_core.job import MethodChoice, Settings
from recourse_core.models.scorer import Scorer
from recourse_core.models.trained import design
from recourse_core.models.training import Draw
from recourse_core.papers.robust_recourse.baselines.surrogate import Layout
from recourse_core.papers.robust_recourse.cases import free_numbers
from recourse_core.promise.promise import Promise
from recourse_core.promise.refits import Refitter
from recourse_core.search.driver import driver_for
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.task import Proposal, SearchTask

DATA = ("adult", "german", "north-carolina", "sba", "students")
MODELS = ("logistic", "mlp")
PEOPLE = 24
HELD_OUT = 120
MOST_ROWS = 4000
NEXT_MODELS = 4
DEFAULT = 0.05
TARGETS = (0.2, 0.05)
SWEEPS = {
    "roar": ("radius", (0, 0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.25, 0.4, 0.7, 1.2)),
    "arar": ("radius", (0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3, 2, 3)),
    "probe": ("variance", (0, 0.02, 0.07, 0.25, 0.6, 1.4, 3, 6, 12, 27, 60)),
    "dirrac": ("budget", (0, 0.25, 0.6, 1.2, 2.5, 6)),
}
EPSILONS = (0.0002, 0.002, 0.01, 0.05)
BASELINES = {"roar": "ROAR", "arar": "ARAR", "probe": "PROBE", "dirrac": "DiRRAc", "ellice": "ElliCE"}
# Rates are compared on the probit scale, where cost is nearly linear. Below this they count as equal.
LEAST_RATE = 0.002


@dataclass(frozen=True)
class Ellice:
    """ElliCE's continuous generator at its defaults, on the same weights. Its answer goes through our last step."""

    peer: subprocess.Popen[str]
    plan: Plan
    epsilon: float

    def solve(self, task: SearchTask) -> Proposal:
        problem = self.plan.problem
        head = self.plan.trained.head
        layout = Layout.of(task.action_set)
        people = design(problem.schema, task.row_bounds.rows.values)
        given = {"train": design(problem.schema, problem.train.values), "labels": problem.labels, "people": people}
        for number, (weights, biases) in enumerate(zip(head.weights, head.biases, strict=True)):
            given |= {f"weights{number}": weights, f"biases{number}": biases}
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/in.npz", layers=len(head.weights), movable=layout.slots, epsilon=self.epsilon, **given)
            print(f"{folder}/in.npz", file=self.peer.stdin, flush=True)
            self.peer.stdout.readline()
            row_bounds = (np.load(f"{folder}/in.npz.npy") - people)[:, layout.slots]
        # Its single precision must not look like a move.
        points = task.row_bounds.factual + np.where(np.abs(row_bounds) < 1e-5, 0, row_bounds) / layout.scales
        return Proposal.unproved(points, np.ones(len(task), dtype=bool))


@dataclass(frozen=True)
class World:
    plan: Plan
    task: SearchTask
    """Refused people for whom valid advice exists."""
    cheapest: Candidates
    next_models: list[Scorer]


dataset = cache(load_dataset)


def draw_world(name: str, model: str, repeat: int, folder: str | None) -> World:
    """With a real shift, `recent` is half of the later rows, and the next model learns from the other half.
    Otherwise it learns from as many fresh rows as today's did."""
    data = dataset(name, folder)
    random = np.random.default_rng(repeat)
    rows = data.rows.sample(frac=1, random_state=random, ignore_index=True)
    held = rows[:HELD_OUT]
    rows = rows[HELD_OUT:]
    recent = None
    size = min(MOST_ROWS, len(rows) // (2 if data.shifted is None else 1))
    train = rows[:size]
    later = rows[size : size * (1 + NEXT_MODELS)]
    if data.shifted is not None:
        shifted = data.shifted.sample(frac=1, random_state=random, ignore_index=True)
        recent = shifted[: len(shifted) // 2]
        later = shifted[len(shifted) // 2 :]
        if data.accumulates:
            recent = pd.concat([train, recent])
            later = pd.concat([train, later])
        size = len(later)
    keys = {"target": data.target, "favourable": data.favourable, "columns": data.columns, "seed": repeat}
    settings = Settings(actions=free_numbers(data), **keys)
    try:
        plan = plan_for(model, train, settings, Evidence(recent), held)
    except InputError:  # too few recent rows to refit on
        plan = plan_for(model, train, settings, Evidence(), held)
    problem = plan.problem
    draws = [Draw(random.permutation(len(later))[:size], 1000 + number) for number in range(NEXT_MODELS)]
    next_models = [each.scorer for each in Refitter(problem, None).refits(labelled(problem, later, "later"), draws)]
    task = problem.task(encode(problem.schema, held)[0])
    cheapest = settle(task, plan.method.solve(task))
    indices = np.flatnonzero(cheapest.found & (task.factual_logits() < problem.threshold_logit))[:PEOPLE]
    return World(plan, problem.task(task.row_bounds.rows.take(indices)), cheapest.take(indices), next_models)


def trials(world: World, methods: set[str], peer: subprocess.Popen[str]) -> Iterator[dict[str, object]]:
    plan = world.plan
    task = world.task
    judges = [plan.problem.task(task.row_bounds.rows, model) for model in world.next_models]

    def judged(method: str, knob: float, advice: Candidates) -> dict[str, object]:
        filled = world.cheapest.take(task.everyone)
        filled.put(np.flatnonzero(advice.found), advice.take(advice.found))
        refusals = [judge.logits(task.everyone, filled.points)[0] < plan.problem.threshold_logit for judge in judges]
        return {"method": method, "knob": knob, "costs": filled.costs.tolist(), "rates": np.mean(refusals, 0).tolist()}

    yield judged("cheapest", 0, world.cheapest)
    calibration = plan.calibrate() if "default" in methods else None
    for target in TARGETS if "default" in methods else ():
        problem = replace(plan.problem, settings=plan.settings.model_copy(update={"invalidation": target}))
        sources = replace(plan.sources, refitter=replace(plan.sources.refitter, problem=problem))
        promised = Promise.of(sources, plan.method, calibration).pirr.secure(task, world.cheapest)
        yield judged("default", target, promised.advice) | {"promised": promised.is_met.tolist()}
    for name, (knob, values) in SWEEPS.items():
        for value in values if name in methods else ():
            driver = driver_for(MethodChoice(name=name, options={knob: value}))
            yield judged(name, value, driver.search(replace(task, problem=driver.prepared(plan.problem))))
    for epsilon in EPSILONS if "ellice" in methods else ():
        yield judged("ellice", epsilon, settle(task, Ellice(peer, plan, epsilon).solve(task)))


def means(log: list[dict[str, Any]], target: float, promised_only: bool) -> pd.DataFrame:
    """Each trial's mean cost and rate, over everyone or over those whom the default gave its promise."""
    trial = itemgetter("data", "model", "repeat")
    promised = {trial(row): row["promised"] for row in log if (row["method"], row["knob"]) == ("default", target)}
    rows = []
    for row in log:
        if (has := promised.get(trial(row))) and any(indices := np.array(has) | (not promised_only)):
            cost, rate = (np.array(row[key])[indices].mean() for key in ("costs", "rates"))
            rows.append(row | {"cost": cost, "rate": rate, "promised": np.mean(has)})
    return pd.DataFrame(rows).drop_duplicates(["data", "model", "repeat", "method", "knob"])


def cost_at(rate: float, costs: np.ndarray, rates: np.ndarray) -> float:
    """The least cost of a rate this low, at a knob or between two; infinite if no knob gets there."""
    safety, wanted = (-ndtri(np.clip(each, LEAST_RATE, 1 - LEAST_RATE)) for each in (rates, rate))
    above = safety >= wanted
    below = safety < wanted
    share = (wanted - safety[below, None]) / (safety[above] - safety[below, None])
    between = costs[below, None] + share * (costs[above] - costs[below, None])
    return min(costs[above].min(initial=np.inf), between.min(initial=np.inf))


def duel(cell: pd.DataFrame, baseline: str, target: float) -> tuple[float, float]:
    """On the repeats that both ran: the baseline's cost over the default's at the default's real rate, and the share
    of resamples of those repeats in which that is below 1."""
    cell = cell[cell["method"].isin(["cheapest", "default", baseline])]
    costs, rates = (
        cell.pivot(index="repeat", columns=["method", "knob"], values=each).dropna() for each in ("cost", "rate")
    )
    theirs = costs.columns.get_level_values(0) == baseline
    ours = costs.columns.get_loc(("default", target))

    def matched(picks: np.ndarray) -> tuple[float, float]:
        cost, rate = (each.to_numpy()[picks].mean(axis=0) for each in (costs, rates))
        return cost[ours], cost_at(rate[ours], cost[theirs], rate[theirs])

    (own, other) = matched(np.arange(len(costs)))
    resamples = map(matched, np.random.default_rng(0).integers(len(costs), size=(400, len(costs))))
    return other / own, np.mean([other < own for own, other in resamples])


def verdict(cell: pd.DataFrame, target: float) -> dict[str, str]:
    """A row of the table, by heading. Within noise: no baseline is the cheaper in 95% of resamples."""
    duels = {name: duel(cell, method, target) for method, name in BASELINES.items() if method in set(cell["method"])}
    ours = cell[(cell["method"] == "default") & (cell["knob"] == target)]
    if winners := [name for name, (_, beaten) in duels.items() if beaten >= 0.95]:
        outcome = f"loses to {', '.join(winners)}"
    else:
        outcome = "cheapest" if all(ratio >= 1 for ratio, _ in duels.values()) else "within noise"
    return {
        "Repeats": str(len(ours)),
        "Advice really lost": f"{ours['rate'].mean():.1%} ± {100 * ours['rate'].sem():.1f}",
        "People given the promise": f"{ours['promised'].mean():.0%}",
        "Cost without the promise": f"{cell[cell['method'] == 'cheapest']['cost'].mean():.2f}",
        "Cost with it": f"{ours['cost'].mean():.2f}",
        **{name: f"{ratio:.2f}" if np.isfinite(ratio) else "-" for name, (ratio, _) in duels.items()},
        "Verdict on the default": outcome,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="the folder of research data sets")
    parser.add_argument("--ellice", help="the Python of an environment that has ellice")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=12)
    parser.add_argument("--datasets", nargs="+", default=DATA)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--methods", nargs="+", default=("default", *BASELINES))
    parser.add_argument("--target", type=float, default=DEFAULT, choices=TARGETS, help="the promise to compare at")
    options = parser.parse_args()

    log = [json.loads(line) for line in options.log.read_text().splitlines()] if options.log.exists() else []
    done = {(row["data"], row["model"], row["repeat"], row["method"]) for row in log}
    chosen = [method for method in options.methods if method != "ellice" or options.ellice]
    due = [(data, model, n) for n in range(options.repeats) for data in options.datasets for model in options.models]
    with ExitStack() as stack:
        command = [options.ellice, Path(__file__).with_name("ellice_peer.py")]
        pipes = subprocess.PIPE
        peer = options.ellice and stack.enter_context(subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True))
        for data, model, repeat in due:
            if not (methods := {method for method in chosen if (data, model, repeat, method) not in done}):
                continue
            world = draw_world(data, model, repeat, options.data)
            found = trials(world, methods, peer) if len(world.task) else ()
            log += (rows := [{"data": data, "model": model, "repeat": repeat} | row for row in found])
            with options.log.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)

    for heading, promised_only in (("Everyone with advice", False), ("Those given the promise", True)):
        cells = means(log, options.target, promised_only).groupby(["data", "model"], sort=False)
        table = pd.DataFrame(
            {"Data": data, "Model": model} | verdict(cell, options.target) for (data, model), cell in cells
        )
        print(f"{heading}:\n")
        for line in [table.columns, ["---"] * table.shape[1], *table.fillna("").to_numpy()]:
            print(f"| {' | '.join(line)} |")
        print()


if __name__ == "__main__":
    main()
