"""A run's replays, and what it tells a validator and an applicant."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest

from recourse_core import advise, prepare
from recourse_core.advice import steps
from recourse_core.advice.intake import take_in
from recourse_core.advice.show import person_text
from recourse_core.advice.steps import advise_all
from recourse_core.job import Job
from recourse_core.runs import Folder
from tests.promise.lenders import LABELS, names, population

ACTIONS = {name: {"direction": "up", "max_change": 1} for name in names(2)}


def people(count, seed):
    groups = np.random.default_rng(seed).choice(["north", "south"], count)
    return population(count, seed).assign(region=["island", *groups[1:]])


def steps_taken(job, folder, fail_at_replay=None):
    """The refits and replays that one attempt finishes."""
    taken = []

    def watched(name, step, *arguments):
        if (name, taken.count(name)) == ("replay", fail_at_replay):
            raise ConnectionError("the worker was lost")
        taken.append(name)
        return step(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ConnectionError) if fail_at_replay else nullcontext():
        for name in ("refit", "replay"):
            patch.setattr(steps, name, partial(watched, name, getattr(steps, name)))
        advise_all(take_in(job, 700), folder)
    return taken


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    people(1500, 0).to_parquet(folder / "train.parquet")
    people(2600, 1).to_parquet(folder / "applicants.parquet")
    tables = {name: str(folder / f"{name}.parquet") for name in ("train", "applicants")}
    return Job(**tables, **LABELS, actions=ACTIONS, groups=["region"])


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("run"))
    return folder, advise_all(take_in(job), folder)


def test_replays_are_tasks_that_resume_and_give_what_one_process_gives(job, finished, tmp_path):
    folder = Folder(tmp_path)
    first = steps_taken(job, folder, fail_at_replay=1)
    second = steps_taken(job, folder)
    assert first.count("refit") > 1 and "refit" not in second
    assert first.count("replay") == second.count("replay") == 1
    assert folder.read_json("summary.json") == finished[0].read_json("summary.json")
    keys = LABELS | {"actions": ACTIONS, "groups": ["region"]}
    here = advise("logistic", people(2600, 1), train=people(1500, 0), **keys).advice
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "advice")["cost"], here["cost"])


def test_the_summary_and_the_report_hold_the_evidence(finished):
    promise = finished[0].read_json("summary.json")["invalidation"]
    train = promise["evidence"]["sources"]["train"]
    assert promise["refits"] == train["replays"] == len(train["lost_by_replay"]) == 60
    assert 0.02 < train["lost"] < promise["bound_among_advised"] == 0.05
    assert train["single_update"]["median"] < train["lost"] < train["single_update"]["worst"]
    by_region = train["groups"]["region"]
    assert by_region.keys() == {"north", "south"}
    assert (
        min(each["lost"] for each in by_region.values()) <= train["lost"] <= max(e["lost"] for e in by_region.values())
    )
    assert promise["evidence"]["resemblance"]["decisions_apart"] == 0
    report = finished[0].read_bytes("report.html").decode()
    assert "The evidence for the promise" in report and "What another promise would cost" in report


def test_the_price_of_another_target_is_what_a_run_at_that_target_pays():
    keys = LABELS | {"train": population(1500, 0), "actions": ACTIONS}
    applicants = population(300, 1)
    prices = prepare("logistic", **keys).prices(applicants)
    assert [(each["target"], each["has_enough_replays"]) for each in prices] == [
        (0.01, False),
        (0.05, True),
        (0.1, True),
        (0.2, True),
    ]
    for entry in prices[1:]:
        advice = advise("logistic", applicants, invalidation=entry["target"], **keys).advice
        advised = advice[advice["status"] == "advised"]
        assert entry["share_advised"] == pytest.approx(len(advised) / (advice["status"] != "approved").sum(), abs=0.01)
        assert entry["added_cost"] == pytest.approx(
            advised["cost"].sum() / advised["cheapest_cost"].sum() - 1, abs=0.03
        )


def test_everyone_with_advice_has_the_cheapest_changes_too():
    keys = LABELS | {"train": population(1500, 0), "actions": ACTIONS}
    promised = advise("logistic", population(200, 1), **keys).advice
    plain = advise("logistic", population(200, 1), invalidation=None, **keys).advice
    assert {"advised", "fragile"} <= set(promised["status"])

    def asked(advice, column):
        return [[(change["column"], change["from"], change["to"]) for change in row] for row in advice[column]]

    assert asked(promised, "cheapest_changes") == asked(plain, "changes") == asked(plain, "cheapest_changes")
    assert asked(promised, "changes") != asked(plain, "changes")


def test_someone_just_short_of_a_promise_out_of_reach_is_not_asked_for_far_more():
    random = np.random.default_rng(3)
    train = population(600, 0).assign(loan=random.uniform(1_000, 30_000, 600).round(-2))
    train["paid"] &= random.random(600) > train["loan"] / 60_000
    adviser = prepare("logistic", train=train, actions={"loan": {"direction": "down"}}, **LABELS)
    fragile = adviser.advise(train).advice.query("status == 'fragile' and cheapest_cost < 0.3")
    assert len(fragile) >= 3
    assert (fragile["cost"] < 2 * fragile["cheapest_cost"] + 0.2).all()


class Stored:
    """What `person_text` reads of a run."""

    def __init__(self, folder, about):
        self.manifest = {"about": about}
        self.filesystem = folder.filesystem
        self.path = folder.path
        self.parts = lambda table: [f"{table}/part-000000.parquet"] if table == "advice" else []


def test_nobody_is_told_an_average_as_their_own_chance(finished):
    advice = pd.read_parquet(finished[0].path("advice/part-000000.parquet"))
    advised, fragile = (advice[advice["status"] == status].iloc[0] for status in ("advised", "fragile"))
    told = person_text(Stored(*finished), str(advised["row"]))
    assert "on average, the next model refuses at most 5% of promised advice" in told
    assert "The least that works today, with no promise: raise x" in told
    assert fragile["invalidation_bound"] > 0.05
    told = person_text(Stored(*finished), str(fragile["row"]))
    assert f"may refuse up to {fragile['invalidation_bound']:.0%} of such advice" in told


def test_a_group_of_one_is_in_neither_the_summary_nor_the_report(finished):
    summary = finished[0].read_json("summary.json")
    assert summary["groups"]["region"].keys() == {"north", "south"}
    assert summary["people_in_small_groups"] == {"region": 1}
    assert (
        "island" not in finished[0].read_bytes("summary.json").decode() + finished[0].read_bytes("report.html").decode()
    )
