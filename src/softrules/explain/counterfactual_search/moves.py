"""The values to which a feature may be changed, and the distance of each change."""

from dataclasses import dataclass

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules.explain import feature_distribution as distribution
from softrules.explain.feature_distribution import FeatureRange
from softrules.model import Model
from softrules.model.firing import evaluate_factors
from softrules.model.structure import Variable
from softrules.reporting.value_formatting import is_discrete
from softrules.schema.columns import Column

_MIN_STEPS_PER_SPREAD = 15
_STEPS_PER_SIDE = 100  # on each side of the median, beyond which steps are ten times as long
_MAX_MAGNITUDES = 6
_MAX_DATES = 250


@dataclass(frozen=True)
class CandidateMoves:
    """Move k sets feature `variable_indices[k]` to `values[k]`. Values ascend within a feature.

    The distance of a move is in units of `spreads`. It is 1 from a missing value, from one of
    `special_codes`, or between categories, whose spread is NaN. The extrema of the scores are at
    the moves marked by `is_breakpoint`.
    """

    variable_indices: IntArray
    values: FloatArray
    spreads: FloatArray
    is_breakpoint: BoolArray
    special_codes: dict[int, tuple[float, ...]]

    def compute_distances(self, rows: FloatArray, directions: dict[int, int]) -> FloatArray:
        """Return rows × moves, infinite for a move that changes nothing or breaks `directions`."""
        current = rows[:, self.variable_indices]
        for j, codes in self.special_codes.items():
            current[np.isin(rows[:, j], codes)[:, None] & (self.variable_indices == j)] = np.nan
        changes = self.values - current
        distances = np.nan_to_num(np.minimum(np.abs(changes), 1e100) / self.spreads, nan=1.0)
        signs = np.array([directions.get(j, 0) for j in self.variable_indices.tolist()])
        is_forbidden = (signs != 0) & (np.sign(changes) != signs)
        return np.where(is_forbidden | (self.values == current), np.inf, distances)

    def find_nearest_moves(self, rows: FloatArray, moves: IntArray) -> IntArray:
        """Return the shortest move in the feature and direction of each of `moves` (rows × any)."""
        nearest = moves.copy()
        for j in np.unique(self.variable_indices[moves[~np.isnan(self.spreads[moves])]]).tolist():
            values = rows[:, j]
            is_ordinary = ~np.isnan(values) & ~np.isin(values, self.special_codes.get(j, ()))
            i, k = np.nonzero((self.variable_indices[moves] == j) & is_ordinary[:, None])
            indices, current = np.flatnonzero(self.variable_indices == j), values[i]
            above = self.values[indices].searchsorted(current, "right")
            below = self.values[indices].searchsorted(current, "left") - 1
            nearest[i, k] = indices[0] + np.where(self.values[moves[i, k]] > current, above, below)
        return nearest


def build_candidate_moves(model: Model, feature_indices: list[int]) -> CandidateMoves:
    tables = [np.zeros((4, 0))]
    special_codes: dict[int, tuple[float, ...]] = {}
    for index in feature_indices:
        variable, column = model.rules.variables[index], model.schema.columns[index]
        if variable.kind == "category":
            values, spread = _list_distinct_categories(model, index), np.nan
            is_breakpoint = np.ones(len(values), bool)
        else:
            extent = distribution.estimate_feature_range(model, index)
            values, spread = _list_round_values(variable, column, extent), extent.spread
            breakpoints = (extent.low, *extent.knots, extent.high)
            is_breakpoint = np.zeros(len(values), bool)
            is_breakpoint[[np.abs(values - x).argmin() for x in breakpoints if len(values)]] = True
            special_codes |= {index: extent.special_codes} if extent.special_codes else {}
        tables.append(np.array(np.broadcast_arrays(index, values, spread, is_breakpoint), float))
    indices, values, spreads, flags = np.hstack(tables)
    return CandidateMoves(indices.astype(np.intp), values, spreads, flags > 0, special_codes)


def _list_distinct_categories(model: Model, index: int) -> FloatArray:
    """Return one code per group of equally scored categories: the most frequent, if recorded."""
    values, weights = distribution.estimate_distribution(model, index, None)
    frequencies = dict(zip(values.tolist(), weights.tolist(), strict=True))
    visible_codes = distribution.get_visible_categories(model, index)
    codes = np.array(sorted(visible_codes, key=lambda code: -frequencies.get(code, 0)), float)
    factors = [f._replace(variable=0) for f in distribution.get_feature_factors(model.rules, index)]
    _, first_indices = np.unique(evaluate_factors(factors, codes[None]), axis=1, return_index=True)
    return np.sort(codes[first_indices])


def _list_round_values(variable: Variable, column: Column, extent: FeatureRange) -> FloatArray:
    """Return round values and knots within `extent`, which are integers for an integer column."""
    if is_discrete(variable):
        values = np.array(variable.peaks)
    else:
        knots = np.array([float(f"{x:.15g}") for x in extent.knots if not variable.widths])
        # Format 1 does not record whether a column has decimals, so test its knots too.
        samples = [column.low, column.high, *(knots if column.unit is None else ())]
        is_integral = not column.fractional and not np.any(np.mod(samples, 1))
        if is_integral:
            knots = np.concatenate([np.floor(knots), np.ceil(knots)])
        is_date = variable.kind == "date"
        grid = _list_dates(extent) if is_date else _list_multiples(extent, is_integral)
        values = np.union1d(knots, grid)
    values = values[(values >= extent.low) & (values <= extent.high)]
    return np.setdiff1d(values, [*extent.special_codes, *column.missing_numbers])


def _list_multiples(extent: FeatureRange, is_integral: bool) -> FloatArray:
    """Return multiples of increasing powers of ten around the median, until they span `extent`."""
    power = int(np.floor(np.log10(extent.spread / _MIN_STEPS_PER_SPREAD)))
    power = max(power, 0) if is_integral else power
    values, offsets = [], range(-_STEPS_PER_SIDE, _STEPS_PER_SIDE + 1)
    for exponent in range(power, power + _MAX_MAGNITUDES):
        center = round(extent.median / 10.0**exponent)
        values += [float(f"{center + offset}e{exponent}") for offset in offsets]
        if values[-len(offsets)] <= extent.low and values[-1] >= extent.high:
            break
    return np.array(values)


def _list_dates(extent: FeatureRange) -> FloatArray:
    """Return every day or, beyond `_MAX_DATES`, the first day of every month or year."""
    limits = np.array([np.floor(extent.low), np.ceil(extent.high)]).astype("datetime64[D]")
    for unit in "DMY":
        first, last = limits.astype(f"datetime64[{unit}]")
        if (last - first).astype(int) <= _MAX_DATES:
            break
    return np.arange(first, last + 1).astype("datetime64[D]").astype(float)
