"""The adviser of a run: calibrated once, saved in the run's folder, and loaded by every worker."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.assignment import LOADING, Assignment, thread_cache
from recourse_core.advice.calibration import FittedBatch, calibration_of
from recourse_core.advice.fingerprint import is_black_box, other_scores, probe_rows
from recourse_core.advice.plan import Plan
from recourse_core.advice.saved import IN_RUN, adviser_hash, load_for_run, save_for_run
from recourse_core.data.rows import Rows
from recourse_core.models.files import load_code
from recourse_core.models.state import ModelChanged
from recourse_core.runs.hashes import models_of
from recourse_core.runs.receipts import VouchingFolder


@dataclass(frozen=True)
class RunAdviser:
    """Where a run's adviser is saved, and how to be sure of it. A worker is sent this, and calls `load`."""

    assignment: Assignment
    hash: str
    unwritten: bytes
    """The parts that only pickle can hold. They are passed around, and never written. Empty for most jobs."""
    probe: Rows
    """The rows on which the fingerprint has the model's scores."""

    @property
    def folder(self) -> VouchingFolder:
        return self.assignment.folder

    def load(self) -> Adviser:
        """Reads no training rows. Raises RunError if the job's models are no longer those that the run began with."""
        cache = thread_cache(self.assignment)
        if cache.adviser is None:
            cache.replay_inputs = None  # frees the refits, if this thread did replays
            cache.adviser = self._read()
        else:
            self.confirm_models()
        return cache.adviser

    def confirm_models(self) -> None:
        """Call it after advising, since a model that is only called may have fetched new weights meanwhile."""
        adviser = thread_cache(self.assignment).adviser
        assert adviser is not None
        with _naming_a_changed_model():
            adviser.confirm_models()
        if is_black_box(adviser.problem.model):
            self.assignment.fingerprint.confirm_model(adviser.problem.model, self.probe)

    def _read(self) -> Adviser:
        job = self.assignment.job
        fingerprint = self.assignment.fingerprint
        with LOADING, fingerprint.same_model_files(job), _naming_a_changed_model():
            if job.refit:
                load_code(job.refit)  # a pickled model may need classes from that module
            adviser = load_for_run(f"{self.folder}/{IN_RUN}", self.unwritten, self.hash)
        fingerprint.confirm_model(adviser.problem.model, self.probe)
        return adviser


def save_adviser(assignment: Assignment, plan: Plan, fitted: Sequence[FittedBatch]) -> RunAdviser:
    """Calibrates the promise on the folder's refits and replays, and saves the adviser beside them."""
    job = assignment.job
    place = f"{assignment.folder}/{IN_RUN}"
    probe = probe_rows(plan)
    # The saved adviser knows its models by their files and scores as they are now.
    assignment.fingerprint.confirm_black_boxes(plan, probe)
    with assignment.fingerprint.same_model_files(job):
        adviser = Adviser.of(plan, calibration_of(assignment, plan, fitted, job.method))
        unwritten = save_for_run(adviser, place, models_of(job))
    assignment.fingerprint.confirm_black_boxes(plan, probe)
    return RunAdviser(assignment, adviser_hash(place), unwritten, probe)


@contextmanager
def _naming_a_changed_model() -> Iterator[None]:
    try:
        yield
    except ModelChanged as error:
        raise other_scores(error.role) from None
