"""The fast path for a regular delimited file: Arrow parses the columns of unambiguous type."""

import re
from collections.abc import Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softrules.io.formats.csv_records import parse_regular_block
from softrules.io.formats.layout_detection import CsvLayout
from softrules.io.formats.text_decoding import TextFile
from softrules.schema.cells import DIGIT_PATTERN, ColumnData, DictionaryColumn, StringArray
from softrules.schema.frames import convert_arrow_column
from softrules.schema.numbers import has_ambiguous_grouping, is_measurement
from softrules.schema.tokens import MISSING_TOKENS

_INTEGER = "(?:0|-?[1-9][0-9]{0,14})"
_DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())
_TEXT_TYPES = (pa.string(), _DICTIONARY_TYPE)
# Each pattern matches a column's cells, one per line.
_TYPE_PATTERNS = {
    pa.int64(): re.compile(rf"(?:{_INTEGER}\n)+"),
    pa.float64(): re.compile(rf"(?:-?{_INTEGER}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\n)+"),
    pa.timestamp("us"): re.compile(r"(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?\n)+"),
}
# Missing in a numeric column, even if no sample row contains them.
_COMMON_MISSING_TOKENS = frozenset({"NA", "N/A", "NaN", "nan", "NULL", "null", "?", "."})


def read_typed_columns(
    file: TextFile, layout: CsvLayout
) -> tuple[list[ColumnData], int, frozenset[str]] | None:
    """Return the columns, the row count and the missing tokens of the non-text columns.

    Return None if `layout.sample_rows` leave a type ambiguous, or a later cell contradicts it.
    """
    dialect, samples = layout.dialect, list(zip(*layout.sample_rows, strict=True))
    present = [[cell for cell in sample if cell not in MISSING_TOKENS] for sample in samples]
    types = [_infer_type(cells, dialect.separator) for cells in present]
    typed_indices = [i for i, dtype in enumerate(types) if dtype not in _TEXT_TYPES]
    tokens = MISSING_TOKENS.intersection(cell for i in typed_indices for cell in set(samples[i]))
    if not types or None in types or (dialect.is_text_quoted and tokens - {"", "NA"}):
        return None
    content, start = dialect.normalize_block(file.read_content()), 0
    for _ in range(layout.skipped_line_count):
        if not (start := content.find(b"\n", start) + 1):
            return None
    null_tokens = tokens | _COMMON_MISSING_TOKENS
    table = parse_regular_block(content, dialect, types, start, null_tokens, is_file_end=True)
    if table is None or not table.num_rows:
        return None
    # A token is missing in a text column only if a numeric column uses it, which a null hides.
    has_nulls = any(table.column(i).null_count for i in typed_indices)
    ambiguous_tokens = _COMMON_MISSING_TOKENS - tokens if has_nulls else set()
    columns: list[Any] = [convert_arrow_column(column) for column in table.columns]
    for i, (cells, dtype) in enumerate(zip(columns, types, strict=True)):
        if dtype in _TEXT_TYPES and ambiguous_tokens and _has_any(cells, ambiguous_tokens - {"?"}):
            return None
        if dtype == pa.int64() and not _is_lossless_integer_column(cells, present[i]):
            return None
        if dtype == _DICTIONARY_TYPE and DIGIT_PATTERN.search("".join(cells.levels)):
            columns[i] = table.column(i).cast(pa.string())  # Later rows may contain numbers.
    return columns, table.num_rows, tokens


def _infer_type(cells: list[str], separator: str) -> Any:
    """Return the Arrow type of `cells`, or None if the decimal mark depends on other columns."""
    text = "\n".join([*cells, ""])
    for dtype, pattern in _TYPE_PATTERNS.items():
        if pattern.fullmatch(text):
            may_be_grouped = dtype == pa.float64() and separator != ","
            return None if may_be_grouped and has_ambiguous_grouping(cells) else dtype
    if ("," in text or "." in text) and any(is_measurement(cell.strip()) for cell in cells[:5]):
        return None
    is_repetitive = 0 < len(set(cells)) <= len(cells) / 2
    return _DICTIONARY_TYPE if is_repetitive and not DIGIT_PATTERN.search(text) else pa.string()


def _has_any(cells: DictionaryColumn | StringArray, tokens: Set[str]) -> bool:
    if isinstance(cells, DictionaryColumn):
        return not tokens.isdisjoint(cells.levels)
    return bool(pc.any(pc.is_in(cells, pa.array(tokens))).as_py())


def _is_lossless_integer_column(cells: ColumnData, sample: list[str]) -> bool:
    """Return False for long keys with nulls, and for fixed-width codes that lost a leading 0."""
    if isinstance(cells, DictionaryColumn):
        return False
    digit_count = len(sample[0].lstrip("-"))
    is_fixed_width = digit_count > 2 and len(set(map(len, sample))) == 1
    return not is_fixed_width or np.nanmin(np.abs(cells)) >= 10 ** (digit_count - 1)
