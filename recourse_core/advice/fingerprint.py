"""What a plan was built from, in a form that two processes can compare.

A table is known by its rows as they were loaded. A model is known by its file and by its scores, since
`module:function` may fetch its weights from anywhere.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.advice.plan import Plan, plan_job
from recourse_core.arrays import Floats
from recourse_core.data.rows import Rows, encode
from recourse_core.errors import InputError, RunError
from recourse_core.job import Job
from recourse_core.models.model import Model
from recourse_core.models.scorer import Scorer, logits_of, sigmoid
from recourse_core.models.screening import screen
from recourse_core.models.state import SCORE_TOLERANCE
from recourse_core.runs.changes import changed, files_unchanged
from recourse_core.runs.hashes import hash_json, hash_model, hash_rows, imported_module, models_of

# Enough to notice new weights, and few enough to score again before every piece that is written.
PROBE_ROWS = 2_000


@dataclass(frozen=True)
class Fingerprint:
    """Each field goes by the keys of the job."""

    rows: dict[str, str]
    """Hashes of the labelled tables."""
    files: dict[str, str]
    """Hashes of the files of the models and of the refit function."""
    scores: dict[str, Floats]
    """The models' scores on the probe rows."""
    tolerance: float
    """How far those scores may differ on another machine."""

    @classmethod
    def of(cls, job: Job, plan: Plan) -> "Fingerprint":
        rows = {"train": hash_rows(plan.train)}
        if plan.sources is not None and plan.sources.recent is not None:
            rows["recent"] = hash_rows(plan.sources.recent.table)
        files = {key: _hash_as_loaded(key, place) for key, place in models_of(job).items()}
        probe = probe_rows(plan)
        scores = {key: _scores(model, probe) for key, model in _models(plan).items()}
        return cls(rows, files, scores, score_tolerance(plan.problem.model))

    @property
    def hashes(self) -> dict[str, str]:
        """For a run's manifest."""
        hashes = self.files | {"rows": hash_json(self.rows)}
        for key, scores in self.scores.items():
            hashes["scores" if key == "model" else f"{key}.scores"] = hash_scores(scores)
        return hashes

    def confirm(self, found: "Fingerprint") -> None:
        """Raises RunError unless `found` was built from the same. It may lack what its own job does not use."""
        expected = self.rows | self.files
        for key, digest in (found.rows | found.files).items():
            if digest != expected[key]:
                raise changed(key)
        for key, scores in found.scores.items():
            confirm_scores(key, scores, self.scores[key], self.tolerance)

    @contextmanager
    def same_model_files(self, job: Job) -> Iterator[None]:
        """For a block that reads the job's models. Raises RunError unless their files are these, before and after."""
        self._confirm_files(job, lambda _, place: hash_model(place))
        yield
        self._confirm_files(job, _hash_as_loaded)

    def _confirm_files(self, job: Job, hash_file: Callable[[str, str], str]) -> None:
        for key, place in models_of(job).items():
            if hash_file(key, place) != self.files[key]:
                raise changed(key)

    def confirm_model(self, model: Model, probe: Rows) -> None:
        """Raises RunError unless the job's model scores as it did. One that was trained here is all in its file."""
        if "model" in self.scores:
            confirm_scores("model", _scores(model, probe), self.scores["model"], self.tolerance)

    def confirm_black_boxes(self, plan: Plan, probe: Rows) -> None:
        """Scores the probe rows again, since a model that is only called may fetch new weights at any call."""
        for key, model in _models(plan).items():
            if is_black_box(model):
                confirm_scores(key, _scores(model, probe), self.scores[key], self.tolerance)


def fingerprinted_plan(job: Job, model_file: str | None = None) -> tuple[Plan, Fingerprint]:
    """`plan_job`, and the fingerprint of the very files that it loaded."""
    loaded = job.model_copy(update={"applicants": None, "model": model_file or job.model})
    with files_unchanged(loaded):
        plan = plan_job(job, model_file)
        return plan, Fingerprint.of(loaded, plan)


def probe_rows(plan: Plan) -> Rows:
    """Rows from all over `train`, with every level, and with each number's extremes and missing value."""
    train = plan.problem.train
    picks = [np.linspace(0, len(train) - 1, PROBE_ROWS).astype(int)]
    for column, cells in zip(train.schema.columns, train.values.T, strict=True):
        if column.is_number:
            filled = np.nan_to_num(cells, nan=column.mean)
            picks.append(np.array([filled.argmin(), filled.argmax(), np.isnan(cells).argmax()]))
        else:
            picks.append(pd.Series(cells).drop_duplicates().index.to_numpy())
    probe = train.take(np.unique(np.concatenate(picks)))
    return replace(probe, source=probe.frame(), positions=np.arange(len(probe)))  # without the rest of `train`


def table_scores(model: Model, table: pd.DataFrame) -> Floats:
    """The real model's score for each row. NaN where it has none."""
    return screen(model, *encode(model.sample.rows.schema, table))[0]


def score_tolerance(model: Model) -> float:
    """Rounding errors in the model's own unit. An amount far from zero has larger ones, which its margin measures."""
    acceptance = model.acceptance
    return (SCORE_TOLERANCE + (model.margin if acceptance.is_amount else 0)) * acceptance.spread


def same_scores(found: Floats, expected: Floats, tolerance: float = SCORE_TOLERANCE) -> bool:
    return np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True)


def hash_scores(scores: Floats) -> str:
    return hashlib.sha256(np.nan_to_num(scores, nan=-1).round(4).tobytes()).hexdigest()


def confirm_scores(key: str, found: Floats, expected: Floats, tolerance: float) -> None:
    if not same_scores(found, expected, tolerance):
        raise other_scores(key)


def other_scores(key: str) -> RunError:
    """The error of a run whose model no longer scores as it did."""
    return RunError(
        f"the job's `{key}` changed during the run: it now gives other scores for the same rows. Put it back to "
        "resume, or give the run a new folder. A model must give a row the same score each time"
    )


def is_black_box(model: Scorer) -> bool:
    return isinstance(model, Model) and model.scorer is model


def _models(plan: Plan) -> dict[str, Scorer]:
    """The user's own models. One that was trained here is all in its file."""
    models: dict[str, Scorer] = {} if plan.trained else {"model": plan.problem.model}
    versions = () if plan.sources is None else plan.sources.versions
    return models | {f"versions.{number}": version.scorer for number, version in enumerate(versions)}


def _scores(model: Scorer, rows: Rows) -> Floats:
    if isinstance(model, Model):
        # A model's own threshold can change while its scores do not.
        return np.append(screen(model, rows, {})[0], model.threshold)
    return sigmoid(logits_of(model, rows))


def _hash_as_loaded(key: str, place: str) -> str:
    digest = hash_model(place)
    if module := imported_module(place):
        # Python imports a module once, so a lasting worker would run its old code under the new file's hash.
        first = vars(sys.modules[module].__spec__).setdefault("recourse_hash", digest)
        if first != digest:
            raise InputError(f"{key}: the module {module} has changed since it was imported; restart the workers")
    return digest
