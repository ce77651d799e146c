"""A model's class labels as JSON values and back, and its target."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules.model.fitted_model import ClassLabels, Model
from softrules.model.validation import LABEL_DTYPE
from softrules.tasks.target import Target
from softrules.tasks.targets import TARGETS


def _parse_interval(text: str) -> Any:
    bounds = [
        float(bound) if set(bound) & set(".ei") else int(bound) for bound in text[1:-1].split(", ")
    ]
    closed = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[text[0] + text[-1]]
    return pd.Interval(*bounds, closed)


# By the name of the Python type that each one returns.
_LABEL_PARSERS: dict[str, Callable[[str], Any]] = {
    "bytes": str.encode,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "Interval": _parse_interval,
    "Period": pd.Period,
    "Timestamp": pd.Timestamp,
}


def serialize_labels(classes: NDArray[Any]) -> ClassLabels:
    """Convert `classes` to JSON values. Labels whose type cannot be restored become text."""
    dtype = classes.dtype.str if LABEL_DTYPE.fullmatch(classes.dtype.str) else "|O"
    if dtype[1] == "M":
        return ClassLabels(tuple(map(str, classes)), dtype)
    if dtype[1] == "m":
        return ClassLabels(tuple(classes.astype(np.int64).tolist()), dtype)
    objects = [x.item() if isinstance(x, np.generic) else x for x in classes.tolist()]
    values = tuple(map(_to_json_scalar, objects))
    if (name := type(objects[0]).__name__) not in _LABEL_PARSERS:
        return ClassLabels(values, dtype)
    with suppress(ValueError):
        if deserialize_labels(typed := ClassLabels(values, dtype, name)).tolist() == objects:
            return typed
    return ClassLabels(values, "|O")


def _to_json_scalar(label: Any) -> Any:
    if type(label) in (bool, int, str) or (type(label) is float and math.isfinite(label)):
        return label
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def deserialize_labels(labels: ClassLabels) -> NDArray[Any]:
    """Restore `labels` in their original type, or raise a ValueError."""
    try:
        values: Any = labels.values
        if labels.python_type:
            values = [_LABEL_PARSERS[labels.python_type](value) for value in values]
        return np.array(values, dtype=labels.dtype)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"labels.values cannot be converted to dtype={labels.dtype!r}") from error


def get_target(model: Model, classes: NDArray[Any] | None = None) -> Target:
    """Return the target of `model`. `classes` replace its labels, which a file may keep as text."""
    rules = model.rules
    if classes is None and model.labels:
        classes = deserialize_labels(model.labels)
    column = model.schema.target_column
    return TARGETS[rules.task_name].from_saved(rules.task, rules.loss, classes, column)
