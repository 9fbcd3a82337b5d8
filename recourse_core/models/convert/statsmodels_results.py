"""The results of statsmodels' Logit, Probit, GLM and least squares, fitted on a table or from a formula."""

import ast
import copy
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter, FitData, Part
from recourse_core.models.convert.functions import Traced, stage_after_operations, traced
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOG_LINK, LOGISTIC_LINK, Link
from recourse_core.models.network import Dense
from recourse_core.models.structure import Effect, Shape, Stage

# By the name of the model's class, or of a GLM's link.
_LINKS = {
    "Logit": LOGISTIC_LINK,
    "Probit": Link(after="probit"),
    "CLogLog": Link(after="cloglog"),
    **dict.fromkeys(("Identity", "OLS", "WLS", "QuantReg", "RLM"), IDENTITY_LINK),
    **dict.fromkeys(("Log", "Poisson"), LOG_LINK),
}
_AS_GOOD_AS_INFINITE = 1e6
_OUTCOME = "recourse_outcome"


class StatsmodelsAdapter(Adapter):
    gives_favourable = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not hasattr(model, "params"):
            raise InputError(f"model: this {type(model).__name__} is not fitted; give what its `fit` returns")
        self.recipe = model.model
        self.kind = type(self.recipe).__name__
        family = getattr(self.recipe, "family", None)
        self.link = _LINKS.get(type(family.link).__name__ if family and self.kind == "GLM" else self.kind)
        is_binary = self.kind in ("Logit", "Probit") or type(family).__name__ == "Binomial"
        self.gives_amounts = self.link is not None and not is_binary
        self.formula: str | None = getattr(self.recipe, "formula", None)
        self.design: Any = getattr(self.recipe.data, "model_spec", None) or getattr(
            self.recipe.data, "design_info", None
        )
        self.constant_at: int | None = None
        if self.formula is not None:
            self.columns = list(dict.fromkeys(self._columns_in(self.formula.partition("~")[2])))
            self.categories = frozenset(self._coded_columns())
        else:
            self.constant_at = self.recipe.data.const_idx
            self.width = len(model.params) - (self.constant_at is not None)
            # Only a DataFrame gives names, and results that were saved without their data have lost them.
            if isinstance(self.recipe.data.orig_exog, pd.DataFrame):
                self.columns = [str(name) for at, name in enumerate(self.recipe.exog_names) if at != self.constant_at]
        # The results do not keep a penalty's strength, and an offset belongs to the rows that it was given for.
        has_offset = any(bool(np.any(getattr(self.recipe, name, 0))) for name in ("offset", "exposure"))
        if has_offset:
            self.notes = ["The model was fitted with an offset or an exposure. People are scored without one."]
        is_penalised = type(model).__name__.startswith(("L1", "Regularized"))
        self.can_refit = self.link is not None and not has_offset and not is_penalised

    @classmethod
    def takes(cls, model: Any) -> bool:
        return hasattr(model, "predict")

    @property
    def name(self) -> str:
        return f"statsmodels {self.kind}"

    def for_amounts(self) -> Adapter:
        adapter = copy.copy(self)
        adapter.gives_amounts = True
        return adapter

    def predict(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(self.model.predict(frame if self.formula else self._with_constant(frame)))

    def _with_constant(self, frame: pd.DataFrame) -> Floats:
        matrix = as_matrix(frame)
        if self.constant_at is None:
            return matrix
        # Results that were saved without their data no longer show the constant's value.
        constant = 1.0 if self.recipe.exog is None else self.recipe.exog[0, self.constant_at]
        return np.insert(matrix, self.constant_at, constant, axis=1)

    def parts(self, table: Stage) -> list[Part]:
        if self.link is None:
            raise CannotConvert(f"statsmodels' {self.kind} has no known link here")
        if self.formula is None:
            effects = [Effect.copy_of(at) for at in range(len(table.amounts))]
            if self.constant_at is not None:
                effects.insert(self.constant_at, Effect(None))
            stage = table.after(self._with_constant, effects, self.name)
        elif not self._factors:
            raise CannotConvert("its formula was not read by patsy")
        else:
            stage = table.side_by_side(self._design_matrix, [self._term(term, table) for term in self.design.terms])
        head = Dense([np.asarray(self.model.params, dtype=float)[:, None]], [np.zeros(1)])
        return [Part(stage, [head], self.link)]

    @property
    def _factors(self) -> dict[Any, Any]:
        return getattr(self.design, "factor_infos", {})

    def _columns_in(self, code: str) -> Iterator[str]:
        """The table's columns that some of the formula's text names, in its order."""
        known = list(map(str, self.recipe.data.frame.columns))
        for factor in import_module("patsy").ModelDesc.from_formula(code).rhs_termlist:
            for node in (node for each in factor.factors for node in ast.walk(ast.parse(each.code))):
                is_quoted = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Q"
                name = getattr(node.args[0], "value", None) if is_quoted else getattr(node, "id", None)  # type: ignore[attr-defined]
                if name in known:
                    yield name

    def _coded_columns(self) -> Iterator[str]:
        """Those that the formula takes as categories as they are, as in `grade` or `C(grade)`."""
        for factor, info in self._factors.items():
            node = ast.parse(factor.code, mode="eval").body
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "C":
                node = node.args[0]
            is_column = isinstance(node, ast.Name) or (isinstance(node, ast.Call) and ast.unparse(node.func) == "Q")
            if info.type == "categorical" and is_column:
                yield from self._columns_in(factor.code)

    def _design_matrix(self, frame: pd.DataFrame) -> Floats:
        patsy = import_module("patsy")
        # A missing number stays in its own features, where `predict` would drop the whole row.
        matrix = np.asarray(patsy.build_design_matrices([self.design], frame, patsy.NAAction(NA_types=[]))[0])
        # The logarithm of 0 settles the outcome here, where other libraries refuse the row.
        return np.where(np.isinf(matrix), np.sign(matrix) * _AS_GOOD_AS_INFINITE, matrix)

    def _term(self, term: Any, table: Stage) -> Stage:
        """The features of one term of the formula."""
        span = self.design.term_slices[term]
        width = span.stop - span.start
        names = {name for factor in term.factors for name in self._columns_in(factor.code)}
        if len(names) > 1 or len(term.factors) > 1:
            return table.doubted(f"the formula's term {term.name()} joins several columns")
        column = names.pop() if names else None
        source = None if column is None else list(self.columns or ()).index(column)
        if column is None or source is None or table.amounts[source] is None:
            return table.after(lambda rows: rows, [Effect(None)] * width, self.name)
        operations = traced(partial(_evaluated, self._factors[term.factors[0]].state, column))
        if operations is None:
            return table.doubted(f"the formula's term {term.name()} is not a chain of known elementwise operations")
        stage = stage_after_operations(operations, table.picked([source]), f"the formula's term {term.name()}")
        if self._factors[term.factors[0]].type == "categorical" and any(stage.amounts):
            return table.doubted(f"the formula's term {term.name()} takes a number as if it were a category")
        return stage.picked([0] * width)

    def refitted(self, data: FitData) -> Any:
        options = {"family": self.recipe.family} if self.kind == "GLM" else {}
        if data.weights is not None:
            if self.kind not in ("GLM", "WLS"):
                raise InputError(f"sample_weight: statsmodels' {self.kind} takes no weights")
            options["var_weights" if self.kind == "GLM" else "weights"] = data.weights
        kind = type(self.recipe)
        if self.formula is None:
            features = self._with_constant(data.features)
            is_named = self.columns is not None
            table = pd.DataFrame(features, columns=self.recipe.exog_names) if is_named else features
            fresh = kind(data.targets, table, missing="drop", **options)
        else:
            # The functions that the formula calls, such as `np.log`, are those that it found the first time.
            names = import_module("patsy").EvalEnvironment(
                [info.state["eval_env"].namespace for info in self._factors.values()]
            )
            formula = f"{_OUTCOME} ~{self.formula.partition('~')[2]}"
            fresh = kind.from_formula(
                formula, data.features.assign(**{_OUTCOME: data.targets}), eval_env=names, **options
            )
        if self.kind == "QuantReg":
            return fresh.fit(q=self.model.q)
        if self.kind not in ("Logit", "Probit", "Poisson"):
            return fresh.fit()
        settings = self.model.mle_settings
        return fresh.fit(method=settings["optimizer"], maxiter=settings["maxiter"], disp=False)


def _evaluated(state: dict[str, Any], column: str, values: Traced) -> Any:
    """A factor of the formula, evaluated as patsy does, but with a stand-in for its one column."""
    names = {column: values, "Q": lambda name: values, "I": lambda value: value, "C": lambda value, *_, **__: value}
    for name, transform in state["transforms"].items():
        names[name] = SimpleNamespace(transform=partial(_through_stateful, transform))
    return state["eval_env"].eval(state["eval_code"], inner_namespace=names)


def _through_stateful(transform: Any, values: Traced, *arguments: Any, **options: Any) -> Traced:
    """patsy's `center`, `standardize`, `bs` and `cr`, which learnt their constants in training."""
    kind = type(transform).__name__

    def function(cells: Floats) -> Any:
        return transform.transform(cells, *arguments, **options)

    if kind in ("Center", "Standardize"):
        return values.then(function, Effect(None))
    if kind in ("BS", "CR"):
        return values.then(function, Effect(None, Shape.SMOOTH, np.unique(transform._all_knots)))
    return values.fail(kind)
