"""Discretisation of each column into one small integer per row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import BoolArray, Float32Array, FloatArray, IntArray
from softrules.learners.search import knots
from softrules.learners.search.objective import Objective
from softrules.learners.search.settings import SearchSettings
from softrules.learners.search.special_codes import MAX_CODES, find_codes, list_padding_knots
from softrules.model.category_order import rank_categories
from softrules.schema.columns import Column, Schema

MAX_SLOTS = 43
_MAX_ORDERED = 11  # More categories, such as the months, are not taken to follow a trend.
MIN_BIN_ROWS = 5  # for missing values or a category to get a coefficient
_MAX_CUT_SCORES = 4  # the number of scores that are tested for a sharp threshold


class ColumnLayout:
    """What decoding needs beyond `BinnedData`, by column index."""

    def __init__(self, schema: Schema) -> None:
        self.slots: dict[int, IntArray] = {}  # of each category, then of a missing value
        self.codes: dict[int, list[float]] = {}  # a number's special codes
        self.fitted: dict[int, IntArray] = {}  # the categories that have a slot
        self._columns = schema.columns
        self._orders: dict[int, IntArray] = {}

    def find_order(self, j: int) -> IntArray:
        """Return the fitted categories of column `j` that have a natural order, in that order."""
        if j not in self._orders:
            order = self.fitted[j]
            if len(order) > _MAX_ORDERED:
                order = order[:0]
            elif len(order) > 2:
                ranks = np.array(rank_categories(self._columns[j]), float)[order]
                order = order[np.argsort(ranks)][: np.isfinite(ranks).sum()]
            self._orders[j] = order
        return self._orders[j]


class BinnedData(NamedTuple):
    """Binned rows. A number's bin is its nearest knot, and a category's bin is its slot.

    The missing bin, at index `n_bins[j]`, holds missing numbers and categories too rare to fit.
    A column with user terms is represented by its position among those terms.
    """

    values: FloatArray  # columns × rows
    column_bins: NDArray[np.uint8]  # columns × rows
    single_column_bins: NDArray[np.uint8]  # columns × rows × 1
    row_bins: NDArray[np.uint8]  # rows × columns
    n_bins: IntArray
    bin_weights: FloatArray
    knots: FloatArray  # for a categorical column, the number of categories in each slot
    grid: IntArray  # the indices of the knots at which a number's terms peak
    knot_flags: NDArray[np.uint8]  # 0, SPIKE or SENTINEL
    n_categories: IntArray  # 0 for a number
    has_levels: BoolArray  # whether each of a few categories or integers has a coefficient
    has_missing: BoolArray  # whether a number is missing in enough rows to fit
    is_crisp: BoolArray  # whether rules list a number's few values or its user terms
    directions: IntArray
    is_code: BoolArray  # columns × knots
    has_codes: BoolArray
    representatives: IntArray  # each column's own index or, once the search finds it, its twin's


def bin_rows(
    schema: Schema, objective: Objective, settings: SearchSettings
) -> tuple[BinnedData, ColumnLayout]:
    """Bin the rows of `objective`, and assign categories to slots."""
    max_levels = settings.get_hyperparameters(objective.loss).max_levels
    values, weights = objective.batch.X.T, objective.weights
    values = values.copy() if settings.user_variables else values
    n_columns, n_rows = values.shape
    residuals = _standardize_residuals(objective)
    n_quantiles = 20 if n_rows < 1500 else 32 if n_rows < 10_000 else 128
    context = knots.KnotContext(weights, residuals[:_MAX_CUT_SCORES], n_quantiles)

    max_knots = n_quantiles + knots.MAX_EXTRA_KNOTS + 3 * MAX_CODES
    knot_values, bin_weights = np.zeros((2, n_columns, max_knots))
    flags, bins = np.zeros(knot_values.shape, np.uint8), np.empty(values.shape, np.uint8)
    n_bins, n_categories = np.zeros((2, n_columns), np.int64)
    has_levels, is_crisp = np.zeros((2, n_columns), bool)
    grid = np.zeros((n_columns, settings.n_terms), np.int64)
    layout, is_code = ColumnLayout(schema), np.zeros(flags.shape, bool)
    for j, (column, x) in enumerate(zip(schema.columns, values, strict=True)):
        if column.kind == "category":
            indices = np.where(x >= 0, x, len(column.categories)).astype(np.intp)
            slots, size = _assign_slots(indices, column, weights, residuals, settings)
            layout.slots[j], layout.fitted[j] = slots, np.flatnonzero(slots[:-1] < size)
            knot_values[j, : size + 1] = np.bincount(slots, minlength=size + 1)
            bins[j] = slots.astype(np.uint8)[indices]
            n_categories[j] = max(knot_values[j, :size].sum(), 1)
            has_levels[j] = 1 < n_categories[j] <= max_levels
        elif variable := settings.user_variables.get(j):
            edges = np.column_stack([variable.peaks, variable.ends or variable.peaks]).ravel()
            x[:] = np.interp(x, edges, np.arange(len(edges)) // 2)
            size, is_crisp[j] = len(variable.peaks), True
            knot_values[j, :size], bins[j] = np.arange(size), np.fmin(np.rint(x), size)
            grid[j] = np.linspace(0, size - 1, settings.n_terms).round()
        else:
            outputs = knot_values[j], flags[j], grid[j], bins[j], bin_weights[j]
            codes = find_codes(
                x, weights, settings.special_codes.get(j, ()), (column.low, column.high)
            )
            regular = np.where(np.isin(x, codes), np.nan, x) if codes else x
            size = knots.compute_column_knots(regular, regular.argsort(), context, outputs)
            if size > 1 and (flags[j, 0] or flags[j, size - 1] or size <= knots.MAX_CRISP_VALUES):
                _round_extremes(knot_values[j, :size], column)
            if size == 2 or (size <= knots.MAX_CRISP_VALUES and not (knot_values[j] % 1).any()):
                is_crisp[j], grid[j, 0], grid[j, -1], flags[j] = True, 0, size - 1, 0
                has_levels[j] = size > 2 and not settings.directions[j] and not codes
            if codes:
                layout.codes[j], size = codes, _insert_codes(x, codes, weights, size, outputs)
                is_code[j, :size] = np.isin(knot_values[j, :size], codes)
        if n_categories[j] or j in settings.user_variables:
            bin_weights[j] = np.bincount(bins[j], weights, bin_weights.shape[1])
        n_bins[j] = size
    has_missing = bin_weights[np.arange(n_columns), n_bins] >= min(MIN_BIN_ROWS, n_rows / 20)
    has_missing &= settings.missing_indicator
    fields: list[Any] = [values, bins, bins[..., None], np.ascontiguousarray(bins.T)]
    fields += [n_bins, bin_weights, knot_values, grid, flags, n_categories]
    fields += [has_levels, has_missing & (n_categories == 0), is_crisp, settings.directions]
    fields += [is_code, is_code.any(axis=1), np.arange(n_columns)]
    return BinnedData(*fields), layout


def _round_extremes(knot_values: FloatArray, column: Column) -> None:
    """Round an outer knot inward unless it is the bound that five individuals share in `column`."""
    for end, neighbor, bound in ((0, 1, column.low), (-1, -2, column.high)):
        if knot_values[end] != bound:
            gap = knot_values[neighbor] - knot_values[end]
            span = sorted([knot_values[end], knot_values[end] + gap / 10])
            knot_values[end] = knots.round_between(*span)


def _insert_codes(
    x: FloatArray, codes: list[float], weights: Float32Array, size: int, outputs: Any
) -> int:
    """Add `codes` as sentinels to the `size` knots in `outputs`, and return the new count."""
    knot_values, flags, grid, bins, bin_weights = outputs
    old = knot_values[:size].copy()
    inner_codes = [code for code in codes if old[0] < code < old[-1]]
    new = np.unique([*old, *codes, *list_padding_knots(x, inner_codes)])
    indices, old_flags = np.searchsorted(new, old), flags[:size].copy()
    knot_values[: len(new)], flags[:], grid[:] = new, 0, indices[grid]
    flags[indices], flags[np.searchsorted(new, codes)] = old_flags, knots.SENTINEL
    bins[:] = np.where(np.isnan(x), len(new), np.searchsorted(new[1:] / 2 + new[:-1] / 2, x))
    bin_weights[:] = np.bincount(bins, weights, len(bin_weights))
    return len(new)


def _standardize_residuals(objective: Objective) -> Float32Array:
    """Return the null model's residuals (scores × rows), with variance 1 per unit of weight."""
    weights = objective.weights
    ones = np.ones((1, len(weights)), np.float32)
    gradient = objective.evaluate_model(objective.fit_intercept(), ones).gradient
    variances = (gradient**2 / weights).sum(axis=1, keepdims=True) / weights.sum()
    return -gradient / np.sqrt(variances + np.float32(1e-20))


def _assign_slots(
    codes: IntArray,
    column: Column,
    weights: Float32Array,
    residuals: Float32Array,
    settings: SearchSettings,
) -> tuple[IntArray, int]:
    """Return each category's slot, and the slot count. Above `MAX_SLOTS`, group them by effect."""
    n_codes = len(column.categories) + 1
    counts, keys = np.bincount(codes, weights, n_codes), np.arange(n_codes)
    has_slot = counts >= min(MIN_BIN_ROWS, counts.sum() / 20, counts.sum() / n_codes / 3)
    has_slot |= counts > (MIN_BIN_ROWS - 0.01) * weights.min()  # Weights may be scaled down.
    has_slot &= counts > 0
    has_slot[-1] &= settings.missing_indicator
    has_slot[list(column.private)] = False
    if has_slot.sum() > MAX_SLOTS:
        sums = np.array([np.bincount(codes, row, n_codes) for row in residuals])
        # Grouping by the target makes any column look predictive, so first require that the
        # categories differ significantly, jointly or in one of them.
        chi2 = sums[:, has_slot] ** 2 / counts[has_slot]
        joint_z = (chi2.sum() - chi2.size) / (2 * chi2.size) ** 0.5
        has_slot &= joint_z > 3 or chi2.max() > 4 * np.log(chi2.size) + 10
        effects = sums / (counts + 3)
        n_levels = max(MAX_SLOTS // len(effects), 1)
        magnitudes = effects.max(axis=0) - effects.max(axis=0).min()
        keys = effects.argmax(axis=0) * n_levels
        keys += (magnitudes / (magnitudes.max() + 1e-12) * (n_levels - 1e-9)).astype(np.intp)
        largest = np.argsort(-np.bincount(keys, counts * has_slot), kind="stable")[:MAX_SLOTS]
        has_slot &= np.isin(keys, largest)
    is_used = np.bincount(keys[has_slot], minlength=keys.max() + 1) > 0
    n_slots = int(is_used.sum())
    return np.where(has_slot, is_used.cumsum()[keys] - 1, n_slots), n_slots
