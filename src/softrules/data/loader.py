"""The loader of training data from a table in memory, a file, a directory or a Dask data frame."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from softrules._utils.errors import InputError
from softrules.data.dataset import Batch, Dataset
from softrules.data.disclosure import apply_disclosure_limits
from softrules.data.in_memory import InMemoryDataset
from softrules.data.roles import Roles, check_row_values, parse_times
from softrules.data.training_table import TrainingTable, read_training_file
from softrules.io.sources.cluster import (
    build_delayed_partitions,
    compute_collections,
    is_dask_collection,
)
from softrules.io.sources.cluster import is_dask_frame as is_dask_frame
from softrules.io.typed_frames import filter_rows
from softrules.schema.cells import to_dictionary_column
from softrules.schema.columns import Schema
from softrules.schema.frames import to_table
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions
from softrules.tasks.labels import get_target_name, is_categorical
from softrules.tasks.parsers import TargetParser
from softrules.tasks.weights import validate_sample_weight


class LoadResult(NamedTuple):
    """A `dataset`, the `table` that it encodes, and the notes of its schema's inference."""

    dataset: Dataset
    table: TrainingTable
    schema_notes: list[str]


def is_path(X: Any) -> bool:
    return isinstance(X, str | os.PathLike)


def compute_together(X: Any, *values: Any) -> list[Any]:
    """Return `X` and its per-row `values`, with any Dask collections in memory and paired."""
    lazy = {i: value for i, value in enumerate(values) if is_dask_collection(value)}
    if not (lazy or is_dask_collection(X)):
        return [X, *values]
    X, *columns = compute_collections(X, list(lazy.values()))
    computed = dict(zip(lazy, columns, strict=True))
    return [X, *(computed.get(i, value) for i, value in enumerate(values))]


def iter_tables(X: Any, schema: Schema) -> Iterable[Any]:
    """Return the rows of `X`, the input of a model with `schema`, as tables in memory."""
    if is_dask_frame(X):
        partitions, _ = build_delayed_partitions(X, {}, is_sequential=True)
        return (partition.compute().to_frame() for partition in partitions)
    if not is_path(X):
        return [X]
    from softrules.data.schema_matching import read_matched_batches

    return (batch.X for batch in read_matched_batches(X, ReadOptions(), schema))


def load_dataset(
    source: Any,
    roles: Roles,
    read_options: ReadOptions | None = None,
    *,
    parser: TargetParser | Callable[[str, str], TargetParser],
    n_jobs: int | None = None,
    is_streamed: bool = True,
    on_cluster: bool = False,
) -> LoadResult:
    """Validate and encode the training table `source`.

    A path is read in batches if `is_streamed`, by the active Dask cluster if `on_cluster`. To have
    a file's task inferred, pass as `parser` a function of the task's name and the target's name.
    """
    if not (is_path(source) or is_dask_frame(source)):
        assert isinstance(parser, TargetParser)
        source, y, *values = compute_together(source, roles.target, *roles.row_roles.values())
        roles = replace(roles, target=y, **dict(zip(roles.row_roles, values, strict=True)))
        table = TrainingTable(to_table(source), y, parser, roles)
        return _load_table(*_resolve_declared_target(table, parser, roles.categorical), n_jobs)
    from softrules.data.streaming import loading, profiling

    options, profile = read_options or ReadOptions(), None
    if isinstance(parser, TargetParser) and (parser.is_declared or not parser.has_labels):
        roles = replace(roles, task=parser.task_name)
    elif isinstance(parser, TargetParser):
        roles = replace(roles, prefers_classes=True)  # A classifier alone declares nothing.
    if is_dask_frame(source):
        profile = profiling.profile_dask_frame(source, roles)
    elif is_streamed:
        profile = profiling.profile_file(source, options, roles, n_jobs, on_cluster)
    table = profile.typed_sample if profile else read_training_file(source, options, roles)
    categorical = roles.categorical
    if not isinstance(parser, TargetParser):
        parser = parser(table.parser.task_name, table.y.name)
        categorical = table.categorical_columns or None
    table, categorical = _resolve_declared_target(table, parser, categorical)
    if profile is None:
        return _load_table(table, categorical, n_jobs)
    dataset, schema_notes = loading.build_streamed_dataset(profile, table.parser, categorical)
    features = filter_rows(table.features, profile.random_mask)
    y = table.y[profile.random_mask].reset_index(drop=True)
    notes = (*table.notes, "Streamed the table in batches.")
    dataset = apply_disclosure_limits(dataset)
    return LoadResult(dataset, replace(table, features=features, y=y, notes=notes), schema_notes)


def _resolve_declared_target(
    table: TrainingTable, parser: TargetParser, categorical: Any
) -> tuple[TrainingTable, Any]:
    """Return `table` with `parser`, and `categorical` without the target's name.

    That name, like a categorical dtype, declares the target's values to be classes.
    """
    keys = [categorical] if isinstance(categorical, str) else categorical
    name = get_target_name(table.y)
    is_named = parser.has_labels and isinstance(keys, list | tuple | set) and name in keys
    if is_named := is_named and name not in table.features.names:
        categorical = [key for key in keys if key != name] or None
    if is_named or is_categorical(table.y):
        parser = replace(parser, is_declared=True)
    return table if parser is table.parser else replace(table, parser=parser), categorical


def _load_table(table: TrainingTable, categorical: Any, n_jobs: int | None) -> LoadResult:
    """Encode `table` as one batch. A row without a target or weight affects not even the schema."""
    features, row_count = table.features, table.features.row_count
    if 0 in (shape := (row_count, len(features.names))):
        noun = "feature" if row_count else "sample"
        raise InputError(f"X has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
    weights = validate_sample_weight(table.roles.weight, row_count)
    target, (y, present_mask), keep_mask = table.parser.parse_target(table.y, weights)
    rows: Any = slice(None)
    if not keep_mask.all():
        rows = np.flatnonzero(keep_mask)
        # Whether a category such as NA is missing depends on the remaining rows.
        features = replace(features.take_rows(rows), is_typed=False)
        missing_count = table.missing_target_count + int(np.count_nonzero(~present_mask))
        table = replace(table, missing_target_count=missing_count)
    if target.name not in features.names and (formats := table.parser.infer_formats(table.y)):
        features = replace(features, column_formats=features.column_formats | formats)
    is_from_file = table.target_index is not None  # Its reader has noted the suspect lines.
    notes = [] if is_from_file else table.parser.list_notes(table.y, (y, present_mask))
    schema, X = infer_schema(features, target.name, categorical, notes)
    arguments = table.roles.to_arguments()
    arguments.pop("sample_weight", None)
    values = {key: check_row_values(x, key, row_count).iloc[rows] for key, x in arguments.items()}
    groups = None
    if "groups" in values:  # Rows with no group may belong to the same one, so they stay together.
        groups = pd.factorize(values["groups"], use_na_sentinel=False)[0]
    elif schema.group:
        keys = features.get_column(features.names.index(schema.group))
        groups = to_dictionary_column(keys).codes + 1
    times = parse_times(values["times"]) if "times" in values else None
    offset = values["offset"].to_numpy(float, na_value=np.nan) if "offset" in values else None
    if offset is not None and not np.isfinite(offset).all():
        raise InputError("`offset` needs a finite number for each row")
    batch = Batch(X, y[rows], weights[rows], offset)
    source_mask = np.ones(row_count, bool) if table.source_mask is None else table.source_mask
    row_numbers = np.flatnonzero(source_mask)[rows] + 1
    dataset = InMemoryDataset(schema, target, batch, n_jobs, groups, times, row_numbers)
    return LoadResult(apply_disclosure_limits(dataset), table, notes)
