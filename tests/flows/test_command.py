"""The command's promises about bad input, finished runs and what Prefect gets to see."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from recourse_core import InputError, advise, load_model
from recourse_core.advice.intake import take_in
from recourse_core.advice.report import finding
from recourse_core.job import load_job
from recourse_core.runs import open_run
from recourse_flows.flows import cli
from recourse_flows.flows.advise import check
from recourse_flows.infra.signals import uninterrupted
from tests.monitor.bank import Bank
from tests.runs.test_folders import contents
from tests.support.lender import ROWS, SHARDS, TRIPWIRE_SHARD, Lender
from tests.support.services import marked_processes, run

HEAVY = {"numpy", "pandas", "prefect", "distributed", "fsspec", "torch"}


@pytest.mark.parametrize("arguments", [["--help"], ["advise", "--help"], ["advise", "no.yaml", "--out", "run"]])
def test_help_and_a_bad_job_file_import_nothing_heavy(arguments, tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "from recourse_flows.flows.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert "typer" in done.stdout.split() and not HEAVY & set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", [[], ["reproduce"], ["cluster"], ["cluster", "keys"]])
def test_help_shows_no_type_beside_a_flag(command):
    said = CliRunner().invoke(cli.application(), [*command, "--help"]).output
    assert "--help" in said and "<bool>" not in said


def test_a_bad_job_file_ends_in_one_line_of_plain_text(tmp_path):
    (tmp_path / "job.yaml").write_text('train: a.csv\ntreshold: 1\n"[red]\\e[2J": 1\n')
    done = run("advise", tmp_path / "job.yaml", "--out", tmp_path / "run")
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "did you mean 'threshold'" in line and r"[red]\x1b[2J" in line
    assert not (tmp_path / "run").exists()


def without_debt(folder):
    pd.read_parquet(folder / "applicants.parquet").drop(columns="debt").to_parquet(folder / "applicants.parquet")


def with_a_twin(folder):
    pd.read_parquet(folder / "applicants.parquet").iloc[[*range(ROWS), 9]].to_csv(
        folder / "applicants.csv", index=False
    )


@pytest.mark.parametrize(
    ("changes", "spoil", "cause"),
    [
        ({"applicants": "gone.parquet"}, None, r"gone\.parquet"),
        ({"train": "gone.csv"}, None, r"gone\.csv"),
        ({"model": "gone.joblib"}, None, r"gone\.joblib"),
        ({"id": "number"}, None, "number"),
        ({}, without_debt, "debt"),
        ({"applicants": "applicants.csv"}, with_a_twin, "duplicates, such as 'secret-9'"),
        ({"columns": ["income", "debt"]}, None, "tripwire"),
        ({}, lambda folder: (folder / "applicants.parquet").write_text("PAR1"), r"cannot read .*applicants\.parquet"),
    ],
)
def test_the_check_before_a_run_names_the_cause(tmp_path, changes, spoil, cause):
    Lender.write(tmp_path, **changes)
    if spoil:
        spoil(tmp_path)
    with pytest.raises(InputError, match=cause):
        take_in(load_job(tmp_path / "job.yaml"))


@pytest.mark.processes
@pytest.mark.parametrize(
    ("changes", "cause"), [({"columns": ["income", "debt"]}, "tripwire"), ({"seed": 1}, "another job")]
)
def test_bad_input_starts_no_flow_run_and_touches_no_output(prefect, clean, mark, tmp_path, changes, cause):
    before = contents(clean)
    done = run(*Lender.write(tmp_path, **changes).advise(clean), env={"TEST_MARK": mark})
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and cause in line
    assert contents(clean) == before and len(prefect.flow_runs(clean)) == 1 and not marked_processes(mark)


@pytest.mark.processes
def test_the_same_command_again_does_nothing(recourse, prefect, lender, clean):
    before = contents(clean)
    done = recourse(*lender.advise(clean))
    assert done.returncode == 0 and "Nothing to do" in done.stderr and "got promised advice" in done.stdout
    assert contents(clean) == before and len(prefect.flow_runs(clean)) == 1


@pytest.mark.processes
def test_shards_on_a_cluster_give_what_one_call_in_process_does(lender, clean):
    job = load_job(lender.folder / "job.yaml")
    settings = job.model_dump(
        include={"id", "target", "favourable", "invalidation", "refits", "columns", "actions", "groups"}
    )
    fit = sys.modules[(model := load_model(job.model)).__module__].fit
    result = advise(model, pd.read_parquet(job.applicants), train=pd.read_csv(job.train), refit=fit, **settings)
    assert (result.advice["status"] == "advised").sum() > 50
    for table in ("counterfactuals", "applicants"):
        pd.testing.assert_frame_equal(pd.read_parquet(clean / table), getattr(result, table).reset_index(drop=True))
    plain = ["customer", "status", "cost", "invalidation_bound"]
    pd.testing.assert_frame_equal(pd.read_parquet(clean / "advice")[plain], result.advice[plain])


@pytest.mark.processes
def test_prefect_sees_named_tasks_and_aggregates_but_no_applicant(prefect, clean):
    [flow_run] = prefect.flow_runs(clean)
    tasks, logs, artifacts = (prefect.of_run(kind, flow_run) for kind in ("task_runs", "logs", "artifacts"))
    assert (
        flow_run["name"] == "advise run" and sum(task["name"].startswith("advise shard ") for task in tasks) == SHARDS
    )
    assert {each["type"] for each in artifacts} == {"progress", "markdown", "image"}
    assert {each["data"] for each in artifacts if each["type"] == "progress"} == {100}
    [groups] = [each["data"] for each in artifacts if each["key"] == "advise-groups"]
    assert r"\<b\>south\<\/b\> \| \[x\]\(y\)" in groups
    assert logs and "secret" not in json.dumps([flow_run, tasks, logs, artifacts])


@pytest.mark.processes
def test_the_uis_graph_leads_from_the_refits_through_the_adviser_and_the_shards_to_the_report(prefect, clean):
    upstream = prefect.upstream_of(*prefect.flow_runs(clean))

    def named(start):
        return {name for name in upstream if name.startswith(start)}

    assert named("refit") and all(named("refit") <= upstream[name] for name in named("replay"))
    assert named("replay") and named("replay") <= upstream["save the adviser"]
    assert all(upstream[name] >= {"save the adviser", "split the applicants"} for name in named("advise shard"))
    assert upstream["write the report"] >= named("advise shard") | {"price other promises"}


@pytest.mark.processes
def test_the_log_gives_progress_the_finding_and_the_report(prefect, clean):
    [flow_run] = prefect.flow_runs(clean)
    lines = [each["message"] for each in prefect.of_run("logs", flow_run)]
    assert f"Shards of applicants: {SHARDS} of {SHARDS} done" in lines
    assert finding(open_run(clean).summary) in lines and f"Report: {clean}/report.html" in lines
    [artifact] = [each for each in prefect.of_run("artifacts", flow_run) if each["key"] == "advise-report"]
    assert f"{clean}/report.html" in artifact["data"].replace("\\", "")


@pytest.mark.processes
def test_an_exceptions_words_stay_in_the_runs_folder(recourse, prefect, lender, tmp_path):
    lender.set_trap("raise")
    done = recourse(*lender.advise(tmp_path))
    assert done.returncode == 1 and f"error: {TRIPWIRE_SHARD} failed: MemoryError at model.py" in done.stderr
    assert "secret-170" in Path(done.stderr.split()[-1]).read_text()
    [flow_run] = prefect.flow_runs(tmp_path)
    seen = json.dumps([flow_run, prefect.of_run("task_runs", flow_run), prefect.of_run("logs", flow_run)])
    assert "MemoryError at model.py" in seen and "secret" not in seen


@pytest.mark.parametrize(("first", "status"), [(KeyboardInterrupt(), 130), (ValueError(), 1)])
def test_an_error_while_stopping_keeps_the_status_of_ctrl_c(first, status):
    error = OSError("the server has gone")
    error.__context__ = first
    with pytest.raises(SystemExit) as stopped:
        cli._fail(error, cli.FAILED)
    assert stopped.value.code == status


def test_a_signal_waits_for_the_end_of_tidying_up():
    steps = []
    before = signal.signal(signal.SIGTERM, lambda *_: steps.append("stopped"))
    with uninterrupted():
        signal.raise_signal(signal.SIGTERM)
        steps.append("tidied")
    signal.signal(signal.SIGTERM, before)
    assert steps == ["tidied", "stopped"]


def test_the_monitors_margin_is_hashed_with_the_job_and_a_retry_keeps_the_one_it_began_with(tmp_path):
    bank = Bank(tmp_path)
    bank.advise("monday")
    before = datetime.now(UTC)
    margin = bank.monitor("tuesday", bank.model(60_000))["margin"]
    job = bank.job()
    checks = f"{tmp_path}/checks"
    identity = check(job, margin_from=checks).identity
    assert identity["job"]["margin"] == margin > 0 and identity["margin_from"] == f"{checks}/tuesday"
    assert check(job, margin_from=checks, until=before).identity == check(job).identity
    stricter = job.model_copy(update={"margin": margin + 1})
    assert check(stricter, margin_from=checks).identity == check(stricter).identity
