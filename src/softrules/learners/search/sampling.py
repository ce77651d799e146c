"""The search's sample, which does not depend on the order or the repetition of rows."""

from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.data.dataset import Batch, Dataset, hash_rows, hash_target_rows
from softrules.learners.search.evidence import Evidence, GroupUnits, PatternUnits, Residuals
from softrules.learners.search.objective import Objective
from softrules.learners.search.outliers import ClipBounds, compute_clip_bounds
from softrules.tasks.losses.base import Loss

_MIN_RELATIVE_WEIGHT = 1e-12
_MAX_ROWS = 100_000
_MAX_SCORES = 5_000_000  # rows × scores


class BatchScaler(NamedTuple):
    """Converts weights to effective row counts, and clips and standardises a regression target.

    `loading` is added to the intercept, for the excess that clipping removes.
    """

    weight_scale: float = 1.0
    center: float = 0.0
    unit: float = 1.0
    clip_bounds: tuple[float, float] | None = None
    loading: float = 0.0

    def scale_batch(self, batch: Batch) -> Batch:
        y = batch.y
        if self.clip_bounds:
            y = ((y.clip(*self.clip_bounds) - self.center) / self.unit).astype(np.float32)
        weight = np.maximum(batch.weight * self.weight_scale, 1e-20).astype(np.float32)
        offset: Any = None if batch.offset is None else batch.offset.astype(np.float32)
        return Batch(batch.X, y, weight, offset)  # type: ignore[arg-type]


class SearchSample(NamedTuple):
    """Unique, shuffled `rows`, and the `full_dataset` if they are a subsample of it.

    `batch` holds the rows as `scaler` scales them, by the `evidence` that `units` measured.
    """

    rows: Batch
    batch: Batch
    scaler: BatchScaler
    evidence: Evidence
    units: PatternUnits | GroupUnits
    full_dataset: Dataset | None

    def apply_evidence(self, evidence: Evidence) -> "SearchSample":
        scaler = self.scaler._replace(weight_scale=1 / evidence.dispersion)
        return self._replace(batch=scaler.scale_batch(self.rows), scaler=scaler, evidence=evidence)


def subtract_offset(batch: Batch, loss: Loss) -> Batch:
    """Subtract an offset in the target's units from `y`, so that scaling applies to the rest."""
    if batch.offset is None or not loss.link.has_target_units:
        return batch
    return Batch(batch.X, batch.y - batch.offset, batch.weight)


def draw_sample(dataset: Dataset, loss: Loss, clip_outliers: bool = True) -> SearchSample:
    """Merge the equal rows of `dataset`, and scale their weights to the effective sample size."""
    limit = min(_MAX_ROWS, _MAX_SCORES // loss.n_scores)
    batch = dataset.sample_rows(limit)
    hashes = hash_target_rows(dataset.target, batch)
    batch = subtract_offset(batch, loss)
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.diff(hashes[order], prepend=-1))
    indices, merged_weights = order[starts], np.add.reduceat(batch.weight[order], starts)
    # Lesser weights would vanish in float32 sums, and leave the normal equations singular.
    merged_weights = merged_weights.clip(_MIN_RELATIVE_WEIGHT * merged_weights.max())
    offset = None if batch.offset is None else batch.offset[indices]
    rows = Batch(batch.X.T.take(indices, axis=1).T, batch.y[indices], merged_weights, offset)
    scaler = _build_scaler(rows, loss, clip_outliers)

    def compute_null_residuals(batch: Batch) -> Residuals:
        relative = scaler._replace(weight_scale=1 / batch.weight.mean())
        return Residuals(Objective(loss, relative.scale_batch(batch), 1).compute_null_gradient())

    units: Any = PatternUnits(rows, batch.weight)
    evidence = units.measure_initial(lambda: compute_null_residuals(rows))
    if dataset.has_groups:
        units = _sample_groups(dataset, loss, limit, evidence.dispersion)
        evidence = units.measure_initial(compute_null_residuals(units.batch))
    full_dataset = dataset if dataset.row_count > limit else None
    return SearchSample(rows, rows, scaler, evidence, units, full_dataset).apply_evidence(evidence)


def _build_scaler(rows: Batch, loss: Loss, clip_outliers: bool) -> BatchScaler:
    if not loss.has_dispersion:
        return BatchScaler()
    # An extreme `y` may be due to its offset, so only a target without one is clipped.
    bounds = compute_clip_bounds(rows.y) if clip_outliers and rows.offset is None else ClipBounds()
    center, unit = loss.compute_target_scaling(rows.y.clip(*bounds.fitted), rows.weight)

    def fit_intercept(limits: tuple[float, float]) -> FloatArray:
        return loss.fit_intercept((rows.y.clip(*limits) - center) / unit, rows.weight)

    is_loaded = bounds.fitted != bounds.averaged
    loading = (fit_intercept(bounds.averaged) - fit_intercept(bounds.fitted))[0] if is_loaded else 0
    return BatchScaler(1.0, center, unit, bounds.fitted, float(loading))


def _sample_groups(dataset: Dataset, loss: Loss, limit: int, min_dispersion: float) -> GroupUnits:
    """Return the groups of about `limit` rows of `dataset`, which is as many as are searched."""
    grouped = dataset.to_memory(limit)
    if grouped.row_count > 2 * limit:
        is_sampled = hash_rows(grouped.batch, seed=1) < limit / grouped.row_count
        grouped = grouped.take_rows(np.flatnonzero(is_sampled))
    size_ratio = min(limit / grouped.row_count, 1)
    batch = subtract_offset(grouped.batch, loss)
    return GroupUnits(batch, grouped.groups, size_ratio, min_dispersion)
