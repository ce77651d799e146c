"""Measure the deep TSK estimators, screened and in the paper's form: accuracy, size and time."""

import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.operations.fits import create_estimator
from softrules import DeepTSKClassifier, DeepTSKRegressor

PAPER_LAYER_SIZES = {
    "balloons_all": (4, 3, 2),
    "climate": (5, 3, 2),
    "balance_scale": (20, 10, 2),
    "abalone": (25, 5, 2),
    "yeast": (15, 4, 2),
}
SMALL_LAYER_SIZES, LARGE_LAYER_SIZES = (20, 8, 2), (350, 100, 50)
FORMS = {"screened": {}, "unscreened": {"n_candidates": 1}}
MAX_MEAN_FIRING = 0.9  # A rule above it counts as broad.


def measure_classifier(model, split: datasets.Split) -> dict[str, float]:
    probabilities = model.predict_proba(split.X_test)
    one_hot = split.y_test.to_numpy()[:, None] == model.classes_
    return {
        "majority": 100 * (split.y_test == split.y_train.mode()[0]).mean(),
        "accuracy": 100 * one_hot[np.arange(len(one_hot)), probabilities.argmax(1)].mean(),
        "confidence": 100 * probabilities.max(axis=1).mean(),
        "log loss": -np.log((probabilities * one_hot).sum(axis=1).clip(1e-4)).mean(),
    }


def measure_model(
    table: tuple[pd.DataFrame, pd.Series],
    n_splits: int | None = None,
    n_draws: int = 1,
    estimator_type=DeepTSKClassifier,
    **parameters,
) -> pd.Series:
    """Return the test metrics and size on `table`, averaged over `n_draws` fits on each split."""
    results = []
    for index, split in enumerate(datasets.iter_splits(*table, n_splits)):
        for seed in range(index * n_draws, (index + 1) * n_draws):
            model = estimator_type(random_state=seed, **parameters)
            rules = model.fit(split.X_train, split.y_train).rules_
            if estimator_type is DeepTSKClassifier:
                metrics = measure_classifier(model, split)
            else:
                metrics = {"R²": 100 * model.score(split.X_test, split.y_test)}
            sizes = {
                "rules": len(rules),
                "broad rules": sum(rule.coverage > MAX_MEAN_FIRING for rule in rules),
                "conditions": sum(len(rule.conditions) for rule in rules),
            }
            results.append(metrics | sizes)
    return pd.DataFrame(results).mean()


def report_paper_accuracy(directory: Path) -> None:
    rows = {}
    for name, n_rules in PAPER_LAYER_SIZES.items():
        table = datasets.read_dataset(directory, name)
        results = {
            form: measure_model(table, 10, 5, n_rules=n_rules, **parameters)
            for form, parameters in FORMS.items()
        }
        rows[name] = {form: result["accuracy"] for form, result in results.items()}
        rows[name] |= results["screened"][["rules", "majority"]].to_dict()
    title = "Accuracy (%) at the paper's sizes, splits 0-9, five draws each (screened: at least 70)"
    print_table(title, rows)


def report_suite_accuracy(directory: Path) -> None:
    names = datasets.list_benchmark_datasets(directory)
    tables = {name: datasets.read_dataset(directory, name) for name in names}
    for form, parameters in FORMS.items():
        rows = {}
        for name, table in tables.items():
            small = measure_model(table, n_rules=SMALL_LAYER_SIZES, **parameters)
            rows[name] = {**measure_model(table, **parameters), "at 20-8-2": small["accuracy"]}
        print_table(f"The benchmark's datasets, {form}, with the automatic size", rows)
    print("Targets when screened: 84.5% from at most 60 rules, of which at most a tenth are broad;")
    print("at 20-8-2, 4 points more than unscreened.\n")


def report_regression_accuracy(directory: Path) -> None:
    rows = {}
    for name in datasets.read_catalog(directory).query("collection == 'regression'").index:
        table = datasets.read_dataset(directory, name)
        rows[name] = {
            f"{metric}, {form}": value
            for form, parameters in FORMS.items()
            for metric, value in measure_model(table, None, 1, DeepTSKRegressor, **parameters)[
                :2
            ].items()
        }
    print_table("DeepTSKRegressor with the automatic size", rows)


def print_table(title: str, rows: dict) -> None:
    table = pd.DataFrame(rows, dtype=float).T
    table.loc["mean"] = table.mean(skipna=False)
    print(f"{title}\n{table.round(2).to_string()}\n", flush=True)


def time_alternately(*calls, rounds: int = 3) -> np.ndarray:
    """Return the least process CPU seconds of each of `calls` on one thread, called in turn."""
    seconds = np.empty((rounds, len(calls)))
    with threadpool_limits(1):
        for index in np.ndindex(seconds.shape):
            start = time.process_time()
            calls[index[1]]()
            seconds[index] = time.process_time() - start
    return seconds.min(axis=0)


def report_default_speed(directory: Path) -> None:
    rows = {}
    for name in datasets.list_benchmark_datasets(directory):
        X, y, *_ = datasets.split_dataset(*datasets.read_dataset(directory, name), seed=0)
        peer_X = datasets.convert_to_categories(X).set_axis(range(X.shape[1]), axis=1)
        fit, fit_peer = (create_estimator(x, 1, False).fit for x in ("deep-tsk", "LightGBM"))
        seconds, peer_seconds = time_alternately(partial(fit, X, y), partial(fit_peer, peer_X, y))
        rows[name] = {"ms": 1e3 * seconds, "LightGBM": 1e3 * peer_seconds}
        rows[name]["ratio"] = seconds / peer_seconds
    print_table("The default fit, in CPU time on one thread: the best of three", rows)
    ratio = np.exp(np.mean([np.log(row["ratio"]) for row in rows.values()]))
    print(f"Geometric mean of the ratios: {ratio:.2f} (at most 1)\n")


def report_large_speed(directory: Path) -> None:
    X, y = datasets.read_dataset(directory, "nycflights13")
    A = np.random.default_rng(0).random((len(y), sum(LARGE_LAYER_SIZES)))
    models = [DeepTSKClassifier(LARGE_LAYER_SIZES, n_jobs=1, **x) for x in FORMS.values()]
    calls = partial(np.matmul, A.T, A), *(partial(model.fit, X, y) for model in models)
    gram_seconds, *fit_seconds = time_alternately(*calls)
    print(f"nycflights13, {len(y):,} rows, in CPU time on one thread: the best of three")
    print(f"A.T @ A of {A.shape[1]} float64 columns: {gram_seconds:.2f} s")
    for form, model, seconds, limit in zip(FORMS, models, fit_seconds, (3, 1.5), strict=True):
        tracemalloc.start()
        model.fit(X, y)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        sizes = "-".join(str(len(layer.rules)) for layer in model.rules_.layers)
        ratio = f"{seconds / gram_seconds:.2f} × that (at most {limit})"
        print(f"{form}, {sizes} rules: {seconds:.2f} s = {ratio}; peak memory {megabytes:.0f} MB")


def main() -> None:
    parts = {
        "paper": report_paper_accuracy,
        "suite": report_suite_accuracy,
        "regression": report_regression_accuracy,
        "speed": report_default_speed,
        "large": report_large_speed,
    }
    parser = datasets.create_parser(__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # on drift in the test rows, and on leaks
    for part in [options.only] if options.only else parts:
        parts[part](options.data)


if __name__ == "__main__":
    main()
