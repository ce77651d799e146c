"""The first pass over a streamed table: it counts the targets, and samples rows for typing."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray
from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules._utils.partial_sums import PartialSums
from softrules.data import training_table
from softrules.data.roles import ROLE_ARGUMENTS, Roles
from softrules.data.training_table import collect_raw_labels, is_missing_code_a_class
from softrules.io.formats.dispatch import drop_empty_unnamed_columns
from softrules.io.sources.base import BatchSource
from softrules.io.sources.cluster import DaskBatchSource, build_delayed_partitions
from softrules.io.sources.files import open_file_source
from softrules.io.sources.row_sample import RowSample, compute_present_mask
from softrules.io.typed_frames import (
    filter_rows,
    find_empty_rows,
    get_column_names,
    resolve_column_indices,
)
from softrules.schema.cells import DictionaryColumn, to_dictionary_column
from softrules.schema.limits import MAX_CLASSES
from softrules.schema.options import ReadOptions
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table
from softrules.tasks.inference import get_declared_task, infer_streamed_task
from softrules.tasks.parsers import TargetCounts, TargetReader
from softrules.tasks.targets import PARSERS

MAX_COUNTED_VALUES = 10 * MAX_CLASSES  # bounds the memory of the target's value counts


class TableProfile(NamedTuple):
    """The result of the first pass. Both samples hold the same rows, which have a target."""

    source: BatchSource
    raw_sample: Table
    typed_sample: training_table.TrainingTable
    random_mask: BoolArray  # the sample's rows that were drawn at random
    target_reader: TargetReader
    role_names: dict[str, str]  # the column of each per-row role


def profile_file(
    path: FilePath, options: ReadOptions, roles: Roles, n_jobs: Any = None, on_cluster: bool = False
) -> TableProfile:
    """Profile the file or directory at `path`."""
    roles = replace(roles, dropped=[*roles.dropped, *roles.row_roles.values()])
    expected = get_column_names([roles.target, *roles.dropped, *roles.categorical_names])
    exempt_column = None
    if options.missing:
        source = open_file_source(path, replace(options, missing=()), expected, n_jobs, on_cluster)
        exempt_column = _find_exempt_target(source, options.missing, roles)
    source = open_file_source(path, options, expected, n_jobs, on_cluster, exempt_column)
    return _profile_source(source, roles, is_from_file=True)


def profile_dask_frame(X: Any, roles: Roles) -> TableProfile:
    partitions, names = build_delayed_partitions(X, {"y": roles.target, **roles.to_arguments()})
    role_names = {role: names[ROLE_ARGUMENTS[role]] for role in roles.row_roles}
    dropped = [*roles.dropped, *role_names.values()]
    roles = replace(roles, target=names["y"], dropped=dropped, **role_names)
    return _profile_source(DaskBatchSource(partitions), roles, is_from_file=False)


def _find_exempt_target(source: BatchSource, codes: tuple[str, ...], roles: Roles) -> str | None:
    """Return the target's name if the missing `codes` do not apply to it."""
    first_batch = drop_empty_unnamed_columns(source.read_first_batch())
    index = training_table.resolve_target_index(first_batch, roles)
    name, labels = first_batch.names[index], collect_raw_labels(first_batch, index)
    if len(labels) < 2 or is_missing_code_a_class(labels, codes):  # Later batches may add labels.
        labels = set(source.sum_batches(partial(_list_labels, name), "Reading the target")[0])
    return name if is_missing_code_a_class(labels, codes) else None


def _list_labels(name: str, batch: Table) -> PartialSums:
    """Return up to three labels of column `name`, which is enough to rule out two classes."""
    return (sorted(collect_raw_labels(batch, batch.names.index(name)))[:3],)


def _profile_source(source: BatchSource, roles: Roles, is_from_file: bool) -> TableProfile:
    """Profile `source`. `roles.dropped` includes the columns of the per-row roles."""
    table = drop_empty_unnamed_columns(source.read_first_batch())
    role_names = {role: table.names[table.resolve_column(x)] for role, x in roles.row_roles.items()}
    name = None
    # The default target changes if the last column is unnamed, and empty in the first batch.
    while name != table.names[index := training_table.resolve_target_index(table, roles)]:
        label = "Reading the target" if name else "Reading the table"
        name = table.names[index]
        profile_batch = partial(_profile_batch, name, roles.task)
        sample, value_counts, present_count, empty_count = source.sum_batches(profile_batch, label)
        table = drop_empty_unnamed_columns(sample.table)
    counts = TargetCounts(value_counts, present_count, sample.source_row_count, is_from_file)
    is_categorical = not is_from_file and isinstance(table.get_column(index), DictionaryColumn)
    is_categorical |= index in resolve_column_indices(table, roles.categorical_names)
    is_numeric = index in resolve_column_indices(table, roles.numeric)
    task = roles.task or get_declared_task(is_categorical, is_numeric)
    inferred_task = task or infer_streamed_task(table, index, counts, roles.prefers_classes)
    parser = PARSERS[inferred_task](is_declared=bool(task))
    if parser.has_labels and len(value_counts) > MAX_COUNTED_VALUES:
        raise InputError(
            f"the target {name!r} has over {MAX_COUNTED_VALUES:,} different values, and the limit "
            f"is {MAX_CLASSES:,} classes: choose another target, or fit a regression"
        )
    columns = ColumnParser(table)
    target, reader = parser.parse_sample(columns, index, counts)
    if not target.present_mask.any():
        raise InputError(f"the target {name!r} is empty, or nearly so: name another with `target`")
    missing_count = counts.row_count - reader.row_count - (empty_count if is_from_file else 0)
    typed = training_table.build_training_table(columns, target, parser, roles, missing_count)
    table = filter_rows(replace(table, text_formats=columns.text_formats), target.present_mask)
    random_mask = sample.random_mask[target.present_mask]
    return TableProfile(source, table, typed, random_mask, reader, role_names)


class _BoundedCounter(Counter[Any]):
    def __add__(self, other: Any) -> "_BoundedCounter":
        return self if len(self) > MAX_COUNTED_VALUES else _BoundedCounter(super().__add__(other))


def _profile_batch(target_name: str, task: str | None, batch: Table) -> PartialSums:
    """Return a sample of `batch`, and its counts of each target, all targets and empty rows."""
    sample, value_counts = RowSample.from_batch(batch), _BoundedCounter()
    data = sample.table.get_column(batch.names.index(target_name))
    if task is None or PARSERS[task].has_labels:
        encoded = to_dictionary_column(data)
        counts = encoded.count_levels()
        used_codes = np.flatnonzero(counts)[: MAX_COUNTED_VALUES + 1].tolist()
        value_counts = _BoundedCounter({encoded.levels[i]: int(counts[i]) for i in used_codes})
        if len(encoded.levels) <= MAX_COUNTED_VALUES:  # Testing a few levels is faster.
            data = encoded
    present_count = int(np.count_nonzero(compute_present_mask(data)))
    empty_count = int(find_empty_rows(sample.table).sum()) if present_count < batch.row_count else 0
    return sample, value_counts, present_count, empty_count
