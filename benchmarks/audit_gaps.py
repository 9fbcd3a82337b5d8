"""How often the audit reports a gap between groups that are treated alike, and how often it finds a real one.

    python benchmarks/audit_gaps.py [--cases 200]

Each case draws applicants and what became of them, and gives the counts to the audit's own comparison of groups. Every
column and every crossing of two is compared, on approval, advice, promise, effort and invalidation. In the cases with a
real gap, one group of the first column is approved at 0.8 times the others' rate.
"""

import argparse
from collections import Counter
from collections.abc import Sequence

import numpy as np

from recourse_core.audit.sampling import groupings
from recourse_core.report.gaps import Group, Grouping, compare_groups

STATUSES = ("advised", "fragile", "impossible")
STATUS_SHARES = (0.8, 0.15, 0.05)
REFITS = 7
PEOPLE_A_GROUP = 500
# The number of groups in each column.
DESIGNS = ((2,), (5,), (5, 2), (10, 3, 2), (20, 5, 2))


def simulated_gaps(random: np.random.Generator, design: Sequence[int], approval: float, ratio: float) -> list[dict]:
    """The first column's groups are equal in size. The other columns' are not, so that some crossings are small."""
    count = PEOPLE_A_GROUP * design[0]
    labels = {"0": np.arange(count) % design[0]}
    for place, groups in enumerate(design[1:], 1):
        shares = 0.5 ** np.arange(groups)
        labels[str(place)] = random.choice(groups, count, p=shares / shares.sum())
    is_refused = random.random(count) > np.where(labels["0"] == 0, ratio, 1) * approval
    status = random.choice(STATUSES, count, p=STATUS_SHARES)
    has_advice = is_refused & (status != "impossible")
    costs = random.lognormal(size=count).round(2)
    voided = random.random((count, REFITS)) < random.beta(0.5, 6, REFITS)

    tables = []
    for columns in groupings(list(labels)):
        cells = np.ravel_multi_index([labels[name] for name in columns], [design[int(name)] for name in columns])
        groups = {}
        for cell in np.unique(cells).tolist():
            members = cells == cell
            advised = members & has_advice
            counted_costs = sorted(Counter(costs[advised].tolist()).items())
            refused = Counter(status[members & is_refused].tolist())
            groups[str(cell)] = Group(
                str(cell), members.sum(), refused.total(), refused, counted_costs, voided[advised]
            )
        tables.append(Grouping(columns, groups))
    return compare_groups(tables, has_promise=True).gaps


def false_gaps(design: Sequence[int], approval: float, cases: int, seed: int = 0) -> float:
    """The share of fair cases with any gap at all."""
    random = np.random.default_rng(seed)
    return float(np.mean([bool(simulated_gaps(random, design, approval, 1)) for _ in range(cases)]))


def power(design: Sequence[int], approval: float, cases: int, seed: int = 1) -> float:
    """The share of cases in which the gap in approval is reported, for the right group."""
    random = np.random.default_rng(seed)

    def is_found() -> bool:
        gaps = simulated_gaps(random, design, approval, 0.8)
        return any((gap["measure"], gap["columns"], gap["group"]) == ("approval", ["0"], "0") for gap in gaps)

    return float(np.mean([is_found() for _ in range(cases)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    cases = parser.parse_args().cases
    rates = (0.5, 0.7, 0.8)
    print("| groups in each column | any gap, fair model |", " | ".join(f"found at {rate:.0%}" for rate in rates), "|")
    print("|---" * (2 + len(rates)) + "|")
    for design in DESIGNS:
        figures = [false_gaps(design, 0.7, cases), *(power(design, rate, cases) for rate in rates)]
        print("|", ", ".join(map(str, design)), "|", " | ".join(f"{each:.1%}" for each in figures), "|", flush=True)


if __name__ == "__main__":
    main()
