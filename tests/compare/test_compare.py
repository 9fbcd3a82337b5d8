import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.compare.comparison import prepare_comparison
from recourse_core.compare.report import finding
from recourse_core.compare.settings import ComparisonSettings
from recourse_core.compare.steps import run_comparison
from recourse_core.job import Job
from recourse_core.runs import Folder
from tests.monitor.bank import Bank


@pytest.fixture
def job(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(1_500, 2)), columns=["a", "b"])
    rows.assign(good=rows["a"] + rows["b"] > random.logistic(size=len(rows))).to_csv(tmp_path / "t.csv", index=False)
    keys = {"target": "good", "favourable": True, "actions": {"a": {}, "b": {}}, "invalidation": 0.1}
    return Job.model_validate({"train": f"{tmp_path}/t.csv", **keys})


def compared(job, folder, **settings):
    run_comparison(prepare_comparison(job, ComparisonSettings.model_validate(settings)), Folder(folder))
    return pd.read_parquet(folder / "comparison").set_index("name"), Folder(folder).read_json("summary.json")


def test_stricter_promises_cost_more_and_lose_about_what_they_say(job, tmp_path):
    table, summary = compared(job, tmp_path / "out", methods=[{}], targets=[0.05, 0.3], people=200, unseen=144)
    assert table.index.tolist() == ["nearest", "nearest at 30%", "nearest at 5%"]
    assert table["mean_cost"].is_monotonic_increasing
    assert table["cost_over_cheapest"].tolist() == pytest.approx(
        (table["mean_cost"] / table["mean_cost"].iloc[0] - 1).tolist(), abs=0.03
    )
    np.testing.assert_allclose(table["invalidation"], [0.5, 0.3, 0.05], atol=0.13)
    assert (summary["best"], summary["applicants"]) == ("nearest at 5%", 200)
    assert "Drift is not covered" in (tmp_path / "out/report.html").read_text()


def test_refits_that_flatter_every_choice_do_not_make_a_looser_promise_the_best(job, tmp_path):
    table, summary = compared(job, tmp_path / "out", methods=[{}], targets=[0.1, 0.12], people=200)
    assert table["invalidation"]["nearest at 12%"] < 0.1
    assert summary["best"] == "nearest at 10%"


def test_the_test_models_share_no_draw_with_the_promise(job):
    comparison = prepare_comparison(
        job.model_copy(update={"recent": job.train}), ComparisonSettings(methods=[job.method], targets=[0.01])
    )
    sources = comparison.plan.sources
    pools = {source.name: source.pool for source in sources.replayed}

    def seeds(batches):
        return {pools[key.pool].draw(key).seed for batch in batches for key in batch.keys}

    assert sources.replayed[0].replay_count >= 99
    assert len(seeds(comparison.unseen)) == 2 * 72
    assert not seeds(comparison.unseen) & seeds(sources.batches)


def test_real_later_models_test_a_job_without_refits(tmp_path):
    bank = Bank(tmp_path)
    with pytest.raises(InputError, match="no model to test"):
        prepare_comparison(bank.job(), ComparisonSettings(methods=[{}]))
    later = [bank.model(51_000), bank.model(51_000, 53_000)]
    table, summary = compared(bank.job(), tmp_path / "out", methods=[{}], targets=[0.05], models=later)
    assert table["invalidation"].tolist() == [1, 0.125]
    assert table["worst_update"].tolist() == [1, 0.25]
    assert table["cost_over_cheapest"].tolist() == pytest.approx([0, 2_100 / 10_500], abs=0.012)
    assert summary["best"] is None


def test_a_goal_that_only_fragile_advice_misses_is_told_apart():
    entry = {"name": "nearest at 5%", "target": 0.05, "share_fragile": 0.29, "invalidation_of_promised": 0.034}
    summary = {"refused": 100, "goal": 0.05, "best": None}
    assert "promised advice loses 3.4%, but 29% of those refused" in finding(summary | {"entries": [entry]})
    assert finding(summary | {"entries": [entry | {"share_fragile": 0}]}).endswith("or allow larger changes.")


def test_a_wrong_method_is_refused_at_the_start(job):
    with pytest.raises(InputError, match="did you mean 'wachter'"):
        prepare_comparison(job, ComparisonSettings.model_validate({"methods": [{"name": "wachtr"}]}))


@pytest.mark.processes
def test_the_command(job, tmp_path, recourse):
    (tmp_path / "job.yaml").write_text(job.model_dump_json())
    options = ["--method", "nearest", "--target", "0.1", "--people", "50", "--unseen", "36"]
    done = recourse("compare", tmp_path / "job.yaml", "--out", tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    assert "nearest at 10%" in done.stdout
    here = compared(job, tmp_path / "here", methods=[{}], targets=[0.1], people=50, unseen=36)[0]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/comparison").set_index("name"), here)
