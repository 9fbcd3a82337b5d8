"""Whatever goes wrong, a run ends in the clean run's rows, at once or after the same command again."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pandas as pd
import pytest

from tests.support.lender import TRIPWIRE_SHARD, Lender, assert_same_rows
from tests.support.services import FINAL, PATIENCE, RECOURSE, free_ports, marked_processes, prefect_ui, running, until

pytestmark = pytest.mark.processes


@contextmanager
def stalled(lender, out, *options, env):
    """The command, caught with some shards written and one in hand, and that one's worker."""
    lender.set_trap("stall")
    with running(RECOURSE, *lender.advise(out, *options), env=env) as command:
        yield command, lender.caught(command)


def finish(command):
    errors = command.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in errors, errors
    return command.returncode, errors


def assert_all_final(prefect, out):
    runs = prefect.flow_runs(out)
    assert runs and {each["state_type"] for run in runs for each in [run, *prefect.of_run("task_runs", run)]} <= FINAL


def shards_done(prefect, run):
    return sorted(task["name"] for task in prefect.of_run("task_runs", run) if task["name"].startswith("advise shard"))


def assert_resumes(recourse, prefect, lender, out, clean):
    assert not (out / "manifest.json").exists()
    lender.release()
    again = recourse(*lender.advise(out))
    assert again.returncode == 0, again.stderr
    assert_same_rows(out, clean)
    redone = shards_done(prefect, prefect.flow_runs(out)[-1])
    assert 0 < len(redone) <= 3  # the tripwire's, the one beside it, and the last
    assert_all_final(prefect, out)


def test_a_killed_worker_is_replaced(prefect, lender, clean, mark, tmp_path):
    with stalled(lender, tmp_path, "--workers", 1, env=prefect.environment | {"TEST_MARK": mark}) as (command, worker):
        os.kill(worker, signal.SIGKILL)
        lender.release()
        assert finish(command)[0] == 0
    assert not marked_processes(mark)
    assert_same_rows(tmp_path, clean)
    assert_all_final(prefect, tmp_path)


def test_a_new_worker_with_new_weights_fails_the_run(recourse, prefect, clean, mark, tmp_path):
    lender = Lender.write(tmp_path / "job")
    out = tmp_path / "run"
    with stalled(lender, out, "--workers", 1, env=prefect.environment | {"TEST_MARK": mark}) as (command, worker):
        (lender.folder / "weights").write_text("45000")
        os.kill(worker, signal.SIGKILL)
        lender.release()
        status, errors = finish(command)
    assert status == 1 and "`model` changed during the run" in errors
    (lender.folder / "weights").unlink()
    assert_resumes(recourse, prefect, lender, out, clean)


def test_applicants_that_are_replaced_and_put_back_never_reach_the_output(recourse, prefect, clean, mark, tmp_path):
    lender = Lender.write(tmp_path / "job")
    out = tmp_path / "run"
    live = lender.folder / "applicants.parquet"
    original = live.read_bytes()
    with stalled(lender, out, "--workers", 1, env=prefect.environment | {"TEST_MARK": mark}) as (command, _):
        pd.read_parquet(live)[::-1].to_parquet(live, row_group_size=64, index=False)
        lender.release()
        status, errors = finish(command)
    assert status == 1 and "`applicants` changed during the run" in errors
    live.write_bytes(original)
    assert_resumes(recourse, prefect, lender, out, clean)


def test_a_shard_that_always_kills_its_worker_fails_the_flow_by_name(prefect, lender, mark, tmp_path):
    lender.set_trap("crash")
    with running(
        RECOURSE, *lender.advise(tmp_path, "--workers", 2), env=prefect.environment | {"TEST_MARK": mark}
    ) as command:
        status, errors = finish(command)
    assert status == 1 and f"{TRIPWIRE_SHARD} killed its worker" in errors
    [run] = prefect.flow_runs(tmp_path)
    assert run["state_type"] == "FAILED" and TRIPWIRE_SHARD in run["state"]["message"]
    assert not marked_processes(mark) and not (tmp_path / "manifest.json").exists()
    assert_all_final(prefect, tmp_path)


def test_ctrl_c_again_and_again_leaves_nothing_running(recourse, prefect, lender, clean, mark, tmp_path):
    with stalled(lender, tmp_path, "--workers", 2, env={"TEST_MARK": mark}) as (command, _):
        for _ in range(10):
            os.killpg(command.pid, signal.SIGINT)  # as a terminal does
            time.sleep(0.1)
        status, errors = finish(command)
        assert status == 130, errors
    assert not marked_processes(mark)
    assert_all_final(prefect, tmp_path)
    assert_resumes(recourse, prefect, lender, tmp_path, clean)


def test_sigterm_leaves_nothing_running_and_a_second_run_is_kept_out(
    recourse, prefect, cluster, lender, clean, tmp_path
):
    with stalled(lender, tmp_path, env=prefect.environment | cluster.environment) as (command, _):
        second = recourse(*lender.advise(tmp_path))
        assert second.returncode == 2 and "another run is writing" in second.stderr
        command.terminate()
        assert finish(command)[0] == 143
    assert_all_final(prefect, tmp_path)
    with running(RECOURSE, *lender.advise(tmp_path), env=prefect.environment | cluster.environment) as again:
        lender.release()  # the abandoned task now writes its shard beside the new run
        assert finish(again)[0] == 0
    assert_same_rows(tmp_path, clean)


def test_a_killed_driver_takes_its_processes_with_it(recourse, prefect, lender, clean, mark, tmp_path):
    with stalled(lender, tmp_path, "--workers", 2, env={"TEST_MARK": mark}) as (command, _):
        assert len(marked_processes(mark)) >= 5
        command.kill()
        until(lambda: not marked_processes(mark), "the server and the cluster to end")
    assert_resumes(recourse, prefect, lender, tmp_path, clean)
    assert [run["state_type"] for run in prefect.flow_runs(tmp_path)] == ["CRASHED", "COMPLETED"]


def test_a_command_killed_at_start_up_leaves_no_applicant_in_the_temporary_folder(cluster, tmp_path):
    lender = Lender.write(tmp_path / "job", applicants="applicants.csv")
    pd.read_parquet(lender.folder / "applicants.parquet").to_csv(lender.folder / "applicants.csv", index=False)
    (temporary := tmp_path / "temporary").mkdir()
    # The command calls its Prefect server just after it has copied the applicants. This one never answers.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        settings = {"PREFECT_API_URL": f"http://127.0.0.1:{silent.getsockname()[1]}/api", "TMPDIR": str(temporary)}
        with (
            running(RECOURSE, *lender.advise(tmp_path / "run"), env=cluster.environment | settings) as command,
            silent.accept()[0],
        ):
            command.kill()
            command.wait()
    assert (tmp_path / "run" / ".work").exists()
    assert [file for file in temporary.rglob("*") if file.is_file()] == []


def test_a_run_outlasts_its_prefect_server(home, cluster, lender, clean, tmp_path):
    [port] = free_ports(1)
    with (
        prefect_ui(home, port) as first,
        stalled(lender, tmp_path, env=first.environment | cluster.environment) as (command, _),
    ):
        first.process.terminate()
        first.process.wait()
        lender.release()
        until((tmp_path / "advice" / "part-000004.parquet").exists, "work to go on without the server")
        with prefect_ui(home, port) as second:
            assert finish(command)[0] == 0
            assert [run["state_type"] for run in second.flow_runs(tmp_path)] == ["COMPLETED"]
            assert_all_final(second, tmp_path)
    assert_same_rows(tmp_path, clean)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk takes root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_stops_the_run_and_spoils_nothing(recourse, prefect, cluster, lender, clean, small_disk):
    out = small_disk / "run"
    with stalled(lender, out, env=prefect.environment | cluster.environment) as (command, _):
        with suppress(OSError):
            (small_disk / "ballast").write_bytes(bytes(4 << 20))
        lender.release()
        status, errors = finish(command)
    assert status == 1 and "No space left on device" in errors
    (small_disk / "ballast").unlink()
    assert_resumes(recourse, prefect, lender, out, clean)


def test_a_truncated_shard_alone_is_done_again(recourse, prefect, lender, clean, tmp_path):
    out = shutil.copytree(clean, tmp_path / "run")
    os.truncate(out / "counterfactuals" / "part-000004.parquet", 100)
    assert recourse(*lender.advise(out)).returncode == 0
    assert_same_rows(out, clean)
    assert shards_done(prefect, *prefect.flow_runs(out)) == [TRIPWIRE_SHARD]
