"""An estimator's arguments as plain values, and as JSON that keeps their types."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from datetime import date
from numbers import Integral, Real
from typing import Any

from softrules.schema.limits import MAX_PARAMETER_DEPTH

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "dict": dict}
_NON_FINITE_FLOATS = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def to_builtin(value: Any) -> Any:
    """Convert the numbers, strings and collections in `value` to Python's own types.

    A random generator or an iterator becomes None, and any other object its text.
    """
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, date) or type(value).__name__ in ("datetime64", "timedelta64"):
        return str(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {_to_builtin_key(key): to_builtin(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return to_builtin(value.tolist())
    if hasattr(value, "__array__"):
        return to_builtin(value.__array__())
    if isinstance(value, set):
        return set(map(_to_builtin_key, value))
    if isinstance(value, Collection):
        return (tuple if isinstance(value, tuple) else list)(map(to_builtin, value))
    is_stateful = isinstance(value, Iterator) or type(value).__name__ == "RandomState"
    return None if is_stateful else str(value)


def _to_builtin_key(key: Hashable) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_to_builtin_key, key))
    return converted if isinstance(converted := to_builtin(key), Hashable) else str(key)


def to_json(value: Any) -> Any:
    """Tag each tuple, set, dict or non-finite float in `value`, as in {"tuple": [...]}."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, set):
        return {"set": to_json(sorted(value, key=str))}
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value))}
    return list(map(to_json, value)) if isinstance(value, list) else value


def from_json(value: Any, depth: int = 0) -> Any:
    """Reverse `to_json`, or raise a ValueError."""
    if depth > MAX_PARAMETER_DEPTH:
        raise ValueError(f"a parameter is nested deeper than the limit of {MAX_PARAMETER_DEPTH}")
    if isinstance(value, list):
        return [from_json(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    try:
        [(kind, items)] = value.items()
        if kind == "float":
            return _NON_FINITE_FLOATS[items]
        return _CONTAINERS[kind](from_json(items, depth + 1))
    except (KeyError, TypeError) as error:
        raise ValueError("a parameter is not a tuple, a set, a dict or a float") from error
