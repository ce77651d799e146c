"""Inference of each column's type: number, date or category."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array, BoolArray
from softrules.schema import cells
from softrules.schema.categories import clean_categories
from softrules.schema.cells import DIGIT_PATTERN, SAMPLE_CELL_COUNT, DictionaryColumn, StringArray
from softrules.schema.coercion import coerce_column
from softrules.schema.columns import Column, ColumnKind
from softrules.schema.dates import is_date, is_year_range_sample
from softrules.schema.numbers import is_measurement, is_number, mask_missing_tokens
from softrules.schema.parsing import ColumnParser
from softrules.schema.tokens import MISSING_TOKENS

TypedColumn = Array | DictionaryColumn

_ZERO_PADDED = re.compile("0[0-9]+")
# Up to this many distinct integers, each in several rows, may be category codes mixed with text.
_MAX_CODE_COUNT = 8


def parse_columns(
    parser: ColumnParser, categorical: Collection[int] = (), numeric: Collection[int] = ()
) -> list[TypedColumn]:
    """Return all columns typed. Those at indices `categorical` and `numeric` get that type."""
    table, text_format = parser.table, parser.table.text_format
    if table.is_typed:
        typed = enumerate(map(table.get_column, range(len(table.names))))
        return [cells.to_dictionary_column(x) if i in categorical else x for i, x in typed]
    columns: list[TypedColumn] = []
    number_texts = [pa.array(list(tokens))] if (tokens := text_format.missing_tokens) else []
    for i, data in enumerate(map(table.get_column, range(len(table.names)))):
        if i in numeric:
            columns.append(cells.to_floats(coerce_column(parser, i, Column("", "number"))))
            parser.update_column_format(i, is_amount=True)
        elif i in categorical or isinstance(data, DictionaryColumn):
            columns.append(cells.to_dictionary_column(data))
        elif isinstance(data, np.ndarray):
            is_untyped = text_format.has_untyped_integers
            columns.append(cells.downcast_to_integers(data) if is_untyped else data)
        elif (categories := _factorize_digit_free_text(data)) is not None:
            columns.append(categories)
        elif (values := _parse_numbers_or_dates(parser, i, data)) is None:
            columns.append(cells.to_dictionary_column(data))
        else:
            columns.append(values)
            number_texts.append(data)
    for i, column in enumerate(columns):
        if isinstance(column, DictionaryColumn) and not parser.get_column_format(i).is_literal:
            columns[i] = clean_categories(column, number_texts)
    return columns


def get_column_kind(data: TypedColumn) -> ColumnKind:
    if isinstance(data, DictionaryColumn):
        return "category"
    return "date" if data.dtype.kind == "M" else "number"


def _factorize_digit_free_text(text: StringArray) -> DictionaryColumn | None:
    """Return `text` as categories if it has no digit, as a fast path for the most common case."""
    first = text[0].as_py() if len(text) else None
    if first is None or first in MISSING_TOKENS or DIGIT_PATTERN.search(first):
        return None
    data = cells.to_dictionary_column(text)
    return None if DIGIT_PATTERN.search("".join(data.levels)) else data


def _parse_numbers_or_dates(parser: ColumnParser, i: int, text: StringArray) -> Array | None:
    """Return `text`, which is column `i`, as numbers or dates, or None if it is categorical."""
    sample = cells.sample_cells(text)
    if len(sample) < SAMPLE_CELL_COUNT / 4 < len(text) / 4:
        sample = cells.sample_cells(mask_missing_tokens(text).drop_null())
    if not DIGIT_PATTERN.search("".join(sample)):
        return None
    if _is_frequent(is_measurement, sample) and not _has_digit_codes(text, sample):
        kind, parsed = "number", parser.parse_numbers(i, text, sample)
    elif _is_frequent(is_date, sample) and not is_year_range_sample(sample):
        kind, parsed = "date", parser.parse_dates(i, text)
    else:
        return None
    values, invalid_mask, censored_mask, _ = parsed
    if invalid_mask is not None:
        # A few values such as "36 months" and "60 months" are more readable as categories.
        if kind == "number" and not any(map(is_number, sample)) and not _is_continuous(values):
            return None
        irregular_mask = invalid_mask if censored_mask is None else invalid_mask | censored_mask
        if irregular_mask.any() and not _is_measurement_column(text, values, irregular_mask):
            return None
        if invalid_mask.any():
            row = int(invalid_mask.argmax())
            if _has_integer_codes(parser.table.names[i], text.filter(invalid_mask), values):
                parser.notes.append(
                    "Read a column of whole numbers as categories, as it contains text "
                    f"({parser.table.describe_cell(i, row)}). "
                    "If that means a missing value, name it with `missing`."
                )
                return None
            problem = (
                f"is not a {kind}: correct it, name it with `missing` if it means a missing value, "
                "or name the column with `categorical`"
            )
            if row < 3 and parser.table.line_numbers is not None:
                problem += ". If this line is the header, pass it as `header_line`"
            raise parser.table.make_cell_error(i, row, problem)
    return cells.downcast_to_integers(parser.finalize_values(i, parsed))


def _is_frequent(predicate: Callable[[str], bool], sample: list[str]) -> bool:
    if all(map(predicate, sample[:8])):
        return True
    return sum(map(sample.count, filter(predicate, set(sample)))) >= 0.4 * len(sample)


def _has_digit_codes(text: StringArray, sample: list[str]) -> bool:
    """Return whether `text` has digits that a float would lose: 01, 02134 or a long key."""
    if not all(map(str.isdigit, sample)):
        return False
    lengths = set(map(len, sample))
    if min(lengths) > 15 and (max(lengths) > 18 or mask_missing_tokens(text).null_count):
        return True
    if len(lengths) > 1:
        return sum(bool(_ZERO_PADDED.fullmatch(cell)) for cell in sample) > max(1, len(sample) / 10)
    if lengths == {1}:
        return False
    padded = text.filter(pc.starts_with(text, "0"))
    is_padded = any(cell[0] == "0" for cell in sample)
    return is_padded or bool(pc.any(pc.equal(pc.utf8_length(padded), len(sample[0]))).as_py())


def _is_measurement_column(text: StringArray, values: Array, irregular_mask: BoolArray) -> bool:
    """Return whether `irregular_mask` marks exceptions, not levels as in 1, 2, 3+ or A17, 204."""
    regular = values[(values == values) & ~irregular_mask]
    count = int(irregular_mask.sum())
    fraction = count / (count + len(regular))
    if fraction <= 0.02 or (count <= 2 and fraction <= 0.25):
        return True
    tokens = set(cells.to_dictionary_column(text.filter(irregular_mask)).levels) - MISSING_TOKENS
    return _is_continuous(regular) and (
        len(tokens) <= 5 or fraction <= 0.1 or _is_fractional(regular)
    )


def _is_fractional(values: Array) -> bool:
    """Return whether `values` are dates or include a non-integral number."""
    return values.dtype.kind == "M" or bool(cells.has_fractions(values))


def _is_continuous(values: Array) -> bool:
    """Return whether `values` has too many distinct values to be a set of levels."""
    return len(np.unique(values[values == values])) > (5 if _is_fractional(values) else 12)


def _has_integer_codes(name: str, invalid_text: StringArray, values: Array) -> bool:
    """Return whether `values` are a few codes mixed with text, as in 4, 6, 8 and "rotary"."""
    if values.dtype.kind == "M" or name in cells.to_dictionary_column(invalid_text).levels:
        return False
    present = values[values == values]
    codes = np.unique(present)
    return len(codes) <= min(_MAX_CODE_COUNT, len(present) / 3) and not (codes % 1).any()
