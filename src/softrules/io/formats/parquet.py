"""The Parquet reader, which applies the column metadata that pandas and Dask store."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from softrules._utils.errors import InputError
from softrules._utils.translation import mark_for_translation
from softrules.io.formats.byte_source import ByteSource
from softrules.io.formats.size_limits import (
    MAX_LOADED_BYTES,
    MIN_CELL_BYTES,
    check_decompressed_size,
)
from softrules.schema.cells import ColumnData, to_dictionary_column
from softrules.schema.column_format import ColumnFormat, from_attrs
from softrules.schema.frames import wrap_arrow_table
from softrules.schema.table import Table

BATCH_CELLS = 1 << 20
_SCAN_ROWS = 1 << 12
_SHORT_TEXT_BYTES = 64  # The limit on cells also bounds the memory of shorter text.
_UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")


def compute_batch_size(column_count: int) -> int:
    return max(100, BATCH_CELLS // max(column_count, 8))


def read_parquet(source: ByteSource) -> Table:
    with source.open_stream() as stream:
        file = _open_parquet(buffer := pa.BufferReader(stream.read()))
    _check_repeated_text(buffer, file.metadata, range(file.num_row_groups))
    if not file.metadata.num_rows:
        raise InputError("the file has no rows")
    return _to_table(file.read(), file.schema_arrow)


def iter_parquet_batches(source: ByteSource, row_groups: range) -> Iterator[Table]:
    with source.open_seekable() as stream:
        file = _open_parquet(stream, is_streamed=True, buffer_size=1 << 20, pre_buffer=False)
        _check_repeated_text(stream, file.metadata, row_groups)
        row_offset = sum(file.metadata.row_group(i).num_rows for i in range(row_groups.start))
        batch_size, schema = compute_batch_size(file.metadata.num_columns), file.schema_arrow
        for batch in file.iter_batches(batch_size, row_groups, use_threads=False):
            if batch.num_rows:
                yield _to_table(batch, schema).attach_location("", row_offset)
            row_offset += batch.num_rows


def _open_parquet(
    stream: Any, is_streamed: bool = False, **options: Any
) -> pyarrow.parquet.ParquetFile:
    import pandas.core.arrays.arrow.extension_types  # noqa: F401  (registers periods and intervals)

    # Spark's dates, such as 9999-12-31, overflow in nanoseconds.
    file = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)
    row_groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
    # Run-length encoding precedes compression, so each cell has a minimum size.
    size = sum(
        max(x.total_byte_size, MIN_CELL_BYTES * x.num_rows * x.num_columns) for x in row_groups
    )
    check_decompressed_size(size, stream.seek(0, io.SEEK_END), is_streamed)
    return file


def _check_repeated_text(stream: Any, metadata: Any, row_groups: range) -> None:
    """Raise if long dictionary entries, which Arrow copies to each cell, exceed the size limit."""
    names = {j: x.path for j, x in enumerate(metadata.schema) if x.physical_type == "BYTE_ARRAY"}
    options = {"read_dictionary": [*names.values()], "buffer_size": 1 << 16, "pre_buffer": False}
    file = pyarrow.parquet.ParquetFile(stream, metadata=metadata, **options)
    size, file_size = 0, stream.seek(0, io.SEEK_END)
    for i, j in product(row_groups, names):
        chunk = metadata.row_group(i).column(j)
        stored_size, count = chunk.total_uncompressed_size, chunk.num_values
        is_small = stored_size * count * len(row_groups) <= MAX_LOADED_BYTES
        # Arrow cannot read a delta encoding as a dictionary.
        if is_small or any(encoding.startswith("DELTA") for encoding in chunk.encodings):
            continue
        for batch in file.iter_batches(_SCAN_ROWS, [i], [names[j]], use_threads=False):
            if not isinstance(cells := batch.column(0), pa.DictionaryArray):
                break
            lengths = pc.binary_length(cells.dictionary)  # of the row group's whole dictionary
            if (pc.max(lengths).as_py() or 0) <= max(_SHORT_TEXT_BYTES, 10 * stored_size / count):
                break
            size += pc.sum(lengths.take(cells.indices)).as_py() or 0
            check_decompressed_size(size, file_size, is_streamed=True)


def _to_table(data: pa.Table | pa.RecordBatch, schema: pa.Schema) -> Table:
    """Convert `data`. A named pandas index comes first and, as in pandas, is not a feature."""
    table, metadata = wrap_arrow_table(data), schema.pandas_metadata or {}
    fields = metadata.get("columns", ())
    categorical = {f.get("field_name") for f in fields if f.get("pandas_type") == "categorical"}
    index_names = [name for name in metadata.get("index_columns", ()) if isinstance(name, str)]
    attrs = json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    index_format = ColumnFormat(left_out=mark_for_translation("index"))
    formats = table.column_formats | from_attrs(attrs) | dict.fromkeys(index_names, index_format)

    def get_column(i: int) -> ColumnData:
        cells = table.get_column(i)
        return to_dictionary_column(cells) if table.names[i] in categorical else cells

    indices = [i for i, name in enumerate(table.names) if not name.startswith(_UNNAMED_INDEXES)]
    indices.sort(key=lambda i: table.names[i] not in index_names)
    return replace(table, get_column=get_column, column_formats=formats).select_columns(indices)
