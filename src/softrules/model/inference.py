"""From encoded rows to firings, scores and outputs."""

from collections.abc import Iterator

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import kernel, make_slices, map_in_threads
from softrules.model.firing import compute_firings, pack_products
from softrules.model.plan import build_plan
from softrules.model.structure import LayerShift, RuleStructure

_BLOCK_CELLS = 1 << 18  # values that each thread holds at once
_MIN_BLOCK_ROWS = 256


class InferenceEngine:
    """A rule base's plan as arrays. `X` is always encoded rows × variables.

    `points` (rules × scores) and firings exclude the lines. Contributions include them.
    """

    def __init__(self, rules: RuleStructure) -> None:
        self.plan = plan = build_plan(rules)
        products = [product for stage in plan.stages for product in stage.products]
        points = np.array([product.points for product in products]).reshape(-1, len(plan.base))
        self._index_by_id = {component.id: i for i, component in enumerate(rules)}
        self._product_ids = [product.id for product in products]
        self._first_rule = len(products) - len(rules.rules)
        self.base, self.points = np.array(plan.base), points[self._first_rule :]
        self._weights = points.T.copy()
        self._stages = [
            (pack_products(s.factors, [p.factors for p in s.products]), _pack_shift(s.shift))
            for s in plan.stages
        ]
        self._bounds = None
        if plan.clamps:
            bounds = [plan.clamps.get(j, (-np.inf, np.inf)) for j in range(len(rules.variables))]
            self._bounds = np.array(bounds).T[:, :, None]

    def iter_layers(self, X: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each layer's inputs (variables × rows) and firings (rules × rows)."""
        for inputs, products in self._iter_stages(X):
            yield inputs, products[self._first_rule :]  # A model with lines has one layer.

    def compute_products(self, X: FloatArray) -> FloatArray:
        """Return the values of the plan's products in all stages: products × rows."""
        stages = [products for _, products in self._iter_stages(X)]
        return stages[0] if len(stages) == 1 else np.vstack(stages)

    def compute_firings(self, X: FloatArray) -> FloatArray:
        """Return the rules' firings: rows × rules."""
        return self.compute_products(X)[self._first_rule :].T

    def compute_contributions(self, X: FloatArray) -> FloatArray:
        """Return what each line and then each rule adds: rows × lines and rules × scores."""
        contributions = np.zeros((len(self._index_by_id), len(self.base), len(X)))
        for k, product in enumerate(self.compute_products(X)):
            score_indices = np.flatnonzero(self._weights[:, k])
            component = contributions[self._index_by_id[self._product_ids[k]]]
            component[score_indices] = self._weights[score_indices, k, None] * product
        return contributions.transpose(2, 0, 1)

    def sum_products(self, products: FloatArray) -> FloatArray:
        """Return the scores (rows × scores) for the `products` that `compute_products` gave."""
        return _multiply_sparse(self._weights, products).T + self.base

    def split_rows(self, X: FloatArray, width: int = 1) -> list[slice]:
        """Return blocks of the rows of `X` for which the products, or `width` values, fit."""
        width = max(width, len(self._product_ids), 1)
        if len(X) * width <= _BLOCK_CELLS:
            return [slice(None)]
        # The rows of one block among several are copied, with all their columns.
        return make_slices(len(X), max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // max(width, X.shape[1])))

    def compute_scores(self, X: FloatArray, n_jobs: int | None = None) -> FloatArray:
        """Return the scores (rows × scores), computed in blocks on `n_jobs` threads."""
        scores = np.empty((len(X), len(self.base)))

        def score_block(block: slice) -> None:
            scores[block] = self.sum_products(self.compute_products(X[block]))

        list(map_in_threads(score_block, self.split_rows(X), n_jobs))
        return scores

    def compute_outputs(self, X: FloatArray, n_jobs: int | None = None) -> FloatArray:
        """Return the inverse link of the scores: rows × outputs."""
        return self.plan.link.apply_inverse(self.compute_scores(X, n_jobs))

    def _iter_stages(self, X: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        inputs = clamped = X.T if self._bounds is None else np.clip(X.T, *self._bounds)
        for stage, shift in self._stages:
            products = compute_firings(stage, inputs)
            yield inputs, products
            inputs = clamped
            if shift:
                inputs = clamped + _multiply_sparse(shift[1], _multiply_sparse(shift[0], products))


def _pack_shift(shift: LayerShift | None) -> tuple[FloatArray, FloatArray] | None:
    if not shift:
        return None
    return np.array(shift.weights).T.copy(), np.array(shift.projection).T.copy()


@kernel
def _multiply_sparse(weights: FloatArray, rows: FloatArray) -> FloatArray:
    """Return `weights` @ `rows`. Unlike BLAS it skips zeros, and is independent of batch size."""
    out = np.zeros((weights.shape[0], rows.shape[1]))
    for b in range(weights.shape[1]):
        row = rows[b]
        for a in range(weights.shape[0]):
            weight, total = weights[a, b], out[a]
            if weight != 0.0:
                for i in range(len(row)):
                    total[i] += weight * row[i]
    return out
