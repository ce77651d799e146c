"""Restore the unused categories and terms that a model file omits, from an edit's table."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules.model import Model
from softrules.model.naming import build_term_names
from softrules.model.redaction import remap_categories
from softrules.model.structure import Variable
from softrules.schema.bounds import round_column_bounds
from softrules.schema.cells import to_canonical_text, to_dictionary_column
from softrules.schema.columns import RARE_COUNT_THRESHOLD, UNSEEN_CODE, Column
from softrules.schema.encoding import encode_table, find_present_columns, find_source_indices
from softrules.schema.frames import to_table

_TERM_COUNT = 5
# An edit has no groups, so a category below this fraction of the rows may be one individual's.
_MIN_LISTED_FRACTION = 0.1


def restore_columns(model: Model, X: Any, indices: Iterable[int]) -> Model:
    """Return `model` with categories or terms from `X` for the variables at `indices`."""
    schema, table = model.schema, to_table(X)
    columns, variables = list(schema.columns), list(model.rules.variables)
    for j in set(indices).intersection(find_present_columns(schema, table)):
        if columns[j].unlisted:
            source_index = find_source_indices(schema, table, required_indices=[j])[j]
            cells = to_dictionary_column(table.get_column(source_index))
            codes = cells.codes[encode_table(schema, table, [j])[:, j] == UNSEEN_CODE].tolist()
            counts = Counter(to_canonical_text(cells.levels[code]) for code in codes)
            columns[j] = _add_categories(columns[j], counts, table.row_count)
        elif columns[j].kind != "category" and columns[j].low == columns[j].high == 0:
            values = encode_table(schema, table, [j])[:, j]
            if len(values := values[np.isfinite(values)]):
                column = replace(columns[j], low=float(values.min()), high=float(values.max()))
                columns[j] = round_column_bounds(column)
                if not variables[j].terms:
                    variables[j] = _add_terms(variables[j], columns[j], values)
    rules = remap_categories(replace(model.rules, variables=tuple(variables)), columns)
    return replace(model, schema=replace(schema, columns=tuple(columns)), rules=rules)


def _add_categories(column: Column, counts: Counter[str], row_count: int) -> Column:
    names, min_count = sorted(counts), max(RARE_COUNT_THRESHOLD, _MIN_LISTED_FRACTION * row_count)
    codes = enumerate(names, len(column.categories))
    rare_counts = {code: counts[name] for code, name in codes if counts[name] < min_count}
    return replace(
        column,
        categories=(*column.categories, *names),
        rare=(*column.rare, *rare_counts),
        unlisted=max(0, column.unlisted - len(counts)),
        rare_fraction=max(column.rare_fraction, sum(rare_counts.values()) / max(row_count, 1)),
    )


def _add_terms(variable: Variable, column: Column, values: FloatArray) -> Variable:
    """Add a term per distinct value or, for many `values`, terms at their rounded quantiles."""
    peaks, counts = np.unique(values, return_counts=True)
    is_scale = (column.low, column.high) == (peaks[0], peaks[-1])
    is_public = is_scale or counts.min() >= RARE_COUNT_THRESHOLD
    if len(peaks) <= _TERM_COUNT and variable.kind == "number" and is_public:
        terms = tuple(f"{peak:.15g}" for peak in peaks)
    else:
        peaks = np.quantile(values, np.linspace(0.05, 0.95, _TERM_COUNT))
        peaks = peaks if peaks[0] < peaks[-1] else np.array([column.low, column.high])
        decimals = 0 if variable.kind == "date" else 1 - int(np.floor(np.log10(np.ptp(peaks) or 1)))
        peaks = np.unique([round(float(peak), decimals) for peak in peaks])
        terms = build_term_names(len(peaks), variable.kind)
    return replace(variable, terms=terms, peaks=tuple(peaks.tolist()))
