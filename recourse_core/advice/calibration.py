"""Calibrating a run's promise on the workers: first the refits, then the replays. Each piece is done only once."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import cloudpickle

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.assignment import Assignment, confirm_models, kept, plan_of, rebuilt_plan
from recourse_core.advice.plan import Plan
from recourse_core.job import MethodChoice
from recourse_core.models import storage
from recourse_core.models.forest import Forest, Nodes
from recourse_core.models.network import Network
from recourse_core.promise.promise import Calibration
from recourse_core.promise.refits import Refit
from recourse_core.promise.replay import Record, run_replay
from recourse_core.promise.scales import Resemblance, Scale, Scales, measure
from recourse_core.promise.sources import Replay, Sources
from recourse_core.promise.splits import FitKey
from recourse_core.runs import WORK, deliver, is_delivered
from recourse_core.runs.fanout import Fanout
from recourse_core.runs.hashes import hash_json

Unwritten = Mapping[int, bytes]
"""The batches of refits that only pickle can hold, by number. They are passed around, and never written."""

# A task should take well over the fifth of a second that Prefect spends on it.
LINEAR_REPLAYS_A_TASK = 30
OTHER_REPLAYS_A_TASK = 7
_STORED = {each.__name__: each for each in (Refit, Network, Forest, Nodes, Record, Scales, Scale, Resemblance)}


@dataclass(frozen=True)
class ReplayBatch:
    method: MethodChoice
    replays: Sequence[Replay]

    @property
    def piece(self) -> str:
        first = self.replays[0]
        return f"replay-{hash_json(self.method.model_dump(mode='json'))[:12]}-{first.source}-{first.number:06d}"

    def __str__(self) -> str:
        first = self.replays[0]
        last = self.replays[-1]
        return f"replay retrainings {first.number + 1} to {last.number + 1} on the {first.source} rows"


def _replay_batches(sources: Sources, method: MethodChoice) -> list[ReplayBatch]:
    batches = []
    for source in sources.replayed:
        size = OTHER_REPLAYS_A_TASK if source.is_bagged else LINEAR_REPLAYS_A_TASK
        batches += [ReplayBatch(method, source.replays[at : at + size]) for at in range(0, len(source.replays), size)]
    return batches


def _refit_piece(number: int) -> str:
    return f"refit-{number:06d}"


def _file(piece: str) -> str:
    return f"{WORK}/calibration/{piece}.safetensors"


def _advice_batches(sources: Sources) -> list[int]:
    needed = sources.advice_keys
    return [number for number, batch in enumerate(sources.batches) if not needed.isdisjoint(batch.keys)]


def calibrate_all(assignment: Assignment, plan: Plan, fanout: Fanout, methods: Sequence[MethodChoice] = ()) -> Any:
    """Does the refits and replays that the folder lacks, by default for the job's method.

    Gives the shared `Unwritten` that `calibration_of` takes.
    """
    sources = plan.sources
    folder = assignment.folder
    if sources is None or not sources.replayed:
        return {}
    batches = [batch for method in methods or [assignment.job.method] for batch in _replay_batches(sources, method)]
    replays = [batch for batch in batches if not is_delivered(folder, batch.piece)]
    for_advice = _advice_batches(sources)
    wanted = range(len(sources.batches)) if replays else for_advice
    due = [number for number in wanted if not is_delivered(folder, _refit_piece(number))]

    def name(_: Assignment, number: int) -> str:
        return f"refit batch {number + 1} of {len(sources.batches)}"

    pickles = fanout.tasks("refit", name)(refit, repeat(assignment), due)
    unwritten = {number: data for number, data in zip(due, pickles, strict=True) if data}
    if replays:
        shared = fanout.share(unwritten)
        fanout.tasks("replay", lambda _, batch, __: str(batch))(replay, repeat(assignment), replays, repeat(shared))
    return fanout.share({number: unwritten[number] for number in for_advice if number in unwritten})


def refit(assignment: Assignment, number: int) -> bytes | None:
    """Fits one batch. It is written if every model was converted, and else returned."""
    sources = plan_of(assignment).sources
    assert sources is not None
    refits = sources.fit(sources.batches[number])
    if not all(isinstance(each.scorer, Network | Forest) for each in refits):
        confirm_models(assignment)
        return cloudpickle.dumps(refits)
    deliver(assignment.folder, _refit_piece(number), {_file(_refit_piece(number)): storage.to_bytes(refits)})
    return None


def _refits(assignment: Assignment, numbers: Iterable[int], unwritten: Unwritten) -> dict[FitKey, Refit]:
    sources = plan_of(assignment).sources
    assert sources is not None
    refits: dict[FitKey, Refit] = {}
    for number in numbers:
        found = pickle.loads(unwritten[number]) if number in unwritten else _read(assignment, _refit_piece(number))
        refits.update(zip(sources.batches[number].keys, found, strict=True))
    return refits


def _read(assignment: Assignment, piece: str) -> Any:
    return storage.from_bytes(assignment.folder.read_bytes(_file(piece)), _STORED)


def replay(assignment: Assignment, batch: ReplayBatch, unwritten: Unwritten) -> None:
    """Writes the batch's records, with the scales that they were measured in."""
    plan = plan_of(assignment)
    if batch.method != assignment.job.method:
        plan = rebuilt_plan(assignment, assignment.job.model_copy(update={"method": batch.method}))
    assert plan.sources is not None
    if "refits" not in (built := kept(assignment)):
        refits = _refits(assignment, range(len(plan.sources.batches)), unwritten)
        built["refits"] = refits, measure(plan.sources, refits)
    refits, scales = built["refits"]
    records = [run_replay(plan.sources, plan.method, each, refits, scales) for each in batch.replays]
    deliver(assignment.folder, batch.piece, {_file(batch.piece): storage.to_bytes([scales, records])})


def calibration_of(assignment: Assignment, unwritten: Unwritten, method: MethodChoice) -> Calibration:
    """What `calibrate_all` found for this method."""
    sources = plan_of(assignment).sources
    if sources is None or not sources.replayed:
        return Calibration()
    kept(assignment).pop("refits", None)  # most of them served only the replays
    records: dict[str, list[Record]] = {}
    for batch in _replay_batches(sources, method):
        scales, found = _read(assignment, batch.piece)
        records.setdefault(batch.replays[0].source, []).extend(found)
    return Calibration(_refits(assignment, _advice_batches(sources), unwritten), scales, records)


def adviser_of(assignment: Assignment, unwritten: Unwritten) -> Adviser:
    if "adviser" not in (built := kept(assignment)):
        built["adviser"] = Adviser(plan_of(assignment), calibration_of(assignment, unwritten, assignment.job.method))
    return built["adviser"]
