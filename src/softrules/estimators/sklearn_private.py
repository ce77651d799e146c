"""The only imports of scikit-learn's private API, so that a change there has one fix."""

from functools import cache
from inspect import signature
from typing import Any

from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils._param_validation import validate_parameter_constraints as _check_constraints

__all__ = [
    "Interval",
    "Options",
    "StrOptions",
    "build_estimator",
    "get_default_parameters",
    "take_rows",
    "validate_parameters",
]


def validate_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters of `estimator`, after checking its `_parameter_constraints`.

    Default values are not checked, since that would take a tenth of a small fit's time.
    """
    cls: Any = type(estimator)
    defaults = get_default_parameters(cls)
    parameters = {name: getattr(estimator, name) for name in defaults}
    if changed := {name: v for name, v in parameters.items() if v is not defaults[name]}:
        _check_constraints(cls._parameter_constraints, changed, cls.__name__)
    return parameters


def build_estimator(cls: type, parameters: dict[str, Any]) -> Any:
    """Return `cls(**parameters)`, or raise a ValueError for an unknown or invalid parameter."""
    if unknown := parameters.keys() - get_default_parameters(cls).keys():
        raise ValueError(f"{cls.__name__} has no parameter {min(unknown)[:60]!r}")
    validate_parameters(estimator := cls(**parameters))
    return estimator


@cache
def get_default_parameters(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in sorted(signature(cls).parameters.items())}
