"""Gaussian antecedents from fuzzy c-means."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from softrules._utils.arrays import FloatArray

_MAX_ITERATIONS = 300
_MIN_SEPARATION = 0.1  # Two clusters have merged if no row's memberships differ by this much.
_MIN_VARIANCE = 1e-4  # An input that is constant within a cluster would give a zero width.


class Antecedents(NamedTuple):
    """A Gaussian per rule and input. Both arrays are rules × inputs."""

    centres: FloatArray
    variances: FloatArray

    def compute_log_firings(self, X: FloatArray) -> FloatArray:
        """Return rows × rules, in logarithms because a product of many Gaussians underflows."""
        precisions = 1 / self.variances
        distances = X**2 @ precisions.T - 2 * X @ (self.centres * precisions).T
        return -0.5 * (distances + (self.centres**2 * precisions).sum(axis=1))


def fit_antecedents(
    X: FloatArray, weights: FloatArray, seeds: FloatArray, fuzzifier: float | None, width: float
) -> Antecedents:
    """Cluster `X` from the centres `seeds`, and multiply each cluster's variances by `width`.

    If `fuzzifier` is None, use the first from the usual 2 down at which no clusters merge. With
    many inputs, 2 moves every centre to the mean, so that all rules fire equally.
    """
    for candidate in (2.0, 1.5, 1.25, 1.1) if fuzzifier is None else (fuzzifier,):
        memberships = run_fuzzy_c_means(X, weights, seeds, candidate)
        if fuzzifier or pdist(memberships, "chebyshev").min(initial=1) > _MIN_SEPARATION:
            break
    masses = memberships * weights
    masses /= masses.sum(axis=1, keepdims=True)
    centres = masses @ X
    return Antecedents(centres, width * np.maximum(masses @ X**2 - centres**2, _MIN_VARIANCE))


def run_fuzzy_c_means(
    X: FloatArray, weights: FloatArray, centres: FloatArray, fuzzifier: float, tol: float = 1e-4
) -> FloatArray:
    """Return memberships (clusters × rows), once the `centres` move by less than `tol`."""
    norms = np.einsum("ij,ij->i", X, X)
    for _ in range(_MAX_ITERATIONS):
        distances = (-2 * centres) @ X.T
        distances += norms
        distances += np.einsum("ij,ij->i", centres, centres)[:, None]
        memberships = np.maximum(distances, 1e-12) ** (-1 / (fuzzifier - 1))
        memberships /= memberships.sum(axis=0)
        masses = memberships**fuzzifier * weights
        previous, centres = centres, masses @ X / masses.sum(axis=1, keepdims=True)
        if np.abs(centres - previous).max(initial=0) < tol:
            break
    return memberships
