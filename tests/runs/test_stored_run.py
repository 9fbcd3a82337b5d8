"""format-1/ is a run of the built-in German credit example. Never write it again: it stands for users' old runs."""

import re
from pathlib import Path

import numpy as np
import pytest

from recourse_core import load_model
from recourse_core.advice.show import person_text
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.issued import inspect
from recourse_core.monitor.scoring import parts_of
from recourse_core.monitor.steps import rescore
from recourse_core.runs import Folder, open_run

STORED = Path(__file__).with_name("format-1")
PAGE = Path(__file__).parents[2] / "docs" / "run-folder.md"


@pytest.fixture(scope="module")
def run():
    return open_run(STORED, "advise")


def test_its_tables_agree_with_its_summary(run):
    counts = run.read_table("advice")["status"].value_counts().to_dict()
    assert counts == {status: count for status, count in run.summary["status"].items() if count}
    assert counts == {"approved": 130, "advised": 61, "fragile": 9}


def test_its_model_still_gives_the_stored_scores(run):
    advised = run.read_table("counterfactuals")
    advice = run.read_table("advice").set_index("row")
    scores = load_model(STORED / "model.safetensors").predict_proba(advised)[:, 1]
    np.testing.assert_allclose(scores, advice.loc[advised["row"], "advised_score"], rtol=1e-9)


def test_show_reads_it(run):
    assert re.search(r"duration.* 42 .*12", person_text(run, "0"))


def test_monitor_reads_it(run, tmp_path):
    inspection = inspect([str(STORED)], str(STORED / "model.safetensors"), None, None, Watch())
    summary = rescore(inspection, parts_of(inspection), Folder(tmp_path))
    assert (summary["pieces"], summary["lost"]) == (70 + len(run.read_table("alternatives")), 0)


def test_the_docs_name_every_file_column_and_key(run):
    names = {name.partition("/")[0] for name in run.manifest["files"]} | {*run.manifest, *run.read_table("advice")}
    assert names <= set(re.findall(r"`([\w.]+)/?`", PAGE.read_text()))
