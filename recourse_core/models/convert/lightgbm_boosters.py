"""LightGBM's own boosters."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Head, as_matrix, column_key
from recourse_core.models.convert.boosters import BoosterAdapter, recoded
from recourse_core.models.features import CannotOpen, Transform
from recourse_core.models.trees import Tree, Trees


class LightgbmBooster(BoosterAdapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        names = model.feature_name()
        self.width = model.num_feature()
        self.columns = None if names[0] == "Column_0" else names
        # LightGBM lists a category's codes where it gives a number's range.
        infos = model.dump_model(num_iteration=1)["feature_infos"]
        self.infos = {at: infos[name] for at, name in enumerate(names) if name in infos}
        coded_at = [at for at, info in self.infos.items() if info["values"]]
        self.categories = frozenset(names[at] for at in coded_at)
        self.category_positions = coded_at if self.columns is None else ()

    def typical_values(self) -> dict[int, float]:
        numbers = {at: info for at, info in self.infos.items() if not info["values"]}
        return {at: (info["min_value"] + info["max_value"]) / 2 for at, info in numbers.items()}

    def predict(self, frame: pd.DataFrame) -> Floats:
        return self.model.predict(self.typed(frame))

    def typed(self, table: Any) -> Any:
        # Without stored levels LightGBM would number each batch's text anew. Left as text, it is refused.
        if not isinstance(table, pd.DataFrame) or not self.model.pandas_categorical:
            return table
        names = list(table.select_dtypes(["object", "str", "category"]))
        if len(names) < len(self.model.pandas_categorical):
            names += [name for name in table if column_key(name) in self.categories and name not in names]
        return table.astype({name: "category" for name in names if table[name].dtype != "category"})

    def parts(self, like: Any) -> tuple[Transform, Head]:
        dump = self.model.dump_model()
        if not dump["objective"].startswith("binary"):
            raise CannotOpen("only LightGBM's binary objective is converted")
        scale = float(dump["objective"].partition("sigmoid:")[2] or 1)
        scale /= len(dump["tree_info"]) if dump["average_output"] else 1
        trees = [_lightgbm_tree(info["tree_structure"], scale) for info in dump["tree_info"]]
        return lambda table: as_matrix(recoded(self.typed(table), self.model.pandas_categorical)), Trees.of(trees)


def _lightgbm_tree(root: dict[str, Any], scale: float) -> Tree:
    nodes = [root]
    rows = []
    codes = {}
    for number, node in enumerate(nodes):
        if "leaf_coeff" in node:
            raise CannotOpen("the leaves hold linear models")
        if "leaf_value" in node:
            rows.append((0, 0.0, False, -1, -1, scale * node["leaf_value"]))
            continue
        if node["decision_type"] == "==":
            codes[number] = frozenset(map(int, str(node["threshold"]).split("||")))
            threshold = 0.0
            missing_left = False
        elif node["missing_type"] == "Zero":
            raise CannotOpen("zero counts as missing")
        else:
            # Where training saw no missing value, LightGBM reads one as zero.
            threshold = node["threshold"]
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        rows.append((node["split_feature"], threshold, missing_left, len(nodes), len(nodes) + 1, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    return replace(Tree(*map(np.array, zip(*rows, strict=True))), left_codes=codes)  # type: ignore[arg-type]
