"""Servers that tests share, each started when a test first needs it."""

import os
import subprocess
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from recourse_flows.infra.settings import turn_off_analytics
from tests.support.lender import Lender
from tests.support.services import DaskCluster, Prefect, dask_cluster, marked_processes, prefect_ui, run

turn_off_analytics()
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for _name in ("PREFECT_API_URL", "PREFECT_API_KEY", "RECOURSE_SCHEDULER", "RECOURSE_KEYS", "RECOURSE_WEBHOOK"):
    os.environ.pop(_name, None)  # a developer's real servers are no place for tests


# These files take a minute or more. Started last, one would leave the other worker idle.
SLOW_FILES = (
    "test_wheel.py",
    "test_edge_cases.py",
    "test_kinds.py",
    "test_three_hosts.py",
    "test_recovery.py",
    "test_simulation.py",
    "test_sources.py",
    "test_invariants.py",
    "test_serve.py",
    "test_command.py",
    "test_docs.py",
)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    places = {name: place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("home")
    os.environ.update(RECOURSE_HOME=str(folder), PREFECT_HOME=str(folder))
    return folder


@pytest.fixture(scope="session")
def prefect(home: Path) -> Iterator[Prefect]:
    """The server of `recourse ui`, which also sees the runs of commands that start their own."""
    with prefect_ui(home) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[DaskCluster]:
    """Two workers behind TLS, from `recourse cluster`."""
    with dask_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def recourse(cluster: DaskCluster, prefect: Prefect) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs the installed command on the shared server and cluster. With `--workers` it starts a cluster of its own."""
    return lambda *arguments, env=None: run(*arguments, env=prefect.environment | cluster.environment | (env or {}))


@pytest.fixture(scope="session")
def shared_lender(tmp_path_factory: pytest.TempPathFactory) -> Lender:
    return Lender.write(tmp_path_factory.mktemp("lender"))


@pytest.fixture
def lender(shared_lender: Lender) -> Iterator[Lender]:
    yield shared_lender
    shared_lender.release()


@pytest.fixture(scope="session")
def clean(shared_lender, cluster, prefect, tmp_path_factory) -> Path:
    """The lender's run when nothing goes wrong."""
    out = tmp_path_factory.mktemp("clean") / "run"
    done = run(*shared_lender.advise(out), env=prefect.environment | cluster.environment)
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture
def mark() -> Iterator[str]:
    """A value for TEST_MARK, by which a test finds the processes that its command started."""
    yield (value := uuid.uuid4().hex)
    for process in marked_processes(value):
        process.kill()


@pytest.fixture(scope="session")
def rigged(tmp_path_factory):
    """The order for a rigged model, and the folder that it was trained into."""
    from recourse_core.papers.manipulation.steps import manipulate, take_order
    from recourse_core.runs import Folder
    from tests.support.hours_lender import SMALL, lender_job

    folder = tmp_path_factory.mktemp("rigged")
    order = take_order(lender_job(folder), "wachter", SMALL)
    manipulate(order, Folder(folder / "out"))
    return order, folder / "out"
