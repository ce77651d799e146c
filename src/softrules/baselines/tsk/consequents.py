"""Consequents and rule volumes, fitted to a ±1 target per class."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from softrules._utils.arrays import FloatArray
from softrules.data.dataset import Batch

_MAX_LOG_VOLUME = 5.0  # A volume stays within a factor of about 150 of its initial value.


class ConsequentSolver(NamedTuple):
    """`batch.X` holds the regressors of each consequent: 1 and, at order 1, the inputs."""

    batch: Batch
    log_firings: FloatArray
    is_hinge: bool
    C: float

    @property
    def targets(self) -> FloatArray:
        """Rows × scores. Two classes have one score, which is positive for the second."""
        targets = np.where(self.batch.y[:, None] == np.unique(self.batch.y), 1.0, -1.0)
        return targets[:, 1:] if targets.shape[1] == 2 else targets

    def fit_consequents(self, log_volumes: FloatArray) -> FloatArray:
        """Return p (scores × rules × regressors) that minimises ½‖p‖² + C × the loss."""
        firings = softmax(self.log_firings + log_volumes, axis=1)
        firings[firings < 1e-12] = 0  # These are negligible, and the SVM's solver skips zeros.
        design = (firings[:, :, None] * self.batch.X[:, None, :]).reshape(len(firings), -1)
        if self.is_hinge:
            svm = LinearSVC(C=self.C, dual=False, fit_intercept=False, tol=1e-3)
            coefficients = svm.fit(design, self.batch.y, self.batch.weight).coef_
        else:
            ridge = Ridge(alpha=0.5 / self.C, fit_intercept=False, copy_X=False)
            coefficients = ridge.fit(design, self.targets, self.batch.weight).coef_
        return coefficients.reshape(-1, firings.shape[1], self.batch.X.shape[1])

    def fit_log_volumes(self, consequents: FloatArray, initial: FloatArray) -> FloatArray:
        """Return the log volumes that minimise the training loss for fixed `consequents`."""
        outputs = np.tensordot(self.batch.X, consequents, axes=(1, 2))
        targets, weights = self.targets, self.batch.weight[:, None] / self.batch.weight.sum()

        def compute_loss(log_volumes: FloatArray) -> tuple[float, FloatArray]:
            firings = softmax(self.log_firings + log_volumes, axis=1)
            scores = np.einsum("nck,nk->nc", outputs, firings)
            residuals = scores - targets
            if self.is_hinge:
                residuals[scores * targets > 1] = 0
            score_gradient = 2 * weights * residuals
            gradient = np.einsum("nck,nc->nk", outputs, score_gradient)
            gradient = gradient - (score_gradient * scores).sum(axis=1)[:, None]
            return float((weights * residuals**2).sum()), (firings * gradient).sum(axis=0)

        bounds = [(-_MAX_LOG_VOLUME, _MAX_LOG_VOLUME)] * len(initial)
        return minimize(compute_loss, initial, jac=True, bounds=bounds, options={"maxiter": 30}).x
