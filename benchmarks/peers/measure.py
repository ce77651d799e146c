"""The worker process that measures one model: it reads a dataset name and writes a line of JSON.

It runs in the model's environment, so it imports only NumPy, pandas and scikit-learn.
"""

import json
import os
import sys
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score

from benchmarks import datasets
from benchmarks.datasets import BINARY, MULTICLASS, REGRESSION
from benchmarks.operations.timing import time_call, time_interleaved

MIN_PROBABILITY = 1e-4
MAX_REPEATED_SECONDS = 5


def compute_classification_metrics(y_true, y_predicted, probabilities, classes):
    """Return accuracies and AUC in percent, and log loss.

    A label in `y_true` that is not in `classes` gets the probability `MIN_PROBABILITY`.
    """
    likelihoods = (probabilities * (y_true[:, None] == classes)).sum(axis=1)
    if not np.isfinite(likelihoods).all():
        raise ValueError("probabilities contains NaN or infinite values")
    metrics = {
        "accuracy": 100 * np.mean(y_predicted == y_true),
        "balanced_accuracy": 100 * balanced_accuracy_score(y_true, y_predicted),
        "log_loss": -np.log(np.maximum(likelihoods, MIN_PROBABILITY)).mean(),
    }
    if len(classes) == 2 and 0 < np.mean(is_positive := y_true == classes[1]) < 1:
        metrics["auc"] = 100 * roc_auc_score(is_positive, probabilities[:, 1])
    return metrics


class Trial:
    """One split as every model receives it: text as pandas categoricals, and classes as indices."""

    def __init__(self, split, task):
        self.X_train = datasets.convert_to_categories(split.X_train)
        self.X_test = datasets.convert_to_categories(split.X_test)
        self.y_train = split.y_train.to_numpy()
        self._y_test = split.y_test.to_numpy()
        self._classes = None
        if task != REGRESSION:
            self._classes, self.y_train = np.unique(self.y_train, return_inverse=True)

    def get_predictor(self, model):
        return model.predict if self._classes is None else model.predict_proba

    def compute_test_metrics(self, model):
        predictions = np.ravel(model.predict(self.X_test))
        if self._classes is None:
            return {"r2": 100 * r2_score(self._y_test, predictions)}
        labels = self._classes[predictions.astype(int)]
        probabilities = model.predict_proba(self.X_test)
        return compute_classification_metrics(self._y_test, labels, probabilities, self._classes)


def measure_split(adapter, params, split, task):
    """Return the metrics of `adapter`'s model on `split`. Times include its preprocessing."""
    trial = Trial(split, task)
    make_model = adapter.make_regressor if task == REGRESSION else adapter.make_classifier
    models = []

    def fit_new_model():
        models.append(make_model(**params))
        models[-1].fit(trial.X_train, trial.y_train)

    fit_seconds = measure_min_time(fit_new_model)
    model = models[0]
    predict = trial.get_predictor(model)
    metrics = {
        **trial.compute_test_metrics(model),
        **adapter.measure_size(model)._asdict(),
        "fit_seconds": fit_seconds,
        "predict_seconds": measure_min_time(partial(predict, trial.X_test)),
        "row_seconds": measure_min_time(partial(predict, trial.X_test[:1])),
    }
    return {name: float(value) for name, value in metrics.items() if value is not None}


def measure_min_time(function):
    """Return the minimum seconds over repeated calls of `function`.

    It is called five times if it takes under 0.1 s, three or four times under 0.2 s, at least twice
    up to `MAX_REPEATED_SECONDS`, and otherwise once.
    """
    first_seconds = time_call(function)
    if first_seconds > MAX_REPEATED_SECONDS:
        return first_seconds
    return min(first_seconds, *time_interleaved(function, budget=0.3, max_rounds=4))


def make_warm_up_split(task):
    """Return a small split to fit first, so that no import or compilation is timed."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=120), "b": rng.choice(list("pqr"), 120)})
    y = X["a"] + (X["b"] == "p") + rng.normal(size=120)
    bin_edges = {BINARY: [0], MULTICLASS: [-0.5, 0.5]}.get(task)
    return datasets.split_dataset(X, pd.Series(np.digitize(y, bin_edges)) if bin_edges else y, 0)


def serve_requests(adapter, params, tasks, data_directory):
    """Warm up and write `[]`, then write the records of each dataset named on standard input."""
    # Redirect the peer's output to standard error, so that it cannot corrupt the responses.
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    measure_model = partial(measure_split, import_module(f"benchmarks.peers.{adapter}"), params)
    directory = Path(data_directory)
    catalog = datasets.read_catalog(directory)
    for task in tasks:
        measure_model(make_warm_up_split(task), task)
    print("[]", file=responses, flush=True)
    for name in map(str.strip, sys.stdin):
        try:
            splits = datasets.iter_splits(*datasets.read_dataset(directory, name))
            records = [
                {"seed": seed, **measure_model(split, catalog.loc[name, "task"])}
                for seed, split in enumerate(splits)
            ]
        except Exception as error:
            records = [{"failure": f"{type(error).__name__}: {error}".splitlines()[0]}]
        print(json.dumps(records), file=responses, flush=True)


if __name__ == "__main__":
    serve_requests(**json.loads(sys.argv[1]))
