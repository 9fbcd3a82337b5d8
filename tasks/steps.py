"""The Prefect task that every flow fans out: one named call into the core, on a Dask worker."""

from collections.abc import Callable
from typing import Any

from distributed import get_worker
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from recourse_core.runs import Folder
from recourse_flows.tasks.privacy import private_errors


# The run's folder is the cache. Prefect's own would keep pickles of results outside it.
@task(task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def step(name: str, folder: Folder, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    get_run_logger().info("Running on %s", get_worker().address)
    with private_errors(folder, name):
        return function(*arguments)
