"""`nearest` against the peers: the same model, rows and core for each side, in one run.

    python -m benchmarks.peers                       the headline cases, on Adult
    python -m benchmarks.peers sba:deep wide:boosted any TABLE:MODEL; add :function to hide the model, or :promise

The peers are installed under .peers/ on first use. Times are CPU seconds, without compiling. Slow peers get fewer
rows, and each cost ratio is taken over the rows for which both sides have valid advice.
"""

import argparse
import os
import pickle
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers.cases import TREES, Case, case_for
from benchmarks.peers.environments import python_for
from benchmarks.peers.rivals import peak_megabytes
from recourse_core import advise, prepare
from recourse_core.data.rows import encode

HEADLINE = ["adult:logistic", "adult:network", "adult:deep", "adult:boosted", "adult-fixed-gain:boosted"]
HEADLINE += ["adult:network:function", "adult:boosted:function"]
ROWS = {"logistic": 100_000, "network": 100_000, "deep": 2_000, "boosted": 1_000, "boosted-1000": 200, "forest": 200}
MOST_ROWS = {"jax-relax B": 10_000, "treecf genetic": 200, "treecf exact": 100, "dice-ml random": 30, "ellice": 20}


@dataclass(frozen=True)
class Side:
    name: str
    costs: np.ndarray
    seconds: list[float]
    megabytes: float

    @property
    def rates(self) -> np.ndarray:
        return len(self.costs) / np.array(self.seconds)


def ours(name: str, work: Callable[[], Any], finish: Callable[[Any], np.ndarray], repeats: int) -> Side:
    Path("/proc/self/clear_refs").write_text("5")
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        found = work()
        seconds.append(time.process_time() - start)
    peak = peak_megabytes()
    return Side(name, finish(found), seconds, peak)


def our_sides(case: Case, rows: pd.DataFrame, mode: str, repeats: int) -> list[Side]:
    def costs_of(result: Any) -> np.ndarray:
        after = result.counterfactuals.set_index("row")
        return pd.Series(case.judge(rows.loc[after.index], after), after.index).reindex(rows.index).to_numpy()

    def searching(model: Any) -> tuple[Callable[[], Any], Callable[[Any], np.ndarray]]:
        adviser = prepare(model, **keys, invalidation=None)
        problem = adviser.problem
        encoded = encode(problem.schema, rows)[0]
        adviser.advise(rows[:50])
        moves, everyone = problem.task(encoded).moves, np.arange(len(rows))
        return (
            lambda: adviser.plan.method.propose(problem.task(encoded)),
            lambda found: np.where(
                found.found,
                case.judge(rows, moves.frame(everyone, np.where(found.found[:, None], found.points, moves.own))),
                np.nan,
            ),
        )

    keys = {
        "train": case.train.assign(label=case.labels),
        "target": "label",
        "favourable": True,
        "actions": {name: {} for name in case.movable},
    }
    if mode == "promise":
        start = time.process_time()
        adviser = prepare(case.pipeline, **keys)
        print(f"refits: {time.process_time() - start:.1f} s")
        adviser.advise(rows[:50])
        return [ours("advise, with the promise", lambda: adviser.advise(rows), costs_of, repeats)]
    if mode == "function":
        hidden = ours(
            "nearest, as a function", *searching(lambda table: case.pipeline.predict_proba(table)[:, 1]), repeats
        )
        return [hidden, ours("nearest, opened", *searching(case.pipeline), 1)]
    search = ours("nearest", *searching(case.pipeline), repeats)
    return [
        search,
        ours("whole advise()", lambda: advise(case.pipeline, rows, **keys, invalidation=None), costs_of, repeats),
    ]


def rival_side(name: str, case: Case, rows: pd.DataFrame, options: argparse.Namespace) -> Side:
    rows = rows[: MOST_ROWS.get(name)]
    repeats = options.repeats if name in ("jax-relax A", "treecf genetic") else 1
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(vars(case) | {"rows": rows}))
        command = [
            python_for(name, options.peers),
            Path(__file__).with_name("rivals.py"),
            name,
            file.name,
            str(repeats),
        ]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        if done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stderr[-2000:]}")
        after, seconds, peak = pickle.loads(Path(file.name).read_bytes())
    return Side(name, case.judge(rows, pd.DataFrame(after)), seconds, peak)


def rivals_for(table: str, model: str, mode: str) -> list[str]:
    if mode or table == "adult-categories":
        return ["ellice" if mode == "promise" else "dice-ml random"]
    return ["treecf genetic", "treecf exact"] if model in TREES else ["jax-relax A", "jax-relax B"]


def line(case: str, side: Side, first: Side) -> str:
    both = np.isfinite(side.costs) & np.isfinite(first.costs[: len(side.costs)])
    cost = first.costs[: len(both)][both].sum() / side.costs[both].sum()
    missed = (np.isfinite(side.costs) & ~both).sum()
    rate, spread = np.median(side.rates), np.ptp(side.rates) / 2 / np.median(side.rates)
    cells = [
        case,
        side.name,
        f"{len(both):,}",
        f"{rate:,.{int(rate < 100)}f}" + (f" ± {spread:.0%}" if len(side.rates) > 1 else ""),
    ]
    cells += [f"{np.isfinite(side.costs).mean():.1%}", f"{np.nanmean(side.costs):.3f}", f"{side.megabytes:,.0f}"]
    cells += ["", "", ""] if side is first else [f"{np.median(first.rates) / rate:,.1f}", f"{cost:.3f}", str(missed)]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=HEADLINE)
    parser.add_argument("--rows", type=int, help="refused rows, in place of each model's usual number")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers' environments are")
    parser.add_argument("--skip", nargs="*", default=[], help="peers to leave out, such as 'treecf exact'")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    heads = ["case", "side", "rows", "rows/s", "valid", "cost", "peak MB", "our speed ÷", "our cost ÷", "we miss"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    with threadpool_limits(1):
        for name in options.cases:
            table, model, mode = [*name.split(":"), ""][:3]
            case = case_for(table, model)
            rows = case.refused(options.rows or (min(ROWS[model], 1_000) if mode else ROWS[model]))
            sides = our_sides(case, rows, mode, options.repeats)
            sides += [
                rival_side(rival, case, rows, options)
                for rival in rivals_for(table, model, mode)
                if rival not in options.skip
            ]
            print("\n".join(line(name, side, sides[0]) for side in sides), flush=True)


if __name__ == "__main__":
    main()
