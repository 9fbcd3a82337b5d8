"""The tasks of the `manipulate` flow."""

from collections.abc import Sequence

from recourse_core.data.rows import Rows
from recourse_core.papers.manipulation import steps
from recourse_core.papers.manipulation.measure import BothWays, KeyedSearch
from recourse_core.papers.manipulation.steps import Order, Trained
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Fanout, Numbered
from recourse_flows.tasks.definition import run_task


@run_task("train the rigged model")
def train_rigged_model(order: Order, folder: Folder, fanout: Fanout) -> Trained:
    """Trains the model and its key, from the folder's checkpoint if there is one."""
    return steps.train_rigged_model(order, folder, fanout)


@run_task("search held-out rows", "search held-out rows by {method}, part {rows}")
def search_held_out(search: KeyedSearch, method: str, rows: Numbered[Rows], folder: Folder) -> BothWays:
    """Searches for the rows' advice, without the key and with it."""
    return search.both_ways(rows.item)


@run_task("write the report")
def write_report(
    order: Order, trained: Trained, found: Sequence[BothWays], found_by_nearest: Sequence[BothWays], folder: Folder
) -> None:
    """Writes the model as a job that can be audited, and reports what the key gains."""
    steps.write_results(order, trained, found, found_by_nearest, folder)
