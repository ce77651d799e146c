"""Parsing of text columns as numbers or dates, resolving ambiguous cells: 1,234 or 1/2/2024."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from softrules._utils.arrays import Array, BoolArray
from softrules.schema import numbers
from softrules.schema.cells import DictionaryColumn, StringArray, sample_cells, to_canonical_text
from softrules.schema.column_format import DEFAULT_FORMAT, ColumnFormat
from softrules.schema.columns import Column
from softrules.schema.dates import DateCandidates, is_date, parse_date_candidates
from softrules.schema.missing import mask_array_codes
from softrules.schema.numbers import NumberCandidates, parse_number_candidates
from softrules.schema.table import Table, TextFormat

# With these currencies, the comma in 1,250 is a thousands separator.
_DECIMAL_POINT_CURRENCIES = frozenset("$£¥₹₩")


class ParsedColumn(NamedTuple):
    """A parsed column. The optional fields may be None if they apply to no cell."""

    values: Array
    invalid_mask: BoolArray | None = None  # Cells that are neither missing nor parsable.
    censored_mask: BoolArray | None = None  # Cells such as <0.2.
    units: DictionaryColumn | None = None


class ColumnParser:
    """Parses the text columns of `table`, using its other columns to resolve an ambiguous one.

    It collects the detected formats, and `notes` for the user. In its methods, `i` is a column
    index and `fitted` is the model's `Column`, or None in training.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.column_formats = dict(table.column_formats)
        self.text_formats = dict(table.text_formats)
        self.notes: list[str] = []

    def get_column_format(self, i: int) -> ColumnFormat:
        return self.column_formats.get(self.table.names[i], DEFAULT_FORMAT)

    def update_column_format(self, i: int, **changes: Any) -> None:
        self.column_formats[self.table.names[i]] = replace(self.get_column_format(i), **changes)

    def _get_text_format(self, i: int) -> TextFormat:
        return self.text_formats.get(self.table.names[i], self.table.text_format)

    def _update_text_format(self, i: int, **changes: Any) -> None:
        name = self.table.names[i]
        self.text_formats[name] = dataclasses.replace(self._get_text_format(i), **changes)

    def parse_numbers(
        self, i: int, text: StringArray, sample: list[str], fitted: Column | None = None
    ) -> ParsedColumn:
        """Parse `text`, with sampled cells `sample`, as numbers."""
        mark = self._get_text_format(i).decimal
        # The fast paths rely on `sample`, which is too small to override the training format.
        expected = mark or (fitted.decimal if fitted else "")
        is_plain = mark == "." or not (expected == "," or numbers.has_ambiguous_grouping(sample))
        has_points = any("." in cell for cell in sample)
        if is_plain or not has_points:
            values = numbers.parse_plain_numbers(text, sample)
            if values is not None and (is_plain or not (values > np.floor(values)).any()):
                if has_points:
                    self._update_text_format(i, decimal=".")
                return ParsedColumn(values)
        allows_commas = expected == "," or not (mark or fitted)
        if allows_commas and (values := numbers.parse_comma_decimals(text, sample)) is not None:
            self._update_text_format(i, decimal=",")
            is_uncertain = sum(cell[-4:-3] == "," for cell in sample) > len(sample) / 2
            self.update_column_format(i, decimal=",", is_inferred=is_uncertain and not mark)
            return ParsedColumn(values)
        candidates = parse_number_candidates(text)
        mark = mark or self._infer_mark(i, candidates, fitted)
        self._update_text_format(i, decimal=mark)
        if mark == "," or (mark and candidates.has_commas):
            self.update_column_format(i, decimal=mark)
        values = candidates.get_values(mark or ".")
        invalid_mask = candidates.present_mask & np.isnan(values)
        return ParsedColumn(values, invalid_mask, candidates.censored_mask, candidates.units)

    def parse_dates(self, i: int, text: StringArray, fitted: Column | None = None) -> ParsedColumn:
        """Parse `text` as datetime64."""
        dates = parse_date_candidates(text)
        declared = self._get_text_format(i).day_first
        day_first = self._infer_day_first(i, dates, fitted) if declared is None else declared
        if dates.separator and day_first is not None:
            self._update_text_format(i, day_first=day_first)
            order = dates.separator.join("dmy" if day_first else "mdy")
            self.update_column_format(i, date_order=order, is_inferred=declared is None)
        values = dates.day_first if day_first else dates.month_first
        swapped = np.isnat(values) & ~np.isnat(dates.month_first if day_first else dates.day_first)
        if fitted and swapped.any():
            problem = f"is not a date when read {'day' if day_first else 'month'} first"
            if declared is None and fitted.date_order:
                problem = format_date_order_error(fitted.date_order)
            raise self.table.make_cell_error(i, int(swapped.argmax()), problem)
        return ParsedColumn(values, dates.present_mask & np.isnat(values))

    def finalize_values(self, i: int, parsed: ParsedColumn) -> Array:
        """Return `parsed.values` with missing codes masked. Raise if the cells have mixed units."""
        values = mask_array_codes(parsed.values, self.get_column_format(i).missing_codes)
        if parsed.censored_mask is not None and (count := parsed.censored_mask.sum()):
            cell = self.table.describe_cell(i, int(parsed.censored_mask.argmax()))
            note = f"Read limits as the numbers they name, in {count:,} of the rows ({cell})."
            self.notes.append(note)
        unit = self._get_text_format(i).unit
        if values.dtype.kind == "M" or (parsed.units is None and unit != "%"):
            return values
        units = parsed.units or DictionaryColumn(np.zeros(len(values), np.intp), [""])
        if unit is None:  # Choose the most frequent unit, and "" only if there is no other.
            counts = dict(zip(units.levels, units.count_levels(), strict=True))
            unit = max(counts, key=lambda name: (bool(counts[name] and name), counts[name]))
        # A unitless number next to $5 is in dollars too, but 0.12 next to 12% may be a fraction.
        is_mismatch = [other != unit and (bool(other) or unit == "%") for other in units.levels]
        if (mismatch_mask := units.map_levels(is_mismatch, False) & (abs(values) > 0)).any():
            remedy = "use one unit or, if these are categories, name the column with `categorical`"
            problem = f"is not in {unit}, as other cells are: {remedy}"
            raise self.table.make_cell_error(i, int(mismatch_mask.argmax()), problem)
        if unit:
            self._update_text_format(i, unit=unit)
            self.update_column_format(i, unit=unit)
        return values

    def _infer_mark(self, i: int, parsed: NumberCandidates, fitted: Column | None) -> str | None:
        """Return the decimal mark, or None if it has no effect. Raise if it is undecidable."""
        column_mark, ambiguous_mask = parsed.infer_decimal_mark(), parsed.find_ambiguous_cells()
        if abs(parsed.compute_point_margin()) >= ambiguous_mask.sum():
            return column_mark
        row = int(ambiguous_mask.argmax())
        point, comma = parsed.point_values[row], parsed.comma_values[row]
        delimiter = self.table.text_format.separator
        training_mark = fitted.decimal if fitted else ""
        range_mark = None
        if fitted and (delimiter != "," or training_mark == ","):
            # The two values differ by a factor of 1,000, so often only one is in range.
            low, high = fitted.low - abs(fitted.low) * 0.9, fitted.high + abs(fitted.high) * 9
            if (low <= point <= high) != (low <= comma <= high):
                range_mark = "." if low <= point <= high else ","
        mark = column_mark or self._table_mark or range_mark
        is_confirmed = not column_mark and mark == range_mark == self._table_mark
        expected = training_mark or (range_mark if column_mark else None)
        remedy = "specify the decimal mark with `decimal`"
        if mark and expected and mark != expected and not is_confirmed:
            problem = f"would be parsed with the decimal mark {mark!r}, unlike the training table"
            raise self.table.make_cell_error(i, row, f"{problem}: {remedy}")
        self.update_column_format(i, is_inferred=True)
        if mark := mark or training_mark:
            return mark
        has_comma = abs(point) > abs(comma)
        if has_comma and parsed.units and _DECIMAL_POINT_CURRENCIES & set(parsed.units.levels):
            return "."
        # Semicolon-delimited files use either mark. Elsewhere, 950 next to 1,234 implies thousands.
        has_small_values = (abs(parsed.point_values[~ambiguous_mask]) < 1000).any()
        if delimiter == "," or (delimiter != ";" and (has_small_values or not has_comma)):
            return "."
        raise self.table.make_cell_error(i, row, f"could have decimals or thousands: {remedy}")

    def _infer_day_first(self, i: int, dates: DateCandidates, fitted: Column | None) -> bool | None:
        """Return whether the day precedes the month, or None if the order has no effect."""
        day_first, ambiguous_mask = dates.infer_day_first(), dates.find_ambiguous_cells()
        training_order = fitted.date_order if fitted else ""
        if day_first is None and ambiguous_mask.any():
            others = map(parse_date_candidates, self._find_text_columns(is_date))
            comparable = (other for other in others if other.separator == dates.separator)
            orders = {other.infer_day_first() for other in comparable} - {None}
            if training_order and training_order[1] == dates.separator and len(orders) != 1:
                return training_order[0] == "d"
            day_first = orders.pop() if len(orders) == 1 else dates.separator == "." or None
            if day_first is None:
                problem = "is an ambiguous date: pass `day_first=True` or `day_first=False`"
                raise self.table.make_cell_error(i, int(ambiguous_mask.argmax()), problem)
        if day_first is not None and training_order and day_first != (training_order[0] == "d"):
            decisive_mask = np.isnat(dates.day_first) != np.isnat(dates.month_first)
            row = int((decisive_mask if decisive_mask.any() else ambiguous_mask).argmax())
            raise self.table.make_cell_error(i, row, format_date_order_error(training_order))
        return day_first

    @cached_property
    def _table_mark(self) -> str | None:
        """The decimal mark on which the table's unambiguous columns agree, or None."""
        heads = (text[:1000] for text in self._find_text_columns(numbers.is_number))
        marks = {parse_number_candidates(head).infer_decimal_mark() for head in heads} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _find_text_columns(self, predicate: Callable[[str], bool]) -> list[StringArray]:
        """Return the text columns whose sampled cells all satisfy `predicate`."""
        columns = map(self.table.get_column, range(len(self.table.names)))
        texts = (data for data in columns if not isinstance(data, np.ndarray | DictionaryColumn))
        return [text for text in texts if all(map(predicate, sample_cells(text)))]


def format_date_order_error(training_order: str) -> str:
    """Return the error text for a date whose day and month are not in `training_order`."""
    is_day_first = training_order[0] == "d"
    return (
        "is in another order than the training table, whose dates were "
        f"{'day' if is_day_first else 'month'} first: correct the dates or, if all use this order, "
        f"read the file with `day_first={not is_day_first}`"
    )


def to_string_array(data: DictionaryColumn) -> StringArray:
    levels = pa.array([to_canonical_text(level) for level in data.levels], pa.string())
    return levels.take(pa.array(data.codes, mask=data.codes < 0))
