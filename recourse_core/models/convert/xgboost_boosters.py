"""XGBoost's own boosters."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.schema import Schema, is_numeric
from recourse_core.errors import InputError
from recourse_core.models.adapter import Head, as_matrix
from recourse_core.models.convert.boosters import BoosterAdapter, recoded
from recourse_core.models.features import CannotOpen, Transform
from recourse_core.models.network import Dense
from recourse_core.models.scorer import logit
from recourse_core.models.trees import Tree, Trees, single_precision_threshold

# The attribute of a booster read from a file that an XGBClassifier saved.
STOPS_AT_BEST = "recourse_stops_at_best"


class XgboostBooster(BoosterAdapter):
    """After early stopping, `Booster.predict` uses every tree, and `XGBClassifier.predict` stops at the best."""

    def __init__(self, model: Any, stops_at_best: bool | None = None) -> None:
        super().__init__(model)
        self.columns = model.feature_names
        self.width = model.num_features()
        self.is_linear = json.loads(model.save_config())["learner"]["gradient_booster"]["name"] == "gblinear"
        self.coded_at = [at for at, kind in enumerate(model.feature_types or ()) if kind == "c"]
        if self.columns is None:
            self.category_positions = self.coded_at
        else:
            self.categories = frozenset(self.columns[at] for at in self.coded_at)
        stored = model.get_categories(export_to_arrow=True).to_arrow() if self.coded_at else []
        self.stored_levels = [levels.to_pylist() for _, levels in stored if levels is not None]
        self.levels_from_train: dict[int, list[Any]] = {}

        best = model.attr("best_iteration")
        every_round = model.num_boosted_rounds()
        best_rounds = every_round if best is None or self.is_linear else int(best) + 1
        if stops_at_best is None:
            stops_at_best = model.attr(STOPS_AT_BEST) is not None
            if best_rounds < every_round:
                self.other_reading = XgboostBooster(model, not stops_at_best)
                self.notes = [
                    f"The booster stopped early. People are accepted or refused by its first "
                    f"{best_rounds if stops_at_best else every_round} rounds, and advice suits both its best "
                    f"{best_rounds} and all {every_round}."
                ]
        self.rounds = best_rounds if stops_at_best else every_round

    def _learner(self) -> dict[str, Any]:
        return json.loads(self.model.save_raw("json"))["learner"]

    def learn_levels(self, schema: Schema, like: pd.DataFrame) -> None:
        """Before 3.1, or trained on codes, a booster stores no levels, and XGBoost would number each batch's anew."""
        if self.stored_levels or not self.coded_at or like.shape[1] != self.width:
            return
        used = _codes_in_splits(self._learner())
        for at in self.coded_at:
            name = like.columns[at]
            levels = schema.columns[schema.positions[name]].levels if name in schema.positions else ()
            is_ordered_by_user = isinstance(like[name].dtype, pd.CategoricalDtype)
            if not is_ordered_by_user and _holds_codes(name, like[name], levels, used[at]):
                continue
            if max(used[at], default=0) >= len(levels):
                raise InputError(f"model: it knows more levels of {name!r} than `train` has, and does not name them")
            self.levels_from_train[at] = list(levels)
            if not is_ordered_by_user:
                note = f"The booster does not name the levels of {name!r}. They are numbered in sorted order."
                self.notes = list(dict.fromkeys([*self.notes, note]))

    def typed(self, table: Any) -> Any:
        if not isinstance(table, pd.DataFrame) or not self.coded_at:
            return table
        table = table.copy(deep=False)
        for at in self.coded_at:
            series = table.iloc[:, at]
            if self.stored_levels:
                table.isetitem(at, series.astype("category"))
            elif levels := self.levels_from_train.get(at):
                unseen = series[series.notna() & ~series.isin(levels)].unique().tolist()
                table.isetitem(at, pd.Categorical(series.astype(object), [*levels, *unseen]))
        return table

    def predict(self, frame: pd.DataFrame) -> Floats:
        if self.is_linear:
            return self.model.predict(import_module("xgboost").DMatrix(frame))
        return self.model.inplace_predict(self.typed(frame), iteration_range=(0, self.rounds))

    def parts(self, like: Any) -> tuple[Transform, Head]:
        learner = self._learner()
        if learner["objective"]["name"] not in ("binary:logistic", "reg:logistic"):
            raise CannotOpen("only XGBoost's logistic objective is converted")
        bias = float(logit(float(learner["learner_model_param"]["base_score"].strip("[]"))))
        if self.is_linear:
            *weights, intercept = learner["gradient_booster"]["model"]["weights"]
            head = Dense([np.array(weights)[:, None]], [np.array([intercept + bias])])
            return lambda table: np.nan_to_num(as_matrix(table)), head
        if learner["gradient_booster"]["name"] != "gbtree":
            raise CannotOpen("XGBoost's dart is not converted")
        forest = learner["gradient_booster"]["model"]
        trees = [_xgboost_tree(tree) for tree in forest["trees"][: forest["iteration_indptr"][self.rounds]]]

        def read(table: Any) -> Floats:
            return as_matrix(recoded(self.typed(table), self.stored_levels), absent=np.nan)

        return read, Trees.of(trees, bias)

    def typical_values(self) -> dict[int, float]:
        splits = defaultdict(list)
        for tree in _trees(self._learner()):
            for at, value, child in zip(
                tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
            ):
                if child >= 0 and at not in self.coded_at:
                    splits[at].append(value)
        return {at: float(np.median(values)) for at, values in splits.items()}


def _trees(learner: dict[str, Any]) -> list[dict[str, Any]]:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"].get("trees", [])


def _codes_in_splits(learner: dict[str, Any]) -> dict[int, set[int]]:
    """For each column's position, the codes that some split names."""
    used: dict[int, set[int]] = defaultdict(set)
    for tree in _trees(learner):
        for node, codes in _split_codes(tree).items():
            used[tree["split_indices"][node]] |= codes
    return used


def _holds_codes(name: str, series: pd.Series, levels: Sequence[Any], used: set[int]) -> bool:
    """Whether a column's numbers are the booster's codes, and not levels that pandas numbered from 0."""
    if not is_numeric(series) or any(level < 0 or level % 1 for level in levels):
        return False
    ranks = set(range(len(levels)))
    if not used or set(levels) == ranks or not used <= ranks:
        return True
    if used <= set(levels):
        raise InputError(
            f"model: it does not name the levels of {name!r}, whose numbers may or may not be its codes; give that "
            "column the category type that it had in training, or wrap the model in a function"
        )
    return False


def _split_codes(tree: dict[str, Any]) -> dict[int, frozenset[int]]:
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return {node: frozenset(tree["categories"][start : start + size]) for node, start, size in spans}


def _xgboost_tree(tree: dict[str, Any]) -> Tree:
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    codes = _split_codes(tree)
    left, right, missing_left = (np.array(tree[key]) for key in ("left_children", "right_children", "default_left"))
    # XGBoost lists the codes that go right.
    swap = np.isin(np.arange(len(left)), list(codes)) & (left >= 0)
    threshold = single_precision_threshold(numbers, is_strict=True)
    found = Tree(
        np.array(tree["split_indices"]), threshold, missing_left.astype(bool) ^ swap, left, right, numbers, codes
    )
    return replace(found, left=np.where(swap, right, left), right=np.where(swap, left, right))
