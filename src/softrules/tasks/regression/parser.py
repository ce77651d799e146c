"""Loading of a numeric target column."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import Array, FloatArray
from softrules._utils.errors import InputError
from softrules._utils.partial_sums import PartialSums
from softrules.schema.cells import to_floats
from softrules.schema.coercion import coerce_column, parse_float_column
from softrules.schema.column_format import ColumnFormatMap
from softrules.schema.columns import Column
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table
from softrules.tasks import parsers
from softrules.tasks.labels import describe_target_row, get_target_name
from softrules.tasks.losses.regression import REGRESSION_LOSSES
from softrules.tasks.parsers import MaskedValues, ParsedSample, TargetColumn, TargetCounts
from softrules.tasks.regression.outliers import (
    TargetTails,
    check_missing_codes,
    format_outlier_notes,
)
from softrules.tasks.regression.parsing import (
    MIN_MAGNITUDE,
    check_magnitudes,
    is_numeric_array,
    parse_text_target,
)
from softrules.tasks.regression.target import RegressionTarget
from softrules.tasks.weights import check_max_weight, check_nonzero_weight


class NumberReader(parsers.TargetReader):
    def read_batch(self, batch: Table) -> MaskedValues:
        values = parse_float_column(batch, Column(self.name, "number"))
        check_magnitudes(values, partial(batch.describe_cell, batch.resolve_column(self.name)))
        return values, ~np.isnan(values)

    def summarize_batch(self, values: Array, weights: FloatArray) -> PartialSums:
        return TargetTails.from_values(values), [weights.max()]


@dataclass(frozen=True)
class RegressionParser(parsers.TargetParser):
    loss: str = "squared_error"
    check_target: bool = True

    task_name = "regression"
    value_noun = "target"
    diagnosis = "is continuous"
    has_labels = False

    def parse_target(self, y: Any, weights: FloatArray) -> parsers.ParsedTarget:
        target = RegressionTarget(get_target_name(y, "target"), REGRESSION_LOSSES[self.loss]())
        values, present_mask = target.encode_targets(y, len(weights))
        if not present_mask.any():
            raise InputError(f"the target {target.name!r} has no values: all are empty or NaN")
        keep_mask = present_mask & (weights > 0)
        check_nonzero_weight(keep_mask)
        if np.count_nonzero(keep_mask) == 1:
            raise InputError(
                f"the target {target.name!r} has one sample only: it needs two or more"
            )
        tails = TargetTails.from_values(values[keep_mask])
        return self._build_target(target.name, tails), (values, present_mask), keep_mask

    def list_notes(self, y: Any, values: MaskedValues) -> list[str]:
        describe_row = partial(describe_target_row, get_target_name(y, "target"), values[0])
        return format_outlier_notes(values[0], describe_row) if self.check_target else []

    def check_values(self, y: Array, name: str) -> None:
        if self.check_target:
            check_missing_codes(TargetTails.from_values(y), name)

    def infer_formats(self, y: Any) -> ColumnFormatMap:
        if is_numeric_array(y):
            return {}
        return parse_text_target(np.ravel(np.asarray(y, object)), get_target_name(y, "target"))[1]

    def read_column(self, columns: ColumnParser, index: int) -> TargetColumn:
        name = columns.table.names[index]
        values = to_floats(coerce_column(columns, index, Column(name, "number")))
        present_mask, describe_row = ~np.isnan(values), partial(columns.table.describe_cell, index)
        check_magnitudes(values, describe_row)
        columns.notes += format_outlier_notes(values, describe_row)
        return TargetColumn(pd.Series(values[present_mask], name=name), present_mask)

    def parse_sample(self, columns: ColumnParser, index: int, counts: TargetCounts) -> ParsedSample:
        reader = NumberReader(columns.table.names[index], counts.present_count)
        return self.read_column(columns, index), reader

    def build_streamed_target(self, reader: Any, sums: PartialSums) -> parsers.StreamedTarget:
        check_max_weight(max(sums[1]))
        target = self._build_target(reader.name, sums[0])
        return target, partial(np.array, dtype=float), None

    def match_column(self, table: Table, index: int, target: Any, source: Column) -> MaskedValues:
        values = to_floats(coerce_column(ColumnParser(table), index, source))
        check_magnitudes(values, partial(table.describe_cell, index))
        return values, ~np.isnan(values)

    def _build_target(self, name: str, tails: TargetTails) -> RegressionTarget:
        """Return the target whose training values have these `tails`."""
        if self.check_target:
            check_missing_codes(tails, name)
        loss = REGRESSION_LOSSES[self.loss]()
        target = RegressionTarget(name, loss, has_floor=loss.link.has_target_units)
        target = target.fit_range(tails.values)
        if 0 < (magnitude := np.abs(tails.values).max()) < MIN_MAGNITUDE:
            raise InputError(
                f"the target {name!r} is at most {magnitude:g} in magnitude, and the limit is "
                f"{MIN_MAGNITUDE:g}: rescale it"
            )
        target.loss.validate_training_target(np.array([target.low, target.high]), name)
        return target
