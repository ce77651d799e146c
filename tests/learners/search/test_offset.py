"""The search, refitting and pruning add `Batch.offset` to the scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from softrules.data.dataset import Batch
from softrules.learners.search.objective import Objective
from softrules.learners.search.sampling import draw_sample
from softrules.learners.search.training import iter_pruning_path, learn_rules, refit_rules
from softrules.tasks.losses.log_loss import BinaryLogLoss
from softrules.tasks.losses.regression import PoissonLoss
from tests.learners.search.tables import draw_labels, make_regression_dataset, make_settings

SETTINGS = make_settings(2)


def make_offset_dataset(X, y, offset, loss="poisson"):
    dataset = make_regression_dataset(X, y, loss)
    return replace(dataset, batch=replace(dataset.batch, offset=np.asarray(offset, float)))


def make_count_dataset(n_rows, seed=0):
    """Return counts whose log exposure is confounded with both binary features."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n_rows, 2)), columns=["a", "b"])
    offset = 6 + 2 * X.a - X.b + rng.normal(size=n_rows)
    return make_offset_dataset(X, rng.poisson(np.exp(offset - 7 - 0.5 * X.a + 0.8 * X.b)), offset)


def compute_scores(rules, dataset):
    return rules.base[0] + rules.engine.compute_contributions(dataset.batch.X).sum(axis=1)[:, 0]


def fit_glm_scores(dataset):
    """Return the scores, without the offset, of statsmodels' Poisson GLM."""
    design = sm.add_constant(dataset.batch.X)
    model = sm.GLM(dataset.batch.y, design, sm.families.Poisson(), offset=dataset.batch.offset)
    return design @ model.fit().params


@pytest.mark.parametrize("sample_limit", [100_000, 1000])
def test_search_and_refit_match_poisson_glm(sample_limit, monkeypatch):
    monkeypatch.setattr("softrules.learners.search.sampling._MAX_ROWS", sample_limit)
    dataset, other_dataset = make_count_dataset(20_000), make_count_dataset(20_000, seed=1)
    rules = learn_rules(dataset, PoissonLoss(), SETTINGS)
    assert_allclose(compute_scores(rules, dataset), fit_glm_scores(dataset), atol=0.01)
    refitted = refit_rules(rules, other_dataset, PoissonLoss(), SETTINGS)
    expected = fit_glm_scores(other_dataset)
    assert_allclose(compute_scores(refitted, other_dataset), expected, atol=0.01)


def test_pruning_path_ends_at_overall_rate():
    dataset = make_count_dataset(5000)
    rules = learn_rules(dataset, PoissonLoss(), SETTINGS)
    *_, null_model = iter_pruning_path(rules, dataset, PoissonLoss(), SETTINGS)
    expected = np.log(dataset.batch.y.sum() / np.exp(dataset.batch.offset).sum())
    assert null_model.base[0] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("sample_limit", [100_000, 1000])
def test_identity_link_offset_is_in_target_units(sample_limit, monkeypatch):
    monkeypatch.setattr("softrules.learners.search.sampling._MAX_ROWS", sample_limit)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(5000, 2)), columns=["a", "b"])
    offset = 1e8 * (10 * X.b + rng.integers(3, size=len(X)))
    y = offset + 50 + 20 * X.a + rng.normal(0, 5, len(X))
    dataset = make_offset_dataset(X, y, offset, "squared_error")
    rules = learn_rules(dataset, dataset.target.loss, SETTINGS)
    assert_allclose(compute_scores(rules, dataset), 50 + 20 * X.a, atol=0.4)


def test_rows_merge_only_with_equal_offsets():
    X = pd.DataFrame({"a": [0, 0, 0, 1]})
    dataset = make_offset_dataset(X, [2, 2, 2, 5], [1, 1, 3, 4])
    batch = draw_sample(dataset, PoissonLoss()).batch
    assert dict(zip(batch.offset, batch.weight, strict=True)) == {1: 2, 3: 1, 4: 1}


def test_count_that_is_extreme_due_to_its_offset_is_not_clipped():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    offset = np.r_[12.0, rng.uniform(2, 5, len(X) - 1)]
    dataset = make_offset_dataset(X, rng.poisson(np.exp(offset)), offset)
    rules = learn_rules(dataset, PoissonLoss(), SETTINGS)
    assert_allclose(compute_scores(rules, dataset), 0, atol=0.03)


def test_intercept_matches_logistic_glm():
    rng = np.random.default_rng(0)
    offset = rng.normal(20, 4, 3000)
    y = draw_labels(offset - 24, rng).astype(int)
    ones = np.ones(len(y))
    intercept = Objective(BinaryLogLoss(), Batch(ones[:, None], y, ones, offset), 1).fit_intercept()
    expected = sm.GLM(y, ones, sm.families.Binomial(), offset=offset).fit().params
    assert_allclose(intercept[0], expected, atol=1e-6)


def test_design_effect_excludes_group_differences_that_offset_explains():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(10)
    X = pd.DataFrame({"a": rng.normal(size=200)[groups] + rng.normal(0, 0.01, len(groups))})
    offset = rng.uniform(1, 4, 200)[groups]
    dataset = replace(make_offset_dataset(X, rng.poisson(np.exp(offset)), offset), groups=groups)
    assert draw_sample(dataset, PoissonLoss()).scaler.weight_scale > 0.7
