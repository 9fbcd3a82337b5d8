"""Loading an MLflow model by its native flavour."""

from typing import Any

import numpy as np
import pandas as pd
import yaml

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Adapter
from recourse_core.models.convert.xgboost_boosters import STOPS_AT_BEST
from recourse_core.models.load_errors import import_extra
from recourse_core.models.mlflow_places import DESCRIPTION, folder_on_disk
from recourse_core.models.onnx_models import OnnxModel

# A model may have several flavours. A library's own comes first, since that one can be converted and refitted.
NATIVE_FLAVOURS = ("xgboost", "lightgbm", "catboost", "sklearn", "statsmodels", "pytorch")


def load_mlflow_model(place: str) -> Any:
    """The model as its own library holds it. One that has no such flavour is called through `pyfunc`."""
    folder = folder_on_disk(place)
    flavours = yaml.safe_load((folder / DESCRIPTION).read_text(encoding="utf-8"))["flavors"]
    for flavour in NATIVE_FLAVOURS:
        if flavour in flavours:
            model = import_extra(f"mlflow.{flavour}", "mlflow").load_model(str(folder))
            return _as_booster(model) if flavour == "xgboost" and hasattr(model, "get_booster") else model
    if "onnx" in flavours:
        return OnnxModel(import_extra("mlflow.onnx", "mlflow").load_model(str(folder)).SerializeToString())
    return import_extra("mlflow.pyfunc", "mlflow").load_model(str(folder))


def _as_booster(estimator: Any) -> Any:
    """XGBoost's file drops an estimator's training parameters, so its refits would follow the wrong recipe."""
    booster = estimator.get_booster()
    booster.set_attr(**{STOPS_AT_BEST: "1"})
    return booster


class PyfuncAdapter(Adapter):
    """An MLflow model that can only be called. Its signature, if it has one, names its columns."""

    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        inputs = model.metadata.get_input_schema()
        if inputs is not None and inputs.has_input_names() and not inputs.is_tensor_spec():
            self.columns = [str(name) for name in inputs.input_names()]

    @classmethod
    def takes(cls, model: Any) -> bool:
        return type(model).__name__ == "PyFuncModel"

    @property
    def name(self) -> str:
        return "MLflow pyfunc model"

    def predict(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(self.model.predict(frame))
