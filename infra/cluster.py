"""Which Dask cluster a flow runs on, and starting a local one. Light to import."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from recourse_core.errors import InputError
from recourse_core.job.actions import Strict
from recourse_flows.infra.children import child, log_file, open_log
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
def starting(cluster: Cluster, preload: str) -> Iterator[Callable[[], Cluster]]:
    """Gives a function that waits for the cluster's scheduler. A local cluster lasts as long as the block.

    Its workers are forked from one process that has imported the module `preload`.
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
    with (
        os.fdopen(reader) as news,
        tempfile.TemporaryDirectory(prefix="recourse-", ignore_cleanup_errors=True) as scratch,
        open_log(_PROCESS) as log,
        child(_PROCESS, scratch, cluster.workers or 0, preload, keep=[writer], environment=ONE_THREAD, log=log),
    ):
        os.close(writer)
        yield wait
