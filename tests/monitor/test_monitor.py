"""The monitor's steps on real run folders."""

import joblib
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from recourse_core import InputError
from recourse_core.data.datasets import load_dataset
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.issued import inspect
from recourse_core.monitor.report import finding
from recourse_core.monitor.steps import rescore
from recourse_core.runs import Folder
from tests.monitor.bank import SOUTH, Bank, advise, people
from tests.support.services import until


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


def test_losses_overall(bank):
    bank.advise("monday")
    summary = bank.monitor("1", bank.model(51_000, 53_000))
    rows = bank.table("1/invalidation")
    assert rows["client"].tolist() == list(range(20))
    assert rows["still_valid"].tolist() == [client % 4 != 0 for client in range(20)]
    assert (set(rows["run"]), set(rows["alternative"])) == ({"monday"}, {0})
    assert (summary["invalidation_rate"], summary["update"]["evidence"], summary["promise_broken"]) == (0.25, 5, False)
    assert summary["interval"] == pytest.approx([0.1119, 0.4687], abs=1e-4)  # Wilson's, for 5 of 20
    assert summary["margin"] == pytest.approx(2 * (0.25 - 0.05))
    assert "so there is no alarm yet" in (bank.folder / "checks/1/report.html").read_text()


def crowd(sizes, first=0):
    """Refused people, so many in each region."""
    regions = [region for region, size in sizes.items() for _ in range(size)]
    return people(first, len(regions)).assign(income=40_000, region=regions)


def test_losses_by_group_leave_out_groups_of_fewer_than_30(bank):
    advise(bank.job(crowd({"north": 31, SOUTH: 30, "hamlet": 29})), bank.folder / "runs/monday", shard_rows=25)
    summary = bank.monitor("1", bank.model(51_000, 53_000))
    assert {label: each["rate"] for label, each in summary["groups"]["region"].items()} == {"north": 0, SOUTH: 1}
    assert summary["lost"] == 59
    page = (bank.folder / "checks/1/report.html").read_text()
    assert "&lt;b&gt;south" in page
    assert "<b>south" not in page
    assert "hamlet" not in page + (bank.folder / "checks/1/summary.json").read_text()


def test_a_groups_size_is_in_people_and_its_promised_part_has_the_same_floor(bank):
    few = crowd({"north": 1, SOUTH: 15})
    for day in ("monday", "tuesday"):
        advise(bank.job(few, day), bank.folder / "runs" / day, shard_rows=50)
    unpromised = bank.job(crowd({"north": 29}, 100), invalidation=None, tau=None)
    advise(unpromised, bank.folder / "runs/cheapest", shard_rows=50)
    groups = bank.monitor("1", bank.model(53_000))["groups"]["region"]
    assert {label: (each["people"]["pieces"], each["promised"]) for label, each in groups.items()} == {
        "north": (30, None)
    }
    assert "north" not in (bank.folder / "checks/1/report.html").read_text()


def test_only_promised_advice_counts_toward_the_alarm(bank):
    # Five people can reach 50,000 but not 52,100 by income, and those above them can also use their savings.
    actions = {"income": {"step": 100, "max_change": 6_000}, "savings": {"step": 100, "max_change": 2_500, "weight": 9}}
    run = bank.advise("monday", actions=actions, alternatives=2)
    bank.advise("cheapest", people(100), invalidation=None, tau=None)
    summary = bank.monitor("1", bank.model(52_050))
    issued = pd.concat([pd.read_parquet(run / table) for table in ("counterfactuals", "alternative_counterfactuals")])
    expected = ((issued["income"] + issued["savings"]) < 52_050).sum() + 20
    assert (summary["pieces"], summary["lost"]) == (len(issued) + 20, expected)
    assert all(summary["kinds"][kind]["lost"] for kind in ("fragile", "alternative", "unpromised"))
    assert (summary["update"]["lost"], summary["promise_broken"]) == (0, False)
    assert summary["update"]["advised"] == (pd.read_parquet(run / "advice")["status"] == "advised").sum()


def test_evidence_adds_up_over_updates_each_judged_on_the_advice_just_before_it(bank):
    bank.advise("monday")
    second = bank.model(50_000, 53_000)
    third = bank.model(50_000, 56_000)
    assert not bank.monitor("1", second)["promise_broken"]
    bank.advise("tuesday", people(100), model=second, margin=0.1)
    bank.advise("wednesday", people(200), model=third)  # made for the new model, so not yet at risk
    summary = bank.monitor("2", third)
    assert [name for name, run in summary["runs"].items() if run["judged"]] == ["tuesday"]
    assert [each["evidence"] for each in summary["history"]] == pytest.approx([5, 5 * (6 / 21) / 0.05])
    assert summary["kinds"]["promised"]["pieces"] == summary["update"]["advised"] == 21
    assert (summary["promise_broken"], summary["already_alarmed"]) == (True, False)
    assert summary["margin"] == pytest.approx(0.1 + 2 * (6 / 21 - 0.05), abs=1e-4)
    assert "after other bad updates" in (bank.folder / "checks/2/report.html").read_text()

    again = bank.monitor("3", third)
    assert (len(again["history"]), again["margin"], again["already_alarmed"]) == (2, summary["margin"], True)
    assert finding(again).startswith("The model is unchanged since the check of 20")


def test_the_same_advice_under_two_models_is_not_twice_the_evidence(bank):
    bank.advise("monday")
    bank.monitor("1", bank.model(50_000, 53_000))
    update = bank.monitor("2", bank.model(50_000, 54_000))["update"]
    assert (update["repeated"], update["evidence"], update["broken"]) == (True, 5, False)
    assert bank.monitor("3", bank.model(60_000))["promise_broken"]


def test_the_runs_own_model_is_no_update(bank):
    bank.advise("monday", model="logistic", columns=["income"], tau=None, refits=19)
    summary = bank.monitor("1", "logistic")
    assert (summary["invalidation_rate"], summary["update"], summary["history"]) == (0, None, [])
    assert finding(summary).startswith("The model is unchanged, and the advice of all")


def test_fresh_advice_goes_once_to_those_whose_latest_advice_broke(bank):
    bank.advise("monday")
    bank.advise("tuesday", people().query("client in (0, 4)").assign(income=[45_000, 60_000]))
    model = bank.model(50_000, 53_000)
    summary = bank.monitor("1", model, bank.job())
    assert bank.table("1/broken")[["client", "income"]].values.tolist() == [
        [8, 38_000],
        [12, 42_000],
        [16, 46_000],
        [0, 45_000],
    ]
    fresh = bank.table("1/fresh/counterfactuals")
    needed = 53_000 + 5_000 * (0.405465 + summary["margin"])  # the log-odds of threshold + tau, and the margin
    assert len(fresh) == 4
    assert fresh["income"].between(needed, needed + 100).all()

    again = bank.monitor("2", model, bank.job())
    assert [again["runs"]["1/fresh"][key] for key in ("pieces", "lost", "judged")] == [4, 0, False]
    assert not (bank.folder / "checks/2/fresh").exists()


def test_row_numbers_of_different_runs_are_different_people(bank):
    bank.advise("monday", id=None)
    bank.monitor("1", bank.model(50_000, 53_000), bank.job(id=None))
    assert bank.table("1/fresh/advice")["row"].tolist() == [0, 4, 8, 12, 16]
    bank.advise("tuesday", people()[:2], id=None)
    bank.monitor("2", bank.model(50_000, 65_000), bank.job(id=None))
    assert bank.table("2/fresh/advice")["row"].tolist() == [
        *(f"monday/{row}" for row in (0, 4, 8, 12, 16)),
        "tuesday/0",
    ]


def test_the_jobs_threshold_judges(bank):
    bank.advise("monday")
    assert bank.monitor("1", bank.model(50_001), bank.job(threshold=0.7))["invalidation_rate"] == 1


def test_a_pipeline_gets_the_types_and_labels_of_the_runs_training_table(bank):
    """The new model learnt 1 for a bad outcome, and picks its categories by type."""
    rows = load_dataset("german").rows[["duration", "amount", "savings", "credit"]]
    train = rows[:700].astype({"savings": "category"})
    train.to_parquet(bank.folder / "german.parquet")
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")), remainder=StandardScaler()
    )
    for name, known in {"old": train[300:], "new": train[:400]}.items():
        model = make_pipeline(encoder, LogisticRegression()).fit(known.iloc[:, :3], (known["credit"] == "bad") * 1)
        joblib.dump(model, bank.folder / f"{name}.joblib")
    keys = {"train": f"{bank.folder}/german.parquet", "target": "credit", "favourable": "good", "threshold": 0.7}
    keys |= {"id": None, "columns": None, "groups": [], "actions": {"duration": {}}, "tau": 0.02}
    run = bank.advise("monday", rows[700:760], model=f"{bank.folder}/old.joblib", **keys)
    bank.monitor("1", f"{bank.folder}/new.joblib")
    advised = pd.read_parquet(run / "counterfactuals").drop(columns="row").astype({"savings": "category"})
    expected = model.predict_proba(advised)[:, 0]
    assert 0 < (expected >= 0.7).sum() < len(expected)
    assert bank.table("1/invalidation")["new_score"].tolist() == pytest.approx(expected)
    assert bank.table("1/invalidation")["still_valid"].tolist() == (expected >= 0.7).tolist()
    (bank.folder / "german.parquet").unlink()
    with pytest.raises(InputError, match="name another with --job"):
        bank.monitor("2", f"{bank.folder}/new.joblib")


def test_runs_without_advice_and_no_runs(bank):
    bank.advise("monday", people()[30:])
    assert bank.monitor("1", bank.model(51_000))["invalidation_rate"] is None
    assert bank.table("1/invalidation").empty
    absent = [f"{bank.folder}/absent"]
    with pytest.raises(InputError, match="no folder"):
        inspect(absent, "logistic", None, None, Watch())
    folder = Folder(bank.folder / "first-night")
    rescore(inspect(absent, "logistic", None, absent[0], Watch(), allow_empty=True), [], folder)
    assert "nothing to check" in folder.read_bytes("report.html").decode()


def test_a_model_that_needs_a_column_which_the_advice_lacks(bank):
    bank.advise("monday", model="logistic", columns=["income"], invalidation=None)
    with pytest.raises(InputError, match="needs the column 'savings'"):
        bank.monitor("1", bank.model(50_000), bank.job())


@pytest.mark.processes
def test_the_command_alarms_emits_its_event_and_advises_again(bank, recourse, prefect):
    run = bank.advise("monday")
    (bank.folder / "job.yaml").write_text(bank.job().model_dump_json())
    out = bank.folder / "checks"
    done = recourse("monitor", run, "--model", bank.model(55_000), "--job", bank.folder / "job.yaml", "--out", out)
    assert done.returncode == 3, done.stderr
    assert "The promise is broken" in done.stdout
    assert len(pd.read_parquet(out / "fresh/counterfactuals")) == 20

    def events():
        found = prefect.call("POST", "/events/filter", {"filter": {"event": {"name": ["recourse.promise.broken"]}}})[
            "events"
        ]
        return [event["payload"] for event in found if event["payload"].get("out") == str(out)]

    (payload,) = until(events, "the event")
    assert (payload["invalidation_rate"], payload["promised"]) == (1, 0.05)
