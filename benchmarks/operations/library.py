"""Timings of each library operation on one table."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import cross_validate

import softrules
from benchmarks.operations.timing import Measurement, time_interleaved

# LightGBM has trees per class, so predicting more rows would dominate the run time.
_MAX_MULTICLASS_ROWS = 2_000
_MAX_EXPLAIN_ROWS = 100_000
_MAX_REASON_ROWS = 2_000


def _get_predictor(model):
    return getattr(model, "predict_proba", model.predict)


def _is_multiclass(model):
    return len(model.rules_.classes) > 2


def time_reading(table_name, path, **csv_options):
    """Time `read_table` against `pd.read_csv`. Only pandas receives `csv_options`."""
    softrules.read_table("sample:penguins")  # Import the readers.
    times = time_interleaved(
        lambda: softrules.read_table(path), lambda: pd.read_csv(path, **csv_options)
    )
    operation = "read, decimal commas" if csv_options else "read"
    return Measurement(operation, table_name, *times, "pandas")


def time_prediction(table_name, X, model, peer):
    """Yield timings of prediction for many rows and for one row."""
    rows = X[:_MAX_MULTICLASS_ROWS] if _is_multiclass(model) else X
    for batch, target_ratio in ((rows, 1 / 30 if len(rows) >= 500_000 else None), (X[:1], 0.1)):
        times = time_interleaved(
            partial(_get_predictor(model), batch), partial(_get_predictor(peer), batch)
        )
        operation = f"predict, {len(batch):,} row{'s' * (len(batch) > 1)}"
        yield Measurement(operation, table_name, *times, "LightGBM", target_ratio)


def time_evaluation(table_name, X, y, fit):
    """Yield timings of evaluation. This validates `fit.model`, so a regressor gains intervals."""
    model = fit.model
    predict = partial(_get_predictor(model), X)
    [seconds] = time_interleaved(lambda: model.validate(X, y), budget=1)
    yield Measurement("validate", table_name, seconds, fit.seconds, "our fit", 6)
    if not is_classifier(model):
        metrics, outputs = [r2_score, mean_absolute_error], predict()
    elif _is_multiclass(model):
        metrics, outputs = [log_loss], predict()
    else:
        metrics, outputs = [log_loss, roc_auc_score], predict()[:, 1]
    times = time_interleaved(
        lambda: model.evaluate(X, y),
        lambda: (predict(), [metric(y, outputs) for metric in metrics]),
    )
    yield Measurement("evaluate", table_name, *times, "scikit-learn's metrics, no intervals")
    recalibrated = model.recalibrate(X, y)
    calls = {
        "drift": lambda: model.drift(X),
        "recalibrate": lambda: model.recalibrate(X, y),
        "diff": lambda: model.diff(recalibrated, X),
    }
    if not is_classifier(model):
        calls["predict_interval"] = lambda: model.predict_interval(X)
    predict_seconds, *times = time_interleaved(predict, *calls.values(), budget=1)
    for name, seconds in zip(calls, times, strict=True):
        yield Measurement(name, table_name, seconds, predict_seconds, "our predict")


def time_reasons(table_name, X, model, peer):
    """Yield timings of reasons and counterfactuals against SHAP values, LightGBM's reasons."""
    rows = X[: _MAX_REASON_ROWS // (20 if _is_multiclass(model) else 1)]
    target = None if is_classifier(model) else model.predict(rows).mean()
    model.counterfactuals(rows[:1], to=target)  # Load the compiled kernels.
    *times, shap_seconds = time_interleaved(
        lambda: model.reasons(rows, 3, by="column"),
        lambda: model.counterfactuals(rows, to=target),
        lambda: peer.predict(rows, pred_contrib=True),
    )
    for name, seconds in zip(("reasons by column", "counterfactuals"), times, strict=True):
        operation = f"{name}, {len(rows):,} rows"
        yield Measurement(operation, table_name, seconds, shap_seconds, "LightGBM's SHAP values")


def time_explanation(table_name, X, y, fit):
    """Yield timings of `explain` and `report`."""
    rows = X[:_MAX_EXPLAIN_ROWS]
    model = fit.model
    shape = model.explain(rows).contributions.shape
    seconds, predict_seconds, fill_seconds = time_interleaved(
        lambda: model.explain(rows).contributions,
        partial(_get_predictor(model), rows),
        lambda: np.ones(shape),
    )
    yield Measurement("explain", table_name, seconds, predict_seconds, "our predict", 5)
    if _is_multiclass(model):  # The result has one value per row, rule and class.
        baseline = "filling an array of its size"
        yield Measurement("explain", table_name, seconds, fill_seconds, baseline)
    [seconds] = time_interleaved(lambda: model.report(X, y), budget=1.5)
    yield Measurement("report", table_name, seconds, fit.seconds, "our fit", 3)


def time_serialization(table_name, directory, model, peer):
    """Yield timings of save, load and export. This leaves `model` in `directory` as model.json."""
    path, peer_path = directory / "model.json", directory / "model.joblib"
    time_calls = partial(time_interleaved, budget=0.2)
    times = time_calls(lambda: model.save(path), lambda: joblib.dump(peer, peer_path))
    yield Measurement("save", table_name, *times, "LightGBM, joblib")
    times = time_calls(lambda: softrules.load(path), lambda: joblib.load(peer_path))
    yield Measurement("load", table_name, *times, "LightGBM, joblib")
    targets = ("sql", "python", "onnx", "fll", "latex")
    model.export("onnx")  # Import the onnx package.
    exports = [partial(model.export, target) for target in targets]
    *times, dump_seconds = time_interleaved(*exports, peer.booster_.dump_model, budget=0.4)
    seconds, target = max(zip(times, targets, strict=True))
    operation = f"export, slowest ({target})"
    yield Measurement(operation, table_name, seconds, dump_seconds, "LightGBM, dump_model")


def time_comparison(table_name, X, y, model, n_threads):
    """Time `compare` against `cross_validate`, for a default estimator of the type of `model`."""
    estimator = type(model)()
    times = time_interleaved(
        lambda: softrules.compare((X, y), [estimator], folds=5, n_jobs=n_threads),
        lambda: cross_validate(estimator, X, y, cv=5, n_jobs=n_threads),
        budget=2,
    )
    return Measurement("compare, 5 folds", table_name, *times, "cross_validate")
