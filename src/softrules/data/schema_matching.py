"""Reading of a file with a fitted model's schema: at once, in batches or as a sample."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from softrules._utils.arrays import Array, BoolArray
from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules.data.source_rows import absorb_empty_batches, set_source_mask
from softrules.io.formats.dispatch import drop_empty_unnamed_columns, open_table, wrap_file_errors
from softrules.io.sources.base import LocalBatchSource
from softrules.io.sources.files import is_large_input, open_file_source
from softrules.io.sources.row_sample import RowSample, compute_present_mask
from softrules.io.typed_frames import build_frame, filter_rows
from softrules.schema import cells
from softrules.schema.categories import canonicalize_categories
from softrules.schema.cells import DictionaryColumn, to_canonical_text, to_dictionary_column
from softrules.schema.coercion import coerce_column, infer_text_formats
from softrules.schema.column_format import ColumnFormat
from softrules.schema.columns import UNSEEN_CODE, Column, Schema
from softrules.schema.encoding import encode_categories, find_source_indices
from softrules.schema.missing import apply_missing_codes
from softrules.schema.options import ReadOptions
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, TextFormat, make_default_name
from softrules.schema.type_inference import TypedColumn
from softrules.tasks.target import Target
from softrules.tasks.targets import PARSERS


@dataclass(frozen=True)
class MatchedFile:
    """A file's rows, in order, with their targets `y` if those were requested."""

    path: FilePath
    schema: Schema
    table: Table
    y: Array | None = None
    source_row_count: int | None = None  # the file's row count, if `table` is a sample
    source_mask: BoolArray | None = None  # marks the rows that have a target, if `y` is set

    @cached_property
    def X(self) -> pd.DataFrame:
        """The training table's columns, typed as in training. An excluded one is empty.

        A file that lacks some keeps its own columns, as the model may not need the others.
        """
        schema, table, parser = self.schema, self.table, ColumnParser(self.table)
        empty, names = np.full(table.row_count, np.nan), list(table.names)
        typed_columns: list[TypedColumn] = [empty] * len(names)
        with wrap_file_errors(self.path):
            indices = find_source_indices(schema, table, required_indices=())
            for column, i in zip(schema.columns, indices, strict=True):
                if i is not None:
                    names[i] = column.name
                    parse = _match_categories if column.kind == "category" else coerce_column
                    typed_columns[i] = parse(parser, i, column)
        for note in parser.notes:
            warnings.warn(f"{self.path}: {note}", stacklevel=2)
        columns = dict(zip(names, typed_columns, strict=True))
        if None not in indices:
            columns = {name: columns.get(name, empty) for name in schema.names}
        if schema.group and (index := table.find_column(schema.group)) is not None:
            groups = to_dictionary_column(table.get_column(index))
            columns[schema.group] = canonicalize_categories(groups)
        formats = {x.name: ColumnFormat(unit=x.unit) for x in schema.columns if x.unit}
        frame = build_frame(columns, columns.values(), table.row_count, formats)
        if (mask := self.source_mask) is not None:
            set_source_mask(frame, mask if self.source_row_count in (None, len(mask)) else None)
        return frame

    def check_held_out(self, is_claimed: bool, training_row_count: int) -> None:
        """Reject the claim for a sample whose file, which is not hashed, has the training size."""
        if is_claimed and self.source_row_count == training_row_count:
            problem = "has as many rows as the training table, so it may be that table"
            raise InputError(f"{self.path} {problem}")

    def get_raw_column(self, key: str | int) -> pd.Series:
        """Return the unparsed text of the column with the name or 1-based position `key`."""
        with wrap_file_errors(self.path):
            index = self.table.resolve_column(key)
        codes, levels = to_dictionary_column(self.table.get_column(index))
        texts = [x.strip() if isinstance(x, str) else to_canonical_text(x) for x in levels]
        values = np.array([*texts, None], dtype=object)[codes]
        return pd.Series(values, name=self.table.names[index], dtype=object)


def read_matched_file(
    path: FilePath, read: ReadOptions, schema: Schema, target: Target | None = None, key: Any = None
) -> MatchedFile:
    """Read all rows or, given `target`, those with a value in column `key` (default: its name)."""
    with wrap_file_errors(path):
        table = open_table(path, read, [*schema.names, schema.target])
        # In a short file, a row of the model's categories may have been detected as the header.
        is_doubtful = read.header is None and set(table.names).isdisjoint(schema.names)
        if is_doubtful and any(x.codes.keys() & set(table.names) for x in schema.columns):
            table = open_table(path, replace(read, header=False))
        exempt_index = find_exempt_target_index(table, read, schema, target, key)
        table = apply_missing_codes(_align_names(table, schema), read.missing, exempt_index)
        return match_table(path, table, schema, target, key)


def find_exempt_target_index(
    table: Table, read: ReadOptions, schema: Schema, target: Target | None, key: Any
) -> int | None:
    """Return the target's index if a missing code is one of its classes, so does not apply."""
    classes = set(map(to_canonical_text, target.class_names if target else ()))
    if classes.isdisjoint(map(to_canonical_text, read.missing)):
        return None
    return _find_target_index(_align_names(table, schema), schema, key)


def match_table(
    path: FilePath, table: Table, schema: Schema, target: Target | None = None, key: Any = None
) -> MatchedFile:
    """Match `table`, which was read from `path`, as `read_matched_file` does."""
    table = _align_names(table, schema)
    schema = msgspec.structs.replace(schema, named=True)
    if target is None:
        return MatchedFile(path, schema, table)
    index = _find_target_index(table, schema, key)
    source = schema.target_column or Column(schema.target, "number")
    y, present_mask = PARSERS[target.task_type.name]().match_column(table, index, target, source)
    if not present_mask.any():
        raise InputError(f"no row has a value of the target {table.names[index]!r}")
    table = filter_rows(table, present_mask)
    return MatchedFile(path, schema, table, y[present_mask], source_mask=present_mask)


def _align_names(table: Table, schema: Schema) -> Table:
    """Return `table` with the training names by position, if it or `schema` has no names."""
    names, width = schema.names, len(table.names)
    index = len(names) if schema.target_position is None else schema.target_position
    all_names = (*names[:index], schema.target, *names[index:])
    had_names = schema.named and all_names != tuple(map(make_default_name, range(len(all_names))))
    if table.has_names and (had_names or any(name in table.names for name in names)):
        return table
    if width == len(names):
        return replace(table, names=names, has_names=True)
    if width == len(all_names) and (schema.target_position is not None or not had_names):
        return replace(table, names=all_names, has_names=True)
    raise InputError(
        f"the {'model' if table.has_names else 'file'} has no column names, so columns are matched "
        f"by position, but the file has {width} and the model takes {len(names)}"
    )


def _find_target_index(table: Table, schema: Schema, key: Any) -> int:
    index = table.find_column(schema.target) if key is None else table.resolve_column(key)
    if index is None:
        raise InputError(f"the target {schema.target!r} is not a column: name it with `target`")
    return index


def _match_categories(parser: ColumnParser, index: int, column: Column) -> DictionaryColumn:
    """Return column `index` with each known category spelled as in `column`."""
    codes, levels = to_dictionary_column(parser.table.get_column(index))
    has_null_token = parser.table.text_format.is_unquoted_na_null
    if has_null_token and not column.ignores_case and "NA" in column.categories:
        # A model of format 1 learned R's missing value as a category.
        codes, levels = codes % (len(levels) + 1), [*levels, "NA"]
    model_codes = encode_categories(column, DictionaryColumn(np.arange(len(levels)), levels))
    name_by_code = dict(enumerate(column.categories))
    names = (
        to_canonical_text(level) if code == UNSEEN_CODE else name_by_code.get(code)
        for level, code in zip(levels, model_codes, strict=True)
    )
    return cells.rename_levels(DictionaryColumn(codes, levels), names)


def read_matched_batches(
    path: FilePath, read: ReadOptions, schema: Schema, target: Target | None = None, key: Any = None
) -> Iterator[MatchedFile]:
    """Yield the rows of `read_matched_file` in order. A small file is one batch."""
    if not is_large_input(path):
        yield read_matched_file(path, read, schema, target, key)
        return
    source, sample = _sample_file(path, read, schema, target, key)
    table = drop_empty_unnamed_columns(sample.table)
    column_indices = [sample.table.names.index(name) for name in table.names]
    with wrap_file_errors(path):
        file = match_table(path, table, schema)
        # Resolve 1,234 and 1/2/2024 once, so that all batches are parsed alike.
        formats = _infer_feature_formats(file)
        if target:
            index = file.table.resolve_column(schema.target if key is None else key)
            if not PARSERS[target.task_type.name].has_labels:
                column = schema.target_column or Column(schema.target, "number")
                formats |= infer_text_formats(file.table, [column], [index])

    def match_batch(batch: Table) -> tuple[MatchedFile | None, BoolArray]:
        batch = replace(batch.select_columns(column_indices), text_formats=formats)
        if target and not _has_targets(batch.get_column(index), target):
            return None, np.zeros(batch.row_count, bool)
        file = match_table(path, batch, schema, target, key)
        return file, np.ones(
            batch.row_count, bool
        ) if file.source_mask is None else file.source_mask

    is_empty = True
    batches = source.map_batches(match_batch, "Predicting")
    for file, mask in absorb_empty_batches(batches) if target else batches:
        is_empty = False
        yield replace(file, source_mask=mask) if target else file
    if is_empty:
        raise InputError(f"{path}: no row has a value of the target")


def read_matched_row(path: FilePath, read: ReadOptions, schema: Schema, row: int) -> MatchedFile:
    """Read the row with the 1-based number `row`."""
    row_count = 0
    for batch in read_matched_batches(path, read, schema):
        if row <= row_count + batch.table.row_count:
            with wrap_file_errors(path):
                formats = _infer_feature_formats(batch)
            table = batch.table.take_rows(np.array([row - 1 - row_count]))
            return replace(batch, table=replace(table, text_formats=formats))
        row_count += batch.table.row_count
    raise InputError(f"there is no row {row:,}: the table has {row_count:,}")


def read_matched_sample(
    path: FilePath, read: ReadOptions, schema: Schema, target: Target | None = None, key: Any = None
) -> MatchedFile:
    """Return `read_matched_file` or, for a large file, a random sample with a note of that."""
    if not is_large_input(path):
        return read_matched_file(path, read, schema, target, key)
    sample = _sample_file(path, read, schema, target, key)[1]
    table = drop_empty_unnamed_columns(sample.table).take_rows(np.flatnonzero(sample.random_mask))
    if table.row_count < (row_count := sample.source_row_count):
        note = f"Used a random sample of {table.row_count:,} of the {row_count:,} rows."
        table = replace(table, notes=(*table.notes, note))
    with wrap_file_errors(path):
        return replace(match_table(path, table, schema, target, key), source_row_count=row_count)


def _infer_feature_formats(file: MatchedFile) -> dict[str, TextFormat]:
    indices = find_source_indices(file.schema, file.table, required_indices=())
    return infer_text_formats(file.table, file.schema.columns, indices)


def _has_targets(data: cells.ColumnData, target: Target) -> bool:
    """Return whether `data` has a value, counting a token such as NA if it is a class."""
    if compute_present_mask(data).any():
        return True
    codes, levels = to_dictionary_column(data)
    return any(str(levels[code]).strip() in target.class_names for code in set(codes) - {-1})


def _sample_file(
    path: FilePath, read: ReadOptions, schema: Schema, target: Target | None, key: Any
) -> tuple[LocalBatchSource, RowSample]:
    expected = [*schema.names, schema.target]
    source = open_file_source(path, read, expected)
    if read.missing:
        batch = drop_empty_unnamed_columns(source.read_first_batch())
        with wrap_file_errors(path):
            index = find_exempt_target_index(batch, read, schema, target, key)
        if index is not None:
            source = open_file_source(path, read, expected, exempt_column=batch.names[index])
    assert isinstance(source, LocalBatchSource)
    [sample] = source.sum_batches(lambda x: (RowSample.from_batch(x),), "Reading the table")
    return source, sample
