"""The penalised loss and its Newton step. Coefficients are scores × bases, the intercept first."""

from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray, IntArray
from softrules.data.dataset import Batch
from softrules.learners.search.gram import compute_gram
from softrules.learners.search.stepwise_selection import QuadraticModel, compute_step
from softrules.tasks.losses.base import Derivatives, Loss

EMPTY_GRAM = np.zeros((1, 0, 0))
_MAX_SCORE_STEP = 18.0  # for any row: the quadratic model of the loss is invalid beyond it
_MAX_STEP = 1e12  # of a coefficient: a longer one shows that the equations are singular
_INTERCEPT_STEPS = 30


class Objective(NamedTuple):
    """A loss on a batch. A `state` is the loss with its derivatives at some coefficients."""

    loss: Loss
    batch: Batch
    n_jobs: int | None

    @property
    def weights(self) -> Any:
        """The row weights, which `BatchScaler` has cast to float32."""
        return self.batch.weight

    def fit_intercept(self) -> FloatArray:
        """Return the coefficients (scores × 1) of the null model."""
        intercept = self.loss.fit_intercept(self.batch.y, self.weights)[:, None]
        if self.batch.offset is not None:  # There is no closed form, so take damped Newton steps.
            intercept = intercept - np.average(self.batch.offset, weights=self.weights)
            for _ in range(_INTERCEPT_STEPS):
                _, gradient, hessian = self.evaluate_scores(intercept)
                intercept[:, 0] -= (gradient.sum(axis=1) / (hessian.sum(axis=1) + 0.01)).clip(-1, 1)
        return intercept

    def compute_null_gradient(self) -> FloatArray:
        """Return the gradient (scores × rows) of the null model, in double precision."""
        return self.evaluate_scores(self.fit_intercept() * np.ones(len(self.weights))).gradient

    def add_offset(self, scores: Any) -> Any:
        return scores if self.batch.offset is None else scores + self.batch.offset

    def evaluate_model(self, coefficients: FloatArray, firings: Float32Array) -> Derivatives:
        return self.evaluate_scores(compute_scores(coefficients, firings))

    def evaluate_scores(self, scores: Any) -> Derivatives:
        return self.loss.compute_derivatives(self.add_offset(scores), self.batch.y, self.weights)

    def build_equations(
        self, firings: Float32Array, state: Derivatives, cached_gram: FloatArray = EMPTY_GRAM
    ) -> tuple[FloatArray, FloatArray]:
        """Return each score's Gram matrix and residual sums. A quadratic loss reuses the cache."""
        cached_gram = cached_gram if self.loss.is_quadratic else EMPTY_GRAM
        can_skip = not self.loss.has_dispersion
        gram = compute_gram(firings, state.hessian, cached_gram, self.n_jobs, can_skip)
        return gram, -(state.gradient @ firings.T).astype(float)

    def compute_moments(self, firings: Float32Array) -> FloatArray:
        """Return the weighted sum of the product of each pair of `firings`."""
        return compute_gram(firings, self.weights[None], EMPTY_GRAM, self.n_jobs)[0]

    def compute_dispersion(self, state: Derivatives) -> float:
        """Return the ratio of the residual variance to the variance that the loss implies."""
        return float(np.vdot(state.gradient / self.weights, state.gradient) / state.hessian.sum())

    def estimate_noise(self, dispersion: float, dof: float) -> float:
        """Correct `dispersion` for `dof` degrees of freedom. Return 1 if the loss has none."""
        if not self.loss.has_dispersion:
            return 1.0
        return max(dispersion / max(1 - dof / float(self.weights.sum()), 0.3), 1e-7)

    def take_newton_step(
        self, firings: Float32Array, model: QuadraticModel, indices: IntArray
    ) -> tuple[FloatArray, Derivatives]:
        """Return the new coefficients and state of the bases `indices`, which have `firings`.

        A long step, as when classes are nearly separable, gets a line search and then conjugate
        gradient steps, with `model.tables` as the preconditioner.
        """
        start, step, covariance, descent = compute_step(model, indices)
        if self.loss.is_quadratic:
            return start + step, self.evaluate_model(start + step, firings)
        ridge, step = model.ridge[:, indices], step.clip(-_MAX_STEP, _MAX_STEP)
        scores, score_step = compute_scores(start, firings), compute_scores(step, firings)
        direction, previous_norm = np.zeros_like(step), np.inf
        for iteration in range(3):
            rate = min(1.0, _MAX_SCORE_STEP / (float(np.abs(score_step).max()) + 1e-9))
            for _ in range(4):
                end, end_scores = start + rate * step, scores + np.float32(rate) * score_step
                state = self.evaluate_scores(end_scores)
                slope = float(np.vdot(state.gradient, score_step)) + np.vdot(ridge * end, step)
                if slope <= 0.3 * descent + 1e-4:
                    break
                rate *= max(descent / (descent + float(slope)), 0.25)
            if iteration == 2 or descent < 1 + 0.01 * state.value:
                break
            residuals = -(state.gradient @ firings.T) - ridge * end
            preconditioned = (covariance @ residuals[..., None])[..., 0]
            norm = float(np.vdot(residuals, preconditioned))
            if norm < 0.2 + 0.002 * state.value or np.abs(preconditioned).max() > _MAX_STEP:
                break
            direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
            score_step = compute_scores(direction, firings)
            descent = float(np.vdot(residuals, direction))
            curvature = np.vdot(state.hessian * score_step, score_step)
            rate = descent / float(curvature + np.vdot(ridge * direction, direction))
            start, scores, step, descent = end, end_scores, rate * direction, rate * descent
            score_step *= np.float32(rate)
        return end, state


def compute_scores(coefficients: FloatArray, firings: Float32Array) -> Float32Array:
    return coefficients.astype(np.float32) @ firings
