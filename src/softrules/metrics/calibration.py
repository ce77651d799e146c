"""Calibration: observed against predicted means, in bins and overall."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from softrules._utils.arrays import FloatArray
from softrules.metrics import intervals
from softrules.metrics.estimates import CalibrationBin, Estimate
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.results import MIN_SUBGROUP_SIZE
from softrules.metrics.suppression import merge_small_bins

_MAX_BINS = 10
_MIN_BIN_ROWS = 20
_ERROR_PERCENTILES = (5, 25, 50, 75, 95)
MIN_CALIBRATION_ROWS = 5


def compute_calibration_bins(
    observed: NDArray[Any], predicted: FloatArray, rows: LabeledPredictions
) -> tuple[CalibrationBin, ...]:
    """Bin the rows by quantiles of `predicted`, ties together. `observed` is boolean for events."""
    counts, n_bins = rows.row_counts, int(np.clip(len(observed) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    edges = compute_weighted_quantiles(predicted, counts, np.arange(1, n_bins) / n_bins)
    codes, bins = np.searchsorted(edges, predicted), []
    members = (np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes)))
    limits = _round_range(predicted, observed.dtype == bool)
    for indices in merge_small_bins(rows, members):
        errors = ()
        design, y, outputs = rows.design.take_rows(indices), observed[indices], predicted[indices]
        if y.dtype == bool:
            mean = intervals.estimate_proportion(design.compute_mean(y))
        else:
            mean = intervals.estimate_skewed_mean(design, y)
            if len(y) >= _MIN_BIN_ROWS:  # The percentiles of fewer rows would disclose them.
                levels = np.linspace(0, 100, len(y))
                errors = tuple(np.interp(_ERROR_PERCENTILES, levels, np.sort(y - outputs)).tolist())
        low, high = float(outputs.min()), float(outputs.max())
        span = limits.get(low, low), limits.get(high, high)
        interval = mean.low, mean.high
        expected, size = float(design.normalized_weights @ outputs), round(counts[indices].sum())
        bins.append(CalibrationBin(expected, mean.value, size, span, interval, errors))
    return tuple(bins)


def _round_range(predicted: FloatArray, is_probability: bool) -> dict[float, float]:
    """Map the lowest and highest of `predicted`, unless many rows share it, to a rounder bound."""
    extremes = np.array([predicted.min(), predicted.max()])
    if not np.ptp(extremes):
        return {}
    values = logit(extremes) if is_probability else extremes
    step = 0.1 if is_probability else 10 ** np.floor(np.log10(np.ptp(extremes) / 20))
    bounds = np.array([np.floor(values[0] / step), np.ceil(values[1] / step)]) * step
    pairs = zip(
        extremes.tolist(), (expit(bounds) if is_probability else bounds).tolist(), strict=True
    )
    return {x: bound for x, bound in pairs if np.count_nonzero(predicted == x) < MIN_SUBGROUP_SIZE}


def compute_weighted_quantiles(values: FloatArray, weights: FloatArray, levels: Any) -> FloatArray:
    """Return, per level, the minimum of `values` with that fraction of `weights` at or below it."""
    unequal_weights = weights if np.ptp(weights) else None  # Without weights, NumPy does not sort.
    # The tolerance keeps a level that falls on a step from passing it by a rounding error.
    return np.quantile(values, levels - 1e-12, weights=unequal_weights, method="inverted_cdf")


def compute_calibration_metrics(
    observed: NDArray[Any], predicted: FloatArray, rows: LabeledPredictions
) -> dict[str, Any]:
    """Return the fields of an `EvaluationRecord` that compare `observed` with `predicted`."""
    return {
        "observed": float(np.average(observed, weights=rows.weights)),
        "predicted": float(np.average(predicted, weights=rows.weights)),
        "calibration": compute_calibration_bins(observed, predicted, rows),
        "observed_over_expected": _estimate_mean_ratio(observed, predicted, rows.design),
    }


def _estimate_mean_ratio(
    observed: NDArray[Any], predicted: FloatArray, design: intervals.SampleDesign
) -> Estimate | None:
    """Estimate the mean of `observed` over that of `predicted`, if both are positive quantities."""
    weights = design.normalized_weights
    mean, expected = float(weights @ observed), float(weights @ predicted)
    if expected <= 0 or observed.min() < 0:
        return None
    # Only the residuals from the scaled predictions contribute to the ratio's variance.
    terms = observed - mean / expected * predicted + mean
    if observed.dtype == bool:
        estimate = intervals.estimate_bounded_mean(design.compute_mean(terms)._replace(value=mean))
    elif len(terms) >= MIN_CALIBRATION_ROWS and has_variation(terms):
        estimate = intervals.estimate_skewed_mean(design, terms)
    else:
        return None
    return Estimate(mean / expected, max(0.0, estimate.low / expected), estimate.high / expected)


def has_variation(scores: FloatArray) -> bool:
    return bool(np.ptp(scores, axis=-1).max() > 1e-9 * np.abs(scores).max())
