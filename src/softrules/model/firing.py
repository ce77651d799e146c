"""The values of a stage's factors and products: the stage as arrays, and its kernel."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules.model.plan import Factor, GaussianFactor, LookupFactor, PiecewiseFactor, build_factor
from softrules.model.structure import Condition, Variable

_LOOKUP, _PIECEWISE, _GAUSSIAN = range(3)
_FACTOR_KINDS = {LookupFactor: _LOOKUP, PiecewiseFactor: _PIECEWISE, GaussianFactor: _GAUSSIAN}
_TILE_ROWS = 256  # few enough for their factor values to stay in the CPU cache
_LN_2 = math.log(2)
_MIN_EXPONENT = -1023 * _LN_2  # Its exponential is flushed to 0.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(n) for n in range(13, -1, -1))  # of Taylor's series


class PackedProducts(NamedTuple):
    """Products of factors, as arrays. Each distinct factor and Gaussian term is listed once.

    The `parameters` of a lookup are its values by code + 1, with the last for every higher code.
    Those of a piecewise factor are its leftmost value, then (start, width, rise) per ramp. Those
    of a Gaussian factor are indices into `gaussians`.
    """

    factor_kinds: IntArray
    factor_columns: IntArray
    missing_values: FloatArray
    parameter_offsets: IntArray
    parameters: FloatArray
    gaussian_columns: IntArray
    gaussians: FloatArray  # peak, width
    product_offsets: IntArray
    product_factors: IntArray


def pack_antecedents(
    variables: Sequence[Variable], rules: Sequence[Sequence[Condition]]
) -> PackedProducts:
    """Pack the conditions of `rules` as one product per rule."""
    indices = {c: i for i, c in enumerate(dict.fromkeys(c for rule in rules for c in rule))}
    factors = [build_factor(variables[c.variable], c) for c in indices]
    return pack_products(factors, [[indices[c] for c in rule] for rule in rules])


def pack_products(factors: Sequence[Factor], products: Sequence[Sequence[int]]) -> PackedProducts:
    """Pack `products`, each of which lists indices into `factors`."""
    gaussians: dict[tuple[int, float, float], int] = {}
    parameters = [_pack_parameters(factor, gaussians) for factor in factors]
    return PackedProducts(
        np.array([_FACTOR_KINDS[type(factor)] for factor in factors], np.int64),
        np.array([factor.variable for factor in factors], np.int64),
        np.array([factor.missing for factor in factors], float),
        np.array([0, *accumulate(map(len, parameters))], np.int64),
        np.array([*chain(*parameters)], float),
        np.array([gaussian[0] for gaussian in gaussians], np.int64),
        np.array([gaussian[1:] for gaussian in gaussians], float).reshape(-1, 2),
        np.array([0, *accumulate(map(len, products))], np.int64),
        np.array([*chain(*products)], np.int64),
    )


def _pack_parameters(factor: Factor, gaussians: dict[tuple[int, float, float], int]) -> list[float]:
    if isinstance(factor, LookupFactor):
        values = [factor.other] * (max(factor.categories, default=0) + 3)
        for code, value in zip(factor.categories, factor.values, strict=True):
            values[code + 1] = value
        return values
    if isinstance(factor, GaussianFactor):
        shapes = zip(factor.peaks, factor.widths, strict=True)
        return [gaussians.setdefault((factor.variable, *shape), len(gaussians)) for shape in shapes]
    parameters = [factor.values[0]]
    for (start, y0), (end, y1) in pairwise(zip(factor.knots, factor.values, strict=True)):
        if y1 != y0:
            parameters += [start, end - start, y1 - y0]
    return parameters


def compute_firings(
    packed: PackedProducts, columns: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    """Return the firings (products × rows) for `columns` (variables × rows)."""
    if out is None:
        out = np.empty((len(packed.product_offsets) - 1, columns.shape[1]))
    _compute_products(*packed, np.ascontiguousarray(columns), out)
    return out


def evaluate_factors(factors: Sequence[Factor], columns: FloatArray) -> FloatArray:
    """Return the values (factors × rows) for `columns` (variables × rows)."""
    return compute_firings(pack_products(factors, [[k] for k in range(len(factors))]), columns)


@kernel
def evaluate_gaussians(x: FloatArray, peaks: FloatArray, widths: FloatArray) -> FloatArray:
    """Return the memberships (terms × values) of the values `x`."""
    memberships, powers = np.empty((len(peaks), len(x))), np.empty(len(x))
    for k in range(len(peaks)):
        _evaluate_gaussian(x, peaks[k], widths[k], memberships[k], powers, powers.view(np.int64))
    return memberships


@subroutine
def _evaluate_gaussian(
    x: FloatArray, peak: float, width: float, values: FloatArray, powers: FloatArray, bits: IntArray
) -> None:
    """Set `values` to the memberships of `x`, by an exponential that uses vector instructions.

    `bits` is a view of the buffer `powers`. exp(t) = 2^k exp(r), where |r| is at most ln(2) / 2.
    """
    for i in range(len(x)):
        distance = (x[i] - peak) / width
        exponent = -0.5 * distance * distance
        exponent = exponent if exponent > _MIN_EXPONENT else _MIN_EXPONENT
        k = np.floor(exponent * (1 / _LN_2) + 0.5)
        r, total = exponent - k * _LN_2, 0.0
        for coefficient in _EXP_COEFFICIENTS:
            total = total * r + coefficient
        values[i], powers[i] = total, k + (2.0**52 + 1023)  # The low bits hold k's biased value.
    for i in range(len(x)):
        bits[i] <<= 52
    for i in range(len(x)):
        values[i] *= powers[i]


@subroutine
def _join_memberships(
    memberships: FloatArray, terms: FloatArray, x: FloatArray, missing: float, values: FloatArray
) -> None:
    """Set `values` to the OR of the rows `terms` of `memberships`, whose last row is 0."""
    for start in range(0, max(len(terms), 1), 4):
        count = len(terms) - start
        a = memberships[int(terms[start]) if count > 0 else -1]
        b = memberships[int(terms[start + 1]) if count > 1 else -1]
        c = memberships[int(terms[start + 2]) if count > 2 else -1]
        d = memberships[int(terms[start + 3]) if count > 3 else -1]
        for i in range(len(x)):
            value = values[i] + (1.0 - values[i]) * a[i] if start else a[i]
            value += (1.0 - value) * b[i]
            value += (1.0 - value) * c[i]
            value += (1.0 - value) * d[i]
            values[i] = missing if np.isnan(x[i]) else value


@subroutine
def _evaluate_ramps(
    parameters: FloatArray, x: FloatArray, missing: float, values: FloatArray
) -> None:
    for i in range(len(x)):
        values[i] = parameters[0]
    for ramp in range(1, len(parameters), 3):
        start, width, rise = parameters[ramp], parameters[ramp + 1], parameters[ramp + 2]
        for i in range(len(x)):
            values[i] += rise * min(max((x[i] - start) / width, 0.0), 1.0)
    for i in range(len(x)):
        values[i] = missing if np.isnan(x[i]) else values[i]


@subroutine
def is_constant(x: FloatArray) -> bool:
    difference_count = int(x[0] != x[-1])
    for i in range(0 if difference_count else len(x)):
        difference_count += x[i] != x[0]
    return difference_count == 0


@subroutine
def _evaluate_lookup(
    parameters: FloatArray, x: FloatArray, missing: float, values: FloatArray, indices: Array
) -> None:
    last, count = len(parameters) - 1.0, 1 if is_constant(x) else len(x)
    for i in range(count):
        index = x[i] + 1 if x[i] >= 0 else 0.0
        indices[i] = np.int32(index if index < last else last)
    for i in range(count):
        values[i] = parameters[np.uint32(indices[i])]
    for i in range(count):
        values[i] = missing if np.isnan(x[i]) else values[i]
    first, remainder = values[0], values[count : len(x)]
    for i in range(len(remainder)):
        remainder[i] = first


@subroutine
def _multiply_factors(
    factor_values: FloatArray,
    offsets: IntArray,
    indices: IntArray,
    start: int,
    end: int,
    out: FloatArray,
) -> None:
    """Set `out[:, start:end]` to the products. The last row of `factor_values` is 1."""
    for rule in range(len(offsets) - 1):
        # Most rules have at most three conditions, which one sweep multiplies.
        factors, firing = indices[offsets[rule] : offsets[rule + 1]], out[rule, start:end]
        first = factor_values[factors[0] if len(factors) > 0 else -1]
        second = factor_values[factors[1] if len(factors) > 1 else -1]
        third = factor_values[factors[2] if len(factors) > 2 else -1]
        for i in range(len(firing)):
            firing[i] = first[i] * second[i] * third[i]
        for k in range(3, len(factors)):
            values = factor_values[factors[k]]
            for i in range(len(firing)):
                firing[i] *= values[i]


@kernel
def _compute_products(
    kinds: IntArray,
    factor_columns: IntArray,
    missing: FloatArray,
    parameter_offsets: IntArray,
    all_parameters: FloatArray,
    gaussian_columns: IntArray,
    gaussians: FloatArray,
    product_offsets: IntArray,
    product_factors: IntArray,
    columns: FloatArray,
    out: FloatArray,
) -> None:
    tile_rows = min(_TILE_ROWS, columns.shape[1])
    values = np.empty((len(kinds) + 1, tile_rows))
    memberships = np.empty((len(gaussians) + 1, tile_rows))
    powers, indices = np.empty(tile_rows), np.empty(tile_rows, np.int32)
    bits = powers.view(np.int64)
    for i in range(tile_rows):
        values[-1, i], memberships[-1, i] = 1.0, 0.0
    for start in range(0, columns.shape[1], _TILE_ROWS):
        end = min(start + _TILE_ROWS, columns.shape[1])
        for g in range(len(gaussians)):
            x = columns[gaussian_columns[g], start:end]
            _evaluate_gaussian(x, gaussians[g, 0], gaussians[g, 1], memberships[g], powers, bits)
        for c in range(len(kinds)):
            x = columns[factor_columns[c], start:end]
            parameters = all_parameters[parameter_offsets[c] : parameter_offsets[c + 1]]
            if kinds[c] == _LOOKUP:
                _evaluate_lookup(parameters, x, missing[c], values[c], indices)
            elif kinds[c] == _PIECEWISE:
                _evaluate_ramps(parameters, x, missing[c], values[c])
            else:
                _join_memberships(memberships, parameters, x, missing[c], values[c])
        _multiply_factors(values, product_offsets, product_factors, start, end, out)
