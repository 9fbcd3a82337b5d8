"""A run's folder: whole files, one owner, one writer, and no unfinished run read as finished."""

import json
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recourse_core import InputError
from recourse_core.runs import Folder, claim, deliver, find_runs, is_delivered, open_run
from recourse_core.runs.folder import parquet_bytes, to_arrow
from recourse_core.runs.schemas import recast, widest

JOB = {"job": {"seed": 0}, "hashes": {"train": "a"}}
OTHER = {"job": {"seed": 0}, "hashes": {"train": "b"}}


def finished(place: Path, flow: str = "advise") -> Path:
    with claim(place, flow, JOB) as claimed:
        claimed.folder.write_table("advice", pd.DataFrame({"id": [1, 2]}))
        claimed.folder.write_json("summary.json", {"applicants": 2})
        claimed.finish()
    return place


def contents(folder: Path) -> dict[Path, tuple[bytes, int]]:
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def test_output_is_for_its_owner_only(tmp_path):
    run = finished(tmp_path / "runs" / "today")
    assert {stat.S_IMODE(each.stat().st_mode) for each in (run.parent, run, *run.rglob("*"))} == {0o600, 0o700}


def test_a_umask_shares_output_with_the_group(tmp_path, monkeypatch):
    monkeypatch.setenv("RECOURSE_UMASK", "027")
    assert stat.S_IMODE((finished(tmp_path / "run") / "summary.json").stat().st_mode) == 0o640


def test_the_same_job_finds_its_run_finished_and_another_is_refused(tmp_path):
    before = contents(finished(tmp_path))
    with claim(tmp_path, "advise", JOB) as claimed:
        assert claimed.already_finished
    with pytest.raises(InputError, match=r"a finished run of another job, which differs in hashes\.train"):
        claim(tmp_path, "advise", OTHER).__enter__()
    with pytest.raises(InputError, match="differs in flow"):
        claim(tmp_path, "audit", JOB).__enter__()
    assert contents(tmp_path) == before


def test_unfinished_work_is_kept_from_other_jobs_and_from_readers(tmp_path):
    with claim(tmp_path, "advise", JOB) as claimed:
        deliver(claimed.folder, "refit", {".work/refits/0": b"model"})
    with pytest.raises(InputError, match="an unfinished run of another job"):
        claim(tmp_path, "advise", OTHER).__enter__()
    with pytest.raises(InputError, match="has not finished"):
        open_run(tmp_path)
    with claim(tmp_path, "advise", JOB) as claimed:
        assert is_delivered(claimed.folder, "refit")


def test_a_folder_where_nothing_got_done_is_free(tmp_path):
    with claim(tmp_path, "advise", OTHER):
        pass
    assert open_run(finished(tmp_path)).manifest["hashes"] == JOB["hashes"]


def test_users_own_files_are_never_written_among(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"not empty: it holds report\.html"):
        claim(tmp_path, "advise", JOB).__enter__()
    with pytest.raises(InputError, match="is a file"):
        claim(tmp_path / "report.html", "advise", JOB).__enter__()
    assert [each.name for each in tmp_path.iterdir()] == ["report.html"]


def test_two_runs_cannot_write_one_folder(tmp_path):
    with claim(tmp_path, "advise", JOB), pytest.raises(InputError, match="another run is writing"):
        claim(tmp_path, "advise", JOB).__enter__()


def test_a_damaged_run_is_refused_by_readers_and_reopened_for_its_job(tmp_path):
    (finished(tmp_path) / "advice" / "part-000000.parquet").unlink()
    with pytest.raises(InputError, match=r"part-000000\.parquet is missing or damaged"):
        open_run(tmp_path)
    with claim(tmp_path, "advise", JOB) as claimed:
        assert not claimed.already_finished and not (tmp_path / "manifest.json").exists()


def test_a_receipt_notices_one_changed_byte(tmp_path):
    deliver(Folder(tmp_path), "piece", {"file": b"abc"})
    (tmp_path / "file").write_bytes(b"abd")
    assert not is_delivered(Folder(tmp_path), "piece")


def test_a_later_format_is_refused(tmp_path):
    manifest = finished(tmp_path) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        open_run(tmp_path)


def test_a_folder_of_runs_gives_the_finished_ones_of_one_flow(tmp_path):
    for name, flow in (("b", "advise"), ("c", "monitor"), ("a", "advise")):
        finished(tmp_path / name, flow)
    with claim(tmp_path / "d", "advise", JOB):
        assert [run.name for run in find_runs([tmp_path, tmp_path / "a"], "advise")] == ["b", "a"]
    with pytest.raises(InputError, match="has not finished"):
        find_runs([tmp_path / "d"], "advise")
    with pytest.raises(InputError, match="run of `monitor`"):
        find_runs([tmp_path / "c"], "advise")


def test_json_is_strict(tmp_path):
    Folder(tmp_path).write_json("a.json", {"n": np.int64(3), "x": [float("nan"), np.float32("inf")]})
    assert json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail) == {"n": 3, "x": [None, None]}


def test_nested_and_nullable_columns_read_back(tmp_path):
    reasons = pd.array([["a"], []], pd.ArrowDtype(pa.list_(pa.string())))
    Folder(tmp_path).write_table("t", pd.DataFrame({"id": pd.array([2**60 + 1, None]), "reasons": reasons}))
    back = pd.read_parquet(tmp_path / "t")
    assert back["id"][0] == 2**60 + 1 and back["id"].dtype == "Int64" and list(back["reasons"][0]) == ["a"]


def test_parts_of_differing_types_are_widened_to_one(tmp_path):
    narrow = pd.DataFrame({"n": [1], "word": [None], "level": pd.Categorical(["a"])})
    wide = pd.DataFrame(
        {"n": [0.5], "word": pd.Series(["b"], dtype=object), "level": pd.Categorical(["7"], map(str, range(300)))}
    )
    schema = widest([to_arrow(narrow).schema, to_arrow(wide).schema])
    for number, part in enumerate((narrow, wide)):
        (tmp_path / f"{number}.parquet").write_bytes(recast(parquet_bytes(part), schema))
    back = pd.read_parquet(tmp_path)
    assert back.fillna({"word": ""}).to_dict("list") == {"n": [1, 0.5], "word": ["", "b"], "level": ["a", "7"]}
