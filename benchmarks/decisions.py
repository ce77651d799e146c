"""Measure the effect of costs, rare classes and constraints, interval coverage and audit time."""

import subprocess
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import recall_score

from benchmarks import datasets
from softrules import DriftWarning, FuzzyRuleClassifier, FuzzyRuleRegressor, load
from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.evaluation.audit import record_fit
from softrules.tasks.classification.parser import ClassificationParser

# Total over all splits. With fewer rows, sampling noise hides a difference of one percentage point.
TOTAL_TEST_ROWS = 10_000
MIN_LARGE_TABLE_ROWS = 2_500
INCREASING_COLUMNS = {
    "pima": ["glucose", "bmi", "pedigree", "age"],
    "adult": ["education_num", "hours_per_week", "capital_gain"],
}


def iter_repeated_splits(X, y):
    """Yield at least five splits, and enough for about `TOTAL_TEST_ROWS` test rows."""
    return datasets.iter_splits(X, y, max(5, 4 * TOTAL_TEST_ROWS // len(y)))


def report_misclassification_cost(directory):
    mean_costs = []
    for split in iter_repeated_splits(*datasets.read_dataset(directory, "telco_churn")):
        error_costs = np.where(split.y_test == "Yes", 5, 1)
        for params in ({}, {"costs": {"Yes": 5}}):
            with tempfile.TemporaryDirectory() as model_directory:
                path = Path(model_directory, "model.json")
                FuzzyRuleClassifier(**params).fit(split.X_train, split.y_train).save(path)
                is_error = load(path).predict(split.X_test) != split.y_test
            mean_costs.append(np.mean(error_costs * is_error))
    default, tuned = np.reshape(mean_costs, (-1, 2)).T
    print(
        f"telco_churn, costs 5 to 1: {default.mean():.3f} a row by default, {tuned.mean():.3f} "
        f"with costs, {1 - tuned.mean() / default.mean():.1%} less "
        f"(worst split {(1 - tuned / default).min():.1%}; target 30%)"
    )


def report_rare_class_recall(directory):
    X, y = datasets.read_dataset(directory, "hypothyroid")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    classes = y.value_counts().loc[lambda counts: counts > 2].index.tolist()
    scores = [
        [
            recall_score(y_test, model.fit(*train).predict(X_test), labels=classes, average="macro")
            for model in (FuzzyRuleClassifier(), LGBMClassifier(random_state=0, verbose=-1))
        ]
        for *train, X_test, y_test in iter_repeated_splits(X, y)
    ]
    recalls, peer_recalls = np.array(scores).T * 100
    print(
        f"hypothyroid, balanced accuracy over {len(classes)} classes: {recalls.mean():.1f}, "
        f"LightGBM {peer_recalls.mean():.1f} "
        f"(worst split {(recalls - peer_recalls).min():+.1f}; target within 3)"
    )


def report_monotone_accuracy(directory, name):
    X, y = datasets.read_dataset(directory, name)
    minority = y.value_counts().idxmin()
    columns = INCREASING_COLUMNS[name]
    scores = [
        [
            FuzzyRuleClassifier(monotone=monotone, positive_class=minority).fit(*train).score(*test)
            for monotone in (None, dict.fromkeys(columns, 1))
        ]
        for train, test in ((split[:2], split[2:]) for split in iter_repeated_splits(X, y))
    ]
    unconstrained, constrained = np.mean(scores, axis=0) * 100
    first_five_gap = 100 * np.diff(scores[:5]).mean()
    print(
        f"{name}, rising in {', '.join(columns)}: accuracy {constrained:.2f}, against "
        f"{unconstrained:.2f} unconstrained, over {len(scores)} splits "
        f"(first five {first_five_gap:+.2f}; target within 1)"
    )


def report_interval_coverage(directory):
    """Print the coverage of each table and, for a large one, of each fifth of its predictions."""
    coverages, fifth_coverages = [], []
    for name in datasets.read_manifest(directory / "regression").index:
        X, y = datasets.read_dataset(directory, name)
        is_large, results = len(y) >= MIN_LARGE_TABLE_ROWS, []
        splits = iter_repeated_splits(X, y) if is_large else datasets.iter_splits(X, y)
        for *train, X_test, y_test in splits:
            model = FuzzyRuleRegressor().fit(*train)
            model.validate(*train)
            fifths = pd.Series(model.predict(X_test)).rank(method="first").sub(1) * 5 // len(y_test)
            is_covered = y_test.between(*model.predict_interval(X_test).T)
            results.append(is_covered.groupby(fifths.to_numpy()).mean())
        coverages.append(np.mean(results))
        if is_large:
            fifth_coverages += (by_fifth := list(np.mean(results, axis=0)))
            print(f"{name}, by fifth of the predictions:", *(f"{x:.1%}" for x in by_fifth))
    print(
        f"90% prediction intervals cover {np.mean(coverages):.1%} on average over {len(coverages)} "
        f"tables, from {min(coverages):.1%} to {max(coverages):.1%} (target 88 to 92), and from "
        f"{min(fifth_coverages):.1%} to {max(fifth_coverages):.1%} by fifth (target 85 to 95)"
    )


def measure_min_time(function, n_repeats):
    return min(timeit.repeat(function, number=1, repeat=n_repeats))


def report_audit_time(directory, name, n_rows):
    X, y = (values[:n_rows] for values in datasets.read_dataset(directory, name))
    dataset = load_dataset(X, Roles(target=y), parser=ClassificationParser()).dataset
    fit_seconds = measure_min_time(lambda: FuzzyRuleClassifier().fit(X, y), 7)
    model = FuzzyRuleClassifier().fit(X, y).model_
    fraction = measure_min_time(lambda: record_fit(model, dataset), 7) / fit_seconds
    print(f"audit of {n_rows:,} rows of {name}: {fraction:.1%} of a {fit_seconds * 1e3:.1f} ms fit")


def report_command_time():
    def time_command(*command):
        return measure_min_time(lambda: subprocess.run(command, check=True, capture_output=True), 3)

    seconds = time_command(Path(sys.executable).with_name("softrules"), "fit", "sample:penguins")
    ratio = seconds / time_command(sys.executable, "-c", "import sklearn.linear_model")
    print(f"softrules fit sample:penguins: {ratio:.2f} × importing sklearn.linear_model")


def main():
    directory = datasets.create_parser(__doc__).parse_args().data
    warnings.simplefilter("ignore", DriftWarning)
    report_misclassification_cost(directory)
    report_rare_class_recall(directory)
    for name in INCREASING_COLUMNS:
        report_monotone_accuracy(directory, name)
    report_interval_coverage(directory)
    report_audit_time(directory, "pima", 300)
    report_audit_time(directory, "adult", 36_000)
    report_command_time()


if __name__ == "__main__":
    main()
