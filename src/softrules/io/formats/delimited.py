"""The reader of CSV, TSV and space-aligned text. It never drops a row silently."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError
from softrules.io.formats import csv_records
from softrules.io.formats.csv_fast_path import read_typed_columns
from softrules.io.formats.footer_detection import FOOTNOTE_PATTERN, drop_footer
from softrules.io.formats.header_names import count_nonempty
from softrules.io.formats.layout_detection import detect_layout
from softrules.io.formats.text_decoding import TextFile
from softrules.schema.cells import ColumnData
from softrules.schema.limits import MAX_LINE_BYTES
from softrules.schema.numbers import is_number
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, TextFormat

TEXT_BATCH_BYTES = 1 << 22
_QUOTE_REMEDY = 'correct it or, if quotes are plain text in this file, pass `quote="none"`'
# String columns in which an empty cell is null, and the 1-based line on which each row starts.
_TextBatch = tuple[pa.Table, IntArray]


class DelimitedReader:
    """A delimited text file and its detected layout. `expected` are names in its header."""

    def __init__(self, file: TextFile, options: ReadOptions, expected: Collection[str]) -> None:
        self.file, self.options = file, options
        self.layout = detect_layout(file, options, expected)
        self.dialect, self.header = self.layout.dialect, self.layout.header

    def read_table(self, keep_text: bool) -> Table:
        """Read all rows, with the typed fast path if `keep_text` is false and it applies."""
        may_parse = self.options.decimal != "," and self.header.orange_roles is None
        if may_parse and not keep_text and (result := read_typed_columns(self.file, self.layout)):
            columns, row_count, missing_tokens = result
            first_line = self.layout.skipped_line_count + 1
            table = self._build_table(columns, np.arange(first_line, first_line + row_count), True)
            table.text_format = replace(table.text_format, missing_tokens=missing_tokens)
            return table
        for table in self.iter_tables():
            return table
        raise InputError("the file has a header but no rows")

    def iter_tables(
        self, span: range | None = None, lines_before: int = 0, tail_batch_count: int | None = None
    ) -> Iterator[Table]:
        """Yield the rows of the file, or of a `span` of its bytes that follows `lines_before`.

        The last `tail_batch_count` batches, or all if None, are merged into one table, because
        the final batch alone may be too short for footer detection.
        """
        if span:  # Detection could choose a different encoding for each span.
            self.file.encoding = self.file.encoding or "utf-8"
        is_file_end = span is None or span.stop == self.file.source.path.stat().st_size
        pending: list[_TextBatch] = []
        for cells, line_numbers in self._iter_batches(span, lines_before):
            if len(line_numbers):
                pending.append((cells, line_numbers))
            if tail_batch_count and len(pending) > tail_batch_count:
                cells, line_numbers = pending.pop(0)
                yield self._build_table(cells.columns, line_numbers, False)
        if pending:
            tables, line_arrays = zip(*pending, strict=True)
            columns = pa.concat_tables(tables).columns
            yield self._build_table(columns, np.concatenate(line_arrays), is_file_end)

    def _build_table(self, columns: list[ColumnData], lines: IntArray, is_file_end: bool) -> Table:
        text_format = TextFormat(
            separator=self.dialect.separator,
            is_unquoted_na_null=self.dialect.is_text_quoted,
            has_untyped_integers=True,
        )
        table = self.header.build_table(columns, lines, text_format)
        table.notes = self.file.notes + table.notes
        return self.header.apply_roles(drop_footer(table) if is_file_end else table)

    def _iter_batches(self, span: range | None, line_offset: int) -> Iterator[_TextBatch]:
        dialect, width = self.dialect, self.header.column_count
        open_record = b""
        # Each batch has an overhead per column, so a wide table uses larger batches.
        for block in self.file.iter_blocks(TEXT_BATCH_BYTES * (1 + width // 1000), span):
            if (skip_count := self.layout.skipped_line_count - line_offset) > 0:
                *skipped_lines, block = block.split(b"\n", skip_count)
                line_offset += len(skipped_lines)
            if not (block := dialect.normalize_block(open_record + block)):
                continue
            cells = csv_records.parse_regular_block(block, dialect, [pa.string()] * width)
            if cells is not None:
                yield cells, np.arange(line_offset + 1, line_offset + 1 + cells.num_rows)
                line_offset += cells.num_rows
                open_record = b""
                continue
            records, lines = csv_records.split_records(block, dialect, width), block.split(b"\n")
            for line_span in records.multiline_spans:
                record_lines = [lines[i].decode() for i in line_span]
                self._check_multiline_record(record_lines, line_offset + line_span.start)
            yield self._merge_ragged_records(records, lines, line_offset)
            line_offset += records.end_line_index
            open_record = b"\n".join(lines[records.end_line_index :])
            if len(open_record) > MAX_LINE_BYTES:
                break
        if open_record:
            raise InputError(f"line {line_offset + 1} has an unclosed quote: {_QUOTE_REMEDY}")

    def _check_multiline_record(self, lines: list[str], line_offset: int) -> None:
        """Reject text after a closing quote, and regular rows joined by two stray quotes."""
        message = (
            f"line {line_offset + 1} has a quote that extends to line "
            f"{line_offset + len(lines)}: {_QUOTE_REMEDY}"
        )
        dialect, width = self.dialect, self.header.column_count
        delimiter = re.escape(dialect.delimiter)
        cell = f"(?:{dialect.quoted_cell_pattern} *|(?!{dialect.quote})[^{delimiter}\n]*)"
        if not re.fullmatch(f"{cell}(?:{delimiter}{cell})*", "\n".join(lines)):
            raise InputError(message)
        if self.options.quote is not None or width < 2:
            return
        rows = [line.replace(dialect.quote, "").split(dialect.delimiter) for line in lines if line]
        if all(len(row) == width for row in rows):
            columns = (map(str.strip, cells) for cells in zip(*rows, strict=True))
            if len(rows) > 3 or any(all(map(is_number, cells)) for cells in columns):
                raise InputError(f'{message}. If the lines are one cell, pass `quote="double"`')

    def _merge_ragged_records(
        self, records: csv_records.RecordBlock, lines: list[bytes], line_offset: int
    ) -> _TextBatch:
        """Add the records whose extra cells are empty, skip comments and notes, reject others."""
        width, ragged = self.header.column_count, records.ragged_records
        cells, line_indices = records.cells, records.line_indices
        last_row_line = line_indices.max(initial=-1)
        trimmed_rows = {}
        for record, row in zip(ragged, self.dialect.parse_records(ragged), strict=True):
            index, is_comment = record.line_index, row[0].lstrip().startswith(("#", "```"))
            if len(row) > width and not count_nonempty(row[width:]):
                trimmed_rows[index] = [cell or None for cell in row[:width]]
            elif count_nonempty(row) and row != ["\x1a"] and not is_comment:
                previous_line = lines[index - 1] if index else b"?"  # Non-empty above the block.
                follows_empty_line = not previous_line.strip(f"{self.dialect.delimiter} ".encode())
                is_note = FOOTNOTE_PATTERN.match(row[0]) or follows_empty_line
                if is_note and index > last_row_line and len(row) <= max(1, width / 2):
                    break
                raise InputError(
                    f"line {line_offset + index + 1} has {len(row)} cell{'s' * (len(row) > 1)}, "
                    f"but the table has {width} columns: the file is truncated, or a separator is "
                    "missing or needs quotes. If the table starts further down, pass `header_line`"
                )
        if trimmed_rows:
            columns = list(map(list, zip(*trimmed_rows.values(), strict=True)))
            cells = pa.concat_tables([cells, pa.table(columns, schema=cells.schema)])
            line_indices = np.append(line_indices, list(trimmed_rows))
            cells, line_indices = cells.take(np.argsort(line_indices)), np.sort(line_indices)
        return cells, line_indices + line_offset + 1
