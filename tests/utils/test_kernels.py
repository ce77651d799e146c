import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from threadpoolctl import threadpool_info, threadpool_limits

import softrules
from softrules import DeepTSKClassifier, FuzzyRuleClassifier
from softrules._utils import kernels
from softrules._utils.kernels import limit_fit_threads, resolve_thread_count
from softrules.data.in_memory import InMemoryDataset

LEARNERS = [FuzzyRuleClassifier(max_rules=5), DeepTSKClassifier((10, 4), random_state=0)]
parametrize_learners = pytest.mark.parametrize("learner", LEARNERS, ids=["rules", "deep"])


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(kernels, "_CORE_COUNT", 8)


@pytest.fixture
def two_blas_threads():
    """Set the limit from a temporary thread, since threadpoolctl ties it to the last setter."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with limit:
        pass


def make_dataset():
    """Return `X` and `y` with enough rows to be processed by several threads."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 4))
    return X, X[:, 0] * X[:, 1] + X[:, 2] > rng.normal(size=len(X))


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def fit_and_count_threads(learner):
    """Return the probabilities, and the count of threads started by `fit` and `predict_proba`."""
    X, y = make_dataset()
    thread_ids = set()
    threading.setprofile(lambda *_: thread_ids.add(threading.get_ident()))
    try:
        return clone(learner).fit(X, y).predict_proba(X[:100]), len(thread_ids)
    finally:
        threading.setprofile(None)


@parametrize_learners
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_start_no_threads_and_fit_equal_models(learner, eight_cores):
    expected, thread_count = fit_and_count_threads(learner)
    assert thread_count > 1
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for probabilities, thread_count in pool.map_async(fit_and_count_threads, [learner] * 2).get(
            120
        ):
            assert thread_count == 0
            np.testing.assert_array_equal(probabilities, expected)


@parametrize_learners
def test_parallel_cross_validation_divides_cores_and_gives_equal_scores(learner, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = (array[:2000] for array in make_dataset())
    serial, parallel = (cross_val_score(learner, X, y, cv=KFold(2), n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(parallel, serial)
    thread_counts = cross_val_score(
        learner,
        X,
        y,
        cv=KFold(2),
        n_jobs=2,
        scoring=lambda model, *_: resolve_thread_count(model.n_jobs),
    )
    assert thread_counts.tolist() == [max(1, resolve_thread_count(-1) // 2)] * 2


@parametrize_learners
def test_concurrent_fits_divide_cores_and_fit_equal_models(
    learner, eight_cores, two_blas_threads, monkeypatch
):
    X, y = make_dataset()
    expected = clone(learner).fit(X, y).predict_proba(X[:100])
    barrier, observed = threading.Barrier(2, timeout=60), {}
    method_name = "sample_rows" if isinstance(learner, FuzzyRuleClassifier) else "sum_batches"
    original_method = getattr(InMemoryDataset, method_name)

    def record_thread_counts(dataset, *arguments):
        if threading.get_ident() not in observed:
            barrier.wait()
            observed[threading.get_ident()] = (
                resolve_thread_count(dataset.n_jobs),
                get_blas_thread_counts(),
            )
            barrier.wait()
        return original_method(dataset, *arguments)

    monkeypatch.setattr(InMemoryDataset, method_name, record_thread_counts)
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(lambda _: clone(learner).fit(X, y), range(2)):
            np.testing.assert_allclose(model.predict_proba(X[:100]), expected, rtol=1e-9)
    assert list(observed.values()) == [(4, {1})] * 2
    assert (resolve_thread_count(None), get_blas_thread_counts()) == (8, {2})


def test_blas_limit_is_restored_when_first_fit_exits_first(two_blas_threads):
    first, second = limit_fit_threads(), limit_fit_threads()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            counts_during_fit = get_blas_thread_counts()
            other.submit(first.__exit__, None, None, None).result()
        assert (counts_during_fit, get_blas_thread_counts()) == ({1}, {2})


def test_explicit_n_jobs_overrides_environment(eight_cores, monkeypatch):
    assert [resolve_thread_count(n) for n in (None, 3, -1, -2, -20)] == [8, 3, 8, 7, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [resolve_thread_count(n) for n in (None, 3)] == [2, 3]


def run_fit_command(**variables):
    """Run `fit` with the environment `variables`, on the learner that compiles fastest."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    code = "from softrules.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, "fit", "sample:penguins", "--model", "deep-tsk"],
        env=environment | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        check=True,
    )


def test_only_first_fit_logs_compilation(tmp_path):
    first, second = (run_fit_command(NUMBA_CACHE_DIR=tmp_path) for _ in range(2))
    assert first.stderr.startswith("Compiling") and first.stderr.count("\n") == 1
    assert (second.stdout, second.stderr) == (first.stdout, "")


def test_fit_succeeds_without_writable_cache_directory(tmp_path):
    """Regular files occupy the cache directory paths, which blocks even the superuser."""
    package = tmp_path / "softrules"
    source = Path(softrules.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    result = run_fit_command(PYTHONPATH=tmp_path, HOME=home, XDG_CACHE_HOME=home)
    assert "IF" in result.stdout
    assert "NUMBA_CACHE_DIR" in result.stderr
