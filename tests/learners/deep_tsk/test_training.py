import dataclasses
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.datasets import read_dataset
from benchmarks.deep_tsk import PAPER_LAYER_SIZES, measure_model
from softrules import DeepTSKClassifier, DeepTSKRegressor, InputError, load
from softrules.data import in_memory
from softrules.learners.deep_tsk.training import (
    DeepTSKSettings,
    learn_rules,
    refit_rules,
)
from softrules.model.structure import Condition, Rule
from tests.datasets import build_training_dataset
from tests.learners.deep_tsk.tables import make_mixed_table, make_regression_table


@parametrize_with_checks([DeepTSKClassifier(), DeepTSKRegressor()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_over_pipeline_fits_and_pickles():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), DeepTSKClassifier())
    search = GridSearchCV(pipeline, {"deeptskclassifier__n_rules": [1, (20, 10, 2)]}, cv=3)
    search.fit(X, y)
    assert search.best_params_ == {"deeptskclassifier__n_rules": (20, 10, 2)}
    assert search.best_score_ > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_model_depends_on_seed_and_not_on_thread_count(monkeypatch):
    monkeypatch.setattr(in_memory, "BATCH_ROWS", 100)
    X, y = make_mixed_table(500)
    model = DeepTSKClassifier(random_state=7, n_jobs=1).fit(X, y)
    assert clone(model).set_params(n_jobs=2).fit(X, y).rules_ == model.rules_
    assert clone(model).set_params(random_state=8).fit(X, y).rules_ != model.rules_


@pytest.mark.parametrize(("n_rows", "n_rules"), [(300, None), (15_000, (10, 5))])
@pytest.mark.parametrize(
    ("estimator", "make_table"),
    [
        (DeepTSKClassifier(), make_mixed_table),
        (DeepTSKClassifier(n_candidates=1), make_mixed_table),
        (DeepTSKRegressor(), make_regression_table),
    ],
)
def test_weight_equals_repeated_rows_in_any_order_and_batch_size(
    monkeypatch, n_rows, n_rules, estimator, make_table
):
    X, y = make_table(n_rows)
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, n_rows)
    weighted = clone(estimator).set_params(n_rules=n_rules).fit(X, y, weights)
    order = rng.permutation(np.repeat(np.arange(n_rows), weights))
    monkeypatch.setattr(in_memory, "BATCH_ROWS", n_rows // 3)
    repeated = clone(weighted).fit(X.iloc[order], y[order])
    outputs = [getattr(x, "predict_proba", x.predict)(X) for x in (repeated, weighted)]
    assert_allclose(*outputs, atol=1e-6)


def test_class_weight_increases_predictions_of_its_class():
    X, y = make_mixed_table(500)
    unweighted, weighted = (
        DeepTSKClassifier(20, class_weight=weight).fit(X, y) for weight in (None, {"a": 9})
    )
    assert (weighted.predict(X) == "a").mean() > (unweighted.predict(X) == "a").mean() + 0.1


@pytest.mark.parametrize("max_samples", [400, 0.1])
def test_max_samples_trains_on_subsample(max_samples):
    X, y = make_mixed_table(4000)
    full_model = DeepTSKClassifier(30).fit(X, y)
    subsampled_model = DeepTSKClassifier(30, max_samples=max_samples).fit(X, y)
    assert (
        0.005 < np.abs(subsampled_model.predict_proba(X) - full_model.predict_proba(X)).mean() < 0.1
    )


def test_max_samples_keeps_distinct_rows_and_rare_classes_among_duplicates():
    X = np.random.default_rng(0).integers(2, size=(5000, 3))
    y = np.where(np.arange(5000) == 0, 2, X[:, 0] & X[:, 1])
    model = DeepTSKClassifier(max_samples=100).fit(X, y)
    assert model.score(X[1:], y[1:]) == 1
    assert model.predict_proba(X)[:, 2].max() < 0.01


@pytest.mark.parametrize("n_rules", [0, (), (3, 0), (2.5,), "many", [[1, 2]]])
def test_invalid_n_rules_is_rejected(n_rules):
    with pytest.raises(ValueError, match="n_rules"):
        DeepTSKClassifier(n_rules).fit(*make_mixed_table(30))


@pytest.mark.parametrize("max_samples", [None, 0.5])
def test_batch_with_offset_is_rejected(max_samples):
    dataset = build_training_dataset(*make_mixed_table(60))
    settings = DeepTSKSettings((4,), 10, 5, {}, 0.03, 400, "all", max_samples, 2, 1)
    rules = learn_rules(dataset, settings, np.random.default_rng(0))
    batch = dataclasses.replace(dataset.batch, offset=np.ones(60))
    dataset = dataclasses.replace(dataset, batch=batch)
    with pytest.raises(InputError, match="cannot fit rows with an offset"):
        learn_rules(dataset, settings, np.random.default_rng(0))
    with pytest.raises(InputError, match="cannot fit rows with an offset"):
        refit_rules(rules, dataset, settings)


def test_memory_does_not_grow_with_rows_times_rules():
    X, y = make_mixed_table(60_000)
    model = DeepTSKClassifier(300, n_candidates=1, n_jobs=1).fit(X[:100], y[:100])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 60_000 * 300 * 8 / 3


def test_screening_improves_accuracy_on_paper_datasets(shared_data):
    """Use fewer splits than the benchmark, and only the datasets that screening changes most."""
    for name, min_gain in (("climate", 1), ("yeast", 2)):
        table = read_dataset(shared_data, name)
        screened, unscreened = (
            measure_model(table, 5, n_rules=PAPER_LAYER_SIZES[name], **parameters)["accuracy"]
            for parameters in ({}, {"n_candidates": 1})
        )
        assert screened > unscreened + min_gain, name


@pytest.fixture
def reloaded(tmp_path):
    """A model, its copy loaded from a file, and their training table."""
    X, y = make_mixed_table(300, 3)
    X = X.drop(columns="noise")  # A file omits the terms of a column that no rule uses.
    model = DeepTSKClassifier((8, 4, 2), gamma=0.1).fit(X, y)
    model.save(tmp_path / "model.json")
    return model, load(tmp_path / "model.json"), X, y


def test_layer_matrices_round_trip_through_model_file(reloaded):
    model, loaded, X, _ = reloaded
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.consequents_, model.consequents_)
    assert [len(layer.rules) for layer in loaded.layers_] == [8, 4, 2]
    for expected, actual in zip(model.layers_, loaded.layers_, strict=True):
        for frames in zip(expected, actual, strict=True):
            pd.testing.assert_frame_equal(*frames)


def test_refit_on_training_rows_is_idempotent(reloaded):
    model, loaded, X, y = reloaded
    assert loaded._refit_rule_base(loaded.rules_, build_training_dataset(X, y)) == model.rules_


def test_refit_accepts_added_rules_and_empty_layers(reloaded):
    _, loaded, X, y = reloaded
    first, second, third = loaded.rules_.layers
    new_rule = Rule(99, (Condition(3, (2,)),), (0.0, 0.0, 0.0), 0.0)
    layers = (replace(first, rules=first.rules[3:]), replace(second, rules=()))
    layers += (replace(third, rules=(*third.rules, new_rule)),)
    rules = loaded._refit_rule_base(
        replace(loaded.rules_, layers=layers), build_training_dataset(X, y)
    )
    assert [rule.id for rule in rules] == [4, 5, 6, 7, 8, 13, 14, 99]
    assert rules.rules[-1].coverage == pytest.approx((X["plan"] == "trial").mean())
    assert rules.rules[-1].points[0] < 0 < rules.rules[-1].points[2]
    assert loaded.with_model(replace(loaded.model_, rules=rules)).score(X, y) > 0.55


def test_refit_without_rules_gives_class_priors(reloaded):
    _, loaded, X, y = reloaded
    layers = tuple(replace(layer, rules=()) for layer in loaded.rules_.layers)
    rules = loaded._refit_rule_base(
        replace(loaded.rules_, layers=layers), build_training_dataset(X, y)
    )
    probabilities = loaded.with_model(replace(loaded.model_, rules=rules)).predict_proba(X)
    assert_allclose(probabilities[0], np.unique(y, return_counts=True)[1] / len(y), atol=0.05)
