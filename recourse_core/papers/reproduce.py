"""The papers that can be reproduced."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recourse_core.data.datasets import SOURCES
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion
from recourse_core.runs import Folder
from recourse_core.runs.fanout import HERE, Fanout

PAPERS = ("robust-recourse", "manipulation")


@dataclass(frozen=True)
class Reproduction:
    """A reproduction that has passed its checks."""

    paper: str
    data: str | None
    seed: int
    quick: bool
    identity: dict[str, Any]

    def carry_out(self, out: Folder, fanout: Fanout = HERE) -> dict[str, Any]:
        mapper = fanout.tasks("experiment", lambda experiment, *_: str(experiment))
        keys: dict[str, Any] = {"data": self.data, "seed": self.seed, "quick": self.quick}
        if self.paper == "manipulation":
            from recourse_core.papers.manipulation.reproduce import reproduce_manipulation

            return reproduce_manipulation(out, mapper, **keys)
        from recourse_core.papers.robust_recourse.reproduce import reproduce_robust

        return reproduce_robust(out, mapper, **keys)


def reproduction_of(paper: str, data: str | None, seed: int, quick: bool) -> Reproduction:
    if paper not in PAPERS:
        raise InputError(f"there is no paper {paper!r}{suggestion(paper, PAPERS)}; choose {' or '.join(PAPERS)}")
    if not 0 <= seed < 2**31 - 1:
        raise InputError(f"seed: {seed} is not between 0 and {2**31 - 2}")
    if data and not Path(data).is_dir():
        raise InputError(f"data: {data} is not a folder")
    if paper == "robust-recourse":
        from recourse_core.papers.robust_recourse.reproduce import at_hand

        at_hand(data)
    files = [path for name in SOURCES if data and (path := Path(data, name)).is_file()]
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    return Reproduction(paper, data, seed, quick, {"paper": paper, "seed": seed, "quick": quick, "hashes": hashes})
