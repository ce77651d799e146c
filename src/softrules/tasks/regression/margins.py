"""Conformal margins: quantiles of held-out errors, each divided by its row's fitted spread."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules.metrics.calibration import compute_weighted_quantiles
from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.predictions import LabeledPredictions
from softrules.schema.columns import Column
from softrules.tasks.links import Link
from softrules.tasks.regression.spread import evaluate_spread, fit_spread

_COVERAGES = np.array(
    [*np.arange(5, 80, 5) / 100, *np.arange(80, 100) / 100, 0.995, 0.998, 0.999, 0.9995, 0.9999]
)
# Under the log link, errors grow as a power of the prediction: 0.5 for counts, 1 for prices.
_ERROR_POWERS = (0.5, 0.75, 1.0)
_MAX_SPREAD_ROWS = 20_000
_MIN_RELATIVE_ERROR = 1e-4  # of the mean error, so that every logarithm is finite
# Where most targets are 0, their errors all equal the prediction, and a margin that is slightly
# less would miss them all. So those errors are inflated by this factor.
_ZERO_TARGET_FACTOR = 1.15
_TAIL_ROWS = 5  # A quantile with fewer rows above it is rounded more coarsely.


def fit_margins(
    rows: LabeledPredictions, link: Link, columns: Sequence[Column], error_factor: float = 1.0
) -> ConformalMargins:
    """Return the margins for `error_factor` times the errors of `rows`, encoded by `columns`."""
    errors = compute_absolute_errors(rows.targets, rows.predicted)
    weights = rows.weights / rows.weights.sum()
    [scores] = link.recover_scores(rows.outputs)
    power = 0.0 if link.has_target_units else _choose_power(errors, weights, scores)
    errors = errors * np.exp(-power * scores)
    margins = ConformalMargins((0.5,), (0.0,), power, bool(rows.targets.min() >= 0))
    if min_error := _MIN_RELATIVE_ERROR * float(weights @ errors):
        sample, X = np.arange(len(errors)), rows.features
        if len(errors) > _MAX_SPREAD_ROWS:
            sample = np.random.default_rng(0).choice(sample, _MAX_SPREAD_ROWS, replace=False)
        arrays = np.log(errors[sample].clip(min_error)), weights[sample], scores[sample]
        spread, influences = fit_spread(*arrays, None if X is None else X[sample], columns)
        errors /= np.exp(evaluate_spread(spread, scores, X, columns))
        errors[sample] *= np.exp(influences.clip(-1, 1))  # as if each row had been left out
        margins = replace(margins, spread=spread)
    return calibrate_margins(margins, error_factor * errors, weights)


def compute_absolute_errors(targets: FloatArray, predictions: FloatArray) -> FloatArray:
    """Return the distance from each row's prediction that its interval has to reach."""
    errors = np.abs(targets - predictions)
    if targets.min() == 0:
        errors[targets == 0] *= _ZERO_TARGET_FACTOR
    return errors


def calibrate_margins(
    margins: ConformalMargins, errors: FloatArray, weights: FloatArray
) -> ConformalMargins:
    """Return `margins` with quantiles of n scaled `errors`: those at rank (n + 1) × coverage."""
    weights = weights / weights.sum()
    effective_size = 1 / float(weights @ weights)
    max_coverage = effective_size / (effective_size + 1)
    coverages = np.append(_COVERAGES[max_coverage - 1e-9 > _COVERAGES], max_coverage)
    quantiles = compute_weighted_quantiles(errors, weights, coverages / max_coverage)
    # The quantiles are rounded up, so that no row's residual is saved.
    digits = np.where((1 - coverages) * effective_size < _TAIL_ROWS, 2, 3)
    sizes = np.maximum.accumulate(list(map(_round_up, quantiles.tolist(), digits.tolist())))
    return replace(margins, coverages=tuple(coverages.tolist()), sizes=tuple(sizes.tolist()))


def _choose_power(errors: FloatArray, weights: FloatArray, scores: FloatArray) -> float:
    def compute_laplace_loss(power: float) -> float:
        mean_error = weights @ (errors * np.exp(-power * scores))
        return float(power * weights @ scores + np.log(mean_error + 1e-300))

    return min(_ERROR_POWERS, key=compute_laplace_loss)


def _round_up(value: float, digits: int) -> float:
    """Return the next number above the positive `value` that has `digits` significant digits."""
    if value < 1e-300:
        return 0.0
    exponent = math.floor(math.log10(value)) + 1 - digits
    return float(f"{math.floor(value / 10.0**exponent) + 1}e{exponent}")
