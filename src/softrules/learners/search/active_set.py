"""The selected basis functions, whose coefficients are refitted after every change."""

import math
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray, IntArray
from softrules.learners.search import regularization, stepwise_selection
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, Basis, pack_bases, write_firings
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.constraints import compute_basis_signs
from softrules.learners.search.gram import compute_sandwich_ratios
from softrules.learners.search.objective import EMPTY_GRAM, Objective
from softrules.learners.search.regularization import LEVEL, REFINEMENT, RULE, SLOPE
from softrules.learners.search.settings import Hyperparameters
from softrules.learners.search.stepwise_selection import CandidatePool, QuadraticModel
from softrules.tasks.losses.base import Derivatives

_MAX_INITIAL_STEPS = 12
_BASE_LENGTH = 0.3  # the printed length of a knot, a line's name or a rule's points, in conditions
_EXTRA_CAPACITY = 96  # rows of the firings buffer


class BasisSet(NamedTuple):
    """Basis functions, with an array for each of their attributes."""

    bases: list[Basis]
    columns: IntArray  # of the first condition
    kinds: IntArray
    penalties: FloatArray  # in nats
    sandwich_ratios: FloatArray
    signs: IntArray
    variances: FloatArray  # of the prior
    factors: FloatArray  # the greatest `Evidence.column_factors` of the basis's columns

    @property
    def groups(self) -> IntArray:
        """The group whose variance each basis shares. The levels of a column form one group."""
        n_bases = len(self.bases)
        return np.where(self.kinds == LEVEL, n_bases + self.columns, np.arange(n_bases))

    def take_subset(self, indices: IntArray) -> "BasisSet":
        bases = [self.bases[k] for k in indices.tolist()]
        return BasisSet._make([bases, *(field[indices] for field in self[1:])])


class ActiveSet:
    """The `selected` bases, the intercept first, and the loss `state` at their `coefficients`.

    `noise` scales the priors. `nat` converts a penalty from nats to units of the loss, and the
    penalty of a refinement or rule is also multiplied by `discount`. `column_factors`, from
    `Evidence`, multiply the penalties and the ridge of a column's bases.
    """

    def __init__(
        self,
        binned: BinnedData,
        objective: Objective,
        params: Hyperparameters,
        column_factors: FloatArray,
    ) -> None:
        self.binned, self.objective, self.params = binned, objective, params
        self.column_factors = column_factors
        self.line_penalties = np.zeros(len(binned.n_bins))
        self.kind_variances = regularization.compute_kind_variances(params.slope_variance, params)
        self._initial_variances = self.kind_variances
        self.dof = 1.0
        self.length_penalty = 0.0
        self.was_reverted = False  # If so, the next exchange makes no swap.
        self._drop_corrections: dict[Basis, float] = {}
        self._firings = np.ones((1, len(objective.weights)), np.float32)
        self._gram = EMPTY_GRAM
        intercept = objective.fit_intercept()
        surcharge = params.class_penalty * (len(intercept) - 1) ** 1.4
        self._rates = params.penalties._replace(refinement=params.penalties.refinement + surcharge)
        state = objective.evaluate_model(intercept, self._firings)
        self.null_loss = state.value
        zeros, ones = np.zeros(1, np.int64), np.ones(1)
        null = BasisSet([()], zeros, zeros, 0 * ones, ones, zeros, ones, ones)
        self._set_model(null, intercept, state)

    @property
    def firings(self) -> Float32Array:
        return self._firings[: len(self.selected.bases)]

    @property
    def condition_penalty(self) -> float:
        """The loss that a printed condition must save, in proportion to the residual deviation."""
        return self.length_penalty * math.sqrt(max(self.state.value * self.null_loss, 0))

    def build_prior(self) -> regularization.CoefficientPrior:
        _, _, kinds, penalties, _, signs, variances, _ = self.selected
        # Selection inflates a costly basis, such as a long list, little beyond its penalty.
        selection_dofs = np.minimum(self.params.selection_dof * penalties, 1.2 * penalties + 25)
        inflation = 1 + selection_dofs / len(self.coefficients)
        fields = variances, self.kind_variances[kinds], self.selected.groups, inflation, signs
        return regularization.CoefficientPrior(*fields)

    def _set_model(self, selected: BasisSet, coefficients: FloatArray, state: Derivatives) -> None:
        params = self.params
        self.selected, self.coefficients, self.state = selected, coefficients, state
        self.line_columns = set(selected.columns[1:][selected.kinds[1:] != RULE].tolist())
        n_rules = sum(len(basis) > 1 for basis in selected.bases)
        self.n_entries = len(self.line_columns) + n_rules
        self._dispersion = self.objective.compute_dispersion(state)
        self.nat = self.noise = self.objective.estimate_noise(self._dispersion, self.dof)
        if not self.objective.loss.has_dispersion:
            self.nat = min(self._dispersion + 0.02, 1.0) ** params.dispersion_power
        self.discount = max(state.value / (self.null_loss + 1e-30), 0.01) ** params.loss_power
        self._rule_factor = max((1 + n_rules) / params.few_rules, 1) ** (params.rules_power / 2)
        self.discount /= self._rule_factor**2
        self.score_penalty = params.penalties.extra_score * self.nat * (1 - 1 / len(coefficients))
        self.min_gain = params.min_gain * (state.value + 0.02 * self.null_loss)

    def fit_initial_lines(self, bases: list[Basis]) -> None:
        """Select all `bases`, and alternate between fitting coefficients and prior variances."""
        params, objective, selected = self.params, self.objective, self._append_candidates(bases)
        is_unpenalized = selected.kinds < REFINEMENT
        scales = (self.kind_variances[selected.kinds] / self.kind_variances[SLOPE])[is_unpenalized]
        indices, firings = np.arange(len(bases) + 1), self._firings[: len(bases) + 1]
        coefficients = np.zeros((objective.loss.n_scores, len(indices)))
        coefficients[:, :1] = self.coefficients
        for _ in range(_MAX_INITIAL_STEPS):
            previous_loss = self.state.value
            self._gram, residuals = objective.build_equations(firings, self.state, self._gram)
            for _ in range(2):
                ridge = regularization.compute_ridge(
                    self.noise, selected.variances / selected.factors
                )
                tables = stepwise_selection.build_tables(self._gram, residuals, coefficients, ridge)
                evidence = stepwise_selection.compute_evidence(tables, ridge, indices)
                variance = (evidence[0][is_unpenalized] / scales).sum()
                variance += params.slope_weight * params.slope_variance
                variance /= evidence[1][is_unpenalized].sum() + params.slope_weight
                self._initial_variances = regularization.compute_kind_variances(variance, params)
                selected = self._update_variances(selected, evidence)
            model = QuadraticModel(self._gram, coefficients, ridge, tables)
            coefficients, state = objective.take_newton_step(firings, model, indices)
            self._set_model(selected, coefficients, state)
            if abs(previous_loss - state.value) < 0.3 * self.noise + 0.015 * state.value:
                break

    def exchange_bases(self, candidates: list[Basis], max_entries: int, n_steps: int) -> float:
        """Add up to `n_steps` of `candidates`, drop weak bases, refit, and return the net gain."""
        objective, previous = self.objective, (self.selected, self.coefficients, self.state)
        old_entries, n_active = self.n_entries, len(self.selected.bases)
        union = self._append_candidates(candidates)
        firings = self._firings[: len(union.bases)]
        gram, residuals = objective.build_equations(firings, self.state, self._gram)
        ridge = regularization.compute_ridge(self.noise, union.variances / union.factors)
        tables = stepwise_selection.build_tables(gram, residuals, self.coefficients, ridge)
        pool, is_active = self._build_pool(union, ridge[0]), np.arange(len(firings)) < n_active
        stepwise_selection.select_bases(tables, pool, max_entries, n_steps, is_active)
        penalties = pool.penalties / union.sandwich_ratios
        entry_value = self.nat * (1 + len(gram) / 2) + self.min_gain

        def compute_total_loss(indices: IntArray) -> float:
            shrinkage = (self.coefficients**2 @ pool.ridge[indices]).sum() / 2
            return self.state.value + penalties[indices].sum() + shrinkage

        previous_loss = compute_total_loss(np.arange(n_active))
        # Fill the gaps that dropped bases leave with the last active ones, to copy few firings.
        size = int(is_active.sum())
        indices, gaps = np.arange(size), np.flatnonzero(~is_active[:size])
        indices[gaps] = size + np.flatnonzero(is_active[size:])
        firings[gaps] = firings[indices[gaps]]
        evidence = stepwise_selection.compute_evidence(tables, ridge, indices)
        selected = self._update_variances(union.take_subset(indices), evidence)
        if objective.loss.is_quadratic:
            self._gram = gram[:, indices][:, :, indices]
        else:  # Once a basis is fitted, its rows no longer have excess residuals.
            selected.sandwich_ratios[:] = 1
        model = QuadraticModel(gram, self.coefficients, ridge, tables)
        self._set_model(selected, *objective.take_newton_step(firings[:size], model, indices))

        gain = previous_loss - compute_total_loss(indices)
        gain += max(old_entries - self.n_entries, 0) * entry_value
        has_optional_drop = old_entries <= max_entries and not is_active[:n_active].all()
        is_harmful = has_optional_drop and gain < -2 * self.nat
        self.was_reverted = is_harmful and not objective.loss.is_quadratic
        if self.was_reverted:  # The quadratic model underestimated the drop loss.
            for basis in set(previous[0].bases) - set(selected.bases):
                self._drop_corrections[basis] = 4 * self._drop_corrections.get(basis, 1)
            self._set_model(*previous)
            write_firings(self.binned, pack_bases(self.selected.bases), self.firings)
        return gain

    def replace_bases(self, model: dict[Basis, float]) -> None:
        """Select the bases of a single-score `model`, the intercept first, at its coefficients."""
        variances = dict(zip(self.selected.bases, self.selected.variances.tolist(), strict=True))
        self.selected = self.selected.take_subset(np.zeros(1, np.int64))
        selected = self._append_candidates(list(model)[1:])
        selected.variances[:] = list(map(variances.get, model, selected.variances.tolist()))
        self._gram, coefficients = EMPTY_GRAM, np.array([list(model.values())])
        state = self.objective.evaluate_model(coefficients, self._firings[: len(model)])
        self._set_model(selected, coefficients, state)

    def _append_candidates(self, candidates: list[Basis]) -> BasisSet:
        """Return the selected bases followed by `candidates`, and write the candidates' firings."""
        if not candidates:
            return self.selected
        start, weights = len(self.selected.bases), self.objective.weights
        stop = start + len(candidates)
        if stop > len(self._firings):
            buffer = np.empty((stop + _EXTRA_CAPACITY, len(weights)), np.float32)
            buffer[:start] = self.firings
            self._firings = buffer
        codes, firings = pack_bases(candidates), self._firings[start:stop]
        write_firings(self.binned, codes, firings)
        kinds, penalties = regularization.compute_penalties(self.binned, codes, self._rates)
        lacks_line = np.ones(len(self.line_penalties), bool)
        lacks_line[list(self.line_columns)] = False
        n_lacking = (lacks_line[codes >> COLUMN_SHIFT] & (codes != 0)).sum(axis=1) * (kinds == RULE)
        penalties += self.params.no_line_penalty * n_lacking / self.discount
        factors = np.where(codes, self.column_factors[codes >> COLUMN_SHIFT], 1).max(axis=1)
        variances, ratios = self.kind_variances[kinds], np.ones(len(kinds))
        if start > 1 or len(candidates[0]) > 1:  # The null model's residuals hold all the signal.
            noise, ridge = max(self.noise, self._dispersion), self.noise / variances
            ratios = compute_sandwich_ratios(firings, self.state, weights, noise, ridge)
        signs = compute_basis_signs(self.binned, codes)
        fields = codes[:, 0] >> COLUMN_SHIFT, kinds, penalties, ratios, signs, variances, factors
        arrays = map(np.concatenate, zip(self.selected[1:], fields, strict=True))
        return BasisSet._make([self.selected.bases + candidates, *arrays])

    def _build_pool(self, union: BasisSet, ridge: FloatArray) -> CandidatePool:
        is_line, nats = union.kinds != RULE, self.nat * union.sandwich_ratios * union.factors
        active_bases, corrections = self.selected.bases, np.ones(len(nats))
        if not self.objective.loss.has_dispersion:
            squares = np.minimum((self.coefficients**2).max(axis=0), 100)
            corrections[: len(squares)] += self.params.drop_loss_correction * squares
        if self._drop_corrections:
            factors = [self._drop_corrections.get(basis, 1) for basis in active_bases]
            corrections[: len(factors)] *= factors
        penalties = union.penalties * self.discount * nats * self._rule_factor**is_line
        n_conditions = np.array(list(map(len, union.bases))) * ~is_line
        penalties += (self.min_gain + self.condition_penalty * (n_conditions + _BASE_LENGTH)) * (
            union.penalties > 0
        )
        line_columns = np.where(is_line, union.columns, -1)
        line_penalties = (
            self.line_penalties[union.columns] * nats
            + self.min_gain
            + self.condition_penalty * _BASE_LENGTH
        ) * is_line
        swap = np.inf if self.was_reverted else self.params.swap_penalty * self.nat + self.min_gain
        arrays = ridge, penalties, line_columns, line_penalties, corrections, union.signs
        return CandidatePool(*arrays, self.nat * union.factors, self.score_penalty, swap)

    def _update_variances(self, bases: BasisSet, evidence: FloatArray) -> BasisSet:
        """Update `dof` and `kind_variances`, and return `bases` with new variances.

        A refinement or rule gets the variance of its kind, so that candidates compete equally.
        """
        kinds, weight = bases.kinds, self.params.kind_weight
        squares, dofs = (np.bincount(kinds, row, 4) for row in evidence)
        self.dof = float(evidence[1].sum()) + 1
        self.kind_variances = (squares + weight * self._initial_variances) / (dofs + weight)
        self.kind_variances[:REFINEMENT] = self._initial_variances[:REFINEMENT]
        prior, weight = self.kind_variances[kinds], self.params.column_weight
        pooled = regularization.pool_variances(evidence, bases.groups, prior, weight)
        return bases._replace(variances=np.where(kinds < REFINEMENT, pooled, prior))
