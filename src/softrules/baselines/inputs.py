"""Encoded rows as numbers in [0, 1], for models without categories or missing values."""

from typing import Literal, NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.data.dataset import Batch
from softrules.schema.columns import Schema

_MAX_CATEGORIES = 50  # Only a column's most frequent categories get an input, to bound the memory.
_MAX_SCALED_VALUE = 1e6  # A larger value could overflow when it is squared.


class NumericInput(NamedTuple):
    """A column's scaled value, or an indicator of a missing value or of category `origin`."""

    feature: int
    kind: Literal["value", "category", "missing"]
    origin: float = 0.0
    scale: float = 1.0
    fill_value: float = 0.0


def learn_inputs(schema: Schema, batch: Batch) -> list[NumericInput]:
    """Return the inputs for `schema`. Numbers are scaled by their range, and filled by the mean."""
    inputs = []
    for feature, column in enumerate(schema.columns):
        is_present = ~np.isnan(batch.X[:, feature])
        values, weights = batch.X[is_present, feature], batch.weight[is_present]
        if column.kind == "category":
            counts = np.bincount(values.astype(int), weights)
            codes = np.sort(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES])
            inputs += [NumericInput(feature, "category", float(code)) for code in codes]
        elif len(values := values.astype(float)) and (scale := float(np.ptp(values))) > 0:
            low = float(values.min())  # The schema's bounds are rounded outward.
            mean = float(np.average((values - low) / scale, weights=weights))
            inputs.append(NumericInput(feature, "value", low, scale, mean))
        if column.has_missing:
            inputs.append(NumericInput(feature, "missing"))
    return inputs


def build_input_matrix(inputs: list[NumericInput], X: FloatArray) -> FloatArray:
    matrix = np.empty((len(X), len(inputs)), order="F")
    for j, (feature, kind, origin, scale, fill_value) in enumerate(inputs):
        column = X[:, feature]
        if kind == "value":
            scaled = ((column - origin) / scale).clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE)
            matrix[:, j] = np.where(np.isnan(column), fill_value, scaled)
        else:
            matrix[:, j] = np.isnan(column) if kind == "missing" else column == origin
    return matrix
