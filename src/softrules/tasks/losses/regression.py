"""The losses that a regressor's `loss` parameter names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules.tasks.links import IdentityLink, LogLink
from softrules.tasks.losses.base import MAX_SCORE, Derivatives, Loss, sum_losses


class SquaredError(Loss):
    name = "squared_error"
    description = "squared error"
    link = IdentityLink()
    is_quadratic = True
    has_dispersion = True

    def compute_target_scaling(self, y: NDArray[Any], weight: FloatArray) -> tuple[float, float]:
        mean = np.average(y, weights=weight)
        max_deviation = np.abs(y - mean).max() or 1.0
        variance = np.average(((y - mean) / max_deviation) ** 2, weights=weight)
        return float(mean), float(max_deviation * np.sqrt(variance)) or 1.0

    def fit_intercept(self, y: NDArray[Any], weight: FloatArray) -> FloatArray:
        return np.array([np.average(y, weights=weight)])

    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        errors = scores - y.astype(scores.dtype, copy=False)
        hessian = np.ones_like(scores) * weight
        return Derivatives(sum_losses(errors**2, weight) / 2, errors * weight, hessian)


class FlooredSquaredError(SquaredError):
    """The convex loss whose gradient is the error of max(score, 0), for a non-negative target."""

    is_quadratic = False

    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        errors = scores.clip(0) - y
        losses = errors**2 / 2 - y * scores.clip(max=0)
        return Derivatives(sum_losses(losses, weight), errors * weight, (scores > 0) * weight)


class PoissonLoss(Loss):
    """Half the Poisson deviance. The score is the logarithm of the mean."""

    name = "poisson"
    description = "Poisson loss"
    link = LogLink()
    has_dispersion = True
    requires_nonnegative_target = True

    def compute_target_scaling(self, y: NDArray[Any], weight: FloatArray) -> tuple[float, float]:
        return 0.0, float(np.average(y, weights=weight)) or 1.0

    def fit_intercept(self, y: NDArray[Any], weight: FloatArray) -> FloatArray:
        return np.log([np.average(y, weights=weight) + 1e-12])

    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        y = y.astype(scores.dtype, copy=False)
        # The search standardises its target, but a recalibration has it at any magnitude.
        limit = MAX_SCORE if scores.dtype == np.float32 else 150
        scores = np.clip(scores, -limit, limit)
        means = np.exp(scores)
        losses = means - y + y * (np.log(np.maximum(y, np.finfo(y.dtype).tiny)) - scores)
        return Derivatives(sum_losses(losses, weight), (means - y) * weight, means * weight)


REGRESSION_LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (SquaredError, PoissonLoss)}
