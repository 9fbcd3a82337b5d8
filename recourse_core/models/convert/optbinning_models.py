"""optbinning's scorecards, and its BinningProcess as a step of a pipeline."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, FitData, Part
from recourse_core.models.convert.estimators import Estimator
from recourse_core.models.features import as_matrix
from recourse_core.models.links import IDENTITY_LINK
from recourse_core.models.network import Dense
from recourse_core.models.structure import Effect, Shape, Stage

_BINNINGS = {"OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning"}


class ScorecardAdapter(Adapter):
    """A scorecard gives its estimator's probabilities, or for a job with `accept`, its points."""

    gives_favourable = False
    can_refit = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if model.estimator_ is None:
            raise InputError("model: this Scorecard is not fitted")
        self.binning = model.binning_process_
        self.estimator = Estimator(model.estimator_)
        self.columns = list(self.binning.variable_names)
        self.categories = frozenset(self.columns[at] for at in coded_columns(self.binning))
        self.classes = self.estimator.classes
        self.cutoff = self.estimator.cutoff
        self.gives_amounts = self.estimator.gives_amounts

    @classmethod
    def takes(cls, model: Any) -> bool:
        return hasattr(model, "binning_process") and hasattr(model, "scaling_method")

    def for_amounts(self) -> Adapter:
        adapter = copy.copy(self)
        adapter.gives_amounts = True
        adapter.classes = None
        adapter.cutoff = None
        return adapter

    def predict(self, frame: pd.DataFrame) -> Floats:
        return self.model.score(frame) if self.gives_amounts else self.model.predict_proba(frame)

    def decide(self, frame: pd.DataFrame) -> Any:
        return self.model.predict(frame)

    def parts(self, table: Stage) -> list[Part]:
        if type(self.model).__module__.partition(".")[0] != "optbinning":
            table = table.doubted(f"{self.name} is a subclass of Scorecard")
        if not self.gives_amounts:
            return self.estimator.parts(_binned(self.binning, self._weights_of_evidence, table))
        count = len(self.binning.get_support(names=True))
        total = Dense([np.ones((count, 1))], [np.ravel(self.model.intercept_)])
        return [Part(_binned(self.binning, self._points(), table), [total], IDENTITY_LINK)]

    @property
    def _metrics(self) -> dict[str, Any]:
        """What `fit` was told to give special codes and missing values."""
        return {"metric_special": self.model._metric_special, "metric_missing": self.model._metric_missing}

    def _weights_of_evidence(self, frame: pd.DataFrame) -> Any:
        return self.binning.transform(frame, **self._metrics)

    def _points(self) -> Callable[[pd.DataFrame], Floats]:
        """Gives the points for each column, as `Scorecard.score` looks them up."""
        points = {name: own.to_numpy(float) for name, own in self.model.table().groupby("Variable")["Points"]}

        def look_up(frame: pd.DataFrame) -> Floats:
            bins = self.binning.transform(frame, "indices", metric_special="empirical", metric_missing="empirical")
            return as_matrix(pd.DataFrame({name: points[name][bins[name]] for name in bins}))

        return look_up

    def refitted(self, data: FitData) -> Any:
        fresh = clone(self.model).set_params(verbose=False, binning_process__n_jobs=1)
        if "random_state" in fresh.estimator.get_params():
            fresh.estimator.set_params(random_state=data.seed)
        return fresh.fit(data.features, data.targets, sample_weight=data.weights, **self._metrics)


def stage_after(step: Any, stage: Stage) -> Stage | None:
    return _binned(step, step.transform, stage) if type(step).__name__ == "BinningProcess" else None


def coded_columns(step: Any) -> list[int]:
    if type(step).__name__ != "BinningProcess":
        return []
    binnings = map(step.get_binned_variable, step.variable_names)
    return [at for at, binning in enumerate(binnings) if getattr(binning, "dtype", None) == "categorical"]


def _binned(process: Any, transform: Callable[[Any], Any], stage: Stage) -> Stage:
    """What `transform` makes of the features, where it gives one value for each bin of `process`."""
    if stage.doubt:
        return stage.then(transform)
    table = stage.example()
    # The process reads a DataFrame by name, and an array by position.
    names = list(table.columns if isinstance(table, pd.DataFrame) else process.variable_names)
    effects = []
    for name in process.get_support(names=True).tolist():
        binning = process.get_binned_variable(name)
        source = names.index(name)
        if type(binning).__name__ not in _BINNINGS:
            return stage.then(transform).doubted(f"{name!r} has a {type(binning).__name__}, which is not plain bins")
        if getattr(binning, "dtype", None) != "categorical":
            effects.append(Effect(source, Shape.FLAT, np.append(binning.splits, _special_codes(binning))))
        elif stage.amounts[source]:
            return stage.then(transform).doubted(f"its binning takes the number {name!r} as if it were a category")
        else:
            effects.append(Effect(None))
    return stage.after(transform, effects, "its BinningProcess")


def _special_codes(binning: Any) -> list[float]:
    codes = [] if binning.special_codes is None else binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [codes]
    return [
        float(code) for group in groups for code in np.ravel(np.array(group, dtype=object)) if not isinstance(code, str)
    ]
