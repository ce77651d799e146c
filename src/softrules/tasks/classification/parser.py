"""Loading of a target column of class labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.partial_sums import PartialSums
from softrules.schema import cells
from softrules.schema.categories import clean_categories
from softrules.schema.cells import DictionaryColumn, to_canonical_text, to_dictionary_column
from softrules.schema.column_format import DEFAULT_FORMAT
from softrules.schema.columns import Column, parse_category_number
from softrules.schema.missing import mask_missing_codes
from softrules.schema.numbers import is_measurement, is_number, parse_number_candidates
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, format_item_list
from softrules.schema.tokens import MISSING_TOKENS, PROGRAM_NULL_TOKENS
from softrules.tasks import labels as label_utils
from softrules.tasks import parsers
from softrules.tasks.classification.target import ClassificationTarget, build_classification_target
from softrules.tasks.parsers import MaskedValues, ParsedSample, TargetColumn, TargetCounts
from softrules.tasks.weights import check_max_weight, check_nonzero_weight, compute_class_weights

_MAX_RARE_CLASSES = 5  # More are a long tail, in which a class of one row is no anomaly.
_MIN_COMMON_CLASS_ROWS = 20


@dataclass(frozen=True)
class LabelReader(parsers.TargetReader):
    """Reads each unparsed value as its index in the sorted `labels`, or as -1 if it is missing."""

    labels: Array
    label_counts: IntArray
    index_by_value: dict[Any, int]

    @classmethod
    def from_counts(cls, sample: Table, index: int, counts: TargetCounts) -> Self:
        values, value_counts = list(counts.value_counts), list(counts.value_counts.values())
        data = DictionaryColumn(np.arange(len(values)), values)
        if counts.is_from_file and values:
            if len({isinstance(value, str) for value in values}) > 1:  # 1 in a file, "1" in another
                data = data._replace(levels=list(map(to_canonical_text, values)))
            if sum(value_counts) < counts.row_count:  # An empty cell affects whether NA is a label.
                data = data._replace(codes=np.append(data.codes, -1))
            data = parse_label_column(sample, index, data)
        levels = convert_labels(data.levels) if counts.is_from_file and data.levels else data.levels
        codes, labels = label_utils.factorize_labels(pd.Series(levels))
        indices = data.map_levels(codes, -1)[: len(values)].astype(np.intp)
        sizes = np.bincount(indices + 1, value_counts, len(labels) + 1)[1:].astype(np.int64)
        index_by_value = dict(zip(values, indices.tolist(), strict=True))
        # If the files differ in the column's type, the sample holds it as text.
        lookup = {to_canonical_text(x): i for x, i in index_by_value.items()} | index_by_value
        return cls(sample.names[index], int(sizes.sum()), labels, sizes, lookup)

    def read_batch(self, batch: Table) -> MaskedValues:
        data = to_dictionary_column(batch.get_column(batch.names.index(self.name)))
        indices = data.map_levels([self.index_by_value.get(x, -1) for x in data.levels], -1)
        return indices, indices >= 0

    def summarize_batch(self, values: Array, weights: FloatArray) -> PartialSums:
        sums = (np.bincount(values, x, len(self.labels)) for x in (None, weights))
        return *sums, [weights.max()]


@dataclass(frozen=True)
class ClassificationParser(parsers.TargetParser):
    positive_class: Any = None
    class_weight: Any = None

    task_name = "classification"
    value_noun = "label"
    diagnosis = "looks like classes"
    has_labels = True

    def parse_target(self, y: Any, weights: FloatArray) -> parsers.ParsedTarget:
        codes, labels = label_utils.factorize_row_labels(y, len(weights))
        sums = (np.bincount(codes + 1, x, len(labels) + 1)[1:] for x in (weights > 0, weights))
        target, class_indices = self._build_target(label_utils.get_target_name(y), labels, *sums)
        encoded = class_indices[codes]
        return target, (encoded, codes >= 0), (encoded >= 0) & (weights > 0)

    def list_notes(self, y: Any, values: MaskedValues) -> list[str]:
        name, codes = label_utils.get_target_name(y), values[0]

        def describe_class(class_index: int) -> str:
            row = int((codes == class_index).argmax())
            return label_utils.describe_target_row(name, np.ravel(y), row)

        return _format_singleton_notes(np.bincount(codes + 1)[1:], describe_class)

    def read_column(self, columns: ColumnParser, index: int) -> TargetColumn:
        codes, levels = data = parse_label_column(columns.table, index)
        _add_singleton_notes(columns, index, data, data.count_levels())
        y = self._to_series(convert_labels(levels).take(codes[codes >= 0]), columns, index, levels)
        return TargetColumn(y, codes >= 0, y.value_counts().to_dict())

    def parse_sample(self, columns: ColumnParser, index: int, counts: TargetCounts) -> ParsedSample:
        reader = LabelReader.from_counts(columns.table, index, counts)
        indices, present_mask = reader.read_batch(columns.table)
        data = DictionaryColumn(indices, list(reader.labels))
        _add_singleton_notes(columns, index, data, reader.label_counts)
        y = self._to_series(reader.labels[indices[present_mask]], columns, index, reader.labels)
        class_counts = pd.Series(reader.label_counts, reader.labels).sort_values(ascending=False)
        return TargetColumn(y, present_mask, class_counts.to_dict()), reader

    def configure_reader(self, reader: parsers.TargetReader) -> LabelReader:
        """Skip the rows of each class whose `class_weight` is zero."""
        if not isinstance(reader, LabelReader):
            hint = label_utils.CONTINUOUS_HINT
            raise InputError(f"the target {reader.name!r} looks continuous: {hint}")
        counts = reader.label_counts
        class_indices = self._build_target(reader.name, reader.labels, counts, counts)[1]
        indices = {x: i for x, i in reader.index_by_value.items() if class_indices[i] >= 0}
        return replace(reader, index_by_value=indices)

    def build_streamed_target(self, reader: Any, sums: PartialSums) -> parsers.StreamedTarget:
        check_max_weight(max(sums[2]))
        target, class_indices = self._build_target(reader.name, reader.labels, *sums[:2])
        return target, class_indices.take, sums[0][class_indices[:-1] >= 0]

    def match_column(self, table: Table, index: int, target: Any, source: Column) -> MaskedValues:
        """Accept a label that differs from one class in its case, number format or final period."""
        masked = mask_missing_codes(table.get_column(index), source.missing_codes)
        data = to_dictionary_column(masked)
        index_by_name = {name: i for i, name in enumerate(target.class_names)}
        keys = list(map(_normalize_label, target.labels))

        def find_class(label: Any) -> int:
            if (name := str(label).strip()) in index_by_name:
                return index_by_name[name]
            key = _normalize_label(label)
            return keys.index(key) if keys.count(key) == 1 else -1

        indices = data.map_levels(map(find_class, data.levels), -1)
        unknown_mask = (indices < 0) & (parse_label_column(table, index, data).codes >= 0)
        if unknown_mask.any():
            problem = f"is not one of the model's classes, {format_item_list(target.labels)}"
            raise table.make_cell_error(index, int(unknown_mask.argmax()), problem)
        return target.labels[indices], indices >= 0

    def _to_series(self, y: Array, columns: ColumnParser, index: int, labels: Any) -> Any:
        """Return `y` as a series, and add a note to `columns` if `labels` has one such as NA."""
        texts = set(map(str, labels))
        words = {text for text in texts if not is_measurement(text)}
        is_stray = len(words) == 1 and len(texts) > 3  # a word among numbers
        if tokens := sorted(words if is_stray else words & PROGRAM_NULL_TOKENS):
            remedy = "If it means no value, name it with `missing`."
            columns.notes.append(f"Took {format_item_list(tokens)} for a class. {remedy}")
        dtype = "category" if self.is_declared else None
        return pd.Series(y, name=columns.table.names[index], dtype=dtype)

    def _build_target(
        self, name: str, labels: Array, row_counts: Array, weight_totals: Array
    ) -> tuple[ClassificationTarget, IntArray]:
        """Return the target, and the class index of each of `labels` followed by a final -1.

        A label of zero weight is no class, and has the index -1.
        """
        if not len(labels):
            raise InputError(f"the target {name!r} has no labels: every value is empty or NaN")
        weights = compute_class_weights(self.class_weight, labels, weight_totals)
        is_class = (weight_totals if weights is None else weight_totals * weights) > 0
        check_nonzero_weight(is_class)
        classes, totals = labels[is_class], weight_totals[is_class]
        label_utils.check_classes(name, classes, row_counts[is_class].sum(), self.is_declared)
        target = build_classification_target(name, classes, totals, self.positive_class)
        if weights is not None:
            target = replace(target, class_weights=weights[is_class])
        return target, np.append(np.where(is_class, np.cumsum(is_class) - 1, -1), -1)


def _format_singleton_notes(counts: IntArray, describe_class: Callable[[int], str]) -> list[str]:
    """Return a note on each class of one row among much larger ones, as it may be a typo."""
    is_common = counts >= _MIN_COMMON_CLASS_ROWS
    if not is_common.any() or np.count_nonzero(~is_common) > _MAX_RARE_CLASSES:
        return []
    indices = np.flatnonzero(counts == 1).tolist()
    remedy = "If it is an error, correct it or read the file with it as `missing`."
    return [f"In {describe_class(k)} is the only row of its class. {remedy}" for k in indices]


def _add_singleton_notes(
    columns: ColumnParser, index: int, data: DictionaryColumn, counts: IntArray
) -> None:
    """Add the notes on column `index`, whose `data` may be a sample of the table with `counts`."""

    def describe_class(class_index: int) -> str:
        if len(rows := np.flatnonzero(data.codes == class_index)):
            return columns.table.describe_cell(index, int(rows[0]))
        return f"column {columns.table.names[index]!r}: {str(data.levels[class_index])[:60]!r}"

    columns.notes += _format_singleton_notes(counts, describe_class)


def _normalize_label(label: Any) -> str | float:
    text = to_canonical_text(label)
    value = parse_category_number(text)
    return text.removesuffix(".").casefold() if value is None else value


def parse_label_column(
    table: Table, index: int, data: DictionaryColumn | None = None
) -> DictionaryColumn:
    """Return column `index` as labels, or `data` in its stead if `table` is only a sample.

    A token such as NA is missing among numeric labels, or if the number columns use it.
    """
    data = data or to_dictionary_column(table.get_column(index))
    if table.column_formats.get(table.names[index], DEFAULT_FORMAT).is_literal:
        return data
    columns = map(table.get_column, range(len(table.names)))
    codes, levels = data = clean_categories(data, filter(_is_number_text, columns))
    if table.text_format.has_untyped_integers and levels and isinstance(levels[0], float):
        return DictionaryColumn(codes, list(cells.downcast_to_integers(np.array(levels))))
    texts = {level for level in levels if isinstance(level, str)} - MISSING_TOKENS
    if texts and all(map(is_number, texts)):
        return cells.rename_levels(data, (level if level in texts else None for level in levels))
    return data


def _is_number_text(data: Any) -> bool:
    is_text = isinstance(data, pa.Array | pa.ChunkedArray)
    return is_text and any(is_number(cell.strip()) for cell in data[:20].to_pylist() if cell)


def convert_labels(levels: list[Any]) -> Array:
    """Return text `levels` as numbers if that round-trips, and otherwise unchanged."""
    if not levels or not isinstance(levels[0], str):
        return pd.Index(levels).to_numpy()
    for to_text in (str, to_canonical_text):
        texts = list(map(to_text, levels))
        for number_type in (int, float):
            try:
                numbers = list(map(number_type, texts))
            except ValueError:
                continue
            if list(map(to_text, numbers)) == texts:
                return np.array(numbers)
    if len(levels) > 20 and all(map(is_number, levels)) and not all(map(str.isdigit, levels)):
        # Parse measurements in any format, so that they are recognised as continuous.
        candidates = parse_number_candidates(pa.array(levels))
        values = candidates.get_values(candidates.infer_decimal_mark() or ".")
        if not np.isnan(values).any():
            return values
    return np.array([str(level) for level in levels], dtype=object)
