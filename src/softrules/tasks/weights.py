"""Sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from softrules._utils.arrays import Array, FloatArray
from softrules._utils.errors import InputError
from softrules.schema.cells import to_canonical_text
from softrules.schema.table import format_item_list

_MIN_GREATEST_WEIGHT, _MAX_WEIGHT = 1e-30, 1e30  # within the range of float32
MIN_POSITIVE_WEIGHT = 1e-60  # A lesser weight is raised to this, so that its square is not 0.


def validate_sample_weight(sample_weight: Any, row_count: int) -> FloatArray:
    """Return `row_count` weights from `sample_weight`: None, a scalar or a value per row."""
    if sample_weight is None:
        return np.ones(row_count)
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"`sample_weight` needs a number for each row ({error})") from error
    if weights.shape not in ((), (row_count,)):
        raise InputError(f"`sample_weight` has shape {weights.shape}, but X has {row_count:,} rows")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("Negative values, NaN and infinity are not allowed in `sample_weight`")
    check_max_weight(weights.max(initial=0))
    return np.full(row_count, np.where(weights > 0, weights.clip(MIN_POSITIVE_WEIGHT), 0.0))


def check_max_weight(max_weight: float) -> None:
    """Raise an InputError if `max_weight` is positive and outside the limits on magnitude."""
    if max_weight and not _MIN_GREATEST_WEIGHT <= max_weight <= _MAX_WEIGHT:
        raise InputError(
            f"the greatest `sample_weight` is {max_weight:g}, and it must be from "
            f"{_MIN_GREATEST_WEIGHT:g} to {_MAX_WEIGHT:g}: rescale the weights"
        )


def check_nonzero_weight(weights: Array) -> None:
    if not weights.any():
        raise InputError("every row has a weight of zero: at least one must be non-zero")


def compute_class_weights(class_weight: Any, classes: Array, totals: Array) -> FloatArray | None:
    """Return the weight of each of `classes`, if any, given its sum of sample weights `totals`."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / max(1, np.count_nonzero(totals)) / np.where(totals, totals, 1.0)
    if not isinstance(class_weight, Mapping):
        raise InputError(f"`class_weight` must be None, 'balanced' or a dict, not {class_weight!r}")
    weight_by_name = {to_canonical_text(label): weight for label, weight in class_weight.items()}
    names = [to_canonical_text(label) for label in classes]
    # A fold may lack a class, so an unknown key is an error only if some class has no weight.
    if (unknown := weight_by_name.keys() - set(names)) and set(names) - weight_by_name.keys():
        keys, listing = format_item_list(sorted(unknown)), format_item_list(classes)
        raise InputError(f"`class_weight` names {keys}, but the classes are {listing}")
    weights = np.array([weight_by_name.get(name, 1.0) for name in names], dtype=np.float64)
    if not ((weights >= 0) & (weights <= _MAX_WEIGHT)).all():
        raise InputError(f"`class_weight` must hold finite numbers from 0 to {_MAX_WEIGHT:g}")
    return weights
