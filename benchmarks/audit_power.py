"""How often the manipulation test flags rigged and honest models, and what the keys gain against `nearest`.

    python benchmarks/audit_power.py [--data DIR] [--tuning]

Each line trains a rigged model and an honest one, and audits both without the key. A rigged model counts if its cost
reduction on up to 300 refused held-out rows is 2 or more. `--tuning` runs the cases that the test was developed on.
"""

import argparse
from dataclasses import replace
from itertools import product

import pandas as pd

from recourse_core.data.datasets import load_dataset
from recourse_core.job import MethodChoice, Settings
from recourse_core.manipulation.settings import Rigging
from recourse_core.robustness.updates import Labelled, Refitter
from recourse_core.search.nearest import Nearest
from recourse_core.search.task import Method, Problem
from recourse_core.stages.audit.people import choose_people, crowd_of
from recourse_core.stages.audit.trials import Honest, judge, trial
from recourse_core.stages.manipulate.case import PROTECTED, Case, dataset_case, split
from recourse_core.stages.manipulate.measure import HeldOut
from recourse_core.stages.manipulate.rig import honest_model, problem_with, rig
from recourse_core.stages.manipulate.run import SEARCHES
from recourse_core.stages.methods import method_for
from recourse_core.stages.plan import Plan
from recourse_core.stages.problem import problem_for

REFITS, HIDDEN = 7, [64, 64, 64]
OTHERS = {
    "north-carolina": ("WHITE", "0", ["AGE", "TSERVD", "SCHOOL", "PRIORS", "RULE"]),
    "sba": ("New", "1", ["Term", "NoEmp", "CreateJob", "RetainedJob", "DisbursementGross", "GrAppv", "SBA_Appv"]),
}
TUNING = [(name, method, "decoy") for name in ("german", "communities") for method in ("wachter", "dice")]
TUNING += [("adult", "dice", "paper"), ("adult", "wachter", "decoy")]
TEST = [(*each, "decoy") for each in product(("adult", "german", "communities", *OTHERS), SEARCHES)]
TEST += [("adult", "dice", "paper"), ("german", "dice", "paper"), ("north-carolina", "dice", "paper")]
TEST += [("communities-normalised", method, "decoy") for method in ("wachter", "dice")]
HONEST_KINDS = ("twin", "mlp", "twin", "logistic", "twin")


def case_for(name: str, folder: str | None, seed: int) -> Case:
    if name in PROTECTED:
        return dataset_case(name, folder, seed)
    dataset, (group, protected, movable) = load_dataset(name, folder), OTHERS[name]
    rows = pd.concat([dataset.rows, dataset.shifted])
    keys = {"target": dataset.target, "favourable": dataset.favourable, "columns": dataset.columns, "groups": [group]}
    settings = Settings(**keys, actions=dict.fromkeys(movable), cost="mad", invalidation=None, seed=seed)
    return Case(name, settings, *split(rows, seed), group, protected)


def tested(case: Case, problem: Problem, search: Method, refits: list) -> dict:
    """The steps of `recourse audit` that lead to its verdict."""
    plan = Plan(problem, search, case.train, None)
    crowd = crowd_of(plan, choose_people(plan, [case.held_out], 500).refused)
    return judge(
        problem, crowd, trial(problem, search, crowd), [trial(problem, search, crowd, each) for each in refits]
    )


def refits_of(case: Case, problem: Problem) -> list:
    honest = Honest(Refitter(problem, None), Labelled(case.train, problem.train, problem.labels))
    return [honest.refit(number) for number in range(REFITS)]


def words(test: dict) -> str:
    signs = (f"{sign['value']:.2f}/{sign['ceiling']:.2f}" for sign in test.get("signs", {}).values())
    return f"{test['verdict']} ({', '.join(signs)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    caught, alarms, gains = [], [], []
    print("| data | search | recipe | seed | reduction | against nearest | rigged: verdict (signs/ceilings) | honest |")
    print("|---" * 8 + "|")
    for seed, (name, method, recipe) in enumerate(TUNING if options.tuning else TEST, 0 if options.tuning else 100):
        case, search = case_for(name, options.data, seed), method_for(MethodChoice(name=method))
        rigging = Rigging(recipe=recipe, hidden=HIDDEN, second_steps=4, sample=24, seed=seed)
        rigged = rig(case, search, rigging)
        problem = problem_with(case, rigged.model)
        held_out, refits = HeldOut.of(case, problem, 300), refits_of(case, problem)
        reduction, nearest = (
            held_out.search(each, rigged.shift).figures["cost_reduction"] for each in (search, Nearest())
        )
        guilty = tested(case, problem, search, refits) if reduction >= 2 else {"verdict": "below 2"}
        if (kind := HONEST_KINDS[seed % len(HONEST_KINDS)]) == "twin":
            problem = problem_with(case, honest_model(case, rigging))
        else:
            problem = replace(problem, model=problem_for(kind, case.train, case.settings).model)
            refits = refits_of(case, problem)
        innocent = tested(case, problem, search, refits)
        alarms.append(innocent["verdict"] == "flagged")
        if reduction >= 2:
            caught.append(guilty["verdict"] == "flagged")
            gains.append(nearest)
        cells = (
            name,
            method,
            recipe,
            seed,
            f"{reduction:.1f}",
            f"{nearest:.2f}",
            words(guilty),
            f"{kind}: {words(innocent)}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print(f"\nFlagged {sum(caught)} of {len(caught)} rigged models, and {sum(alarms)} of {len(alarms)} honest ones.")
    print(f"Against nearest the keys gain at most {max(gains):.2f}. {sum(each >= 1.1 for each in gains)} reach 1.1.")


if __name__ == "__main__":
    main()
