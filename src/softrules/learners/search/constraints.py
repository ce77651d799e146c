"""The user's constraints on columns: terms, such as clinical ranges, and monotone directions.

Monotonicity holds by construction. A firing is a product of nonnegative memberships, so a rule
whose condition on a feature only rises is monotone in the direction of its coefficient's sign.
"""

import math
from collections.abc import Mapping, Sequence, Set
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError
from softrules.learners.search.basis_encoding import COLUMN_SHIFT
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.special_codes import MAX_CODES
from softrules.model.naming import build_term_names
from softrules.model.structure import Rule, Variable, compute_knots
from softrules.schema.columns import Column, Schema

MAX_TERMS = 20

ColumnOption = Mapping[Any, Any] | None  # by column name or position


def _resolve_columns(parameter: str, option: ColumnOption, schema: Schema) -> dict[int, Any]:
    """Return `option` keyed by index in `schema.columns`, without the excluded columns."""
    indices = {column.name: j for j, column in enumerate(schema.columns)}
    values = {}
    for name, value in (option or {}).items():
        if isinstance(name, int | np.integer) and 0 <= name < len(schema.names):
            name = schema.names[name]
        if name not in schema.names:
            raise InputError(f"`{parameter}` names {name!r}, which is not a column")
        if name in indices:
            if schema.columns[indices[name]].kind == "category":
                raise InputError(f"`{parameter}` names {name!r}, whose categories have no order")
            values[indices[name]] = value
    return values


def build_user_variables(terms: ColumnOption, schema: Schema) -> dict[int, Variable]:
    specs = _resolve_columns("terms", terms, schema)
    return {j: _parse_variable(schema.columns[j], spec) for j, spec in specs.items()}


def _parse_variable(column: Column, terms: Mapping[str, Any] | Sequence[Any]) -> Variable:
    """Parse `terms`: peaks or (low, high) ranges, in a sequence or by name."""
    subject = f"the terms of {column.name!r}"
    try:
        if not isinstance(terms, Mapping):
            ordered = sorted(terms, key=lambda term: _parse_range(column, term))
            terms = dict(zip(build_term_names(len(ordered), column.kind), ordered, strict=True))
        ranges = sorted((*_parse_range(column, term), str(name)) for name, term in terms.items())
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} must each be a {column.kind} or a (low, high) pair") from error
    if not 2 <= len(ranges) <= MAX_TERMS:
        raise InputError(f"{subject} must number from 2 to {MAX_TERMS}, not {len(ranges)}")
    # The first and last terms extend outward anyway, so an open range needs only its finite end.
    peaks, ends, names = map(list, zip(*ranges, strict=True))
    peaks[0] = ends[0] if peaks[0] == -math.inf else peaks[0]
    ends[-1] = peaks[-1] if ends[-1] == math.inf else ends[-1]
    if not all(-math.inf < peak <= end < math.inf for peak, end in zip(peaks, ends, strict=True)):
        raise InputError(f"{subject} must be finite, and each range must run from low to high")
    for (_, end, name), (peak, _, next_name) in pairwise(ranges):
        if peak <= end:
            remedy = f"{name!r} must end before {next_name!r} starts"
            raise InputError(f"{subject} overlap: {remedy}, to leave a gap for the ramp")
    range_ends = tuple(ends) if ends != peaks else ()
    return Variable(column.name, column.kind, tuple(names), tuple(peaks), ends=range_ends)


def _parse_range(column: Column, term: Any) -> tuple[float, float]:
    low, high = (term, term) if np.ndim(term) == 0 else term
    return _encode_bound(column, low, -math.inf), _encode_bound(column, high, math.inf)


def _encode_bound(column: Column, value: Any, default: float) -> float:
    if value is not None and column.kind == "date":
        return pd.Timestamp(np.datetime64(value)).timestamp() / 86_400
    return default if value is None else float(value)


def parse_special_codes(codes: ColumnOption, schema: Schema) -> dict[int, list[float]]:
    """Return `SearchSettings.special_codes` for the option `special_codes`."""
    parsed = {}
    for j, values in _resolve_columns("special_codes", codes, schema).items():
        column = schema.columns[j]
        subject = f"`special_codes` of {column.name!r}"
        try:
            values = [values] if np.ndim(values) == 0 and not isinstance(values, Set) else values
            parsed[j] = [_encode_bound(column, value, math.nan) for value in values]
        except (TypeError, ValueError) as error:
            raise InputError(f"{subject} must each be a {column.kind}, not {values!r}") from error
        if len(parsed[j]) > MAX_CODES or not np.isfinite(parsed[j]).all():
            raise InputError(f"{subject} must be at most {MAX_CODES} finite values")
    return parsed


def parse_monotone_directions(monotone: ColumnOption, schema: Schema, n_scores: int) -> IntArray:
    """Return `SearchSettings.directions` for the option `monotone`."""
    if monotone and n_scores > 1:
        raise InputError(f"`monotone` needs two classes or regression, not {n_scores} classes")
    directions = np.zeros(len(schema.columns), np.int64)
    for j, direction in _resolve_columns("monotone", monotone, schema).items():
        if direction not in (1, -1, 0):
            name = schema.columns[j].name
            raise InputError(f"`monotone` must be 1 or -1 for column {name!r}, not {direction!r}")
        directions[j] = direction
    return directions


def compute_rule_sign(variables: Sequence[Variable], rule: Rule, directions: IntArray) -> int:
    """Return the required sign of the points of `rule`, as in `CoefficientPrior.signs`."""
    signs: set[float] = set()
    for condition in rule.conditions:
        if direction := directions[condition.variable]:
            values = [value for _, value in compute_knots(variables[condition.variable], condition)]
            signs |= set(np.sign(direction * np.diff(values)).tolist()) - {0}
    return 2 if len(signs) > 1 else int(sum(signs))


def compute_basis_signs(binned: BinnedData, bases: IntArray) -> IntArray:
    """Return the required sign of each of the packed `bases`, as in `CoefficientPrior.signs`."""
    if not binned.directions.any():
        return np.zeros(len(bases), np.int64)
    rises, falls = bases >> 8 & 255 > 0, bases >> 24 & 255 > 0
    signs = binned.directions[bases >> COLUMN_SHIFT]
    columns, knots = bases[:, :1] >> COLUMN_SHIFT, bases[:, :1] >> np.array([0, 8]) & 255
    is_code = binned.is_code[columns, knots * (binned.directions[columns] != 0)].any(axis=1)
    signs *= ~(is_code & (bases[:, 1] == 0))[:, None]  # A line's step to a special code is free.
    positive, negative = ((rises & (signs == s) | falls & (signs == -s)).any(1) for s in (1, -1))
    return np.where(positive & negative, 2, positive.astype(np.int64) - negative)
