"""Whatever is swapped under a run, and whenever, it ends in the clean run's rows or fails. So does its resumption."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from recourse_core import InputError, load_adviser
from recourse_core.advice import fingerprint, intake, steps
from recourse_core.advice.assembly import assemble
from recourse_core.advice.assignment import assign, plan_of
from recourse_core.advice.intake import split_applicants, take_in
from recourse_core.advice.shards import advise_shard, has_shard
from recourse_core.errors import RunError
from recourse_core.job import Job
from recourse_core.runs import Folder, checked_files, claim, deliver, is_delivered
from recourse_core.runs.hashes import hash_rows
from tests.support.lender import assert_same_rows

SHARD_ROWS = 20
CODE = """
from pathlib import Path
import numpy as np

def bias():
    return float(Path(__file__).with_name("bias.txt").read_text())

BIAS = bias()

def by_bias(people, bias):
    return 1 / (1 + np.exp(-(people["income"] - people["debt"] - 40 + bias).to_numpy(float) / 8))

def loaded_once(people):
    return by_bias(people, BIAS)

def loaded_each_call(people):
    return by_bias(people, bias())

def by_housing(people):
    return by_bias(people, BIAS * (people["housing"] == "boat"))

def flickering(people):
    # Has other weights for the first call on the first shard's valid rows.
    flag = Path(__file__).with_name("flicker")
    if len(people) == 19 and flag.exists():
        flag.unlink()
        return by_bias(people, 9)
    return by_bias(people, 0)
"""
REFIT = """
from sklearn.linear_model import LogisticRegression

def fit(rows, seed):
    return LogisticRegression(C={c}).fit(rows[["income", "debt"]], rows["repaid"])
"""


def people(rows, seed):
    draw = np.random.default_rng(seed)
    table = pd.DataFrame({"income": draw.integers(20, 90, rows), "debt": draw.integers(0, 30, rows)})
    repaid = table["income"] - table["debt"] + draw.normal(0, 12, rows) > 40
    return table.assign(repaid=repaid, id=1_000 * seed + np.arange(rows))


def fitted(rows):
    return LogisticRegression().fit(rows[["income", "debt"]], rows["repaid"])


def write_files(folder, seed):
    """The job's files. Another seed gives other contents, in the same layout."""
    folder.mkdir()
    people(400, seed).to_csv(folder / "train.csv", index=False)
    people(200, seed + 1).to_parquet(folder / "recent.parquet")
    applicants = people(3 * SHARD_ROWS, seed + 2)
    applicants["debt"] = applicants["debt"].mask(applicants.index == 3)  # one whom the model cannot score
    applicants.to_parquet(folder / "applicants.parquet", row_group_size=SHARD_ROWS, compression=None)
    applicants.to_csv(folder / "applicants.csv", index=False)
    joblib.dump(fitted(people(400, seed)), folder / "model.joblib")
    joblib.dump(fitted(people(40, seed + 3)), folder / "version.joblib")
    (folder / "scoring.py").write_text(CODE)
    (folder / "bias.txt").write_text(str(-seed))
    (folder / "refitting.py").write_text(REFIT.format(c=1 if seed == 0 else 0.0001))


@dataclass(frozen=True)
class Swap:
    file: str
    keys: dict
    named: str
    """The key that the error names."""

    def job(self, folder):
        keys = {"train": "train.csv", "applicants": "applicants.parquet", "model": "model.joblib"} | self.keys
        for key in keys.keys() & {"train", "applicants", "recent", "model", "refit"}:
            keys[key] = keys[key] if keys[key] == "logistic" else f"{folder}/{keys[key]}"
        keys["versions"] = [f"{folder}/{name}" for name in keys.get("versions", [])]
        settings = {"id": "id", "target": "repaid", "favourable": True, "actions": {"income": {"direction": "up"}}}
        return Job.model_validate(settings | {"invalidation": None} | keys)


WITH_REFITS = {"invalidation": 0.25, "refits": 3}
WITH_VERSIONS = {"invalidation": 0.25, "refits": 0}
SWAPS = {
    "applicants": Swap("applicants.parquet", {}, "applicants"),
    "text applicants": Swap("applicants.csv", {"applicants": "applicants.csv"}, "applicants"),
    "train": Swap("train.csv", {}, "train"),
    "train of a model trained here": Swap("train.csv", {"model": "logistic"}, "train"),
    "train of refits": Swap("train.csv", WITH_REFITS, "train"),
    "recent": Swap("recent.parquet", WITH_REFITS | {"recent": "recent.parquet"}, "recent"),
    "model file": Swap("model.joblib", {}, "model"),
    "weights": Swap("bias.txt", {"model": "scoring.py:loaded_once"}, "model"),
    "weights at each call": Swap("bias.txt", {"model": "scoring.py:loaded_each_call"}, "model"),
    "refit function": Swap("refitting.py", WITH_REFITS | {"refit": "refitting.py:fit"}, "refit"),
    "version file": Swap("version.joblib", WITH_VERSIONS | {"versions": ["version.joblib"]}, "versions.0"),
    "version weights": Swap("bias.txt", WITH_VERSIONS | {"versions": ["scoring.py:loaded_once"]}, "versions.0"),
}


class Site:
    """A folder of live files, with the originals and their replacements beside it."""

    def __init__(self, folder: Path):
        self.folder = folder
        write_files(folder / "original", 0)
        write_files(folder / "other", 9)
        self.live = shutil.copytree(folder / "original", folder / "live")

    def swap(self, file, source="other"):
        shutil.copy(self.folder / source / file, self.folder / "incoming").replace(self.live / file)

    def put_back(self, file):
        self.swap(file, "original")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


WORKER_STEPS = ("refit", "replay", "advise_shard", "price_promises")


@contextmanager
def restarting(events):
    """Runs each worker's step as on a new worker, and calls `events[n]` before step n."""
    numbers = count()

    def on_a_new_worker(step, *arguments):
        events.get(next(numbers), lambda: None)()
        with ThreadPoolExecutor(1) as worker:
            return worker.submit(step, *arguments).result()

    with pytest.MonkeyPatch.context() as patch:
        for name in WORKER_STEPS:
            patch.setattr(steps, name, partial(on_a_new_worker, getattr(steps, name)))
        yield


def advise(job, out, events=None):
    taken = take_in(job, SHARD_ROWS)
    with claim(out, "advise", taken.identity) as claimed, restarting(events) if events else nullcontext():
        if not claimed.already_finished:
            claimed.finish({"about": steps.advise_all(taken, claimed.folder)})
    return out


@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_a_swap_fails_the_run_and_it_resumes_only_once_put_back(site, swap, tmp_path):
    job = swap.job(site.live)
    clean = advise(job, tmp_path / "clean")
    with pytest.raises(RunError, match=f"`{swap.named}` changed"):
        advise(job, tmp_path / "run", {1: lambda: site.swap(swap.file)})
    with pytest.raises(InputError, match="an unfinished run of another job"):
        advise(job, tmp_path / "run")
    with pytest.raises(AssertionError):  # the swap is one that matters
        assert_same_rows(advise(job, tmp_path / "swapped"), clean)
    site.put_back(swap.file)
    assert_same_rows(advise(job, tmp_path / "run"), clean)


@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_a_swap_that_lasts_for_one_task_leaves_no_trace(site, swap, tmp_path):
    job = swap.job(site.live)
    events = {1: lambda: site.swap(swap.file), 2: lambda: site.put_back(swap.file)}
    # The shards read a copy of a text table, and only refits read `train`.
    if swap.file == "applicants.csv" or (swap.file == "train.csv" and "refits" not in swap.keys):
        advise(job, tmp_path / "run", events)
    else:
        with pytest.raises(RunError, match=f"`{swap.named}` changed"):
            advise(job, tmp_path / "run", events)
    site.put_back(swap.file)
    assert_same_rows(advise(job, tmp_path / "run"), advise(job, tmp_path / "clean"))


@pytest.mark.parametrize("name", ["train", "model file", "refit function", "text applicants"])
def test_a_file_that_is_swapped_only_while_the_driver_loads_it_is_noticed(site, name, monkeypatch):
    swap = SWAPS[name]
    module, function = (intake, "_as_parquet") if name == "text applicants" else (fingerprint, "plan_job")
    load = getattr(module, function)

    def loading_the_other(*arguments):
        site.swap(swap.file)
        loaded = load(*arguments)
        site.put_back(swap.file)
        return loaded

    monkeypatch.setattr(module, function, loading_the_other)
    with pytest.raises(InputError, match=f"`{swap.named}` changed while it was being read"):
        take_in(swap.job(site.live))


def started(job, out, shard_rows=SHARD_ROWS):
    taken = take_in(job, shard_rows)
    assignment = assign(job, taken.plan, Folder(out), taken.fingerprint)
    return taken, steps.fit_adviser(assignment, taken.plan), split_applicants(assignment, taken, workers=1)


def test_weights_that_are_swapped_and_put_back_within_a_shard_are_noticed(site, tmp_path):
    _, adviser, shards = started(Swap("", {"model": "scoring.py:flickering"}, "").job(site.live), tmp_path / "run")
    (site.live / "flicker").touch()
    with pytest.raises(RunError, match="`model` changed"):
        advise_shard(adviser, shards[0])
    assert not has_shard(adviser.folder, shards[0])


def test_no_piece_is_delivered_after_the_weights_changed(site, tmp_path):
    _, adviser, _ = started(SWAPS["weights at each call"].job(site.live), tmp_path / "run")
    plan_of(adviser.assignment)
    site.swap("bias.txt")
    with pytest.raises(RunError, match="`model` changed"):
        deliver(adviser.folder, "piece", {"file": b""})
    assert not is_delivered(adviser.folder, "piece")


def test_weights_that_change_for_one_rare_level_are_noticed(site, tmp_path):
    train = people(9_000, 0).assign(housing="rent")
    train.loc[1, "housing"] = "boat"
    train.to_csv(site.live / "train.csv", index=False)
    train[:5].to_parquet(site.live / "applicants.parquet")
    _, adviser, _ = started(Swap("", {"model": "scoring.py:by_housing"}, "").job(site.live), tmp_path / "run")
    site.swap("bias.txt")
    with pytest.raises(RunError, match="`model` changed"):
        plan_of(adviser.assignment)


def test_rounding_on_another_machine_is_no_change_of_model(site, tmp_path):
    _, adviser, shards = started(SWAPS["weights"].job(site.live), tmp_path / "run")
    (site.live / "bias.txt").write_text("0.00003")  # a millionth in score
    advise_shard(adviser, shards[0])
    assert has_shard(adviser.folder, shards[0])


def test_a_module_that_a_lasting_worker_imported_before_its_edit_is_refused(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site.live)
    job = SWAPS["refit function"].job(site.live).model_copy(update={"refit": "refitting:fit"})
    monkeypatch.delitem(sys.modules, "refitting", raising=False)
    take_in(job)
    site.swap("refitting.py")
    with pytest.raises(InputError, match="refitting has changed since it was imported"):
        take_in(job)
    del sys.modules["refitting"]


def test_a_task_of_a_deleted_run_cannot_pass_for_the_next_runs(site, tmp_path):
    job = SWAPS["model file"].job(site.live)
    _, old_adviser, old_shards = started(job.model_copy(update={"threshold": 0.9}), tmp_path / "run")
    with ThreadPoolExecutor(1) as old_worker:
        old_worker.submit(old_adviser.load).result()
        shutil.rmtree(tmp_path / "run")
        taken, adviser, shards = started(job, tmp_path / "run")
        for shard in shards:
            advise_shard(adviser, shard)
        old_worker.submit(advise_shard, old_adviser, old_shards[1]).result()
    with pytest.raises(InputError, match="replaced after the adviser was saved"):
        advise_shard(old_adviser, old_shards[0])
    deliver(old_adviser.folder, "piece", {})
    assert not is_delivered(adviser.folder, "piece")
    with pytest.raises(RunError, match=r"shard 1 .* was overwritten"):
        assemble(taken, Folder(tmp_path / "run"), shards, [])


@pytest.mark.parametrize("name", ["recent", "weights", "refit function"])
def test_shards_need_no_training_rows_and_the_run_writes_no_pickle(site, name, tmp_path):
    job = SWAPS[name].job(site.live)
    clean = advise(job, tmp_path / "clean")
    taken, adviser, shards = started(job, tmp_path / "run")
    for table in ("train.csv", "recent.parquet"):
        (site.live / table).unlink()
    with ThreadPoolExecutor(3) as new_workers:
        list(new_workers.map(advise_shard, repeat(adviser), shards))
    for table in ("train.csv", "recent.parquet"):
        site.put_back(table)
    assemble(taken, Folder(tmp_path / "run"), shards, [])
    assert_same_rows(tmp_path / "run", clean)
    suffixes = {file.suffix for file in clean.rglob("*") if file.is_file() and file.name != "lock"}
    assert suffixes <= {".json", ".parquet", ".safetensors", ".skops", ".html"}


def test_a_finished_run_keeps_an_adviser_that_gives_its_advice(site, tmp_path):
    job = SWAPS["recent"].job(site.live)
    run = advise(job, tmp_path / "run")
    (site.live / "train.csv").unlink()
    again = load_adviser(run).advise(pd.read_parquet(job.applicants))
    pd.testing.assert_frame_equal(
        again.counterfactuals.reset_index(drop=True), pd.read_parquet(run / "counterfactuals")
    )
    assert len(again.counterfactuals) > 10


def test_a_shard_checks_the_blocks_that_it_reads_and_no_others(site, tmp_path, monkeypatch):
    monkeypatch.setattr(checked_files, "BLOCK_BYTES", 4_096)
    file = site.live / "applicants.parquet"
    applicants = people(30_000, 1)
    applicants.to_parquet(file, row_group_size=10_000, compression=None, use_dictionary=False)
    _, _, shards = started(SWAPS["applicants"].job(site.live), tmp_path / "run", 10_000)
    first, second = (np.int64(id).tobytes() for id in applicants["id"][[15_000, 15_001]])
    file.write_bytes(file.read_bytes().replace(first + second, second + first))
    with pytest.raises(RunError, match="`applicants` changed"):
        shards[1].applicants.read()
    assert shards[0].applicants.read()["id"].tolist() == applicants["id"][:10_000].tolist()
    file.unlink()
    with pytest.raises(RunError, match="`applicants` changed"):
        shards[0].applicants.read()


def test_rows_are_told_apart_by_cells_order_types_and_levels():
    table = pd.DataFrame({"n": [1, 2], "level": pd.Categorical(["a", "b"]), "list": [np.array([1, 2]), None]})
    others = [
        table[::-1],
        table.astype({"n": "int32"}),
        table.assign(level=pd.Categorical(["a", "b"], ["b", "a"])),
        table.assign(list=[np.array([1, 3]), None]),
        table.rename(columns={"n": "m"}),
    ]
    assert hash_rows(table) == hash_rows(table.copy())
    assert len({hash_rows(each) for each in (table, *others)}) == 6
