"""The tasks of the `notices` flow."""

from recourse_core.notices import steps
from recourse_core.notices.mailing import Batch, Mailing
from recourse_core.runs import Folder
from recourse_flows.tasks.definition import run_task


@run_task("read the recipients")
def copy_recipients(mailing: Mailing, folder: Folder) -> None:
    """Puts names and addresses where the workers can read them."""
    steps.copy_recipients(mailing, folder)


@run_task("write notices", "write notices to {batch}")
def write_notices(mailing: Mailing, batch: Batch, folder: Folder) -> None:
    """Writes the batch's part of the CSV, and its documents."""
    steps.write_notices(mailing, batch, folder)


@run_task("join the notices")
def join_notices(mailing: Mailing, folder: Folder) -> None:
    """Joins the batches into notices.csv, and writes the summary."""
    steps.join_notices(mailing, folder)
