"""The published methods that a job can name. Each is imported only when it is chosen."""

from importlib import import_module

from recourse_core.errors import InputError
from recourse_core.job import MethodChoice, validated
from recourse_core.job.actions import Strict
from recourse_core.job.files import suggestion
from recourse_core.search.solver import Solver

DEFAULT = "nearest"
METHODS = {
    DEFAULT: "search.nearest:Nearest",
    "wachter": "papers.searches.methods:Wachter",
    "sparse-wachter": "papers.searches.methods:SparseWachter",
    "prototypes": "papers.searches.methods:Prototypes",
    "dice": "papers.searches.methods:Dice",
    "ar": "papers.robust_recourse.baselines.ar:Ar",
    "mint": "papers.robust_recourse.baselines.mint:Mint",
    "roar": "papers.robust_recourse.baselines.roar:Roar",
    "arar": "papers.robust_recourse.baselines.arar:Arar",
    "probe": "papers.robust_recourse.baselines.probe:Probe",
    "dirrac": "papers.robust_recourse.baselines.dirrac:Dirrac",
}


def method_for(choice: MethodChoice) -> Solver:
    if choice.name not in METHODS:
        hint = suggestion(choice.name, METHODS) or f"; there are {', '.join(METHODS)}"
        raise InputError(f"method: there is no {choice.name!r}{hint}")
    if choice.name == DEFAULT:
        validated(Strict, choice.options, "method.options")
        return import_module("recourse_core.search.nearest").Nearest()  # type: ignore[no-any-return]
    module, _, name = METHODS[choice.name].partition(":")
    return validated(getattr(import_module(f"recourse_core.{module}"), name), choice.options, "method.options")
