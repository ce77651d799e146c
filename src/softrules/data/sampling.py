"""Unbiased stratified samples that do not depend on the order or batching of the rows.

Each stratum keeps its distinct rows with the lowest hashes, with their copies merged. A row with
far more copies than the others has a higher inclusion probability, which lowers the variance.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset, hash_target_rows
from softrules.tasks.target import Target

_MIN_STRATUM_ROWS = 50
_BUCKET_COUNT = 1 << 16  # Copies are counted by hash, in this many counters.
_HEAVY_HITTER_RATIO = 4  # relative to the median copy count


class DistinctRowSample(NamedTuple):
    """Distinct rows, weighted so that each stratum has its total weight in the full table."""

    batch: Batch
    copy_counts: FloatArray
    unit_weights: FloatArray  # the weight of one copy
    represented_counts: FloatArray  # the number of the full table's rows that each represents


def draw_stratified_sample(dataset: Dataset, limit: int) -> Batch:
    """Return about `limit` rows. A rare stratum is oversampled, at a lower weight."""
    fraction = limit / dataset.row_count
    quotas = np.maximum(np.ceil(fraction * dataset.stratum_sizes), _MIN_STRATUM_ROWS)
    sample = sample_distinct_rows(dataset, quotas.astype(int))
    repeats = np.rint(fraction * sample.represented_counts).clip(1).astype(np.intp)
    batch = replace(sample.batch, weight=sample.batch.weight * fraction / repeats)
    return (
        batch
        if repeats.max() == 1
        else batch.take_rows(np.repeat(np.arange(len(repeats)), repeats))
    )


def sample_distinct_rows(dataset: Dataset, quotas: IntArray) -> DistinctRowSample:
    """Return up to `quotas[i]` distinct rows of each stratum `i`."""
    sketch_batch = partial(_sketch_batch, dataset.target, quotas)
    sketch, totals, bucket_counts = dataset.sum_batches(sketch_batch, "Sampling rows")
    [rows] = sketch.compact().parts
    is_truncated = np.bincount(rows.strata, rows.row_counts, len(quotas)) < dataset.stratum_sizes
    excess_counts = bucket_counts - 3 * np.median(bucket_counts[bucket_counts > 0])
    priorities = (excess_counts / np.median(rows.copy_counts)).clip(1)
    if is_truncated.any() and priorities.max() > _HEAVY_HITTER_RATIO:
        sketch_batch = partial(sketch_batch, bucket_priorities=priorities)
        [rows] = dataset.sum_batches(sketch_batch, "Sampling repeated rows")[0].compact().parts
    strata, weights = rows.strata, rows.weights

    def sum_by_stratum(values: FloatArray) -> FloatArray:
        return np.bincount(strata, values, len(quotas))[strata]

    max_keys = rows.keys[np.cumsum(np.bincount(strata))[strata] - 1]
    inclusion = np.where(is_truncated[strata], rows.priorities * 2 * (max_keys - strata), 1)
    # A row that is included with certainty represents itself, and the others the stratum's rest.
    is_certain = inclusion >= 1
    remainder = totals[strata] - sum_by_stratum(weights * is_certain)
    sampled = inclusion * sum_by_stratum(weights * ~is_certain / inclusion)
    is_scaled = ~is_certain & (remainder > 0)
    scales = np.divide(remainder, sampled, out=np.ones(len(strata)), where=is_scaled)
    y = dataset.target.merge_duplicates((rows.weighted_y / weights).T)
    batch = Batch(rows.columns.T, y, weights * scales, *rows.offsets)
    unit_weights = weights / rows.copy_counts
    return DistinctRowSample(batch, rows.copy_counts, unit_weights, rows.row_counts * scales)


class _Candidates(NamedTuple):
    """Candidate rows, along the last axis. The last four fields are sums over a row's copies."""

    columns: FloatArray
    offsets: FloatArray  # (1, rows), or (0, rows) without an offset
    strata: IntArray
    keys: FloatArray  # They sort the rows by stratum and then by hash.
    priorities: FloatArray
    weights: FloatArray
    copy_counts: FloatArray
    row_counts: FloatArray
    weighted_y: FloatArray

    def take_rows(self, indices: IntArray) -> "_Candidates":
        return _Candidates._make(field.take(indices, axis=-1) for field in self)


@dataclass(frozen=True)
class _Sketch:
    """A bottom-k sketch, whose sum is that of the union. A key above `max_keys` is discarded."""

    quotas: IntArray
    max_keys: FloatArray
    parts: tuple[_Candidates, ...]

    def __add__(self, other: "_Sketch") -> "_Sketch":
        parts = other.parts
        if np.isfinite(self.max_keys).any():
            parts = tuple(
                x.take_rows(np.flatnonzero(x.keys <= self.max_keys[x.strata])) for x in parts
            )
        union = replace(self, parts=self.parts + parts)
        is_full = sum(len(part.keys) for part in union.parts) > 3 * self.quotas.sum()
        return union.compact() if is_full else union

    def compact(self) -> "_Sketch":
        """Return one sorted part, with equal rows merged and each stratum cut to its quota."""
        rows = _Candidates._make(np.concatenate(x, axis=-1) for x in zip(*self.parts, strict=True))
        order = np.argsort(rows.keys)
        starts = np.flatnonzero(np.diff(rows.keys[order], prepend=-1))
        strata = rows.strata[order[starts]]
        counts = np.bincount(strata, minlength=len(self.quotas))
        ranks = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata]
        lowest = np.flatnonzero(ranks < self.quotas[strata])
        merged = rows.take_rows(order[starts[lowest]])
        if len(starts) < len(order):
            sums = (np.add.reduceat(x.take(order, -1), starts, -1) for x in rows[-4:])
            merged = _Candidates._make((*merged[:-4], *(x.take(lowest, -1) for x in sums)))
        max_keys = merged.keys[np.cumsum(np.minimum(counts, self.quotas)) - 1]
        return _Sketch(self.quotas, np.where(counts >= self.quotas, max_keys, np.inf), (merged,))


def _sketch_batch(
    target: Target, quotas: IntArray, batch: Batch, bucket_priorities: FloatArray | None = None
) -> PartialSums:
    """Return the sketch of `batch`, its weight per stratum, and its copy count per bucket."""
    weights, strata, ones = batch.weight, target.assign_strata(batch.y), np.ones(len(batch.y))
    hashes = hash_target_rows(target, batch)
    buckets = (hashes * 2.0**53).astype(np.int64) & (_BUCKET_COUNT - 1)
    priorities = ones if bucket_priorities is None else bucket_priorities[buckets]
    # An integer weight counts copies. Any other is the importance of a single row.
    copy_counts = np.where(weights == np.rint(weights), weights, 1.0)
    keys = strata + hashes / priorities / 2
    offsets = np.empty((0, len(ones))) if batch.offset is None else batch.offset[None]
    sums = weights, copy_counts, ones, weights * batch.y.T
    rows = _Candidates(batch.X.T, offsets, strata, keys, priorities, *sums)
    sketch = _Sketch(quotas, np.full(len(quotas), np.inf), (rows,))
    totals = np.bincount(strata, weights, len(quotas))
    return sketch, totals, np.bincount(buckets, copy_counts, _BUCKET_COUNT)
