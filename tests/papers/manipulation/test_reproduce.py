import pandas as pd

from recourse_core.papers.manipulation import reproduce as stage
from recourse_core.papers.manipulation.published import PUBLISHED
from recourse_core.papers.reproduce import reproduction_of, run_reproduction
from recourse_core.runs import Folder


def test_every_published_row_has_an_experiment():
    ours = set()
    for each in stage.experiments():
        ours.add((each.table, each.data, each.method, each.variant))
        if each.table == "main":
            ours.add(("3", each.data, each.method, "honest"))
            ours |= {(stage.START_TABLES[each.data], each.data, each.method, at) for at in ("mean", "random", "noise")}
    assert set(PUBLISHED) <= ours


def test_our_figures_stand_beside_the_published_ones_and_missing_data_is_named(tmp_path, monkeypatch):
    chosen = [each for each in stage.experiments() if (each.table, each.method) == ("main", "wachter")]
    monkeypatch.setattr(stage, "experiments", lambda: chosen)
    reproduction = reproduction_of("manipulation", str(tmp_path), seed=0, quick=True)
    folder = Folder(tmp_path / "out")
    summary = run_reproduction(reproduction, folder)
    results = pd.read_parquet(tmp_path / "out" / "results").set_index(["table", "variant"])
    assert set(results["data"]) == {"german"}
    assert results["cost_reduction"]["main", "paper"] > 2 > results["cost_reduction"]["3", "honest"]
    assert results["published_cost_reduction"]["7", "noise"] == 1.38
    page = (tmp_path / "out" / "report.html").read_text()
    assert "(1.38×)" in page
    assert "communities_unnormalised.csv" in page
    assert not reproduction.due(folder) and run_reproduction(reproduction, folder) == summary
    [table] = reproduction.report.tables(summary)
    assert [row[0] for row in table.rows] == ["german, wachter"]
