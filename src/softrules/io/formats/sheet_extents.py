"""Measure a sheet before calamine loads it as a dense grid, which one distant cell makes huge."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.parsers import expat

import numpy as np

from softrules._utils.errors import InputError
from softrules.io.formats.size_limits import compute_cell_limit

MAX_CELLS_PER_FILLED = 20
# calamine copies a shared string, or a repeated cell's text, for each cell that holds it.
MAX_REPEATED_TEXT_BYTES = 500_000_000
_SCAN_BYTES = 1 << 18
_REFERENCE_BYTES = len("XFD1048576") + 1
_SHARED_STRING_TAG = re.compile(rb"<(?:\w+:)?si[\s/>]")
_ODS_CELL_TAG = re.compile(rb"<table:(?:covered-)?table-cell")
_ODS_ROW_REPEATS, _ODS_COLUMN_REPEATS, _ODS_SPACE_REPEATS = (
    re.compile(name + rb"""\s*=\s*["']\+?(\d{1,18})""")
    for name in (b"number-rows-repeated", b"number-columns-repeated", b"text:c")
)


@dataclass
class SheetExtent:
    """The range from A1 that covers a sheet's filled cells, and the length of its repeated text."""

    row_count: int = 0
    column_count: int = 0
    filled_count: int = 0
    text_size: int = 0

    @property
    def area(self) -> int:
        return self.row_count * self.column_count


def check_extents(extents: Sequence[SheetExtent]) -> None:
    """Raise if the sheets with `extents`, which are loaded together, exceed a limit."""
    filled_count = sum(extent.filled_count for extent in extents)
    limit = compute_cell_limit(filled_count, MAX_CELLS_PER_FILLED)
    if (area := sum(extent.area for extent in extents)) > limit:
        largest = max(extents, key=lambda extent: extent.area)
        raise InputError(
            f"the workbook spans {area:,} cells, and the limit for {filled_count:,} filled cells "
            f"is {limit:,}: a sheet extends to row {largest.row_count} and column "
            f"{_format_column(largest.column_count)}, so delete any stray cell there, or save "
            "the table as CSV"
        )
    if sum(extent.text_size for extent in extents) > MAX_REPEATED_TEXT_BYTES:
        limit = MAX_REPEATED_TEXT_BYTES
        raise InputError(f"the workbook's repeated text exceeds the limit of {limit:,} bytes")


def parse_column(letters: str) -> int:
    """Return the column number of `letters`: 1 for "A", 27 for "AA" and 0 for ""."""
    return sum((ord(letter) - ord("@")) * 26**i for i, letter in enumerate(reversed(letters)))


def _format_column(number: int) -> str:
    quotient, remainder = divmod(number - 1, 26)
    return _format_column(quotient) + chr(ord("A") + remainder) if number else ""


def measure_xlsx_sheet(xml: bytes, shared_strings: bytes) -> SheetExtent:
    """Return the extent of the sheet `xml`, or an upper bound of it that is within the limits."""
    string_sizes = list(map(len, _SHARED_STRING_TAG.split(shared_strings)[1:]))
    if extent := _bound_xlsx_extent(xml):
        extent.text_size = extent.filled_count * max(string_sizes, default=0)
        limit = compute_cell_limit(extent.filled_count, MAX_CELLS_PER_FILLED)
        if extent.area <= limit and extent.text_size <= MAX_REPEATED_TEXT_BYTES:
            return extent
    return _parse_xlsx_extent(xml, string_sizes)


def _bound_xlsx_extent(xml: bytes) -> SheetExtent | None:
    """Bound the extent by all cells, even empty ones. Return None unless each starts <c r="."""
    extent, margin = SheetExtent(filled_count=xml.count(b"</c>")), len('<c r="') + _REFERENCE_BYTES
    for start in range(0, len(xml), _SCAN_BYTES):
        data = np.frombuffer(xml[start : start + _SCAN_BYTES + margin] + bytes(margin), np.uint8)
        tags = np.flatnonzero(data[1:-margin][:_SCAN_BYTES] == ord("c"))
        tags = tags[data[tags + 2] <= ord(">")]  # No letter continues the name.
        tags = tags[(data[tags] == ord("<")) | (data[tags] == ord(":"))]
        if any((data[tags + i] != byte).any() for i, byte in enumerate(b' r="', 2)):
            return None
        rows, columns = np.zeros((2, len(tags)), np.int64)
        is_open = np.ones(len(tags), bool)
        for i in range(len('<c r="'), margin):
            characters = data[tags + i]
            is_open &= characters != ord('"')
            if not is_open.any():
                break
            is_letter = characters > ord("9")
            columns = np.where(is_open & is_letter, columns * 26 + (characters & 31), columns)
            rows = np.where(is_open & ~is_letter, rows * 10 + (characters & 15), rows)
        else:
            return None
        extent.row_count = int(rows.max(initial=extent.row_count))
        extent.column_count = int(columns.max(initial=extent.column_count))
    return extent


def _parse_xlsx_extent(xml: bytes, string_sizes: list[int]) -> SheetExtent:
    extent, parser = SheetExtent(), expat.ParserCreate()
    row = cell_row = column = 0
    is_shared = False

    def handle_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, cell_row, column, is_shared
        if (tag := tag.rpartition(":")[2]) == "c":
            letters = (reference := attributes.get("r", "")).rstrip("0123456789")
            cell_row = int(reference[len(letters) :] or row)
            column = parse_column(letters[-7:].upper()) or column + 1
            is_shared = attributes.get("t") == "s"
        elif tag in ("v", "is"):
            extent.row_count = max(extent.row_count, cell_row)
            extent.column_count = max(extent.column_count, column)
            extent.filled_count += 1
        elif tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0

    def handle_text(text: str) -> None:
        if is_shared and text.isdecimal() and int(text) < len(string_sizes):
            extent.text_size += string_sizes[int(text)]

    parser.StartElementHandler, parser.CharacterDataHandler = handle_start, handle_text
    parser.buffer_text = True
    parser.Parse(xml, True)
    return extent


def measure_ods_sheets(xml: bytes) -> Iterator[SheetExtent]:
    """Yield the extent of each sheet. A repeated cell counts as one filled cell."""
    for table in xml.split(b"</table:table>"):
        extent, row_count = SheetExtent(), 0
        has_spaces = b"text:c" in table
        for row in table.split(b"<table:table-row")[1:]:
            if row.startswith((b"-", b"s")):  # The tag is that of a group of rows.
                continue
            row_repeats = _parse_repeats(_ODS_ROW_REPEATS, row[: row.find(b">")])
            row_count += row_repeats
            # Each attribute that gives a cell its value has this word in its name.
            if (last_value := row.rfind(b"value")) < 0:
                continue
            trailing_cell = _ODS_CELL_TAG.search(row, last_value)
            cells = row[: trailing_cell.start()] if trailing_cell else row
            width = cell_count = cells.count(b"<table:")
            text_size = len(cells) * (row_repeats > 1) + (has_spaces and _count_ods_spaces(cells))
            for match in _ODS_COLUMN_REPEATS.finditer(cells):
                next_cell = _ODS_CELL_TAG.search(cells, match.end())
                cell = cells[
                    cells.rfind(b"<", 0, match.start()) : next_cell.start() if next_cell else None
                ]
                width += (repeats := int(match[1])) - 1
                if b"string" in cell:
                    text_size += repeats * (len(cell) + _count_ods_spaces(cell))
            extent.row_count, extent.column_count = row_count, max(extent.column_count, width)
            extent.filled_count += cell_count
            extent.text_size += row_repeats * text_size
        yield extent


def _count_ods_spaces(xml: bytes) -> int:
    return sum(map(int, _ODS_SPACE_REPEATS.findall(xml)))


def _parse_repeats(pattern: re.Pattern[bytes], xml: bytes) -> int:
    return int(match[1]) if (match := pattern.search(xml)) else 1
