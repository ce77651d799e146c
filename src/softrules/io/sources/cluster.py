"""Batches on Dask, which schedules them and recomputes those of a lost worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.errors import InputError
from softrules._utils.kernels import make_slices
from softrules._utils.partial_sums import PartialSums, reduce_sums
from softrules._utils.progress import report_progress
from softrules.io.formats.parquet import compute_batch_size
from softrules.schema.frames import to_table
from softrules.schema.table import Table
from softrules.tasks.labels import get_target_name

_FAN_IN = 8


def is_dask_collection(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def is_dask_frame(X: Any) -> bool:
    return hasattr(type(X), "map_partitions") and X.ndim == 2


def connect_to_cluster(address: str | None) -> AbstractContextManager[Any]:
    """Return a context in which the cluster at `address`, if there is one, is the active one."""
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask: pip install 'softrules[dask]'") from None
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from error


@dataclass(frozen=True)
class DaskBatchSource:
    """A `BatchSource` whose `partitions` are delayed iterables of batches."""

    partitions: Sequence[Any]

    @classmethod
    def from_partitions(cls, partitions: Iterable[Iterable[Any]]) -> "DaskBatchSource":
        return cls(list(map(_delay_value, partitions)))

    def read_first_batch(self) -> Any:
        for partition in self.partitions:
            if batches := _delay_call(_read_head, partition).compute():
                return batches[0]
        raise InputError("the table has no rows")

    def sum_batches(self, function: Callable[[Any], PartialSums], label: str) -> PartialSums:
        """Sum in a fixed tree, so that the result does not depend on the scheduling."""
        delayed_function = _delay_value(function)
        sums = [_delay_call(_sum_partition, delayed_function, x) for x in self.partitions]
        while len(sums) > 1:
            sums = [_delay_call(reduce_sums, sums[x]) for x in make_slices(len(sums), _FAN_IN)]
        report_progress(label, 0, None)
        total = sums[0].compute()
        report_progress(label, 1, 1)
        return total

    def map_persist(self, function: Callable[[Any], Any], label: str) -> "DaskBatchSource":
        import dask

        delayed_function = _delay_value(function)
        results = (_delay_call(_map_partition, delayed_function, x) for x in self.partitions)
        return DaskBatchSource(dask.persist(*results))


def build_delayed_partitions(
    X: Any, arguments: dict[str, Any], is_sequential: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """Return the delayed partitions of `X` with `arguments` as columns, and those columns' names.

    Each argument is a column's name, or a series with the partitions of `X`. If `is_sequential`,
    the partitions may be computed one at a time.
    """
    names, series = dict(arguments), {}
    for argument, value in arguments.items():
        if isinstance(value, str):
            continue
        if not _has_same_partitions(value, X) or value.ndim != 1:
            raise InputError(
                f"with a Dask data frame, `{argument}` must be a column's name, or a Dask series "
                "with the same partitions"
            )
        names[argument] = name = get_target_name(value) if argument == "y" else f"<{argument}>"
        if name in X.columns:
            raise InputError(f"the target {name!r} is also a column of X: drop it there")
        series[name] = value
    partitions = [
        _delay_call(_FramePartition, i, tuple(series), parts)
        for i, parts in enumerate(_zip_partitions(X, list(series.values()), is_sequential))
    ]
    return partitions, names


def compute_collections(X: Any, others: Sequence[Any]) -> Sequence[Any]:
    """Return the table `X` and the Dask collections `others` in memory, row for row."""
    import dask

    if not is_dask_frame(X):
        if set().union(*map(_find_shuffle_barriers, others)) - _find_shuffle_barriers(X):
            raise InputError(
                "X and a Dask array or series come from separate runs of a merge or shuffle, so "
                "their rows differ in order: pass the Dask data frame and its series, or persist it"
            )
        return dask.compute(X, *others, traverse=False)
    if not all(_has_same_partitions(other, X) for other in others):
        raise InputError("with a Dask data frame, pass Dask series with the same partitions")
    partitions = dask.compute(*_zip_partitions(X, others, is_sequential=False))
    frame, *columns = (pd.concat(parts) for parts in zip(*partitions, strict=True))
    if not all(column.index.equals(frame.index) for column in columns):
        raise InputError("the Dask data frame X and a Dask series have different rows")
    return [frame, *columns]


def _has_same_partitions(value: Any, X: Any) -> bool:
    return hasattr(type(value), "map_partitions") and value.npartitions == X.npartitions


def _find_shuffle_barriers(value: Any) -> set[str]:
    """Return a task's key for each shuffle in `value` whose row order varies between runs."""
    graph = value.__dask_graph__() if is_dask_collection(value) else ()
    return {key for key in map(str, graph) if "barrier-" in key}


def _zip_partitions(X: Any, others: Sequence[Any], is_sequential: bool) -> Sequence[Any]:
    """Return a delayed tuple of each partition of `X` and of `others`, all from one graph.

    A shuffle, as in a merge, orders its rows differently in each run, so it must run only once.
    """
    import dask
    import dask.dataframe as dd

    options = {"meta": X._meta, "enforce_metadata": False, "align_dataframes": False}
    zipped = dd.map_partitions(_pack_arguments, X, *others, **options)
    # Simplification skips unused columns, but may give each collection its own copy of a shuffle.
    simplified, shuffle_count = zipped.simplify(), _count_shuffles(zipped)
    zipped = simplified if _count_shuffles(simplified) <= shuffle_count else zipped
    # The full optimisation fuses partitions, and more of them for a series than for a frame.
    partitions = zipped.to_delayed(optimize_graph=False)
    return dask.persist(*partitions) if is_sequential and shuffle_count else partitions


def _pack_arguments(*arguments: Any) -> tuple[Any, ...]:
    return arguments


def _count_shuffles(collection: Any) -> int:
    names = (type(node).__name__ for node in collection.expr.lower_completely().walk())
    return sum("Shuffle" in name or "P2P" in name for name in names)


def predict_partitions(predict: Callable[[Any], Any], X: Any, names: list[Any], dtype: Any) -> Any:
    """Map `predict` lazily over `X`, to a frame with columns `names` or, for one, a series."""
    empty = pd.DataFrame({x: pd.Series(dtype=dtype) for x in names}).set_axis(X._meta.index)
    meta = empty if len(names) > 1 else empty[names[0]]
    return X.map_partitions(partial(_predict_partition, predict, meta), meta=meta)


def _predict_partition(predict: Callable[[Any], Any], meta: Any, frame: pd.DataFrame) -> Any:
    if not len(frame):
        return meta
    if meta.ndim == 1:
        return pd.Series(predict(frame), frame.index, meta.dtype, meta.name)
    return pd.DataFrame(predict(frame), frame.index, meta.columns)


@dataclass(frozen=True)
class _FramePartition:
    index: int
    series_names: tuple[str, ...]
    parts: tuple[Any, ...]  # The frame, and then each series.

    def to_frame(self) -> pd.DataFrame:
        frame, *series = self.parts
        for name, column in zip(self.series_names, series, strict=True):
            if not column.index.equals(frame.index):
                raise InputError(f"X and {name!r} have different rows in partition {self.index}")
            frame = frame.assign(**{name: column.array})
        return frame

    def __iter__(self) -> Iterator[Table]:
        frame, prefix = self.to_frame(), f"partition {self.index}, "
        for span in make_slices(len(frame), compute_batch_size(frame.shape[1])):
            yield to_table(frame.iloc[span]).attach_location(prefix, span.start)


@dataclass(eq=False)
class _OpaqueValue:
    value: Any

    def get_value(self) -> Any:
        return self.value


def _delay_value(value: Any) -> Any:
    """Return `value` as a delayed object that Dask neither searches for tasks nor rebuilds."""
    return _delay_call(_OpaqueValue(value).get_value)


def _delay_call(function: Callable[..., Any], *arguments: Any) -> Any:
    import dask

    return dask.delayed(function, pure=False)(*arguments)


def _read_head(partition: Iterable[Any]) -> list[Any]:
    """Return the first rows of `partition` as a picklable table in a list, which may be empty."""
    for table in partition:
        if not isinstance(table, Table):  # A stored batch is picklable as it is.
            return [table]
        head = table.take_rows(np.arange(min(table.row_count, 1000)))
        columns = [head.get_column(i) for i in range(len(head.names))]
        return [replace(head, get_column=columns.__getitem__)]
    return []


def _map_partition(function: Callable[[Any], Any], partition: Iterable[Any]) -> list[Any]:
    return list(map(function, partition))


def _sum_partition(function: Callable[[Any], PartialSums], partition: Iterable[Any]) -> PartialSums:
    return reduce_sums(map(function, partition))
