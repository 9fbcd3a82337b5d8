"""XGBoost's and LightGBM's own boosters."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Adapter, Head, as_matrix
from recourse_core.models.features import CannotOpen, Transform
from recourse_core.models.scorer import logit
from recourse_core.models.trees import Tree, Trees, single_precision_threshold


class BoosterAdapter(Adapter):
    gives_favourable = False

    @classmethod
    def takes(cls, model: Any) -> bool:
        return type(model).__name__ == "Booster"

    def typed(self, table: Any) -> Any:
        """`table` with the category types that the booster insists on, and that a text file does not keep."""
        if not isinstance(table, pd.DataFrame):
            return table
        return table.astype(
            {name: "category" for name in self._category_columns(table) if table[name].dtype != "category"}
        )

    def _category_columns(self, table: pd.DataFrame) -> list[str]:
        return list(self.categories)

    @property
    def name(self) -> str:
        return f"{type(self.model).__module__.partition('.')[0]} booster"


def _recoded(table: Any, categories: list[list[Any]]) -> Any:
    """`table` with its category columns coded as they were in training."""
    if not isinstance(table, pd.DataFrame) or not categories:
        return table
    names = table.select_dtypes("category").columns
    return table.assign(
        **{name: table[name].cat.set_categories(each) for name, each in zip(names, categories, strict=True)}
    )


class XgboostBooster(BoosterAdapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.columns, self.width = model.feature_names, model.num_features()
        kinds = dict(zip(model.feature_names or (), model.feature_types or (), strict=False))
        self.categories = frozenset(name for name, kind in kinds.items() if kind == "c")
        best = model.attr("best_iteration")
        self.rounds = model.num_boosted_rounds() if best is None else int(best) + 1

    def predict(self, frame: pd.DataFrame) -> Floats:
        return self.model.inplace_predict(self.typed(frame), iteration_range=(0, self.rounds))

    def parts(self, like: Any) -> tuple[Transform, Head]:
        learner = json.loads(self.model.save_raw("json"))["learner"]
        if learner["gradient_booster"]["name"] != "gbtree":
            raise CannotOpen("only XGBoost's plain trees are opened")
        forest = learner["gradient_booster"]["model"]
        trees = [_xgboost_tree(tree) for tree in forest["trees"][: forest["iteration_indptr"][self.rounds]]]
        bias = float(logit(float(learner["learner_model_param"]["base_score"].strip("[]"))))
        known = self.model.get_categories(export_to_arrow=True).to_arrow() if self.categories else []
        levels = {name: each.to_pylist() for name, each in known if each is not None}

        def read(table: Any) -> Floats:
            table = self.typed(table) if levels else table
            return as_matrix(_recoded(table, list(levels.values())), absent=np.nan)

        return read, Trees.of(trees, bias)


def _xgboost_tree(tree: dict[str, Any]) -> Tree:
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    codes = {node: frozenset(tree["categories"][start : start + size]) for node, start, size in spans}
    left, right, missing_left = (np.array(tree[key]) for key in ("left_children", "right_children", "default_left"))
    # XGBoost lists the codes that go right.
    swap = np.isin(np.arange(len(left)), list(codes)) & (left >= 0)
    threshold = single_precision_threshold(numbers, is_strict=True)
    found = Tree(
        np.array(tree["split_indices"]), threshold, missing_left.astype(bool) ^ swap, left, right, numbers, codes
    )
    return replace(found, left=np.where(swap, right, left), right=np.where(swap, left, right))


class LightgbmBooster(BoosterAdapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        names, self.width = model.feature_name(), model.num_feature()
        self.columns = None if names[0] == "Column_0" else names
        # LightGBM lists a category's codes where it gives a number's range.
        infos = model.dump_model(num_iteration=1)["feature_infos"]
        self.categories = frozenset(name for name, info in infos.items() if info["values"])

    def predict(self, frame: pd.DataFrame) -> Floats:
        return self.model.predict(self.typed(frame))

    def _category_columns(self, table: pd.DataFrame) -> list[str]:
        known = self.model.pandas_categorical or []
        names = list(table.select_dtypes(["object", "str", "category"]))
        coded = [name for name in table if str(name).replace(" ", "_") in self.categories and name not in names]
        return names + coded if len(names) < len(known) else names

    def parts(self, like: Any) -> tuple[Transform, Head]:
        dump = self.model.dump_model()
        if not dump["objective"].startswith("binary"):
            raise CannotOpen("only LightGBM's binary objective is opened")
        scale = float(dump["objective"].partition("sigmoid:")[2] or 1)
        scale /= len(dump["tree_info"]) if dump["average_output"] else 1
        trees = [_lightgbm_tree(info["tree_structure"], scale) for info in dump["tree_info"]]
        return lambda table: as_matrix(_recoded(self.typed(table), self.model.pandas_categorical)), Trees.of(trees)


def _lightgbm_tree(root: dict[str, Any], scale: float) -> Tree:
    nodes, rows, codes = [root], [], {}
    for number, node in enumerate(nodes):
        if "leaf_value" in node:
            rows.append((0, 0.0, False, -1, -1, scale * node["leaf_value"]))
            continue
        if node["decision_type"] == "==":
            codes[number] = frozenset(map(int, str(node["threshold"]).split("||")))
            threshold, missing_left = 0.0, False
        elif node["missing_type"] == "Zero":
            raise CannotOpen("zero counts as missing")
        else:
            # Where training saw no missing value, LightGBM reads one as zero.
            threshold = node["threshold"]
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        rows.append((node["split_feature"], threshold, missing_left, len(nodes), len(nodes) + 1, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    return replace(Tree(*map(np.array, zip(*rows, strict=True))), left_codes=codes)  # type: ignore[arg-type]
