"""Read from a sheet's XML what calamine does not expose: percent formats and formulas."""

import re
from dataclasses import dataclass, field
from io import BytesIO
from xml.etree import ElementTree

from softrules.io.formats.sheet_extents import parse_column
from softrules.io.formats.workbook_archive import WorkbookArchive

CellIndex = tuple[int, int]  # 0-based (row, column).

_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >]")
_TOTAL = re.compile(r"SUBTOTAL\(\d+,\w*\[|(?:SUM\(|SUBTOTAL\(\d+,)\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetMarkup:
    """Uncomputed cells are formulas without a stored value. A total row sums its own columns."""

    percent_cells: list[CellIndex] = field(default_factory=list)
    uncomputed_cells: list[CellIndex] = field(default_factory=list)
    total_row_indices: set[int] = field(default_factory=set)
    merged_ranges: list[tuple[CellIndex, CellIndex]] = field(default_factory=list)  # (first, last)


def read_markup(archive: WorkbookArchive, sheet_index: int, sheet_name: str) -> SheetMarkup | None:
    """Return the markup of a sheet, or None for a binary workbook, which has no XML."""
    if archive.has_member("xl/workbook.xml"):
        return _read_xlsx_markup(archive, sheet_index)
    return _read_ods_markup(archive, sheet_name) if archive.has_member("content.xml") else None


def _read_xlsx_markup(archive: WorkbookArchive, sheet_index: int) -> SheetMarkup:
    markup, styles = SheetMarkup(), _find_percent_styles(archive)
    xml = archive.read_sheet(sheet_index)
    if not styles and not ((b"<f" in xml or b":f" in xml) and _FORMULA_TAG.search(xml)):
        return markup
    row, results = 0, {}
    for _, element in ElementTree.iterparse(BytesIO(xml)):
        if not element.tag.endswith("}row"):
            continue
        row, column = int(element.get("r", row + 1)), 0
        namespace = element.tag.removesuffix("row")
        has_total = has_number = False
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789")
            column = parse_column(letters) or column + 1
            if cell.get("s", "0") in styles:
                markup.percent_cells.append((row - 1, column - 1))
            formula, value = cell.findtext(f"{namespace}f"), cell.findtext(f"{namespace}v")
            if formula is None:
                has_number |= bool(value) and cell.get("t", "n") == "n"
            else:
                results[row - 1, column - 1] = value or ("text" if cell.get("t") == "str" else "")
                has_total |= any(match[1] in (None, letters) for match in _TOTAL.finditer(formula))
        if has_total and not has_number:
            markup.total_row_indices.add(row - 1)
        element.clear()
    # Some programs store 0 for every formula, and request a recalculation on load.
    are_all_zero = set(results.values()) == {"0"}
    is_stale = are_all_zero and b"fullCalcOnLoad" in archive.read_member("xl/workbook.xml")
    markup.uncomputed_cells = [index for index, value in results.items() if is_stale or not value]
    return markup


def _find_percent_styles(archive: WorkbookArchive) -> set[str]:
    if not archive.has_member("xl/styles.xml"):
        return set()
    root = ElementTree.fromstring(archive.read_member("xl/styles.xml"))
    codes: dict[str | None, str] = {"9": "0%", "10": "0.00%"}  # The built-in percent formats.
    for entry in root.iterfind("{*}numFmts/{*}numFmt"):
        codes[entry.get("numFmtId")] = _FORMAT_LITERAL.sub("", entry.get("formatCode", ""))
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return {str(i) for i, style in styles if "%" in codes.get(style.get("numFmtId"), "")}


def _read_ods_markup(archive: WorkbookArchive, sheet_name: str) -> SheetMarkup:
    markup, xml = SheetMarkup(), archive.read_member("content.xml")
    if b"percentage" not in xml and b"rows-spanned" not in xml:
        return markup
    tables = ElementTree.fromstring(xml).iter(f"{_ODS_TABLE}table")
    table = next(table for table in tables if table.get(f"{_ODS_TABLE}name") == sheet_name)
    row = 0
    for element in table.iter(f"{_ODS_TABLE}table-row"):
        rows = range(row, row + int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1)))
        column = 0
        for cell in element:
            width = int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            if cell.get(_ODS_VALUE_TYPE) == "percentage":
                markup.percent_cells += [(i, column + j) for i in rows for j in range(width)]
            if (height := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                markup.merged_ranges.append(((row, column), (row + height - 1, column)))
            column += width
        row = rows.stop
    return markup
