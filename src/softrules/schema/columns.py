"""The schema of a training table, as saved in a model."""

from array import array
from collections import Counter
from contextlib import suppress
from functools import cached_property
from math import isfinite, nan
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from msgspec import Struct

from softrules.schema.tokens import BOOLEAN_TOKEN_PAIRS, COMMON_MISSING_TOKENS, MISSING_TOKENS

ColumnKind = Literal["number", "category", "date"]

# An encoded table holds numbers unchanged, dates as days since 1970-01-01 and categories as
# indices into `Column.categories`. NaN is a missing value.
UNSEEN_CODE = -1.0
RARE_COUNT_THRESHOLD = 5  # A value of fewer training rows, or of fewer groups, is rare.
DURATION_UNIT = "days"

_ASCII_LOWERCASE_TABLE = str.maketrans(ascii_uppercase, ascii_lowercase)


class Column(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """A feature and its format in the training table.

    `low` and `high` enclose the finite training values, and are rounded outward unless many rows
    share them. `unit` is "%", a currency, "days" for durations, "" for no unit, or None if it was
    not recorded. With `ignores_case`, `Yes` matches `yes` if only one of them is a category. It is
    false in model format 1, where formula errors and Stata's .a are also unseen and not missing.
    """

    name: str
    kind: ColumnKind
    categories: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    has_missing: bool = False
    date_order: str = ""  # Such as "d/m/y", if the order of day and month is ambiguous.
    fractional: bool = False  # Whether a number had decimals, or a date had a time of day.
    decimal: Literal["", ".", ","] = ""  # The decimal mark, or "" for plain number literals.
    unit: str | None = None
    missing_codes: tuple[str, ...] = ()  # Values declared to be missing, such as "-999".
    aliases: dict[str, str] = {}  # Maps a rare variant to the category that it was merged into.
    ignores_case: bool = False
    rare: tuple[
        int, ...
    ] = ()  # Indices of the categories that are saved only if the page names them.
    unlisted: int = 0  # The count of training categories omitted from `categories` for privacy.
    tick: str = ""  # The resolution, such as "ns", at which pandas stores durations as integers.
    private: tuple[int, ...] = ()  # Those of `rare` that no learner may name on the page.
    rare_fraction: float = 0.0  # The fraction of the training weight in rare categories.
    order: tuple[str, ...] = ()  # The categories in the order that their type declared, if any.

    def encode_category(self, text: str, has_leading_zeros: bool = True) -> float:
        """Return the code of canonical `text`, NaN or `UNSEEN_CODE`. Exports use the same steps.

        `has_leading_zeros` is false for a stored number, which has lost the zero of a code such as
        "01", and for a stored boolean, which may match yes or no.
        """
        if text in self.codes:
            return self.codes[text]
        if text in self.missing_codes:
            return nan
        if (lowercase := text.translate(_ASCII_LOWERCASE_TABLE)) in self.codes_by_lowercase:
            return self.codes_by_lowercase[lowercase]
        if text in (MISSING_TOKENS if self.ignores_case else COMMON_MISSING_TOKENS):
            return nan
        if not has_leading_zeros and text in self.codes_by_boolean:
            return self.codes_by_boolean[text]
        if (code := self.codes_by_value.get(value := parse_category_number(text))) is None:
            if value is None or (shortest := _shorten_single(value)) == value:
                return UNSEEN_CODE
            return self.encode_category(repr(shortest), has_leading_zeros)
        is_zero_padded = _is_zero_padded(text) or _is_zero_padded(self.categories[code])
        return UNSEEN_CODE if has_leading_zeros and is_zero_padded else code

    @cached_property
    def codes(self) -> dict[str, float]:
        """The code of each category and alias."""
        codes = {category: float(code) for code, category in enumerate(self.categories)}
        return {alias: codes[name] for alias, name in self.aliases.items() if name in codes} | codes

    @cached_property
    def codes_by_lowercase(self) -> dict[str, float]:
        """`codes` keyed by their ASCII-lowercased case variants, excluding ambiguous keys.

        Databases agree only on the case of A to Z, so other letters are listed in each case.
        """
        candidates: dict[str, set[float]] = {}
        for text, code in self.codes.items() if self.ignores_case else ():
            for variant in (text, text.lower(), text.upper(), text.title(), text.capitalize()):
                candidates.setdefault(variant.translate(_ASCII_LOWERCASE_TABLE), set()).add(code)
        return {key: min(codes) for key, codes in candidates.items() if len(codes) == 1}

    @cached_property
    def codes_by_boolean(self) -> dict[str, float]:
        """The codes of "False" and "True", since some tools convert no and yes to booleans."""
        return {
            boolean: self.codes_by_lowercase[token]
            for pair in reversed(BOOLEAN_TOKEN_PAIRS)
            for boolean, token in zip(("False", "True"), pair, strict=True)
            if token in self.codes_by_lowercase
        }

    @cached_property
    def codes_by_value(self) -> dict[float | None, int]:
        """The codes of numeric categories, excluding those of equal value, such as 1 and 01."""
        values = [parse_category_number(category) for category in self.categories]
        counts = Counter(values)
        return {x: code for code, x in enumerate(values) if x is not None and counts[x] == 1}

    @cached_property
    def is_plain_number(self) -> bool:
        """Whether a stored number is encoded unchanged."""
        return self.kind == "number" and not self.missing_codes and self.unit != "%"

    @property
    def fraction_threshold(self) -> float:
        """The magnitude up to which a unitless number in a percentage column may be a fraction."""
        max_magnitude = max(abs(self.low), abs(self.high))
        return max(max_magnitude / 50, min(1, max_magnitude / 3)) or 1

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        return parse_numeric_codes(self.missing_codes)


def parse_category_number(category: str) -> float | None:
    """Return the numeric value of `category`, or None if it has none below 2**53 in magnitude."""
    try:
        value = float({"True": "1", "False": "0"}.get(category, category.replace(",", ".")))
    except ValueError:
        return None
    return value if abs(value) < 2**53 and "_" not in category else None


def parse_numeric_codes(codes: tuple[str, ...]) -> tuple[float, ...]:
    """Return the values of `codes`, also as they read after storage in single precision.

    An integer such as 1e8, which is 99999999 in single precision, could be real and is excluded.
    """
    values = []
    for code in codes:
        with suppress(ValueError):
            values += [] if "_" in code else [float(code.replace(",", "."))]
    singles = (x for x in map(round_to_single, values) if x % 1 or abs(x) >= 2**53)
    return tuple(dict.fromkeys(filter(isfinite, (*values, *singles))))


def round_to_single(value: float) -> float:
    return array("f", [value])[0]


def _shorten_single(value: float) -> float:
    """Return 0.1 for 0.10000000149011612, which is 0.1 in single precision, and else `value`."""
    if value.is_integer() or round_to_single(value) != value:
        return value
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next(x for x in candidates if round_to_single(x) == value)


def _is_zero_padded(text: str) -> bool:
    return text[0] == "0" and text[1:2].isdigit()


class ExcludedColumn(Struct, frozen=True, forbid_unknown_fields=True):
    """An input column that is not used as a feature."""

    name: str
    reason: str


class Schema(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """The input columns of a model."""

    names: tuple[str, ...]  # All input columns except the target.
    named: bool  # If false, the names were generated and columns are matched by position.
    columns: tuple[Column, ...]  # The features that the learner receives.
    left_out: tuple[ExcludedColumn, ...] = ()
    target: str = "class"
    target_position: int | None = None  # The target's column index in the training file.
    target_column: Column | None = None  # The target's format in that file.
    group: str = ""  # A repeating identifier, such as a patient ID, whose rows belong in one fold.

    @cached_property
    def column_indices(self) -> tuple[int, ...]:
        """The index in `names` of each of `columns`."""
        index_by_name = {name: i for i, name in enumerate(self.names)}
        return tuple(index_by_name[column.name] for column in self.columns)

    @cached_property
    def has_only_plain_numbers(self) -> bool:
        return all(column.is_plain_number for column in self.columns)
