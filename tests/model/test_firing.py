import numpy as np
from numpy.testing import assert_allclose

from softrules.model.firing import evaluate_gaussians


def test_gaussians_equal_numpy_exponential():
    x = np.append(np.linspace(-100, 100, 20_001), [np.inf, -1e300])
    peaks, widths = np.array([0.0, 3.0]), np.array([1.0, 40.0])
    with np.errstate(over="ignore"):
        expected = np.exp(-(((x - peaks[:, None]) / widths[:, None]) ** 2) / 2)
    assert_allclose(evaluate_gaussians(x, peaks, widths), expected, rtol=1e-12, atol=1e-300)
