"""The audit record of a fit: data hash, fingerprints, drift baseline and leaking columns."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import IntArray
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.evaluation import fingerprints
from softrules.evaluation.drift_baseline import build_baseline, select_spread_indices
from softrules.evaluation.rare_categories import find_rare_extremes
from softrules.model import Model
from softrules.model.fitted_model import AuditRecord, RefitRecord
from softrules.schema.columns import Schema
from softrules.schema.encoding import clip_infinities, encode_table, find_present_columns
from softrules.schema.frames import to_table
from softrules.schema.table import Table
from softrules.tasks.target import Target
from softrules.tasks.weights import validate_sample_weight

MAX_SAMPLE_ROWS = 100_000  # the sample size for a table that is not in memory
_MAX_DUPLICATE_FRACTION = 0.2
_MAX_EXTRA_COLUMNS = 30
_MAX_LEAK_CHECK_ROWS = 100_000
_MIN_MINORITY_ROWS = 15  # Fewer rows outside the largest stratum can be separated by chance.
_SCREENING_ROWS = 48  # per class
_MAX_SCREENING_ERROR = 0.2  # as a fraction of the error at chance


def record_fit(model: Model, dataset: Dataset) -> Model:
    """Return `model` with the audit record of its training `dataset`."""
    sample = dataset.to_memory(MAX_SAMPLE_ROWS)
    present = range(len(dataset.schema.columns))
    audit, data_hash = _record_dataset(model, dataset, sample.batch, present, None)
    audit = replace(
        audit,
        rows=dataset.row_count,
        data_hash=data_hash,
        leaks=find_leaking_columns(sample),
        rare_extremes=find_rare_extremes(model, dataset, sample.batch),
    )
    return replace(model, audit=audit)


def record_refit(model: Model, target: Target, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """Add the rows of a refit to the audit record, which retains those that chose the rules."""
    table, schema = to_table(X), model.schema
    y, has_target = target.encode_targets(y, table.row_count)
    weights = validate_sample_weight(sample_weight, table.row_count) * has_target
    row_indices = np.flatnonzero(weights)
    table, present = table.take_rows(row_indices), find_present_columns(schema, table)
    X = clip_infinities(schema, encode_table(schema, table, present))
    batch = Batch(X, y[row_indices], weights[row_indices])
    dataset = InMemoryDataset(schema, target, batch)
    audit, data_hash = _record_dataset(model, dataset, batch, present, table)
    refits = *audit.refits, RefitRecord(dataset.row_count, data_hash)
    return replace(model, audit=replace(audit, refits=refits))


def is_training_table(
    model: Model, target: Target, dataset: Dataset, X: Any, y: Any, sample_weight: Any
) -> bool:
    """Return whether `model` was last fitted to `dataset`, which was loaded from `X` and `y`."""
    if compute_data_hash(dataset) == (data_hash := model.audit.last_fit.data_hash):
        return True
    # A refit hashes its rows by the model's schema, which may list fewer categories.
    is_compatible = len(model.schema.columns) == len(dataset.schema.columns) and all(
        saved.name == loaded.name and set(saved.categories) <= set(loaded.categories)
        for saved, loaded in zip(model.schema.columns, dataset.schema.columns, strict=True)
    )
    is_loaded_table = isinstance(dataset, InMemoryDataset) and X is not dataset
    if not (model.audit.edits and is_compatible and is_loaded_table):
        return False
    return record_refit(model, target, X, y, sample_weight).audit.last_fit.data_hash == data_hash


def compute_data_hash(dataset: Dataset) -> str:
    """Hash the features and targets, independently of row order, batching and file format."""
    return _format_data_hash(dataset, *dataset.sum_batches(_sum_row_hashes, "Hashing rows"))


def find_leaking_columns(dataset: InMemoryDataset) -> tuple[str, ...]:
    """Return the names of the columns that each predict the target almost perfectly."""
    X, y, target = dataset.batch.X, dataset.batch.y, dataset.target
    is_minority = target.assign_strata(y) != dataset.stratum_sizes.argmax()
    if np.count_nonzero(is_minority) < _MIN_MINORITY_ROWS:
        return ()
    # A small sample from inside and outside the largest stratum excludes nearly every column.
    size = _SCREENING_ROWS * max(len(target.task.output_names) - 1, 1)
    partitions = map(np.flatnonzero, (is_minority, ~is_minority))
    rows = np.concatenate([indices[:: 1 + len(indices) // size] for indices in partitions])
    rows = rows[_get_permutation(len(rows))]  # Otherwise the file's order would break ties.
    columns = np.flatnonzero(target.compute_leak_errors(X[rows], y[rows]) < _MAX_SCREENING_ERROR)
    if len(columns):
        rng = np.random.default_rng(0)
        rows = rng.permutation(select_spread_indices(len(y), _MAX_LEAK_CHECK_ROWS))
        errors = target.compute_leak_errors(X[np.ix_(rows, columns)], y[rows])
        columns = columns[errors < target.max_leak_error]
    # A complete date is known in advance. It predicts a trend, or a serially correlated target.
    leaking = (dataset.schema.columns[i] for i in columns)
    return tuple(column.name for column in leaking if column.kind != "date" or column.has_missing)


@cache
def _get_permutation(count: int) -> IntArray:
    return np.random.default_rng(0).permutation(count)


def _record_dataset(
    model: Model, dataset: Dataset, sample: Batch, present: Sequence[int], table: Table | None
) -> tuple[AuditRecord, str]:
    """Return the audit record with the fingerprints and baseline of `dataset`, and its hash.

    If a saved schema encoded `dataset` from `table`, `sample` has all its rows.
    """
    # A later table need only have the columns in use. If those distinguish too few rows, a second
    # fingerprint adds others of the `present` columns.
    used, schema, row_count = model.rules.used_indices, dataset.schema, dataset.row_count
    extended, added = sorted({*used, *present[:_MAX_EXTRA_COLUMNS]}), []
    for columns in (used or extended, extended):
        hash_batch = partial(_hash_batch, schema, columns, row_count, table)
        sums = hash_batch(sample) if table else dataset.sum_batches(hash_batch, "Hashing rows")
        names = tuple(schema.columns[i].name for i in columns)
        added.append(fingerprints.build_fingerprint(names, row_count, *sums[1:]))
        is_distinctive = added[-1].repeats <= _MAX_DUPLICATE_FRACTION
        if is_distinctive or len(columns) == len(extended) or row_count > MAX_SAMPLE_ROWS:
            break
    baseline, is_weighted = build_baseline(model, dataset, sample)
    audit = replace(
        model.audit,
        fingerprints=(*(old for old in model.audit.fingerprints if old not in added), *added),
        baseline=baseline,
        weighted=is_weighted,
    )
    return audit, _format_data_hash(dataset, sums[0])


def _hash_batch(
    schema: Schema, columns: Sequence[int], row_count: int, table: Table | None, batch: Batch
) -> PartialSums:
    """Return the partial sums of the data hash and the digest, and the sampled feature hashes."""
    hashes = fingerprints.hash_features(schema, batch.X, columns, table)
    digest = fingerprints.sum_hashes(fingerprints.hash_with_targets(hashes, batch.y))
    is_sampled = hashes < fingerprints.compute_sample_fraction(row_count)
    return *_sum_row_hashes(batch), digest, [hashes[is_sampled]]


def _sum_row_hashes(batch: Batch) -> PartialSums:
    return (fingerprints.sum_hashes(hash_rows(batch)),)


def _format_data_hash(dataset: Dataset, hash_sum: int) -> str:
    columns = [(column.name, column.kind, column.categories) for column in dataset.schema.columns]
    content = (columns, list(dataset.target.class_names), dataset.row_count, hash_sum % 2**64)
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
