"""Classify a row as header or data by comparing its cells with the columns below."""

from collections.abc import Collection
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from softrules.schema.dates import is_date
from softrules.schema.numbers import is_measurement
from softrules.schema.table import normalize_name
from softrules.schema.tokens import MISSING_TOKENS

MAX_COMPARED_ROWS = 30
_MAX_COMPARED_COLUMNS = 20  # At each end of the row.


class HeaderScore(NamedTuple):
    text_count: int  # Text cells above numbers or dates.
    numeric_cells: list[str]  # Numbers or dates above numbers or dates.
    unseen_count: int  # Text cells that do not recur in their low-cardinality column.
    repeated_count: int  # Text cells that recur in their column.

    @property
    def name_count(self) -> int:
        return self.text_count + self.unseen_count

    @property
    def is_clear_header(self) -> bool:
        return self.text_count > 0 and not self.numeric_cells and not self.repeated_count


def score_header(rows: list[list[str]]) -> HeaderScore:
    """Compare each cell of `rows[0]` with the cells below it."""
    text_count = unseen_count = repeated_count = 0
    numeric_cells, width = [], len(rows[0])
    for i in (i for i in range(width) if min(i, width - 1 - i) < _MAX_COMPARED_COLUMNS):
        if (first_cell := rows[0][i].strip()) in MISSING_TOKENS:
            continue
        cells = (cell for row in rows[1:] if (cell := row[i].strip()) not in MISSING_TOKENS)
        sample = list(islice(cells, MAX_COMPARED_ROWS))
        if _is_mostly_numeric(sample or [first_cell]):
            if is_number_or_date(first_cell):
                numeric_cells.append(first_cell)
            else:
                text_count += 1
        elif first_cell in (column := [*sample, *cells]):
            repeated_count += 1
        elif column and len(set(column)) <= len(column) / 2:
            unseen_count += 1
    return HeaderScore(text_count, numeric_cells, unseen_count, repeated_count)


@lru_cache(maxsize=1024)
def is_number_or_date(cell: str) -> bool:
    return is_measurement(cell) or is_date(cell)


def _is_mostly_numeric(cells: list[str]) -> bool:
    """Return whether most `cells` are numbers or dates. Six cells that agree decide it early."""
    if len(cells) > 12 and len(results := set(map(is_number_or_date, cells[6:12]))) == 1:
        return results.pop()
    return sum(map(is_number_or_date, cells)) > len(cells) / 2


def has_header_row(rows: list[list[str]], expected: Collection[str]) -> bool | None:
    """Return whether `rows[0]` is a header, or None if that is ambiguous."""
    match_count = len(set(map(normalize_name, expected)) & set(map(normalize_name, rows[0])))
    if match_count and match_count >= min(len(expected), len(rows[0])) / 2:
        return True
    text_count, numbers, unseen_count, repeated_count = score = score_header(rows)
    if not numbers:
        is_duplicated = text_count and rows[0] in rows[1:]
        if score.name_count > repeated_count or text_count > 1 or is_duplicated or len(rows) == 1:
            return True
        return False if not text_count and repeated_count > 2 * unseen_count else None
    if repeated_count:
        return False if score.name_count <= repeated_count + len(numbers) / 2 else None
    if text_count > len(numbers) or (text_count and unseen_count):
        return True
    is_range = len(numbers) > 1 and all(cell == str(i) for i, cell in enumerate(numbers[:8]))
    if _is_progression(numbers) or (is_range and score.name_count):
        return True if score.name_count or is_range else None
    # The row has either numeric names, or data with a typing error or a rare category.
    has_unique_integers = len(set(numbers)) == len(numbers) and all(map(str.isdigit, numbers))
    return None if text_count or (unseen_count and has_unique_integers) else False


def _is_progression(cells: list[str]) -> bool:
    """Return whether `cells` progress like years, wavelengths or indices, which can be names."""
    try:
        values = [float(cell) for cell in cells[:_MAX_COMPARED_COLUMNS]]
    except ValueError:
        return False
    steps = {b - a for a, b in pairwise(values)}
    if len(values) >= 8:
        return min(steps) > 0 or max(steps) < 0
    return len(steps) == 1 and steps != {0} and (len(values) >= 4 or values[0] >= 1900)
