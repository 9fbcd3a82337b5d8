"""Which Dask cluster a flow runs on, and starting a local one. Light to import."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from recourse_core.errors import InputError
from recourse_core.job.actions import Strict
from recourse_flows.infra.children import child, forked, log_file, open_log
from recourse_flows.infra.imports import import_for_good
from recourse_flows.infra.settings import ONE_THREAD

if TYPE_CHECKING:
    from distributed import Security

_PROCESS = "recourse_flows.infra.workers"


class Cluster(Strict):
    """Where the tasks run. With nothing given: on $RECOURSE_SCHEDULER, or else on a local cluster."""

    workers: int | None = Field(None, ge=1)
    """Processes of a local cluster. Default: one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as `tls://scheduler:8786`."""
    key_folder: str | None = None
    """The folder that `recourse cluster keys` made for that scheduler. Default: $RECOURSE_KEYS."""

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("`workers` sizes a local cluster, and does not go with `scheduler`")
        return self


def security(keys: str | Path) -> "Security":
    """Mutual TLS, with the one certificate for every role."""
    from distributed import Security

    files = {kind: str(Path(keys) / f"{kind}.pem") for kind in ("ca", "cert", "key")}
    roles = {
        f"tls_{role}_{kind}": files[kind] for role in ("client", "scheduler", "worker") for kind in ("cert", "key")
    }
    return Security(require_encryption=True, tls_ca_file=files["ca"], **roles)


def check_keys(keys: str | Path, *others: str) -> None:
    for name in ("ca.pem", "cert.pem", "key.pem", *others):
        if not os.access(Path(keys) / name, os.R_OK):
            raise InputError(f"cannot read {Path(keys) / name}, one of the files that `recourse cluster keys` makes")


@contextmanager
def starting(cluster: Cluster, preload: Sequence[str], may_fork: bool = False) -> Iterator[Callable[[], Cluster]]:
    """Gives a function that waits for the cluster's scheduler. A local cluster lasts as long as the block.

    Its processes are forked from one that has imported the modules `preload`. With `may_fork` that is this process,
    which must then have no other threads, and the imports are paid for only once.
    """
    if scheduler := cluster.scheduler or (None if cluster.workers else os.environ.get("RECOURSE_SCHEDULER")):
        keys = (cluster.key_folder or os.environ.get("RECOURSE_KEYS")) if scheduler.startswith("tls://") else None
        if keys:
            check_keys(keys)
        elif cluster.key_folder:
            raise InputError(f"keys are given, so the scheduler's address should start with tls://, unlike {scheduler}")
        yield lambda: Cluster(scheduler=scheduler, key_folder=keys)
        return

    def wait() -> Cluster:
        if not (address := news.readline().strip()):
            raise OSError(f"the Dask cluster did not start; see {log_file(_PROCESS)}")
        return Cluster(scheduler=address, key_folder=f"{scratch}/keys")

    reader, writer = os.pipe()
    count = cluster.workers or 0
    with (
        os.fdopen(reader) as news,
        tempfile.TemporaryDirectory(prefix="recourse-", ignore_cleanup_errors=True) as scratch,
        open_log(_PROCESS) as log,
        ExitStack() as stack,
    ):
        if may_fork:
            with _environment(ONE_THREAD):
                import_for_good(preload)
                supervise = import_module(_PROCESS).supervise
                stack.enter_context(forked(partial(supervise, writer, Path(scratch), count), log))
        else:
            process = child(_PROCESS, scratch, count, *preload, keep=[writer], environment=ONE_THREAD, log=log)
            stack.enter_context(process)
        os.close(writer)
        yield wait


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
