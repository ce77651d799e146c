"""Forward selection for ridge regression, by orthogonal least squares."""

from collections.abc import Iterator

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel

FOLD_COUNT = 4  # `_multiply_four_vectors` is unrolled for this many fits.

_MAX_MEAN_FIRING = 0.9  # A broader rule says nothing.
_MIN_PEAK_FIRING = 0.3  # A rule must describe some row.
# The selected rules must leave this fraction of a candidate's variance, or points would cancel.
_MIN_NEW_VARIANCE = 0.03
_CONDITION_PENALTY = 2.5  # in residual variances, as in an information criterion
_FLOAT32_TOLERANCE = 1e-5


class ForwardSelection:
    """Greedy ridge fits of `targets` (outputs × rows), one for each row of `weights`.

    Each fit has an intercept, and selects its own candidates. The fits advance together, so that
    one pass over the candidates serves all. A row of weight 0 is held out: it has `residuals`
    (fits × outputs × rows), but does not affect the fit. A weight of 1 is one observation. A rule's
    ridge penalty is `penalty` times its squared length.
    """

    def __init__(self, targets: FloatArray, weights: FloatArray, penalty: float) -> None:
        totals = weights.sum(axis=1, keepdims=True).clip(1e-12)
        means = (weights / totals) @ targets.T
        self.residuals = (targets - means[:, :, None]).astype(np.float32)
        self._weights = (weights / totals).astype(np.float32)
        self._penalties = (penalty / totals).astype(np.float32)
        self._condition_penalties = _CONDITION_PENALTY / np.sqrt(len(targets)) / totals
        self._basis = np.ones((len(weights), 1, weights.shape[1]), np.float32)  # orthonormal

    def iter_steps(self, firings: Array, lengths: IntArray, count: int) -> Iterator[IntArray]:
        """Add up to `count` candidates to each fit, and yield their indices at each step.

        `firings` is candidates × rows, and `lengths` holds each candidate's condition count.
        """
        if not len(firings):
            return
        weights, start = self._weights, self._basis.shape[1]
        penalties = self._penalties * lengths.astype(np.float32) ** 2
        fits, (n_fits, n_rows) = np.arange(len(weights)), weights.shape
        vectors = np.concatenate([self._basis, self.residuals], axis=1) * weights[:, None]
        products = (vectors.reshape(-1, n_rows) @ firings.T).reshape(n_fits, -1, len(firings))
        errors = np.einsum("fcn,fcn->f", vectors[:, start:], self.residuals)[:, None]
        correlations = products[:, start:].copy()  # of each candidate with the residuals
        loadings, basis = (_extend_axis(x, count) for x in (products[:, :start], self._basis))
        squares, peak_counts = _measure_candidates(firings, weights)
        means = loadings[:, 0]
        # The squared norm that each candidate has left once the basis is projected out.
        norms = squares - np.einsum("fkm,fkm->fm", products[:, :start], products[:, :start])
        # The ridge leaves a duplicate of a selected rule a norm below the penalty.
        min_norms = _MIN_NEW_VARIANCE * (squares - means**2) + _FLOAT32_TOLERANCE * squares
        min_norms += penalties
        min_norms[(means > _MAX_MEAN_FIRING) | (peak_counts == 0)] = np.inf
        length_penalties = (self._condition_penalties * lengths).astype(np.float32)
        for k in range(start, start + count):
            is_eligible, ridge_norms = norms > min_norms, np.abs(norms) + penalties
            gains = np.einsum("fcm,fcm->fm", correlations, correlations) / ridge_norms
            best = np.where(is_eligible, gains - errors * length_penalties, -np.inf).argmax(axis=1)
            if not (is_active := is_eligible[fits, best, None]).any():
                return
            scales = is_active / np.sqrt(ridge_norms[fits, best, None])
            projections = (loadings[fits, :k, best][:, None] @ basis[:, :k])[:, 0]
            basis[:, k] = (firings[best] - projections) * scales
            loadings[:, k] = _multiply_vectors(firings, basis[:, k] * weights)
            coefficients = (correlations[fits, :, best] * scales)[:, :, None]
            correlations -= coefficients * loadings[:, k, None]
            self.residuals -= coefficients * basis[:, k, None]
            errors = (errors - gains[fits, best, None] * is_active).clip(0)
            norms -= loadings[:, k] ** 2
            min_norms[fits, best] = np.inf
            self._basis = basis[:, : k + 1]
            yield best


def _extend_axis(array: Array, count: int) -> Array:
    """Return a copy of the 3-D `array` with `count` uninitialised entries appended along axis 1."""
    return np.concatenate([array, np.empty((len(array), count, array.shape[2]), array.dtype)], 1)


def _multiply_vectors(firings: Array, vectors: Array) -> Array:
    """Return `vectors` @ `firings`.T. For four vectors, BLAS would first copy `firings`."""
    if len(vectors) != FOLD_COUNT:
        return vectors @ firings.T
    products = np.empty((FOLD_COUNT, len(firings)), np.float32)
    _multiply_four_vectors(firings, vectors, products)
    return products


@kernel
def _multiply_four_vectors(firings: Array, vectors: Array, products: Array) -> None:
    v0, v1, v2, v3 = vectors[0], vectors[1], vectors[2], vectors[3]
    for k in range(len(firings)):
        x = firings[k]
        a = b = c = d = np.float32(0)
        for i in range(len(x)):
            a += x[i] * v0[i]
            b += x[i] * v1[i]
            c += x[i] * v2[i]
            d += x[i] * v3[i]
        products[0, k], products[1, k], products[2, k], products[3, k] = a, b, c, d


@kernel
def _measure_candidates(firings: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted sums of squared `firings`, and the counts over `_MIN_PEAK_FIRING`."""
    squares = np.empty((len(weights), len(firings)), np.float32)
    peak_counts = np.empty((1, len(firings)), np.float32)
    for k in range(len(firings)):
        x, count = firings[k], np.float32(0)
        for i in range(len(x)):
            count += np.float32(x[i] > np.float32(_MIN_PEAK_FIRING))
        peak_counts[0, k] = count
        for fit in range(len(weights)):
            w, total = weights[fit], np.float32(0)
            for i in range(len(x)):
                total += w[i] * x[i] * x[i]
            squares[fit, k] = total
    return squares, peak_counts
