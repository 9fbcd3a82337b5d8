"""Machine code on disk is used again exactly when it is still right."""

import os
import re
import subprocess
import sys
import types
from collections import namedtuple
from pathlib import Path

import pytest
from numba import config, typeof

import recourse_core
from recourse_core.kernels import cache
from recourse_core.kernels.identity import describe_types

CALLEE = """
from recourse_core.compiled import internal

FACTOR = {factor}

@internal
def scaled(value):
    return {expression}
"""
CALLER = """
from callee import scaled
from recourse_core.compiled import kernel

@kernel
def answer(value):
    return scaled(value) + 1
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the kernel as a new process would import it, after the file of the function that it calls has changed."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "user"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", config.CACHE_DIR)
    monkeypatch.setattr(cache, "SHIPPED", tmp_path / "shipped")

    def load(factor=2, expression="FACTOR * value"):
        callee = CALLEE.format(factor=factor, expression=expression)
        for name, source in (("callee", callee), ("caller", CALLER)):
            (tmp_path / f"{name}.py").write_text(source)
            monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
            exec(compile(source, tmp_path / f"{name}.py", "exec"), vars(module))
        return module.answer

    yield load
    monkeypatch.undo()
    config.reload_config()


def was_compiled(kernel):
    return bool(kernel.stats.cache_misses)


def test_a_change_in_another_file_is_noticed_and_nothing_else_is_compiled_twice(load):
    assert (first := load())(10) == 21 and was_compiled(first)
    assert (again := load())(10) == 21 and not was_compiled(again)
    assert load(factor=3)(10) == 31
    assert load(expression="FACTOR - value")(10) == -7
    assert (commented := load(expression="FACTOR * value  # twice"))(10) == 21 and not was_compiled(commented)


def test_named_tuples_with_swapped_fields_are_told_apart():
    one, other = (typeof(namedtuple("Box", fields)(0.0, 1.0)) for fields in ("low high", "high low"))
    assert str(one) == str(other) and describe_types((one,)) != describe_types((other,))


def test_shipped_code_is_used_and_damaged_code_is_compiled_again(load):
    load()(10)
    cache.user_folder().rename(cache.SHIPPED)
    assert (shipped := load())(10) == 21 and not was_compiled(shipped)
    [file] = cache.SHIPPED.iterdir()
    os.truncate(file, 100)
    assert (damaged := load())(10) == 21 and was_compiled(damaged)


def test_a_kernel_runs_where_nothing_can_be_written(load, tmp_path):
    (tmp_path / "user").write_text("a file in place of the folder")
    assert load()(10) == 21


def test_portable_code_needs_every_feature_of_its_level():
    features = "+avx,+avx2,-avx512f,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
    assert cache.runs_portable_code(features)
    assert not cache.runs_portable_code(features.replace("+fma", "-fma"))
    assert not cache.runs_portable_code("+neon")


def test_of_two_processes_only_one_compiles(load, tmp_path):
    load()
    code = "from caller import answer; print(flush=True); input(); answer(1); print(len(answer.stats.cache_misses))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) for _ in range(2)]
    for process in both:
        process.stdout.readline()
    for process in both:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0].strip() for process in both) == ["0", "1"]


def test_no_kernel_goes_round_the_cache():
    package = Path(recourse_core.__file__).parent
    for file in package.rglob("*.py"):
        if file != package / "compiled.py":
            imports = [line for line in file.read_text().splitlines() if line.startswith("from numba")]
            assert not [line for line in imports if re.search(r"\b(n?jit|overload)\b", line)], file
