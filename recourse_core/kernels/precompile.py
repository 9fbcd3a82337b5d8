"""`python -m recourse_core.kernels.precompile` compiles the kernels into the package. The build runs it."""

import hashlib
import multiprocessing
import os
import shutil
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from numba.core.codegen import get_host_cpu_features

from recourse_core.kernels.cache import PORTABLE_CPU, SHIPPED, VERSIONS, files_used, runs_portable_code
from recourse_core.kernels.small_jobs import SMALL_JOBS

# A few kernels take most of the time, so more processes would only wait for those.
_MOST_PROCESSES = 4
_STAMP = SHIPPED / "inputs.txt"


def files_for(job: str) -> set[Path]:
    """Runs one small job, which compiles whatever is not on disk yet."""
    with warnings.catch_warnings(action="ignore"):  # the models are not trained to the end
        SMALL_JOBS[job].run()
    return files_used


def _inputs() -> str:
    """A hash of all that the compiled files depend on."""
    sources = [file.read_bytes() for file in sorted(SHIPPED.parents[1].rglob("*.py"))]
    return hashlib.sha256(b"".join([f"{VERSIONS} {get_host_cpu_features()}".encode(), *sources])).hexdigest()


def precompile() -> None:
    """Does nothing if the package holds the kernels of this very source."""
    inputs = _inputs()
    if _STAMP.exists() and _STAMP.read_text() == inputs:
        return
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if runs_portable_code(get_host_cpu_features()):
        os.environ.update(NUMBA_CPU_NAME=PORTABLE_CPU, NUMBA_CPU_FEATURES="")
    # Numba reads those variables on import, so the processes must be new ones.
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        files = {file.name: file for found in pool.map(files_for, SMALL_JOBS) for file in found}
    SHIPPED.mkdir(exist_ok=True)
    for file in SHIPPED.iterdir():
        if file.name not in files:
            file.unlink()
    for name, file in files.items():
        if file.parent != SHIPPED:
            shutil.copyfile(file, SHIPPED / name)
    _STAMP.write_text(inputs)


if __name__ == "__main__":
    precompile()
