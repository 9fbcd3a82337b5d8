"""LightGBM's own boosters."""

from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Part, column_key
from recourse_core.models.convert.boosters import BoosterAdapter, recoded
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK
from recourse_core.models.structure import Stage
from recourse_core.models.trees import Tree, Trees

_LINKS = {
    **dict.fromkeys(("binary", "cross_entropy", "multiclass"), LOGISTIC_LINK),
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), IDENTITY_LINK),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), LOG_LINK),
}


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

    def parts(self, table: Stage) -> list[Part]:
        dump = self.model.dump_model()
        objective, *options = dump.get("objective", "custom").split()
        if objective not in _LINKS or "sqrt" in options:
            raise CannotConvert(f"LightGBM's objective {dump.get('objective', 'custom')!r} has no known link")
        classes = dump["num_tree_per_iteration"]
        scale = next((float(option.partition(":")[2]) for option in options if option.startswith("sigmoid:")), 1.0)
        if dump["average_output"]:
            scale /= len(dump["tree_info"]) // classes
        trees = [_lightgbm_tree(info["tree_structure"], scale) for info in dump["tree_info"]]
        heads = [Trees.of(trees[first::classes]) for first in range(classes)]
        stage = table.then(lambda rows: as_matrix(recoded(self.typed(rows), self.model.pandas_categorical)))
        return [Part(stage, heads, _LINKS[objective])]


def _lightgbm_tree(root: dict[str, Any], scale: float) -> Tree:
    nodes = [root]
    rows = []
    codes = {}
    for number, node in enumerate(nodes):  # which grows as it goes
        if "leaf_coeff" in node:
            raise CannotConvert("LightGBM's `linear_tree` puts a linear model in each leaf")
        if "leaf_value" in node:
            rows.append((0, 0.0, False, -1, scale * node["leaf_value"]))
            continue
        if node["decision_type"] == "==":
            codes[number] = frozenset(map(int, str(node["threshold"]).split("||")))
            threshold = 0.0
            missing_left = False
        elif node["missing_type"] == "Zero":
            raise CannotConvert("LightGBM's `zero_as_missing` takes one value out of each number")
        else:
            # Where training saw no missing value, LightGBM reads one as zero.
            threshold = node["threshold"]
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        rows.append((node["split_feature"], threshold, missing_left, len(nodes), 0.0))
        nodes += [node["left_child"], node["right_child"]]
    features, thresholds, missing_lefts, lefts, values = map(np.array, zip(*rows, strict=True))
    return Tree(features, thresholds, missing_lefts, lefts, lefts + 1, values, codes)
