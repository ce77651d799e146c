"""The per-row inputs of every metric: targets, predictions and weights."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray, IntArray
from softrules.metrics.intervals import SampleDesign


@dataclass(frozen=True)
class LabeledPredictions:
    """Targets and predictions. Each field has an item per row."""

    targets: NDArray[Any]
    outputs: FloatArray  # rows × outputs
    predicted: NDArray[Any]  # encoded as `targets` are
    weights: FloatArray
    groups: IntArray | None = None
    times: NDArray[Any] | None = None
    subgroup_labels: NDArray[Any] | None = None
    # The number of the table's rows that each represents, in a sample or with copies merged.
    # `weights` include it.
    expansion_factors: FloatArray | None = None
    features: FloatArray | None = None  # encoded, to fit the spread of prediction intervals
    clusters: IntArray | None = None  # equal among dependent rows, where not only `groups` are
    feature_hashes: FloatArray | None = None  # to find copies, until `clusters` include them
    aligned_outputs: FloatArray | None = None  # from several folds, on one baseline, for ranking
    row_numbers: IntArray | None = None  # from 1, in the source table

    @cached_property
    def design(self) -> SampleDesign:
        keys = self.groups if self.clusters is None else self.clusters
        return SampleDesign(self.weights, None if keys is None else pd.factorize(keys)[0])

    @property
    def row_counts(self) -> FloatArray:
        factors = self.expansion_factors
        return np.ones(len(self.targets)) if factors is None else factors

    def to_aligned(self) -> Self:
        """Return these rows with the outputs that are to be compared across folds."""
        return self if self.aligned_outputs is None else replace(self, outputs=self.aligned_outputs)

    def get_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {field.name: getattr(self, field.name) for field in fields(LabeledPredictions)}
        return {name: array for name, array in arrays.items() if array is not None}

    def take_rows(self, rows: Any) -> Self:
        return replace(self, **{name: array[rows] for name, array in self.get_arrays().items()})
