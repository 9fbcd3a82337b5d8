"""Machine code on disk: one file for each kernel, signature and processor, named by a hash of all that went into it.

Numba's own cache cannot be shipped, since its files are tied to one processor model. It also misses changes in the
functions that a kernel calls from other files, and lets every worker compile the same kernel at once.
"""

import fcntl
import hashlib
import pickle
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.misc.appdirs import AppDirs

from recourse_core.kernels.identity import describe_kernel, describe_types

SHIPPED = Path(__file__).with_name("built")
"""What was compiled when the package was built. Only the build writes here."""
VERSIONS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)

# Nearly every x86 processor since 2015 has these features, so code for them can be shipped.
PORTABLE_CPU = "x86-64-v3"
_PORTABLE_FEATURES = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}
# When a kernel is compiled, its files that have not been read for this long are deleted.
_KEEP_SECONDS = 30 * 24 * 3600

files_used: set[Path] = set()
"""The files that this process has read or written."""


def user_folder() -> Path:
    """Where code that is compiled at run time goes."""
    return Path(config.CACHE_DIR or AppDirs(appname="numba", appauthor=False).user_cache_dir) / "recourse"


def runs_portable_code(features: str) -> bool:
    """`features` is Numba's list of the processor's, such as "+avx2,-avx512f"."""
    return _PORTABLE_FEATURES.issubset(features.split(","))


class KernelCache(NullCache):
    """Takes the place of one kernel's cache. The methods without a docstring are Numba's interface."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel = kernel
        self._name = f"{kernel.py_func.__module__}.{kernel.py_func.__name__}"
        self._compile = kernel.compile
        kernel._cache = self
        kernel.compile = self._compile_in_turn  # type: ignore[method-assign, assignment]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        for file in self._files(signature):
            # A file that is missing, or was cut short by a crash, is compiled again.
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads(file.read_bytes())
                files_used.add(file)
                return CompileResult._rebuild(context, *payload)
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:
            return  # the code holds an address in this process
        file = self._files(signature)[-1]
        partial = file.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with suppress(OSError):  # without a place to write, each process compiles for itself
            partial.write_bytes(serialize.dumps(result._reduce()))
            partial.replace(file)
            files_used.add(file)
            for old in file.parent.glob(f"{self._name}-*"):
                if old.stat().st_atime < time.time() - _KEEP_SECONDS:
                    old.unlink()

    def _compile_in_turn(self, signature: Any) -> Any:
        """Of several processes that lack the same code, one compiles it and the others then load it."""
        # Numba's lock comes first, so that a process takes its file locks in the order of the calls, as all others do.
        with global_compiler_lock:
            is_loaded = tuple(sigutils.normalize_signature(signature)[0]) in self._kernel.overloads
            if is_loaded or any(file.exists() for file in self._files(signature)):
                return self._compile(signature)
            with _locked(self._files(signature)[-1].with_suffix(".lock")):
                return self._compile(signature)

    @cached_property
    def _source(self) -> str:
        return f"{VERSIONS} {config.BOUNDSCHECK} {config.OPT} {describe_kernel(self._kernel)}"

    def _files(self, signature: Any) -> list[Path]:
        """The files that would do, best first. The last is the one that this process would write."""
        system, cpu, features = self._kernel.targetctx.codegen().magic_tuple()
        targets = [(PORTABLE_CPU, "")] if runs_portable_code(features) else []
        files = []
        for target in [*targets, (cpu, features)]:
            digest = hashlib.sha256(f"{system} {target} {describe_types(signature)} {self._source}".encode())
            files += [folder / f"{self._name}-{digest.hexdigest()[:24]}.nbc" for folder in (SHIPPED, user_folder())]
        return files


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # as for saving
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            fcntl.lockf(stack.enter_context(file.open("w")), fcntl.LOCK_EX)
            stack.callback(file.unlink, missing_ok=True)
        yield
