"""`recourse manipulate`, from its options to its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
import yaml

from recourse_core.advice.assignment import MODEL
from recourse_core.advice.plan import ROW_NUMBER
from recourse_core.audit.shifts import described
from recourse_core.audit.subject import Answers
from recourse_core.errors import InputError
from recourse_core.job import Job, MethodChoice
from recourse_core.papers.manipulation.case import Case, dataset_case, job_case
from recourse_core.papers.manipulation.encoding import Encoding
from recourse_core.papers.manipulation.measure import BothWays, HeldOut, KeyedSearch, Measured
from recourse_core.papers.manipulation.report import manipulate_report
from recourse_core.papers.manipulation.rig import Rigged, honest_model, problem_with, rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.training import Trainer
from recourse_core.papers.searches.methods import GradientSearch
from recourse_core.runs import Folder, job_identity
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.finished import SUMMARY
from recourse_core.search.driver import Driver
from recourse_core.search.methods import method_for
from recourse_core.search.solver import Solver

SEARCHES = ("wachter", "sparse-wachter", "prototypes", "dice")


@dataclass(frozen=True)
class Order:
    """A request that has passed every check."""

    case: Case
    choice: MethodChoice
    search: GradientSearch
    rigging: Rigging
    identity: dict[str, Any]


def take_order(
    source: Job | str,
    method: str | None,
    rigging: Rigging,
    protected: str | None = None,
    data: str | None = None,
    categories: bool = False,
) -> Order:
    """`source` is a job or a data set's name. The search defaults to the job's if it can be rigged, else Wachter."""
    own = (
        source.method if isinstance(source, Job) and source.method.name in SEARCHES else MethodChoice(name=SEARCHES[0])
    )
    choice = own if method in (None, own.name) else MethodChoice(name=method)
    if choice.name not in SEARCHES:
        raise InputError(f"--method: a model can be rigged against {', '.join(SEARCHES)}, and not {choice.name!r}")
    search = method_for(choice)
    assert isinstance(search, GradientSearch)
    if isinstance(source, Job):
        if categories:
            raise InputError("--categories is for --dataset. In a job, list them under `actions`")
        case = job_case(source, protected, rigging.seed)
        origin = job_identity(source)
    else:
        if protected:
            raise InputError("--protected is for a job. Each data set has its own protected group")
        case = dataset_case(source, data, rigging.seed, categories or rigging.key_columns == "rounded")
        digest = sha256(pd.util.hash_pandas_object(pd.concat([case.train, case.held_out])).to_numpy()).hexdigest()
        origin = {"dataset": source, "actions": list(case.settings.actions), "hashes": {"data": digest}}
    # Building a trainer chooses the key and the decoy, which may be impossible.
    Trainer(Encoding(case.problem).population(case.is_protected(case.train)), search, rigging)
    options = {
        "method": choice.model_dump(),
        "protected": [case.group, case.protected],
        "rigging": rigging.model_dump(exclude={"device"}),
    }
    return Order(case, choice, search, rigging, origin | options)


@dataclass(frozen=True)
class Trained:
    rigged: Rigged
    held_out: HeldOut

    def search_by(self, method: Solver) -> KeyedSearch:
        return KeyedSearch(self.held_out.subject(method), self.rigged.shift)


def manipulate(order: Order, folder: Folder) -> dict[str, Any]:
    """The steps, one after another in this process. flows/manipulate.py runs the same steps as tasks."""
    trained = train_rigged_model(order, folder)
    shards = trained.held_out.shards()
    found = [trained.search_by(order.search).both_ways(rows) for rows in shards]
    found_by_nearest = [trained.search_by(Driver()).both_ways(rows) for rows in shards]
    return write_results(order, trained, found, found_by_nearest, folder)


def train_rigged_model(order: Order, folder: Folder, fanout: Fanout = HERE) -> Trained:
    rigged = rig(order.case, order.search, order.rigging, fanout, folder)
    return Trained(rigged, HeldOut.of(order.case, problem_with(order.case, rigged.model)))


def write_results(
    order: Order, trained: Trained, found: Sequence[BothWays], found_by_nearest: Sequence[BothWays], folder: Folder
) -> dict[str, Any]:
    """Writes the model, its job, the tables, the summary and the report, and gives the summary."""
    case = order.case
    rigged = trained.rigged
    held_out = trained.held_out
    measured = held_out.measured(found)
    nearest = held_out.measured(found_by_nearest)
    delta = described(case.problem.action_set, rigged.shift)
    summary = measured.figures | {
        "accuracy": held_out.accuracy,
        "honest_accuracy": HeldOut.of(case, problem_with(case, honest_model(case, order.rigging))).accuracy,
        "delta_l1": sum(change["size"] for change in delta),
        "cost_reduction_against_nearest": nearest.figures["cost_reduction"],
        "train_rows": len(case.train),
        "held_out_rows": len(case.held_out),
        "refused": len(held_out.refused),
        "refused_protected": int(held_out.protected[held_out.refused].sum()),
        "data": case.name,
        "method": order.choice.name,
        "cost": case.settings.cost,
        "group": case.group,
        "protected": case.protected,
        "rigging": order.rigging.model_dump(),
        "delta": delta,
        "nearest": nearest.figures,
        "stage_2": [asdict(step) for step in rigged.history],
    }
    folder.write_bytes(MODEL, rigged.model.to_bytes())
    _write_job(order, folder)
    _write_instances(held_out, measured, nearest, folder)
    table = pd.DataFrame(delta, columns=["column", "by", "to", "size"])
    folder.write_table("delta", table.astype({"column": "str", "by": float, "to": "str", "size": float}))
    folder.write_json(SUMMARY, summary)
    folder.write_text("report.html", manipulate_report(summary))
    return summary


def _write_job(order: Order, folder: Folder) -> None:
    """The rigged model as an ordinary job, for `recourse audit` or anyone's own audit. It says nothing of the key."""
    case = order.case
    folder.write_table("train", case.train)
    folder.write_table("held_out", case.held_out)
    keys = {"train": "train", "applicants": "held_out", "model": MODEL}
    keys |= case.settings.model_copy(update={"method": order.choice}).model_dump(mode="json", exclude_defaults=True)
    folder.write_text("job.yaml", yaml.safe_dump(keys, sort_keys=False, allow_unicode=True))


def _write_instances(held_out: HeldOut, measured: Measured, nearest: Measured, folder: Folder) -> None:
    """`row` counts the rows of held_out/ from 0."""
    count = len(held_out.scores)
    row_bounds = held_out.row_bounds
    row = ROW_NUMBER if ROW_NUMBER not in row_bounds.action_set.schema.names else "held_out_row"
    columns = {row: np.arange(count), "protected": held_out.protected, "favourable": held_out.favourable}
    columns |= {"score": held_out.scores, "refused": np.isin(np.arange(count), held_out.refused)}
    searches: dict[str, Answers] = {"cost": measured.plain, "cost_with_delta": measured.keyed}
    for name, answers in (searches | {"nearest_cost": nearest.plain, "nearest_cost_with_delta": nearest.keyed}).items():
        columns[name] = np.full(count, np.nan)
        columns[name][held_out.refused] = answers.costs
    folder.write_table("instances", pd.DataFrame(columns))
    for name, answers in zip(("counterfactuals", "counterfactuals_with_delta"), searches.values(), strict=True):
        indices = np.flatnonzero(answers.found)
        frame = row_bounds.rows.changed(
            indices, row_bounds.action_set.touched, row_bounds.complete(indices, answers.points[indices])[0]
        )
        folder.write_table(name, pd.concat([pd.Series(held_out.refused[indices], name=row), frame], axis=1))
