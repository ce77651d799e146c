"""Detection of values outside the training domain, in the columns that the model uses."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.errors import DriftWarning
from softrules._utils.kernels import kernel
from softrules.model import Model
from softrules.model.redaction import find_unscored_categories
from softrules.model.training_summary import ColumnHistogram
from softrules.schema.columns import RARE_COUNT_THRESHOLD, UNSEEN_CODE, Column
from softrules.schema.encoding import encode_table, find_present_columns
from softrules.schema.frames import to_table
from softrules.schema.table import format_item_list

VIOLATION_KINDS = ("unseen category", "newly missing", "out of range")
OUTSIDE_FLAG, _MISSING_FLAG = 1, 2
_DEFAULT_DATE_SLACK = 0.05  # of the training range, for a model that saves no `slack`
_RARE_KIND = "too rare to score"


class TrainingDomain:
    """The checks of new rows in the `columns` at the schema's `indices`.

    These are the used columns, and then any other in `audit.rare_extremes`. A method checks those
    others only if it is given the `table` of its `encoded_rows`, and the table has them.
    """

    def __init__(self, model: Model) -> None:
        self._schema, used, audit = model.schema, model.rules.used_indices, model.audit
        columns, unscored = model.schema.columns, {}
        if audit.rare_extremes:
            codes = find_unscored_categories(model)
            extreme = (j for j, x in enumerate(columns) if x.name in audit.rare_extremes)
            unscored = {j: [UNSEEN_CODE, *codes.get(j, ())] for j in extreme}
        self._unscored_codes, self._used_indices = unscored, np.array(used, np.intp)
        self._rare_extremes = audit.rare_extremes
        self.indices = [*used, *(j for j in unscored if j not in used)]
        self.columns = [columns[j] for j in self.indices]
        histograms = {x.column: x for x in audit.baseline.columns} if audit.baseline else {}
        limits = [
            (*_get_limits(x, histograms.get(x.name)), x.has_missing, _get_rare_fraction(model, x))
            for x in self.columns
        ]
        self._limits = np.array(limits, float).reshape(-1, 5)

    def compute_flags(self, encoded_rows: FloatArray, table: Any = None) -> IntArray:
        """Return a bit mask per column of the causes of a warning. Batches combine by `|`."""
        flags = _compute_flags(encoded_rows.T, self._used_indices, self._limits)
        for k, mask in self._find_unscored_rows(encoded_rows, table).items():
            flags[k] |= OUTSIDE_FLAG * mask.any()
        return flags

    def warn_on_flags(self, flags: IntArray, stacklevel: int) -> None:
        """Issue one `DriftWarning` that names the columns with non-zero `flags`, if any."""
        if not np.count_nonzero(flags):
            return
        pairs = list(zip(self.columns, flags, strict=True))
        outside = [column for column, flag in pairs if flag & OUTSIDE_FLAG]
        unseen = [x for x in outside if x.kind == "category"]
        may_be_rare = any(x.unlisted or x.name in self._rare_extremes for x in unseen)
        problems = {
            "unseen categories in {}" + f", or ones {_RARE_KIND}" * may_be_rare: unseen,
            "newly missing values in {}": [x for x, flag in pairs if flag & _MISSING_FLAG],
            "values far outside the training range in {}": [
                x for x in outside if x.kind == "number"
            ],
            "dates beyond the training period in {}": [x for x in outside if x.kind == "date"],
        }
        texts = [
            template.format(format_item_list(x.name for x in columns))
            for template, columns in problems.items()
            if columns
        ]
        message = f"Some rows are unlike the training rows: {'; '.join(texts)}."
        warnings.warn(message, DriftWarning, stacklevel=stacklevel + 1)

    def find_violations(self, encoded_rows: FloatArray, table: Any = None) -> BoolArray:
        """Return a mask of `columns` × `VIOLATION_KINDS` × rows."""
        violations = np.zeros((len(self.indices), len(VIOLATION_KINDS), len(encoded_rows)), bool)
        for k, j in enumerate(self._used_indices):
            column, values = self.columns[k], encoded_rows[:, j]
            is_unseen, is_missing, is_out_of_range = violations[k]
            *_, floor, _, rare_fraction = self._limits[k]
            if column.kind != "category":
                is_out_of_range[:] = (values < column.low) | (values > column.high)
                if floor > column.low:
                    is_out_of_range |= (values > 0) & (values < floor)
            elif np.count_nonzero(values == UNSEEN_CODE) > rare_fraction * len(values):
                is_unseen[:] = values == UNSEEN_CODE
            if not column.has_missing:
                is_missing[:] = np.isnan(values)
        for k, mask in self._find_unscored_rows(encoded_rows, table).items():
            violations[k, 0] = mask
        return violations

    def _find_unscored_rows(self, encoded_rows: FloatArray, table: Any) -> dict[int, BoolArray]:
        """Return the rows with a rare or unseen category, by position of each extreme column."""
        sources = dict.fromkeys(self.indices[: len(self._used_indices)], encoded_rows)
        if table is not None and (unused := set(self.indices) - sources.keys()):
            table = to_table(table)
            present = sorted(unused.intersection(find_present_columns(self._schema, table)))
            sources |= dict.fromkeys(present, encode_table(self._schema, table, present))
        return {
            self.indices.index(j): np.isin(sources[j][:, j], codes)
            for j, codes in self._unscored_codes.items()
            if j in sources
        }


def format_row_flags(model: Model, encoded_rows: FloatArray, table: Any = None) -> NDArray[Any]:
    """Return each row's text, such as "age: out of range; plan: unseen category", or ""."""
    domain = TrainingDomain(model)
    violations = domain.find_violations(encoded_rows, table)
    flags = np.full(len(encoded_rows), "", dtype=object)
    for k, kind in np.argwhere(violations.any(axis=2)):
        name, mask = domain.columns[k].name, violations[k, kind]
        is_rare = kind == 0 and name in model.audit.rare_extremes
        text = f"{name}: {_RARE_KIND if is_rare else VIOLATION_KINDS[kind]}"
        flags[mask] = [f"{prefix}; {text}" if prefix else text for prefix in flags[mask]]
    return flags


def _get_limits(column: Column, histogram: ColumnHistogram | None) -> tuple[float, float, float]:
    """Return the encoded bounds beyond which a value causes a warning, and the positive floor."""
    if column.kind == "category":
        return 0.0, np.inf, 0.0
    width, floor = column.high - column.low, histogram.floor if histogram else 0.0
    margin = width * _DEFAULT_DATE_SLACK if column.kind == "date" else width
    below, above = (histogram and histogram.slack) or (margin, margin)
    low = max(column.low - below, floor if 0 < floor < column.low else -np.inf)
    return low, column.high + above, floor


def _get_rare_fraction(model: Model, column: Column) -> float:
    """Return an upper bound on the fraction of training rows whose category was redacted.

    A saved model encodes those categories as unseen, so only a greater fraction is reported.
    """
    if not column.unlisted or column.rare_fraction:
        return column.rare_fraction + 1e-8 if column.unlisted else 0.0
    # A model of format 2 did not save the fraction.
    audit, row_count = model.audit, column.unlisted * (RARE_COUNT_THRESHOLD - 1)
    for histogram in audit.baseline.columns if audit.baseline else ():
        if histogram.column == column.name and sum(histogram.counts) == audit.rows:
            row_count = min(row_count, histogram.counts[-2])
    return (row_count + 1e-6) / max(audit.rows, 1)


@kernel
def _compute_flags(columns: FloatArray, used_indices: IntArray, limits: FloatArray) -> IntArray:
    flags = np.zeros(len(limits), np.intp)
    for k, j in enumerate(used_indices):
        x, (low, high, floor, has_missing, allowed_fraction) = columns[j], limits[k]
        outside_count = missing_count = 0
        for i in range(len(x)):
            outside_count += (x[i] < low) | (x[i] > high) | ((x[i] > 0) & (x[i] < floor))
            missing_count += x[i] != x[i]
        is_outside = outside_count > allowed_fraction * len(x)
        flags[k] = OUTSIDE_FLAG * is_outside + _MISSING_FLAG * (
            missing_count > 0 and not has_missing
        )
    return flags
