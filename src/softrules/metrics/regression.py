"""The metrics of numeric predictions."""

from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.translation import Message
from softrules.metrics.calibration import compute_calibration_metrics
from softrules.metrics.estimates import Estimate
from softrules.metrics.intervals import (
    PSEUDOCOUNT,
    Z_95,
    SampleDesign,
    compute_t_quantile,
    estimate_nonnegative_mean,
)
from softrules.metrics.predictions import LabeledPredictions

_TAIL_FACTOR = 4  # An unobserved unit may have this many times the greatest mean square.
_MAX_LOG_MARGIN = 7.0
_MIN_BOOTSTRAP_UNITS, _MAX_SEPARATE_UNITS, _RESAMPLE_COUNT = 50, 200, 500
_MIN_JACKKNIFE_SIZE = 3.5  # Below this, one unit has nearly all the influence.
_MAX_DOMINANT_ROWS, _ROWS_PER_DOMINANT_ROW = 10, 15
_MIN_ERROR_RATIO = 8  # of a dominant error to the RMSE of the other rows
_MIN_R2_GAIN = 0.05  # from leaving out the dominant errors


def compute_regression_metrics(rows: LabeledPredictions) -> dict[str, Any]:
    """Return fields of an `EvaluationRecord` for `rows`."""
    y, design, weights = rows.targets, rows.design, rows.design.normalized_weights
    errors, deviations = y - rows.predicted, y - weights @ y
    mse = estimate_nonnegative_mean(design, errors**2)
    r2 = _estimate_r2(errors, deviations, design) if np.ptp(y) else None
    return {
        "count": round(rows.row_counts.sum()),
        "r2": r2,
        "rmse": Estimate(mse.value**0.5, mse.low**0.5, mse.high**0.5),
        "mae": estimate_nonnegative_mean(design, np.abs(errors), tail_factor=2),
        "rmse_of_mean": float(weights @ deviations**2) ** 0.5,
        "mae_of_mean": float(weights @ np.abs(deviations)),
        "warnings": _describe_dominant_errors(rows, r2.value) if r2 else (),
        **compute_calibration_metrics(y, rows.predicted, rows),
    }


def _describe_dominant_errors(rows: LabeledPredictions, overall_r2: float) -> tuple[Message, ...]:
    """Name, by number alone, any few outlying rows that have most of the squared error."""
    weights, squares = rows.design.normalized_weights, (rows.targets - rows.predicted) ** 2
    limit = min(_MAX_DOMINANT_ROWS, len(squares) // _ROWS_PER_DOMINANT_ROW)
    largest = np.argpartition(-squares, limit)[:limit]
    largest = largest[np.argsort(-squares[largest])]
    total, sums = weights @ squares, (weights * squares)[largest].cumsum()
    other_means = (total - sums) / (1 - weights[largest].cumsum()).clip(1e-12)
    is_dominant = (sums > total / 2) & (squares[largest] > _MIN_ERROR_RATIO**2 * other_means)
    if not is_dominant.any() or total <= 1e-20 * (weights @ rows.targets**2):
        return ()
    dominant = largest[: np.flatnonzero(is_dominant)[-1] + 1]
    y, weights, squares = (np.delete(x, dominant) for x in (rows.targets, weights, squares))
    variance = weights @ (y - np.average(y, weights=weights)) ** 2
    r2 = 1 - weights @ squares / variance if np.ptp(y) else np.nan
    if r2 - overall_r2 < _MIN_R2_GAIN:  # A heavy tail, such as that of claims, hides no better fit.
        return ()
    subject = Message("{} of the rows", (str(len(dominant)),))
    if rows.row_numbers is not None:
        numbers = list(map(str, np.unique(rows.row_numbers[dominant])))
        subject = Message(
            "rows {} (counted from 1)" if len(numbers) > 1 else "row {} (counted from 1)",
            (", ".join(numbers),),
        )
    return (
        Message(
            "Most of the squared error comes from {}, and R² is {} on the others. Check for a "
            "faulty value there.",
            (subject, f"{r2:z.2f}".replace("nan", "–")),
        ),
    )


def _estimate_r2(errors: FloatArray, deviations: FloatArray, design: SampleDesign) -> Estimate:
    """Resample log(1 - R²) over groups or rows, and allow for an unobserved extreme one."""
    weights, scale = design.normalized_weights, np.abs(deviations).max()
    errors, deviations = errors / scale, deviations / scale
    *moments, explained_sums = (
        weights * x if design.groups is None else np.bincount(design.groups, weights * x)
        for x in (1, errors**2, deviations**2, deviations, (deviations - errors) ** 2)
    )
    sizes, error_sums, square_sums, _ = moments
    mse, variance, unit_count = error_sums.sum(), square_sums.sum(), 1 / float(sizes @ sizes)
    if not (ratio := float(mse / variance)):
        return Estimate(1.0, 1.0, 1.0)
    has_groups = 2 * len(sizes) <= len(errors)
    margins = _compute_margins(np.array(moments), design.discount_units(unit_count), has_groups)

    def compute_bound(
        margin: float, extra_error: float, extra_explained: float, sign: int
    ) -> float:
        fraction = PSEUDOCOUNT / unit_count
        extra_variance = fraction * (extra_error + extra_explained)
        shift = np.log((mse + fraction * extra_error) / (variance + extra_variance) / ratio)
        total = min(margin + max(sign * shift, 0) / 2, _MAX_LOG_MARGIN)
        return float(1 - ratio * np.exp(sign * total))

    max_error, max_explained = (
        _TAIL_FACTOR * (x / sizes.clip(1e-300)).max() for x in (error_sums, explained_sums)
    )
    low = compute_bound(margins[1], max_error, max(variance - mse, 0), 1)
    return Estimate(1 - ratio, low, compute_bound(margins[0], mse, max_explained, -1))


def _compute_log_changes(resampled: FloatArray, totals: FloatArray) -> FloatArray:
    """Return log(1 - R²) of each column of the `resampled` moments, less that of their `totals`.

    The moments are the sums of weights, squared errors, squared deviations and deviations.
    """
    sizes, error_sums, square_sums, sums = resampled
    variances = (square_sums - sums**2 / sizes.clip(1e-12)) / totals[2]
    return np.log((error_sums / totals[1]).clip(1e-12) / variances.clip(1e-12))


def _compute_margins(
    moments: FloatArray, sample_size: float, has_groups: bool
) -> tuple[float, float]:
    """Return the margins below and above log(1 - R²), from the `moments` of each unit.

    They are the jackknife's, unless groups or a few dominant rows may skew the distribution.
    """
    if (unit_count := 1 / (moments[0] @ moments[0])) < 1.001:
        return _MAX_LOG_MARGIN, _MAX_LOG_MARGIN
    totals = moments.sum(axis=1)
    squares = _compute_log_changes(totals[:, None] - moments, totals) ** 2
    # Satterthwaite's degrees of freedom: a few units may carry most of the variance.
    size = min(sample_size, 1 + 2 * squares.sum() ** 2 / (squares @ squares or 1))
    if len(squares) >= _MIN_BOOTSTRAP_UNITS and (has_groups or size < _MIN_JACKKNIFE_SIZE):
        low, high = _bootstrap_log_changes(moments[:, np.argsort(-squares)])
        factor = compute_t_quantile(sample_size) / Z_95
        return max(-low, 0) * factor, max(high, 0) * factor
    margin = compute_t_quantile(size) * (squares.sum() * (1 - 1 / unit_count)) ** 0.5
    return margin, margin


def _bootstrap_log_changes(moments: FloatArray) -> FloatArray:
    """Return the central 95% of the changes. The units are in order of decreasing influence."""
    rng, limit = np.random.default_rng(0), _MAX_SEPARATE_UNITS
    if moments.shape[1] > 2 * limit:  # The less influential units are resampled in random pools.
        pools = np.append(
            np.arange(limit), limit + rng.permutation(moments.shape[1] - limit) % limit
        )
        moments = np.array([np.bincount(pools, x) for x in moments])
    draws = rng.integers(moments.shape[1], size=(_RESAMPLE_COUNT, moments.shape[1]))
    resampled = np.array([x[draws].sum(axis=1) for x in moments])
    return np.quantile(_compute_log_changes(resampled, moments.sum(axis=1)), [0.025, 0.975])
