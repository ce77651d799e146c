"""Histograms of the training rows, and the counts of new rows in the same bins."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset
from softrules.data.disclosure import is_count_table
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.training_summary import ColumnHistogram, DriftBaseline
from softrules.schema.bounds import round_outward
from softrules.schema.columns import RARE_COUNT_THRESHOLD, UNSEEN_CODE, Column
from softrules.tasks.target import Target

Histograms = Sequence[tuple[Column, ColumnHistogram | None]]

_SAMPLE_ROWS = 4096  # The edges are chosen on this many rows.
_MAX_COUNTED_ROWS = 100_000
_QUANTILE_COUNT = 10
_MAX_EDGES = 2 * _QUANTILE_COUNT
_MIN_BIN_FRACTION = 0.01
_SCORE_TOLERANCE = 1e-14  # Equal scores may differ by this fraction, as sums in another order.
_MAX_LISTED_CATEGORIES = 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# A floor needs this many positive values, whose median is at most this multiple of their minimum.
_MIN_FLOOR_ROWS, _MAX_FLOOR_SPREAD = 30, 20
_FLOOR_RATIO = 3  # of the minimum positive value to the floor
_MIN_GAP_ABOVE_ZERO = 5  # A smaller gap may be that of a count or a grade.
# A date's slack is this many standard deviations of the outermost gaps, times their relative size.
_SLACK_DEVIATIONS, _SLACK_GAP_COUNT, _MAX_SLACK_SPARSITY = 10, 10, 3


def select_spread_indices(count: int, limit: int) -> IntArray:
    """Return at most `limit` indices below `count`, evenly spread but with no period."""
    if count <= limit:
        return np.arange(count)
    starts = np.arange(limit + 1) * count // limit
    return starts[:-1] + (np.arange(limit) * _GOLDEN_RATIO % 1 * np.diff(starts)).astype(np.intp)


def build_baseline(model: Model, dataset: Dataset, sample: Batch) -> tuple[DriftBaseline, bool]:
    """Return the weighted histograms of `dataset`, and whether its weights are unequal.

    The bins are chosen on its `sample`. They omit unused columns and rare categories.
    """
    histograms = _choose_bins(model, sample)
    fraction = _MAX_COUNTED_ROWS / dataset.row_count
    count_batch = partial(_count_batch, model, dataset.target, histograms, fraction)
    moments, *sums = dataset.sum_batches(partial(count_batch, True), "Counting the bins")
    is_weighted = not _is_constant(moments.sum(axis=1))
    if is_weighted and _is_class_balancing(moments):
        moments, *sums = dataset.sum_batches(partial(count_batch, False), "Counting the bins")
    row_count, total, square_total = moments.sum(axis=1).tolist()
    predictions, *bin_weights = sums
    scale = 1.0 if total.is_integer() and row_count <= total < 2**53 else row_count / total
    *columns, score = (
        replace(histogram, counts=tuple(map(round, (scale * weights).tolist())))
        for (_, histogram), weights in zip(histograms, bin_weights, strict=True)
    )
    means = tuple(float(f"{x / total:.6g}") for x in predictions.tolist())
    effective_rows = total**2 / square_total
    effective_rows = total if total > row_count and is_count_table(dataset) else effective_rows
    baseline = DriftBaseline(tuple(columns), score, means, round(min(effective_rows, 2**53)))
    return baseline, is_weighted


def list_monitored_columns(model: Model) -> list[Column]:
    """Return the used columns, and then the score as a column with an empty name."""
    rules = model.rules
    score = Column("", "category", rules.classes) if len(rules.base) > 1 else Column("", "number")
    return [*(model.schema.columns[i] for i in rules.used_indices), score]


def _get_score_values(rules: RuleBase, outputs: FloatArray) -> FloatArray:
    """Return each row's event probability, predicted value, or likeliest of many classes."""
    if len(rules.base) > 1:
        return outputs.argmax(axis=1).astype(float)
    return outputs[:, min(rules.task.scored_outputs)]


def count_rows(
    model: Model, histograms: Histograms, X: FloatArray, outputs: FloatArray, weights: FloatArray
) -> PartialSums:
    """Return the weight of each predicted class or the sum of predictions, and then of each bin.

    `histograms` pairs `list_monitored_columns` with their bins. One without bins gets no counts.
    """
    rules, task = model.rules, model.rules.task
    predicted = task.predict_encoded(outputs, model.decision)
    if task.link.has_probability_outputs:
        totals = np.bincount(predicted, weights, outputs.shape[1])
    else:
        totals = np.array([(predicted * weights).sum()])
    arrays = [*(X[:, i] for i in rules.used_indices), _get_score_values(rules, outputs)]
    return totals, *(
        _count_bins(histogram, column, np.ascontiguousarray(x), weights) if histogram else 0
        for (column, histogram), x in zip(histograms, arrays, strict=True)
    )


def _count_batch(
    model: Model,
    target: Target,
    histograms: Histograms,
    fraction: float,
    is_weighted: bool,
    batch: Batch,
) -> PartialSums:
    """Return each stratum's sums of the weights to the powers 0, 1 and 2, and `count_rows`.

    They cover that `fraction` of the rows.
    """
    if fraction < 1:
        row_count = len(batch.y)
        row_indices = select_spread_indices(row_count, math.ceil(fraction * row_count))
        X = _take_used_columns(model.rules, batch.X, row_indices)
        batch = Batch(X, batch.y[row_indices], batch.weight[row_indices])
    weights = np.ascontiguousarray(batch.weight, float) if is_weighted else np.ones(len(batch.y))
    strata, outputs = target.assign_strata(batch.y), model.rules.engine.compute_outputs(batch.X, 1)
    moments = [np.bincount(strata, x, target.n_strata) for x in (None, weights, weights**2)]
    return np.array(moments), *count_rows(model, histograms, batch.X, outputs, weights)


def _is_constant(moments: FloatArray) -> bool:
    """Return whether the weights with these sums of powers, along the first axis, are equal."""
    return all(
        not count or math.isclose(total / count, square_total / total, rel_tol=1e-9)
        for count, total, square_total in moments.reshape(3, -1).T.tolist()
    )


def _is_class_balancing(moments: FloatArray) -> bool:
    """Return whether the weights only make the strata more equal, and so describe no population."""
    row_fraction, weight_fraction = moments[:2].max(axis=1) / moments[:2].sum(axis=1)
    return bool(weight_fraction < row_fraction) and _is_constant(moments)


def _choose_bins(model: Model, batch: Batch) -> list[tuple[Column, ColumnHistogram]]:
    """Pair each of `list_monitored_columns` with a histogram that has bins, but no counts."""
    rules, sample = model.rules, batch.X
    if len(sample) > _SAMPLE_ROWS or np.ptp(batch.weight):
        sample = _take_used_columns(rules, sample, _draw_weighted_rows(batch.weight))
    score_values = _get_score_values(rules, rules.engine.compute_outputs(sample, 1))
    arrays = [*((sample[:, i], batch.X[:, i]) for i in rules.used_indices), (score_values, None)]

    def build_histogram(
        column: Column, values: FloatArray, all_values: FloatArray | None
    ) -> ColumnHistogram:
        if column.kind == "category":
            return ColumnHistogram(column.name, (), (), _list_frequent_categories(column, values))
        values = np.sort(values[values == values])
        edges = tuple(_compute_edges(values, column.low).tolist())
        if all_values is None:
            return ColumnHistogram(column.name, (), edges)
        if column.kind == "date":
            return ColumnHistogram(column.name, (), edges, slack=_compute_slack(all_values))
        return ColumnHistogram(
            column.name, (), edges, (), _compute_floor(column, values, all_values)
        )

    pairs = zip(list_monitored_columns(model), arrays, strict=True)
    return [(column, build_histogram(column, *values)) for column, values in pairs]


def _take_used_columns(rules: RuleBase, X: FloatArray, row_indices: IntArray) -> FloatArray:
    rows = np.zeros((len(row_indices), X.shape[1]), order="F")
    for i in rules.used_indices:
        rows[:, i] = X[:, i][row_indices]
    return rows


def _draw_weighted_rows(weights: FloatArray) -> IntArray:
    """Return the indices of a systematic sample with probabilities proportional to `weights`."""
    totals = np.cumsum(weights)
    # Integer weights with a small sum give each row exactly its copies.
    size = int(min(_SAMPLE_ROWS, len(weights) if (weights % 1).any() else totals[-1]))
    steps = np.arange(size)
    positions = (steps + steps * _GOLDEN_RATIO % 1) * (totals[-1] / size)
    return np.searchsorted(totals[:-1], positions, side="right")


def _list_frequent_categories(column: Column, codes: FloatArray) -> tuple[str, ...]:
    counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(column.categories))
    counts[list(column.rare)] = 0
    ranked = np.argsort(-counts, kind="stable")[:_MAX_LISTED_CATEGORIES].tolist()
    return tuple(column.categories[code] for code in ranked if counts[code])


def _compute_floor(column: Column, sorted_sample: FloatArray, values: FloatArray) -> float:
    """Return the number below which a positive value is implausible for `column`, or 0.

    There is none if the positive values come close to zero, relative to their median.
    """
    positive = sorted_sample[sorted_sample.searchsorted(0, side="right") :]
    if min(len(positive), len(values)) < _MIN_FLOOR_ROWS:
        return 0.0
    threshold = float(positive[len(positive) // 2]) / _MAX_FLOOR_SPREAD
    if not (column.fractional and column.low > 0):
        threshold = max(threshold, _MIN_GAP_ABOVE_ZERO)
    if positive[0] < threshold:
        return 0.0
    minimum = column.low if column.low > 0 else float(values[values > 0].min())
    return round_outward(floor := minimum / _FLOOR_RATIO, floor)[0] if minimum >= threshold else 0.0


def _compute_slack(dates: FloatArray) -> tuple[float, float]:
    """Return the days by which chance may put a date before, and after, all of `dates`.

    A regular series has no slack. Birth dates, which thin out irregularly at each end, have much.
    """
    gaps = np.diff(np.unique(dates[np.isfinite(dates)]))
    if not len(gaps):
        return 0.0, 0.0

    def compute_end_slack(outer: FloatArray) -> float:
        sparsity = np.clip(outer.mean() / gaps.mean(), 1, _MAX_SLACK_SPARSITY)
        return float(f"{_SLACK_DEVIATIONS * sparsity * outer.std():.1g}")

    return compute_end_slack(gaps[:_SLACK_GAP_COUNT]), compute_end_slack(gaps[-_SLACK_GAP_COUNT:])


def _count_bins(
    histogram: ColumnHistogram, column: Column, values: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the `weights` of the encoded `values` in each bin, with missing values last."""
    if column.kind != "category":
        return _count_numbers(values, weights, np.array(histogram.edges, float))
    other_index = len(histogram.categories)
    bin_by_code = np.full(len(column.categories) + 1, other_index)
    for i, name in enumerate(histogram.categories):
        bin_by_code[int(column.codes.get(name, UNSEEN_CODE))] = i
    return _count_categories(values, weights, bin_by_code, other_index + 2)


@kernel
def _count_numbers(values: FloatArray, weights: FloatArray, edges: FloatArray) -> FloatArray:
    counts, indices = np.zeros(len(edges) + 2), np.zeros(len(values), np.int32)
    for edge in edges:  # In this order, the inner loop is vectorized.
        for i in range(len(values)):
            indices[i] += values[i] > edge
    for i in range(len(values)):
        counts[indices[i] if values[i] == values[i] else -1] += weights[i]
    return counts


@kernel
def _count_categories(
    codes: FloatArray, weights: FloatArray, bin_by_code: IntArray, bin_count: int
) -> FloatArray:
    counts = np.zeros(bin_count)
    for i in range(len(codes)):
        counts[bin_by_code[int(codes[i])] if codes[i] == codes[i] else -1] += weights[i]
    return counts


@kernel
def _compute_edges(x: FloatArray, saved_low: float) -> FloatArray:
    """Return rounded edges near the deciles of the sorted values `x`.

    A spike, which is a value of a tenth of the rows, has its own bin. The other rows are then cut
    at their own deciles, so that a column that is mostly zero has bins for its other values.
    """
    n_rows, start, other_count = len(x), 0, 0
    spike_size = max(n_rows // _QUANTILE_COUNT, RARE_COUNT_THRESHOLD)
    run_sizes = np.empty(n_rows, np.int64)  # the count of each row's value
    for end in range(1, n_rows + 1):
        if end == n_rows or x[end] > x[start]:
            run_sizes[start:end] = end - start
            other_count += (end - start) * (end - start < spike_size)
            start = end
    min_size = max(int(n_rows * _MIN_BIN_FRACTION), RARE_COUNT_THRESHOLD)
    bin_size = max(other_count // _QUANTILE_COUNT, min_size)
    bin_size -= bin_size // 15  # Rounding an edge upward adds about this many rows.
    edges, k, start = np.zeros(_MAX_EDGES), 0, 0
    for end in range(1, n_rows):
        is_full = end - start >= bin_size and n_rows - end >= max(bin_size // 2, min_size)
        is_beside_spike = max(run_sizes[end - 1], run_sizes[end]) >= spike_size
        is_distinct = x[end] - x[end - 1] > _SCORE_TOLERANCE * min(abs(x[end]), 1e300)
        if end > start and is_distinct and (is_full or is_beside_spike) and k < _MAX_EDGES:
            # One individual's rows may repeat the minimum. The saved bound then differs from it.
            is_shared = run_sizes[end - 1] >= RARE_COUNT_THRESHOLD
            is_shared &= x[end - 1] > x[0] or x[0] == saved_low
            # A bin may take a few more rows, for a rounder edge.
            limit = x[end if is_beside_spike else end + bin_size // 5]
            edges[k], k, start = _round_edge(x[end - 1], limit, is_shared), k + 1, end
            while x[start] <= edges[k - 1]:
                start += 1
    return edges[:k]


@kernel
def _round_edge(low: float, high: float, allows_low: bool) -> float:
    """Return a round number between `low` and `high`, or `low` itself if `allows_low`."""
    if 1e-15 < high - low < 1e15:
        power = math.floor(math.log10(high - low))
        for exponent in (power, power - 1):
            scale = 10.0 ** abs(exponent)
            first = np.floor(low / scale if exponent > 0 else low * scale)
            for steps in (first, first + 1, first + 2):
                edge = steps * scale if exponent > 0 else steps / scale
                if low < edge < high or (allows_low and edge == low):
                    return float(edge)
    middle = low / 2 + high / 2
    return middle if low < middle < high else low
