"""`nearest` against the peers: the same model, rows and core for each side, in one run.

    python -m benchmarks.peers                          every case
    python -m benchmarks.peers sba:deep wide:boosted    TABLE:MODEL, then :function to hide the model, or :promise,
    python -m benchmarks.peers adult:logistic@1000000   then @ROWS for another number than 1,000

The peers are installed under .peers/ on first use. Times are CPU seconds, without compiling. Slow peers get fewer
rows, and each cost ratio is taken over the rows for which both sides have valid advice.
"""

import argparse
import os
import sys
import time
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers.cases import TABLES, TREES, Case, case_for
from benchmarks.peers.ours import Side, our_sides
from benchmarks.peers.processes import PeerProcesses
from benchmarks.peers.results import plot, summary

CASES = [f"{table}:{model}" for table in TABLES for model in ("logistic", "network", "deep", "boosted")]
CASES += [f"{table}:forest" for table in ("adult", "adult-fixed-gain", "communities", "sba")]
CASES += ["sba:boosted-1000"]
CASES += [f"{table}:{model}:function@200" for table in ("adult", "communities") for model in ("network", "boosted")]
CASES += [f"adult:{model}@1" for model in ("logistic", "network", "deep", "boosted")]
CASES += [f"{table}:{model}:promise" for table in ("adult", "sba") for model in ("logistic", "network")]


def rival_side(name: str, case: Case, rows: pd.DataFrame, peers: PeerProcesses, repeats: int) -> Side | None:
    if (answer := peers.ask(name, vars(case) | {"rows": rows}, repeats)) is None:
        return None
    after, seconds, peak = answer
    after = pd.DataFrame(after)
    return Side(name, case.judge(rows[: len(after)], after), seconds, peak)


def rivals_for(table: str, model: str, mode: str) -> list[str]:
    if mode:
        return ["dice-ml random"] if mode == "function" else ["ellice"] * (model not in TREES)
    if model in TREES:
        return ["treecf genetic", "treecf exact"]
    return ["jax-relax A", "jax-relax B"] + ["dice-ml random"] * (table == "adult-categories")


def figures(side: Side, first: Side) -> dict[str, Any]:
    ours = np.resize(first.costs, len(side.costs))
    rates = len(side.costs) / np.array(side.seconds)
    is_valid = np.isfinite(side.costs)
    both = is_valid & np.isfinite(ours)
    return {
        "side": side.name,
        "rows": len(side.costs),
        "rate": np.median(rates),
        "spread": np.ptp(np.quantile(rates, [0.25, 0.75])) / 2 / np.median(rates) if len(rates) > 1 else np.nan,
        "valid": is_valid.mean(),
        "cost": side.costs[is_valid].mean() if is_valid.any() else np.nan,
        "megabytes": side.megabytes,
        "our_cost_ratio": ours[both].sum() / side.costs[both].sum() if both.any() else np.nan,
        "we_miss": (is_valid & ~both).sum(),
    }


def parsed(name: str) -> tuple[str, str, str, int]:
    """A case's table, model, mode and number of rows."""
    setting, _, count = name.partition("@")
    table, model, mode = [*setting.split(":"), ""][:3]
    return table, model, mode, int(count or 1_000)


def measured(name: str, peers: PeerProcesses, options: argparse.Namespace) -> pd.DataFrame:
    table, model, mode, count = parsed(name)
    case = case_for(table, model, mode, options.peers / "models")
    rows = case.refused(count)
    ours = our_sides(case, rows, model, mode, options.repeats)
    rivals = [rival for rival in rivals_for(table, model, mode) if rival not in options.skip]
    theirs = [side for rival in rivals if (side := rival_side(rival, case, rows, peers, options.repeats))]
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
    parser.add_argument("--fit", action="store_true", help="only fit the cases' models, which are kept for later runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.fit:
        for name in options.cases:
            case_for(*parsed(name)[:3], options.peers / "models")
        return
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    log = pd.read_csv(options.log) if options.log and options.log.exists() else pd.DataFrame()
    with threadpool_limits(1), closing(PeerProcesses(options.peers)) as peers:
        for name in (name for name in options.cases if name not in set(log.get("case", ()))):
            start = time.perf_counter()
            found = measured(name, peers, options).assign(case_seconds=round(time.perf_counter() - start))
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
