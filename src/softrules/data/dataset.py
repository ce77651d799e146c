"""Batches of encoded rows, their hashes, and the interface of a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel, make_slices, subroutine
from softrules._utils.partial_sums import PartialSums
from softrules.schema.columns import Schema
from softrules.tasks.target import Target

_HASH_BLOCK_ROWS = 4096  # A block fits in the CPU cache.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NAN_BITS, _INFINITY_BITS = np.array([np.nan, np.inf]).view(np.uint64)
_MAGNITUDE_MASK = np.uint64(2**63 - 1)


@dataclass(frozen=True)
class Batch:
    """Encoded rows with positive weights.

    `y` has shape (rows,) or, for a task with several target columns, (rows, k). `offset` is added
    to each row's scores before the link, and None stands for zero.
    """

    X: FloatArray
    y: Array
    weight: FloatArray
    offset: FloatArray | None = None

    def take_rows(self, rows: Any) -> "Batch":
        offset = None if self.offset is None else self.offset[rows]
        return Batch(self.X[rows], self.y[rows], self.weight[rows], offset)


class Dataset(Protocol):
    """Training rows in memory or streamed. Their weights exclude class weights."""

    @property
    def schema(self) -> Schema: ...

    @property
    def target(self) -> Target: ...

    @property
    def row_count(self) -> int: ...

    @property
    def has_groups(self) -> bool: ...

    @property
    def stratum_sizes(self) -> IntArray:
        """The row count of each of the target's strata."""

    def sum_batches(self, function: Callable[[Batch], PartialSums], label: str) -> PartialSums:
        """Sum `function` over the batches, item by item, and report progress as `label`."""

    def sample_rows(self, limit: int) -> Batch:
        """Return all rows or, if they exceed `limit`, an unbiased sample of about that size."""

    def to_memory(self, limit: int) -> Any:
        """Return an `InMemoryDataset` with groups and times: a sample if the rows are streamed."""


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Return the rows of `batches`, which all have an offset or all have none."""
    names = [name for name, array in vars(batches[0]).items() if array is not None]
    return Batch(**{name: np.concatenate([getattr(x, name) for x in batches]) for name in names})


def hash_target_rows(target: Target, batch: Batch) -> FloatArray:
    """Return `hash_rows` of `batch`, with the `target`'s hash keys in place of `y`."""
    # Keys are quantised over the range of `y`, which an offset can make far wider than the noise.
    keys = target.compute_hash_keys(batch.y) if batch.offset is None else batch.y
    # Large integer keys are hashed as floats, or their bits can cancel those of the first feature.
    return hash_rows(Batch(batch.X, keys.astype(batch.y.dtype), batch.weight, batch.offset))


def hash_rows(batch: Batch, seed: int = 0) -> FloatArray:
    """Return a number in [0, 1) per row that depends only on its `X`, `y` and `offset`."""
    y, *extra_columns = np.atleast_2d(batch.y.T)
    if batch.offset is not None:
        extra_columns.append(batch.offset)
    if y.dtype.kind == "f":
        states = (y.astype(float) + 0.0).view(np.uint64) * _HASH_MULTIPLIER
        states = (states ^ states >> np.uint64(29)) * _HASH_MULTIPLIER + np.uint64(seed + 1)
    else:
        states = (y.astype(np.uint64) << np.uint64(32)) + np.uint64(seed + 1)
    hashes = np.empty(len(states))
    for block in make_slices(len(states), _HASH_BLOCK_ROWS):
        columns = batch.X[block].T
        if extra_columns:
            columns = np.vstack([columns, *(column[block] for column in extra_columns)])
        bits = np.ascontiguousarray(columns, np.float64).view(np.uint64)
        _hash_columns(bits, states[block], hashes[block])
    return hashes


@kernel
def _hash_columns(columns: Any, states: Any, hashes: FloatArray) -> None:
    for j in range(len(columns)):
        column = columns[j]
        for i in range(len(states)):
            # Give all NaNs one bit pattern, and likewise -0.0 and 0.0.
            magnitude = column[i] & _MAGNITUDE_MASK
            bits = column[i] if magnitude else magnitude
            states[i] = _mix_bits(states[i] ^ (_NAN_BITS if magnitude > _INFINITY_BITS else bits))
    for i in range(len(states)):
        hashes[i] = np.int64(_mix_bits(states[i]) >> np.uint64(11)) / 2.0**53


@subroutine
def _mix_bits(state: Any) -> Any:
    state = (state ^ state >> np.uint64(32)) * _HASH_MULTIPLIER
    return state ^ state >> np.uint64(29)
