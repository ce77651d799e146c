import numpy as np
import pytest
from numpy.testing import assert_allclose

from softrules.learners.deep_tsk.forward_selection import ForwardSelection


def fit_ridge(firings, targets, weights, penalty):
    """Return the penalised error and the residuals of a ridge regression with an intercept."""
    design = np.vstack([np.ones(len(weights)), firings])
    gram = design * weights @ design.T + np.diag([0] + [penalty] * len(firings))
    coefficients = np.linalg.solve(gram, design * weights @ targets.T)
    residuals = targets - coefficients.T @ design
    return (residuals**2 @ weights).sum() + penalty * (coefficients[1:] ** 2).sum(), residuals


@pytest.mark.parametrize("fit_count", [1, 4])
def test_steps_equal_exhaustive_refitting_across_pools(fit_count):
    rng = np.random.default_rng(0)
    pools, targets = rng.random((2, 30, 90), np.float32), rng.normal(size=(3, 90))
    weights = rng.integers(3, size=(fit_count, 90)).astype(float)
    selection = ForwardSelection(targets, weights, 0.5)
    selected = [[] for _ in weights]
    for pool in pools:
        for best in selection.iter_steps(pool, np.ones(30, int), 4):
            for fit, rules in enumerate(selected):
                fits = [fit_ridge([*rules, x], targets, weights[fit], 0.5) for x in pool]
                assert best[fit] == np.argmin([error for error, _ in fits])
                assert_allclose(selection.residuals[fit], fits[best[fit]][1], atol=1e-4)
                rules.append(pool[best[fit]])
    assert {len(rules) for rules in selected} == {8}


def test_duplicate_complementary_broad_and_faint_candidates_are_skipped():
    x = np.linspace(0, 1, 1000, dtype=np.float32)
    pool = np.array([x > 0.5, x > 0.5, x <= 0.5, x > 0.05, 0.2 * (x > 0.8)], np.float32)
    selection = ForwardSelection(x[None], np.ones((1, 1000)), 1)
    [[best]] = selection.iter_steps(pool, np.ones(5, int), 5)
    assert best < 3
