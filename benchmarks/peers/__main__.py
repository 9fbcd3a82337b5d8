"""`nearest` against the peers: the same model, rows and core for each side, in one run.

    python -m benchmarks.peers                          every case
    python -m benchmarks.peers sba:deep wide:boosted    TABLE:MODEL, then :function to hide the model, or :promise,
    python -m benchmarks.peers adult:logistic@1000000   then @ROWS for another number than 1,000

The peers are installed under .peers/ on first use. Times are CPU seconds, without compiling. Slow peers get fewer
rows, and each cost ratio is taken over the rows for which both sides have valid advice.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers.cases import MODELS, TABLES, TREES, Case, case_for
from benchmarks.peers.environments import python_for
from benchmarks.peers.ours import Side, our_sides
from benchmarks.peers.results import plot, summary

CASES = [f"{table}:{model}" for table in TABLES for model in MODELS]
CASES += [f"{table}:{model}:function" for table in ("adult", "sba") for model in ("network", "boosted")]
CASES += [f"adult:{model}@1" for model in ("logistic", "network", "deep", "boosted")]
CASES += [f"adult:{model}@1000000" for model in ("logistic", "network")]
CASES += [f"{table}:{model}:promise" for table in ("adult", "communities", "sba") for model in ("logistic", "network")]
CASES += ["sba:deep:promise", "sba:boosted:promise"]
PEER_SECONDS = 90


def rival_side(name: str, case: Case, rows: pd.DataFrame, options: argparse.Namespace) -> Side | None:
    python = python_for(name, options.peers)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(vars(case) | {"rows": rows}))
        command = [python, Path(__file__).with_name("rivals.py"), name, file.name, str(options.repeats)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        try:
            done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PEER_SECONDS)
        except subprocess.TimeoutExpired:
            print(f"{name} gave no answer in {PEER_SECONDS} s", file=sys.stderr)
            return None
        if done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stderr[-2000:]}")
        after, seconds, peak = pickle.loads(Path(file.name).read_bytes())
    after = pd.DataFrame(after)
    return Side(name, case.judge(rows[: len(after)], after), seconds, peak)


def rivals_for(table: str, model: str, mode: str) -> list[str]:
    if mode:
        return ["dice-ml random"] if mode == "function" else ["ellice"] * (model not in TREES)
    if model in TREES:
        return ["treecf genetic", "treecf exact"]
    return ["jax-relax A", "jax-relax B"] + ["dice-ml random"] * (table == "adult-categories")


def figures(side: Side, first: Side) -> dict[str, Any]:
    ours = first.costs[: len(side.costs)]
    rates = len(side.costs) / np.array(side.seconds)
    is_valid = np.isfinite(side.costs)
    both = is_valid & np.isfinite(ours)
    return {
        "side": side.name,
        "rows": len(side.costs),
        "rate": np.median(rates),
        "spread": np.ptp(rates) / 2 / np.median(rates) if len(rates) > 1 else np.nan,
        "valid": is_valid.mean(),
        "cost": side.costs[is_valid].mean() if is_valid.any() else np.nan,
        "megabytes": side.megabytes,
        "our_cost_ratio": ours[both].sum() / side.costs[both].sum() if both.any() else np.nan,
        "we_miss": (is_valid & ~both).sum(),
    }


def measured(name: str, options: argparse.Namespace) -> pd.DataFrame:
    setting, _, count = name.partition("@")
    table, model, mode = [*setting.split(":"), ""][:3]
    case = case_for(table, model, mode, options.peers / "models")
    rows = case.refused(int(count or 1_000))
    ours = our_sides(case, rows, mode, options.repeats)
    rivals = [rival for rival in rivals_for(table, model, mode) if rival not in options.skip]
    theirs = [side for rival in rivals if (side := rival_side(rival, case, rows, options))]
    found = [figures(side, ours[0]) | {"is_peer": side.name in rivals} for side in (*ours, *theirs)]
    return pd.DataFrame([{"case": name} | each for each in found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers' environments are")
    parser.add_argument("--skip", nargs="*", default=[], help="peers to leave out, such as 'treecf exact'")
    parser.add_argument("--log", type=Path, help="a CSV file of every side's figures; cases in it are not run again")
    parser.add_argument("--plot", type=Path, help="a picture to write")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    log = pd.read_csv(options.log) if options.log and options.log.exists() else pd.DataFrame()
    with threadpool_limits(1):
        for name in (name for name in options.cases if name not in set(log.get("case", ()))):
            found = measured(name, options)
            print(found.round(3).to_string(index=False, header=log.empty), file=sys.stderr, flush=True)
            log = pd.concat([log, found], ignore_index=True)
            if options.log:
                log.to_csv(options.log, index=False)
    log = log.set_index("case").loc[options.cases]
    print(summary(log))
    if options.plot:
        plot(log, options.plot)


if __name__ == "__main__":
    main()
