"""The log loss of class probabilities. `y` holds class indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules.tasks.base import LossSpec
from softrules.tasks.links import Link, LogitLink, SoftmaxLink
from softrules.tasks.losses.base import MAX_SCORE, Derivatives, Loss, sum_losses


class LogLoss(Loss):
    name = "log_loss"
    description = "log loss"

    def to_spec(self) -> LossSpec:
        """Omit the parameters, which follow from the model's `classes` and `event`."""
        return LossSpec(self.name)


@dataclass(frozen=True)
class BinaryLogLoss(LogLoss):
    """The score is the log odds of the class at index `event`."""

    event: int = 1

    @property
    def link(self) -> Link:
        return LogitLink(self.event)

    def fit_intercept(self, y: NDArray[Any], weight: FloatArray) -> FloatArray:
        return np.diff(np.log(np.bincount(y == self.event, weight, 2) + 0.01))

    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        signs = (y != self.event).astype(scores.dtype) * 2 - 1
        odds_against = np.exp(np.clip(signs * scores, -MAX_SCORE, MAX_SCORE))
        likelihoods = 1 / (1 + odds_against)
        errors = odds_against * likelihoods * weight
        value = sum_losses(np.log1p(odds_against), weight)
        return Derivatives(value, errors * signs, errors * likelihoods)


@dataclass(frozen=True)
class MultinomialLogLoss(LogLoss):
    n_classes: int
    link = SoftmaxLink()

    @property
    def n_scores(self) -> int:
        return self.n_classes

    def fit_intercept(self, y: NDArray[Any], weight: FloatArray) -> FloatArray:
        logs = np.log(np.bincount(y, weight, self.n_classes) + 0.01)
        return logs - logs.mean()

    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        true_indices = y * len(y) + np.arange(len(y))  # into the flattened scores
        scores = np.maximum(scores - scores.max(axis=0), -MAX_SCORE, order="C")
        probabilities = np.exp(scores)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        gradient = probabilities * weight
        hessian = gradient * (1 - probabilities)
        gradient.ravel()[true_indices] -= weight
        value = sum_losses(np.log(totals) - scores.ravel()[true_indices], weight)
        return Derivatives(value, gradient, hessian)
