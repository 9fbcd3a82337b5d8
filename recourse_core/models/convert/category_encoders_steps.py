"""The encoders of category_encoders, which turn each level of a column into numbers and hand the other columns on."""

from typing import Any

from recourse_core.models.structure import Effect, Stage

# HashingEncoder is not among them, since its outputs mix columns.
_ENCODERS = {
    *("BackwardDifferenceEncoder", "BaseNEncoder", "BinaryEncoder", "CatBoostEncoder", "CountEncoder", "GLMMEncoder"),
    *("GrayEncoder", "HelmertEncoder", "JamesSteinEncoder", "LeaveOneOutEncoder", "MEstimateEncoder", "OneHotEncoder"),
    *("OrdinalEncoder", "PolynomialEncoder", "QuantileEncoder", "RankHotEncoder", "SumEncoder", "SummaryEncoder"),
    *("TargetEncoder", "WOEEncoder"),
}


def stage_after(step: Any, stage: Stage) -> Stage | None:
    name = type(step).__name__
    if name not in _ENCODERS or getattr(step, "composite_cols", None):
        return None
    coded = coded_columns(step)
    if any(stage.amounts[at] for at in coded):
        return stage.then(step.transform).doubted(f"its {name} takes a number as if it were a category")
    handed_on = {column: at for at, column in enumerate(step.feature_names_in_) if at not in coded}
    outputs = step.get_feature_names_out().tolist()
    effects = [Effect.copy_of(handed_on[column]) if column in handed_on else Effect(None) for column in outputs]
    return stage.after(step.transform, effects, f"its {name}")


def coded_columns(step: Any) -> list[int]:
    return [at for at, column in enumerate(getattr(step, "feature_names_in_", ())) if column in step.cols]
