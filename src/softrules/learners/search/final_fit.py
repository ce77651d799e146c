"""The final fit of a design's coefficients: shrunk, sparsified, and fitted on every row."""

from functools import partial
from typing import Any

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset
from softrules.learners.search import stepwise_selection as stepwise
from softrules.learners.search.design_matrix import ModelDesign
from softrules.learners.search.evidence import Evidence, Residuals
from softrules.learners.search.objective import EMPTY_GRAM, Objective
from softrules.learners.search.regularization import compute_ridge, pool_variances
from softrules.learners.search.sampling import BatchScaler, SearchSample, subtract_offset
from softrules.learners.search.settings import Hyperparameters, Thresholds
from softrules.learners.search.support import LineClaims, constrain_lines, impose_contrasts
from softrules.model.firing import PackedProducts, compute_firings
from softrules.tasks.losses.base import Loss

_ZEROING_RIDGE = 1e12  # fixes a coefficient at zero
_MAX_STEPS = 30
_MAX_SUPPORT_ROUNDS = 4
_SLACK_NATS = 4.0  # by which the cost of removing claims may exceed twice its estimate
_MAX_PASSES, _MAX_SCORES = 4, 20  # over a large table; more scores than that get a single pass


class FinalFit:
    """Newton's method on `design`, with some contrasts fixed at zero and some signs constrained.

    `fit_coefficients`, `drop_unsupported` and `finish_fit` are called in that order. They set
    `coefficients`, their `covariance` per score, the `noise` variance, the `adjusted_columns`,
    whose lines oppose their marginal trend, and `moments`: the mean product of each pair of bases.
    """

    def __init__(
        self, design: ModelDesign, objective: Objective, firings: Float32Array, evidence: Evidence
    ) -> None:
        self._factors = np.array(
            [evidence.column_factors[j].max(initial=1) for j in design.list_columns()]
        )
        self.design, self._objective, self._firings = design, objective, firings
        self._variances, self._signs = design.prior.variances, design.prior.signs
        self._is_zero = np.tile(self._signs == 2, (len(design.coefficients), 1))
        self._indices = np.arange(len(firings))
        self._contrasts = np.zeros((0, len(firings) + 1))
        self.adjusted_columns: set[int] = set()
        self._gram, self._dof = EMPTY_GRAM, 0.0
        self.coefficients = design.coefficients
        self._state = objective.evaluate_model(self.coefficients, firings)
        self._is_stale = True  # whether the normal equations belong to earlier coefficients

    def fit_coefficients(self, params: Hyperparameters) -> None:
        """Fit the coefficients and their prior variances to the sample."""
        _, kind_variances, groups, inflation, _ = self.design.prior
        weights = np.where(inflation > 1, params.selected_weight, params.column_weight)
        for _ in range(2):
            for _ in range(2):
                self._solve_equations()
                evidence = stepwise.compute_evidence(self._tables, self._ridge, self._indices)
                self._dof = evidence[1].sum() + 1
                evidence[1] *= inflation
                self._variances = pool_variances(evidence, groups, kind_variances, weights)
            if self._take_steps(1):
                break
        else:
            self._take_steps(_MAX_STEPS)
        self._drop_weak_coefficients(params.min_wald)

    def drop_unsupported(self, lines: list[LineClaims], limits: Thresholds) -> None:
        """Constrain what `lines` claim without evidence, and refit."""
        max_ratio = 1.0
        for _ in range(_MAX_SUPPORT_ROUNDS):
            tested = [line for line in lines if not line.is_plain(self.coefficients)]
            tables = self._solve_equations() if tested else self._tables
            contrasts, predicted = constrain_lines(tables, tested, limits, max_ratio)
            if not len(contrasts):
                break
            previous = self._contrasts, self.coefficients, self._state
            old_loss = self._compute_penalized_loss()
            self._contrasts = np.vstack([self._contrasts, contrasts])
            self.coefficients = tables[:, :-1, -1] * (self._ridge < _ZEROING_RIDGE)
            self._state = self._objective.evaluate_model(self.coefficients, self._firings)
            self._is_stale = True
            self._take_steps(_MAX_STEPS)
            # Where classes nearly separate, a Wald statistic is far too small.
            if self._compute_penalized_loss() - old_loss > 2 * predicted + _SLACK_NATS * self.noise:
                self._contrasts, self.coefficients, self._state = previous
                self._solve_equations()
                max_ratio /= 4
        for line in lines:
            if line.trend @ self.coefficients[0, line.members] < -1e-6:
                self.adjusted_columns.add(self.design.line_bases[line.members[0] - 1].variable)

    def _compute_penalized_loss(self) -> float:
        ridge = self._ridge * (self._ridge < _ZEROING_RIDGE)
        return self._state.value + float((ridge * self.coefficients**2).sum()) / 2

    def compute_residuals(self, batch: Batch | None = None) -> Residuals:
        """Return the residuals on the scaled `batch`, or else on the sample."""
        objective, state = self._objective, self._state
        if batch is not None:
            objective = objective._replace(batch=batch)
            state = objective.evaluate_model(self.coefficients, self.design.compute_firings(batch))
        dispersion = 1.0 if objective.loss.has_dispersion else objective.compute_dispersion(state)
        dof = self._dof / max(len(self.coefficients) - 1, 1)
        n_conditions = sum(len(rule.conditions) for rule in self.design.rules.rules)
        return Residuals(state.gradient, dof, dispersion, n_conditions)

    def finish_fit(self, sample: SearchSample) -> None:
        """Fit any rows outside `sample` too, and set `moments` and `covariance`."""
        if sample.full_dataset is None:
            moments = self._objective.compute_moments(self._firings)
        else:
            moments = self._fit_full_dataset(sample.full_dataset, sample.scaler)
        self.moments = moments / moments[0, 0]
        self.covariance = (
            -self.noise
            * self._tables[:, :-1, :-1]
            * np.sqrt(np.outer(self._factors, self._factors))
        )
        # The last step may cross a sign constraint.
        self.coefficients = np.where(self.coefficients * self._signs < 0, 0.0, self.coefficients)

    def _solve_equations(self) -> FloatArray:
        """Return the swept tables, with any coefficient of a forbidden sign fixed at zero."""
        if self._is_stale:
            objective, state = self._objective, self._state
            self._gram, self._sums = objective.build_equations(self._firings, state, self._gram)
            self.noise = objective.estimate_noise(objective.compute_dispersion(state), self._dof)
            self._is_stale = False
        self._ridge = (
            compute_ridge(self.noise, self._variances / self._factors)
            + _ZEROING_RIDGE * self._is_zero
        )
        while True:
            tables = stepwise.build_tables(self._gram, self._sums, self.coefficients, self._ridge)
            impose_contrasts(tables, self._contrasts)
            signed = tables[0, :-1, -1] * self._signs * (self._ridge[0] < _ZEROING_RIDGE)
            if not signed.min() < 0:  # NaN must end the loop too.
                self._tables = tables
                return tables
            self._ridge[0, signed.argmin()] += _ZEROING_RIDGE

    def _take_steps(self, max_steps: int) -> bool:
        """Take up to `max_steps` Newton steps, and return whether the loss converged."""
        for _ in range(max_steps):
            tables, old_loss = self._solve_equations(), self._state.value
            is_free = self._ridge < _ZEROING_RIDGE
            start, ridge = self.coefficients * is_free, self._ridge * is_free
            model = stepwise.QuadraticModel(self._gram, start, ridge, tables)
            end, self._state = self._objective.take_newton_step(self._firings, model, self._indices)
            self.coefficients, self._is_stale = end * is_free, True
            if abs(old_loss - self._state.value) < 0.5 * self.noise + 0.003 * self._state.value:
                return True
        return False

    def _drop_weak_coefficients(self, min_wald: float) -> None:
        """Fix at zero each rule or, with several scores, each entry's score under `min_wald`."""
        n_scores, n_bases = self.coefficients.shape
        if n_scores > 1:  # Only differences between scores matter, so shift each median to 0.
            medians = np.sort(self.coefficients, axis=0)[(n_scores - 1) // 2]
            self.coefficients = self.coefficients - medians * (self._indices > 0)
        entries = np.zeros(n_bases, np.intp)
        for entry, members in enumerate(self.design.group_by_entry(), 1):
            entries[members] = entry
        same_entry = entries[:, None] == entries
        is_optional = self._indices > (0 if n_scores > 1 else len(self.design.line_bases))
        min_wald *= min(self._objective.compute_dispersion(self._state) / self.noise + 0.02, 1)
        for fraction in (0.3, 1) if n_scores > 1 else (1,):
            variances = np.abs(self.noise * self._tables.diagonal(0, 1, 2)[:, :-1])
            thresholds = fraction * min_wald * same_entry.sum(axis=0) ** 0.5
            is_weak = ((self.coefficients**2 / variances) @ same_entry < thresholds) & is_optional
            if (is_weak & ~self._is_zero).any():
                self._is_zero |= is_weak
                self.coefficients, self._is_stale = self.coefficients * ~self._is_zero, True
                self._state = self._objective.evaluate_model(self.coefficients, self._firings)
                self._take_steps(_MAX_STEPS if fraction == 1 else 1)

    def _fit_full_dataset(self, dataset: Dataset, scaler: BatchScaler) -> FloatArray:
        """Continue with a Newton step per pass over `dataset`, and return the summed moments."""
        loss, products = self._objective.loss, self.design.pack_products()
        for k in range(1 if loss.is_quadratic or loss.n_scores > _MAX_SCORES else _MAX_PASSES):
            sum_batch = partial(_sum_batch, (loss, products, self.coefficients), scaler, not k)
            value, gram, self._sums, *extra = dataset.sum_batches(sum_batch, "Fitting points")
            if extra:  # The moments do not depend on the coefficients, so one pass sums them.
                [moments] = extra
            self._gram, self._is_stale = gram, False
            step = self._solve_equations()[:, :-1, -1] - self.coefficients
            # The Gram matrices omit the terms between classes, so a full step would overshoot.
            rate = min(0.6 if loss.n_scores > 1 else 1, 2 / (np.abs(step).max() + 1e-9))
            end = self.coefficients + step * (1 if loss.is_quadratic else rate)
            self.coefficients = end * (self._ridge < _ZEROING_RIDGE)
            if (step[:, None] @ gram @ step[..., None]).sum() < 5e-3 * value:
                break
        return moments


def _sum_batch(
    model: tuple[Loss, PackedProducts, Any], scaler: BatchScaler, with_moments: bool, batch: Batch
) -> PartialSums:
    """Return the loss and normal equations of `model` on `batch`, then any moments."""
    loss, products, coefficients = model
    firings = compute_firings(products, batch.X.T).astype(np.float32)
    objective = Objective(loss, scaler.scale_batch(subtract_offset(batch, loss)), 1)
    state = objective.evaluate_model(coefficients, firings)
    sums = state.value, *objective.build_equations(firings, state)
    return (*sums, objective.compute_moments(firings)) if with_moments else sums
