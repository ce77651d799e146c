"""Detect where a table starts below any title, and which of its first rows are a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from statistics import median_high
from typing import NamedTuple

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError
from softrules._utils.translation import mark_for_translation
from softrules.io.formats import header_names, header_scoring
from softrules.io.formats.header_names import OrangeRole, TextRow, count_nonempty
from softrules.io.formats.header_scoring import is_number_or_date, score_header
from softrules.schema.cells import (
    ColumnData,
    normalize_text,
    to_canonical_text,
    to_dictionary_column,
)
from softrules.schema.column_format import ColumnFormat
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, TextFormat, deduplicate_column_names, make_default_name
from softrules.schema.tokens import MISSING_TOKENS

_MAX_HEADER_ROWS = 6  # Including any full-width notes above the header.
_DATA_ROW_NOTE = "The first row is data, so columns are named by position. `header=True` overrides."
# Text that replaces a missing measurement in a data row.
_NO_RESULT = re.compile(
    r"unknown|unk|refused|pending|tbd|error|trace|n\.?d\.?|bdl|< ?lo[dq]|not \w+", re.IGNORECASE
)


class HeaderLayout(NamedTuple):
    names: TextRow | None  # None for a table without a header.
    first_data_index: int
    column_count: int
    notes: tuple[str, ...] = ()
    orange_roles: list[OrangeRole] | None = None

    def build_table(
        self, columns: list[ColumnData], line_numbers: IntArray, text_format: TextFormat
    ) -> Table:
        """Return a table of `columns` with this header's names, made unique, and its notes."""
        cells = enumerate(map(normalize_text, self.names or [""] * self.column_count))
        names = deduplicate_column_names(cell or make_default_name(i) for i, cell in cells)
        table = Table(names, self.names is not None, len(line_numbers), columns.__getitem__)
        return replace(table, text_format=text_format, line_numbers=line_numbers, notes=self.notes)

    def apply_roles(self, table: Table) -> Table:
        """Make Orange's discrete columns categorical, and move its class column to the end."""
        if (roles := self.orange_roles) is None:
            return table
        columns, formats = [], {}
        for i, (name, (is_discrete, role)) in enumerate(zip(table.names, roles, strict=True)):
            cells = table.get_column(i)
            columns.append(to_dictionary_column(cells) if is_discrete else cells)
            if role not in ("", "class"):
                formats[name] = ColumnFormat(left_out=mark_for_translation("set aside by the file"))
        table = replace(table, get_column=columns.__getitem__, column_formats=formats)
        return table.select_columns(sorted(range(len(roles)), key=lambda i: roles[i][1] == "class"))


def find_modal_width(widths: Iterable[int]) -> tuple[int, int]:
    """Return the most frequent of the `widths` above 1 and its count, or (1, 0) if none is."""
    counts = Counter(width for width in widths if width > 1)
    return max(counts.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))


class HeaderDetector:
    """A file's first `rows`, on the 1-based `lines`. A row with `expected` names is the header."""

    def __init__(
        self, rows: list[TextRow], lines: list[int], options: ReadOptions, expected: Collection[str]
    ) -> None:
        self.lines, self.options, self.expected = lines, options, expected
        self.width = width = find_modal_width(len(row) for row in rows if any(row))[0]
        self.rows = [row if count_nonempty(row[width:]) else row[:width] for row in rows]
        # The regular rows are the non-empty rows of the modal width.
        self.regular_indices = [
            i for i, row in enumerate(self.rows) if len(row) == width and any(map(str.strip, row))
        ]

    def detect_header(self) -> HeaderLayout:
        if not self.regular_indices:
            raise InputError("the file is empty")
        line = self.options.header_line
        names, data_index = self._find_first_row() if line is None else self._read_header_line(line)
        if names is None:
            notes = (_DATA_ROW_NOTE,) if self.options.header is None else ()
            return HeaderLayout(None, data_index, self.width, notes)
        if not (roles := header_names.parse_orange_roles(self.rows[data_index:])):
            return self._extend_header(names, data_index)
        if len(roles) == self.width:
            return HeaderLayout(names, data_index + 2, self.width, orange_roles=roles)
        return HeaderLayout(names, data_index, self.width)

    def _select_regular_rows(self, start: int) -> tuple[list[int], list[TextRow]]:
        indices = [i for i in self.regular_indices if i >= start]
        return indices, [self.rows[i] for i in indices]

    def _read_header_line(self, line: int) -> tuple[TextRow, int]:
        """Return the names on `line` and the index of the next row."""
        if line not in self.lines or not count_nonempty(row := self.rows[self.lines.index(line)]):
            raise InputError(f"`header_line` is {line}, but that line contains no names")
        data_index, width = self.lines.index(line) + 1, self.width
        body = self._select_regular_rows(data_index)[1]
        names = row if len(row) == width else _parse_irregular_header(row, body)
        if len(names) != width:
            raise InputError(f"line {line} has {len(row)} names, but the rows have {width} cells")
        return names, data_index

    def _skip_title_rows(self) -> int:
        """Return the index of the first regular row below any titles, comments and notes."""
        rows, regular = self.rows, self.regular_indices
        sample_indices = regular[: header_scoring.MAX_COMPARED_ROWS]
        median_count = median_high(count_nonempty(rows[i]) for i in sample_indices)
        allows_comments = not rows[regular[-1]][0].startswith("#")
        non_titles = (i for i in regular if not _is_title(rows[i], median_count, allows_comments))
        start = next(non_titles, regular[0])
        for i in regular[1:10]:
            if i > start and not count_nonempty(rows[i - 1]):  # An empty row may end the notes.
                return i if score_header(self._select_regular_rows(i)[1]).is_clear_header else start
        return start

    def _find_first_row(self) -> tuple[TextRow | None, int]:
        """Return the names, or None, and the first data index, assuming one header row at most."""
        rows, header, start = self.rows, self.options.header, self._skip_title_rows()
        indices, body = self._select_regular_rows(start)
        is_header = False if header is False else header_scoring.has_header_row(body, self.expected)
        if header is not False and not is_header:
            if start and len(names := _parse_irregular_header(rows[start - 1], body)) == self.width:
                return names, start
            # Accept the first clear header below notes, unless a data-like row precedes it.
            for i in range(min(_MAX_HEADER_ROWS, len(body) - 1)):
                if not (score := score_header(body[i:])).name_count:
                    break
                if score.is_clear_header and score.name_count > 1:
                    return body[i], indices[i] + 1
            if header_names.parse_orange_roles(rows[start + 1 :]):
                is_header = True
        if is_header is None and header is None:
            raise InputError(
                "cannot determine whether the first row is a header: pass `header=True` or "
                "`header=False`, or the line of the column names as `header_line`"
            )
        if is_header or header:
            return rows[start], start + 1
        partial = (i for i in range(start) if _is_partial_row(rows[i], rows[i + 1], self.width))
        return None, next(partial, start)

    def _extend_header(self, names: TextRow, data_index: int) -> HeaderLayout:
        """Skip further rows of names, units or descriptions, and select the best row of names."""
        indices, body = self._select_regular_rows(data_index)
        codes = set(map(to_canonical_text, self.options.missing))
        header_rows, header_indices = [names], [data_index - 1]
        for i in range(min(_MAX_HEADER_ROWS, len(body) - 1)):
            row = ["" if codes and to_canonical_text(cell) in codes else cell for cell in body[i]]
            if not _is_header_continuation(row, body[i + 1 :]):
                break
            header_rows.append(body[i])
            header_indices.append(indices[i])
        name_index = header_indices[0]
        if not self.options.header_line:
            best = header_names.select_name_row(header_rows, self.expected)
            names, name_index = header_rows[best], header_indices[best]
            above = self.rows[name_index - 1] if name_index else []
            above = header_rows[best - 1] if best else above
            is_aligned = len(above) == len(names) and count_nonempty(above[1:])
            if is_aligned and not any(map(is_number_or_date, above)):
                names = header_names.merge_group_names(names, above)
        if len(header_rows) == 1:
            return HeaderLayout(names, data_index, self.width)
        note = (
            f"Took the names from line {self.lines[name_index]}, and the rows from line "
            f"{self.lines[header_indices[-1]] + 1} on. `header_line` names another line of names."
        )
        return HeaderLayout(names, header_indices[-1] + 1, self.width, (note,))


def _is_header_continuation(row: TextRow, body: list[TextRow]) -> bool:
    """Return whether `row`, above `body`, has names, units, descriptions or only dashes."""
    if (cell_count := count_nonempty(row)) > 1 and set("".join(row)) <= {"-", " "}:
        return True
    if not (score := score_header([row, *body])).is_clear_header:
        return False
    is_sparse = cell_count == 1 and len(row) > 2
    if not (score.name_count > 1 or header_names.is_unit_row(row) or is_sparse):
        return False
    # Text above numbers is still data if it is a token such as "unknown", or if it recurs.
    if any(_NO_RESULT.fullmatch(cell.strip()) for cell in row):
        return False
    present = [(i, cell) for i, cell in enumerate(row) if cell.strip() not in MISSING_TOKENS]
    return not any(other[i] == cell for other in body if other != row for i, cell in present)


def _parse_irregular_header(row: TextRow, body: list[TextRow]) -> TextRow:
    """Return the names in `row`, a comment or incomplete row above `body`, or [] if it has none."""
    if row and row[0].startswith("#"):  # NumPy writes its header as a comment.
        return [name for name in (row[0][1:], *row[1:]) if name]
    if body and len(row) == len(body[0]):  # Empty names make a header resemble a title.
        score = score_header([row, *body])
        is_header = score.name_count and not score.numeric_cells and not score.repeated_count
        return row if is_header and count_nonempty(row[1:]) else []
    if count_nonempty(row) < max(2, len(row)):
        return []
    # R omits the name of its index column, and some programs end only data rows with a separator.
    return ["", *row] if any(other[-1] for other in body if other) else [*row, ""]


def _is_partial_row(row: TextRow, next_row: TextRow, width: int) -> bool:
    """Return whether `row`, above headerless data, is sparse or ragged data and not a title."""
    if not count_nonempty(row) or row[0].startswith("#"):
        return False
    if len(row) == width:
        return count_nonempty(row[1:]) > 0 or is_number_or_date(row[0].strip())
    return count_nonempty(row) > max(1, width / 2) and count_nonempty(next_row) > 0


def _is_title(row: TextRow, median_cell_count: int, allows_comments: bool) -> bool:
    # "# of visits" is a column name, and a header may omit only the name of an index column.
    if allows_comments and row[0].startswith("# ") and not row[0].startswith("# of "):
        return True
    return count_nonempty(row) <= median_cell_count / 2 and count_nonempty(row[1:]) < len(row) - 1
