"""Advice promised at 5%, judged by rerunning the training script on rows that the product never saw.

    python -m benchmarks.promise                 the reported grid; needs the data folder in RECOURSE_DATA
    python -m benchmarks.promise CELL...         cells such as lightgbm/adult/1000/3/loose, with /keep for a retraining
                                                 that keeps every row and adds a quarter

Every repeat draws the training rows, the people and the next models anew, and the standard error is over repeats. Only
the public interface is used, so the same script measures any release.
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.promise.recipes import trained
from benchmarks.promise.tables import table_for
from recourse_core import InputError, prepare

# Each cell is followed by its least number of repeats.
GRID = [
    "logistic/bureau/1000/3/tight:80",
    "logistic/bureau/20000/30/loose:40",
    "logistic/hmda/950/3/loose:160",
    "logistic/taiwan/1000/19/loose:40",
    "scorecard/taiwan/1000/3/loose:20",
    "scorecard/bureau/20000/3/tight:12",
    "network/bureau/1000/30/loose:24",
    "network/bureau/1000/3/tight:32",
    "network/taiwan/1000/3/tight:24",
    "forest/bureau/1000/3/loose:16",
    "forest/hmda/950/3/tight:32",
    "lightgbm/lending/4500/3/loose:32",
    "lightgbm/taiwan/14800/3/loose:20",
    "lightgbm/bureau/20000/30/tight:8",
    "calibrated/taiwan/1000/3/loose:12",
    "calibrated/bureau/20000/3/loose:6",
    "logistic/bureau/1000/3/tight/keep:40",
    "logistic/bureau/20000/30/loose/keep:16",
    "scorecard/taiwan/1000/3/loose/keep:12",
    "lightgbm/lending/4500/3/loose/keep:12",
]
LARGEST_ERROR = 0.01
MOST_REPEATS = 300
CANDIDATES = 400
REFUSED_PEOPLE = 80
NEXT_MODELS = 10
KEEP = {"keep": 1, "new": 0.25}
HEADER = (
    "| Model | Table | Training rows | Changeable columns | Limits | Promised advice lost "
    "| Refused people who got the promise | Cost above their cheapest advice | Fragile advice: share lost, bound told "
    "| Repeats | Calibration, CPU s |\n" + "|---" * 11 + "|"
)


@dataclass(frozen=True)
class Cell:
    recipe: str
    table: str
    rows: int
    changeable: int
    limits: str
    keeps_rows: bool

    @classmethod
    def named(cls, name: str) -> "Cell":
        recipe, table, rows, changeable, limits, *keep = name.split("/")
        return cls(recipe, table, int(rows), int(changeable), limits, keep == ["keep"])


def one_repeat(cell: Cell, seed: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        return _one_repeat(cell, seed)


def _one_repeat(cell: Cell, seed: int) -> dict[str, float]:
    table = table_for(cell.table, cell.changeable)
    random = np.random.default_rng(seed)
    new = round(cell.rows * KEEP["new"]) if cell.keeps_rows else cell.rows
    rows = table.draw(CANDIDATES + cell.rows + NEXT_MODELS * new, random)
    people = rows[:CANDIDATES]
    train = rows[CANDIDATES:][: cell.rows]
    unseen = rows[CANDIDATES + cell.rows :]
    model = trained(cell.recipe, train, seed)
    following = []
    for number in range(min(NEXT_MODELS, max(1, round(len(unseen) / new)))):
        fresh = unseen[number * new : (number + 1) * new]
        following.append(
            trained(cell.recipe, pd.concat([train, fresh]) if cell.keeps_rows else fresh, seed + 1 + number)
        )

    people = people.drop(columns="good")
    people = people[model.predict_proba(people)[:, 1] < table.threshold][:REFUSED_PEOPLE]
    keys: dict[str, Any] = {"target": "good", "favourable": 1, "threshold": table.threshold, "seed": seed}
    keys["actions"] = table.actions(cell.changeable, train, cell.limits == "tight")
    keys |= {"retraining": KEEP} if cell.keeps_rows else {}
    start = time.process_time()
    try:
        adviser = prepare(model, train=train, **keys)
    except InputError:
        return {"refused": len(people), "jobs refused": 1}
    seconds = time.process_time() - start
    result = adviser.advise(people)
    advice = result.advice.set_index("row").loc[result.counterfactuals["row"]]
    after = result.counterfactuals.drop(columns="row")
    lost = (
        np.mean([each.predict_proba(after)[:, 1] < table.threshold for each in following], axis=0) if len(after) else 0
    )
    advice = advice.assign(lost=lost)
    advised = advice[advice["status"] == "advised"]
    fragile = advice[advice["status"] == "fragile"].dropna(subset="invalidation_bound")
    return {
        "refused": len(people),
        "advised": len(advised),
        "lost": advised["lost"].sum(),
        "cost": advised["cost"].sum(),
        "cheapest": advised["cheapest_cost"].sum(),
        "fragile": len(fragile),
        "fragile lost": fragile["lost"].sum(),
        "fragile told": fragile["invalidation_bound"].sum(),
        "calibration seconds": seconds,
        "advice seconds": time.process_time() - start - seconds,
        "costs": dict(zip(map(str, advised.index), advised["cost"], strict=True)),
    }


def rate_and_error(repeats: pd.DataFrame) -> tuple[float, float]:
    rate = repeats["lost"].sum() / max(repeats["advised"].sum(), 1)
    return rate, (repeats["lost"] - rate * repeats["advised"]).sem() / max(repeats["advised"].mean(), 1)


def figures(runs: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(runs).drop(columns="costs", errors="ignore").fillna(0)


def _is_settled(repeats: pd.DataFrame) -> bool:
    """Where next to nobody is advised, no number of repeats would show a rate."""
    is_empty = repeats["advised"].sum() < 0.02 * repeats["refused"].sum()
    return is_empty or len(repeats) >= MOST_REPEATS or rate_and_error(repeats)[1] <= LARGEST_ERROR


def line(cell: Cell, repeats: pd.DataFrame) -> str:
    rate, error = rate_and_error(repeats)
    sums = repeats.sum()
    fragile = sums[["fragile lost", "fragile told"]] / max(sums["fragile"], 1)
    cells = [
        cell.recipe + (", keeps rows" if cell.keeps_rows else ""),
        cell.table,
        f"{cell.rows:,}",
        cell.changeable,
        cell.limits,
        f"{rate:.1%} ± {100 * error:.1f}" if sums["advised"] else "",
        f"{sums['advised'] / sums['refused']:.{0 if sums['advised'] > sums['refused'] / 10 else 1}%}",
        f"{sums['cost'] / max(sums['cheapest'], 1e-12) - 1:+.0%}" if sums["advised"] else "",
        "{:.0%}, {:.0%}".format(*fragile) if sums["fragile"] >= 100 else "",
        f"{len(repeats)}" + (f" ({sums['jobs refused']:.0f} refused)" if "jobs refused" in sums else ""),
    ]
    cells.append(f"{repeats['calibration seconds'].median():.1f}")
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cells", nargs="*", help="each may end in :N, its least number of repeats")
    parser.add_argument("--repeats", type=int, help="exactly this many, whatever the standard error")
    parser.add_argument("--first-seed", type=int, default=300_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--log", type=Path, help="a file to add every repeat's figures to, as JSON lines")
    arguments = parser.parse_args()
    print(HEADER)
    rates = []
    with ProcessPoolExecutor(arguments.workers) as pool:
        for entry in arguments.cells or GRID:
            name, _, least = entry.partition(":")
            cell = Cell.named(name)
            runs: list[dict[str, Any]] = []
            count = arguments.repeats or int(least or 16)
            while count:
                seeds = [arguments.first_seed + 100 * number for number in range(len(runs), len(runs) + count)]
                runs += pool.map(one_repeat, repeat(cell), seeds)
                is_settled = arguments.repeats or _is_settled(figures(runs))
                count = 0 if is_settled else 2 * max(2, len(runs) // 8)
            print(line(cell, figures(runs)), flush=True)
            rates += [rate_and_error(figures(runs))[0]] if figures(runs)["advised"].sum() else []
            if arguments.log:
                with arguments.log.open("a") as log:
                    print(json.dumps({"cell": name, "repeats": runs}), file=log)
    print(f"\nMean over cells: {np.mean(rates):.1%}")


if __name__ == "__main__":
    main()
