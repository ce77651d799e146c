"""Each feature's terms, and their mean memberships, which missing values take."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import make_slices
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset
from softrules.learners.deep_tsk.products import BLOCK_ROWS
from softrules.model.firing import compute_firings, evaluate_gaussians, pack_antecedents
from softrules.model.naming import build_term_names
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Variable
from softrules.schema.bounds import round_outward
from softrules.schema.columns import Column, Schema

_BROAD_WIDTHS = (0.05, 1.0)
_NARROW_WIDTHS = (0.75, 1.0)  # A term has a membership of 0.41 to 0.61 at the next peak.
_MAX_NARROW_WIDTH = 0.35  # as a fraction of the range
_CORE_FRACTION = 0.8  # The core is the narrowest range with this fraction of the distinct values.
# In core widths beyond the core. A long tail would leave most rows to one narrow term.
_BROAD_OUTLIER_DISTANCE, _NARROW_OUTLIER_DISTANCE = 10, 1.5
_MIN_TRIMMED_VALUES = 20  # With fewer distinct values, such as 12, 24 and 60, none is a tail.
_FLOAT_LIMIT = 1e300  # Differences and quotients within it stay finite.


def draw_widths(term_count: int, is_narrow: bool, rng: np.random.Generator) -> FloatArray:
    """Return a random width per term, in the unit that `build_variable` expects."""
    return rng.uniform(*(_NARROW_WIDTHS if is_narrow else _BROAD_WIDTHS), term_count)


def build_variable(
    column: Column, values: FloatArray, widths: FloatArray, is_narrow: bool
) -> Variable:
    """Return crisp terms for a category, or evenly spaced Gaussians.

    `widths` are fractions of the range or, if `is_narrow`, of the distance between the peaks.
    Narrow terms are no more numerous than the distinct `values`, so that each describes some.
    """
    if column.kind == "category":
        return Variable(column.name, column.kind, column.categories)
    distinct = np.unique(values[np.abs(values) <= _FLOAT_LIMIT])
    is_trimmed = is_narrow and len(distinct) >= _MIN_TRIMMED_VALUES
    distance = _NARROW_OUTLIER_DISTANCE if is_trimmed else _BROAD_OUTLIER_DISTANCE
    low, high = _compute_clip_bounds(column, distinct, distance)
    if high - low < 1 / _FLOAT_LIMIT:
        return Variable(column.name, column.kind, build_term_names(1), (low,))
    if is_narrow:
        widths = widths[: max(2, len(distinct))]
        widths = widths * min(1 / (len(widths) - 1), _MAX_NARROW_WIDTH)
    # A tiny range may hold fewer distinct floats than there are widths.
    peaks = tuple(sorted(set(np.linspace(low, high, len(widths)).tolist())))
    terms = build_term_names(len(peaks), column.kind)
    widths = widths[: len(peaks)] * (high - low)
    return Variable(column.name, column.kind, terms, peaks, tuple(widths.tolist()))


def _compute_clip_bounds(
    column: Column, distinct: FloatArray, distance: float
) -> tuple[float, float]:
    """Return the range of `column` without outliers, which would put all other rows in one term."""
    low, high = np.clip([column.low, column.high], -_FLOAT_LIMIT, _FLOAT_LIMIT)
    if len(distinct) >= 2:
        core_size = max(2, int(_CORE_FRACTION * len(distinct)))
        widths = distinct[core_size - 1 :] - distinct[: len(distinct) - core_size + 1]
        core_start, core_width = distinct[widths.argmin()], widths.min()
        lower_fence = core_start - distance * core_width
        upper_fence = core_start + (distance + 1) * core_width
        if low < lower_fence or high > upper_fence:
            # A margin keeps the outliers distinct from the inliers, and rounding conceals those.
            inliers = distinct[(distinct >= lower_fence) & (distinct <= upper_fence)]
            margin = core_width / 4
            bounds = round_outward(float(inliers[0] - margin), float(inliers[-1] + margin))
            low = bounds[0] if low < lower_fence else low
            high = bounds[1] if high > upper_fence else high
    return float(low), float(high)


def compute_mean_memberships(variables: Sequence[Variable], dataset: Dataset) -> list[FloatArray]:
    """Return, for each of `variables`, each term's mean membership over the non-missing rows.

    A private category gets 0, so that no rule names it.
    """
    weights, *sums = dataset.sum_batches(partial(_sum_memberships, variables), "Measuring terms")
    for column, totals in zip(dataset.schema.columns, sums, strict=True):
        totals[list(column.private)] = 0
    return [total / (weight or 1.0) for total, weight in zip(sums, weights, strict=True)]


def _sum_memberships(variables: Sequence[Variable], batch: Batch) -> PartialSums:
    present_weights, sums = [], []
    for variable, column in zip(variables, batch.X.T, strict=True):
        is_present = column >= 0 if variable.kind == "category" else ~np.isnan(column)
        values, weights = column[is_present], batch.weight[is_present]
        present_weights.append(weights.sum())
        if variable.kind == "category":
            sums.append(np.bincount(values.astype(np.intp), weights, len(variable.terms)))
        elif variable.widths:
            shapes = np.array([variable.peaks, variable.widths])
            clipped = values.clip(variable.peaks[0], variable.peaks[-1])
            sums.append(evaluate_gaussians(clipped, *shapes) @ weights)
        else:
            conditions = [[Condition(0, (term,))] for term in range(len(variable.terms))]
            packed = pack_antecedents([variable], conditions)
            sums.append(compute_firings(packed, values[None]) @ weights)
    return np.array(present_weights), *sums


def fit_missing_memberships(rules: RuleBase, schema: Schema, sample: Batch) -> RuleBase:
    """Give a missing number each condition's mean membership over `sample`, in its own layer.

    The terms' means are too imprecise, because large points that cancel amplify the error.
    Columns with missing values in training are skipped, since the points were fitted to those.
    """

    def is_imputed(condition: Condition) -> bool:
        j = condition.variable
        is_fixed = condition.missing in (0, 1) or schema.columns[j].has_missing
        return bool(rules.variables[j].widths) and not is_fixed

    conditions = [
        list(dict.fromkeys(c for rule in layer.rules for c in rule.conditions if is_imputed(c)))
        for layer in rules.layers
    ]
    packed = [pack_antecedents(rules.variables, [[c] for c in group]) for group in conditions]
    means = [np.zeros(len(group)) for group in conditions]
    weights = sample.weight / sample.weight.sum()
    for block in make_slices(len(weights), BLOCK_ROWS):
        for depth, (inputs, _) in enumerate(rules.engine.iter_layers(sample.X[block])):
            means[depth] += compute_firings(packed[depth], inputs) @ weights[block]
    return replace(rules, layers=tuple(map(_set_missing, rules.layers, conditions, means)))


def _set_missing(layer: Layer, conditions: list[Condition], means: FloatArray) -> Layer:
    # Exactly 0 or 1 would be read as an explicit condition on missing values.
    memberships = means.clip(1e-12, 1 - 1e-12).tolist()
    new = {old: replace(old, missing=memberships[k]) for k, old in enumerate(conditions)}
    rules = (replace(r, conditions=tuple(new.get(c, c) for c in r.conditions)) for r in layer.rules)
    return replace(layer, rules=tuple(rules))
