"""The evidence that the search assigns to weights, copies and groups."""

import numpy as np
import pytest
import statsmodels.api as sm

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor
from tests.learners.search.tables import draw_labels, get_line, get_rule_columns

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.LeakWarning")

WEIGHT_GENERATORS = {
    "constant": lambda rng, y: np.full(len(y), 8),
    "one or fifty": lambda rng, y: np.where(rng.random(len(y)) < 0.1, 50, 1),
    "rare class copied": lambda rng, y: np.where(y, 11, 1),
    "survey": lambda rng, y: rng.lognormal(7, 0.7, len(y)).round(),
    "normalised": lambda rng, y: rng.dirichlet(np.ones(len(y))),
}


@pytest.mark.parametrize("n_columns", [3, 4, 6])
@pytest.mark.parametrize("generate_weights", WEIGHT_GENERATORS.values(), ids=WEIGHT_GENERATORS)
def test_weighted_noise_selects_few_entries(generate_weights, n_columns):
    sizes = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(5, size=(1000, n_columns)), rng.random(1000) < 0.1
        sizes.append(len(FuzzyRuleClassifier().fit(X, y, generate_weights(rng, y)).rules_))
    assert np.mean(sizes) <= 2.5


@pytest.mark.parametrize("has_interaction", [False, True])
def test_table_of_counts_gives_model_of_its_rows(has_interaction):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20_000, 4))
    scores = 3.0 * (X[:, 0] != X[:, 1]) - 1.5 if has_interaction else X @ [0.5, -0.5, 0.3, 0]
    y = draw_labels(scores, rng)
    rows, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    counted = FuzzyRuleClassifier().fit(rows[:, :4], rows[:, 4] == 1, counts)
    assert counted.rules_ == FuzzyRuleClassifier().fit(X, y).rules_
    assert np.abs(counted.decision_function(X) - scores).max() < 0.12


def test_exact_function_of_few_patterns_is_fitted():
    X = np.random.default_rng(0).integers(2, size=(500, 5))
    y = X[:, :3].all(axis=1)
    assert FuzzyRuleClassifier().fit(X, y).score(X, y) == 1


def test_one_frequent_pattern_does_not_discount_other_rows():
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros((1500, 4)), rng.normal(size=(1500, 4))])
    y = draw_labels(X[:, 0] + X[:, 1], rng) & X.any(axis=1)
    assert {0, 1} <= set(FuzzyRuleClassifier().fit(X, y).rules_.used_indices)


def test_standard_error_of_copied_rows_matches_that_of_originals():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    y = draw_labels(X @ [1, 1], rng)
    line = get_line(FuzzyRuleClassifier().fit(X.repeat(7, axis=0), y.repeat(7)), "x0")
    expected = sm.Logit(y, sm.add_constant(X)).fit(disp=0).bse[1]
    assert np.sum(line.errors) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("sample_limit", [100_000, 3000])
def test_groups_count_in_small_and_subsampled_tables(monkeypatch, sample_limit):
    monkeypatch.setattr("softrules.learners.search.sampling._MAX_ROWS", sample_limit)
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(150)
    X = rng.normal(size=(100, 5))[groups] + rng.normal(0, 0.05, (len(groups), 5))
    y = draw_labels(2 * rng.normal(size=100)[groups], rng)
    model = FuzzyRuleClassifier().fit(X, y, groups=groups)
    assert len(model.rules_) <= 3
    assert not get_rule_columns(model)


def test_column_that_varies_within_groups_keeps_its_evidence():
    rng = np.random.default_rng(0)
    groups = np.arange(20).repeat(300)
    X = np.column_stack([rng.normal(size=len(groups)), rng.normal(size=(20, 3))[groups]])
    y = 0.2 * X[:, 0] + rng.normal(size=20)[groups] + rng.normal(size=len(groups))
    model = FuzzyRuleRegressor().fit(X, y, groups=groups)
    line = get_line(model, "x0")
    assert np.ptp(line.points) / np.ptp(line.corners) == pytest.approx(0.2, abs=0.05)
    assert not model.rules_.rules
