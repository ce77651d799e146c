"""Detect a delimited file's separator, quote character and header from its first lines."""

import re
from collections.abc import Collection
from typing import NamedTuple

from softrules._utils.errors import InputError
from softrules.io.formats import csv_records
from softrules.io.formats.csv_records import SPACE_SEPARATOR, CsvDialect, RawRecord
from softrules.io.formats.header_detection import HeaderDetector, HeaderLayout, find_modal_width
from softrules.io.formats.text_decoding import TextFile
from softrules.schema.options import ReadOptions
from softrules.schema.table import check_column_count

_HEAD_LINES = 120
_HEAD_BYTES = 1 << 16
# In order of preference among separators with similar scores.
_SEPARATORS = ("\t", ";", "|", ",", SPACE_SEPARATOR, csv_records.MULTISPACE_SEPARATOR)
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": SPACE_SEPARATOR, "\\s+": SPACE_SEPARATOR}
_QUOTE_ALIASES = {"double": '"', '"': '"', "single": "'", "'": "'", "none": ""}
_SINGLE_COLUMN_SEPARATOR = "\x1f"
_SEPARATOR_DECLARATION = re.compile(rb'"?sep=(.)"?')
_SINGLE_QUOTED = re.compile(rb"(?<![^,;\t| \n])'(?:\\'|[^'\n]|'')*'(?=[,;\t| \n])")
_DOUBLE_QUOTED = re.compile(rb'"[^"]*"')
# The letters that a program leaves unquoted even if it quotes all text.
_UNQUOTED_TOKENS = re.compile(rb"NA|NaN|Inf|TRUE|FALSE|(?<=[0-9])[eETZ]")


class CsvLayout(NamedTuple):
    dialect: CsvDialect
    header: HeaderLayout
    skipped_line_count: int  # The lines above the first data row.
    sample_rows: list[list[str]]  # The first data rows.


def detect_layout(file: TextFile, options: ReadOptions, expected: Collection[str]) -> CsvLayout:
    """Detect what `options` leave unset. `expected` are names in the header."""
    lines = _read_head(file, (options.header_line or 1) - 1)
    separator = _SEPARATOR_ALIASES.get(options.sep or "", options.sep)
    if separator and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"`sep` must be one character, 'tab' or 'space', not {separator!r}")
    if declaration := _SEPARATOR_DECLARATION.fullmatch(lines[0]):
        separator = separator or declaration[1].decode()
        lines[0] = b""
    head = b"\n".join([*lines, b""])
    quote = _detect_quote(head) if options.quote is None else _QUOTE_ALIASES.get(options.quote)
    if quote is None:
        raise InputError(f"`quote` must be 'double', 'single' or 'none', not {options.quote!r}")
    if separator is None and lines[0].decode().strip('"') in expected:
        separator = _SINGLE_COLUMN_SEPARATOR
    dialect = CsvDialect(separator or _SINGLE_COLUMN_SEPARATOR, quote)
    detected = None if separator else _detect_dialect(head, quote)
    dialect, records = detected or (dialect, _split_head(head, dialect))
    check_column_count(max(record.cell_count for record in records))
    rows = dialect.parse_records(records)
    line_numbers = [record.line_index + 1 for record in records]
    header = HeaderDetector(rows, line_numbers, options, expected).detect_header()
    if header.first_data_index < len(records):
        skipped_line_count = records[header.first_data_index].line_index
    else:
        skipped_line_count = line_numbers[-1] + records[-1].text.count("\n")
    if quote == '"' and b'"' in (data := b"\n".join(lines[skipped_line_count:])):
        unquoted_text = _UNQUOTED_TOKENS.sub(b"", _DOUBLE_QUOTED.sub(b"", data))
        dialect = dialect._replace(is_text_quoted=not re.search(rb"[A-Za-z]", unquoted_text))
    rows = [row for row in rows[header.first_data_index :] if len(row) == header.column_count]
    return CsvLayout(dialect, header, skipped_line_count, rows)


def _read_head(file: TextFile, skip_count: int) -> list[bytes]:
    """Return the first lines of `file`, with the first `skip_count` replaced by empty lines."""
    lines: list[bytes] = []
    size = 0
    for block in file.iter_blocks(_HEAD_BYTES):
        lines += block.split(b"\n", _HEAD_LINES + skip_count)[:-1]
        size += len(block)
        line_count = len(lines) - skip_count
        if line_count >= _HEAD_LINES or size > _HEAD_BYTES * (4 if line_count > 30 else 256):
            break
    lines = lines[skip_count : skip_count + _HEAD_LINES]
    if not any(map(bytes.strip, lines)):
        raise InputError(f"the file is empty{f' from line {skip_count + 1} on' * bool(skip_count)}")
    return [b""] * skip_count + lines


def _detect_quote(head: bytes) -> str:
    """Choose the single quote only if nearly all apostrophes in `head` enclose a cell."""
    if b"'" not in head:
        return '"'
    unquoted = _SINGLE_QUOTED.sub(b"", head)
    return "'" if unquoted.count(b"'") <= head.count(b"'") / 10 and b'"' not in unquoted else '"'


def _split_head(head: bytes, dialect: CsvDialect) -> list[RawRecord]:
    """Return all records of `head` in order, with an empty record for each empty line."""
    head = dialect.normalize_block(head)
    block, lines = csv_records.split_records(head, dialect, 1), head.decode().split("\n")
    records = {i: RawRecord(i, 1, '""') for i in range(block.end_line_index)}
    for span in block.multiline_spans:
        lines[span.start] = "\n".join(lines[span.start : span.stop])
        for i in span[1:]:
            del records[i]
    records |= {i: RawRecord(i, 1, lines[i]) for i in block.line_indices.tolist()}
    records |= {record.line_index: record for record in block.ragged_records}
    if not records:
        raise InputError('line 1 has an unclosed quote: correct it, or pass `quote="none"`')
    return list(records.values())


class _SeparatorScore(NamedTuple):
    row_count: int  # The number of records of the modal `width`.
    width: int
    first_line_index: int  # The line of the first such record.

    def is_close_to(self, best: "_SeparatorScore") -> bool:
        """Return whether a few ragged lines would explain the difference from `best`."""
        is_near = self.row_count >= max(2, best.row_count - max(1, best.row_count // 10))
        is_similar = self.first_line_index <= best.first_line_index and 2 * self.width > best.width
        return self.row_count == best.row_count or (is_near and is_similar)


def _detect_dialect(head: bytes, quote: str) -> tuple[CsvDialect, list[RawRecord]] | None:
    """Return the dialect with the most records of equal width, and its records, or None."""
    scores: dict[CsvDialect, _SeparatorScore] = {}
    records = {}
    for separator in (candidate for candidate in _SEPARATORS if candidate.encode() in head):
        dialect = CsvDialect(separator, quote)
        records[dialect] = _split_head(head, dialect)
        rows = [row for row in records[dialect] if row.text.strip(f'{separator} "')]
        width, row_count = find_modal_width(row.cell_count for row in rows)
        if width == 1 or sum(row.cell_count > 1 for row in rows) <= len(rows) / 3:
            continue
        is_padding = separator.isspace() and re.search(r"[,;|](\s|$)", rows[-1].text)
        if not (is_padding and scores):
            first_line_index = next(row.line_index for row in rows if row.cell_count == width)
            scores[dialect] = _SeparatorScore(row_count, width, first_line_index)
        if row_count == len(rows):
            break
    if not scores:
        return None
    best = max(scores.values(), key=lambda score: score.row_count)
    return next((key, records[key]) for key, score in scores.items() if score.is_close_to(best))
