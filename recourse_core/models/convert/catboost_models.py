"""CatBoost's trees, with their splits on categories and on combinations of columns."""

import itertools
import json
import math
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import Pool

from recourse_core.arrays import Bools, Floats
from recourse_core.models.adapter import Part
from recourse_core.models.features import UNSEEN_LEVEL, CannotConvert, as_matrix, feature_map
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK
from recourse_core.models.reader import columns_at
from recourse_core.models.structure import Stage
from recourse_core.models.tree_building import Branch, Grower, by_bin, by_code, flattened, with_missing
from recourse_core.models.trees import Split, Trees, single_precision_threshold

_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClass"), LOGISTIC_LINK),
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh"), IDENTITY_LINK),
    **dict.fromkeys(("Poisson", "Tweedie"), LOG_LINK),
}
# The most cases that one combination of columns may have. A split with more would not fit in `MOST_NODES` anyway.
MOST_CASES = 100_000
_SIMPLER = "; with `max_ctr_complexity=1` it would not combine columns"


def catboost_part(model: Any, table: Stage) -> Part:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := str(Path(folder) / "model.json"), format="json")
        dump = json.loads(Path(path).read_text())
    loss = model.get_all_params().get("loss_function", "").partition(":")[0]
    if loss not in _LINKS:
        raise CannotConvert(f"CatBoost's loss {loss!r} has no known link")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise CannotConvert("CatBoost reads text or embeddings")
    categories = model.get_cat_feature_indices()
    if not table.doubt and any(table.amounts[at] for at in categories):
        raise CannotConvert("CatBoost takes a number as if it were a category")

    levels = _Levels(categories)
    stage = table.then(levels.coded)
    if categories:
        # Running the probes once shows every level that the steps before CatBoost can give it.
        features = feature_map(stage.read, stage.probes)
        for column in stage.bins:
            stage.bin_features(column, features)
    levels.is_closed = True
    scale, biases = dump["scale_and_bias"]
    reader = _TreeReader(model, dump, levels)
    heads = [Trees.of(reader.trees(output, len(biases), scale), bias) for output, bias in enumerate(biases)]
    return Part(stage, heads, _LINKS[loss])


class _Levels:
    """The levels of each of CatBoost's categories. Code 0 stands for those that it was never given here."""

    def __init__(self, positions: Sequence[int]) -> None:
        self.codes: dict[int, dict[Any, int]] = {position: {UNSEEN_LEVEL: 0} for position in positions}
        self.is_closed = False

    def coded(self, table: Any) -> Floats:
        if not self.codes:
            return as_matrix(table)
        matrix = np.zeros(table.shape)
        if numbers := [at for at in range(table.shape[1]) if at not in self.codes]:
            matrix[:, numbers] = as_matrix(columns_at(table, numbers))
        for position, codes in self.codes.items():
            cells = (table.iloc[:, position] if isinstance(table, pd.DataFrame) else table[:, position]).tolist()
            if any(isinstance(cell, float) or pd.isna(cell) for cell in cells):
                raise ValueError("CatBoost takes only text and whole numbers as levels")
            if not self.is_closed:
                for cell in cells:
                    codes.setdefault(cell, len(codes))
            matrix[:, position] = [codes.get(cell, 0) for cell in cells]
        return matrix


class _TreeReader:
    """Reads the trees of a JSON dump. What a split does with each level is asked of CatBoost itself."""

    def __init__(self, model: Any, dump: dict[str, Any], levels: _Levels) -> None:
        self.model = model
        self.dump = dump
        self.levels = {position: list(codes) for position, codes in levels.codes.items()}
        self.info = dump["features_info"]
        self.numbers = {each["feature_index"]: each for each in self.info.get("float_features", ())}
        self.categories = {each["feature_index"]: each for each in self.info.get("categorical_features", ())}
        self.grower = Grower({position: len(own) for position, own in self.levels.items()})
        self.tests: dict[int, Any] = {}
        # A split's index counts the numbers' borders, then the one-hot levels, and then the counters' borders.
        first = sum(len(each.get("borders") or ()) for each in self.numbers.values())
        first += sum(len(each.get("values", ())) for each in self.categories.values())
        counters = [counter for counter in self.info.get("ctrs", ()) for _ in counter["borders"]]
        self.counters = dict(enumerate(counters, first))

    def trees(self, output: int, outputs: int, scale: float) -> list[Any]:
        if "trees" in self.dump:
            expand = partial(self._expand_node, output, scale)
            return [flattened(self.grower.grown(root, expand)) for root in self.dump["trees"]]
        trees = []
        for number, tree in enumerate(self.dump["oblivious_trees"]):
            tests = [self._test(split, number, depth) for depth, split in enumerate(tree["splits"] or ())]
            values = (scale * np.array(tree["leaf_values"])[output::outputs]).tolist()
            try:
                trees.append(flattened(self.grower.grown((0, 0), partial(_expand_level, tests, values))))
            except CannotConvert as error:
                raise CannotConvert(f"{error}{_SIMPLER if self.counters else ''}") from error
        return trees

    def _expand_node(self, output: int, scale: float, node: dict[str, Any]) -> Any:
        """For a tree that is not symmetric."""
        if "value" in node:
            return scale * float(np.ravel(node["value"])[output])
        if node["split"]["split_type"] != "FloatFeature":
            raise CannotConvert("CatBoost splits categories in trees that are not symmetric")
        return self._above(node["split"]["float_feature_index"], node["split"]["border"]), node["right"], node["left"]

    def _test(self, split: dict[str, Any], tree: int, depth: int) -> Any:
        """True where the split sets its bit of the leaf's index."""
        index = split["split_index"]
        if index not in self.tests:
            if split["split_type"] == "FloatFeature":
                self.tests[index] = self._above(split["float_feature_index"], split["border"])
            else:
                elements = [split] if split["split_type"] == "OneHotFeature" else self.counters[index]["elements"]
                self.tests[index] = self._asked(elements, tree, depth)
        return self.tests[index]

    def _above(self, number: int, border: float) -> Branch:
        feature = self.numbers[number]
        split = Split(feature["flat_feature_index"], _cuts([border])[0], feature["nan_value_treatment"] != "AsTrue")
        return Branch(split, False, True)

    def _asked(self, elements: Sequence[dict[str, Any]], tree: int, depth: int) -> Any:
        """The test of a split on some categories and on the sides of some borders, from trying every case."""
        indices = {each["cat_feature_index"] for each in elements if "cat_feature_index" in each}
        categories = sorted(self.categories[index]["flat_feature_index"] for index in indices)
        borders: dict[int, list[float]] = {}
        for each in elements:
            if "float_feature_index" in each:
                number = each["float_feature_index"]
                borders[number] = sorted({*borders.get(number, ()), each["border"]})
        # A border itself is below the split, and the largest number in single precision is above them all.
        cases: dict[int, list[Any]] = {position: self.levels[position] for position in categories}
        for number, own in borders.items():
            cases[self.numbers[number]["flat_feature_index"]] = [*own, float(np.finfo(np.float32).max)]
        shape = [len(values) for values in cases.values()]
        if math.prod(shape) > MOST_CASES:
            raise CannotConvert(f"CatBoost combines categories of too many levels{_SIMPLER}")
        rows = np.zeros((math.prod(shape), len(self.numbers) + len(self.categories)), dtype=object)
        rows[:, list(self.levels)] = UNSEEN_LEVEL
        rows[:, list(cases)] = np.array(list(itertools.product(*cases.values())), dtype=object)
        pool = Pool(rows, cat_features=list(self.levels), thread_count=1)
        leaves = self.model.calc_leaf_indexes(pool, tree, tree + 1, thread_count=1)[:, 0]
        return self._nested(categories, list(borders.items()), ((leaves >> depth) & 1).astype(bool).reshape(shape))

    def _nested(self, categories: list[int], borders: list[tuple[int, list[float]]], bits: Bools) -> Any:
        """The test that gives `bits`, which has an axis for each category and then for each number."""
        if categories:
            return by_code(categories[0], [self._nested(categories[1:], borders, each) for each in bits])
        if not borders:
            return bool(bits)
        number, own = borders[0]
        feature = self.numbers[number]
        outcomes = [self._nested([], borders[1:], each) for each in bits]
        if_missing = outcomes[-1 if feature["nan_value_treatment"] == "AsTrue" else 0]
        position = feature["flat_feature_index"]
        return with_missing(position, by_bin(position, _cuts(own), outcomes), if_missing)


def _cuts(borders: Sequence[float]) -> list[float]:
    return single_precision_threshold(np.array(borders, dtype=np.float32).astype(float), is_strict=False).tolist()


def _expand_level(tests: Sequence[Any], values: Sequence[float], node: tuple[int, int]) -> Any:
    """In a symmetric tree, every node of one depth has the same test, which sets one bit of the leaf's index."""
    depth, index = node
    if depth == len(tests):
        return values[index]
    return tests[depth], (depth + 1, index | 1 << depth), (depth + 1, index)
