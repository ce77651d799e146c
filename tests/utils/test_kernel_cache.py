import importlib
import sys

import pytest
from numba import config, float64
from numba.experimental import jitclass

SOURCE = """
from softrules._utils.kernels import kernel

@kernel
def double_value(x):
    return 2 * x
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that loads the kernel uncompiled, as in a new process."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: importlib.reload(importlib.import_module("doubling")).double_value


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: b"garbage" * 99,
    "zeros": lambda content: content[:200] + bytes(400) + content[600:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc", "crc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_is_rewritten(load_kernel, tmp_path, suffix, corruption):
    load_kernel()(1)
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    recompiled, cached = load_kernel(), load_kernel()
    assert recompiled(2) == cached(2) == 4
    assert not recompiled.stats.cache_hits and cached.stats.cache_hits


def test_full_disk_does_not_prevent_compilation(load_kernel, tmp_path):
    resource = pytest.importorskip("resource")
    double_value, limits = load_kernel(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        result = double_value(2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == 4 and not list(tmp_path.rglob("*.nb*"))


DEPENDENCY_SOURCE = """
from typing import NamedTuple
import numpy as np
from softrules._utils.kernels import subroutine

IMPORTED = 1
ATTRIBUTE = 2
INDIRECT = 3
TABLE = np.arange(4)
UNUSED = 5

class Bounds(NamedTuple):
    low: int; high: int

@subroutine
def shift_value(x, step=6):
    return x + step + INDIRECT * 7
"""
DEPENDENT_SOURCE = """
import dependency
from dependency import IMPORTED, TABLE, shift_value
from softrules._utils.kernels import kernel

@kernel
def sum_values(bounds):
    return shift_value(bounds.low) + IMPORTED + dependency.ATTRIBUTE + TABLE[-1]
"""


@pytest.fixture
def run_dependent_kernel(tmp_path, monkeypatch):
    """Return a function that imports both modules again, and gives (result, cache hit count)."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "dependent.py").write_text(DEPENDENT_SOURCE)

    def run_kernel(dependency_source):
        (tmp_path / "dependency.py").write_text(dependency_source)
        importlib.invalidate_caches()
        try:
            module = importlib.import_module("dependent")
            result = module.sum_values(module.dependency.Bounds(low=100, high=200))
            return result, len(module.sum_values.stats.cache_hits)
        finally:
            del sys.modules["dependent"], sys.modules["dependency"]

    return run_kernel


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("IMPORTED = 1", "IMPORTED = 2", 134),
        ("ATTRIBUTE = 2", "ATTRIBUTE = 4", 135),
        ("INDIRECT = 3", "INDIRECT = 4", 140),
        ("arange(4)", "arange(1, 5)", 134),
        ("step=6", "step=9", 136),
        ("x + step", "x - step", 121),
        ("* 7", "* 8", 136),
        ("low: int; high: int", "high: int; low: int", 133),
    ],
)
def test_edit_to_dependency_in_another_file_recompiles(run_dependent_kernel, old, new, expected):
    assert run_dependent_kernel(DEPENDENCY_SOURCE) == (133, 0)
    assert run_dependent_kernel(DEPENDENCY_SOURCE.replace(old, new)) == (expected, 0)


def test_unrelated_edit_keeps_cache_and_stale_code_is_deleted(run_dependent_kernel, tmp_path):
    run_dependent_kernel(DEPENDENCY_SOURCE)
    edited_source = "# A comment.\n" + DEPENDENCY_SOURCE.replace("UNUSED = 5", "UNUSED = 6")
    assert run_dependent_kernel(edited_source) == (133, 1)
    run_dependent_kernel(DEPENDENCY_SOURCE.replace("* 7", "* 8"))
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_jitclass_of_another_program_compiles():
    importlib.import_module("softrules.estimators.classifier")

    @jitclass([("total", float64)])
    class Accumulator:
        def __init__(self, total):
            self.total = total

    assert Accumulator(2.0).total == 2.0
