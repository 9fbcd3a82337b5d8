"""XGBoost's own boosters."""

import json
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.schema import Schema, is_numeric
from recourse_core.errors import InputError
from recourse_core.models.adapter import Head, Part
from recourse_core.models.convert.boosters import BoosterAdapter, recoded
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK
from recourse_core.models.network import Dense
from recourse_core.models.scorer import logit
from recourse_core.models.structure import Stage
from recourse_core.models.trees import Tree, Trees, single_precision_threshold

# The attribute of a booster read from a file that an XGBClassifier saved.
STOPS_AT_BEST = "recourse_stops_at_best"
_IDENTITY_OBJECTIVES = ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror")
_LINKS = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), LOGISTIC_LINK),
    **dict.fromkeys((*_IDENTITY_OBJECTIVES, "multi:softprob"), IDENTITY_LINK),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), LOG_LINK),
}
_INVERSES = {"identity": np.asarray, "sigmoid": logit, "exp": np.log}


class XgboostBooster(BoosterAdapter):
    """After early stopping, `Booster.predict` uses every tree, and `XGBClassifier.predict` stops at the best."""

    is_single = True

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

    def parts(self, table: Stage) -> list[Part]:
        learner = self._learner()
        objective = learner["objective"]["name"]
        if objective not in _LINKS:
            raise CannotConvert(f"XGBoost's objective {objective!r} has no known link")
        link = _LINKS[objective]
        settings = learner["learner_model_param"]
        classes = max(int(settings["num_class"]), 1)
        base_scores = np.array(settings["base_score"].strip("[]").split(","), dtype=float)
        biases = np.broadcast_to(_INVERSES[link.after](base_scores), classes).tolist()  # type: ignore[operator]
        model = learner["gradient_booster"].get("model")
        heads: list[Head]
        if self.is_linear:
            weights = np.reshape(model["weights"], (-1, classes))  # the last row is the intercept
            heads = [Dense([weights[:-1, [at]]], [weights[-1, [at]] + bias]) for at, bias in enumerate(biases)]
            return [Part(table.then(lambda rows: np.nan_to_num(as_matrix(rows))), heads, link)]
        if learner["gradient_booster"]["name"] != "gbtree":
            raise CannotConvert("XGBoost's `dart` booster weighs its trees in its own way")
        trees = [_xgboost_tree(tree) for tree in model["trees"][: model["iteration_indptr"][self.rounds]]]
        heads = [
            Trees.of([tree for tree, owner in zip(trees, model["tree_info"], strict=False) if owner == at], bias)
            for at, bias in enumerate(biases)
        ]
        is_sparse = any(table.amounts) and hasattr(table.example(), "tocoo")
        doubt = "XGBoost takes the zeros of a sparse matrix as missing" if is_sparse else None
        stage = table.then(lambda rows: as_matrix(recoded(self.typed(rows), self.stored_levels), absent=np.nan))
        return [Part(stage, heads, link, doubt=doubt)]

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
    # For an inner node this is its threshold, and for a leaf its value.
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    codes = _split_codes(tree)
    left = np.array(tree["left_children"])
    right = np.array(tree["right_children"])
    # XGBoost lists the codes that go right, so the sides of those nodes change places.
    is_swapped = np.isin(np.arange(len(left)), list(codes)) & (left >= 0)
    return Tree(
        feature=np.array(tree["split_indices"]),
        threshold=single_precision_threshold(numbers, is_strict=True),
        missing_left=np.array(tree["default_left"], dtype=bool) ^ is_swapped,
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        value=numbers,
        left_codes=codes,
    )
