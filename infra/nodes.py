"""The lasting processes of a cluster of machines. None of them can be started without TLS."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from recourse_flows.infra.cluster import check_keys, security
from recourse_flows.infra.server import web_server
from recourse_flows.infra.settings import DASK, LOOPBACK, ONE_THREAD, home


def run_server(keys: Path, host: str, port: int, database: str | None) -> None:
    """Prefect's API and UI, over HTTPS and behind the password. `database` is `user@host:port/name` on PostgreSQL."""
    check_keys(keys, "password", "database-password")
    os.umask(0o077)
    url = f"sqlite+aiosqlite:///{home() / 'prefect.db'}"
    if database:
        user, _, place = database.partition("@")
        url = f"postgresql+asyncpg://{user}:{(keys / 'database-password').read_text().strip()}@{place}"
    os.environ.update(
        PREFECT_HOME=str(home()),
        PREFECT_SERVER_API_AUTH_STRING=(keys / "password").read_text().strip(),
        PREFECT_SERVER_DATABASE_CONNECTION_URL=url,
        # The UI is served from the API's own origin, which needs no leave.
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=f"https://{LOOPBACK}:{port}",
    )
    web_server(True, host=host, port=port, ssl_certfile=keys / "cert.pem", ssl_keyfile=keys / "key.pem").run()


def run_scheduler(keys: Path, host: str, port: int) -> None:
    check_keys(keys)
    from distributed import Scheduler

    web: dict[str, Any] = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    _run(lambda: [Scheduler(host=host, port=port, protocol="tls", security=security(keys), **web)])


def run_workers(keys: Path, scheduler: str, workers: int | None) -> None:
    """Each listens on the interface that reaches the scheduler, and is restarted if it dies."""
    check_keys(keys)
    os.environ.update(ONE_THREAD)
    from dask.system import CPU_COUNT
    from distributed import Nanny
    from distributed.system import MEMORY_LIMIT

    count = workers or CPU_COUNT
    options: dict[str, Any] = {"nthreads": 1, "memory_limit": MEMORY_LIMIT // count, "death_timeout": 300}
    _run(
        lambda: [
            Nanny(scheduler, security=security(keys), dashboard_address=f"{LOOPBACK}:0", **options)
            for _ in range(count)
        ]
    )


def _run(make: Callable[[], list[Any]]) -> None:
    import dask

    async def serve() -> None:
        task = asyncio.current_task()
        nodes = make()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            await asyncio.gather(*nodes)
            await asyncio.gather(*(node.finished() for node in nodes))
        finally:
            await asyncio.gather(*(node.close() for node in nodes))

    dask.config.set(DASK)
    with suppress(asyncio.CancelledError):
        asyncio.run(serve())
