"""Importing, which is most of a run's start. Light to import."""

import gc
from collections.abc import Iterable
from importlib import import_module


def import_for_good(modules: Iterable[str]) -> None:
    """Imports with the garbage collector off, and hides the new objects from it, since they all stay.

    That is faster, and forks then leave the objects in shared memory. Numba's own late imports are done too.
    """
    gc.disable()
    try:
        for module in modules:
            import_module(module)
        import_module("recourse_core.compiled").start_numba()
        gc.freeze()
    finally:
        gc.enable()
