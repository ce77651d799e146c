from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy_report, datasets
from benchmarks.peers import FAST_PEERS, measure, ridge
from benchmarks.peers.runner import Runner


def test_class_unseen_in_training_gets_minimum_probability():
    y_true, y_predicted = np.array(["a", "a", "c"]), np.array(["a", "a", "a"])
    probabilities = np.array([[0.5, 0.5], [1.0, 0.0], [1.0, 0.0]])
    classes = np.array(["a", "b"])
    metrics = measure.compute_classification_metrics(y_true, y_predicted, probabilities, classes)
    assert metrics == pytest.approx(
        {"accuracy": 200 / 3, "balanced_accuracy": 50, "log_loss": np.log(2 * 10_000) / 3}
    )


def test_auc_is_fraction_of_concordant_pairs():
    y_true, positive = np.array(list("aabb")), np.array([0.1, 0.4, 0.3, 0.9])
    probabilities = np.c_[1 - positive, positive]
    metrics = measure.compute_classification_metrics(
        y_true, y_true, probabilities, np.array(["a", "b"])
    )
    assert metrics["auc"] == pytest.approx(75)


@pytest.mark.parametrize(
    ("times", "expected"),
    [([0.05, 0.04, 0.02, 0.03, 0.06], 0.02), ([0.19, 0.2, 0.18], 0.18), ([3, 1], 1), ([9], 9)],
)
def test_faster_calls_are_repeated_more_often(monkeypatch, times, expected):
    remaining = list(times)
    elapsed = [0]
    monkeypatch.setattr("time.perf_counter", lambda: sum(elapsed))
    seconds = measure.measure_min_time(lambda: elapsed.append(remaining.pop(0)))
    assert seconds == pytest.approx(expected)
    assert not remaining


@pytest.fixture
def dataset_means():
    results_by_model = {
        "lightgbm": [(90, 1), (70, 2), (50, 4)],
        "logistic": [(80, 1), (77, 1), (60, 1)],
        "softrules-30": [(88, 2), (74, 16)],
    }
    fits = [
        {"data": name, "model": model, "accuracy": accuracy, "fit_seconds": seconds}
        for model, results in results_by_model.items()
        for name, (accuracy, seconds) in zip("abc", results, strict=False)
    ]
    reference = pd.DataFrame(
        [("a", "catboost", 93, 5), ("z", "catboost", 10, 5), ("a", "lightgbm", 10, 5)],
        columns=["data", "model", "accuracy", "fit_seconds"],
    )
    table = pd.DataFrame(fits, columns=["data", "model", *accuracy_report.METRICS])
    return accuracy_report.compute_dataset_means(table, reference)


def test_models_are_compared_on_datasets_that_both_finished(dataset_means):
    row = accuracy_report.compute_model_means(dataset_means, "accuracy").loc["softrules-30"]
    assert row[["sets", "accuracy", "accuracy_gap", "fit_ratio"]].tolist() == pytest.approx(
        [2, 81, 1, 4]
    )
    deficits = accuracy_report.format_deficits(dataset_means.accuracy.unstack())
    assert "softrules-30 trails lightgbm on 1 of 2: a -2.00" in deficits


def test_worst_results_include_dataset_names(dataset_means):
    row = accuracy_report.find_worst_datasets(dataset_means, "accuracy").loc["softrules-30"]
    assert row[["accuracy_gap_to_logistic", "fit_ratio"]].tolist() == ["-3.00 b", "8.00 b"]


def test_peer_not_run_is_quoted_from_reference_without_times(dataset_means):
    means = accuracy_report.compute_model_means(dataset_means, "accuracy")
    assert set(means.index) == {"lightgbm", "logistic", "softrules-30", "catboost (reference)"}
    quoted = means.loc["catboost (reference)"]
    assert quoted[["sets", "accuracy", "accuracy_gap"]].tolist() == [1, 93, 3]
    assert np.isnan(quoted["fit_ratio"])


def test_failure_is_recorded_and_next_dataset_runs(tmp_path):
    manifest = "name,file,classes\nseparable,separable.csv,2\nmissing,missing.csv,2\n"
    (tmp_path / "MANIFEST.csv").write_text(manifest)
    (tmp_path / "separable.csv").write_text("x,class\n" + "0,a\n1,b\n" * 20)
    settings = {
        "data_directory": tmp_path,
        "environments_directory": tmp_path,
        "n_threads": 1,
        "timeout": 60,
    }
    with closing(Runner(FAST_PEERS["logistic"], **settings)) as runner:
        assert runner.measure_dataset("missing")[0]["failure"].startswith("FileNotFoundError")
        assert [record["accuracy"] for record in runner.measure_dataset("separable")] == [100] * 5


def test_ridge_reproduces_reference_r2(shared_data):
    splits = datasets.iter_splits(*datasets.read_dataset(shared_data, "auto_mpg"))
    trials = [measure.Trial(split, datasets.REGRESSION) for split in splits]
    r2_scores = [
        trial.compute_test_metrics(ridge.make_regressor(1).fit(trial.X_train, trial.y_train))["r2"]
        for trial in trials
    ]
    reference = datasets.read_reference(shared_data, "regression").set_index(["data", "model"])
    assert np.mean(r2_scores) == pytest.approx(reference.loc[("auto_mpg", "ridge"), "r2"], abs=0.01)
