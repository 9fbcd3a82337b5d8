"""`recourse show` and `recourse init`, as commands."""

import pytest
from typer.testing import CliRunner

from recourse_core import InputError
from recourse_core.job import load_job
from recourse_flows.flows.cli import application
from tests.monitor.bank import Bank, advise, people


def printed(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False).stdout


def test_show_gives_each_piece_of_advice_with_its_promise(tmp_path):
    actions = {"income": {"step": 100}, "savings": {"step": 100, "weight": 2}}
    reasons = {"income": "[red]Low income[/red]\x1b[2J"}
    run = Bank(tmp_path).advise("today", actions=actions, alternatives=2, reasons=reasons)
    text = printed("show", run, 10)
    assert text.startswith(
        "client 10: advised\nRefused with a score of 12%, where it takes 50% or more. To be accepted:\n"
    )
    assert "  - Raise income from 40,000 to 52,100\n" in text
    assert "Alternative 1\nOr, instead:\n  - Raise savings from 0 to 12,100\n" in text
    assert "Every model that the promise covers accepts it." in text
    assert "Drift is not covered." in text
    assert r"[red]Low income[/red]\x1b[2J" in text
    assert "No change is needed." in printed("show", run, 30)


def test_show_tells_ids_apart_as_they_are_written(tmp_path):
    applicants = people()[:3].assign(client=["007", "7", "x"], income=["30000", "40000", "unknown"])
    run = Bank(tmp_path).advise("today", applicants)
    assert "from 30,000" in printed("show", run, "007")
    assert "from 40,000" in printed("show", run, "7")
    assert "could not be scored: income: 'unknown'" in printed("show", run, "x")
    with pytest.raises(InputError, match="nobody whose client is '07'"):
        printed("show", run, "07")


def test_a_drafted_job_runs_and_changes_nothing_until_an_action_is_uncommented(tmp_path):
    rows = people(count=200).rename(columns={"client": "Client ID"})
    rows.assign(Outcome=["refused"] * 100 + ["approved"] * 100).to_csv(tmp_path / "t.csv", sep=";", index=False)
    draft = printed("init", tmp_path / "t.csv", "--target", "outcome")
    for name, text in {"locked": draft, "open": draft.replace("# income:", "income:")}.items():
        (tmp_path / "job.yaml").write_text(text)
        run = advise(load_job(tmp_path / "job.yaml"), tmp_path / name, shard_rows=100)
        assert ("Raise income" in (run / "report.html").read_text()) == (name == "open")
