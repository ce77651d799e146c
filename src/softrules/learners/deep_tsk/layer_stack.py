"""Fit a stack of layers by ridge regression, in one pass over the dataset per layer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.linalg import cho_solve, cholesky

from softrules._utils.arrays import Array, FloatArray
from softrules.data.dataset import Batch, Dataset
from softrules.learners.deep_tsk.products import list_sort_keys, sum_products
from softrules.learners.deep_tsk.random_layers import to_matrix
from softrules.learners.search.outliers import compute_clip_bounds
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer, LayerShift
from softrules.tasks.target import Target

_MIN_RIDGE = 1e-13  # times the trace; a smaller penalty is below the rounding error of the sums


class TargetCoding(NamedTuple):
    """The targets T of the ridge regressions: ±1 for each class, or a standardised number."""

    target: Target
    offset: float
    unit: float
    bounds: tuple[float, float] = (0.0, 1.0)  # A number beyond them is taken for an error.

    @classmethod
    def from_batch(cls, target: Target, batch: Batch) -> "TargetCoding":
        if target.loss.link.has_probability_outputs:
            return cls(target, 0.5, 0.5)
        bounds = compute_clip_bounds(batch.y).averaged
        offset, unit = target.loss.compute_target_scaling(batch.y.clip(*bounds), batch.weight)
        return cls(target, offset, unit, bounds)

    @property
    def has_classes(self) -> bool:
        return self.target.loss.link.has_probability_outputs

    def encode_targets(self, y: Array) -> FloatArray:
        """Return T: rows × outputs."""
        return (self.target.to_outputs(y).clip(*self.bounds) - self.offset) / self.unit

    def compute_errors(self, scores: Array, targets: Array) -> Array:
        """Return the squared errors of `scores`. A score beyond its class's ±1 has none."""
        return ((scores.clip(-1, 1) if self.has_classes else scores) - targets) ** 2


class RidgeSettings(NamedTuple):
    """The ridge regressions, in which each rule's weights have the `penalty` 1/C.

    If `is_screened`, the readout has an intercept without a penalty, and multiplies each rule's
    penalty by its squared length, because a long rule is selected by chance more often.
    """

    coding: TargetCoding
    penalty: float
    readout: str
    is_screened: bool


class LayerStack(NamedTuple):
    """Layers with fitted shifts and coverage, and the weighted sums over all their rules.

    For the firings O, `gram` is OᵀO, `cross` is OᵀT and `firing_sums` is Oᵀ1.
    """

    rules: RuleBase
    ridge: RidgeSettings
    gram: FloatArray
    cross: FloatArray
    firing_sums: FloatArray
    target_means: FloatArray
    total_weight: float = 1.0

    @classmethod
    def create_empty(cls, rules: RuleBase, ridge: RidgeSettings) -> "LayerStack":
        """Return a stack with the variables and outputs of `rules`, no layer and no intercept."""
        rules = replace(rules, layers=(), base=(0.0,) * len(rules.base))
        n_outputs = len(rules.task.output_names)
        gram, cross = np.zeros((0, 0)), np.zeros((0, n_outputs))
        return cls(rules, ridge, gram, cross, np.zeros(0), np.zeros(n_outputs))

    @property
    def readout_start(self) -> int:
        """The index of the first rule that contributes to the scores. All later rules do too."""
        sizes = [len(layer.rules) for layer in self.rules.layers if layer.rules]
        return sum(sizes[:-1]) if self.ridge.readout == "last" else 0

    def compute_centers(self) -> tuple[FloatArray, FloatArray]:
        """Return what the readout subtracts from the firings and from T: their means, or zeros."""
        means = self.firing_sums[self.readout_start :] / self.total_weight, self.target_means
        return means[0] * self.ridge.is_screened, means[1] * self.ridge.is_screened

    def factorize_readout(self) -> tuple[FloatArray, FloatArray]:
        """Return the lower Cholesky factor of the readout's penalised OᵀO, and its OᵀT."""
        start, (firing_centers, target_centers) = self.readout_start, self.compute_centers()
        sums = self.firing_sums[start:, None]
        lengths = np.array([len(rule.conditions) for rule in self.rules.rules[start:]]).clip(1)
        scales = lengths**2 if self.ridge.is_screened else 1
        factor = self._factorize_gram(start, sums * firing_centers, scales)
        return factor, self.cross[start:] - sums * target_centers

    def solve_readout(self) -> tuple[FloatArray, FloatArray]:
        """Return the readout's weights (rules × outputs) and its intercepts."""
        factor, cross = self.factorize_readout()
        weights, (firing_centers, target_centers) = (
            np.zeros_like(self.cross),
            self.compute_centers(),
        )
        weights[self.readout_start :] = solution = cho_solve((factor, True), cross)
        return weights, target_centers - firing_centers @ solution

    def append_layer(self, layer: Layer, dataset: Dataset) -> "LayerStack":
        """Return this stack with `layer` fitted on top, from its antecedents and projection."""
        start = len(self.gram)
        unfitted = tuple(replace(rule, points=self.rules.base) for rule in layer.rules)
        extended = replace(self.rules, layers=(*self.rules.layers, Layer(unfitted)))
        sort_keys = list_sort_keys(extended)
        sum_batch = partial(
            sum_products, extended.engine, sort_keys, self.ridge.coding.encode_targets
        )
        description = f"Fitting layer {len(self.rules.layers) + 1}"
        products, cross, totals = dataset.sum_batches(sum_batch, description)
        stack = self._replace(
            gram=np.vstack([np.hstack([self.gram, products[:, :start].T]), products]),
            cross=np.vstack([self.cross, cross[:, 1:]]),
            firing_sums=np.append(self.firing_sums, cross[:, 0]),
            target_means=totals[1:] / totals[0],
            total_weight=float(totals[0]),
        )
        coverages = (cross[:, 0] / totals[0]).clip(0, 1).tolist()
        rules = tuple(replace(rule, coverage=coverages[k]) for k, rule in enumerate(unfitted))
        zeros = to_matrix(np.zeros((len(self.target_means), len(self.rules.variables))))
        projection = layer.shift.projection if layer.shift else zeros
        weights = cho_solve((stack._factorize_gram(start), True), stack.cross[start:])
        fitted = Layer(rules, LayerShift(to_matrix(weights), projection))
        return stack._replace(rules=replace(self.rules, layers=(*self.rules.layers, fitted)))

    def _factorize_gram(
        self, start: int, centering: Any = 0, penalty_scales: Any = 1
    ) -> FloatArray:
        gram = self.gram[start:, start:]
        penalty = max(self.ridge.penalty, _MIN_RIDGE * np.trace(gram))
        return cholesky(gram - centering + penalty * penalty_scales * np.eye(len(gram)), lower=True)
