"""The table of methods."""

from importlib import import_module

from recourse_core.errors import InputError
from recourse_core.job import MethodChoice, validated
from recourse_core.job.files import suggestion
from recourse_core.search.task import Method

METHODS = {
    "nearest": "search.nearest:Nearest",
    "wachter": "search.published.methods:Wachter",
    "sparse-wachter": "search.published.methods:SparseWachter",
    "prototypes": "search.published.methods:Prototypes",
    "dice": "search.published.methods:Dice",
    "ar": "robustness.baselines.ar:Ar",
    "mint": "robustness.baselines.mint:Mint",
    "roar": "robustness.baselines.roar:Roar",
    "arar": "robustness.baselines.arar:Arar",
    "probe": "robustness.baselines.probe:Probe",
    "dirrac": "robustness.baselines.dirrac:Dirrac",
}


def method_for(choice: MethodChoice) -> Method:
    if choice.name not in METHODS:
        hint = suggestion(choice.name, METHODS) or f"; there are {', '.join(METHODS)}"
        raise InputError(f"method: there is no {choice.name!r}{hint}")
    module, _, name = METHODS[choice.name].partition(":")
    return validated(getattr(import_module(f"recourse_core.{module}"), name), choice.options, "method.options")
