"""Detection of columns that identify rows rather than describe them, and would mislead a learner.

Throughout, `n_rows` is the row count of the full table, of which `data` may be a random sample.
"""

import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from softrules._utils.arrays import Array, IntArray
from softrules._utils.translation import mark_for_translation
from softrules.schema.cells import DictionaryColumn
from softrules.schema.columns import Column
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import make_default_name
from softrules.schema.type_inference import TypedColumn

IDENTIFIER_REASON = mark_for_translation("identifier")
ROW_NUMBER_REASON = mark_for_translation("row number")

# The name patterns match the output of `_split_name`.
_IDENTIFIER_NAME = re.compile(
    r"\b(id|uuid|guid)\b|^(idx|row ?(n[ou]\w*|names?|id)?|unnamed \d+)$|编号|序号|編號|序號"
)
# These may also name a measurement (a price index, nitric oxide), so they need more evidence.
_SERIAL_NAME = re.compile(
    r"^(index|no|nr|#|seqn|[eu]id)$|\b(code|ref|key|serial|barcode|ssn|accession)( n[our]\w*)?$"
    r"|\b(order|invoice|ticket|policy|claim|loan|application|sample|visit|study|obs)"
    r" ?(id|no|nr|num|number)$"
)
_ENTITY = (
    "(patient|pat|pt|subject|subj|participant|person|individual|respondent|customer|cust|client"
    "|user|member|account|borrower|applicant|student|employee|household|family|donor|animal"
    "|hh|record|case)"
)
_ENTITY_KEY_NAME = re.compile(
    rf"\b{_ENTITY} ?(id|no|nr|nbr|number|key)$|\bid {_ENTITY}$|^(id|pid|mrn|usubjid)$"
    "|(患者|病人|客户|客戶|用户|用戶) ?(id|编号|編號)"
)
_CONTACT_NAME = re.compile(
    rf"^({_ENTITY} ?|full ?|last ?|sur)?name$|^{_ENTITY}$|\b(e ?mail|phone)\b"
)
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_SUBJECT_NAME = re.compile("^(patient|subject|participant)$")
_MEASURE_NAME = re.compile(
    r"\b(age|year|time|timestamp|date|datetime|epoch|ts|at|amount|price|revenue|cap|population)\b"
)
# Large quantities and Unix times may all have the same digit count, as codes do.
_QUANTITY_NAME = re.compile(
    r"\b(income|salary|wages?|sales|turnover|profit|gdp|assets|debt|costs?|value|balance|budget"
    r"|total|volume|count|size|bytes|reads|area|position|created|updated|modified|start|end)\b"
)
_MIN_ROWS = 10  # With fewer rows, a real feature often has no duplicates.
_MIN_ROWS_FOR_TOLERANCE = 30  # With fewer rows, the uniqueness and density checks are exact.
_MIN_ENTITIES = 10  # With fewer values, a key such as customer_id cannot reliably group 5 folds.
# Another key, such as region_id, is a category unless it has many values with few rows each.
_MIN_KEY_VALUES = 50
_MAX_ROWS_PER_KEY = 8
_MIN_SERIAL_FRACTION = 0.9


def detect_identifiers(
    parser: ColumnParser,
    columns: list[Column],
    typed_columns: list[TypedColumn],
    exempt_indices: Collection[int],
    n_rows: int,
) -> tuple[dict[int, str], str]:
    """Return the exclusion reasons by column index, and the name of the grouping key or ""."""
    names, has_names = parser.table.names, parser.table.has_names
    # R and pandas write row names in the first column, without a header.
    has_row_names = (
        len(names) > 1 and names[0] == make_default_name(0) and make_default_name(1) not in names
    )
    reasons: dict[int, str | None] = {}
    group_counts = {}
    for i, data in enumerate(typed_columns):
        column, column_format = columns[i], parser.get_column_format(i)
        if i in exempt_indices or column_format.is_amount:
            continue
        is_integer = not isinstance(data, DictionaryColumn) and data.dtype.kind in "iu"
        # Integers with missing values are stored as floats.
        is_nullable = column.kind == "number" and column.has_missing and not column.fractional
        has_key_type = is_integer or is_nullable or column.categories
        if has_names and has_key_type and _is_key(column.name, data, n_rows):
            reasons[i] = IDENTIFIER_REASON
            if _count_values(data).max(initial=0) > 1:
                group_counts[column.name] = _estimate_cardinality(data, n_rows)
        elif column_format.left_out:
            reasons[i] = column_format.left_out
        elif isinstance(data, DictionaryColumn):
            reasons[i] = _classify_categories(data, n_rows)
        elif has_names and is_integer and not column.unit:
            if i == 0 and has_row_names and (_count_values(data) == 1).all():
                reasons[i] = ROW_NUMBER_REASON
            else:
                reasons[i] = _classify_integers(column, data, n_rows, is_first=i == 0)
    # The coarsest key groups the rows: a patient ID has fewer values than a visit ID.
    group = min(group_counts, key=group_counts.__getitem__, default="")
    return {i: reason for i, reason in reasons.items() if reason}, group


def _is_key(name: str, data: TypedColumn, n_rows: int) -> bool:
    """Return whether `name` and the cardinality of `data` indicate a row or entity key."""
    is_entity, is_subject, is_identifier, is_contact, is_serial = _classify_name(name)
    is_categorical = isinstance(data, DictionaryColumn)
    if isinstance(data, DictionaryColumn):
        is_complete = len(data.codes) >= max(n_rows, _MIN_ROWS_FOR_TOLERANCE)
        if is_complete and len(data.levels) < _MIN_ENTITIES:
            return False
        sample = data.levels[:20]
        is_subject = is_subject and all(level[-1].isdigit() for level in sample)  # Not "History".
        is_entity |= all(map(_EMAIL_ADDRESS.fullmatch, sample))
        is_identifier |= is_contact
    is_entity |= is_subject
    if n_rows < _MIN_ROWS or not (is_entity or is_identifier or is_serial):
        return False
    cardinality = _estimate_cardinality(data, n_rows)
    if not (is_entity or is_identifier):
        return not is_categorical and cardinality >= _MIN_SERIAL_FRACTION * n_rows
    has_count_name = _split_name(name).endswith(("no", "nr", "nbr", "number"))
    if has_count_name and cardinality < _MIN_KEY_VALUES and not is_categorical:
        counts = np.sort(_count_values(data))
        if counts[-3:].sum() > counts.sum() / 2:  # A count, as household_number may be.
            return False
    if cardinality >= 0.7 * n_rows or (is_entity and cardinality >= _MIN_ENTITIES):
        return True
    return cardinality >= max(_MIN_KEY_VALUES, n_rows / _MAX_ROWS_PER_KEY)


def _classify_categories(data: DictionaryColumn, n_rows: int) -> str | None:
    """Return the exclusion reason if most rows of `data` have a unique category, else None."""
    if n_rows < _MIN_ROWS or (len(data.codes) >= n_rows and len(data.levels) < 0.7 * n_rows):
        return None
    min_fraction = 0.7 if n_rows >= _MIN_ROWS_FOR_TOLERANCE else 1
    if _estimate_cardinality(data, n_rows) < min_fraction * n_rows:
        return None
    word_counts = [len(str(level).split()) for level in data.levels[:100]]
    return mark_for_translation("free text") if np.mean(word_counts) >= 3 else IDENTIFIER_REASON


def _classify_integers(column: Column, data: Array, n_rows: int, is_first: bool) -> str | None:
    """Return the exclusion reason if `data` holds row numbers or fixed-width codes, else None.

    Row numbers are detected even after a shuffle, or a split that keeps half of the rows.
    """
    if n_rows < _MIN_ROWS or _MEASURE_NAME.search(_split_name(column.name)):
        return None
    has_tolerance = n_rows >= _MIN_ROWS_FOR_TOLERANCE
    is_dense = n_rows <= column.high - column.low + 1 <= (2.2 if has_tolerance else 1) * n_rows
    has_index_origin = 0 <= column.low <= 1 + n_rows // 10 or (is_first and has_tolerance)
    # Ages of 20, 22, 24 and so on are dense too, but never differ by 1.
    if is_dense and has_index_origin and np.diff(np.sort(data)).min() == 1:
        return ROW_NUMBER_REASON
    if column.low < 1e7 or len(str(data.min())) < len(str(data.max())):
        return None
    is_date = column.low >= 18000101 and column.high <= 21001231 and (data % 10_000 <= 1231).all()
    if is_date or not (data % 10).any() or _QUANTITY_NAME.search(_split_name(column.name)):
        return None
    return IDENTIFIER_REASON if _estimate_cardinality(data, n_rows) >= 0.95 * n_rows else None


def _count_values(data: TypedColumn) -> IntArray:
    if isinstance(data, DictionaryColumn):
        return data.count_levels()
    return np.unique(data[data == data], return_counts=True)[1]


def _estimate_cardinality(data: TypedColumn, n_rows: int) -> float:
    """Return Chao and Lin's estimate of the distinct value count in all `n_rows` rows."""
    counts = _count_values(data)
    n_sampled = len(data.codes if isinstance(data, DictionaryColumn) else data)
    observed = int(np.count_nonzero(counts))
    singletons, doubletons = (int(np.count_nonzero(counts == k)) for k in (1, 2))
    if n_sampled >= n_rows or not singletons:
        return observed
    denominator = 2 * doubletons + singletons * n_sampled / (n_rows - n_sampled)
    return observed + singletons**2 / denominator


@lru_cache(maxsize=1024)
def _classify_name(name: str) -> tuple[bool, ...]:
    patterns = _ENTITY_KEY_NAME, _SUBJECT_NAME, _IDENTIFIER_NAME, _CONTACT_NAME, _SERIAL_NAME
    return tuple(bool(pattern.search(_split_name(name))) for pattern in patterns)


@lru_cache(maxsize=1024)
def _split_name(name: str) -> str:
    """Return `name` as lowercase words separated by single spaces."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+|_+", " ", name).lower().split())
