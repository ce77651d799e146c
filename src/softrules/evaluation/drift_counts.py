"""The additive counts of a batch, from which its drift is computed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.partial_sums import PartialSums, reduce_sums
from softrules.evaluation import domain_checks, drift_baseline
from softrules.model import Model
from softrules.model.training_summary import DriftBaseline
from softrules.schema import cells, encoding
from softrules.schema.table import Table

_MAX_EXAMPLES = 5


@dataclass(frozen=True)
class DriftCounts:
    """The first three fields have an item for each of `TrainingDomain.columns`."""

    violation_counts: IntArray  # columns × `VIOLATION_KINDS`
    is_far_outside: BoolArray
    unseen_categories: tuple[tuple[str, ...], ...]  # the first few
    weight_moments: FloatArray  # the sums of the weights to the powers 0, 1 and 2
    sums: PartialSums  # from `count_rows`

    def __add__(self, other: "DriftCounts") -> "DriftCounts":
        unseen = zip(self.unseen_categories, other.unseen_categories, strict=True)
        return DriftCounts(
            self.violation_counts + other.violation_counts,
            self.is_far_outside | other.is_far_outside,
            tuple(tuple(dict.fromkeys(a + b))[:_MAX_EXAMPLES] for a, b in unseen),
            self.weight_moments + other.weight_moments,
            reduce_sums([self.sums, other.sums]),
        )


def count_drift(
    model: Model, table: Table, encoded_rows: FloatArray, outputs: FloatArray, weights: FloatArray
) -> DriftCounts:
    """Return the counts of `table`, from its `encoded_rows` and the model's `outputs` for them."""
    domain = domain_checks.TrainingDomain(model)
    violations = domain.find_violations(encoded_rows, table)
    source_indices = encoding.find_source_indices(model.schema, table, required_indices=())

    def list_examples(j: int, is_unseen: BoolArray) -> tuple[str, ...]:
        if not is_unseen.any():
            return ()
        unseen = table.take_rows(np.flatnonzero(is_unseen)).get_column(source_indices[j])
        codes, levels = cells.to_dictionary_column(unseen)
        return tuple(cells.to_canonical_text(levels[k]) for k in pd.unique(codes)[:_MAX_EXAMPLES])

    return DriftCounts(
        violations.sum(axis=2),
        domain.compute_flags(encoded_rows) & domain_checks.OUTSIDE_FLAG > 0,
        tuple(map(list_examples, domain.indices, violations[:, 0])),
        np.array([len(weights), weights.sum(), np.square(weights).sum()]),
        drift_baseline.count_rows(model, list_histograms(model), encoded_rows, outputs, weights),
    )


def list_histograms(model: Model) -> drift_baseline.Histograms:
    """Pair each used column, and then the score, with its histogram if the model has one."""
    baseline = model.audit.baseline or DriftBaseline()
    by_name = {histogram.column: histogram for histogram in baseline.columns}
    *columns, score = drift_baseline.list_monitored_columns(model)
    return [*((column, by_name.get(column.name)) for column in columns), (score, baseline.score)]
