"""Calibrating a run's promise on the workers: first the refits, then the replays. Each piece is done only once."""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from recourse_core.advice.assignment import Assignment, confirm_models, plan_of, rebuilt_plan, thread_cache
from recourse_core.advice.fingerprint import is_black_box
from recourse_core.advice.plan import Plan
from recourse_core.job import MethodChoice
from recourse_core.models import storage
from recourse_core.models.scorer import Scorer
from recourse_core.promise.promise import Calibration
from recourse_core.promise.refits import Refit
from recourse_core.promise.replay import Record, run_replay
from recourse_core.promise.scales import measure
from recourse_core.promise.sources import FitBatch, Replay, Sources
from recourse_core.promise.splits import FitKey
from recourse_core.runs import WORK, deliver, is_delivered
from recourse_core.runs.fanout import Numbered, numbered
from recourse_core.runs.hashes import hash_json

RefitBatch = Numbered[FitBatch]

# A task should take well over the fifth of a second that Prefect spends on it.
LINEAR_REPLAYS_A_TASK = 30
OTHER_REPLAYS_A_TASK = 7


@dataclass(frozen=True)
class FittedBatch:
    """The outcome of fitting one batch of refits."""

    number: int
    pickled: bytes | None
    """The refits, where only pickle can hold them. They are passed around, and never written. Else they are a file."""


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
        return f"retrainings {first.number + 1} to {last.number + 1} on the {first.source} rows"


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


@dataclass(frozen=True)
class DueCalibration:
    refits: list[RefitBatch]
    replays: list[ReplayBatch]


def due_calibration(assignment: Assignment, plan: Plan, methods: Sequence[MethodChoice]) -> DueCalibration:
    """The refits, and the replays of these methods, that the run's folder lacks."""
    sources = plan.sources
    folder = assignment.folder
    if sources is None or not sources.replayed or not methods:
        return DueCalibration([], [])
    batches = [batch for method in methods for batch in _replay_batches(sources, method)]
    replays = [batch for batch in batches if not is_delivered(folder, batch.piece)]
    # Replays need every refit, while advice needs only some.
    wanted = range(len(sources.batches)) if replays else _advice_batches(sources)
    refits = [batch for batch in numbered(sources.batches) if batch.number in wanted]
    return DueCalibration([batch for batch in refits if not is_delivered(folder, _refit_piece(batch.number))], replays)


def refit(assignment: Assignment, batch: RefitBatch) -> FittedBatch:
    """Fits one batch, and writes it if every model in it was converted."""
    sources = plan_of(assignment).sources
    assert sources is not None
    refits = sources.fit(batch.item)
    if not all(_is_plain_data(each.scorer) for each in refits):
        confirm_models(assignment)
        return FittedBatch(batch.number, cloudpickle.dumps(refits))
    piece = _refit_piece(batch.number)
    deliver(assignment.folder, piece, {_file(piece): storage.to_bytes(refits)})
    return FittedBatch(batch.number, None)


def _is_plain_data(scorer: Scorer) -> bool:
    return not is_black_box(scorer) and storage.is_own_data(type(scorer))


def _refits(
    assignment: Assignment, sources: Sources, numbers: Iterable[int], fitted: Sequence[FittedBatch]
) -> dict[FitKey, Refit]:
    pickled = {batch.number: batch.pickled for batch in fitted if batch.pickled}
    refits: dict[FitKey, Refit] = {}
    for number in numbers:
        found = pickle.loads(pickled[number]) if number in pickled else _read(assignment, _refit_piece(number))
        refits.update(zip(sources.batches[number].keys, found, strict=True))
    return refits


def _read(assignment: Assignment, piece: str) -> Any:
    return storage.from_bytes(assignment.folder.read_bytes(_file(piece)))


def replay(assignment: Assignment, batch: ReplayBatch, fitted: Sequence[FittedBatch]) -> None:
    """Writes the batch's records, with the scales that they were measured in."""
    plan = plan_of(assignment)
    if batch.method != assignment.job.method:
        plan = rebuilt_plan(assignment, assignment.job.model_copy(update={"method": batch.method}))
    assert plan.sources is not None
    cache = thread_cache(assignment)
    if cache.replay_inputs is None:
        refits = _refits(assignment, plan.sources, range(len(plan.sources.batches)), fitted)
        cache.replay_inputs = (refits, measure(plan.sources, refits))
    refits, scales = cache.replay_inputs
    records = [run_replay(plan.sources, plan.method, each, refits, scales) for each in batch.replays]
    deliver(assignment.folder, batch.piece, {_file(batch.piece): storage.to_bytes([scales, records])})


def calibration_of(
    assignment: Assignment, plan: Plan, fitted: Sequence[FittedBatch], method: MethodChoice
) -> Calibration:
    """What the refits and this method's replays found."""
    sources = plan.sources
    if sources is None or not sources.replayed:
        return Calibration()
    thread_cache(assignment).replay_inputs = None  # frees the refits that served only the replays
    records: dict[str, list[Record]] = {}
    for batch in _replay_batches(sources, method):
        scales, found = _read(assignment, batch.piece)
        records.setdefault(batch.replays[0].source, []).extend(found)
    return Calibration(_refits(assignment, sources, _advice_batches(sources), fitted), scales, records)
