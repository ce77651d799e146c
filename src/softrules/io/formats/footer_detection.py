"""Detect and drop the total rows and footnotes at the end of a text file or a sheet."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from softrules.io.formats.header_names import TextRow
from softrules.io.formats.header_scoring import is_number_or_date
from softrules.schema.cells import DictionaryColumn, to_canonical_text, to_dictionary_column
from softrules.schema.numbers import is_number, parse_number_candidates
from softrules.schema.parsing import to_string_array
from softrules.schema.table import Table
from softrules.schema.tokens import MISSING_TOKENS

_TAIL_ROWS = 12
_LARGE_TABLE_ROWS = 1000
_TOTAL_LABEL = re.compile(
    r"((grand|sub) ?)?(totals?|sum)( ?\(.*\))?:?|(summe|gesamt\w*|tota(al|le|ux)|итого|razem"
    r"|[合总總][计計]):?",
    re.IGNORECASE,
)
# These labels may also be categories, as "Total hip" is, so the row's numbers must confirm them.
_QUALIFIED_TOTAL_LABEL = re.compile(r"(totals?|sum) \w+:?", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(
    r"(mean|average|avg|overall|all|平均|median|min|max|sd|std|count):?", re.IGNORECASE
)
FOOTNOTE_PATTERN = re.compile(r"(sources?|notes?) ?:|\(\d+ rows?\b", re.IGNORECASE)


def drop_footer(table: Table) -> Table:
    """Return `table` without its trailing totals and footnotes, with a note if it had any."""
    assert table.line_numbers is not None
    start = max(0, table.row_count - _TAIL_ROWS)
    tail = (_slice_column(table, i, start, table.row_count) for i in range(len(table.names)))
    rows = [list(row) for row in zip(*map(_to_strings, tail), strict=True)]
    lines = table.line_numbers[start:]
    end = _find_footnote_start(rows, lines)
    # Other summary rows, such as the mean, may follow a total row.
    for i in range(end - 1, 1, -1):
        if _is_total_row(table, rows[: i + 1], start + i):
            end = i
        elif any(rows[i]) and not any(map(_SUMMARY_LABEL.fullmatch, rows[i])):
            break
    if end == len(rows):
        return table
    line = next(line for line, row in zip(lines[end:], rows[end:], strict=True) if any(row))
    note = f"Left out the totals or notes that end the table, from line {line} on."
    return replace(table.take_rows(np.arange(start + end)), notes=(*table.notes, note))


def _slice_column(table: Table, column_index: int, start: int, stop: int) -> Any:
    """Return the rows `start:stop` of a column as a NumPy array or as Arrow strings."""
    if isinstance(cells := table.get_column(column_index), DictionaryColumn):
        return to_string_array(DictionaryColumn(cells.codes[start:stop], cells.levels))
    return cells[start:stop]


def _to_strings(cells: Any) -> list[str]:
    if isinstance(cells, np.ndarray):
        return ["" if cell is None or cell != cell else str(cell) for cell in cells.tolist()]
    return [(cell or "").strip() for cell in cells.to_pylist()]


def _find_footnote_start(rows: list[TextRow], lines: Any) -> int:
    """Return the index of the first of the trailing footnotes in `rows`, or `len(rows)`."""
    start = len(rows)
    for i in range(len(rows) - 1, 0, -1):
        cells = list(filter(None, rows[i]))
        is_sparse = 0 < len(cells) <= len(rows[i]) / 2 and not rows[i][-1]
        # An unlabelled footnote is a phrase that is alone in its row, below an empty line.
        has_data = len(cells) > 1 or any(" " not in c or is_number_or_date(c) for c in cells)
        if is_sparse and FOOTNOTE_PATTERN.match(cells[0]):
            start = i
        elif len(rows[i]) < 2 or has_data:
            break
        elif cells and (not any(rows[i - 1]) or lines[i] - lines[i - 1] > 1):
            start = i
    return start


def _is_total_row(table: Table, rows: list[TextRow], row_index: int) -> bool:
    """Return whether `rows[-1]`, which is row `row_index` of `table`, aggregates the rows above."""
    *rows_above, row = rows
    present = [i for i, cell in enumerate(row) if cell not in MISSING_TOKENS]
    labels = {i: row[i] for i in present if not is_number(row[i])}
    numeric_indices = [i for i in present if i not in labels]
    if any(label == other[i] for other in rows_above for i, label in labels.items()):
        return False
    patterns = (_TOTAL_LABEL, _QUALIFIED_TOTAL_LABEL, _SUMMARY_LABEL)
    if not labels or not all(any(p.fullmatch(row[i]) for p in patterns) for i in labels):
        if row_index < 5 or len(labels) > 1:
            return False
        # An unrecognized label, as in another language, requires two sums.
        return _count_sums(table, rows, row_index, numeric_indices) > len(labels)
    for i, label in labels.items():
        if label in to_dictionary_column(_slice_column(table, i, 0, row_index)).levels:
            return False
    for i in labels:
        cells_above = [other[i] for other in rows_above if other[i] not in MISSING_TOKENS]
        if cells_above and all(map(is_number_or_date, cells_above)):
            return True
    aggregates = [_match_aggregates(table, i, row_index) for i in numeric_indices]
    if any("sum" in names for names in aggregates):
        return True
    if not any(map(_TOTAL_LABEL.fullmatch, labels.values())):
        return bool(aggregates) and all("mean" in names for names in aggregates)
    empty_indices = (i for i, cell in enumerate(row) if not cell)
    lacks_cell = any(all(other[i] for other in rows_above if any(other)) for i in empty_indices)
    return lacks_cell and row_index >= _TAIL_ROWS


def _count_sums(table: Table, rows: list[TextRow], row_index: int, columns: list[int]) -> int:
    """Count the `columns` whose sum is in `rows[-1]`. Return 0 unless all others have a count."""
    sum_count = 0
    for i in columns:
        # A digit count on the tail rejects most data rows without reading the entire column.
        digit_counts = [len(re.sub(r"[.,]\d*$|\D", "", row[i])) for row in rows]
        is_too_short = row_index > _LARGE_TABLE_ROWS and digit_counts[-1] <= max(digit_counts[:-1])
        if is_too_short and to_canonical_text(rows[-1][i]) != str(row_index):
            return 0
        if not (aggregates := _match_aggregates(table, i, row_index) - {"mean"}):
            return 0
        sum_count += "sum" in aggregates
    return sum_count


def _match_aggregates(table: Table, column_index: int, row_index: int) -> set[str]:
    """Return which of "sum", "mean" and "count" of the cells above it a cell equals."""
    cells = _slice_column(table, column_index, 0, row_index + 1)
    if isinstance(cells, np.ndarray):
        candidates: Any = [cells.astype(float)] if cells.dtype.kind in "iuf" else []
    else:
        candidates = parse_number_candidates(cells)[:2]
    aggregates = set()
    for values in candidates:
        last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
        if last == np.count_nonzero(to_dictionary_column(cells[:-1]).codes >= 0):
            aggregates.add("count")
        if len(above) < 2:
            continue
        # The last batch of a large file contains only some of the rows that a total sums.
        exceeds_sum = last > above.sum() > 10 * above.max()
        is_distinct = last > above.max() or (above.min() < 0 and last not in above)
        if exceeds_sum or (is_distinct and np.isclose(last, above.sum(), 1e-4)):
            aggregates.add("sum")
        if np.isclose(last, above.mean(), 5e-3):
            aggregates.add("mean")
    return aggregates
