"""Inference of the task from a target column: regression if its values are quantities."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import betainc, chdtrc

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules.schema.cells import to_canonical_text, to_dictionary_column
from softrules.schema.coercion import parse_float_column
from softrules.schema.columns import Column
from softrules.schema.limits import MAX_CLASSES
from softrules.schema.numbers import is_measurement, is_number
from softrules.schema.table import Table
from softrules.tasks.classification.parser import LabelReader, convert_labels, parse_label_column
from softrules.tasks.labels import (
    diagnose_label_cardinality,
    factorize_labels,
    get_target_name,
    is_categorical,
)
from softrules.tasks.parsers import TargetCounts
from softrules.tasks.registry import TaskName
from softrules.tasks.regression.parsing import parse_numeric_target, parse_text_target

# Up to this many distinct numbers are classes, such as ratings.
_MAX_INTEGER_LEVELS, _MAX_FRACTIONAL_LEVELS = 10, 5
_MAX_FLAT_LEVELS = 30  # More consecutive, equally frequent integers are a quantity; fewer, letters.
_MAX_STRAY_WORDS = 5
_MAX_P_VALUE = 0.01
_CLASS_WORDS = {"class", "label", "code", "id", "category", "type", "cluster", "digit", "species"}
_QUANTITY_WORDS = {
    *("score", "scores", "points", "marks", "count", "total", "amount", "quantity", "qty"),
    *("age", "years", "months", "weeks", "days", "hours", "minutes", "price", "percent"),
}


def get_declared_task(is_categorical: bool, is_numeric: bool) -> TaskName | None:
    """Return the task that the declared type of the target column implies, if any."""
    return "classification" if is_categorical else "regression" if is_numeric else None


def infer_task(y: object) -> TaskName:
    """Return the task for the in-memory `y`, which may hold numbers as text."""
    if is_categorical(y):
        return "classification"
    codes, labels = factorize_labels(y)
    counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    if _is_quantity(get_target_name(y, ""), labels, counts):
        return "regression"
    return _infer_label_task(labels, int(counts.sum()))


def infer_file_task(table: Table, index: int, weight_name: str | None = None) -> TaskName:
    """Return the task for the untyped column `index` of `table`, whose weights may be counts."""
    cells = to_dictionary_column(table.get_column(index))
    sample = [to_canonical_text(level) for level in cells.levels[:: len(cells.levels) // 50 + 1]]
    is_numeric = sum(map(is_measurement, sample)) > len(sample) / 2
    if len(cells.levels) > 2 * MAX_CLASSES:
        return "regression" if is_numeric else "classification"
    data = parse_label_column(table, index, cells)
    labels, counts = convert_labels(data.levels), data.count_levels()
    row_count = int(counts.sum())
    if is_numeric and labels.dtype == object and diagnose_label_cardinality(labels, row_count):
        return "regression"  # whose parser reports the line of a word among the numbers
    histograms = [counts]
    if weight_name and len(labels) > _MAX_INTEGER_LEVELS:
        weights = np.nan_to_num(parse_float_column(table, Column(weight_name, "number")))
        if (weights == np.rint(weights)).all():
            totals = np.bincount(data.codes + np.intp(1), weights.clip(0, 2**31), len(labels) + 1)
            histograms.append(totals[1:].astype(np.intp))
    if any(_is_quantity(table.names[index], labels, x) for x in histograms):
        return "regression"
    return _infer_label_task(labels, row_count)


def infer_streamed_task(
    sample: Table, index: int, counts: TargetCounts, prefers_classes: bool = False
) -> TaskName:
    """Return the task for column `index` of a streamed table, from its `sample` and `counts`.

    With `prefers_classes`, any values that a classifier accepts are classes.
    """
    reader = LabelReader.from_counts(sample, index, counts)
    if not diagnose_label_cardinality(reader.labels, reader.row_count):
        if prefers_classes or not _is_quantity(reader.name, reader.labels, reader.label_counts):
            return "classification"
        return "regression"
    task = _infer_label_task(reader.labels, reader.row_count)
    return task if task == "regression" else infer_file_task(sample, index)


def _infer_label_task(labels: Array, row_count: int) -> TaskName:
    if labels.dtype.kind not in "iufOU" or not diagnose_label_cardinality(labels, row_count):
        return "classification"
    try:
        parse_numeric_target(labels, len(labels))
    except InputError:
        return "regression" if labels.dtype.kind == "f" else "classification"
    return "regression"


def _is_quantity(name: str, labels: Array, counts: IntArray) -> bool:
    """Return whether the distinct `labels`, with their row `counts`, are numbers and not codes."""
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if not _MAX_FRACTIONAL_LEVELS < len(labels) <= 2 * MAX_CLASSES or words & _CLASS_WORDS:
        return False
    numbers = _parse_labels(labels)
    order = np.argsort(numbers)[: np.count_nonzero(np.isfinite(numbers))]
    if len(labels) - len(order) > _MAX_STRAY_WORDS:
        return False
    if (numbers[order] % 1).any():
        return len(order) > _MAX_FRACTIONAL_LEVELS
    if len(order) <= _MAX_INTEGER_LEVELS:
        return False
    numbers = numbers[order]
    counts = counts[order][numbers != 0]  # A count may have an excess of zeros.
    is_sparse = len(order) > 2 * _MAX_INTEGER_LEVELS and np.median(counts) < 4
    if words & _QUANTITY_WORDS or is_sparse:
        return True
    is_balanced_design = np.ptp(counts) <= 1
    return not is_balanced_design and (_is_scale(numbers, counts) or _is_smooth(counts))


def _is_scale(numbers: FloatArray, counts: IntArray) -> bool:
    """Return whether the sorted `numbers` fill a percentage scale, or a long one uniformly."""
    if len(numbers) < 0.8 * np.ptp(numbers) / np.diff(numbers).min():
        return False
    p_value = chdtrc(len(counts) - 1, len(counts) * counts.var() / counts.mean())
    return bool(numbers[-1] == 100 or (len(numbers) > _MAX_FLAT_LEVELS and p_value > 1e-4))


def _parse_labels(labels: Array) -> FloatArray:
    """Return `labels` as numbers, with NaN for a word or a code such as "007"."""
    if labels.dtype.kind in "iuf":
        return labels.astype(float)
    texts: Any = np.array([to_canonical_text(label) for label in labels], object)
    numbers, mask = np.full(len(labels), np.nan), list(map(is_number, texts))
    if any(mask) and not any(re.fullmatch("0[0-9]+", text) for text in texts):
        with suppress(InputError):
            numbers[mask] = parse_text_target(texts[mask], "target")[0]
    return numbers


def _is_smooth(counts: IntArray) -> bool:
    """Return whether a polynomial explains the ranks of `counts`, by an F test.

    The histogram of a quantity rises and falls gradually. That of codes is flat or irregular.
    """
    sorted_counts, positions = np.sort(counts), np.linspace(-1, 1, len(counts))
    ranks = np.searchsorted(sorted_counts, counts) + np.searchsorted(sorted_counts, counts, "right")
    degree = min(2 + len(counts) // 15, 6)
    residuals = ranks - np.polyval(np.polyfit(positions, ranks, degree), positions)
    unexplained = min(residuals.var() / ranks.var(), 1.0)
    return bool(betainc((len(counts) - degree - 1) / 2, degree / 2, unexplained) < _MAX_P_VALUE)
