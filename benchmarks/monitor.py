"""The monitor's margin and alarm over a long run of real retrainings, with and without drift.

    python benchmarks/monitor.py [--updates 100] [--repeats 1]

At each update a logistic model is trained on fresh rows, and advises fresh applicants with a 5% promise. The next
model then scores that advice. Under drift, the true weights and the bar for a good outcome wander.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.plan import Evidence, Plan, plan_for
from recourse_core.job import Settings
from recourse_core.monitor.alarm import Update, Verdict, Watch, judge, next_margin
from recourse_core.monitor.spread import Spread

COLUMNS = ["income", "savings", "tenure", "age"]
TRUTH = np.array([1.0, 0.8, 0.6, 0.5, -0.3])
TARGET = 0.05
DRIFT = 0.15
TRAINING_ROWS = 2_000
APPLICANTS = 120
SETTINGS = Settings.model_validate(
    {
        "target": "good",
        "favourable": True,
        "actions": {name: {"direction": "up", "max_change": 1.5} for name in COLUMNS[:3]},
        "invalidation": TARGET,
    }
)


@dataclass
class History:
    """One policy's updates."""

    adapts: bool
    updates: list[Update] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    refused: int = 0
    cost: float = 0.0

    @property
    def margin(self) -> float:
        return next_margin(self.updates[-1], Watch()) if self.adapts and self.updates else 0.0

    def figures(self) -> dict[str, float]:
        advised = sum(each.advised for each in self.updates)
        return {
            "lost": float(np.mean([each.rate for each in self.updates])),
            "without a promise": 1 - advised / self.refused,
            "mean cost": self.cost / advised,
            "alarms per update": float(np.mean([each.broken for each in self.verdicts])),
        }


def periods(drift: float, settings: Settings, random: np.random.Generator) -> Iterator[tuple[Plan, pd.DataFrame]]:
    """Each period's model and applicants. The truth takes a random step, and is pulled a tenth of the way back."""
    truth = TRUTH
    while True:
        truth = TRUTH + 0.9 * (truth - TRUTH) + drift * random.normal(size=len(TRUTH))
        rows = pd.DataFrame(random.normal(size=(TRAINING_ROWS + APPLICANTS, len(COLUMNS))), columns=COLUMNS)
        rows["good"] = rows.to_numpy() @ truth[:-1] + truth[-1] > random.logistic(size=len(rows))
        seeded = settings.model_copy(update={"seed": int(random.integers(2**31))})
        yield plan_for("logistic", rows[APPLICANTS:], seeded, Evidence()), rows[:APPLICANTS]


def simulate(updates: int, drift: float, seed: int, settings: Settings = SETTINGS) -> tuple[History, History]:
    """The fixed and the adapted promise, on the same models and people."""
    histories = (History(adapts=False), History(adapts=True))
    stream = periods(drift, settings, np.random.default_rng(seed))
    plan, applicants = next(stream)
    for _ in range(updates):
        following, arrivals = next(stream)
        calibration = plan.calibrate()
        for history in histories:
            result = Adviser.of(with_margin(plan, history.margin), calibration).advise(applicants)
            advice = result.advice[result.advice["cost"].notna()]
            advised = (advice["status"] == "advised").to_numpy()
            kept = following.trained(result.counterfactuals[advised]) >= following.settings.threshold
            history.updates.append(Update(len(kept), int((~kept).sum()), TARGET, history.margin))
            spread = Spread.of(result.about["evidence"])
            history.verdicts.append(judge(history.updates[-1], history.verdicts, Watch(), spread))
            history.refused += int((result.advice["status"] != "approved").sum())
            history.cost += advice["cost"][advised].sum()
        plan = following
        applicants = arrivals
    return histories


def with_margin(plan: Plan, margin: float) -> Plan:
    settings = plan.settings.model_copy(update={"margin": margin})
    return plan_for(plan.trained, plan.train, settings, Evidence()) if margin else plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=1, help="the histories to average over")
    options = parser.parse_args()
    rows = [
        {"scenario": scenario, "margin": "adapted" if history.adapts else "fixed at 0", **history.figures()}
        for scenario, drift in (("drift", DRIFT), ("no drift", 0))
        for seed in range(options.repeats)
        for history in simulate(options.updates, drift, seed)
    ]
    print("| Scenario | Margin | Advice lost | Refused people without a promise | Mean cost |")
    print("|---" * 5 + "|")
    for (scenario, margin), row in pd.DataFrame(rows).groupby(["scenario", "margin"], sort=False).mean().iterrows():
        print(
            f"| {scenario} | {margin} | {row['lost']:.1%} | {row['without a promise']:.1%} | {row['mean cost']:.2f} |"
        )


if __name__ == "__main__":
    main()
