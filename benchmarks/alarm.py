"""The monitor's false alarms and its power, on real advice and real retrainings.

    python benchmarks/alarm.py [--models 40] [--successors 60]

Each of today's models is a logistic regression on 2,000 synthetic rows. It advises the refused among 120 applicants at
promises of 5, 10 and 20%, and that advice is then scored by many next models, from three worlds:

no drift    They learn from fresh rows of the same population.
just holds  The same, with their threshold raised until the mean loss equals the promise. This is the hardest case.
drift       The true weights have first taken a random step.

Taking one next model for each of today's gives a history of updates. The table gives the rates of the alarm that rests
on the replays. In brackets are those of the evidence rule for advice without replays: the product of lost / promised.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.plan import Evidence, plan_for
from recourse_core.job import Settings
from recourse_core.monitor.alarm import UPDATES_TOGETHER, Update, Verdict, Watch, judge
from recourse_core.monitor.spread import Spread

COLUMNS = ["income", "savings", "tenure", "age"]
TRUTH = np.array([1.0, 0.8, 0.6, 0.5, -0.3])
PROMISES = (0.05, 0.1, 0.2)
DRIFT = 0.15
TRAINING_ROWS = 2_000
APPLICANTS = 120


@dataclass(frozen=True)
class Issued:
    """One of today's models' promised advice."""

    spread: Spread
    margins: dict[str, np.ndarray]
    """By world, each next model's log-odds for each piece of advice."""


def labelled_rows(random: np.random.Generator, truth: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values = random.normal(size=(count, len(COLUMNS)))
    return values, values @ truth[:-1] + truth[-1] > random.logistic(size=count)


def next_weights(random: np.random.Generator, drift: float, count: int) -> np.ndarray:
    """A row of weights and the intercept for each next model."""
    truths = TRUTH + drift * random.normal(size=(count, len(TRUTH)))
    return np.array([logistic_weights(*labelled_rows(random, truth, TRAINING_ROWS)) for truth in truths])


def logistic_weights(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By Newton's method, since a library's overhead would be most of the time of these thousands of small fits."""
    inputs = np.column_stack([values, np.ones(len(values))])
    weights = np.zeros(inputs.shape[1])
    for _ in range(8):
        chances = expit(inputs @ weights)
        weights += np.linalg.solve(inputs.T * (chances * (1 - chances)) @ inputs, inputs.T @ (labels - chances))
    return weights


def issue(random: np.random.Generator, successors: dict[str, np.ndarray], count: int) -> dict[float, Issued]:
    """One of today's models' advice at each promise. The same replays serve them all."""
    values, labels = labelled_rows(random, TRUTH, TRAINING_ROWS + APPLICANTS)
    rows = pd.DataFrame(values, columns=COLUMNS).assign(good=labels)
    actions = {name: {"direction": "up", "max_change": 1.5} for name in COLUMNS[:3]}
    keys = {"target": "good", "favourable": True, "actions": actions, "seed": int(random.integers(2**31))}
    issued = {}
    calibration = None
    for promise in PROMISES:
        plan = plan_for("logistic", rows[APPLICANTS:], Settings(**keys, invalidation=promise), Evidence())
        calibration = calibration or plan.calibrate()
        result = Adviser.of(plan, calibration).advise(rows[:APPLICANTS])
        is_promised = (result.advice["status"][result.advice["cost"].notna()] == "advised").to_numpy()
        advised = result.counterfactuals[COLUMNS].assign(intercept=1).to_numpy()[is_promised]
        margins = {world: random.choice(weights, count) @ advised.T for world, weights in successors.items()}
        issued[promise] = Issued(Spread.of(result.about["evidence"]), margins)
    return issued


def alarm_rates(issued: Sequence[Issued], world: str, promise: float, threshold: float = 0) -> dict[str, float]:
    """Alarms per update: for an update with no history, and along a history, for the two rules."""
    lost = np.array([(each.margins[world] < threshold).sum(axis=1) for each in issued])
    advised = [each.margins[world].shape[1] for each in issued]
    rates = lost / np.array(advised)[:, None]
    watch = Watch()

    @cache
    def alone(place: int, count: int) -> Verdict:
        return judge(Update(advised[place], count, promise, 0), [], watch, issued[place].spread)

    alarms = []
    products = []
    for history in lost.T.tolist():
        verdicts: list[Verdict] = []
        product = 1.0
        for place, count in enumerate(history):
            update = Update(advised[place], count, promise, 0)
            verdict = alone(place, count)
            if update.rate > promise and not verdict.broken:
                verdict = judge(update, verdicts[-UPDATES_TOGETHER:], watch, issued[place].spread)
            verdicts.append(verdict)
            product = max(product, 1) * update.rate / promise
            products.append(product * watch.false_alarms >= 1)
            product = 1.0 if products[-1] else product
        alarms += [each.broken for each in verdicts]
    return {
        "lost": rates.mean(),
        "first update": np.mean(
            [alone(place, count).broken for place, row in enumerate(lost.tolist()) for count in row]
        ),
        "first update, product": (rates / promise * watch.false_alarms >= 1).mean(),
        "per update": np.mean(alarms),
        "per update, product": np.mean(products),
    }


def threshold_that_just_holds(issued: Sequence[Issued], promise: float) -> float:
    def excess(threshold: float) -> float:
        return np.mean([(each.margins["no drift"] < threshold).mean() for each in issued]) - promise

    return brentq(excess, -3, 3, xtol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=40)
    parser.add_argument("--successors", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1, help="the alarm was developed on seed 0")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    drifts = {"no drift": 0, "drift": DRIFT}
    successors = {world: next_weights(random, drift, 10 * options.successors) for world, drift in drifts.items()}
    models = [issue(random, successors, options.successors) for _ in range(options.models)]
    print("| Promise | Scenario | Advice lost | First updates that raise an alarm | All updates that raise an alarm |")
    print("|---" * 5 + "|")
    for promise in PROMISES:
        issued = [each[promise] for each in models]
        scenarios = {
            "no drift": alarm_rates(issued, "no drift", promise),
            "promise just holds": alarm_rates(issued, "no drift", promise, threshold_that_just_holds(issued, promise)),
            "drift": alarm_rates(issued, "drift", promise),
        }
        for scenario, rates in scenarios.items():
            alarms = [f"{rates[key]:.1%} ({rates[f'{key}, product']:.1%})" for key in ("first update", "per update")]
            print(f"| {promise:.0%} | {scenario} | {rates['lost']:.1%} | {' | '.join(alarms)} |")


if __name__ == "__main__":
    main()
