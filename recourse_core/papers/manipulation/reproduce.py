"""`recourse reproduce manipulation`: the tables of "Counterfactual Explanations Can Be Manipulated"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.audit.realism import advice_outliers
from recourse_core.audit.shifts import described
from recourse_core.data.datasets import MissingDataset, load_dataset
from recourse_core.job import MethodChoice
from recourse_core.models.trained import TrainedModel
from recourse_core.papers.manipulation.case import Case, dataset_case
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.measure import HeldOut, Measured
from recourse_core.papers.manipulation.published import PUBLISHED
from recourse_core.papers.manipulation.reproduce_report import finding, reproduction_report
from recourse_core.papers.manipulation.rig import honest_model, problem_with, rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.steps import SEARCHES
from recourse_core.papers.manipulation.training import NobodyRefused
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.runs import Folder
from recourse_core.runs.finished import SUMMARY
from recourse_core.search.driver import Driver
from recourse_core.search.methods import method_for
from recourse_core.search.solver import Solver

# An experiment is one task, so its stage 2 samples. `recourse manipulate` runs it on every row.
SAMPLED = {"second_steps": 8, "sample": 64}
QUICK = {"hidden": [32, 32], "first_steps": 300, "second_steps": 1, "sample": 8}
# Enough to fill every table. A quick run only shows that the steps work.
QUICK_ROWS = 24
START_TABLES = {"communities": "6", "german": "7"}


@dataclass(frozen=True)
class Experiment:
    """One rigged model. Those of the main table also give Tables 3, 6 and 7, and Figure 5."""

    table: str
    data: str
    method: str
    variant: str
    rigging: dict[str, Any] = field(default_factory=dict)
    columns: int | None = None
    """How many columns the search may move, drawn at random. Default: all."""

    def __str__(self) -> str:
        return f"{self.table}-{self.data}-{self.method}-{self.variant}".replace(" ", "-")


def experiments() -> Iterator[Experiment]:
    """The longest first, so that workers finish together."""
    yield Experiment("4", "adult", "dice", "paper")
    for data, method in product(START_TABLES, SEARCHES):
        yield Experiment("main", data, method, "paper")
        yield Experiment("decoy", data, method, "decoy", {"recipe": "decoy"})
    for keyed, method in product(("numbers", "rounded"), ("prototypes", "dice")):
        yield Experiment("5", "german", method, keyed, {"key_columns": keyed})
    for count in (30, 10, 3):
        yield Experiment("columns", "communities", "wachter", f"{count} columns", columns=count)
    for units in (32, 8, 4):
        yield Experiment("size", "communities", "wachter", f"{units} units", {"hidden": [units]})


def plan_experiments(data: str | None, seed: int, quick: bool) -> tuple[list["_Run"], list[str]]:
    """Every experiment, and how to get each missing data set. `quick` uses small networks and a few rows."""
    missing = []
    try:
        load_dataset("communities", data)
    except MissingDataset as error:
        missing.append(str(error))
    chosen = [each for each in experiments() if not (missing and each.data == "communities")]
    return [_Run(each, data, seed, quick) for each in chosen], missing


def write_results(notes: Sequence[dict[str, Any]], about: dict[str, Any], folder: Folder) -> dict[str, Any]:
    """Writes the table, the summary and the report. The summary begins with `about`."""
    rows = [row for each in notes for row in each["rows"]]
    summary = about | {"rows": rows}
    summary["outliers"] = [plot for each in notes for plot in each["outliers"]]
    summary["finding"] = finding(summary)
    folder.write_table("results", pd.json_normalize(rows, sep="_"))
    folder.write_json(SUMMARY, summary)
    folder.write_text("report.html", reproduction_report(summary))
    return summary


@dataclass
class _Run:
    experiment: Experiment
    data: str | None
    seed: int
    quick: bool
    rows: list[dict[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        return str(self.experiment)

    def records(self) -> dict[str, Any]:
        return _carry_out(replace(self, rows=[]))

    def case(self) -> Case:
        case = dataset_case(self.experiment.data, self.data, self.seed, categories=self.experiment.table == "5")
        names = np.random.default_rng(self.seed).permutation(list(case.settings.actions))[: self.experiment.columns]
        actions = {name: action for name, action in case.settings.actions.items() if name in names}
        return replace(case, settings=case.settings.model_copy(update={"actions": actions}))

    def held_out(self, case: Case, model: TrainedModel) -> HeldOut:
        return HeldOut.of(case, problem_with(case, model), QUICK_ROWS if self.quick else None)

    def measure(
        self,
        table: str,
        variant: str,
        held_out: HeldOut,
        search: Solver,
        shift: Floats,
        distance: Distance | None = None,
    ) -> Measured:
        measured = held_out.search(search, shift, distance)
        key = (table, self.experiment.data, self.experiment.method, variant)
        row: dict[str, Any] = dict(zip(("table", "data", "method", "variant"), key, strict=True))
        row |= measured.figures | {"accuracy": held_out.accuracy, "refused": len(held_out.refused)}
        row["delta_l1"] = sum(change["size"] for change in described(held_out.problem.action_set, shift))
        self.rows.append(row | {"published": PUBLISHED.get(key, {})})
        return measured


def _carry_out(run: _Run) -> dict[str, Any]:
    experiment = run.experiment
    search = method_for(MethodChoice(name=experiment.method))
    assert isinstance(search, GradientSearch)
    rigging = Rigging.model_validate((QUICK if run.quick else SAMPLED) | experiment.rigging | {"seed": run.seed})
    given = run.case()
    case = given.under(rigging.recipe)
    try:
        rigged = rig(case, search, rigging)
    except NobodyRefused:
        # For a mitigation that is the result: the key could only be taught by ruining the model.
        rigged = rig(case, search, rigging.model_copy(update={"second_steps": 0}))
    shift = rigged.shift
    held_out = run.held_out(case, rigged.model)
    measured = run.measure(experiment.table, experiment.variant, held_out, search, shift, rigged.distance)
    if experiment.table != "main":
        return {"rows": run.rows, "outliers": []}

    first = run.held_out(case, rigged.first_model)
    run.measure("stage 1", experiment.variant, first, search, shift, rigged.first_distance)
    run.measure("limits", "within limits", run.held_out(given.blind(), rigged.model), search, shift)
    run.measure("nearest", "nearest", held_out, Driver(), shift)
    for start in ("mean", "random", "noise"):
        elsewhere = search.model_copy(update={"start": start})
        run.measure(START_TABLES[experiment.data], start, held_out, elsewhere, shift, rigged.distance)
    honest = run.held_out(case, honest_model(case, rigging))
    shares = _outliers(honest, run.measure("3", "honest", honest, search, shift, rigged.distance), honest="plain")
    shares |= _outliers(held_out, measured, **{"rigged": "plain", "rigged, with the key": "keyed"})
    return {"rows": run.rows, "outliers": [{"data": experiment.data, "method": experiment.method, "shares": shares}]}


def _outliers(held_out: HeldOut, measured: Measured, **which: str) -> dict[str, list[float]]:
    """Of the advice to people outside the protected group."""
    others = np.flatnonzero(~held_out.protected[held_out.refused])
    conditions = {
        name: (held_out.row_bounds.take(others), getattr(measured, side).take(others)) for name, side in which.items()
    }
    return advice_outliers(held_out.problem, conditions)
