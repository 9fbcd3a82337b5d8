"""Starting real processes for tests, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx
import psutil

Found = TypeVar("Found")
RECOURSE = str(Path(sys.executable).with_name("recourse"))
PATIENCE = 400  # seconds: a limit for a hang, not a measure of speed
FINAL = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


def until(look: Callable[[], Found | None], what: str, every: float = 0.1) -> Found:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return found


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def run(*arguments: object, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    command = [RECOURSE, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | dict(env or {}), capture_output=True, text=True, timeout=PATIENCE)


@contextmanager
def running(
    *command: object, env: Mapping[str, str] | None = None, log: IO[str] | None = None, cwd: Path | None = None
) -> Iterator[subprocess.Popen[str]]:
    """A process in a group of its own, as a shell starts one. Its output goes to `log`, or else to pipes."""
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | dict(env or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=log or subprocess.PIPE,
        stderr=log or subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a CI runner may have it ignored
    )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=45)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def marked_processes(mark: str) -> list[psutil.Process]:
    """The live processes that have inherited `TEST_MARK=mark`, wherever their parents went."""
    everyone = psutil.process_iter(["environ", "status"])
    marked = (each for each in everyone if (each.info["environ"] or {}).get("TEST_MARK") == mark)
    return [each for each in marked if each.info["status"] != psutil.STATUS_ZOMBIE]


@dataclass(frozen=True)
class Prefect:
    url: str
    password: str
    process: subprocess.Popen[str]

    @property
    def environment(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.password}

    def call(self, method: str, path: str, body: Any = None) -> Any:
        user, _, secret = self.password.partition(":")
        response = httpx.request(
            method, f"{self.url}/api{path}", json=body, auth=(user, secret), timeout=90, trust_env=False
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def flow_runs(self, out: object, parameter: str = "out") -> list[dict[str, Any]]:
        """Those that write to `out`, oldest first."""
        runs = self.call("POST", "/flow_runs/filter", {"sort": "EXPECTED_START_TIME_DESC"})
        return [each for each in reversed(runs) if each["parameters"].get(parameter) == str(out)]

    def of_run(self, kind: str, flow_run: Mapping[str, Any]) -> list[dict[str, Any]]:
        """A run's `task_runs`, `logs` or `artifacts`."""
        return self.call("POST", f"/{kind}/filter", {kind: {"flow_run_id": {"any_": [flow_run["id"]]}}})

    def upstream_of(self, flow_run: Mapping[str, Any]) -> dict[str, set[str]]:
        """The edges that the UI draws: for each task's name, the names of those that it depends on."""
        nodes = dict(self.call("GET", f"/flow_runs/{flow_run['id']}/graph-v2")["nodes"])
        return {node["label"]: {nodes[each["id"]]["label"] for each in node["parents"]} for node in nodes.values()}


def announced(process: subprocess.Popen[str], log: Path, home: Path) -> Prefect:
    """The server of a `recourse ui` or `recourse serve`, once that has printed its address."""

    def address() -> str | None:
        assert process.poll() is None, log.read_text()
        return next((line.split()[-1] for line in log.read_text().splitlines() if "UI is at" in line), None)

    return Prefect(until(address, "the Prefect server"), (home / "password").read_text(), process)


@contextmanager
def prefect_ui(home: Path, port: int = 0) -> Iterator[Prefect]:
    log = home / f"ui-{port}.txt"
    with log.open("w") as output, running(RECOURSE, "ui", "--port", port, log=output) as process:
        yield announced(process, log, home)


@dataclass(frozen=True)
class DaskCluster:
    address: str
    keys: Path

    @property
    def environment(self) -> dict[str, str]:
        return {"RECOURSE_SCHEDULER": self.address, "RECOURSE_KEYS": str(self.keys)}


@contextmanager
def dask_cluster(folder: Path) -> Iterator[DaskCluster]:
    [port] = free_ports(1)
    cluster = DaskCluster(f"tls://127.0.0.1:{port}", folder / "keys")
    assert run("cluster", "keys", cluster.keys).returncode == 0
    options: dict[str, Any] = {"env": cluster.environment}
    with (
        (folder / "log.txt").open("a") as log,
        running(RECOURSE, "cluster", "scheduler", "--port", port, log=log, **options),
        running(RECOURSE, "cluster", "worker", cluster.address, "--workers", 2, log=log, **options),
    ):
        until(lambda: (folder / "log.txt").read_text().count("Registered to") == 2, "two Dask workers")
        yield cluster
