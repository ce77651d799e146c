"""Parsing of in-memory regression targets, which are numbers or text such as $1,250."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.schema.cells import to_floats
from softrules.schema.coercion import coerce_column
from softrules.schema.columns import Column
from softrules.schema.frames import to_table
from softrules.schema.parsing import ColumnParser
from softrules.tasks.labels import describe_target_row, get_target_name, to_1d_target

# The limits on the greatest target, within which its fourth power stays in range.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-50, 1e50


def parse_numeric_target(y: Any, row_count: int, source: Column | None = None) -> FloatArray:
    """Return the `row_count` values of `y`, with NaN for a missing value.

    `source` is the training format: its missing codes apply, and another unit is an error.
    """
    name, y = get_target_name(y, "target"), to_1d_target(y)
    if len(y) != row_count:
        raise InputError(f"X has {row_count:,} rows, but y has {len(y):,} values")
    is_plain = source is None and is_numeric_array(y)
    values = np.asarray(y, np.float64) if is_plain else parse_text_target(y, name, source)[0]
    if np.isinf(values).any():
        raise InputError(f"the target {name!r} contains infinity: its values must be finite")
    check_magnitudes(values, partial(describe_target_row, name, values))
    return values


def check_magnitudes(values: FloatArray, describe_row: Callable[[int], str]) -> None:
    """Raise an InputError that names the first of `values` beyond `MAX_MAGNITUDE`."""
    if (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        raise InputError(
            f"{describe_row(int(is_too_large.argmax()))} is beyond the limit for a target, "
            f"±{MAX_MAGNITUDE:g}: correct or rescale it or, if it means no value, read the file "
            "with it as `missing`"
        )


def parse_text_target(y: Any, name: str, source: Column | None = None) -> tuple[FloatArray, Any]:
    """Return `y` as floats, and its number format by `name`."""
    parser = ColumnParser(to_table(pd.DataFrame({name: y})))
    values = to_floats(coerce_column(parser, 0, source or Column(name, "number")))
    return values, parser.column_formats


def is_numeric_array(y: Any) -> bool:
    return isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in "biuf"
