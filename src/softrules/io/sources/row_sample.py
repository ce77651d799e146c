"""A random sample of a large table's untyped rows, from which its column types are inferred."""

import zlib
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from softrules._utils.arrays import BoolArray, FloatArray
from softrules._utils.errors import InputError
from softrules.io.typed_frames import filter_rows
from softrules.schema import cells
from softrules.schema.cells import ColumnData, DictionaryColumn
from softrules.schema.numbers import is_number, mask_missing_tokens, parse_number_candidates
from softrules.schema.parsing import to_string_array
from softrules.schema.table import Table, TextFormat
from softrules.schema.tokens import MISSING_TOKENS

MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_CELLS = 4_000_000
_FORMAT_SAMPLE_CELLS = 200

_POINT, _COMMA = "numbers with a decimal point", "numbers with a decimal comma"
_INTEGER, _PADDED = "whole numbers", "codes with leading zeros"
# Numbers such as 1,234, if neither the file's cells nor its separator imply a decimal mark.
_AMBIGUOUS = "numbers whose mark may be for decimals or for thousands"
_COMPATIBLE = [{_INTEGER, x} for x in (_POINT, _COMMA, _AMBIGUOUS)] + [{_COMMA, _AMBIGUOUS}]


@dataclass(frozen=True)
class FormatConsistency:
    """Each column's formats, each with a file that has it. One parser must suit all files."""

    file_names: frozenset[str]
    formats_by_column: dict[str, dict[str, str]]

    @classmethod
    def from_table(cls, table: Table, file_name: str) -> "FormatConsistency":
        columns = enumerate(table.names)
        formats = ((x, _detect_format(table.get_column(i), table.text_format)) for i, x in columns)
        return cls(frozenset([file_name]), {name: {x: file_name} for name, x in formats if x})

    def __add__(self, other: "FormatConsistency") -> "FormatConsistency":
        merged = dict(self.formats_by_column)
        for name, new_files in other.formats_by_column.items():
            old_files = merged.get(name, {})
            for old, new in product(old_files, new_files):
                if old != new and {old, new} not in _COMPATIBLE:
                    raise InputError(
                        f"column {name!r} holds {old} in {old_files[old]}, but {new} in "
                        f"{new_files[new]}: save the files alike"
                    )
            merged[name] = new_files | old_files
        return FormatConsistency(self.file_names | other.file_names, merged)


def _detect_format(data: ColumnData, text_format: TextFormat) -> str | None:
    """Describe the format of `data`. Return None if it is compatible with any, as text is."""
    if isinstance(data, DictionaryColumn):
        is_boolean = bool(data.levels) and isinstance(data.levels[0], bool)
        return "true and false" if is_boolean and data.codes.max() >= 0 else None
    if isinstance(data, np.ndarray):
        if not len(values := data[data == data]):
            return None
        if values.dtype.kind in "Mm":
            return "dates" if values.dtype.kind == "M" else "durations"
        return _INTEGER if (values == np.floor(values)).all() else _POINT
    sample = cells.sample_cells(data, _FORMAT_SAMPLE_CELLS)
    if sample and all(map(str.isdecimal, sample)) and len(set(map(len, sample))) == 1:
        return _PADDED if any(cell[0] == "0" != cell for cell in sample) else None
    if text_format.decimal or not (sample and all(map(is_number, sample))):
        return None
    candidates = parse_number_candidates(pa.array(sample))
    if mark := candidates.infer_decimal_mark():
        return _POINT if mark == "." else _COMMA
    if not candidates.find_ambiguous_cells().any():
        return None
    has_points = text_format.separator != ";" and "," not in "".join(sample)
    return _POINT if has_points or text_format.separator == "," else _AMBIGUOUS


@dataclass(frozen=True)
class RowSample:
    """The rows with the lowest `random_keys`. The sum of two is the sample of their union.

    So that a nearly empty column is represented, each batch's first row with a value in it has
    its key reduced by 1, which always keeps it.
    """

    table: Table
    random_keys: FloatArray
    source_row_count: int
    file_name: str  # that of the first batch
    formats: FormatConsistency | None = None  # set once the sample spans several files

    @classmethod
    def from_batch(cls, batch: Table) -> "RowSample":
        assert batch.line_numbers is not None and batch.location_prefixes is not None
        prefix = batch.location_prefixes[0]
        checksum = zlib.crc32(prefix.rpartition("/")[2].encode(errors="replace"))
        keys = np.random.default_rng([checksum, batch.line_numbers[0]]).random(batch.row_count)
        columns = [batch.get_column(i) for i in range(len(batch.names))]
        keys[[row for data in columns for row in _find_first_value(data)]] -= 1
        file_name = prefix.rpartition(" ")[0].rstrip(":,")
        return cls(replace(batch, get_column=columns.__getitem__), keys, batch.row_count, file_name)

    @property
    def random_mask(self) -> BoolArray:
        """The mask of the rows that a simple random sample would hold."""
        is_complete = self.table.row_count == self.source_row_count
        return (self.random_keys % 1 <= self.random_keys.max()) | is_complete

    def _get_file_names(self) -> frozenset[str]:
        return self.formats.file_names if self.formats else frozenset([self.file_name])

    def _get_formats(self) -> FormatConsistency:
        return self.formats or FormatConsistency.from_table(self.table, self.file_name)

    def __add__(self, other: "RowSample") -> "RowSample":
        has_new_files = not other._get_file_names() <= self._get_file_names()
        formats = self._get_formats() + other._get_formats() if has_new_files else self.formats
        width = len(self.table.names)
        limit = min(MAX_SAMPLE_ROWS, max(1000, _MAX_SAMPLE_CELLS // width))
        keys = np.append(self.random_keys, other.random_keys)
        cutoff = np.partition(keys, limit)[limit] if len(keys) > limit else np.inf
        tables: Any = [filter_rows(x.table, x.random_keys < cutoff) for x in (self, other)]
        columns = [_concatenate_columns([x.get_column(i) for x in tables]) for i in range(width)]
        table = replace(
            self.table,
            row_count=sum(table.row_count for table in tables),
            get_column=columns.__getitem__,
            line_numbers=np.concatenate([table.line_numbers for table in tables]),
            location_prefixes=np.concatenate([table.location_prefixes for table in tables]),
            notes=tuple(dict.fromkeys(self.table.notes + other.table.notes)),
        )
        row_count = self.source_row_count + other.source_row_count
        return RowSample(table, keys[keys < cutoff], row_count, self.file_name, formats)


def compute_present_mask(data: ColumnData) -> BoolArray:
    """Return the mask of the cells that are neither null nor a missing token."""
    if isinstance(data, np.ndarray):
        return data == data
    if isinstance(data, DictionaryColumn):
        texts = map(cells.to_canonical_text, data.levels)
        return data.map_levels([text not in MISSING_TOKENS for text in texts], False)
    return np.asarray(mask_missing_tokens(data).is_valid())


def _find_first_value(data: ColumnData) -> list[int]:
    """Return the index of the first present cell in a list, which is empty if there is none."""
    if not isinstance(data, np.ndarray | DictionaryColumn) and cells.sample_cells(data[:1], 1):
        return [0]
    mask = data.codes >= 0 if isinstance(data, DictionaryColumn) else compute_present_mask(data)
    return [int(mask.argmax())] if mask.any() else []


def _concatenate_columns(parts: list[Any]) -> ColumnData:
    """Concatenate `parts`, as text if their types differ."""
    if all(isinstance(part, np.ndarray) for part in parts):
        if len({part.dtype.kind.strip("iuf") for part in parts}) == 1:
            return np.concatenate(parts)
    elif all(isinstance(part, DictionaryColumn) for part in parts):
        levels = list(dict.fromkeys(level for part in parts for level in part.levels))
        code_by_level = {level: code for code, level in enumerate(levels)}
        codes = [part.map_levels(map(code_by_level.get, part.levels), -1) for part in parts]
        return DictionaryColumn(np.concatenate(codes), levels)
    arrays: list[pa.Array] = []
    for part in parts:
        is_typed = isinstance(part, np.ndarray | DictionaryColumn)
        text = to_string_array(cells.to_dictionary_column(part)) if is_typed else part
        arrays += getattr(text, "chunks", [text])
    return pa.concat_arrays([array.cast(pa.string()) for array in arrays])
