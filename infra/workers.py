"""The local Dask cluster: a scheduler and its workers, on loopback, with keys made for this one run.

One process without threads has done the imports, and forks the others. Dask's own `LocalCluster` would import
everything again for the scheduler and for the workers.
"""

import asyncio
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NoReturn

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Scheduler, Worker
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from recourse_flows.infra.children import end_session
from recourse_flows.infra.cluster import security
from recourse_flows.infra.imports import import_for_good
from recourse_flows.infra.keys import make_keys
from recourse_flows.infra.settings import DASK, LOOPBACK

_CHECK_SECONDS = 0.25
# The share of the machine's memory at which Dask's own supervisor ends workers.
_MOST_MEMORY = 0.95
_COMMANDS_PIPE = 0
_FORK = multiprocessing.get_context("fork")


def supervise(news: int, scratch: Path, workers: int) -> NoReturn:
    """Writes the scheduler's address to `news`, and replaces workers that die until the command closes its pipe."""
    try:
        _keep_running(news, scratch, workers or CPU_COUNT)
    except Exception:  # ending the session would come before Python's own report
        traceback.print_exc()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        end_session()


def _keep_running(news: int, scratch: Path, count: int) -> None:
    tempfile.tempdir = str(scratch)  # what a killed process leaves goes with the rest
    threadpool_limits(1)
    make_keys(scratch / "keys")
    dask.config.set(DASK)
    options: dict[str, Any] = {
        "host": LOOPBACK,
        "protocol": "tls",
        "security": security(scratch / "keys"),
        "dashboard": False,
        "dashboard_address": f"{LOOPBACK}:0",
    }
    reader, writer = _FORK.Pipe(duplex=False)
    scheduler = _start("scheduler", partial(Scheduler, port=0, **options), writer.send)
    writer.close()
    address = reader.recv()
    os.write(news, f"{address}\n".encode())
    # A worker holds no results that it could spill to disk, so its own watch on memory would only pause it.
    worker = partial(Worker, address, nthreads=1, memory_limit=0, local_directory=str(scratch), **options)
    workers: list[BaseProcess] = []
    while True:
        workers = [each for each in workers if each.is_alive()]
        workers += [_start("worker", worker) for _ in range(count - len(workers))]
        if wait([_COMMANDS_PIPE, scheduler.sentinel], _CHECK_SECONDS):
            return
        _free_memory(workers)


def _start(name: str, make: Callable[[], Any], announce: Callable[[str], object] | None = None) -> BaseProcess:
    async def serve() -> None:
        async with make() as node:
            if announce:
                announce(node.address)
            await node.finished()

    process = _FORK.Process(target=lambda: asyncio.run(serve()), name=name, daemon=True)
    process.start()
    return process


def _free_memory(workers: list[BaseProcess]) -> None:
    """Kills the largest worker if they are about to fill the machine. Its task then runs again, or fails by name."""
    with suppress(psutil.NoSuchProcess):
        sizes = {each: psutil.Process(each.pid).memory_info().rss for each in workers}
        if sum(sizes.values()) > _MOST_MEMORY * MEMORY_LIMIT:
            largest = max(sizes, key=sizes.__getitem__)
            print(f"{time.ctime()}: out of memory, so killing a worker of {sizes[largest]:,} bytes", flush=True)
            largest.kill()


if __name__ == "__main__":
    import_for_good(sys.argv[4:])
    supervise(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
