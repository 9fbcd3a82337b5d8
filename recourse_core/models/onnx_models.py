"""ONNX models, which are searched as black boxes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, Cutoff
from recourse_core.models.load_errors import import_extra

# ONNX Runtime sums in single precision, and can give a probability a few roundings outside 0 to 1.
ROUNDING = 1e-5
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object, "tensor(bool)": bool}
_TYPES |= {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_FLOATS = ("tensor(float)", "tensor(double)")


class OnnxModel:
    """An ONNX graph that reads one tensor of all the columns, or has a named input for each.

    It gives one tensor of numbers, or a classifier's map of probabilities, and may give the predicted label beside it.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # each worker has one core
        options.log_severity_level = 4  # its log of a failed call can quote an applicant's values
        self._session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        self.inputs = self._session.get_inputs()
        for each in self.inputs:
            is_column = len(each.shape) == 1 or each.shape[1:] == [1]
            if each.type not in _TYPES or not (is_column or (len(self.inputs) == 1 and len(each.shape) == 2)):
                raise InputError(
                    f"its input {each.name!r} is a {each.type} of shape {each.shape}; it should take one table of "
                    "numbers, or have one input for each column"
                )
        outputs = self._session.get_outputs()
        scores = [each.name for each in outputs if each.type in _FLOATS or each.type.startswith("seq(map(")]
        if len(scores) != 1:
            raise InputError(f"it should have one output of probabilities or amounts, and has {len(scores)}")
        self.scores_output = scores[0]
        labels = [each.name for each in outputs if each.name != scores[0] and "label" in each.name.lower()]
        self.label_output = labels[0] if labels else None
        self.classes = _classes(import_extra("onnx", "onnx").load_from_string(data).graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self.data,)

    def scores(self, frame: pd.DataFrame) -> Floats:
        """NaN for a row with a value that an input's type cannot hold."""
        found, is_held = self._run(self.scores_output, frame)
        if isinstance(found[0], dict):
            found = [[row[label] for label in self.classes or row] for row in found]
        return np.where(is_held[:, None], np.asarray(found, dtype=float).reshape(len(frame), -1), np.nan)

    def labels(self, frame: pd.DataFrame) -> Any:
        assert self.label_output is not None
        return np.asarray(self._run(self.label_output, frame)[0])

    def _run(self, output: str, frame: pd.DataFrame) -> tuple[Any, Bools]:
        feeds = {}
        is_held = np.ones(len(frame), dtype=bool)
        for position, each in enumerate(self.inputs):
            cells, fits = _cast(frame if len(self.inputs) == 1 else frame.iloc[:, [position]], _TYPES[each.type])
            feeds[each.name] = cells if len(each.shape) == 2 else cells.ravel()
            is_held &= fits
        # A graph that was exported from one example may take only one row at a time.
        if self.inputs[0].shape[0] == 1:
            return [self._call(output, feeds, slice(row, row + 1))[0] for row in range(len(frame))], is_held
        return self._call(output, feeds, slice(None)), is_held

    def _call(self, output: str, feeds: Mapping[str, np.ndarray], rows: slice) -> Any:
        return self._session.run([output], {name: cells[rows] for name, cells in feeds.items()})[0]


def _cast(table: pd.DataFrame, dtype: Any) -> tuple[np.ndarray, Bools]:
    """The cells in an input's type, and which rows it holds truly: only floats have a missing value or a fraction."""
    if dtype is object:
        return table.astype(str).to_numpy(object, na_value=""), table.notna().all(axis=1).to_numpy()
    numbers = table.astype(float).to_numpy()
    if dtype in (np.float32, np.float64):
        return numbers.astype(dtype), np.ones(len(table), dtype=bool)
    with np.errstate(invalid="ignore"):
        cells = numbers.astype(dtype)
    return cells, (cells == numbers).all(axis=1)


def _classes(graph: Any) -> list[Any] | None:
    """The label of each probability, where the graph names them."""
    onnx = import_extra("onnx", "onnx")
    named = {
        node.op_type: onnx.helper.get_attribute_value(attribute)
        for node in graph.node
        for attribute in node.attribute
        if attribute.name.startswith("classlabels_")
    }
    # skl2onnx keeps an ensemble's labels in this constant, while the classifiers inside it number theirs.
    constants = [onnx.numpy_helper.to_array(each).tolist() for each in graph.initializer if each.name == "classes"]
    labels = named.get("ZipMap") or next(iter([*constants, *named.values()]), None)
    return None if labels is None else [each.decode() if isinstance(each, bytes) else each for each in labels]


class OnnxAdapter(Adapter):
    model: OnnxModel
    gives_favourable = False
    is_single = True

    def __init__(self, model: OnnxModel) -> None:
        super().__init__(model)
        first = model.inputs[0]
        if len(model.inputs) > 1:
            self.columns = [each.name for each in model.inputs]
        elif isinstance(width := first.shape[1] if len(first.shape) == 2 else 1, int):
            self.width = width
        self.classes = model.classes
        # The graph may hold any threshold, so its label is asked for every row.
        self.cutoff = None if model.label_output is None else Cutoff(is_certain=False)

    @classmethod
    def takes(cls, model: Any) -> bool:
        return isinstance(model, OnnxModel)

    @property
    def name(self) -> str:
        return "ONNX model"

    def predict(self, frame: pd.DataFrame) -> Floats:
        scores = self.model.scores(frame)
        if self.classes is None:
            return scores
        clipped = np.clip(scores, 0, 1)
        return np.where(np.abs(scores - clipped) <= ROUNDING, clipped, scores)

    def decide(self, frame: pd.DataFrame) -> Any:
        return self.model.labels(frame)
