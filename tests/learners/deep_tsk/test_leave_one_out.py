import numpy as np
import pytest
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier
from softrules.learners.deep_tsk.layer_stack import LayerStack, RidgeSettings, TargetCoding
from softrules.learners.deep_tsk.leave_one_out import iter_left_out_scores
from softrules.learners.deep_tsk.training import draw_sample
from tests.datasets import build_training_dataset
from tests.learners.deep_tsk.tables import make_mixed_table


@pytest.mark.parametrize("is_screened", [False, True])
def test_left_out_scores_equal_refit_without_row(is_screened):
    X, y = make_mixed_table(40, 3)
    rules = DeepTSKClassifier(12, n_candidates=1).fit(X, y).rules_
    dataset = build_training_dataset(X, y)
    sample = draw_sample(dataset)
    coding = TargetCoding.from_batch(dataset.target, sample.batch)
    ridge = RidgeSettings(coding, 1 / 400, "all", is_screened)
    stack = LayerStack.create_empty(rules, ridge).append_layer(rules.layers[0], dataset)
    [(_, scores)] = iter_left_out_scores(stack, [5, 12], sample)

    targets = np.where(sample.batch.y[:, None] == np.arange(3), 1, -1)
    for rule_count, actual in zip([5, 12], scores, strict=True):
        firings = rules.engine.compute_firings(sample.batch.X)[:, :rule_count]
        penalties = np.ones(rule_count)
        if is_screened:
            firings = np.column_stack([firings, np.ones(40)])
            penalties = [*(len(rule.conditions) ** 2 for rule in rules.rules[:rule_count]), 0]
        for row in range(40):
            train_firings, train_targets = np.delete(firings, row, 0), np.delete(targets, row, 0)
            gram = np.diag(penalties) / 400 + train_firings.T @ train_firings
            W = np.linalg.solve(gram, train_firings.T @ train_targets)
            assert_allclose(actual[row], firings[row] @ W, atol=1e-7)


@pytest.mark.parametrize(("n_rows", "n_rules"), [(60, (40, 10)), (60, None), (2000, None)])
@pytest.mark.parametrize("n_candidates", [1, 20])
@pytest.mark.filterwarnings("ignore::softrules.DriftWarning")
def test_confidence_matches_accuracy_on_new_rows(n_rows, n_rules, n_candidates):
    X_new, y_new = make_mixed_table(2000, seed=99)
    differences = []
    for seed in range(12 if n_rows < 100 else 2):
        model = DeepTSKClassifier(n_rules, n_candidates=n_candidates, random_state=seed).fit(
            *make_mixed_table(n_rows, seed=seed)
        )
        differences.append(
            model.predict_proba(X_new).max(axis=1).mean() - model.score(X_new, y_new)
        )
    assert abs(np.mean(differences)) < 0.05


@pytest.mark.parametrize("n_candidates", [1, 20])
def test_selects_few_rules_for_noise_and_many_for_complex_pattern(n_candidates):
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 1500, 3))
    noise_model = DeepTSKClassifier(n_candidates=n_candidates).fit(X, rng.integers(2, size=1500))
    assert len(noise_model.rules_) <= 4
    assert noise_model.predict_proba(X_new).max(axis=1).mean() < 0.55

    def compute_labels(rows):
        return np.sin(7 * rows[:, 0]) * np.sin(7 * rows[:, 1]) > 0

    pattern_model = DeepTSKClassifier(n_candidates=n_candidates).fit(X, compute_labels(X))
    assert len(pattern_model.rules_) > 10
    assert pattern_model.score(X_new, compute_labels(X_new)) > 0.85
