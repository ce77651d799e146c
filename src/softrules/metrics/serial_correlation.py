"""Detect serial correlation in ordered rows, and divide them into nearly independent blocks.

Neighbouring rows of a sorted table are also alike, but only through its sort keys or its target.
So their effects are removed from each feature, and only the autocorrelation that remains counts.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd
from scipy import fft

from softrules._utils.arrays import Array, BoolArray, FloatArray, IntArray

_MIN_BLOCK_COUNT = 10
_MIN_ROWS = 60
_MAX_ROWS = 20_000  # of a series that is analysed
_MAX_FEATURES, _MAX_OUTPUTS = 16, 3
_SCREENING_LAGS = 8
_MIN_SCREENING_Z_SCORE, _MIN_Z_SCORE = 3.0, 5.0
_TARGET_BIN_COUNT, _KEY_BIN_COUNT = 30, 60
_MIN_AUTOCORRELATION = 0.5  # of a feature, at some lag of up to `_MAX_PEAK_LAG`
_MIN_SORTED_AUTOCORRELATION = 0.8  # the same, if the rows are sorted by the target
_MAX_SORTED_CROSSING_RATE = 0.5  # That autocorrelation implies a lower rate.
_MIN_DISTINCT_VALUES, _MIN_CHANGE_FRACTION = 25, 0.1
_MIN_RUN_COUNT = 10
_MIN_RUN_DISPERSION = 0.7  # the variance of run lengths, over that of a geometric distribution
_MAX_PEAK_LAG = 50  # The rows of this many interleaved series may alternate.
_MIN_VARIANCE_INFLATION = 2.0
_MIN_RESIDUAL_VARIANCE = 0.005  # as a fraction; a column with less is a function of the sort keys
_MAX_TREND_SEGMENTS, _MIN_SEGMENT_ROWS = 10, 60
_MIN_KEY_RUN_ROWS = 1.5  # A key with shorter runs of equal values, on average, is continuous.
_MAX_POSITION_CORRELATION = 0.97  # A feature with more is in effect a sort key.
_BLOCK_CORRELATION_TIMES = 8


def find_serial_blocks(
    X: FloatArray, outputs: FloatArray, kinds: Sequence[str], order: IntArray | None = None
) -> IntArray | None:
    """Return each row's block if both a feature and the target are autocorrelated, or else None.

    `outputs` (rows × outputs) is the target, and `kinds` has the kind of each column of `X`.
    `order` lists the rows in the sequence to test, which is by default their own.
    """
    if len(X) < _MIN_ROWS or not _has_autocorrelation(outputs if order is None else outputs[order]):
        return None
    if order is not None:
        blocks = find_serial_blocks(X[order], outputs[order], kinds)
        return None if blocks is None else blocks[np.argsort(order)]
    # A row that repeats its predecessor stands for a weight, and is no step of the series.
    is_step = np.append(True, _compare_neighbours(X).any(axis=1))
    steps = np.flatnonzero(is_step)
    stride = -(-len(steps) // _MAX_ROWS)
    for step_size in dict.fromkeys((stride, 1)):
        rows = steps[::step_size][:_MAX_ROWS]
        series = X.T.take(rows, axis=1).T  # column-major
        if time := _measure_joint_correlation_time(series, outputs[rows], kinds):
            return _assign_blocks(len(steps), time * step_size)[is_step.cumsum() - 1]
    return None


def find_residual_blocks(residuals: FloatArray) -> IntArray | None:
    """Return each row's block if `residuals`, which are in order of time, are autocorrelated."""
    if len(residuals) < _MIN_ROWS or not _has_autocorrelation(residuals, _MIN_Z_SCORE):
        return None
    series = _select_outputs(residuals)
    autocorrelations = _compute_autocorrelations(series - series.mean(axis=0))
    time = _compute_correlation_time(autocorrelations.max(axis=1))
    return _assign_blocks(len(residuals), time)


def _assign_blocks(row_count: int, correlation_time: float) -> IntArray:
    count = max(_MIN_BLOCK_COUNT, int(row_count / correlation_time / _BLOCK_CORRELATION_TIMES))
    return np.arange(row_count) * count // row_count


def _has_autocorrelation(outputs: FloatArray, min_z_score: float = _MIN_SCREENING_Z_SCORE) -> bool:
    """Test the sum of the first `_SCREENING_LAGS` autocorrelations, in linear time."""
    series = _select_outputs(outputs)
    series = series - series.mean(axis=0)
    series /= np.abs(series).max(axis=0) + 1e-300
    sums = series.cumsum(axis=0)
    products = series[:-_SCREENING_LAGS] * (sums[_SCREENING_LAGS:] - sums[:-_SCREENING_LAGS])
    errors = (series**2).sum(axis=0) * (_SCREENING_LAGS / len(series)) ** 0.5
    return bool((products.sum(axis=0) > min_z_score * errors).any())


def _select_outputs(outputs: FloatArray) -> FloatArray:
    """Return the outputs of greatest variance. Of two, one determines the other."""
    if outputs.shape[1] <= 2:
        return outputs[:, :1]
    return outputs[:, np.argsort(-outputs.var(axis=0))[:_MAX_OUTPUTS]]


def _measure_joint_correlation_time(
    X: FloatArray, outputs: FloatArray, kinds: Sequence[str]
) -> float:
    """Return the longest correlation time of a feature's product with the target, or 0.

    By Bartlett's formula, the variance of their sample correlation is inflated by 1 + 2 Σ ρx ρy.
    """
    if len(X) < _MIN_ROWS:
        return 0.0
    has_classes = outputs.shape[1] > 1
    target = outputs.argmax(axis=1) if has_classes else outputs[:, 0]
    all_kinds = np.array([*kinds, "category" if has_classes else "number"])
    is_key, starts = _find_sort_keys(np.vstack([X.T, target]).T, all_kinds)
    selected, votes = _select_features(X[:, (~is_key & (all_kinds != "date"))[:-1]])
    if votes.sum() < 1:
        return 0.0
    if is_key[-1]:
        rates = _compute_crossing_rates(_subtract_means(selected, starts.cumsum()))
        if rates.min() >= _MAX_SORTED_CROSSING_RATE:
            return 0.0
    features, target_ranks = _compute_ranks(selected), _compute_ranks(target[:, None])[:, 0]
    strata = (target if has_classes else target_ranks * _TARGET_BIN_COUNT).astype(np.intp)
    numeric_keys = X[:, (is_key & (all_kinds == "number"))[:-1]]
    peaks = _measure_peak_autocorrelations(features, strata, numeric_keys, starts)
    # A sorted target hides its own autocorrelation, so that of most features must stand for it.
    is_slow = peaks > (_MIN_SORTED_AUTOCORRELATION if is_key[-1] else _MIN_AUTOCORRELATION)
    if votes @ is_slow < 1 or (is_key[-1] and votes @ is_slow <= votes.sum() / 2):
        return 0.0
    targets = _select_outputs(outputs) if has_classes else target_ranks[:, None]
    feature_lags, target_lags = (
        _compute_autocorrelations(_subtract_means(series, starts.cumsum()))
        for series in (features[:, is_slow], targets)
    )
    longest = 0.0
    for lags in map(_truncate_lags, feature_lags.T):
        for other_lags in [lags] if is_key[-1] else target_lags[: len(lags)].T:
            total, error = lags @ other_lags, (lags @ lags / len(X)) ** 0.5
            if total > _MIN_Z_SCORE * error and 1 + 2 * total > _MIN_VARIANCE_INFLATION:
                longest = max(longest, _compute_correlation_time(lags * other_lags))
    return longest


def _measure_peak_autocorrelations(
    ranks: FloatArray, strata: IntArray, keys: FloatArray, starts: BoolArray
) -> FloatArray:
    """Return each column's peak autocorrelation, given the target's `strata` and sort `keys`."""
    residuals = _subtract_means(ranks, strata)
    for key in keys.T:
        if np.ptp(np.sign(np.nan_to_num(np.diff(key)))) == 2:  # It restarts in each run.
            key_ranks = np.nan_to_num(_compute_ranks(key[:, None])[:, 0])
            residuals = _subtract_means(residuals, (key_ranks * _KEY_BIN_COUNT).astype(np.intp))
    residuals = _detrend_segments(residuals, starts)
    is_series = np.var(residuals, axis=0) > _MIN_RESIDUAL_VARIANCE / 12  # of uniform ranks
    trends = np.linspace(-1, 1, len(ranks)) @ _fill_missing(ranks - 0.5) * 6 / len(ranks)
    is_series &= np.abs(trends) < _MAX_POSITION_CORRELATION
    peaks: FloatArray = _compute_autocorrelations(residuals)[:_MAX_PEAK_LAG].max(axis=0)
    return peaks * is_series


def _compare_neighbours(X: FloatArray) -> BoolArray:
    """Mark each value that differs from the one before it. Missing values are equal."""
    return (X[1:] != X[:-1]) & ~(np.isnan(X[1:]) & np.isnan(X[:-1]))


def _find_sort_keys(columns: FloatArray, kinds: Array) -> tuple[BoolArray, BoolArray]:
    """Return the mask of `columns` that the rows are sorted by, and the starts of the keys' runs.

    Each key is monotone within the runs of the earlier ones. For a category, whose order is
    arbitrary, each value is contiguous there. A date starts no run, as a series continues over it.
    """
    is_changed, differences = _compare_neighbours(columns), np.diff(columns, axis=0)
    is_rise, is_fall = differences > 0, differences < 0
    is_key, row_count = np.zeros(len(kinds), bool), len(columns)
    starts = np.arange(row_count) == 0
    while True:
        is_inner, runs = ~starts[1:, None], starts.cumsum()
        is_sorted = ~((is_inner & is_rise).any(axis=0) & (is_inner & is_fall).any(axis=0))
        # A sorted category changes no more often in a run than it has values.
        max_changes = runs[-1] * (np.fmax.reduce(columns).clip(0, row_count) + 2)
        may_be_sorted = (kinds == "category") & ((is_inner & is_changed).sum(axis=0) <= max_changes)
        for j in np.flatnonzero(may_be_sorted & ~is_sorted):
            firsts = np.flatnonzero(starts | np.append(True, is_changed[:, j]))
            pairs = runs[firsts] + 1j * _fill_missing(columns[firsts, j] + 2)
            is_sorted[j] = len(np.unique(pairs)) == len(pairs)
        new_keys = np.flatnonzero(is_sorted & ~is_key & (kinds != "date"))
        is_key |= is_sorted
        previous_count = runs[-1]
        for j in new_keys:
            refined = starts | np.append(True, is_changed[:, j])
            if refined.sum() * _MIN_KEY_RUN_ROWS <= row_count:
                starts = refined
        if starts.sum() == previous_count:
            return is_key, starts


def _select_features(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return up to `_MAX_FEATURES` columns that least often cross their mean, and their votes."""
    pairs = ((j, _compute_vote(X[:, j])) for j in np.argsort(_compute_crossing_rates(X)))
    votes = dict(islice(((j, vote) for j, vote in pairs if vote), _MAX_FEATURES))
    return X[:, list(votes)], np.array([*votes.values()])


def _compute_vote(x: FloatArray) -> float:
    """Return how much autocorrelation in `x` counts toward the 1 that serial correlation needs.

    A continuous column counts 1, and a discrete one 0.5, as it may be a nearly sorted key. One with
    regular runs counts 0, as it is a setting of a designed experiment.
    """
    lengths = np.diff(np.flatnonzero(_compare_neighbours(x)))
    if len(lengths) < _MIN_RUN_COUNT:
        return 0.0
    mean_length, min_values = lengths.mean(), min(_MIN_DISTINCT_VALUES, len(x) // 4)
    if mean_length * _MIN_CHANGE_FRACTION <= 1 and len(pd.unique(x)) >= min_values:
        return 1.0
    return 0.5 * bool(lengths.var() > _MIN_RUN_DISPERSION * mean_length * (mean_length - 1))


def _compute_crossing_rates(X: FloatArray) -> FloatArray:
    """Return how often each column crosses its mean, relative to independent rows."""
    filled = _fill_missing(X)
    is_high = filled > (filled / len(X)).sum(axis=0)
    fractions, counts = is_high.mean(axis=0), (is_high[1:] != is_high[:-1]).sum(axis=0)
    rates: FloatArray = (counts + 1) / (2 * len(X) * fractions * (1 - fractions) + 1e-12)
    return rates


def _compute_ranks(columns: FloatArray) -> FloatArray:
    """Return the midrank of each value in its column, from 0 to 1. A missing value stays so."""
    ranks = np.empty(columns.shape)
    for j, column in enumerate(columns.T):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, j] = (counts.cumsum() - counts / 2)[codes] / len(column)
    return np.where(np.isnan(columns), np.nan, ranks)


def _compute_means(columns: FloatArray, codes: IntArray) -> FloatArray:
    """Return, for each row, the mean of each of `columns` over the rows with its code."""
    is_present = ~np.isnan(columns.T)
    cells = codes + (codes.max() + 1) * np.arange(columns.shape[1])[:, None]
    sums, counts = (
        np.bincount(cells.ravel(), x.ravel()) for x in (_fill_missing(columns.T), is_present)
    )
    return (sums / counts.clip(1))[cells].T


def _fill_missing(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), 0.0, values)


def _subtract_means(columns: FloatArray, codes: IntArray) -> FloatArray:
    return columns - _compute_means(columns, codes)


def _detrend_segments(columns: FloatArray, starts: BoolArray) -> FloatArray:
    """Subtract a line from `columns` in each segment of the runs that begin at `starts`."""
    positions = np.arange(len(starts))
    max_length = max(_MIN_SEGMENT_ROWS, -(-len(starts) // _MAX_TREND_SEGMENTS))
    offsets = positions - np.maximum.accumulate(positions * starts)
    segments = (offsets % max_length == 0).cumsum()
    x, y = (_subtract_means(z, segments) for z in (positions[:, None] + 0 * columns, columns))
    slopes = _compute_means(x * y, segments) / _compute_means(x * x, segments).clip(1e-9)
    return _fill_missing(y - slopes * x)


def _compute_autocorrelations(series: FloatArray) -> FloatArray:
    """Return the autocorrelations (lags × series) of centred `series`, from lag 1."""
    size = fft.next_fast_len(len(series) + len(series) // 4, real=True)
    series = _fill_missing(series)
    spectra = fft.rfft(series / (np.abs(series).max(axis=0) + 1e-300), size, axis=0)
    covariances = fft.irfft(np.abs(spectra) ** 2, size, axis=0)
    autocorrelations: FloatArray = covariances[1 : len(series) // 4] / (covariances[0] + 1e-300)
    return autocorrelations


def _truncate_lags(lags: FloatArray) -> FloatArray:
    """Return `lags` up to where their sum is greatest, before it first falls by 0.5."""
    sums = lags.cumsum()
    has_fallen = np.append(np.maximum.accumulate(sums) - sums > 0.5, True)
    return lags[: sums[: max(1, int(has_fallen.argmax()))].argmax() + 1]


def _compute_correlation_time(lags: FloatArray) -> float:
    """Return the integrated autocorrelation time, in rows, of the part that is not white noise."""
    lags = _truncate_lags(lags)
    return max(1.0, 1 + 2 * float(lags.sum() / max(lags.max(), 1e-9)))
