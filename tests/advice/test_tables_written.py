"""The stages of the advise flow, in process: whatever the shards hold, each table reads back whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recourse_core import InputError, load_model
from recourse_core.advice.assembly import assemble
from recourse_core.advice.assignment import assign
from recourse_core.advice.by_path import advise_table
from recourse_core.advice.intake import split_applicants, take_in
from recourse_core.advice.shards import advise_shard, has_shard
from recourse_core.advice.steps import fit_adviser
from recourse_core.errors import RunError
from recourse_core.job import Job
from recourse_core.job.csv import Csv
from recourse_core.runs import Folder, claim, is_delivered

TABLES = ["advice", "alternative_counterfactuals", "alternatives", "applicants", "counterfactuals"]


def people(rows, seed):
    draw = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": draw.integers(20, 80, rows).astype("int32"),
            "savings": draw.uniform(0, 60, rows).astype("float32"),
            "children": pd.array([None if row % 45 == 44 else row % 3 for row in range(rows)], "Int8"),
            "housing": pd.Categorical(draw.choice(["rent", "own"], rows), ["rent", "own", "boat"]),
            "insured": draw.random(rows) < 0.5,
        }
    )


@pytest.fixture
def job(tmp_path):
    train = people(300, 0)
    noise = np.random.default_rng(2).normal(0, 8, len(train))
    train.assign(repaid=train["income"] + train["savings"] + noise > 80).to_parquet(tmp_path / "train.parquet")
    applicants = people(60, 1).assign(id=[f"{row:03d}" for row in range(60)])
    applicants.loc[:19, ["income", "savings"]] = 79, 59  # nobody in the first shard is refused
    applicants.to_parquet(tmp_path / "applicants.parquet")
    return Job(
        train=f"{tmp_path}/train.parquet",
        applicants=f"{tmp_path}/applicants.parquet",
        id="id",
        target="repaid",
        favourable=True,
        actions={"income": {"direction": "up"}, "savings": {"direction": "up"}},
        alternatives=2,
        invalidation=0.25,
        refits=3,
    )


def started(job, out, shard_rows=20):
    intake = take_in(job, shard_rows)
    folder = Folder(out)
    assignment = assign(job, intake.plan, folder, intake.fingerprint)
    shards = split_applicants(assignment, intake, workers=1)
    adviser = fit_adviser(assignment, intake.plan)
    for shard in shards:
        advise_shard(adviser, shard)
    return intake, folder, shards


def tables(job, out, shard_rows=20):
    intake, folder, shards = started(job, out, shard_rows)
    assemble(intake, folder, shards, [])
    assert all(has_shard(folder, shard) for shard in shards) and is_delivered(folder, "refit-000000")
    return {name: pd.read_parquet(out / name) for name in TABLES}


def test_tables_keep_the_inputs_types_whatever_the_shard_size(job, tmp_path):
    small = tables(job, tmp_path / "small")
    whole = tables(job, tmp_path / "whole", 1000)
    for name in TABLES:
        pd.testing.assert_frame_equal(small[name], whole[name], check_exact=True)
    given = pd.read_parquet(job.applicants)
    advised = small["counterfactuals"]
    assert advised.dtypes.to_dict() == given.dtypes.to_dict() and len(small["alternatives"])
    assert small["advice"]["id"].equals(given["id"])
    assert (load_model(tmp_path / "small" / "model.safetensors").predict_proba(advised)[:, 1] >= 0.5).all()
    assert (tmp_path / "small" / "summary.json").read_text() == (tmp_path / "whole" / "summary.json").read_text()


def test_text_and_plain_parquet_give_the_same_advice(job, tmp_path):
    given = pd.read_parquet(job.applicants)
    given.to_csv(tmp_path / "applicants.csv", index=False)
    # Without pandas' notes, whole numbers with a gap in one shard only would be floats there and integers elsewhere.
    pq.write_table(pa.Table.from_pandas(given).replace_schema_metadata(), tmp_path / "plain.parquet")
    expected = tables(job, tmp_path / "typed")["advice"][["id", "status", "cost"]]
    for name in ("applicants.csv", "plain.parquet"):
        found = tables(job.model_copy(update={"applicants": f"{tmp_path}/{name}"}), tmp_path / f"{name}-run")
        pd.testing.assert_frame_equal(found["advice"][["id", "status", "cost"]], expected, rtol=1e-5)
        assert len(found["counterfactuals"]) == expected["cost"].gt(0).sum()


@pytest.mark.parametrize("rows", [0, 20])
def test_no_rows_or_no_refusals_still_give_every_table(job, tmp_path, rows):
    pd.read_parquet(job.applicants)[:rows].to_parquet(job.applicants)
    found = tables(job, tmp_path / "run", 7)
    assert [len(table) for table in found.values()] == [rows, 0, 0, 0, 0]
    assert found["counterfactuals"]["income"].dtype == "int32" and (tmp_path / "run" / "report.html").exists()


def test_input_that_changes_after_its_last_shard_fails_the_run_and_loses_no_work(job, tmp_path):
    intake, folder, shards = started(job, tmp_path / "run")
    pd.read_parquet(job.applicants)[::-1].to_parquet(job.applicants)
    with pytest.raises(RunError, match="`applicants` changed"):
        assemble(intake, folder, shards, [])
    assert all(has_shard(folder, shard) for shard in shards)


def test_a_saved_adviser_reads_text_and_parquet_as_the_run_did_and_spares_the_runs_folder(job, tmp_path):
    expected = tables(job, tmp_path / "run")["advice"][["id", "status", "cost"]]
    pd.read_parquet(job.applicants).to_csv(tmp_path / "applicants.csv", index=False)
    for table in (job.applicants, f"{tmp_path}/applicants.csv"):
        advise_table(f"{tmp_path}/run", table, Folder(tmp_path / "again"), Csv())
        found = pd.read_parquet(tmp_path / "again" / "advice")[["id", "status", "cost"]]
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)
    with claim(tmp_path / "other", "advise", {}) as claimed, pytest.raises(InputError, match="the folder of a run"):
        advise_table(f"{tmp_path}/run", job.applicants, claimed.folder, Csv())
