"""The steps of an advise run."""

from itertools import repeat
from typing import Any

from recourse_core.advice.assembly import assemble
from recourse_core.advice.calibration import calibrate_all
from recourse_core.advice.intake import Intake, set_up
from recourse_core.advice.prices import price, sample_of, store_prices, stored_prices
from recourse_core.advice.shards import advise_shard, has_shard
from recourse_core.runs import Folder
from recourse_core.runs.fanout import HERE, Fanout


def advise_all(intake: Intake, folder: Folder, fanout: Fanout = HERE) -> dict[str, Any]:
    """Does whatever the folder lacks, and gives the adviser's description of the job."""
    assignment, shards = set_up(intake, folder, fanout.size)
    is_done = fanout.map(has_shard, repeat(folder), shards)
    left = [shard for shard, done in zip(shards, is_done, strict=True) if not done]
    fanout.log(f"{intake.applicants.rows} applicants; {len(left)} of {len(shards)} shards to do.")
    sources = intake.plan.sources
    has_prices = sources is not None and sources.replayed and intake.applicants.rows
    prices = stored_prices(assignment, shards) if has_prices else []
    if left or prices is None:
        unwritten = calibrate_all(assignment, intake.plan, fanout)
        fanout.tasks("advise", lambda _, shard, __: str(shard))(
            advise_shard, repeat(assignment), left, repeat(unwritten)
        )
    if prices is None:
        (prices,) = fanout.tasks("price", lambda *_: "price other targets")(
            price, [assignment], [sample_of(shards)], [unwritten]
        )
        store_prices(assignment, shards, prices)
    return assemble(intake, folder, shards, prices, fanout)
