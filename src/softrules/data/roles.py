"""The roles of a table's columns, and the parsing of groups and times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import Array
from softrules._utils.errors import InputError
from softrules.schema.cells import DictionaryColumn, to_floats
from softrules.schema.columns import Column
from softrules.schema.frames import to_table
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, format_item_list
from softrules.schema.type_inference import get_column_kind, parse_columns

# The name of each per-row role in messages, which is that of the estimators' argument.
ROLE_ARGUMENTS = {"weight": "sample_weight", "group": "groups", "time": "times", "offset": "offset"}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The roles of a table's columns.

    For a table in memory, the first five hold a value per row, and `dropped` and `numeric` are
    unused. For a file, each is a column's name or 1-based position, and `target` defaults to the
    last column. For a Dask data frame, each is a name or a Dask series.
    """

    target: Any = None
    weight: Any = None
    group: Any = None
    time: Any = None
    offset: Any = None
    dropped: Sequence[str] = ()
    categorical: Any = None  # may also be an estimator's 0-based feature indices or mask
    numeric: Sequence[str] = ()
    task: str | None = None  # None infers it from a file's target column.
    prefers_classes: bool = False  # whether to infer classes wherever a classifier accepts them

    @property
    def row_roles(self) -> dict[str, Any]:
        """Those of the weight, group, time and offset that are set."""
        return {role: x for role in ROLE_ARGUMENTS if (x := getattr(self, role)) is not None}

    def to_arguments(self) -> dict[str, Any]:
        """Return `row_roles` as an estimator's keyword arguments."""
        return {ROLE_ARGUMENTS[role]: value for role, value in self.row_roles.items()}

    @property
    def categorical_names(self) -> list[str]:
        """The strings in `categorical`, whose columns are never parsed as numbers."""
        keys = self.categorical if isinstance(self.categorical, Iterable) else ()
        return [keys] if isinstance(keys, str) else [key for key in keys if isinstance(key, str)]


NO_ROLES = Roles()


def check_row_values(values: Any, argument: str, row_count: int) -> pd.Series:
    """Return `values` as a series, or raise an InputError that names `argument`."""
    if np.shape(values) != (row_count,):
        raise InputError(f"`{argument}` needs a value for each of the {row_count:,} rows")
    return pd.Series(values if isinstance(values, pd.Series) else np.asarray(values))


def to_column_list(columns: Any) -> list[Any]:
    """Return a list from None, one column or its name, a list of names, or a data frame."""
    if isinstance(columns, pd.DataFrame):
        return [column for _, column in columns.items()]
    # Names are unique, whereas the values of a subgroup column repeat.
    are_strings = isinstance(columns, list | tuple) and all(isinstance(x, str) for x in columns)
    if are_strings and len(set(columns)) == len(columns):
        return list(columns)
    return [] if columns is None else [columns]


def infer_time_column(sample: Table, name: str) -> Column:
    """Return the type of the time column `name`."""
    times = _parse_time_column(sample.select_columns([sample.resolve_column(name)]))
    return Column(name, get_column_kind(times))


def parse_times(times: pd.Series) -> Array:
    """Return `times`, which may be text, as floats or datetime64."""
    values = _parse_time_column(to_table(times.to_frame("times")))
    if missing_count := np.count_nonzero(values != values):
        raise InputError(f"the time is missing in {missing_count:,} of {len(values):,} rows")
    return values if values.dtype.kind == "M" else to_floats(values)


def _parse_time_column(table: Table) -> Array:
    [data] = parse_columns(ColumnParser(table))
    if isinstance(data, DictionaryColumn):
        examples = format_item_list(data.levels, 3)
        raise InputError(f"`times` must be numbers or dates, not {examples}")
    return data
