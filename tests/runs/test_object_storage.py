"""A run's folder on S3, where there are no file locks. test_three_hosts.py has a whole run there."""

import io
import shutil
import socket
from contextlib import closing
from urllib.parse import urlsplit

import fsspec
import joblib
import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.runs import Folder, claim, find_runs, locks
from tests.advice import test_swapped_inputs as swaps
from tests.runs.test_folders import JOB, OTHER, finished
from tests.support.services import running, until
from tests.support.storage import BUCKET, s3_server

pytestmark = [pytest.mark.processes, pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")]


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    pytest.importorskip("s3fs")
    folder = tmp_path_factory.mktemp("s3")
    command, environment, identities = s3_server(folder, "127.0.0.1")
    (folder / "s3.json").write_text(identities)
    endpoint = environment["FSSPEC_S3_ENDPOINT_URL"]
    keys = {"key": environment["AWS_ACCESS_KEY_ID"], "secret": environment["AWS_SECRET_ACCESS_KEY"]}

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urlsplit(endpoint).port)) == 0

    with (folder / "log").open("w") as log, running(*command, log=log) as server, pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, **keys})
        patch.setattr(locks, "BEAT_SECONDS", 0.1)
        until(listens, "SeaweedFS")
        fsspec.filesystem("s3").mkdir(BUCKET)
        yield
        server.kill()


def test_runs_are_written_found_and_defended():
    place = finished(f"s3://{BUCKET}/runs/first")
    [run] = find_runs([f"s3://{BUCKET}/runs"], "advise")
    pd.testing.assert_frame_equal(run.read_table("advice"), pd.DataFrame({"id": [1, 2]}))
    with pytest.raises(InputError, match="a finished run of another job"):
        claim(place, "advise", OTHER).__enter__()


def test_a_file_of_many_parts_appears_whole_or_not_at_all(tmp_path):
    megabytes = [bytes([number]) * 2**20 for number in range(7)]

    def cut_short():
        yield from megabytes
        raise ConnectionError

    for folder in (Folder(tmp_path), Folder(f"s3://{BUCKET}/parts")):
        for parts in ([], [b"a", b"b"], megabytes):
            folder.write_parts("whole", iter(parts))
            assert folder.read_bytes("whole") == b"".join(parts)
        with pytest.raises(OSError):
            folder.write_parts("half", cut_short())
        assert not folder.exists("half")


def test_a_live_lease_keeps_others_out_and_a_released_one_does_not():
    place = f"s3://{BUCKET}/busy"
    with claim(place, "advise", JOB), pytest.raises(InputError, match="another run is writing"):
        claim(place, "advise", JOB).__enter__()
    finished(place)


def test_a_silent_lease_is_taken_over_and_its_holder_cannot_finish(monkeypatch):
    place = f"s3://{BUCKET}/stalled"
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(locks.Lease, "_beat", lambda _: None)
    with (
        claim(place, "advise", JOB) as stalled,
        claim(place, "advise", JOB),
        pytest.raises(InputError, match="another run"),
    ):
        stalled.finish()


def test_of_two_newcomers_that_saw_no_lease_one_wins(monkeypatch):
    folder = Folder(f"s3://{BUCKET}/race")
    latest = locks.Lease._latest
    stale = [0, 0]
    monkeypatch.setattr(locks.Lease, "_latest", lambda lease: stale.pop() if stale else latest(lease))
    with closing(locks.Lease(folder)), pytest.raises(InputError, match="another run"):
        locks.Lease(folder)


def test_a_wrong_key_is_one_message(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", fsspec.config.conf["s3"] | {"secret": "wrong"})
    with pytest.raises(InputError, match="cannot write to s3://lender/denied"):
        claim(f"s3://{BUCKET}/denied", "advise", JOB).__enter__()


def test_a_lasting_worker_reads_rewritten_and_added_files_afresh(tmp_path):
    place = f"s3://{BUCKET}/changing"
    keys = {"train": f"{place}/train", "applicants": f"{place}/applicants", "model": f"{place}/model.joblib"}
    job = swaps.SWAPS["applicants"].job(tmp_path).model_copy(update=keys)
    # Another client, whose writes this process's own caches do not hear of.
    exporter = fsspec.filesystem("s3", skip_instance_cache=True)
    for night in (1, 2, 3):
        parts = [swaps.people(25 * night, 10 * night + part) for part in range(night)]
        for number, part in enumerate(parts):
            exporter.pipe_file(f"{place}/applicants/{number}.parquet", part.to_parquet())
            exporter.pipe_file(f"{place}/train/{number}.csv", part.to_csv(index=False).encode())
        model = swaps.fitted(parts[0])
        joblib.dump(model, saved := io.BytesIO(), compress=night - 1)
        exporter.pipe_file(f"{place}/model.joblib", saved.getvalue())
        fsspec.filesystem("s3").ls(place)  # as the user's own code may

        advice = pd.read_parquet(swaps.advise(job, tmp_path / str(night)) / "advice")
        applicants = pd.concat(parts)
        assert advice["id"].tolist() == applicants["id"].tolist()
        assert advice["score"].tolist() == pytest.approx(model.predict_proba(applicants[["income", "debt"]])[:, 1])
