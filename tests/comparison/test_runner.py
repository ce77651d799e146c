import os
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from softrules import InputError, compare
from softrules._utils.progress import subscribe_to_progress
from softrules.comparison.task_specs import TASK_SPECS
from softrules.comparison.trials import Trial, TrialResult
from softrules.tasks.registry import TASKS

TABLES = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
REGRESSION_TABLE = load_diabetes(return_X_y=True)


def make_mixed_table(row_count=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": rng.normal(size=row_count), "kind": rng.choice([*"pq"], row_count)}
    )
    frame["label"] = np.where((frame["size"] > 0) | (frame["kind"] == "p"), "yes", "no")
    return frame.mask(rng.random(frame.shape) < 0.03)


@pytest.fixture
def executed_trials(monkeypatch):
    """The trials that were evaluated, and not skipped or read from a checkpoint."""
    trials, evaluate = [], Trial.evaluate_model
    monkeypatch.setattr(
        Trial, "evaluate_model", lambda trial: trials.append(trial) or evaluate(trial)
    )
    return trials


def test_scores_match_loop_that_scales_and_tunes_on_training_rows():
    X, y = TABLES["wine"]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 15]}, cv=2)
    expected = []
    for seed in range(3):
        train, test = np.split(np.random.RandomState(seed).permutation(178), [133])
        model = make_pipeline(StandardScaler(), search).fit(X[train], y[train])
        expected.append([100 * model.score(X[rows], y[rows]) for rows in (train, test)])
    study = compare((X, y), search, repeats=3, n_jobs=1)
    actual = study.trials[["train_accuracy", "test_accuracy"]].to_numpy()
    assert actual == pytest.approx(np.array(expected))
    row = study.summary.iloc[0]
    assert row["test_deviation"] == pytest.approx(np.std(expected, axis=0, ddof=1)[1])
    assert row["tuning_seconds"] > row["fit_seconds"] > 0
    assert study.ranking is None


def test_regression_scores_match_r2_of_reference_loop():
    X, y = REGRESSION_TABLE
    expected = []
    for seed in range(3):
        train, test = np.split(np.random.RandomState(seed).permutation(442), [331])
        model = make_pipeline(StandardScaler(), Ridge()).fit(X[train], y[train])
        errors = y[test] - model.predict(X[test])
        expected.append(1 - np.mean(errors**2) / y[test].var())
    study = compare((X, y), Ridge(), repeats=3, n_jobs=1)
    assert study.trials["test_r2"].tolist() == pytest.approx(expected)
    assert f"test R² of {np.mean(expected):.3f}" in study.verdict


def test_default_regressors_accept_categories_and_missing_values():
    frame = make_mixed_table(200)
    frame["label"] = frame["size"] + (frame["kind"] == "p")
    study = compare(frame, folds=2, n_jobs=1)
    assert (study.task, study.models) == ("regression", ("rules", "ridge", "boosting"))
    assert study.summary["test_r2"].min(skipna=False) > 0.7


def test_regressor_implies_regression_on_integer_target():
    assert compare(TABLES, "ridge", repeats=1, n_jobs=1).summary["test_r2"].min() > 0.7


def test_every_named_classifier_accepts_categories_and_missing_values():
    summary = compare(
        make_mixed_table(), list(TASK_SPECS["classification"].models), repeats=1, n_jobs=1
    ).summary
    summary = summary.loc["table 1"]
    assert summary["problem"].sum() == ""
    assert summary["test_accuracy"].min() > 80
    assert set(summary.index[summary["rules"].isna()]) == {"logistic", "boosting"}


@pytest.mark.parametrize("folds", [None, 4])
@pytest.mark.parametrize("repeated", ["rows", "patients"])
def test_memorizing_duplicates_does_not_raise_accuracy(repeated, folds):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((200, 3)), columns=[*"abc"])
    frame = frame.assign(y=rng.integers(0, 2, 200)).loc[np.arange(1000) % 200]
    if repeated == "patients":
        frame.insert(0, "patient_id", frame.index)
        frame["a"] += rng.random(1000) / 1000
    study = compare(frame, KNeighborsClassifier(1), folds=folds, n_jobs=1)
    assert 35 < study.summary["test_accuracy"].item() < 65
    assert "stay on one side" in " ".join(str(study).split())


def test_file_pandas_and_polars_inputs_give_equal_scores(tmp_path):
    frame = make_mixed_table()[["label", "size", "kind"]]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    tables = [tmp_path / "rows.csv", frame, pl.from_pandas(frame), tmp_path / "rows.csv"]
    study = compare(tables, "c45", target="label", folds=3, n_jobs=1)
    assert study.tables == ("rows", "table 2", "table 3", "rows (2)")
    assert study.summary["test_accuracy"].nunique(dropna=False) == 1


def test_failed_model_is_reported_ranks_last_and_skips_other_splits(executed_trials):
    study = compare(TABLES, {"knn": KNeighborsClassifier(120), "tree": "c45"}, repeats=3, n_jobs=1)
    failed = study.summary.loc["iris", "knn"]
    assert (failed["status"], failed["rank"]) == ("failed", 2)
    assert np.isnan(failed["test_accuracy"])
    assert "knn failed on iris: ValueError" in str(study)
    assert len(executed_trials) == 10


def test_study_with_only_failures_has_no_ranking():
    models = [KNeighborsClassifier(200), KNeighborsClassifier(300)]
    study = compare(TABLES, models, repeats=1, n_jobs=1)
    assert study.ranking is None and study.summary["rank"].isna().all()
    assert str(study).startswith("Nothing was measured") and "differ" not in str(study)


def test_workers_isolate_timeout_and_crash_and_preserve_results(tmp_path, monkeypatch):
    class FaultyClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            time.sleep(600) if X.shape[1] == 4 else os._exit(1)

    tree = DecisionTreeClassifier(max_features=1)
    options = {"repeats": 1, "n_jobs": 2, "checkpoint": tmp_path / "saved"}
    models = {"faulty": FaultyClassifier(), "tree": tree}
    study = compare(TABLES, models, time_limit=1.5, **options)
    assert study.summary["status"].tolist() == ["timed out", "ok", "failed", "ok"]
    in_process = compare(TABLES, {"tree": tree}, repeats=1, n_jobs=1)
    columns = ["rules", "test_accuracy"]
    assert study.select_models("tree").summary[columns].equals(in_process.summary[columns])

    # A crash is always retried, and a timeout only if `time_limit` has increased.
    retried = []
    monkeypatch.setattr(
        "softrules.comparison.runner.run_trials",
        lambda trials, *_: (
            retried.append(trial.dataset.name) or (trial, TrialResult("failed")) for trial in trials
        ),
    )
    for limit, expected in [(1.5, ["wine"]), (9, ["iris", "wine"])]:
        retried.clear()
        compare(TABLES, models, time_limit=limit, **options)
        assert retried == expected


def test_checkpoint_resumes_interrupted_study(tmp_path, executed_trials):
    def interrupt_study(task, completed, total):
        if completed == 5:
            raise KeyboardInterrupt

    models = ["furia", make_pipeline(FunctionTransformer(lambda X: X), DecisionTreeClassifier())]
    options = {"repeats": 2, "n_jobs": 1, "checkpoint": tmp_path / "saved"}
    with pytest.raises(KeyboardInterrupt), subscribe_to_progress(interrupt_study):
        compare(TABLES, models, **options)
    (tmp_path / "saved").write_bytes((tmp_path / "saved").read_bytes()[:-9])
    executed_trials.clear()
    resumed = compare(TABLES, models, **options)
    assert len(executed_trials) == 4
    uninterrupted = compare(TABLES, models, repeats=2, n_jobs=1)
    assert resumed.trials["test_accuracy"].equals(uninterrupted.trials["test_accuracy"])


def test_checkpoint_is_not_reused_for_other_rows_parameters_or_splits(tmp_path, executed_trials):
    X, y = TABLES["iris"]
    options = {"repeats": 1, "n_jobs": 1, "checkpoint": tmp_path / "saved"}
    for _ in range(2):
        compare((X, y), DecisionTreeClassifier(), **options)
        compare((X[::-1], y), DecisionTreeClassifier(), **options)
        compare((X, y), DecisionTreeClassifier(max_depth=1), **options)
        compare((X, y), DecisionTreeClassifier(), seed=1, **options)
        assert len(executed_trials) == 4


def test_checkpoint_does_not_overwrite_unrelated_file(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="not a study's checkpoint"):
        compare(TABLES, "c45", checkpoint=tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "a,b\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["c4.5"]}, "no model 'c4.5' for classification: choose from"),
        ({"models": [DecisionTreeClassifier]}, "not an instance"),
        ({"models": []}, "no models"),
        ({"tables": []}, "no tables"),
        ({"tables": {"short": (np.eye(5), [0, 1])}}, "short: X has 5 rows"),
        ({"tables": {"same": (np.eye(5), [1] * 5)}}, "same: .*one class"),
        (
            {"tables": {**TABLES, "diabetes": REGRESSION_TABLE}},
            "diabetes is continuous, and that of wine",
        ),
        ({"tables": REGRESSION_TABLE}, "no model 'c45' for regression"),
        (
            {"models": [Ridge(), DecisionTreeClassifier()]},
            "Classifier does not support this study's task, regression",
        ),
        ({"task": "ranking"}, "must be classification or regression"),
        (
            {"tables": REGRESSION_TABLE, "models": "ridge", "folds": 300},
            "442 rows are too few: 600",
        ),
        ({"folds": 1}, "`folds` must be"),
        ({"folds": 190, "tables": TABLES["wine"]}, "178 rows are too few"),
        ({"repeats": 0}, "`repeats` must be"),
        ({"time_limit": 0}, "`time_limit` must be"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        compare(**{"tables": TABLES, "models": "c45", **options})


def test_every_task_has_study_settings():
    assert TASK_SPECS.keys() == TASKS.keys()
