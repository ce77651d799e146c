"""A dataset whose stored, parsed batches are encoded again for each pass."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from softrules._utils.arrays import Array, IntArray
from softrules._utils.kernels import make_slices
from softrules._utils.partial_sums import PartialSums, reduce_sums
from softrules.data.dataset import Batch, concatenate_batches
from softrules.data.in_memory import BATCH_ROWS, InMemoryDataset
from softrules.data.sampling import draw_stratified_sample
from softrules.data.streaming.parsing import ParsedBatch
from softrules.io.sources.base import BatchSource
from softrules.schema.cells import DictionaryColumn
from softrules.schema.columns import Column, Schema
from softrules.tasks.target import Target

_MILLISECONDS_PER_DAY = 86_400_000


@dataclass(frozen=True)
class BatchEncoder:
    """Encodes parsed batches. The dicts are keyed by the index of a schema column."""

    source_indices: list[int]  # each schema column's index in a parsed batch
    category_codes: dict[int, dict[Any, float]]
    clip_bounds: dict[int, tuple[float, float]]
    encode_y: Callable[[Array], Array]
    appended_roles: tuple[str, ...] = ()  # roles that follow the features in `X`

    def __call__(self, batch: ParsedBatch) -> Batch:
        columns = [batch.columns[i] for i in self.source_indices]
        columns += [batch.roles[role] for role in self.appended_roles]
        X = np.empty((len(batch.y), len(columns)), order="F")
        for i, data in enumerate(columns):
            if isinstance(data, DictionaryColumn):
                data = data.map_levels([self.category_codes[i].get(x, np.nan) for x in data.levels])
            X[:, i] = data
        for i, bounds in self.clip_bounds.items():
            X[:, i] = X[:, i].clip(*bounds)
        offset = batch.roles["offset"].astype(float) if "offset" in batch.roles else None
        return Batch(X, self.encode_y(batch.y), batch.weights, offset)


@dataclass(frozen=True)
class StreamedDataset:
    """A `Dataset` over the parsed batches of `source`."""

    schema: Schema
    target: Target
    stratum_sizes: IntArray
    source: BatchSource
    encoder: BatchEncoder
    role_columns: dict[str, Column]
    _sample_cache: dict[int, Batch] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return int(self.stratum_sizes.sum())

    @property
    def has_groups(self) -> bool:
        return "group" in self.role_columns

    def sum_batches(self, function: Callable[[Batch], PartialSums], label: str) -> PartialSums:
        return self.source.sum_batches(partial(_sum_encoded, self.encoder, function), label)

    def sample_rows(self, limit: int) -> Batch:
        if self.row_count <= limit:
            return concatenate_batches(*self.sum_batches(_wrap_batch, "Gathering rows"))
        if limit not in self._sample_cache:
            self._sample_cache[limit] = draw_stratified_sample(self, limit)
        return self._sample_cache[limit]

    def to_memory(self, limit: int) -> InMemoryDataset:
        dataset, width = self, len(self.schema.columns)
        if names := tuple(role for role in ("group", "time") if role in self.role_columns):
            encoder = replace(self.encoder, appended_roles=names)
            dataset = replace(self, encoder=encoder, _sample_cache={})
        sample = dataset.sample_rows(limit)
        batch = replace(sample, X=sample.X[:, :width])
        if self.row_count > limit and np.allclose(batch.weight, 1, rtol=0.01):
            batch = replace(batch, weight=np.ones(len(batch.y)))  # No stratum was oversampled.
        roles = dict(zip(names, sample.X[:, width:].T, strict=True))
        groups = np.unique(roles["group"], return_inverse=True)[1] if "group" in roles else None
        times = roles.get("time")
        if times is not None and self.role_columns["time"].kind == "date":
            times = np.rint(times * _MILLISECONDS_PER_DAY).astype("M8[ms]")
        return InMemoryDataset(self.schema, self.target, batch, None, groups, times)


def _sum_encoded(
    encode: BatchEncoder, function: Callable[[Batch], PartialSums], parsed: ParsedBatch
) -> PartialSums:
    if not len(parsed.y):
        return ()
    batch = encode(parsed)
    return reduce_sums(
        function(batch.take_rows(span)) for span in make_slices(len(batch.y), BATCH_ROWS)
    )


def _wrap_batch(batch: Batch) -> PartialSums:
    return ([batch],)
