import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.ops.lender import Lender
from tests.ops.services import marked_processes, run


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
