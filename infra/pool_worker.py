"""The process that takes runs from the work pool, and starts a process for each."""

import asyncio
import os
import sys
import time
from contextlib import suppress

import psutil

from recourse_flows.infra.children import when_parent_leaves

# A stopped run waits up to ten seconds for its tasks' states, and then records its own.
_RECORDING_SECONDS = 20


def _stop_runs() -> None:
    """Runs have sessions of their own. SIGTERM lets each record its state; what is left after that is killed."""
    started = psutil.Process().children(recursive=True)
    for run in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            run.terminate()
    deadline = time.monotonic() + _RECORDING_SECONDS
    while any(map(psutil.Process.is_running, started)) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in {*started, *psutil.Process().children(recursive=True)}:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _main(pool: str, limit: int) -> None:
    when_parent_leaves(_stop_runs)
    # Prefect's own ten seconds would be most of the wait for a small run that was asked for in the UI.
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "2")
    from prefect.workers.process import ProcessWorker

    asyncio.run(ProcessWorker(work_pool_name=pool, limit=limit).start())


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
