"""Timed fits of softrules and LightGBM, with default parameters."""

from typing import Any, NamedTuple

from benchmarks.memory import measure_peak_memory
from benchmarks.operations.tables import SHAPES, generate_table
from benchmarks.operations.timing import time_interleaved


class FitResult(NamedTuple):
    """A fitted model and the cost of fitting it."""

    model: Any
    seconds: float
    peak_gigabytes: float | None = None


def create_estimator(name, n_threads, is_regression):
    """Return an unfitted estimator. Imports are lazy, to keep each library's memory separate."""
    if name == "LightGBM":
        import lightgbm

        factory = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
        return factory(n_jobs=n_threads, random_state=0, verbose=-1)
    import softrules

    if name == "deep-tsk":
        return softrules.DeepTSKClassifier(n_jobs=n_threads)
    factory = softrules.FuzzyRuleRegressor if is_regression else softrules.FuzzyRuleClassifier
    return factory(n_jobs=n_threads)


def measure_fit(name, X, y, n_threads):
    """Return the `FitResult` of the learner `name`, after a warm-up fit."""
    is_regression = y.dtype.kind == "f"
    model = create_estimator(name, n_threads, is_regression)
    X_small, y_small = generate_table(SHAPES["small-amounts" if is_regression else "small"])
    model.fit(X_small, y_small).predict(X_small)  # Load the compiled kernels.
    [seconds] = time_interleaved(lambda: model.fit(X, y), budget=1)
    return FitResult(model, seconds)


def measure_fit_in_subprocess(name, X, y, n_threads):
    """Run `measure_fit` in a separate process, and add that process's peak memory."""
    result, peak_gigabytes = measure_peak_memory(measure_fit, name, X, y, n_threads)
    return result._replace(peak_gigabytes=peak_gigabytes)
