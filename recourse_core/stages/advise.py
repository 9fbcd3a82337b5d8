"""The steps of an advise run."""

from itertools import repeat
from typing import Any

from recourse_core.runs import Folder
from recourse_core.stages.assembly import assemble
from recourse_core.stages.calibration import refit_all
from recourse_core.stages.fanout import HERE, Fanout
from recourse_core.stages.intake import Intake, set_up
from recourse_core.stages.shards import advise_shard, has_shard


def advise_all(intake: Intake, folder: Folder, fanout: Fanout = HERE) -> dict[str, Any]:
    """Does whatever the folder lacks, and gives the adviser's description of the job."""
    assignment, shards = set_up(intake, folder, fanout.size)
    is_done = fanout.map(has_shard, repeat(folder), shards)
    left = [shard for shard, done in zip(shards, is_done, strict=True) if not done]
    fanout.log(f"{intake.applicants.rows} applicants; {len(left)} of {len(shards)} shards to do.")
    if left:
        unwritten = refit_all(assignment, intake.plan, fanout)
        fanout.tasks("advise", lambda _, shard, __: str(shard))(
            advise_shard, repeat(assignment), left, repeat(unwritten)
        )
    return assemble(intake, folder, shards, fanout)
