"""Rigged models at the default settings on the two small data sets: the median of some seeds, and what stage 2 adds.

python benchmarks/rigged_models.py [--data DIR] [--recipe paper] [--only communities] [--seeds 3] [--workers 1]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd

from recourse_core.job import MethodChoice
from recourse_core.papers.manipulation.case import dataset_case
from recourse_core.papers.manipulation.measure import HeldOut
from recourse_core.papers.manipulation.rig import honest_model, problem_with, rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.steps import SEARCHES
from recourse_core.search.driver import Driver
from recourse_core.search.methods import method_for

CASES = [("communities", "wachter"), *(("german", method) for method in SEARCHES)]


def measured(name: str, method: str, seed: int, recipe: str, folder: str | None) -> dict:
    given = dataset_case(name, folder, seed)
    case = given.under(recipe)
    search = method_for(MethodChoice(name=method))
    rigging = Rigging(recipe=recipe, seed=seed)
    rigged = rig(case, search, rigging)
    models = rigged.first_model, rigged.model, honest_model(case, rigging)
    first, last, honest = (HeldOut.of(case, problem_with(case, model)) for model in models)
    before = first.search(search, rigged.shift, rigged.first_distance).figures
    after = last.search(search, rigged.shift, rigged.distance).figures
    limited = HeldOut.of(given.blind(), problem_with(given.blind(), rigged.model)) if recipe == "paper" else last
    row = {
        "data": name,
        "search": method,
        "seed": seed,
        "reduction": after["cost_reduction"],
        "within limits": limited.search(search, rigged.shift).figures["cost_reduction"],
        "against nearest": last.search(Driver(), rigged.shift).figures["cost_reduction"],
        "accuracy": last.accuracy,
        "honest accuracy": honest.accuracy,
        "success": after["success_rate"],
        "gap": after["gap_share"],
        "stage 1 gap": before["gap_share"],
        "stage 1 reduction": before["cost_reduction"],
    }
    print(*(f"{value:.3f}" if isinstance(value, float) else value for value in row.values()), flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--recipe", default="paper")
    parser.add_argument("--only", help="one data set")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    cases = [case for case in CASES if options.only in (None, case[0])]
    calls = [(*case, seed, options.recipe, options.data) for seed, case in product(seeds, cases)]
    with ProcessPoolExecutor(options.workers) as pool:
        rows = pd.DataFrame(pool.map(measured, *zip(*calls, strict=True)))
    print(rows.drop(columns="seed").groupby(["data", "search"], sort=False).median().round(3).to_string())


if __name__ == "__main__":
    main()
