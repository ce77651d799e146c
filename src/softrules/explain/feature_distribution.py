"""The distribution of a feature's training values, estimated from what the model saves."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.model import Model
from softrules.model.plan import Factor, GaussianFactor, LookupFactor, PiecewiseFactor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line
from softrules.model.training_summary import ColumnHistogram

# The numbers by which surveys and registries encode "unknown" or "not applicable".
_SPECIAL_CODE_PATTERN = re.compile(r"-?9+[6-9]|-[1789]|-?9{2,}\.9+")
_CODE_PATTERN = re.compile(r"-?(9|9\d*[1-9]|(77|88|99)\d*)|-[1-8]")  # if the model sets it apart
_QUANTILES = (0.1, 0.5, 0.9)
_SAMPLES_PER_BIN = 400


class FeatureRange(NamedTuple):
    """The ordinary values of a number or date, from `low` to `high`, and the `knots` among them.

    `spread` is the width of their central 80%. `special_codes`, such as 999, lie outside the range,
    unless they were declared.
    """

    low: float
    high: float
    median: float
    spread: float
    knots: tuple[float, ...]
    special_codes: tuple[float, ...]


def estimate_feature_range(model: Model, index: int) -> FeatureRange:
    column, histogram = model.schema.columns[index], _get_histogram(model, index)
    knots = {
        value
        for factor in get_feature_factors(model.rules, index)
        if isinstance(factor, PiecewiseFactor | GaussianFactor)
        for value in (factor.knots if isinstance(factor, PiecewiseFactor) else factor.peaks)
    }
    lines = [line for line in model.rules.lines if line.variable == index]
    edges = histogram.edges if histogram else model.rules.variables[index].peaks
    declared, rule_codes = _list_declared_codes(model, index), _find_rule_codes(model, index)
    values = [*knots.difference(rule_codes.values(), *map(_find_padding_knots, lines)), *edges]
    if column.low < column.high:
        values = [column.low, column.high, *(x for x in values if column.low < x < column.high)]
    values = sorted(set(values)) or [column.low]
    line_codes = {code for line in lines for code in line.codes} | set(rule_codes)
    ordinary = [x for x in values if x not in declared] or values
    ordinary = _remove_special_codes(ordinary, line_codes - {0.0})
    low, high = ordinary[0], ordinary[-1]
    first_decile, median, last_decile = low, ordinary[len(ordinary) // 2], high
    if histogram and sum(histogram.counts[:-1]):
        cumulative = np.cumsum(histogram.counts[:-1]) / sum(histogram.counts[:-1])
        quantiles = np.interp(_QUANTILES, [0, *cumulative], np.clip([low, *edges, high], low, high))
        first_decile, median, last_decile = quantiles.tolist()
    ordinary_knots = tuple(sorted(x for x in knots if low <= x <= high))
    # If most rows have one value, the knots give the scale of the other values.
    distances = [abs(x - median) for x in ordinary_knots if x != median] or [high - low]
    spread = last_decile - first_decile or float(np.median(distances)) or 1.0
    special_codes = tuple(sorted({*declared, *(x for x in values if not low <= x <= high)}))
    return FeatureRange(low, high, median, spread, ordinary_knots, special_codes)


def _list_declared_codes(model: Model, index: int) -> list[float]:
    """Return the numbers that the parameter `special_codes` lists for feature `index`."""
    column, by_column = model.schema.columns[index], model.parameters.get("special_codes")
    codes = by_column.get(column.name, by_column.get(index)) if isinstance(by_column, dict) else ()
    codes = codes if isinstance(codes, list | tuple | set) else [codes]
    return [float(x) for x in codes if type(x) in (int, float) and column.low <= x <= column.high]


def _find_rule_codes(model: Model, index: int) -> dict[float, float]:
    """Map each special code at which a condition on feature `index` ends to its padding knot."""
    column, declared = model.schema.columns[index], _list_declared_codes(model, index)
    conditions = (c for rule in model.rules.rules for c in rule.conditions if c.variable == index)
    padding_knots = {}
    for knots in ([x for x, _ in c.corners] for c in conditions if c.corners):
        for code, knot, bound in (*knots[:2], column.low), (*knots[:-3:-1], column.high):
            are_codes = all(
                x in declared or _CODE_PATTERN.fullmatch(f"{x:g}") for x in (code, bound)
            )
            if are_codes and abs(code - knot) <= 1:
                padding_knots[code] = knot
    return padding_knots


def _find_padding_knots(line: Line) -> set[float]:
    """Return the knots that only keep `line` constant up to a code, and may be far from any row."""
    knots, points, padding_knots = line.corners, line.points, set()
    for k in (knots.index(code) for code in line.codes if code in knots):
        for neighbor, outer in ((k - 1, k - 2), (k + 1, k + 2)):
            is_constant = not 0 <= outer < len(knots) or points[neighbor] == points[outer]
            if 0 <= neighbor < len(knots) and is_constant:
                padding_knots.add(knots[neighbor])
    return padding_knots.difference(line.codes)


def _remove_special_codes(values: list[float], line_codes: set[float]) -> list[float]:
    """Drop the outlying sorted `values` that are in `line_codes` or match the pattern of codes.

    An extreme value that does both, such as 9 or 9,001 with its own points, is always dropped.
    """
    matches = {x for x in values if _SPECIAL_CODE_PATTERN.fullmatch(f"{x:.12g}")}
    ordinary = [x for x in values if x not in matches | line_codes]
    if len(ordinary) < 2:
        return values
    low, high = ordinary[0], ordinary[-1]
    separate_codes = {x for x in line_codes if x in matches or _CODE_PATTERN.fullmatch(f"{x:g}")}
    return [
        x
        for x in values
        if (gap := max(low - x, x - high)) <= 0
        or not (gap > high - low or x < 0 <= low or x in separate_codes)
    ]


def get_feature_factors(rules: RuleBase, index: int) -> list[Factor]:
    return [f for stage in rules.engine.plan.stages for f in stage.factors if f.variable == index]


def get_referenced_categories(rules: RuleBase, index: int) -> list[int]:
    """Return the codes of the categories of feature `index` that a line or rule names."""
    lookups = (f for f in get_feature_factors(rules, index) if isinstance(f, LookupFactor))
    pairs = ((f, pair) for f in lookups for pair in zip(f.categories, f.values, strict=True))
    return sorted({code for factor, (code, value) in pairs if value != factor.other})


def get_visible_categories(model: Model, index: int) -> list[int]:
    """Return the category codes that may be displayed: a rare one only if it is referenced."""
    column = model.schema.columns[index]
    hidden = set(column.rare).difference(get_referenced_categories(model.rules, index))
    return [code for code in range(len(column.categories)) if code not in hidden]


def _get_histogram(model: Model, index: int) -> ColumnHistogram | None:
    histograms = model.audit.baseline.columns if model.audit.baseline else ()
    return next((h for h in histograms if h.column == model.schema.columns[index].name), None)


def estimate_distribution(
    model: Model, index: int, encoded_rows: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return values of feature `index` and their weights, from `encoded_rows` or the histogram."""
    if encoded_rows is not None:
        return encoded_rows[:, index], np.full(len(encoded_rows), 1 / len(encoded_rows))
    column, histogram = model.schema.columns[index], _get_histogram(model, index)
    if histogram is None:
        return np.zeros(0), np.zeros(0)
    if column.kind == "category":
        codes = [column.codes.get(name, -1.0) for name in histogram.categories]
        samples = [np.array([code]) for code in (*codes, -1.0)]
    else:
        extent = estimate_feature_range(model, index)
        bins = pairwise([-np.inf, *histogram.edges, column.high])
        samples = [_sample_bin(extent, start, end, not column.fractional) for start, end in bins]
    samples.append(np.array([np.nan]))
    sizes = np.array(list(map(len, samples)))
    weights = np.array(histogram.counts) / sum(histogram.counts) / sizes
    return np.concatenate(samples), np.repeat(weights, sizes)


def _sample_bin(extent: FeatureRange, start: float, end: float, is_integral: bool) -> FloatArray:
    """Return values over the bin (`start`, `end`], whose density falls away from the median."""
    first = max(np.floor(start) + 1 if is_integral else start, extent.low)
    last = min(np.floor(end) if is_integral else end, extent.high)
    if first > last:
        return np.array([code for code in extent.special_codes if start < code <= end] or [end])
    if is_integral and last - first < _SAMPLES_PER_BIN:
        return np.arange(first, last + 1)
    low, high = np.arcsinh((np.array([first, last]) - extent.median) / extent.spread)
    values = np.sinh(np.linspace(low, high, _SAMPLES_PER_BIN)) * extent.spread + extent.median
    return values.clip(first, last).round() if is_integral else values.clip(first, last)
