"""What happens when `monitor` finds the promise broken."""

import os

from prefect import flow, get_run_logger

from recourse_flows.tasks.webhook import WEBHOOK, notify


@flow(flow_run_name="promise broken")
def alert(finding: str, report: str) -> None:
    """Logs the finding, and posts it to the worker's $RECOURSE_WEBHOOK if that is set.

    Args:
        finding: The monitor's sentence.
        report: Where its report is.
    """
    get_run_logger().error("%s Report: %s", finding, report)
    if os.environ.get(WEBHOOK):
        notify({"text": f"{finding} Report: {report}", "finding": finding, "report": report})
    else:
        get_run_logger().warning("Nobody was notified, since the worker has no $%s.", WEBHOOK)
