"""The manual's code runs, its links lead somewhere, and its reference is the job's own."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import joblib
import pandas as pd
import pytest
import typer
import yaml

from recourse_core import advise
from recourse_core.job import Job, Settings
from recourse_core.runs import open_run
from recourse_flows.flows.cli import application
from tests.support import zoo

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_reference_is_up_to_date():
    assert runpy.run_path(str(ROOT / "scripts/job_reference.py"))["page"]() == (ROOT / "docs/job-file.md").read_text()


def test_the_reference_lists_every_key_once():
    topics = runpy.run_path(str(ROOT / "scripts/job_reference.py"))["TOPICS"]
    assert sorted(key for _, keys in topics.values() for key in keys.split()) == sorted(Job.model_fields)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        place = page.parent / target if target else page
        assert place.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", place.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_python_page_runs():
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert (names["result"].advice["status"] == "advised").sum() > 20


def test_the_actions_page_has_valid_keys():
    examples = [Settings(**yaml.safe_load(block)) for block in blocks("docs/actions.md", "yaml")]
    assert {each.cost for each in examples} == {"l1", "pfc"}
    assert any(each.policy for each in examples) and any(each.codes for each in examples)


def test_the_notices_page_has_valid_keys():
    (block,) = blocks("docs/notices.md", "yaml")
    assert Job(train="train.csv", **yaml.safe_load(block)).notices.columns["debt"].unit == "money"


def test_the_contributors_solver_bound_and_converter_work_together():
    page = {}
    exec("\n".join(blocks("docs/contributing.md", "python")), page)
    train = zoo.population(300, 0)
    model = page["Weights"]({"weights": {"income": 0.1}, "bias": -6.05})
    keys = {"train": train, "actions": {"income": {}}}
    exact = advise(model, train, **keys, invalidation=None)
    assert set(exact.counterfactuals["income"]) == {61}
    assert exact.advice.query("status == 'advised'")["proved"].all()

    stricter = SimpleNamespace(predict=lambda rows: (rows["income"] >= 70).to_numpy(int))
    own = advise(model, train, **keys, method=page["OneColumn"](), bound=page["Challenger"](stricter))
    assert len(own.counterfactuals) == len(exact.counterfactuals)
    assert own.counterfactuals["income"].min() >= 70


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_one_that_the_program_takes(page, monkeypatch):
    for name, value in re.findall(r"^export (RECOURSE_\w+)=(\S+)", page.read_text(), re.MULTILINE):
        monkeypatch.setenv(name, value)
    for line in re.findall(
        r"^(?:\w+=\S+ )*recourse (.*)", "".join(blocks(page, "sh")).replace("\\\n", ""), re.MULTILINE
    ):
        command = typer.main.get_command(application())
        words = shlex.split(line.partition(" > ")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("recourse", words)


@pytest.mark.processes
def test_the_lenders_walk_through(recourse, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/lender", tmp_path / "lender"))
    printed = {}
    for line in "".join(blocks("examples/lender/README.md", "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
            model = joblib.load("model.joblib")
        elif program == "cp":
            shutil.copy(*arguments)
        elif arguments[0] != "serve":  # it runs until stopped, and has tests of its own
            done = recourse(*arguments)
            assert done.returncode == 0, done.stderr
            printed[arguments[0]] = done.stdout
    assert "A5010: advised" in printed["show"]
    assert "Lower debt" in printed["show"] and "Lower debt" not in printed["whatif"]
    assert "A5010: accepted" in printed["check"]
    assert "The promise held" in printed["monitor"]

    run = open_run("runs/advise/monday")
    assert run.summary["status"]["advised"] > 30
    for table in ("counterfactuals", "alternative_counterfactuals"):
        after = pd.read_parquet(f"runs/advise/monday/{table}").set_index("application")
        before = pd.read_parquet("today.parquet").set_index("application").loc[after.index]
        assert (model.predict_proba(after)[:, 1] >= 0.5).all()
        assert after["dti"].tolist() == (after["debt"] / after["income"]).round(3).tolist()
        assert (after["age"] - before["age"]).equals(after["years_in_job"] - before["years_in_job"])
        assert (after["late_90"] <= after["late_30"]).all()
        assert after["savings"].isna().equals(before["savings"].isna())
    letters = pd.read_csv("runs/letters/notices.csv")
    refused = run.read_table("advice").query("status not in ('approved', 'invalid')")
    assert letters["application"].tolist() == refused["application"].tolist()
    assert letters["text"].str.contains("Lower your total debt from $", regex=False).any()
    assert open_run("runs/candidate").summary["invalidation_rate"] < 0.3
