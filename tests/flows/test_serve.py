"""`recourse serve` as an operator uses it: from the form in a browser, and on a busy machine."""

import re
import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from recourse_core.advice.report import finding
from recourse_core.runs import find_runs
from tests.support.lender import Lender
from tests.support.services import PATIENCE, RECOURSE, Prefect, announced, running

pytestmark = pytest.mark.processes

NEVER = "0 0 29 2 *"
NOT_YET = {"state": {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}}
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET_BROWSER += ["--disable-component-update", "--disable-sync"]


@dataclass(frozen=True)
class Served:
    prefect: Prefect
    lender: Lender
    folder: Path
    deployment: str

    def submit(self, **parameters):
        """One request, as the form makes it. The run is for a far day, so nothing runs it."""
        user, _, secret = self.prefect.password.partition(":")
        url = f"{self.prefect.url}/api/deployments/{self.deployment}/create_flow_run"
        body = NOT_YET | {"parameters": parameters}
        return httpx.post(url, json=body, auth=(user, secret), timeout=PATIENCE, trust_env=False)


@pytest.fixture(scope="module")
def served(cluster, home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lender = Lender.write(folder / "job")
    settings = cluster.environment | {"RECOURSE_HOME": str(folder / "home")}
    serve = ["serve", lender.folder / "job.yaml", "--runs", folder / "runs", "--port", 0]
    serve += ["--advise-at", NEVER, "--monitor-at", NEVER]
    with (folder / "log").open("w") as log, running(RECOURSE, *serve, env=settings, log=log) as command:
        prefect = announced(command, folder / "log", folder / "home")
        yield Served(prefect, lender, folder, prefect.call("GET", "/deployments/name/advise/nightly")["id"])


@pytest.fixture
def page(served):
    """A browser that is logged in, and can reach nothing but the server."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(1000 * PATIENCE / 4)
        page.route(lambda url: not url.startswith(served.prefect.url), lambda route: route.abort())
        page.goto(f"{served.prefect.url}/v2/")
        page.locator("input[type=password]").fill(served.prefect.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.wait_for()
        yield page
        browser.close()


def test_a_run_from_the_form_shows_its_progress_and_its_result_without_a_reload(served, page):
    page.goto(f"{served.prefect.url}/v2/deployments/deployment/{served.deployment}/run")
    promise = page.get_by_text("Invalidation", exact=False).first
    submit = page.get_by_role("button", name="Submit")
    assert promise.bounding_box()["y"] < 1_000 and submit.bounding_box()["y"] < 2_500
    page.get_by_label("Run Name").fill("Tuesday's try")
    page.locator("input[value='0.25']").fill("0.3")
    served.lender.set_trap("stall")
    submit.click()
    page.get_by_role("link", name="View run").click()

    loads = []
    page.on("load", loads.append)
    page.get_by_role("combobox", name="log sort order").click()
    page.get_by_role("option", name="Newest to oldest").click()
    page.get_by_text(re.compile(r"Shards of applicants: \d of \d done")).first.wait_for()
    assert "Running" in page.inner_text("main")
    served.lender.release()
    page.get_by_text("Report: ").first.wait_for()
    [run] = find_runs([served.folder / "runs" / "advise"], "advise")
    assert finding(run.summary) in page.inner_text("main") and "Tuesday's try" in page.inner_text("main")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("advise-report").first.wait_for()
    assert not loads
    # The keys that the form does not show are kept.
    job = run.manifest["job"]
    assert run.manifest["trial"] and job["invalidation"] == 0.3 and job["actions"]["income"]["step"] == 500


def test_the_server_still_checks_the_keys_that_the_form_does_not_show(served):
    job = served.prefect.call("GET", f"/deployments/{served.deployment}")["parameters"]["job"]
    statuses = [served.submit(job=job | keys).status_code for keys in ({"seed": 1}, {"seed": "x"}, {"sede": 1})]
    assert statuses == [201, 409, 409]


def test_a_submission_waits_for_another_writer_and_the_servers_log_says_so(served):
    with closing(sqlite3.connect(served.folder / "home" / "prefect.db", PATIENCE, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(3, other.rollback).start()
        assert served.submit().status_code == 201
    log = (served.folder / "home" / "server.log").read_text()
    assert re.search(r"Repeating POST .*create_flow_run.*database is locked", log)


def test_fifty_submissions_in_a_row_succeed_while_both_cores_and_the_database_are_busy(served):
    ended = threading.Event()

    def write_logs():
        while not ended.is_set():
            line = {"name": "busy", "level": 20, "message": "work", "timestamp": datetime.now(UTC).isoformat()}
            served.prefect.call("POST", "/logs/", [line])

    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(running(sys.executable, "-c", "while True: pass"))
        writer = stack.enter_context(ThreadPoolExecutor(1)).submit(write_logs)
        stack.callback(ended.set)
        responses = [served.submit() for _ in range(50)]
    writer.result()
    assert [response.status_code for response in responses] == [201] * 50
    assert len({response.json()["id"] for response in responses}) == 50
