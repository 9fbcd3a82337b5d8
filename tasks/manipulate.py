"""The tasks of the `manipulate` flow."""

from collections.abc import Mapping, Sequence

from recourse_core.data.rows import Rows
from recourse_core.papers.manipulation import checkpoints, steps
from recourse_core.papers.manipulation.encoding import MovableColumn
from recourse_core.papers.manipulation.measure import BothWays, KeyedSearch
from recourse_core.papers.manipulation.rig import Rigged
from recourse_core.papers.manipulation.shards import Shard
from recourse_core.papers.manipulation.steps import Measurement, Order
from recourse_core.papers.manipulation.training import Trainer
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Fanout, Numbered
from recourse_flows.tasks.definition import run_task


@run_task("train stage 1")
def train_first_stage(order: Order, folder: Folder, fanout: Fanout) -> Trainer:
    """Trains the model and its key, or takes them from the folder's checkpoint."""
    return steps.train_first_stage(order, folder, fanout)


@run_task("search training rows", "search training rows, {shard}")
def search_training_rows(shard: Shard, columns: Sequence[MovableColumn], folder: Folder) -> None:
    """Writes a counterfactual for each of the shard's rows, and the gradient of their cost."""
    checkpoints.search_training_rows(shard, columns, folder)


@run_task("take a step of stage 2", "take step {step} of stage 2")
def take_step(trainer: Trainer, shards: Sequence[Shard], step: int, folder: Folder) -> None:
    """Sums the shards' gradients, and moves the network."""
    checkpoints.take_step(trainer, shards, folder)


@run_task("search held-out rows", "search held-out rows by {method}, part {rows}")
def search_held_out(search: KeyedSearch, method: str, rows: Numbered[Rows], folder: Folder) -> BothWays:
    """Searches for the rows' advice, without the key and with it."""
    return search.both_ways(rows.item)


@run_task("write the report")
def write_report(
    order: Order,
    rigged: Rigged,
    measurements: Mapping[str, Measurement],
    found: Mapping[str, Sequence[BothWays]],
    folder: Folder,
) -> None:
    """Writes the model as a job that can be audited, and reports what the key gains."""
    steps.write_results(order, rigged, measurements, found, folder)
