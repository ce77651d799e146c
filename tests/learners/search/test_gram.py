"""Gram matrices and sandwich ratios, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softrules.learners.search.gram import compute_gram, compute_sandwich_ratios
from softrules.tasks.losses.base import Derivatives


@pytest.mark.parametrize(
    ("n_rows", "n_bases", "n_cached"), [(5, 1, 0), (3000, 13, 9), (60_000, 40, 0)]
)
def test_gram_matrices_and_sandwich_ratios_match_numpy(n_rows, n_bases, n_cached):
    rng = np.random.default_rng(0)
    firings, hessian = (rng.random((n, n_rows), np.float32) for n in (n_bases, 2))
    hessian[1] *= rng.random(n_rows) < 0.3
    expected = np.einsum("ki,si,li->skl", firings.astype(float), hessian, firings, optimize=True)
    cached = expected[:, :n_cached, :n_cached]
    assert_allclose(compute_gram(firings, hessian, cached, 2), expected, 2e-4)

    gradient = 2 * firings[:1] * rng.normal(size=(2, n_rows)).astype(np.float32)
    curvatures = hessian.sum(axis=0)
    squares = (firings - np.average(firings, 1, curvatures)[:, None]) ** 2
    expected = (squares @ (gradient**2).sum(axis=0) / 0.5 + 3) / (squares @ curvatures + 3)
    state = Derivatives(0.0, gradient, hessian)
    weights = np.ones(n_rows, np.float32)
    ratios = compute_sandwich_ratios(firings, state, weights, 0.5, np.full(n_bases, 3.0))
    assert_allclose(ratios, np.maximum(expected, 1), 1e-3)
