"""The wheel, built from the image's context and installed outside the checkout: the main job, and `recourse serve`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest
import yaml
from docker.utils import exclude_paths

from recourse_core.runs import find_runs, open_run
from tests.support.lender import Lender, assert_same_rows
from tests.support.services import FINAL, PATIENCE, announced, marked_processes, running, until

ROOT = Path(__file__).parents[2]


def image_context(checkout: Path) -> list[str]:
    """The files that `docker build` is given, by Docker's own reading of the ignore file."""
    lines = (ROOT / "infra" / "Dockerfile.dockerignore").read_text().splitlines()
    allowed = exclude_paths(str(checkout), [line for line in lines if not line.startswith("#")])
    return sorted(name for name in allowed if (checkout / name).is_file())


@pytest.fixture(scope="module")
def installed(tmp_path_factory) -> Path:
    """The command, in a new environment that borrows this one's libraries but not its copy of the project."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in image_context(ROOT):
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name, follow_symlinks=False)
    python = folder / "venv" / "bin" / "python"

    def module(*arguments):
        done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    module("build", "--no-isolation", "--outdir", "dist", "source")  # the wheel is built from the sdist
    shutil.rmtree(folder / "source")
    module("venv", "--without-pip", "venv")
    module("pip", "--python", python, "install", "--no-deps", "--no-index", *folder.glob("dist/*.whl"))
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = "import recourse_core, recourse_flows.flows as flows; print(recourse_core.__file__, flows.__file__)"
    assert subprocess.check_output([python, "-c", where], cwd=folder, text=True).count(str(packages)) == 2
    return python.with_name("recourse")


def test_the_wheel_holds_every_file_of_the_packages(installed):
    [packages] = installed.parents[1].glob("lib/*/site-packages")
    homes = {"recourse_core": packages} | dict.fromkeys(("flows", "tasks", "infra"), packages / "recourse_flows")
    only_for_docker = {"Dockerfile", "Dockerfile.dockerignore", "compose.yaml"}
    generated = {"__pycache__", "built"}
    for top, home in homes.items():
        files = [file for file in (ROOT / top).rglob("*") if file.is_file() and generated.isdisjoint(file.parts)]
        lacking = [file for file in files if not (home / file.relative_to(ROOT)).is_file()]
        assert [file for file in lacking if file.name not in only_for_docker] == []


def test_keys_and_runs_in_a_checkout_stay_out_of_the_image(tmp_path):
    for name in ("keys/key.pem", "infra/keys/key.pem", "infra/kubernetes/secrets.env", "runs/a.parquet", "flows/a.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert image_context(tmp_path) == ["flows/a.py"]


def compiled_into(folder: Path) -> list[str]:
    """If this is not empty, recourse_core/kernels/small_jobs.py needs a job that reaches these kernels."""
    return sorted(file.name for file in folder.rglob("*.nbc"))


LENDERS_FIRST_RUN = """
from recourse_core.advice.intake import take_in
from recourse_core.advice.steps import advise_all
from recourse_core.job import load_job
from recourse_core.runs import Folder

advise_all(take_in(load_job("job.yaml")), Folder("run"))
"""


def test_a_lenders_first_run_compiles_nothing(installed, tmp_path):
    example = ROOT / "examples" / "lender"
    shutil.copy(example / "job.yaml", tmp_path)
    code = (example / "make_data.py").read_text() + LENDERS_FIRST_RUN
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    subprocess.run([installed.with_name("python"), "-c", code], cwd=tmp_path, env=settings, check=True)
    assert (tmp_path / "run" / "report.html").exists() and compiled_into(tmp_path / "kernels") == []


@pytest.mark.processes
def test_the_adult_example_on_its_own_server_and_cluster(installed, prefect, mark, tmp_path):
    (tmp_path / "tasks.py").write_text("raise SystemExit('the user has modules of these names too')")
    settings = {"TEST_MARK": mark, "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    with running(installed, "advise", "--out", "run", cwd=tmp_path, env=settings) as command:
        said, errors = command.communicate(timeout=PATIENCE)
    assert compiled_into(tmp_path / "kernels") == []
    assert command.returncode == 0 and "Warning" not in errors, errors
    assert not marked_processes(mark)
    run = open_run(tmp_path / "run")
    advice = pd.read_parquet(tmp_path / "run" / "advice")
    assert run.summary["status"]["advised"] == (advice["status"] == "advised").sum() > 1000
    assert f"{run.summary['status']['advised']:,}" in said and len(said.splitlines()) < 12
    assert len({change["column"] for changes in advice["changes"] for change in changes}) >= 3
    assert {"model.safetensors", "report.html"} <= run.manifest["files"].keys()
    assert not any(each.stat().st_mode & 0o077 for each in (tmp_path / "run").rglob("*"))
    [flow_run] = prefect.flow_runs(run)
    tasks = prefect.of_run("task_runs", flow_run)
    assert {task["name"].split()[0] for task in tasks} == {
        "set",
        "split",
        "refit",
        "replay",
        "save",
        "advise",
        "price",
        "write",
    }
    assert {each["state_type"] for each in (flow_run, *tasks)} == {"COMPLETED"}


@pytest.fixture
def webhook():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", posts
        server.shutdown()


@pytest.mark.processes
def test_a_schedule_fires_and_a_broken_promise_reaches_the_webhook(installed, cluster, clean, webhook, mark, tmp_path):
    lender = Lender.write(tmp_path / "job")
    home = tmp_path / "home"
    runs = tmp_path / "runs"
    log = tmp_path / "log"
    home.mkdir()  # as a first start leaves it when bad input cuts it short
    (home / "prefect.version").write_text("unfinished\n")
    (home / "prefect.db").write_text("half a database")
    settings = {"RECOURSE_HOME": str(home), "RECOURSE_WEBHOOK": webhook[0], "TEST_MARK": mark} | cluster.environment
    serve = ["serve", lender.folder / "job.yaml", "--runs", runs, "--port", 0, "--advise-at", "* * * * *"]
    serve += ["--monitor-at", "0 0 29 2 *"]
    with log.open("w") as output, running(installed, *serve, env=settings, log=output, cwd=tmp_path) as command:
        prefect = announced(command, log, home)
        advise, monitor = (
            prefect.call("GET", f"/deployments/name/{name}") for name in ("advise/nightly", "monitor/daily")
        )

        def runs_that_are(*states):
            return prefect.call("POST", "/flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": states}}}})

        def ended(flow_run):
            until(lambda: flow_run["id"] in {each["id"] for each in runs_that_are(*FINAL)}, "a run to end", every=1)
            return prefect.call("GET", f"/flow_runs/{flow_run['id']}")["state_type"]

        scheduled = until(lambda: runs_that_are("PENDING", "RUNNING", *FINAL), "the schedule to fire", every=1)[0]
        prefect.call(
            "PATCH", f"/deployments/{advise['id']}/schedules/{advise['schedules'][0]['id']}", {"active": False}
        )
        assert scheduled["auto_scheduled"] and ended(scheduled) == "COMPLETED", log.read_text()
        issued = find_runs([runs / "advise"], "advise")[0]
        assert_same_rows(issued, clean)
        assert not issued.manifest["trial"] and issued.manifest["job"]["margin"] == 0

        (lender.folder / "stricter.py").write_text("def score(people):\n    return 0.01 + 0 * people['income']\n")
        update = {"parameters": {"model": f"{lender.folder}/stricter.py:score", "job": None}}
        update["parameters"]["watch"] = {"false_alarms": 0.5}  # or one update could not break so lax a promise
        assert ended(prefect.call("POST", f"/deployments/{monitor['id']}/create_flow_run", update)) == "COMPLETED"
        [checked] = find_runs([runs / "monitor"], "monitor")
        assert checked.summary["promise_broken"]
        [post] = until(lambda: webhook[1], "the alert")
        assert post["report"] == f"{checked}/report.html" and "100%" in post["text"]

        lender.set_trap("stall")
        stalled = prefect.call(
            "POST", f"/deployments/{advise['id']}/create_flow_run", {"parameters": {"cluster": {"workers": 1}}}
        )
        lender.caught(command)
        # That run was started by hand and after the monitor's, so it is a trial, and has the monitor's margin.
        [owner] = (runs / "advise").glob(f"*{stalled['id'][-6:]}/.work/owner.json")
        identity = json.loads(owner.read_text())
        assert identity["trial"] and identity["margin_from"] == str(checked)
        assert identity["job"]["margin"] == checked.summary["margin"] > 0
        until(lambda: str(checked) in json.dumps(prefect.of_run("logs", stalled)), "the log to name the margin")
        command.terminate()
        assert command.wait(PATIENCE) == 143
    assert not marked_processes(mark)
    with closing(sqlite3.connect(home / "prefect.db")) as history:
        states = history.execute("SELECT id, state_type FROM flow_run UNION SELECT id, state_type FROM task_run")
        states = dict(states.fetchall())
    assert states[stalled["id"]] in FINAL and "RUNNING" not in states.values()


def test_every_flow_has_a_deployment():
    flows = {file.stem for file in (ROOT / "flows").glob("*.py")} - {"__init__", "cli"}
    project = yaml.safe_load((ROOT / "prefect.yaml").read_text())
    assert {each["entrypoint"] for each in project["deployments"]} == {
        f"recourse_flows.flows.{name}.{name}" for name in flows
    }
