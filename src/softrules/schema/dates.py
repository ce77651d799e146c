"""Parsing of dates in common formats, with or without a time of day."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.arrays import Array, BoolArray
from softrules.schema.cells import StringArray, to_dictionary_column
from softrules.schema.numbers import mask_missing_tokens
from softrules.schema.tokens import MISSING_TOKENS

_CENTURY_PIVOT = 35  # A two-digit year up to this value is in the 2000s.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_TIME = (
    r"(?:(?:[T:]|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<am_pm>[ap]m)?\s*(?:Z|UTC|GMT|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY, _MONTH, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<y>(?:1[89]|20)\d\d)"
_YEAR_RANGE = re.compile(r"(\d{4})[-/](\d\d)")
# In a pattern with a `separator` group, the day `d` and the month `m` may be swapped.
_DATE_PATTERNS = [
    re.compile(pattern + _TIME, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})[-/.年] ?(?P<m>\d\d?)[-/.月] ?(?P<d>\d\d?)日?",
        rf"(?P<d>\d\d?)(?P<separator>[-/])(?P<m>\d\d?)(?P=separator){_YEAR}",
        r"(?P<d>\d\d?)(?P<separator>\.) ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)(?P<separator>\.)(?P<m>\d\d)\.(?P<y>\d\d)",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_MONTH}[-/ ]?{_FULL_YEAR}",
        r"(?P<m>[a-z]{3})-(?P<y>\d\d)",  # Spreadsheets write months as Jan-20, and days as 20-Jan.
        rf"{_FULL_YEAR}(?:[-/m]|年 ?)(?P<m>\d\d?)月?",
        rf"{_FULL_YEAR}[- ]{_MONTH}(?:[- ](?P<d>\d\d?))?",
        rf"(?P<m>\d\d?)[-/]{_FULL_YEAR}",
    )
]


class DateCandidates(NamedTuple):
    """A column parsed day first and month first, with NaT where parsing fails."""

    day_first: Array
    month_first: Array
    present_mask: BoolArray
    separator: str  # Between day and month if their order is ambiguous, as in 1/2/2024; else "".

    def infer_day_first(self) -> bool | None:
        """Return whether day first parses more cells than month first, or None for a tie."""
        margin = np.isnat(self.month_first).sum() - np.isnat(self.day_first).sum()
        return bool(margin > 0) if margin else None

    def find_ambiguous_cells(self) -> BoolArray:
        return (self.day_first < self.month_first) | (self.day_first > self.month_first)


def is_date(cell: str) -> bool:
    return any(_parse_date(cell)[:2])


def is_year_range_sample(sample: list[str]) -> bool:
    """Return whether all cells, such as 2010-11, denote two consecutive years and not a month."""
    matches = map(_YEAR_RANGE.fullmatch, sample)
    return all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in matches)


def parse_date_candidates(text: StringArray) -> DateCandidates:
    with suppress(pa.ArrowInvalid):  # Fast path for ISO 8601.
        timestamps = pc.cast(mask_missing_tokens(text), pa.timestamp("us"))
        dates = timestamps.to_numpy(zero_copy_only=False)
        return DateCandidates(dates, dates, ~np.isnat(dates), "")
    data = to_dictionary_column(text)
    levels = [level.strip() for level in data.levels]
    *orders, separators = zip(*map(_parse_date, levels), (None, None, ""), strict=True)
    day_first, month_first = (np.array(order, "M8[us]")[data.codes] for order in orders)
    present_mask = data.map_levels([level not in MISSING_TOKENS for level in levels], False)
    return DateCandidates(day_first, month_first, present_mask, max(separators))


def _parse_date(cell: str) -> tuple[datetime | None, datetime | None, str]:
    """Return `cell` parsed day first and month first (None if invalid), and its separator."""
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(cell):
            fields = match.groupdict()
            day, month = int(fields.get("d") or 1), fields["m"]
            month = int(month) if month.isdigit() else _MONTH_BY_NAME.get(month.lower(), 0)
            date = _build_datetime(fields, day, month)
            separator = fields.get("separator", "")
            return date, _build_datetime(fields, month, day) if separator else date, separator
    return None, None, ""


def _build_datetime(fields: dict[str, Any], day: int, month: int) -> datetime | None:
    year, hour = int(fields["y"]), int(fields["hour"] or 0)
    if len(fields["y"]) == 2:
        year += 2000 if year <= _CENTURY_PIVOT else 1900
    if fields["am_pm"]:
        hour = hour % 12 + (12 if fields["am_pm"].lower() == "pm" else 0)
    seconds = float((fields["second"] or "0").replace(",", "."))
    if zone := fields["zone"]:
        seconds -= int(zone) * 3600 + int(zone[0] + (fields["zone_minutes"] or "0")) * 60
    try:
        return datetime(year, month, day, hour, int(fields["minute"] or 0)) + timedelta(0, seconds)
    except (ValueError, OverflowError):
        return None
