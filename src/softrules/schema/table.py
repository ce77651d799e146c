"""A table from a file or from memory, before its text columns are typed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from softrules._utils.arrays import Array, IntArray
from softrules._utils.errors import InputError
from softrules.schema.cells import ColumnData, DictionaryColumn, normalize_text
from softrules.schema.column_format import ColumnFormatMap
from softrules.schema.limits import MAX_COLUMNS


@dataclass(frozen=True)
class TextFormat:
    """The number and date conventions of a table's text, as known before parsing its cells."""

    decimal: str | None = None
    day_first: bool | None = None
    separator: str | None = None
    unit: str | None = None
    missing_tokens: frozenset[str] = frozenset()  # Such as NA, in columns that are already typed.
    is_unquoted_na_null: bool = False  # Text is quoted, as in R, and an unquoted NA is null.
    has_untyped_integers: bool = False  # Text and spreadsheets do not distinguish 7 from 7.0.
    has_unmarked_percents: bool = False  # A cell displayed as 12% is read as 0.12, with no unit.


@dataclass
class Table:
    """A table whose columns are converted on demand by `get_column(index)`.

    In a batch or sample of a large table, `location_prefixes` holds the text before each row's
    number, such as "a.csv: line", and `text_formats` the full table's formats of some columns.
    """

    names: tuple[str, ...]
    has_names: bool  # False if the names were generated.
    row_count: int
    get_column: Callable[[int], ColumnData]
    text_format: TextFormat = field(default_factory=TextFormat)
    line_numbers: IntArray | None = None  # Each row's line in its file.
    matrix: Array | None = None  # Set if all cells are numbers in one array.
    column_formats: ColumnFormatMap = field(default_factory=dict)  # For already typed columns.
    notes: tuple[str, ...] = ()  # The reader's decisions, to be reported to the user.
    location_prefixes: Array | None = None
    text_formats: dict[str, TextFormat] = field(default_factory=dict)
    is_typed: bool = False  # The columns are the result of `parse_columns`.

    def attach_location(self, prefix: str, row_offset: int = 0) -> "Table":
        """Return this table as a batch at `row_offset` of the source that `prefix` names."""
        label, numbers = "line", self.line_numbers
        if numbers is None:
            label, numbers = "row", np.arange(self.row_count) + row_offset + 1
        prefix += label if self.location_prefixes is None else self.location_prefixes[0]
        prefixes = np.broadcast_to(np.array(prefix, object), self.row_count)
        return replace(self, line_numbers=numbers, location_prefixes=prefixes)

    def take_rows(self, rows: IntArray) -> "Table":
        def get_column(index: int) -> ColumnData:
            data = self.get_column(index)
            if isinstance(data, DictionaryColumn):
                return DictionaryColumn(data.codes[rows], data.levels)
            return data.take(rows)

        arrays = {x: getattr(self, x) for x in ("line_numbers", "matrix", "location_prefixes")}
        subsets = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, row_count=len(rows), get_column=get_column, **subsets)

    def drop_unused_levels(self) -> "Table":
        """Return this table without the levels that no row has, which would affect cleaning."""

        def get_column(index: int) -> ColumnData:
            if not isinstance(data := self.get_column(index), DictionaryColumn):
                return data
            is_used = data.count_levels() > 0
            codes = data.map_levels(np.cumsum(is_used) - 1, -1)
            return DictionaryColumn(codes, list(compress(data.levels, is_used)))

        return replace(self, get_column=get_column)

    def select_columns(self, indices: Iterable[int]) -> "Table":
        sources = list(indices)
        names = tuple(self.names[i] for i in sources)
        return replace(
            self, names=names, get_column=lambda i: self.get_column(sources[i]), matrix=None
        )

    def resolve_column(self, key: str | int) -> int:
        """Return the index of the column named `key`, or else at the 1-based position `key`."""
        if isinstance(key, str) and (index := self.find_column(key)) is not None:
            return index
        name = normalize_text(str(key))
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        available = format_item_list(self.names)
        raise InputError(f"there is no column {name!r}: the columns are {available}")

    def find_column(self, name: str) -> int | None:
        """Return the index of `name`, else of its only match ignoring case and spacing, or None."""
        if name in self.names:
            return self.names.index(name)
        key = normalize_name(name)
        matches = [i for i, other in enumerate(self.names) if normalize_name(other) == key]
        return matches[0] if len(matches) == 1 else None

    def make_cell_error(self, column_index: int, row: int, problem: str) -> InputError:
        return InputError(f"{self.describe_cell(column_index, row)} {problem}")

    def describe_cell(self, column_index: int, row: int) -> str:
        """Return the location and value of a cell, for a message."""
        prefix = "line" if self.location_prefixes is None else self.location_prefixes[row]
        lines = self.line_numbers
        location = f"row {row + 1}" if lines is None else f"{prefix} {lines[row]}"
        data = self.take_rows(np.array([row])).get_column(column_index)
        value = data.levels[data.codes[0]] if isinstance(data, DictionaryColumn) else data[0]
        return f"{location}, column {self.names[column_index]!r}: {str(value).strip()[:60]!r}"


def normalize_name(name: str) -> str:
    return "".join(normalize_text(name).casefold().replace("_", " ").split())


def format_item_list(items: Iterable[Any], limit: int = 12) -> str:
    """Return the first `limit` of `items`, quoted, and the count of the others, for a message."""
    items = list(items)
    text = ", ".join(repr(str(item)[:60]) for item in items[:limit])
    return text if len(items) <= limit else f"{text} and {len(items) - limit:,} more"


def make_default_name(index: int) -> str:
    """Return the name for column `index` of a file if it has no header."""
    return f"column_{index + 1}"


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"the table has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def deduplicate_column_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` with duplicates of "a" renamed "a.1", "a.2" and so on, as in pandas."""
    names = list(names)
    check_column_count(len(names))
    used_names = set(names)
    if len(used_names) < len(names):
        suffixes: dict[str, int] = {}
        for i, name in enumerate(names):
            if name in suffixes:
                while names[i] in used_names:
                    suffixes[name] += 1
                    names[i] = f"{name}.{suffixes[name]}"
                used_names.add(names[i])
            suffixes.setdefault(name, 0)
    return tuple(names)
