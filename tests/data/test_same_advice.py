"""From messy files to advice: the whole way gives the clean table's advice."""

import pandas as pd
import pytest

from recourse_core.data.tables import BUILT_IN, read_table
from recourse_core.job import load_job
from tests.monitor.bank import advise

TABLE = read_table("builtin:german")[:300].assign(
    amount=lambda rows: rows["amount"] + 0.25, checking=lambda rows: rows["checking"].replace("no account", None)
)


def messy_text(table, path):
    text = table.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",", na_rep="?").replace(";", "; ")
    path.write_bytes(("\ufeffLoans, March\n\n" + text.replace("\n", "\n;;\n", 3)).replace("\n", "\r").encode())


def workbook(table, path):
    table.rename(columns=str.title).to_excel(path, index=False, startrow=2, na_rep="NA")


def advice_from(folder, save, suffix):
    folder.mkdir()
    places = {"train": folder / f"train.{suffix}", "applicants": folder / f"today.{suffix}"}
    save(TABLE[:250], places["train"])
    save(TABLE[250:], places["applicants"])
    changes = {key: str(place) for key, place in places.items()} | {"invalidation": None}
    run = advise(load_job(BUILT_IN / "german.yaml").model_copy(update=changes), folder / "run", shard_rows=30)
    return pd.read_parquet(run / "counterfactuals")


@pytest.mark.parametrize(("save", "suffix"), [(messy_text, "csv"), (workbook, "xlsx")])
def test_messy_files_give_the_clean_tables_advice(tmp_path, save, suffix):
    clean = advice_from(tmp_path / "clean", pd.DataFrame.to_parquet, "parquet")
    assert len(clean) > 5
    pd.testing.assert_frame_equal(advice_from(tmp_path / "messy", save, suffix), clean, check_exact=True)
