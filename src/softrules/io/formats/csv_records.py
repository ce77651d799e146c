"""Split delimited text into records and cells with Arrow's CSV parser."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from softrules._utils.arrays import IntArray

# Cells are separated by any run of spaces, or only by a run of two or more.
SPACE_SEPARATOR, MULTISPACE_SEPARATOR = " ", "  "
_CPU_CACHE_BYTES = 1 << 18
_MULTISPACE = re.compile(rb"\s{2,}")


class RawRecord(NamedTuple):
    line_index: int
    cell_count: int
    text: str


class RecordBlock(NamedTuple):
    """The records of a block, without its empty lines. Line indices are 0-based."""

    cells: pa.Table  # The records of the requested width.
    line_indices: IntArray  # The first line of each row of `cells`.
    ragged_records: list[RawRecord]  # The records of any other width.
    multiline_spans: list[range]  # The lines of each multiline record.
    end_line_index: int  # The line count, or the start of a last record with an unclosed quote.


class CsvDialect(NamedTuple):
    """`quote` is "" for no quoting. If `is_text_quoted`, as R writes, an unquoted NA is missing."""

    separator: str
    quote: str = '"'
    is_text_quoted: bool = False

    @property
    def delimiter(self) -> str:
        return "\t" if self.separator == MULTISPACE_SEPARATOR else self.separator

    @property
    def quoted_cell_pattern(self) -> str:
        return f"{self.quote}(?:[^{self.quote}]++|{self.quote * 2})*+{self.quote}"

    def normalize_block(self, block: bytes) -> bytes:
        """Return `block` with one `delimiter` between cells, and with quoting that Arrow parses."""
        quote = self.quote.encode()
        if quote and b"\\" in block and b"\\" + quote in block:
            # Spark, Weka and R's write.table escape a quote in a quoted cell with a backslash.
            parts = {b"s": re.escape(self.separator[0]).encode(), b"q": quote}
            cell = rb"(?m)(?<![^%(s)b\n])%(q)b((?:[^%(q)b\\\n]|\\.)*+)%(q)b(?=%(s)b|\r?$)" % parts
            escaped, doubled = b"\\" + quote, 2 * quote
            block = re.sub(cell, lambda m: quote + m[1].replace(escaped, doubled) + quote, block)
        if self.separator == SPACE_SEPARATOR:
            return b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        if self.separator == MULTISPACE_SEPARATOR:
            return b"\n".join(_MULTISPACE.sub(b"\t", line.strip()) for line in block.split(b"\n"))
        if quote and quote in block and _has_byte_pair(block, ord(" "), ord(quote)):
            padded_cell = f"(?m)(^|{re.escape(self.separator)}) *({self.quoted_cell_pattern})"
            return re.sub(padded_cell.encode(), rb"\1\2", block)
        return block

    def parse_records(self, records: list[RawRecord]) -> list[list[str]]:
        """Return the cells of `records`, which may differ in width."""
        texts_by_width = defaultdict(list)
        for record in records:
            texts_by_width[record.cell_count].append(record.text)
        dialect, rows = self._replace(is_text_quoted=False), {}
        for width, texts in texts_by_width.items():
            block = "\n".join([*texts, ""]).encode()
            cells = _read_csv(block, dialect, [pa.string()] * width, len(block) + 1)
            rows[width] = zip(*(column.to_pylist() for column in cells.columns), strict=True)
        return [[cell or "" for cell in next(rows[record.cell_count])] for record in records]


def _has_byte_pair(block: bytes, first: int, second: int) -> bool:
    """Search with NumPy, because `bytes.find` is slow when both bytes are frequent."""
    data = np.frombuffer(block, np.uint8)
    parts = (data[i : i + _CPU_CACHE_BYTES + 1] for i in range(0, len(data), _CPU_CACHE_BYTES))
    return any(((part[:-1] == first) & (part[1:] == second)).any() for part in parts)


def parse_regular_block(
    block: bytes,
    dialect: CsvDialect,
    types: list[pa.DataType],
    start: int = 0,
    missing_tokens: Collection[str] = (),
    is_file_end: bool = False,
) -> pa.Table | None:
    """Parse `block[start:]` if each line is one complete record, and return None otherwise.

    Trailing empty lines are allowed only if `is_file_end`.
    """
    end = len(block) - (len(tail := block[-64:]) - len(tail.rstrip(b"\r\n"))) * is_file_end
    last_line = block[block.rfind(b"\n", 0, end - 1) + 1 : end]
    if end <= start or (dialect.quote and last_line.count(dialect.quote.encode()) % 2):
        return None
    data = np.frombuffer(block, np.uint8)[start:end]
    # Several blocks per thread balance the load, but each block has an overhead per column.
    block_size = max(min(len(data) // (2 * pa.cpu_count()), 1 << 20), 1 << 18, len(types) << 12)
    try:
        cells = _read_csv(data, dialect, types, block_size, missing_tokens=missing_tokens)
    except pa.ArrowInvalid:
        return None
    parts = (data[i : i + _CPU_CACHE_BYTES] for i in range(0, len(data), _CPU_CACHE_BYTES))
    newline_count = sum(np.count_nonzero(part == ord("\n")) for part in parts)
    return cells if cells.num_rows == newline_count + (data[-1] != ord("\n")) else None


def split_records(block: bytes, dialect: CsvDialect, width: int) -> RecordBlock:
    """Parse any `block`, and separate the records of `width` cells from the ragged ones."""
    ragged_rows: list[Any] = []

    def skip_row(row: Any) -> str:
        ragged_rows.append(row)
        return "skip"

    block += b"\n"  # A sentinel line, which an unclosed quote consumes.
    cells = _read_csv(block, dialect, [pa.string()] * width, len(block) + 1, skip_row)
    line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    line_counts = np.ones(cells.num_rows + len(ragged_rows), np.int64)
    is_ragged = np.zeros(len(line_counts), bool)
    is_ragged[[row.number - 1 for row in ragged_rows]] = True
    if len(line_counts) < len(line_ends):
        line_counts[is_ragged] += np.array([row.text.count("\n") for row in ragged_rows], np.int64)
        for column in cells.columns:
            line_counts[~is_ragged] += np.asarray(pc.count_substring(column, "\n").fill_null(0))
    starts = np.cumsum(line_counts) - line_counts
    end, line_indices = int(starts[-1]), starts[~is_ragged]
    keep_mask = (np.diff(line_ends, prepend=-1)[line_indices] > 1) & (line_indices < end)
    located_rows = zip(starts[is_ragged].tolist(), ragged_rows, strict=True)
    ragged = [RawRecord(i, row.actual_columns, row.text) for i, row in located_rows if i < end]
    spans = [range(starts[i], starts[i + 1]) for i in np.flatnonzero(line_counts[:-1] > 1)]
    return RecordBlock(cells.filter(keep_mask), line_indices[keep_mask], ragged, spans, end)


def _read_csv(
    block: Any,
    dialect: CsvDialect,
    types: list[pa.DataType],
    block_size: int,
    on_ragged_row: Any = None,
    missing_tokens: Collection[str] = (),
) -> pa.Table:
    """Parse `block`. An empty cell is null or "". With `on_ragged_row`, an empty line is a row."""
    names = [str(i) for i in range(len(types))]
    use_threads = block_size < len(block)
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(block)),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size, use_threads=use_threads),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            ignore_empty_lines=on_ragged_row is None,
            invalid_row_handler=on_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=["", "NA"] if dialect.is_text_quoted else ["", *missing_tokens],
            strings_can_be_null=dialect.is_text_quoted or not missing_tokens,
            quoted_strings_can_be_null=not dialect.is_text_quoted,
        ),
    )
