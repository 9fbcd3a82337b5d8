"""`recourse notices` on a run with many refused people: its seconds, and the peak memory of any of its processes.

    python -m benchmarks.notices [--people 1000000] [--workers 2]

The run is the Adult example's, with its refused people repeated under new ids, and each given other amounts so that
formatted values cannot all be remembered.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.scale import RECOURSE, measure
from recourse_core.advice.intake import take_in
from recourse_core.advice.steps import advise_all
from recourse_core.job import Job, load_job
from recourse_core.runs import claim
from recourse_flows.flows.plumbing.options import EXAMPLE_JOB

PART_ROWS = 200_000
AMOUNTS = 5_000


def worded_example() -> Job:
    job = load_job(EXAMPLE_JOB)
    reasons = {name: {"text": f"Your {name.replace('_', ' ')}", "code": code} for code, name in enumerate(job.columns)}
    columns = {name: {"name": name.replace("_", " ")} for name in job.actions}
    columns["capital_gain"]["unit"] = "money"
    return Job(**job.model_dump(exclude_defaults=True) | {"reasons": reasons, "notices": {"columns": columns}})


def with_other_amounts(changes: pa.ChunkedArray, random: np.random.Generator) -> pa.Array:
    lists = changes.combine_chunks()
    items = lists.flatten()
    is_money = pc.equal(items.field("column"), "capital_gain")
    amounts = pa.array(100 * random.integers(1, AMOUNTS, len(items))).cast(items.field("to").type)
    fields = [
        pc.if_else(is_money, amounts, items.field(field.name))
        if field.name in ("to", "low")
        else items.field(field.name)
        for field in items.type
    ]
    return pa.ListArray.from_arrays(lists.offsets, pa.StructArray.from_arrays(fields, fields=list(items.type)))


def write_run(place: Path, people: int) -> None:
    intake = take_in(worded_example())
    random = np.random.default_rng(0)
    with claim(place, "advise", intake.identity) as claimed:
        about = advise_all(intake, claimed.folder)
        refused = pq.read_table(place / "advice").filter(pc.field("status") != "approved")
        claimed.folder.remove("advice")
        for part, first in enumerate(range(0, people, PART_ROWS)):
            ids = np.arange(first, min(first + PART_ROWS, people))
            table = refused.take(ids % len(refused)).set_column(0, "row", pa.array(ids))
            changes = with_other_amounts(table["changes"], random)
            table = table.set_column(table.column_names.index("changes"), "changes", changes)
            claimed.folder.write_table("advice", table, part)
        claimed.finish({"about": about})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--workers", default="2")
    options = parser.parse_args()
    for people in options.people:
        with tempfile.TemporaryDirectory() as folder:
            write_run(Path(folder, "run"), people)
            run = measure(RECOURSE, "notices", f"{folder}/run", "--out", f"{folder}/out", "--workers", options.workers)
            megabytes = Path(folder, "out/notices.csv").stat().st_size / 1e6
        peak = max(run.peak_mb.values())
        print(
            f"{people:,} notices, with documents: {run.seconds:.0f} s, {megabytes:,.0f} MB of CSV, peak {peak:,.0f} MB"
        )


if __name__ == "__main__":
    main()
