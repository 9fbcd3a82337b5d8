"""A Prefect server for one command: on loopback, behind a password, with its history in the home folder.

Prefect's temporary server will not do. Every Dask worker would start one of its own, it stops before task states are
recorded, and it has no password.
"""

import fcntl
import os
import secrets
import socket
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from recourse_core.errors import InputError
from recourse_flows.infra.children import child, log_file, open_log
from recourse_flows.infra.settings import LOOPBACK, home

_PROCESS = "recourse_flows.infra.server"
# A limit for a hang. A first start migrates the database, which is slow on a busy machine.
_START_SECONDS = 300
# Blocks and automations are of no use to one command's server, and would be a fifth of its start.
_ONLY_WITH_UI = (
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED",
)


@dataclass(frozen=True)
class LocalServer:
    url: str
    process: subprocess.Popen

    def wait_until_ready(self) -> None:
        # The socket already listens, so this one request waits in its queue.
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"{self.url}/api/health", timeout=_START_SECONDS).close()
        except OSError as error:
            raise OSError(f"the Prefect server did not start; see {log_file(_PROCESS)}") from error

    def watch(self, seconds: float | None = None) -> None:
        """Waits that long, or for ever, and raises if the server stops."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
            raise OSError(f"the Prefect server stopped; see {log_file(_PROCESS)}")

    @property
    def directions(self) -> str:
        return f"The Prefect UI is at {self.url}\nIts password is the line in {password_file()}"


def password_file() -> Path:
    return home() / "password"


def new_password() -> str:
    return f"recourse:{secrets.token_urlsafe(24)}"


def _password() -> str:
    with os.fdopen(os.open(password_file(), os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (password := file.read().strip()):
            file.write(password := new_password())
        return password


@contextmanager
def local_server(port: int = 0, with_ui: bool = False) -> Iterator[LocalServer]:
    """Starts the server without waiting for it, and points this process at it. Call it before importing Prefect.

    `with_ui` also runs the services that only a lasting server needs, such as the one that schedules runs.
    """
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
    url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    password = _password()
    os.environ.pop("PREFECT_API_KEY", None)  # another server's secret
    os.environ.update(
        PREFECT_HOME=str(home()),
        PREFECT_API_URL=f"{url}/api",
        PREFECT_API_AUTH_STRING=password,
        PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED="false",
        no_proxy=",".join(filter(None, [LOOPBACK, os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])),
    )
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        # The server's console is server.log, which must not fall silent with the command's own console.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home() / 'prefect.db'}",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    }
    settings |= dict.fromkeys(_ONLY_WITH_UI, str(with_ui))
    with (
        open_log(_PROCESS) as log,
        child(_PROCESS, int(with_ui), keep=[listener.fileno()], environment=settings, log=log) as process,
    ):
        listener.close()
        yield LocalServer(url, process)
