"""Parsing of formatted numbers: 1234.5, 1.234,5, 1 234, 12%, $5 and (5)."""

import re
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array, BoolArray, FloatArray
from softrules.schema import cells
from softrules.schema.cells import DictionaryColumn, StringArray
from softrules.schema.tokens import MISSING_TOKENS

# These patterns must be valid both in Python's `re` and in Arrow.
_SPACE = "[ \u00a0\u202f\u2009]"
_UNIT_SYMBOL = "(?:[$€£¥￥₹₩₽₺元%％]|US\\$|R\\$|USD|EUR|GBP|CHF|CNY|RMB|JPY)"
_AFFIX = f"{_SPACE}*{_UNIT_SYMBOL}{_SPACE}*|^[+']"
_UNIT_SUFFIX = (
    "(?:[kcmµ]?m|[kmµ]?g|lbs?|oz|ft|m[lL]|°[CF]|mmHg|bpm|kWh?|[kM]?Pa|[kM]?Hz|km/h|mph|kg/m[2²]|m[2²]"
    "|(?:[mµn]?g|[mµ]mol|I?U)/[dm]?[lL]|(?:year|yr|month|week|day|hour|hr|min)s?|h|m?s)"
)
_CANONICAL_UNITS = (
    {f"{unit}s": unit for unit in ("lb", "year", "month", "week", "hour", "min")}
    | {"yr": "year", "yrs": "year", "day": "d", "days": "d", "hr": "hour", "hrs": "hour"}
    | {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "％": "%"}
    | dict.fromkeys(("￥", "元", "CNY", "RMB"), "¥")
)
# Marks a censored value, such as a detection limit or a capped age: <0.2, >=89 and 90+.
_CENSORING = f"^(?:[<>]=?|[≤≥＜＞]){_SPACE}*|\\+$"
_GROUP_SEPARATOR = f"(?:{_SPACE}|['’])"
_FULL_WIDTH_DIGIT = "[０-９]"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"


def _build_number_pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{thousands}|{_GROUP_SEPARATOR})[0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    digits = f"(?:(?:[0-9]+|{grouped}{lakhs})(?:{decimal}[0-9]*)?|{decimal}[0-9]+){_EXPONENT}"
    return f"^-?(?:{digits}|(?i:inf|infinity))$"


_PATTERN_BY_MARK = {".": _build_number_pattern("\\.", ","), ",": _build_number_pattern(",", "\\.")}
_NEGATIVE_SUBSTITUTION = ("^\\((.+)\\)$|^([0-9.,]+)-$|^[−–](.+)$", "-\\1\\2\\3")
_MEASUREMENT_AFFIX = re.compile(f"{_CENSORING}|{_SPACE}*{_UNIT_SUFFIX}$")
_ANY_NUMBER = re.compile("|".join(_PATTERN_BY_MARK.values()))
_NUMERAL = re.compile(r"\d|(?i:inf)")
_INTEGER = re.compile("-?[0-9]{1,19}")
_PLAIN_NUMBER = re.compile(f"[-+]?(?:[0-9]+\\.?[0-9]*|\\.[0-9]+){_EXPONENT}")
_THREE_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}|-?[0-9]{1,3}")
_MISSING_TOKEN_ARRAY = pa.array(sorted(MISSING_TOKENS))


class NumberCandidates(NamedTuple):
    """A column parsed with a decimal point and with a decimal comma, NaN where parsing fails."""

    point_values: FloatArray
    comma_values: FloatArray
    present_mask: BoolArray
    has_commas: bool
    censored_mask: BoolArray | None
    units: DictionaryColumn | None

    def get_values(self, mark: str) -> FloatArray:
        return self.point_values if mark == "." else self.comma_values

    def compute_point_margin(self) -> int:
        """Return how many more cells parse with a decimal point than with a decimal comma."""
        return int(np.isnan(self.comma_values).sum() - np.isnan(self.point_values).sum())

    def infer_decimal_mark(self) -> str | None:
        """Return the decimal mark that parses more cells, or None for a tie."""
        return None if not (margin := self.compute_point_margin()) else "." if margin > 0 else ","

    def find_ambiguous_cells(self) -> BoolArray:
        """Return the mask of the cells, such as 1,234, whose value depends on the decimal mark."""
        return (self.point_values < self.comma_values) | (self.point_values > self.comma_values)


def is_number(cell: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    if not _NUMERAL.search(cell):
        return False
    cell = normalize("NFKC", cell) if re.search(_FULL_WIDTH_DIGIT, cell) else cell
    return bool(_ANY_NUMBER.match(re.sub(*_NEGATIVE_SUBSTITUTION, re.sub(_AFFIX, "", cell))))


def is_measurement(cell: str) -> bool:
    """Return whether `cell` is a number, possibly censored or with a unit of measure."""
    if is_number(cell):
        return True
    stripped = _MEASUREMENT_AFFIX.sub("", cell)
    return stripped != cell and is_number(stripped)


def mask_missing_tokens(text: StringArray) -> StringArray:
    """Return `text` stripped of whitespace, with null for all `MISSING_TOKENS`."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, _MISSING_TOKEN_ARRAY), pa.scalar(None, text.type), text)


def parse_plain_numbers(text: StringArray, sample: list[str]) -> Array | None:
    """Parse `text`, with sampled cells `sample`, as plain number literals, or return None."""
    if not all(map(_PLAIN_NUMBER.fullmatch, sample)):
        return None
    dtypes = [pa.int64(), pa.float64()] if all(map(_INTEGER.fullmatch, sample)) else [pa.float64()]
    for is_retry in (False, True):
        text = mask_missing_tokens(text) if is_retry else text
        for dtype in dtypes:
            with suppress(pa.ArrowInvalid):
                return pc.cast(text, dtype).to_numpy(zero_copy_only=False)
    return None


def parse_comma_decimals(text: StringArray, sample: list[str]) -> Array | None:
    """Parse `text` as plain number literals with unambiguous decimal commas, or return None."""
    point_sample = [cell.replace(",", ".") for cell in sample]
    if point_sample == sample or not all(map(_PLAIN_NUMBER.fullmatch, point_sample)):
        return None
    if has_ambiguous_grouping(point_sample) or pc.max(pc.find_substring(text, ".")).as_py() >= 0:
        return None
    return parse_plain_numbers(pc.replace_substring(text, ",", "."), point_sample)


def has_ambiguous_grouping(sample: list[str]) -> bool:
    """Return whether the points in the plain numbers `sample` may be thousands separators."""
    return all(map(_THREE_DECIMALS.fullmatch, sample))


def parse_number_candidates(text: StringArray) -> NumberCandidates:
    """Parse `text`, in any supported number format, with both decimal marks."""
    codes, levels = cells.factorize_arrow_array(text)
    levels = mask_missing_tokens(levels)
    censored_mask = units = None

    def expand_levels(level_values: Any, missing: Any) -> Array:
        return np.append(level_values, missing)[codes]

    present_mask = expand_levels(levels.is_valid(), False)
    if _has_match(levels, "[^-0-9.,]|-$"):
        if _has_match(levels, _FULL_WIDTH_DIGIT):
            levels = pc.utf8_normalize(levels, "NFKC")
        if _has_match(levels, _CENSORING):
            is_censored = pc.match_substring_regex(levels, _CENSORING).fill_null(False)
            censored_mask = expand_levels(is_censored, False)
            levels = pc.replace_substring_regex(levels, _CENSORING, "")
        if _has_match(levels, pattern := f"(?P<unit>{_UNIT_SYMBOL}|{_UNIT_SUFFIX}$)"):
            unit_text = pc.struct_field(pc.extract_regex(levels, pattern), 0)
            units = cells.to_dictionary_column(unit_text)
            levels = pc.replace_substring_regex(levels, f"([0-9]){_SPACE}*{_UNIT_SUFFIX}$", "\\1")
            names = [*(_CANONICAL_UNITS.get(unit, unit) for unit in units.levels), ""]
            unit_codes = expand_levels(units.codes, -1) % len(names)
            units = cells.rename_levels(DictionaryColumn(unit_codes, names), names)
        levels = pc.replace_substring_regex(levels, _AFFIX, "")
        levels = pc.replace_substring_regex(levels, *_NEGATIVE_SUBSTITUTION)
    point, comma = (expand_levels(_parse_with_mark(levels, mark), np.nan) for mark in ".,")
    has_commas = _has_match(levels, ",")
    return NumberCandidates(point, comma, present_mask, has_commas, censored_mask, units)


def _has_match(text: StringArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _parse_with_mark(text: StringArray, mark: str) -> FloatArray:
    is_valid = pc.match_substring_regex(text, _PATTERN_BY_MARK[mark])
    digits = pc.if_else(is_valid, text, pa.scalar(None, text.type))
    if _has_match(digits, _GROUP_SEPARATOR):
        digits = pc.replace_substring_regex(digits, _GROUP_SEPARATOR, "")
    digits = pc.replace_substring(digits, "," if mark == "." else ".", "")
    digits = pc.replace_substring(digits, ",", ".")
    return pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)
