"""The rows, targets and per-row columns of a path or a Dask data frame, for scoring a model."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import pandas as pd

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules.data.roles import to_column_list
from softrules.data.schema_matching import read_matched_batches, read_matched_sample
from softrules.data.source_rows import absorb_empty_batches, set_source_mask
from softrules.io.sources.cluster import build_delayed_partitions
from softrules.model import Model
from softrules.schema.columns import Schema
from softrules.schema.options import ReadOptions
from softrules.tasks.regression.parsing import parse_numeric_target
from softrules.tasks.target import Target

Columns = dict[str, Any]  # by the name of the estimator's argument


def read_scoring_batches(
    X: Any, y: Any, sample_weight: Any, columns: Columns, schema: Schema, target: Target
) -> Iterator[tuple[tuple[Any, Any, Any], Columns]]:
    """Yield the (X, y, weights) and the `columns` of each batch of `X`."""
    arguments = {"y": y, "sample_weight": sample_weight, **columns}
    keys = {name: value for name, value in arguments.items() if value is not None}
    read_batches = _read_file_batches if isinstance(X, str | PathLike) else _read_dask_batches
    is_empty = True
    for frame, values in read_batches(X, keys, schema, target):
        targets, weights = values.pop("y"), _parse_weights(values.pop("sample_weight", None))
        if weights is None or weights.any():
            is_empty = False
            yield (frame, targets, weights), values
    if is_empty:
        raise InputError("no row has both a target and a weight above zero")


def read_scoring_sample(
    path: FilePath, y: Any, columns: Columns, by: Any, model: Model, target: Target, held_out: bool
) -> tuple[Any, Any, Columns, pd.DataFrame | None]:
    """Return a file's X, y, `columns` and `by` in memory, as a random sample if it is large."""
    _require_names([y, *columns.values(), *to_column_list(by)])
    file = read_matched_sample(path, ReadOptions(), model.schema, target, y)
    file.check_held_out(held_out, model.audit.rows)
    values = {argument: key and file.get_raw_column(key) for argument, key in columns.items()}
    values["sample_weight"] = _parse_weights(values["sample_weight"])
    subgroups = by and pd.concat(map(file.get_raw_column, to_column_list(by)), axis=1)
    return file.X, file.y, values, subgroups


def _parse_weights(weights: Any) -> Any:
    return None if weights is None else parse_numeric_target(weights, len(weights))


def _require_names(keys: Iterable[Any]) -> None:
    if not all(isinstance(key, str | None) for key in keys):
        raise InputError("with a path for X, y and the other values of a row must name columns")


def _read_file_batches(X: Any, keys: Columns, schema: Schema, target: Target) -> Iterator[Any]:
    _require_names(keys.values())
    for file in read_matched_batches(X, ReadOptions(), schema, target, keys.get("y")):
        values = {name: file.get_raw_column(key) for name, key in keys.items() if name != "y"}
        yield file.X, values | {"y": file.y}


def _read_dask_batches(X: Any, keys: Columns, schema: Schema, target: Target) -> Iterator[Any]:
    partitions, names = build_delayed_partitions(X, {"y": schema.target} | keys, is_sequential=True)
    frames = (partition.compute().to_frame() for partition in partitions)
    masked = ((frame, frame[names["y"]].notna().to_numpy()) for frame in frames)
    for frame, mask in absorb_empty_batches((frame[mask], mask) for frame, mask in masked):
        set_source_mask(frame, mask)
        yield frame, {argument: frame[name] for argument, name in names.items()}
