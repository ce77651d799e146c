"""In-memory representations of a column's cells, and conversions between them."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.translation import mark_for_translation
from softrules.schema.tokens import MISSING_TOKENS


class DictionaryColumn(NamedTuple):
    """A categorical column: `codes` holds indices into `levels`, or -1 for a missing value."""

    codes: IntArray
    levels: list[Any]

    def map_levels(self, level_values: Any, missing: Any = np.nan) -> Array:
        """Return `level_values[code]` for each cell, or `missing` where the code is -1."""
        return np.array([*level_values, missing]).take(self.codes)

    def count_levels(self) -> IntArray:
        """Return the cell count of each level."""
        return np.bincount(self.codes + np.intp(1), minlength=len(self.levels) + 1)[1:]


class ValueLabel(str):
    """The label that a statistics package displays for the number `value`."""

    value: float


# Arrow strings whose type has not been inferred yet.
StringArray: TypeAlias = pa.Array | pa.ChunkedArray
# A NumPy array holds numbers, datetime64 or timedelta64.
ColumnData: TypeAlias = Array | DictionaryColumn | StringArray

# A placeholder fills a column that has no scalar values, and names the reason for excluding it.
NESTED_PLACEHOLDER = f"<{mark_for_translation('nested')}>"
FORMULA_PLACEHOLDER = f"<{mark_for_translation('formulas with no stored value')}>"
PLACEHOLDERS = (NESTED_PLACEHOLDER, FORMULA_PLACEHOLDER)

SAMPLE_CELL_COUNT = 48
DIGIT_PATTERN = re.compile(r"\d")
_INTEGRAL_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_CANONICAL_BOOLEANS = {"true": "True", "false": "False"}


def get_level_value(level: Any) -> Any:
    """Return the number for a `ValueLabel` or a boolean, and any other `level` unchanged."""
    if isinstance(level, ValueLabel):
        return level.value
    return int(level) if type(level) is bool else level


def normalize_text(text: str) -> str:
    """Return `text` stripped of whitespace and in Unicode normal form NFC."""
    return unicodedata.normalize("NFC", text.strip())


def to_canonical_text(value: Any) -> str:
    """Return category text that is equal for 1, 1.0 and "1", or True and "TRUE", but not "01"."""
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    elif isinstance(value, timedelta):
        value = timedelta(seconds=value.total_seconds())  # pd.Timedelta has a different str().
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = normalize_text(text)
    if isinstance(value, np.datetime64 | datetime):
        return re.sub(r"( 00:00:00)?(\.0+)?$", "", text.replace("T", " "))
    if match := _INTEGRAL_FLOAT.fullmatch(text):
        return match[1]
    return _CANONICAL_BOOLEANS.get(text.lower(), text)


def to_dictionary_column(data: ColumnData) -> DictionaryColumn:
    if isinstance(data, DictionaryColumn):
        return data
    if isinstance(data, np.ndarray):
        levels, codes = np.unique(data, return_inverse=True)
        return DictionaryColumn(np.where(data != data, -1, codes), list(levels[levels == levels]))
    indices, dictionary = factorize_arrow_array(data)
    return DictionaryColumn(indices, dictionary.to_pylist())


def factorize_arrow_array(array: Any) -> tuple[IntArray, pa.Array]:
    """Return the codes (-1 for null) and the distinct values of an Arrow `array`."""
    encoded = pc.dictionary_encode(array)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    codes = encoded.indices.cast(pa.int32())
    return (codes.fill_null(-1) if codes.null_count else codes).to_numpy(), encoded.dictionary


def rename_levels(data: DictionaryColumn, names: Iterable[Any]) -> DictionaryColumn:
    """Rename and sort the used levels of `data`. Equal `names` merge, and None is missing."""
    names = list(names)
    codes = data.codes.astype(np.intp, copy=False)
    is_used = np.zeros(len(names) + 1, bool)
    is_used[codes] = True
    levels = sorted(set(compress(names, is_used.tolist())) - {None})
    code_by_name = {name: code for code, name in enumerate(levels)}
    new_codes = np.array([code_by_name.get(name, -1) for name in [*names, None]])
    return DictionaryColumn(new_codes.take(codes), levels)


def sample_cells(text: StringArray, count: int = SAMPLE_CELL_COUNT) -> list[str]:
    """Return up to `count` evenly spaced cells of `text`, stripped, without `MISSING_TOKENS`."""
    if len(text) > count:
        # ChunkedArray.take would concatenate the chunks first.
        arrays = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
        selection = _select_sample_rows(tuple(map(len, arrays)), count)
        sample = [cell for i, rows in selection for cell in arrays[i].take(rows).to_pylist()]
    else:
        sample = text.to_pylist()
    return [cell for cell in map(str.strip, filter(None, sample)) if cell not in MISSING_TOKENS]


@lru_cache(maxsize=8)  # The columns of a table have the same chunk lengths.
def _select_sample_rows(lengths: tuple[int, ...], count: int) -> list[tuple[int, pa.Array]]:
    """Return `count` evenly spaced rows as (Arrow chunk index, indices in that chunk) pairs."""
    rows = np.arange(count) * sum(lengths) // count
    offsets = np.cumsum([0, *lengths])
    groups = np.split(rows, np.searchsorted(rows, offsets[1:-1]))
    return [(i, pa.array(group - offsets[i])) for i, group in enumerate(groups) if len(group)]


def to_floats(values: Array) -> FloatArray:
    """Convert `values` to float64: durations to days, and dates to days since 1970-01-01."""
    if values.dtype.kind == "M":
        values = values.astype("M8[us]") - np.datetime64(0, "us")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    return values.astype(np.float64, copy=False)


def downcast_to_integers(values: Array) -> Array:
    """Return float `values` as int64 if all are integral, so that 7.0 in a file is read as 7."""
    if values.dtype.kind != "f" or not len(values) or values[0] != np.floor(values[0]):
        return values
    is_integral = (values == np.floor(values)) & (abs(values) < 2**53)
    return values.astype(np.int64) if is_integral.all() else values


def has_fractions(values: Array) -> Any:
    """Return whether `values` has a non-integral value, per column if it is a matrix."""
    return (values > np.floor(values)).any(axis=0)
