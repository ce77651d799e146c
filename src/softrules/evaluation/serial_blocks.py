"""Give serially correlated training rows contiguous blocks as their groups."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules.data.dataset import Batch, Dataset, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.evaluation.audit import MAX_SAMPLE_ROWS
from softrules.metrics.serial_correlation import find_serial_blocks
from softrules.schema.cells import to_floats
from softrules.schema.columns import Column, Schema
from softrules.tasks.target import Target


def assign_serial_blocks(dataset: Any) -> Dataset:
    """Return `dataset` with blocks as groups, or itself if it has groups or independent rows."""
    result: Dataset = dataset
    if isinstance(dataset, InMemoryDataset):
        if dataset.groups is None:
            blocks = find_row_blocks(dataset.schema, dataset.target, dataset.batch, dataset.times)
            result = dataset if blocks is None else replace(dataset, groups=blocks)
    elif not dataset.has_groups:
        if dataset.row_count > MAX_SAMPLE_ROWS:
            result = _assign_streamed_blocks(dataset)
        else:
            rows = dataset.to_memory(MAX_SAMPLE_ROWS)
            result = dataset if (blocked := assign_serial_blocks(rows)) is rows else blocked
    return result


def find_row_blocks(schema: Schema, target: Target, batch: Batch, times: Any) -> IntArray | None:
    """Return each row's block in the first order that shows serial correlation, if any does.

    The orders are that of `times`, that of the rows, and that of each date column.
    """
    kinds, observed = [column.kind for column in schema.columns], target.to_outputs(batch.y)
    dates: list[FloatArray] = [batch.X[:, i] for i, kind in enumerate(kinds) if kind == "date"]
    for key in [*([] if times is None else [to_floats(times)]), None, *dates]:
        order = None if key is None else np.argsort(key, kind="stable")
        if (blocks := find_serial_blocks(batch.X, observed, kinds, order)) is not None:
            return blocks
    return None


def _assign_streamed_blocks(dataset: Any) -> Dataset:
    """Measure the block length on the first batch, and divide every batch by it."""
    result: Dataset = dataset
    first = dataset.encoder(dataset.source.read_first_batch())
    kinds = [column.kind for column in dataset.schema.columns]
    blocks = find_serial_blocks(first.X, dataset.target.to_outputs(first.y), kinds)
    if blocks is not None:
        add_blocks = partial(_add_blocks, dataset.encoder, len(blocks) // (blocks.max() + 1))
        source = dataset.source.map_persist(add_blocks, "Dividing the rows into blocks")
        roles = dataset.role_columns | {"group": Column("", "category")}
        result = replace(dataset, source=source, role_columns=roles, _sample_cache={})
    return result


def _add_blocks(encode: Any, block_length: int, parsed: Any) -> Any:
    """Return the batch `parsed` with blocks as groups, numbered on from a hash of its first row."""
    first_key = np.floor(hash_rows(encode(parsed).take_rows(slice(1))).sum() * 2.0**50)
    keys = first_key + np.arange(len(parsed.y)) // block_length
    return parsed._replace(roles=parsed.roles | {"group": keys})
