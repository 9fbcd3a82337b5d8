"""How much promised advice real drift voids, without and with `recent`. Needs the data folder in RECOURSE_DATA.

    python -m benchmarks.promise.drift

Every repeat splits the later rows anew, into `recent` and the rows that the next model learns from.
"""

import warnings

import pandas as pd

from benchmarks.promise.__main__ import LARGEST_ERROR, rate_and_error
from recourse_core import advise
from recourse_core.advice.problem import problem_for
from recourse_core.data.datasets import load_dataset
from recourse_core.job import Settings

LEAST_REPEATS = 30
ACTIONS = {
    "sba": {name: {} for name in ("Term", "NoEmp", "CreateJob", "RetainedJob", "Portion")},
    "north-carolina": {"SCHOOL": {"direction": "up"}, "RULE": {"direction": "down"}, "AGE": {"direction": "up"}},
}


def one_repeat(name: str, has_recent: bool, seed: int) -> dict[str, float]:
    data = load_dataset(name)
    earlier, later = (rows[[*data.columns, data.target]].dropna() for rows in (data.rows, data.shifted))
    later = later.sample(frac=1, random_state=seed)
    recent = later[: len(later) // 2]
    rest = later[len(later) // 2 :]
    keys = {"target": data.target, "favourable": data.favourable, "seed": seed}
    following = problem_for("logistic", rest, Settings(**keys)).model.adapter.model
    people = earlier.sample(600, random_state=seed)
    result = advise(
        "logistic", people, train=earlier, recent=recent if has_recent else None, actions=ACTIONS[name], **keys
    )
    advised = result.advice[result.advice["status"] == "advised"]
    after = result.counterfactuals.set_index("row").loc[advised["row"]]
    return {
        "refused": (~result.advice["status"].isin(["approved", "invalid"])).sum(),
        "advised": len(advised),
        "lost": (~(following(after) >= 0.5)).sum() if len(after) else 0,
        "cost": advised["cost"].sum(),
        "cheapest": advised["cheapest_cost"].sum(),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    headings = "Promised advice lost | Refused people who got the promise | Cost above their cheapest advice"
    print(f"| Case | {headings} | Repeats |\n" + "|---" * 5 + "|")
    for name in ACTIONS:
        for has_recent in (False, True):
            runs = []
            while len(runs) < LEAST_REPEATS or rate_and_error(pd.DataFrame(runs))[1] > 2 * LARGEST_ERROR:
                runs.append(one_repeat(name, has_recent, len(runs)))
            rate, error = rate_and_error(pd.DataFrame(runs))
            sums = pd.DataFrame(runs).sum()
            case = f"{name}, {'with' if has_recent else 'without'} `recent`"
            shares = f"{sums['advised'] / sums['refused']:.0%} | {sums['cost'] / sums['cheapest'] - 1:+.0%}"
            print(f"| {case} | {rate:.1%} ± {100 * error:.1f} | {shares} | {len(runs)} |", flush=True)


if __name__ == "__main__":
    main()
