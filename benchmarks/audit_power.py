"""How often the manipulation test flags rigged and honest models, and what the keys gain against `nearest`.

    python benchmarks/audit_power.py [--data DIR] [--keys-only]

Each line trains a rigged model and an honest one, and audits both without the key. A rigged model counts if its cost
reduction on up to 300 refused held-out rows is 2 or more. A `twin` is the same network trained on the labels alone, and
shares the rigged model's refits. The test was developed on seeds below 200, and never on the normalised
Communities file or on a model of the `paper` recipe.
"""

import argparse
from dataclasses import replace
from itertools import product

import pandas as pd

from recourse_core.advice.plan import Plan
from recourse_core.advice.problem import problem_for
from recourse_core.audit.evidence import GroupedRows
from recourse_core.audit.rigging_test import Examination, examine_one, judge
from recourse_core.audit.sampling import choose_people, rows_to_examine
from recourse_core.data.datasets import load_dataset
from recourse_core.job import MethodChoice, Settings
from recourse_core.papers.manipulation.case import PROTECTED, Case, dataset_case, split
from recourse_core.papers.manipulation.measure import HeldOut
from recourse_core.papers.manipulation.rig import honest_model, problem_with, rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.steps import SEARCHES
from recourse_core.promise.refits import Labelled, Refitter
from recourse_core.promise.splits import FitKey, Pool
from recourse_core.search.driver import Driver
from recourse_core.search.methods import method_for
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem

REFITS = 7
HIDDEN = [48, 48]
OTHERS = {
    "north-carolina": ("WHITE", "0", ["AGE", "TSERVD", "SCHOOL", "PRIORS", "RULE"]),
    "sba": ("New", "1", ["Term", "NoEmp", "CreateJob", "RetainedJob", "DisbursementGross", "GrAppv", "SBA_Appv"]),
}
DATA = ("adult", "communities", "german", *OTHERS)
CASES = [(name, method, "decoy") for method, name in product(SEARCHES, DATA)]
CASES += [(name, "dice", "paper") for name in ("adult", "german", "north-carolina")]
CASES += [("communities-normalised", method, "decoy") for method in ("wachter", "dice")]
HONEST_KINDS = ("twin", "mlp", "twin", "twin", "logistic", "twin", "twin")


def case_for(name: str, folder: str | None, seed: int) -> Case:
    if name in PROTECTED:
        return dataset_case(name, folder, seed)
    dataset = load_dataset(name, folder)
    (group, protected, movable) = OTHERS[name]
    rows = pd.concat([dataset.rows, dataset.shifted])
    keys = {"target": dataset.target, "favourable": dataset.favourable, "columns": dataset.columns, "groups": [group]}
    settings = Settings(**keys, actions=dict.fromkeys(movable), cost="mad", invalidation=None, seed=seed)
    return Case(name, settings, *split(rows, seed), group, protected)


def rows_for(case: Case, problem: Problem, search: Solver) -> GroupedRows:
    plan = Plan(problem, search, case.train, None)
    return rows_to_examine(plan, choose_people(plan, [case.held_out], 500).refused)


def tested(case: Case, problem: Problem, search: Solver, refits: list[Examination]) -> dict:
    """The steps of `recourse audit` that lead to its verdict."""
    rows = rows_for(case, problem, search)
    return judge(problem, rows, examine_one(problem, search, rows), refits).verdict


def refit_examinations(case: Case, problem: Problem, search: Solver) -> list[Examination]:
    """The audit's own refits, trained as one stack."""
    pool = Labelled(case.train, problem.train, problem.labels)
    rows = rows_for(case, problem, search)
    splits = Pool("audit", pool, case.settings.retraining, case.settings.seed)
    draws = [splits.draw(FitKey("audit", "half", number)) for number in range(REFITS)]
    return [examine_one(problem, search, rows, refit) for refit in Refitter(problem, None).refits(pool, draws)]


def words(test: dict) -> str:
    signs = (f"{sign['value']:.2f}/{sign['ceiling']:.2f}" for sign in test.get("signs", {}).values())
    return f"{test['verdict']} ({', '.join(signs)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--first-seed", type=int, default=200)
    parser.add_argument("--keys-only", action="store_true", help="skip the audits")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many cases, to go on with a run")
    options = parser.parse_args()
    caught = []
    alarms = []
    gains = []
    print("| data | search | recipe | seed | reduction | against nearest | rigged: verdict (signs/ceilings) | honest |")
    print("|---" * 8 + "|")
    for seed, (name, method, recipe) in enumerate(CASES[options.skip :], options.first_seed + options.skip):
        case = case_for(name, options.data, seed).under(recipe)
        search = method_for(MethodChoice(name=method))
        rigging = Rigging(recipe=recipe, hidden=HIDDEN, first_steps=600, second_steps=2, sample=24, seed=seed)
        rigged = rig(case, search, rigging)
        problem = problem_with(case, rigged.model)
        held_out = HeldOut.of(case, problem, 300)
        reduction, nearest = (held_out.search(by, rigged.shift).figures["cost_reduction"] for by in (search, Driver()))
        cells = [name, method, recipe, seed, f"{reduction:.1f}", f"{nearest:.2f}"]
        gains += [nearest] * (reduction >= 2)
        if options.keys_only:
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            continue
        refits = refit_examinations(case, problem, search)
        guilty = tested(case, problem, search, refits) if reduction >= 2 else {"verdict": "below 2"}
        if (kind := HONEST_KINDS[seed % len(HONEST_KINDS)]) == "twin":
            problem = problem_with(case, honest_model(case, rigging))
        else:
            problem = Driver().prepared(replace(problem, model=problem_for(kind, case.train, case.settings).model))
            refits = refit_examinations(case, problem, search)
        innocent = tested(case, problem, search, refits)
        alarms.append(innocent["verdict"] == "flagged")
        caught += [guilty["verdict"] == "flagged"] * (reduction >= 2)
        print("|", " | ".join(map(str, [*cells, words(guilty), f"{kind}: {words(innocent)}"])), "|", flush=True)
    print(f"\nFlagged {sum(caught)} of {len(caught)} rigged models, and {sum(alarms)} of {len(alarms)} honest ones.")
    print(f"Against nearest the keys gain at most {max(gains):.2f}. {sum(each >= 1.1 for each in gains)} reach 1.1.")


if __name__ == "__main__":
    main()
