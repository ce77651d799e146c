"""A dataset whose rows are one batch in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from softrules._utils.arrays import Array, IntArray
from softrules._utils.kernels import make_slices, map_in_threads
from softrules._utils.partial_sums import PartialSums, reduce_sums
from softrules._utils.progress import track_progress
from softrules.data.dataset import Batch
from softrules.data.sampling import draw_stratified_sample
from softrules.model import Model
from softrules.schema.columns import Schema
from softrules.schema.encoding import clip_infinities
from softrules.tasks.target import Target

BATCH_ROWS = 16_384


@dataclass(frozen=True)
class InMemoryDataset:
    """A `Dataset` whose `groups` and `times`, a value per row, constrain validation splits."""

    schema: Schema
    target: Target
    batch: Batch
    n_jobs: int | None = None
    groups: IntArray | None = None
    times: Array | None = None
    row_numbers: IntArray | None = None  # from 1, in the source table

    @property
    def row_count(self) -> int:
        return len(self.batch.y)

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    @cached_property
    def stratum_sizes(self) -> IntArray:
        return np.bincount(self.target.assign_strata(self.batch.y), minlength=self.target.n_strata)

    def sum_batches(self, function: Callable[[Batch], PartialSums], label: str) -> PartialSums:
        batches = [self.batch.take_rows(span) for span in make_slices(self.row_count, BATCH_ROWS)]
        results = map_in_threads(function, batches, self.n_jobs)
        return reduce_sums(track_progress(results, label, len(batches)))

    def sample_rows(self, limit: int) -> Batch:
        return self.batch if self.row_count <= limit else self._cached_sampler(limit)

    def to_memory(self, limit: int) -> "InMemoryDataset":
        return self

    def take_rows(self, indices: IntArray) -> "InMemoryDataset":
        arrays = {"groups": self.groups, "times": self.times, "row_numbers": self.row_numbers}
        taken: dict[str, Any] = {k: x[indices] for k, x in arrays.items() if x is not None}
        return replace(self, batch=self.batch.take_rows(indices), **taken)

    @cached_property
    def _cached_sampler(self) -> Callable[[int], Batch]:
        # Bind a copy, so that no reference cycle keeps the rows alive.
        return cache(partial(draw_stratified_sample, replace(self)))


def build_model_dataset(
    model: Model, target: Target, X: Array, y: Any, weight: Any = None, class_weight: Any = None
) -> InMemoryDataset:
    """Return the rows of `X`, encoded by `model`, that have a target and a weight."""
    encoded_y, weights = target.encode_rows(y, weight, len(X))
    batch = Batch(clip_infinities(model.schema, X), encoded_y, weights)
    batch = batch if weights.all() else batch.take_rows(weights > 0)
    target = target.prepare_refit(batch.y, batch.weight, class_weight)
    return InMemoryDataset(model.schema, target, batch)
