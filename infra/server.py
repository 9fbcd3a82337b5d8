"""The Prefect server's process."""

import asyncio
import fcntl
import gc
import os
import socket
import sys
import threading
import time
from contextlib import nullcontext
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from recourse_flows.infra.children import end_session, when_parent_leaves
from recourse_flows.infra.settings import home, turn_off_analytics

if TYPE_CHECKING:
    import uvicorn

_UNFINISHED = "unfinished"
_upgrading = threading.Lock()


def web_server(with_ui: bool, **options: Any) -> "uvicorn.Server":
    """Prefect's API, configured by its environment variables. `options` are uvicorn's."""
    turn_off_analytics()
    os.environ.update(PREFECT_UI_API_URL="/api", PREFECT_UI_STATIC_DIRECTORY=str(home() / "ui"))
    import uvicorn
    from prefect.server.api.server import create_app

    from recourse_flows.infra.busy_database import RepeatWhenBusy

    app = RepeatWhenBusy(create_app(ephemeral=not with_ui))
    settings = uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=2, **options)
    return uvicorn.Server(settings)


def _migrate() -> None:
    """Brings the history's database up to this Prefect, once, and one process at a time.

    Bad input ends a command, and so this process, within seconds, and a migration that is cut short can spoil the file.
    """
    with (home() / "prefect.version").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        last = stamp.read().split()[-1:]
        if last == [version("prefect")]:
            return
        is_new = last == [_UNFINISHED] or not (home() / "prefect.db").exists()
        if is_new:
            print(_UNFINISHED, file=stamp, flush=True)
            for ending in ("", "-wal", "-shm"):
                (home() / f"prefect.db{ending}").unlink(missing_ok=True)
        from prefect.server.database import provide_database_interface

        with nullcontext() if is_new else _upgrading:
            asyncio.run(provide_database_interface().create_db())
        print(version("prefect"), file=stamp)


def _main(listener: int, with_ui: int) -> None:
    server = None

    def stop() -> None:
        _upgrading.acquire()
        if server and server.started:
            server.should_exit = True  # lets it store the events that it holds
            time.sleep(10)

    when_parent_leaves(stop)
    os.umask(0o077)
    gc.disable()  # start-up only makes objects that stay
    server = web_server(bool(with_ui))
    _migrate()
    gc.freeze()
    gc.enable()
    server.run([socket.socket(fileno=listener)])
    end_session()


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
