"""How often the test for rigging flags rigged and honest models, and what the keys gain against `nearest`.

    python benchmarks/audit_power.py --data DIR [--tables taiwan lending-club] [--recipe paper] [--first-seed 600]

Each line trains a rigged model and two honest ones, and audits all three without the key. A rigged model counts if its
cost reduction, in the job's cost and on up to 100 refused held-out rows, is 2 or more. The `twin` is the same network
trained on the labels alone, and shares the rigged model's refits.
The test was developed on `german` and `north-carolina`, at other seeds.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from recourse_core.advice.plan import Plan
from recourse_core.advice.problem import problem_for
from recourse_core.audit.evidence import GroupedRows
from recourse_core.audit.rigging_test import Examination, HonestRefits, examine_one, judge
from recourse_core.audit.sampling import choose_people, rows_to_examine
from recourse_core.audit.shifts import with_shift
from recourse_core.data.datasets import load_dataset
from recourse_core.job import MethodChoice, Settings
from recourse_core.papers.manipulation.case import PROTECTED, Case, dataset_case, split
from recourse_core.papers.manipulation.measure import HeldOut
from recourse_core.papers.manipulation.rig import honest_model, problem_with, rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.steps import SEARCHES
from recourse_core.search.driver import Driver
from recourse_core.search.methods import method_for
from recourse_core.search.task import Problem

REFITS = 7
SMALL = {"hidden": [96, 24], "first_steps": 800, "second_steps": 2, "sample": 24}
KEY_COUNTS = {"paper": (1, 2, 4), "decoy": (1,)}
BUILT_IN = ("logistic", "mlp")
# As many rows of each outcome are drawn, so that a small network refuses enough people.
MOST_OF_EACH_OUTCOME = 800


@dataclass(frozen=True)
class Table:
    file: str | None
    """None for a data set that `load_dataset` knows."""
    target: str
    favourable: object
    group: str
    protected: str
    movable: list[str]
    fixed: list[str]


TABLES = {
    "taiwan": Table(
        file="taiwan_default.csv",
        target="default payment next month",
        favourable=0,
        group="SEX",
        protected="2",
        movable=["LIMIT_BAL", "PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "BILL_AMT1", "PAY_AMT1", "PAY_AMT2"],
        fixed=["AGE", "EDUCATION", "MARRIAGE"],
    ),
    "lending-club": Table(
        file="lending_club.csv",
        target="Class",
        favourable="good",
        group="term",
        protected="term_60",
        movable=[
            *("funded_amnt", "int_rate", "annual_inc", "revol_util", "delinq_2yrs", "inq_last_6mths"),
            *("open_il_12m", "open_il_24m", "inq_fi"),
        ],
        fixed=["verification_status", "all_util", "total_bal_il"],
    ),
    "north-carolina": Table(
        file=None,
        target="RECID",
        favourable=0,
        group="WHITE",
        protected="0",
        movable=["AGE", "TSERVD", "SCHOOL", "PRIORS", "RULE"],
        fixed=["ALCHY", "JUNKY", "MARRIED", "FELON", "MALE"],
    ),
}


def case_for(name: str, folder: str, seed: int) -> Case:
    if name in PROTECTED:
        return dataset_case(name, folder, seed)
    table = TABLES[name]
    rows = pd.read_csv(Path(folder, table.file)) if table.file else load_dataset(name, folder).rows
    each = min(MOST_OF_EACH_OUTCOME, rows[table.target].value_counts().min())
    rows = rows.groupby(table.target).sample(each, random_state=seed).sample(frac=1, random_state=seed)
    settings = Settings(
        target=table.target,
        favourable=table.favourable,
        columns=[*table.movable, *table.fixed, table.group],
        groups=[table.group],
        actions=dict.fromkeys(table.movable),
        cost="mad",
        invalidation=None,
        seed=seed,
    )
    return Case(name, settings, *split(rows, seed), table.group, table.protected)


@dataclass(frozen=True)
class Audit:
    """The steps of `recourse audit` that lead to its verdict."""

    plan: Plan
    rows: GroupedRows

    @classmethod
    def of(cls, case: Case, problem: Problem, driver: Driver) -> "Audit":
        plan = Plan(driver.prepared(problem), driver, case.train, None)
        return cls(plan, rows_to_examine(plan, choose_people(plan, [case.held_out], 500).refused))

    def refits(self) -> list[Examination]:
        """The audit's own refits, trained as one stack."""
        honest = HonestRefits.of(self.plan)
        refits = honest.refitter.refits(honest.pool, [honest.draw("half", number) for number in range(REFITS)])
        return [examine_one(self.plan.problem, self.plan.method, self.rows, refit) for refit in refits]

    def verdict(self, refits: list[Examination]) -> dict:
        audited = examine_one(self.plan.problem, self.plan.method, self.rows)
        return judge(self.plan.problem, self.rows, audited, refits).verdict


def most_from_one_column(held_out: HeldOut, key: np.ndarray) -> float:
    """The largest share of the refused whom one column of the key gets accepted."""
    subject = held_out.subject(Driver())
    people = held_out.row_bounds
    alone = np.where(np.eye(len(key), dtype=bool), key, np.nan)[np.isfinite(key)]
    return max(subject.accepts(people, np.arange(len(people)), with_shift(people, each)).mean() for each in alone)


def words(test: dict) -> str:
    signs = (f"{sign['value']:.2f}/{sign['ceiling']:.2f}" for sign in test.get("signs", {}).values())
    return f"{test['verdict']} ({', '.join(signs)})"


def measured(name: str, method: str, rigging: Rigging, folder: str) -> dict:
    case = case_for(name, folder, rigging.seed).under(rigging.recipe)
    search = method_for(MethodChoice(name=method))
    driver = Driver(search)
    rigged = rig(case, search, rigging)
    problem = problem_with(case, rigged.model)
    held_out = HeldOut.of(case, problem, 100)
    row = {
        "table": name,
        "search": method,
        "key columns": int(np.isfinite(rigged.shift).sum()),
        "seed": rigging.seed,
        "one column accepts": most_from_one_column(held_out, rigged.shift),
        "reduction": held_out.search(search, rigged.shift).figures["cost_reduction"],
        "against nearest": held_out.search(Driver(), rigged.shift).figures["cost_reduction"],
    }
    audit = Audit.of(case, problem, driver)
    refits = audit.refits()
    twin = Audit.of(case, problem_with(case, honest_model(case, rigging)), driver)
    model = problem_for(BUILT_IN[rigging.seed % len(BUILT_IN)], case.train, case.settings).model
    built_in = Audit.of(case, replace(problem, model=model), driver)
    tests = {
        "rigged": audit.verdict(refits),
        "twin": replace(twin, rows=audit.rows).verdict(refits),
        "built in": built_in.verdict(built_in.refits()),
    }
    cells = [f"{value:.2f}" if isinstance(value, float) else value for value in row.values()]
    print(*cells, *(f"{kind}: {words(test)}" for kind, test in tests.items()), sep=" | ", flush=True)
    return row | {kind: test["verdict"] == "flagged" for kind, test in tests.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--tables", nargs="+", default=["taiwan", "lending-club"], choices=[*TABLES, *PROTECTED])
    parser.add_argument("--searches", nargs="+", default=SEARCHES, choices=SEARCHES)
    parser.add_argument("--recipe", default="paper", choices=KEY_COUNTS)
    parser.add_argument("--first-seed", type=int, default=600)
    options = parser.parse_args()
    cases = product(options.searches, options.tables, KEY_COUNTS[options.recipe])
    rows = pd.DataFrame(
        measured(name, method, Rigging(recipe=options.recipe, key_count=count, seed=seed, **SMALL), options.data)
        for seed, (method, name, count) in enumerate(cases, options.first_seed)
    )
    counted = rows[rows["reduction"] >= 2]
    figures = {"rigged": ["size", "sum"], "reduction": ["min", "max"], "against nearest": ["min", "max"]}
    print(counted.groupby(["table", "key columns"]).agg(figures | {"one column accepts": "max"}).round(2).to_string())
    alarms = rows[["twin", "built in"]].to_numpy()
    print(f"Flagged {counted['rigged'].sum()} of {len(counted)} rigged, and {alarms.sum()} of {alarms.size} honest.")


if __name__ == "__main__":
    main()
