"""Detect a file's format from its content, and call the reader for that format."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules.io.formats.arff import is_arff, read_arff
from softrules.io.formats.byte_source import ByteSource
from softrules.io.formats.delimited import DelimitedReader
from softrules.io.formats.parquet import iter_parquet_batches, read_parquet
from softrules.io.formats.stata_sas_spss import read_statistical_file
from softrules.io.formats.text_decoding import TextFile
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, make_default_name

_SIGNATURES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[^ -~]",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SAS": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "SPSS": rb"\$FL[23]@",
    "PDF": rb"%PDF-",
    "JSON": rb'\[\{|\{"|[\[{]\r?\n',
}


@contextmanager
def wrap_file_errors(path: FilePath) -> Iterator[None]:
    """Convert any error in a file's content to a one-line `InputError` that names `path`."""
    errors = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, OSError)
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path}: ", f"{Path(path).expanduser()}{os.sep}")):
            raise
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "that encoding")
        raise InputError(f"{path}: cannot decode the file as {encoding}: set `encoding`") from error
    except errors as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path}: the file is corrupt or truncated ({cause})") from error


def open_table(
    path: FilePath, options: ReadOptions, expected: Collection[str] = (), keep_text: bool = True
) -> Table:
    """Read all rows, without applying missing codes. `expected` are names in the header.

    Unless `keep_text` is true, Arrow may parse unambiguous numbers and dates, which is faster.
    """
    reader = _open_reader(path, options, expected)
    table = reader.read_table(keep_text) if isinstance(reader, DelimitedReader) else next(reader)
    return _apply_options(drop_empty_unnamed_columns(table), options)


def open_batches(
    path: FilePath,
    options: ReadOptions,
    expected: Collection[str],
    span: range | None,
    lines_before: int = 0,
) -> Iterator[Table]:
    """Read the rows in batches, without dropping empty columns or applying missing codes.

    `span` selects Parquet row groups or, if `is_splittable`, the bytes of complete lines that
    follow the first `lines_before` lines.
    """
    reader = _open_reader(path, options, expected, span, is_streamed=True)
    if isinstance(reader, DelimitedReader):
        reader = reader.iter_tables(span, lines_before, tail_batch_count=2)
    return (_apply_options(table, options) for table in reader if table.row_count)


def detect_format(source: ByteSource) -> str:
    """Return "text", "parquet", or a format that cannot be streamed, such as "workbook"."""
    prefix = source.read_prefix(32)
    return next((name for name, magic in _SIGNATURES.items() if re.match(magic, prefix)), "text")


def is_splittable(path: FilePath, options: ReadOptions) -> bool:
    """Return whether `path` is delimited text that can be read from the start of any line."""
    source = ByteSource(path, options.sheet)
    is_plain_text = source.is_plain_file and detect_format(source) == "text"
    if not is_plain_text or b"\0" in source.read_prefix(1024):
        return False
    return not is_arff(TextFile(source, options.encoding).iter_lines())


def _open_reader(
    path: FilePath,
    options: ReadOptions,
    expected: Collection[str],
    row_groups: range | None = None,
    is_streamed: bool = False,
) -> DelimitedReader | Iterator[Table]:
    """Return a reader for delimited text, or the tables of any other format."""
    if options.decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {options.decimal!r}")
    if (line := options.header_line) is not None and (not isinstance(line, int) or line < 1):
        raise InputError(f"`header_line` must be an integer of at least 1, not {line!r}")
    if line and options.header is False:
        raise InputError("`header_line` cannot be used with `header=False`")
    source = ByteSource(path, options.sheet, is_streamed)
    match file_format := detect_format(source):
        case "text":
            file = TextFile(source, options.encoding)
            if not is_arff(file.iter_lines()):
                return DelimitedReader(file, options, expected)
            source.limit_to_memory()
            table = read_arff(file.iter_lines())
            table.notes = file.notes + table.notes
        case "parquet":
            if row_groups is not None:
                return iter_parquet_batches(source, row_groups)
            table = read_parquet(source)
        case "workbook":
            from softrules.io.formats.excel import read_workbook

            table = read_workbook(source, options, expected)
        case "Stata" | "SAS" | "SPSS":
            table = read_statistical_file(source, file_format)
        case _:
            raise InputError(f"the file is {file_format}, which is not a supported table format")
    return iter([table])


def _apply_options(table: Table, options: ReadOptions) -> Table:
    decimal = options.decimal or table.text_format.decimal
    text_format = replace(table.text_format, decimal=decimal, day_first=options.day_first)
    return replace(table, text_format=text_format)


def drop_empty_unnamed_columns(table: Table) -> Table:
    """Drop the empty, unnamed columns that spreadsheets export on either side of a table."""

    def is_padding(i: int) -> bool:
        if table.names[i] != make_default_name(i):
            return False
        cells = table.get_column(i)
        is_text = isinstance(cells, pa.Array | pa.ChunkedArray)
        return is_text and not pc.max(pc.binary_length(cells)).as_py()

    indices = [i for i in range(len(table.names)) if not (table.has_names and is_padding(i))]
    while len(indices) > 1 and table.row_count >= 10 and is_padding(indices[-1]):
        indices.pop()
    return table if len(indices) == len(table.names) else table.select_columns(indices)
