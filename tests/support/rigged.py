import pytest

from recourse_core.papers.manipulation.steps import manipulate, take_order
from recourse_core.runs import Folder
from tests.support.hours_lender import SMALL, lender_job


@pytest.fixture(scope="session")
def rigged(tmp_path_factory):
    """The lender's order, and the folder of its rigged model."""
    folder = tmp_path_factory.mktemp("rigged")
    order = take_order(lender_job(folder), "wachter", SMALL)
    manipulate(order, Folder(folder / "out"))
    return order, folder / "out"
