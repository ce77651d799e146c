"""In-memory class labels: their encoding in training, and their matching to fitted classes."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import Array, IntArray
from softrules._utils.errors import InputError
from softrules.schema.cells import to_canonical_text
from softrules.schema.limits import MAX_CLASSES
from softrules.schema.table import format_item_list

CONTINUOUS_HINT = "fit a regression or, if these are classes, name the target in `categorical`"


def get_target_name(y: Any, default: str = "class") -> str:
    columns = getattr(y, "columns", None)
    name = columns[0] if columns is not None and len(columns) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else default


def describe_target_row(name: str, y: Any, row: int) -> str:
    """Return the location and value of `row` of the in-memory `y`, as `describe_cell` does."""
    return f"row {row + 1}, column {name!r}: {str(y[row])[:60]!r}"


def is_categorical(y: Any) -> bool:
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)


def factorize_labels(y: Any) -> tuple[IntArray, Array]:
    """Return each row's index in the sorted distinct labels (-1 if missing), and those labels."""
    codes, labels = pd.factorize(to_1d_target(y))
    labels = np.asarray(labels)
    is_object = labels.dtype.kind == "O"
    if is_object and pd.api.types.infer_dtype(labels) in ("integer", "floating", "boolean"):
        labels = np.array(labels.tolist())  # scikit-learn cannot score numbers of dtype object.
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported")
    try:
        order = np.argsort(labels)
    except TypeError:
        order = np.argsort(list(map(str, labels)))
    if labels.dtype.kind in "OUT":  # Text of only whitespace is a missing value.
        order = order[[not isinstance(x, str) or bool(x.strip()) for x in labels[order]]]
    ranks = np.full(len(labels) + 1, -1)
    ranks[order] = np.arange(len(order))
    return ranks[codes], labels[order]


def factorize_row_labels(y: Any, row_count: int) -> tuple[IntArray, Array]:
    """Return `factorize_labels(y)`, or raise unless `y` has `row_count` labels."""
    codes, labels = factorize_labels(y)
    if len(codes) != row_count:
        raise InputError(f"X has {row_count:,} rows, but y has {len(codes):,} labels")
    return codes, labels


def find_class_indices(labels: Iterable[Any], classes: Array) -> list[int]:
    """Return the index in `classes`, or -1, of each of `labels`, which may be values or text."""
    exact = {str(label): i for i, label in enumerate(classes)}
    canonical = {to_canonical_text(label): i for i, label in reversed(list(enumerate(classes)))}
    return [exact.get(str(x), canonical.get(to_canonical_text(x), -1)) for x in labels]


def get_class_index(label: Any, classes: Array, argument: str) -> int:
    """Return the index of `label` in `classes`, or raise an InputError that names `argument`."""
    [index] = find_class_indices([label], classes)
    if index < 0:
        listing = format_item_list(classes)
        raise InputError(f"{argument} names {str(label)!r}, but the classes are {listing}")
    return index


def encode_labels(classes: Array, y: Any, row_count: int) -> IntArray:
    """Return the index in `classes` of each of the `row_count` labels in `y`, or -1 if missing."""
    codes, labels = factorize_row_labels(y, row_count)
    if not len(labels):
        raise InputError("no row has a label")
    indices = find_class_indices(labels, classes)
    if -1 in indices:
        unknown = str(labels[indices.index(-1)])
        raise InputError(f"y names {unknown!r}, but the classes are {format_item_list(classes)}")
    return np.array([*indices, -1])[codes]


def to_1d_target(y: Any) -> Any:
    """Return `y` as a series or a one-dimensional array."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if isinstance(y, pd.Series):
        return y
    if isinstance(y, str):
        raise InputError(f"with a table in memory, y holds the targets themselves: X.pop({y!r})")
    array = np.asarray(y)
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        objects = np.asarray(y, dtype=object)  # NumPy would convert NaN to "nan".
        array = array if all(isinstance(label, str) for label in objects.flat) else objects
    if array.ndim == 2 and array.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"y should be a 1d array, got shape {array.shape} instead")
    return array


def check_classes(target_name: str, classes: Array, row_count: float, is_declared: bool) -> None:
    """Raise an InputError unless `classes` can be those of a classifier."""
    problem = diagnose_label_cardinality(classes, row_count, is_declared)
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        problem = "contains infinity, which is not a class"
    elif len(classes) == 1:
        problem = f"has one class only, {str(classes[0])!r}: it needs two or more"
    if problem:
        raise InputError(f"the target {target_name!r} {problem}")


def diagnose_label_cardinality(labels: Array, row_count: float, is_declared: bool = False) -> str:
    """Return why the distinct `labels` of `row_count` rows are too many for classes, or ""."""
    count = len(labels)
    is_sparse = count > 30 and count > row_count / 2
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        is_sparse = count > 20 or count > row_count / 3
    is_continuous = is_sparse or count > max(100, min(row_count / 20, MAX_CLASSES))
    if not is_declared and labels.dtype.kind in "iuf" and is_continuous:
        evidence = f"{count:,} different numbers in {row_count:,.0f} rows"
        return f"looks continuous ({evidence}): {CONTINUOUS_HINT}"
    if not is_declared and is_sparse:
        return (
            f"looks like an identifier ({count:,} different values in {row_count:,.0f} rows): "
            "choose another target or, if these are classes, name the target in `categorical`"
        )
    return f"has {count:,} classes, and the limit is {MAX_CLASSES:,}" if count > MAX_CLASSES else ""
