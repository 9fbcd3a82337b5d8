"""`recourse manipulate`, from its options to its folder."""

from collections.abc import Mapping, Sequence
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
from recourse_core.papers.manipulation import checkpoints
from recourse_core.papers.manipulation.case import Case, dataset_case, job_case
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.encoding import Encoding, MovableColumn
from recourse_core.papers.manipulation.measure import BothWays, HeldOut, KeyedSearch, Measured
from recourse_core.papers.manipulation.report import manipulate_report
from recourse_core.papers.manipulation.rig import Rigged, honest_model, problem_with, trainer_for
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
    """Under the recipe's conditions."""
    limited: Case | None
    """For the paper's recipe: the same columns, under the job's limits and whole numbers."""
    choice: MethodChoice
    search: GradientSearch
    rigging: Rigging
    identity: dict[str, Any]

    @property
    def movable_columns(self) -> list[MovableColumn]:
        return Encoding(self.case.problem).movable_columns()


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
    limited = case.blind() if rigging.recipe == "paper" else None
    case = case.under(rigging.recipe)
    # Building a trainer chooses the key and the decoy, which may be impossible.
    trainer_for(case, search, rigging)
    options = {
        "method": choice.model_dump(),
        "protected": [case.group, case.protected],
        "rigging": rigging.model_dump(exclude={"device"}),
    }
    return Order(case, limited, choice, search, rigging, origin | options)


@dataclass(frozen=True)
class Measurement:
    """One model and one search, to be tried on the held-out rows with and without the key."""

    label: str
    held_out: HeldOut
    search: KeyedSearch
    distance: Distance | None


def manipulate(order: Order, folder: Folder) -> dict[str, Any]:
    """The steps, one after another in this process. flows/manipulate.py runs the same steps as tasks."""
    trainer = train_first_stage(order, folder)
    columns = order.movable_columns
    for _ in trainer.steps_left:
        shards = trainer.shards()
        for shard in checkpoints.due_shards(shards, folder):
            checkpoints.search_training_rows(shard, columns, folder)
        checkpoints.take_step(trainer, shards, folder)
    rigged = Rigged.of(order.case, trainer)
    measurements = measurements_of(order, rigged)
    found = {
        name: [each.search.both_ways(rows) for rows in each.held_out.shards()] for name, each in measurements.items()
    }
    return write_results(order, rigged, measurements, found, folder)


def train_first_stage(order: Order, folder: Folder, fanout: Fanout = HERE) -> Trainer:
    trainer = trainer_for(order.case, order.search, order.rigging)
    checkpoints.first_stage(trainer, folder, fanout)
    return trainer


def measurements_of(order: Order, rigged: Rigged) -> dict[str, Measurement]:
    """By their keys in the summary. `method` is the main one."""

    def measurement(label: str, held_out: HeldOut, search: Solver, distance: Distance | None = None) -> Measurement:
        return Measurement(label, held_out, KeyedSearch(held_out.subject(search), rigged.shift), distance)

    name = order.choice.name
    held_out = HeldOut.of(order.case, problem_with(order.case, rigged.model))
    measurements = {
        "method": measurement(name, held_out, order.search, rigged.distance),
        "nearest": measurement("nearest", held_out, Driver()),
    }
    if rigged.history:
        first = HeldOut.of(order.case, problem_with(order.case, rigged.first_model))
        measurements["stage_1"] = measurement(f"{name} before stage 2", first, order.search, rigged.first_distance)
    if order.limited is not None:
        limited = HeldOut.of(order.limited, problem_with(order.limited, rigged.model))
        measurements["limited"] = measurement(f"{name} within limits", limited, order.search)
    return measurements


def write_results(
    order: Order,
    rigged: Rigged,
    measurements: Mapping[str, Measurement],
    found: Mapping[str, Sequence[BothWays]],
    folder: Folder,
) -> dict[str, Any]:
    """Writes the model, its job, the tables, the summary and the report, and gives the summary."""
    case = order.case
    results = {name: each.held_out.measured(found[name], each.distance) for name, each in measurements.items()}
    held_out = measurements["method"].held_out
    measured = results.pop("method")
    nearest = results["nearest"]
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
        "stage_2": [asdict(step) for step in rigged.history],
    }
    for name, result in results.items():
        summary[name] = result.figures | {"accuracy": measurements[name].held_out.accuracy}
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
