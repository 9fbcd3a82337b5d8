"""How much promised advice is really lost when the model is retrained.

    python -m benchmarks.promise fresh [MODEL...]     retraining on fresh rows of Adult
    python -m benchmarks.promise drift                real drift; needs the data folder in RECOURSE_DATA

Every repeat draws everything anew: the training rows, the refits, the people and the next models. The standard error
is taken over repeats, which go on until it is at most one point.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from recourse_core import advise
from recourse_core.data.datasets import load_dataset
from recourse_core.job import Settings
from recourse_core.stages.adviser import Adviser
from recourse_core.stages.plan import Evidence, plan_for
from recourse_core.stages.problem import problem_for

LARGEST_ERROR = 0.01
TRAINING_ROWS = 4_000
NEXT_MODELS = 8
ADULT_COLUMNS = ["age", "education_num", "marital_status", "capital_gain", "capital_loss", "hours_per_week"]
ADULT_ACTIONS = {
    "loose": {
        "education_num": {"direction": "up"},
        "hours_per_week": {"direction": "up", "max": 70},
        "capital_gain": {"direction": "up", "step": 100, "max": 30_000, "weight": 2},
    },
    "tight": {
        "education_num": {"direction": "up", "max_change": 3},
        "hours_per_week": {"direction": "up", "max_change": 10},
        "capital_gain": {"direction": "up", "step": 100, "max_change": 3_000, "weight": 2},
    },
}
DRIFT_ACTIONS = {
    "sba": {name: {} for name in ("Term", "NoEmp", "CreateJob", "RetainedJob", "Portion")},
    "north-carolina": {"SCHOOL": {"direction": "up"}, "RULE": {"direction": "down"}, "AGE": {"direction": "up"}},
}
# From a seed to the sums of one repeat, for each variant of a case.
Repeat = Callable[[int], dict[str, dict[str, float]]]


def fitted(kind: str, rows: pd.DataFrame, keys: dict[str, Any]) -> Any:
    if kind != "forest":
        return problem_for(kind, rows, Settings(**keys)).model.adapter.model
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    steps = make_column_transformer((encoder, ["marital_status"]), remainder="passthrough")
    forest = RandomForestClassifier(30, min_samples_leaf=10, random_state=keys["seed"])
    return make_pipeline(steps, forest).fit(rows[ADULT_COLUMNS], rows[keys["target"]])


def losses(result: Any, next_models: list[Any]) -> dict[str, float]:
    advice = result.advice.set_index("row")
    rows = result.counterfactuals.set_index("row")
    rows = rows[advice["status"][rows.index] == "advised"]
    advised, refused = advice.loc[rows.index], advice["status"].isin(["approved", "invalid"]).eq(False).sum()
    lost = [(~(model.predict_proba(rows)[:, 1] >= 0.5)).sum() if len(rows) else 0 for model in next_models]
    sums = {"lost": np.mean(lost), "advised": len(rows), "refused": refused}
    return sums | {"cost": advised["cost"].sum(), "cheapest": advised["cheapest_cost"].sum()}


def fresh_rows(kind: str, people: int) -> Repeat:
    adult = load_dataset("adult").rows
    adult = adult.loc[adult["marital_status"] != "Married-AF-spouse", [*ADULT_COLUMNS, "income"]]

    def repeat(seed: int) -> dict[str, dict[str, float]]:
        rows = adult.sample(frac=1, random_state=seed)
        train, *fresh = (rows[at * TRAINING_ROWS : (at + 1) * TRAINING_ROWS] for at in range(NEXT_MODELS + 1))
        keys = {"target": "income", "favourable": ">50K", "seed": seed, "training": {"trees": 40}}
        model = fitted(kind, train, keys)
        following = [fitted(kind, part, keys | {"seed": 1000 * seed + at + 500}) for at, part in enumerate(fresh)]
        plans = {
            f"{limits} limits": plan_for(model, train, Settings(actions=actions, **keys), Evidence())
            for limits, actions in ADULT_ACTIONS.items()
        }
        refits = {order.name: plans["loose limits"].refit(order) for order in plans["loose limits"].refit_orders()}
        return {name: losses(Adviser(plan, refits).advise(rows[-people:]), following) for name, plan in plans.items()}

    return repeat


def real_drift(name: str) -> Repeat:
    data = load_dataset(name)
    assert data.shifted is not None
    earlier, later = (rows[[*data.columns, data.target]].dropna() for rows in (data.rows, data.shifted))

    def repeat(seed: int) -> dict[str, dict[str, float]]:
        rows = later.sample(frac=1, random_state=seed)
        recent, rest = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        keys = {"target": data.target, "favourable": data.favourable, "seed": seed}
        people, following = earlier.sample(600, random_state=seed), [fitted("logistic", rest, keys)]
        keys |= {"train": earlier, "actions": DRIFT_ACTIONS[name]}
        variants = {"without `recent`": None, "with `recent`": recent}
        return {
            label: losses(advise("logistic", people, recent=each, **keys), following)
            for label, each in variants.items()
        }

    return repeat


def rate_and_error(table: pd.DataFrame) -> tuple[float, float]:
    rate = table["lost"].sum() / max(table["advised"].sum(), 1)
    return rate, (table["lost"] - rate * table["advised"]).sem() / max(table["advised"].mean(), 1)


def measured(name: str, repeat: Repeat, least: int, most: int) -> Iterator[str]:
    runs = []
    for seed in range(most):
        runs.append(repeat(seed))
        tables = {variant: pd.DataFrame([run[variant] for run in runs]) for variant in runs[0]}
        estimates = [rate_and_error(table) for table in tables.values()]
        print(name, len(runs), *(f"{rate:.3f} ± {error:.3f}" for rate, error in estimates), file=sys.stderr)
        if len(runs) >= least and all(error <= LARGEST_ERROR for _, error in estimates):
            break
    for (variant, table), (rate, error) in zip(tables.items(), estimates, strict=True):
        sums = table.sum()
        shares = f"{sums['lost'] / sums['refused']:.1%} | {1 - sums['advised'] / sums['refused']:.0%}"
        added = f"{sums['cost'] / sums['cheapest'] - 1:+.0%}"
        yield f"| {name}, {variant} | {rate:.1%} ± {error:.1%} | {shares} | {added} | {len(runs)} |"


def cases(study: str, kinds: list[str]) -> Iterator[tuple[str, Repeat, int]]:
    if study == "drift":
        yield from ((name, real_drift(name), 30) for name in DRIFT_ACTIONS)
        return
    for kind in kinds or ["logistic", "mlp", "boosted", "forest"]:
        yield (kind, fresh_rows(kind, 150), 250) if kind == "logistic" else (kind, fresh_rows(kind, 120), 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["fresh", "drift"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--most", type=int, default=300, help="the most repeats of a case")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| case | lost, of those advised | of those refused | without a promise | added cost | repeats |\n"
        + "|---" * 6
        + "|"
    )
    for name, repeat, least in cases(arguments.study, arguments.models):
        print(*measured(name, repeat, least, arguments.most), sep="\n", flush=True)


if __name__ == "__main__":
    main()
