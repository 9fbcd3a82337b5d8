"""The local Dask cluster's process: a scheduler and its workers, on loopback, with keys made for this one run."""

import multiprocessing.forkserver
import os
import shutil
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

from recourse_flows.infra.children import when_parent_leaves
from recourse_flows.infra.settings import DASK, LOOPBACK


def _main(news: int, scratch: Path, workers: int, preload: str) -> None:
    when_parent_leaves(lambda: shutil.rmtree(scratch, ignore_errors=True))
    tempfile.tempdir = str(scratch)  # what a killed process leaves goes with the rest
    # Imports are most of a worker's start. Forking pays for them once, and makes replacing a dead worker instant.
    multiprocessing.forkserver.set_forkserver_preload([preload, "recourse_flows.infra.forkable"])
    multiprocessing.forkserver.ensure_running()

    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    from recourse_flows.infra.cluster import security
    from recourse_flows.infra.keys import make_keys

    import_module(preload)  # the scheduler unpickles tasks, and would otherwise import this while the first one waits
    make_keys(scratch / "keys")
    dask.config.set(DASK | {"distributed.worker.multiprocessing-method": "forkserver"})
    cluster = LocalCluster(
        n_workers=workers or CPU_COUNT,
        threads_per_worker=1,
        host=LOOPBACK,
        protocol="tls://",
        security=security(scratch / "keys"),
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(scratch),
    )
    os.write(news, f"{cluster.scheduler_address}\n".encode())
    threading.Event().wait()


if __name__ == "__main__":
    _main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
