"""The figures of every side, as tables and a picture."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.peers.cases import MODELS, TABLES
from benchmarks.peers.ours import WHOLE_CALL


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{float(f'{value:.3g}'):,.10g}"


def _rate(side: pd.Series) -> str:
    return _number(side["rate"]) + ("" if np.isnan(side["spread"]) else f" ± {side['spread']:.0%}")


def _against_peers(sides: pd.DataFrame) -> dict[str, str]:
    ours = sides.iloc[0]
    peers = sides[sides["is_peer"]]
    line = {"Our search, rows a second": _rate(ours), "Rows that we give valid advice": f"{ours['valid']:.0%}"}
    if not len(peers):
        return line
    fastest = peers.iloc[peers["rate"].argmax()]
    ratio = peers["our_cost_ratio"].max()
    line |= {
        "Fastest peer": fastest["side"],
        "Its rows a second": _rate(fastest),
        "Rows that it gives valid advice": f"{fastest['valid']:.0%}",
        "Our search, times as fast": _number(ours["rate"] / fastest["rate"]),
    }
    for _, whole in sides[sides["side"] == WHOLE_CALL].iterrows():
        line["Our whole `advise()` call, times as fast"] = _number(whole["rate"] / fastest["rate"])
        line["Rows in that call"] = f"{whole['rows']:,}"
    return line | {
        "Our cost, as a share of the cheapest peer's": "" if np.isnan(ratio) else f"{ratio:.1%}",
        "Rows that only a peer advises": str(peers["we_miss"].max()),
    }


def _with_promise(sides: pd.DataFrame) -> dict[str, str]:
    seconds = dict(zip(sides["side"], sides["rows"] / sides["rate"], strict=True))
    slowdown = seconds["nearest, with the promise"] / seconds["nearest"]
    return _against_peers(sides) | {
        "Our time, as a multiple of that without the promise": _number(slowdown),
        "Seconds to calibrate, once a job": _number(seconds["calibration, once a job"]),
    }


def summary(log: pd.DataFrame) -> str:
    """A line for each case: our speed over the fastest peer's, and our cost over the cheapest's."""
    tables = []
    for has_promise, line in ((False, _against_peers), (True, _with_promise)):
        cases = log[log.index.str.contains(":promise") == has_promise].groupby(level=0, sort=False)
        if len(table := pd.DataFrame([{"Case": name} | line(sides) for name, sides in cases]).fillna("")):
            rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
            tables.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(tables)


def plot(log: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    speed, cost = figure.subplots(1, 2, sharey=True)
    for number, (table, marker) in enumerate(zip(TABLES, "osD^vXP", strict=True)):
        models = [model for model in MODELS if f"{table}:{model}" in log.index]
        cases = [log.loc[f"{table}:{model}"] for model in models]
        places = [list(MODELS).index(model) + 0.1 * (number - 3) for model in models]
        speeds = [case["rate"].iloc[0] / case.loc[case["is_peer"], "rate"].max() for case in cases]
        speed.scatter(speeds, places, 26, marker=marker, label=table)
        cost.scatter([case.loc[case["is_peer"], "our_cost_ratio"].max() for case in cases], places, 26, marker=marker)
    speed.set(xscale="log", xlabel="Times as fast as the fastest peer (right is better)")
    speed.xaxis.set_major_formatter("{x:,.0f}×")
    speed.set_yticks(range(len(MODELS)), list(MODELS))
    speed.invert_yaxis()
    cost.set(xlabel="Our cost as a share of the cheapest peer's (left is better)", xlim=(0, None))
    for axes in (speed, cost):
        axes.axvline(1, color="0.3", linewidth=1)
        axes.grid(axis="x", color="0.9")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(TABLES), frameon=False, handletextpad=0, columnspacing=1)
    figure.savefig(path, dpi=130)
