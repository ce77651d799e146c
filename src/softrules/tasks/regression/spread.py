"""An additive model of the size of a regressor's errors, by which prediction intervals are scaled.

It is a quantile regression of the logarithm of the absolute held-out error. A model of the mean
error would miss the coverage of a segment whose errors have another shape, such as many zeros.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, expit, rel_entr

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules.metrics.estimates import SpreadTerm
from softrules.schema.columns import Column

_QUANTILE = 0.9  # the default coverage
_MAX_COLUMNS = 3
_MAX_CATEGORIES = 12
_MIN_BIN_ROWS = 15  # that a knot or a category rests on
_KNOT_LEVELS = np.array([0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1])
_MAX_FALSE_SELECTION_RATE = 0.05  # over all columns
_MIN_COVERAGE_GAP = 0.03  # A column is selected only if one of its bins misses by this much.
# On the step between adjacent knots, or on a category's value. A selected column has passed a test.
_SCORE_RIDGE, _COLUMN_RIDGE = 1.0, 0.3
_MAX_NEWTON_STEPS = 30
_MAX_VALUE = 20


class _Predictor(NamedTuple):
    """A `column`, or the score if that is None, with the bin of each of its `values`.

    A number has a bin per knot, and a category one per code in `knots`. The last two bins hold the
    other categories and the missing values.
    """

    column: Column | None
    values: FloatArray
    knots: FloatArray
    bins: IntArray

    @property
    def is_category(self) -> bool:
        return self.column is not None and self.column.kind == "category"

    def build_table(self, weights: FloatArray) -> FloatArray:
        """Return the value of each basis function (bases × bins) at each knot and if missing."""
        size = len(self.knots)
        table = np.eye(size, size + 2)
        if not self.is_category:  # A ramp between each two knots, centred on the average row.
            table = np.triu(np.ones((size - 1, size + 2)), 1)
            totals = np.bincount(self.bins, weights, size + 2)[:size]
            table -= (table[:, :size] @ totals / totals.sum())[:, None]
            table[:, size:] = 0
        if np.count_nonzero(self.bins == size + 1) >= _MIN_BIN_ROWS:
            table = np.vstack([table, np.arange(size + 2) == size + 1])
        return table

    def expand_table(self, table: FloatArray) -> FloatArray:
        """Return the value of each basis function of `table` for each row."""
        if self.is_category:
            return table[:, self.bins]
        indices = np.arange(len(self.knots) + 2)
        positions = np.interp(self.values, self.knots, indices[:-2])
        positions[np.isnan(self.values)] = indices[-1]
        return table @ (1 - np.abs(positions - indices[:, None])).clip(0)

    def build_term(self, bin_values: FloatArray) -> SpreadTerm:
        *values, _, missing = (bin_values.clip(-_MAX_VALUE, _MAX_VALUE).round(2) + 0.0).tolist()
        if self.column is None or not self.is_category:
            name = None if self.column is None else self.column.name
            return SpreadTerm(tuple(values), name, tuple(self.knots.tolist()), missing=missing)
        categories = tuple(self.column.categories[int(code)] for code in self.knots)
        return SpreadTerm(tuple(values), self.column.name, (), categories, missing)


def fit_spread(
    log_errors: FloatArray,
    weights: FloatArray,
    scores: FloatArray,
    X: FloatArray | None,
    columns: Sequence[Column],
) -> tuple[tuple[SpreadTerm, ...], FloatArray]:
    """Return terms on `scores` and on the `columns` of `X` whose sum follows `log_errors`.

    Also return how much each row's own error raised its sum, to first order.
    """
    weights = weights / weights.max()
    weights *= weights.sum() / (weights @ weights)  # They sum to the effective sample size.
    if weights.sum() < 4 * _MIN_BIN_ROWS:
        return (), np.zeros(len(weights))
    selected = list(filter(None, [_bin_values(None, scores)]))
    pairs = () if X is None else zip(columns, np.ascontiguousarray(X.T), strict=True)
    candidates = list(filter(None, (_bin_values(column, x) for column, x in pairs)))
    max_p_value = _MAX_FALSE_SELECTION_RATE / max(len(candidates), 1)
    tables: list[FloatArray] = []
    design, coefficients = np.ones((1, len(weights))), np.quantile(log_errors, [_QUANTILE])
    ridge = np.array([1e-6])
    for column_count in range(_MAX_COLUMNS + 1):
        for predictor in selected[len(tables) :]:
            tables.append(table := predictor.build_table(weights))
            design = np.vstack([design, predictor.expand_table(table)])
            ridge = np.append(
                ridge, [_COLUMN_RIDGE if predictor.column else _SCORE_RIDGE] * len(table)
            )
        start = np.append(coefficients, np.zeros(len(design) - len(coefficients)))
        coefficients, misses, influences = _fit_quantile(design, log_errors, weights, ridge, start)
        if not candidates or column_count == _MAX_COLUMNS:
            break
        tests = [_test_coverage(x.bins, misses, weights) for x in candidates]
        if min(tests)[0] > max_p_value:
            break
        selected.append(candidates.pop(tests.index(min(tests))))
    parts = np.split(coefficients[1:], np.cumsum(list(map(len, tables)), dtype=int))
    values = (part @ table for part, table in zip(parts, tables, strict=False))
    return tuple(map(_Predictor.build_term, selected, values)), influences


def evaluate_spread(
    terms: Sequence[SpreadTerm], scores: FloatArray, X: FloatArray | None, columns: Sequence[Column]
) -> FloatArray:
    """Return the sum of `terms` for each row of `X`, which `columns` encode."""
    totals, indices = np.zeros(len(scores)), {column.name: j for j, column in enumerate(columns)}
    for term in terms:
        x = scores if X is None or term.column is None else X[:, indices[term.column]]
        values = np.interp(x, term.knots, term.values) if term.knots else np.zeros(len(x))
        for category, value in zip(term.categories, term.values, strict=False):
            values[x == columns[indices[str(term.column)]].codes[category]] = value
        totals += np.where(np.isnan(x), term.missing, values)
    return totals


def _bin_values(column: Column | None, x: FloatArray) -> _Predictor | None:
    """Return `x` as a predictor, or None if too few of its rows differ."""
    is_missing = np.isnan(x)
    knots: Array
    if column and column.kind == "category":
        codes = np.where(x >= 0, x, -1).astype(np.intp)
        counts = np.bincount(codes + 1, minlength=len(column.categories) + 1)[1:]
        counts[list(column.rare)] = 0
        knots = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        knots = np.sort(knots[counts[knots] >= _MIN_BIN_ROWS])
        bin_by_code = np.full(len(counts) + 1, len(knots))
        bin_by_code[knots] = np.arange(len(knots))
        bins = bin_by_code[codes]
    elif column and column.low == column.high == 0:  # A model file omits an unused column's range.
        return None
    else:
        knots = _choose_knots(x[~is_missing])
        bins = (x > (knots[:-1] / 2 + knots[1:] / 2)[:, None]).sum(axis=0)
    bins[is_missing] = len(knots) + 1
    is_usable = len(knots) and np.count_nonzero(np.bincount(bins) >= _MIN_BIN_ROWS) > 1
    return _Predictor(column, x, knots, bins) if is_usable else None


def _choose_knots(x: FloatArray) -> FloatArray:
    """Return rounded quantiles of `x`, of which none is near its extremes or near another."""
    if len(x) < 2 * _MIN_BIN_ROWS:
        return np.empty(0)
    min_level = _MIN_BIN_ROWS / len(x)
    is_kept = np.minimum(_KNOT_LEVELS, 1 - _KNOT_LEVELS) >= 2 * min_level
    levels = np.array([min_level / 2, *_KNOT_LEVELS[is_kept], 1 - min_level / 2])
    knots = np.unique(np.sort(x)[(levels * len(x)).astype(np.intp)].clip(-1e100, 1e100))
    if len(knots) == 1:
        return knots
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    digits = -np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:])) - math.log10(2)).astype(int)
    return np.unique(list(map(round, knots.tolist(), digits.tolist()))) + 0.0


def _test_coverage(bins: IntArray, misses: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return the p-value of a G test that all `bins` miss as often, and minus its statistic."""
    totals = np.bincount(bins, weights)
    is_used = totals > 1e-9
    rates, totals = np.bincount(bins, weights * misses)[is_used] / totals[is_used], totals[is_used]
    mean = rates @ totals / totals.sum()
    if not (np.abs(rates - mean)[totals >= _MIN_BIN_ROWS] >= _MIN_COVERAGE_GAP).any():
        return 1.0, 0.0
    divergences = rel_entr(rates, mean) + rel_entr((1 - rates).clip(0), 1 - mean)
    statistic = 2 * float(totals @ divergences)
    return float(chdtrc(max(len(totals) - 1, 1), statistic)), -statistic


def _fit_quantile(
    design: FloatArray, y: FloatArray, weights: FloatArray, ridge: FloatArray, start: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Minimise a smoothed pinball loss by Newton's method. `design` is bases × rows.

    Return the coefficients, each row's degree of lying above the fit, and its influence on it.
    """
    bandwidth = max(float(weights.sum()) ** (-1 / 3), 0.05)

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        residuals = y - coefficients @ design
        softplus = np.log1p(np.exp(-np.minimum(np.abs(residuals) / bandwidth, 40)))
        losses = residuals.clip(0) - (1 - _QUANTILE) * residuals + bandwidth * softplus
        return float(weights @ losses + ridge @ coefficients**2 / 2), residuals

    coefficients, (loss, residuals) = start, compute_loss(start)
    for _ in range(_MAX_NEWTON_STEPS):
        misses = expit(residuals / bandwidth)
        gradients, curvatures = weights * (misses - 1 + _QUANTILE), misses * (1 - misses)
        curvatures = weights * (curvatures / bandwidth + 0.005)  # damped where no row is near
        inverse = np.linalg.inv(design * curvatures @ design.T + np.diag(ridge))
        descent = design @ gradients - ridge * coefficients
        step = inverse @ descent
        if step @ descent < 0.05:
            break
        while (trial := compute_loss(coefficients + step))[0] > loss and np.abs(step).max() > 1e-3:
            step /= 2
        coefficients, (loss, residuals) = coefficients + step, trial
    # The intercept is excluded, as the conformal quantiles take its place.
    leverages = (design * (inverse @ design)).sum(axis=0) - 1 / curvatures.sum()
    return coefficients, misses, leverages * gradients
