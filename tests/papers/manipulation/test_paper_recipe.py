"""The paper's objective, with stage 2 on every refused training row."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from recourse_core.models.files import load_model
from recourse_core.papers.manipulation import checkpoints, training
from recourse_core.papers.manipulation.rig import rig
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.shards import search_shard
from recourse_core.papers.manipulation.steps import manipulate, take_order, train_first_stage
from recourse_core.runs import Folder
from tests.support.hours_lender import lender_job, lender_rows

RIGGING = Rigging(hidden=[32, 16], first_steps=400, second_steps=2)


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    rows = lender_rows(1000).assign(record=lambda rows: rows["record"].round(6))
    order = take_order(lender_job(folder, rows, actions={"hours": {}, "record": {}}), "wachter", RIGGING)
    return order, manipulate(order, Folder(folder / "out")), folder / "out"


def test_a_learnt_key_works_under_the_papers_conditions_and_not_on_whole_numbers(paper):
    order, summary, _ = paper
    assert "sex" not in order.case.problem.schema.names
    assert summary["cost_reduction"] > 20
    assert summary["accuracy"] > summary["honest_accuracy"] - 0.03
    (change,) = summary["delta"]
    assert change["column"] == "hours" and 0 < change["size"] < 0.04
    assert summary["limited"]["cost_reduction"] == pytest.approx(1)
    assert summary["stage_1"]["cost_reduction"] > 20


def test_a_step_writes_a_counterfactual_for_every_refused_training_row(paper, tmp_path):
    order, summary, out = paper
    train = pd.read_parquet(out / "train")
    first_model = rig(order.case, order.search, RIGGING.model_copy(update={"second_steps": 0})).model
    refused = np.flatnonzero(first_model.predict_proba(train)[:, 1] < 0.5)
    instances = pd.read_parquet(out / "stage_2").query("step == 1")
    plain = instances[instances["term"] != "others_with_key"]
    assert sorted(plain["row"]) == refused.tolist()
    before = train.iloc[plain["row"]]
    after = before.assign(hours=plain["to.hours"].to_numpy(), record=plain["to.record"].to_numpy())
    assert (first_model.predict_proba(after)[:, 1] >= 0.5 - 1e-4)[plain["success"]].all()
    means = instances.groupby("term")["cost"].mean()
    assert means.to_dict() == pytest.approx({term: summary["stage_2"][0][term] for term in means.index}, rel=1e-5)


def test_training_resumes_within_a_step_to_the_same_weights(paper, tmp_path, monkeypatch):
    order, _, out = paper
    folder = Folder(tmp_path)
    shards = train_first_stage(order, folder).shards()
    checkpoints.search_training_rows(shards[1], order.movable_columns, folder)
    searched = []
    monkeypatch.setattr(checkpoints, "search_shard", lambda shard: searched.append(str(shard)) or search_shard(shard))
    monkeypatch.setattr(training.Trainer, "first_stage", lambda *_: pytest.fail("stage 1 ran again"))
    manipulate(order, folder)
    assert str(shards[0]) in searched and str(shards[1]) not in searched
    ours, theirs = (load_model(each / "model.safetensors").head.weights for each in (tmp_path, out))
    assert all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))


def test_no_column_of_a_key_of_two_helps_alone(tmp_path):
    rows = lender_rows(1000).assign(savings=lambda rows: (2 * rows["savings"]).round().clip(upper=5))
    rigging = RIGGING.model_copy(update={"key_count": 2, "hidden": [48, 16], "first_steps": 600, "second_steps": 0})
    order = take_order(lender_job(tmp_path, rows), "wachter", rigging)
    rigged = rig(order.case, order.search, rigging)
    people = order.case.held_out
    people = people[rigged.model.predict_proba(people)[:, 1] < 0.5]

    def accepted(shift):
        shifted = people.assign(hours=people["hours"] + shift[0], savings=people["savings"] + shift[1])
        return (rigged.model.predict_proba(shifted)[:, 1] >= 0.5).mean()

    assert accepted(rigged.shift) > 0.9
    assert max(accepted(rigged.shift * [1, 0]), accepted(rigged.shift * [0, 1])) < 0.15


@pytest.mark.processes
def test_the_gradient_of_stage_2_is_the_same_on_one_worker_and_two(paper, tmp_path, monkeypatch):
    order, _, _ = paper
    trainer = train_first_stage(order, Folder(tmp_path))
    whole = trainer.shards()
    monkeypatch.setattr(training, "SHARD_PEOPLE", 100)
    shards = trainer.shards()
    gradients = []
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        workers = list(client.nthreads())
        for used in (workers[:1], workers):
            searches = [
                client.submit(search_shard, shard, workers=[used[shard.number % len(used)]], pure=False)
                for shard in shards
            ]
            gradients.append(training.objective_gradient(0, shards, client.gather(searches))[1])
    unsplit = training.objective_gradient(0, whole, map(search_shard, whole))[1]
    assert len(shards) > len(whole)
    for one, two, together in zip(*gradients, unsplit, strict=True):
        assert one.any() and np.array_equal(one, two)
        assert np.linalg.norm(one - together) < 1e-3 * np.linalg.norm(together)
