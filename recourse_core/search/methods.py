"""The published methods that a job can name. Each is imported only when it is chosen."""

from importlib import import_module

from recourse_core.errors import InputError
from recourse_core.job import MethodChoice, validated
from recourse_core.job.actions import Strict
from recourse_core.job.files import suggestion
from recourse_core.search.solver import BaseSolver

DEFAULT = "nearest"
PUBLISHED = {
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
METHODS = (DEFAULT, *PUBLISHED)


def method_for(choice: MethodChoice) -> BaseSolver | None:
    """The published method, with its options checked. None for the default search."""
    if choice.name == DEFAULT:
        validated(Strict, choice.options, "method.options")
        return None
    if choice.name not in PUBLISHED:
        hint = suggestion(choice.name, METHODS) or f"; there are {', '.join(METHODS)}"
        raise InputError(f"method: there is no {choice.name!r}{hint}")
    module, _, name = PUBLISHED[choice.name].partition(":")
    method: BaseSolver = validated(
        getattr(import_module(f"recourse_core.{module}"), name), choice.options, "method.options"
    )
    return method
