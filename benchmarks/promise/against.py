"""Two logs of the grid side by side, such as this release's and an earlier one's.

    python -m benchmarks.promise.against OURS.jsonl THEIRS.jsonl

Shares advised and costs are compared on the repeats that both ran, and costs on the people whom both advised. CPU time
is that of `prepare`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.promise.__main__ import figures, rate_and_error


def cells_in(log: str) -> dict[str, list[dict[str, Any]]]:
    return {entry["cell"]: entry["repeats"] for entry in map(json.loads, Path(log).read_text().splitlines())}


def main() -> None:
    ours, theirs = map(cells_in, sys.argv[1:])
    print(
        "| Cell | They lost | They advised | We advised | Our cost ÷ theirs | Our CPU time ÷ theirs |\n"
        + "|---" * 6
        + "|"
    )
    for name in (name for name in ours if name in theirs):
        pairs = list(zip(ours[name], theirs[name], strict=False))
        costs = [
            (cost, other["costs"][person])
            for own, other in pairs
            for person, cost in own.get("costs", {}).items()
            if person in other.get("costs", {})
        ]
        ratio = sum(own for own, _ in costs) / sum(other for _, other in costs) if costs else float("nan")
        own_sums, other_sums = (figures(list(side)).sum() for side in zip(*pairs, strict=True))
        shares = " | ".join(f"{sums['advised'] / sums['refused']:.0%}" for sums in (other_sums, own_sums))
        rate, error = rate_and_error(figures(theirs[name]))
        seconds = [figures(side[name])["calibration seconds"].median() for side in (ours, theirs)]
        print(f"| {name} | {rate:.1%} ± {100 * error:.1f} | {shares} | {ratio:.2f} | {seconds[0] / seconds[1]:.1f} |")


if __name__ == "__main__":
    main()
