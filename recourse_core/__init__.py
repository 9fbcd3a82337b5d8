"""Least-cost advice for people a classifier turns down, with a promise about retraining."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recourse_core.errors import InputError

if TYPE_CHECKING:
    from recourse_core.advice.adviser import Adviser
    from recourse_core.advice.result import Result
    from recourse_core.advice.saved import load_adviser
    from recourse_core.api import advise, prepare
    from recourse_core.audit.api import AuditResult, audit_model
    from recourse_core.models.files import load_model
    from recourse_core.monitor.api import MonitorResult, monitor_advice
    from recourse_core.papers.robust_recourse.tau import measure_tau

__all__ = [
    "Adviser",
    "AuditResult",
    "InputError",
    "MonitorResult",
    "Result",
    "advise",
    "audit_model",
    "load_adviser",
    "load_model",
    "measure_tau",
    "monitor_advice",
    "prepare",
]

# Where each name is defined, in the order of docs/python-reference.md.
_HOMES = {
    "prepare": "api",
    "advise": "api",
    "Adviser": "advice.adviser",
    "load_adviser": "advice.saved",
    "Result": "advice.result",
    "monitor_advice": "monitor.api",
    "MonitorResult": "monitor.api",
    "audit_model": "audit.api",
    "AuditResult": "audit.api",
    "load_model": "models.files",
    "measure_tau": "papers.robust_recourse.tau",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line can reject a bad job file before pandas and numba load.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
