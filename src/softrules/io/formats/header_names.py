"""Column names from a multi-row header of groups, names, descriptions, units or types."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate

from softrules.schema.table import normalize_name

TextRow = list[str]
OrangeRole = tuple[bool, str]  # Whether a column is discrete, and its role ("" for a feature).

_UNIT = re.compile(
    r"[\[(].*[\])]|[^ ]*[/%°µ²³^$€£][^ ]*|[kmcµn]?[gmlsvwaj]|[km]?(pa|hz)|(year|yr|month|week|day"
    r"|hour|hr|min|minute|sec|second|lb|unit|point|dollar|euro)s?|[ydh]|kwh|in|ft|mmhg|bpm|bar|rpm"
    r"|ppm|usd|eur|percent|count|text|string|numeric|number|int|integer|float|date|categorical",
    re.IGNORECASE,
)
_ORANGE_TYPES = {"d", "discrete", "c", "continuous", "s", "string", "text", "t", "time", ""}
_ORANGE_ROLES = {"": "", "c": "class", "m": "meta", "i": "ignore", "w": "weight"}
_MAX_MEAN_NAME_LENGTH = 30  # Longer cells are descriptions, such as questionnaire items.


def count_nonempty(row: TextRow) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_unit_row(row: TextRow) -> bool:
    cells = [cell for cell in map(str.strip, row) if cell not in ("", "-")]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells) / 2


def select_name_row(rows: list[TextRow], expected: Collection[str]) -> int:
    """Return the index of the header row with the column names. The last row wins a tie."""
    expected_names = {normalize_name(name) for name in expected}

    def rank_row(index: int) -> tuple[int, bool, bool, int, bool, int]:
        cells = {normalize_name(cell) for cell in rows[index] if cell.strip("- ")}
        has_question = any(cell.endswith("?") for cell in cells)
        is_short = sum(map(len, cells)) <= _MAX_MEAN_NAME_LENGTH * len(cells) and not has_question
        has_json = any(cell.startswith("{") for cell in cells)
        has_names = not is_unit_row(rows[index]) and not has_json
        has_spaces = any(" " in cell.strip() for cell in rows[index])
        return len(cells & expected_names), has_names, is_short, len(cells), not has_spaces, index

    return max(range(len(rows)), key=rank_row) if len(rows) > 1 else 0


def merge_group_names(names: TextRow, group_row: TextRow) -> TextRow:
    """Fill the empty `names` from `group_row`, and prefix each repeated name with its group."""
    counts = Counter(names)
    # A group's name is written above its first column only.
    groups: Iterator[str] = accumulate(group_row, lambda previous, cell: cell.strip() or previous)
    return [
        cell if not name.strip() else f"{group} {name}".strip() if counts[name] > 1 else name
        for name, cell, group in zip(names, group_row, groups, strict=True)
    ]


def parse_orange_roles(rows: list[TextRow]) -> list[OrangeRole] | None:
    """Return the column roles if `rows` start with Orange's type and flag rows, or else None."""
    if len(rows) < 3:
        return None
    types, flags = ([cell.strip() for cell in row] for row in rows[:2])
    flags += [""] * (len(types) - len(flags))
    roles = [_ORANGE_ROLES.get(flag, flag) for flag in flags]
    if len(flags) > len(types) or not set(roles) <= set(_ORANGE_ROLES.values()):
        return None
    # A type may also be a space-separated list of the column's values.
    if "" not in roles or not all(kind in _ORANGE_TYPES or " " in kind for kind in types):
        return None
    if "class" not in flags and not _ORANGE_TYPES.issuperset(types):
        return None
    if any(set(types) & set(row) - {""} for row in rows[2:]) and not any(flags):
        return None  # The "types" are a data row of one-letter categories, above an empty line.
    is_discrete = [kind in ("d", "discrete") or " " in kind for kind in types]
    return list(zip(is_discrete, roles, strict=True)) if any(types) else None
