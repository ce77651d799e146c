"""How the library parses a column, as finite lookup tables that any export can use."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from softrules.schema.cells import to_canonical_text
from softrules.schema.columns import UNSEEN_CODE, Column, parse_category_number, round_to_single
from softrules.schema.tokens import MISSING_TOKENS

Category = str | None  # None is a missing value
OTHER = ""  # any category that no factor lists, seen in training or not

# The dates that exports parse. The groups are the day, the time of day and the time zone.
ISO_DATE = (
    "([0-9]{4}-[0-9]{2}-[0-9]{2})"
    "(?:[T ]((?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?)"
    " ?(Z|UTC|GMT|[-+][0-9]{2}(?::?[0-5][0-9]){0,2})?)?"
)
_SORTED_TOKENS = sorted({*MISSING_TOKENS} - {"-nan"})
MISSING_TEXTS = sorted({*MISSING_TOKENS, "-nan"})  # DuckDB prints some NaNs with a sign.
# The characters that `str.strip` removes from a cell.
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
RE2_WHITESPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
# The texts that databases convert to Booleans when they load a file, even if every cell is F.
# A later text takes precedence, as in the library.
_BOOLEANS = dict.fromkeys(("t", "y", "yes"), True) | dict.fromkeys(("f", "n", "no"), False)


class CategoryTables(NamedTuple):
    """The steps of `Column.encode_category` for the `listed` categories. The first match decides.

    A cell is missing if it is in `MISSING_TEXTS` but not in `category_tokens`. Otherwise `exact`
    is keyed by its text, and `lowercase` by that with A to Z lowered. `numbers` has the categories
    of a stored number and of text without a leading zero. `dates` are keyed by seconds since 1970.
    `typed` directly follows `exact`, for a cell that a database stores as a Boolean or a time.
    """

    listed: tuple[str, ...]
    category_tokens: tuple[str, ...]
    exact: dict[str, Category]
    lowercase: dict[str, Category]
    numbers: dict[float, tuple[Category, Category]]
    dates: dict[float, Category]
    typed: dict[str, Category]


def build_category_tables(
    column: Column, codes: Iterable[int], boolean_texts: tuple[str, str] = ("false", "true")
) -> CategoryTables:
    """Return the tables for `codes`. `column` encodes each entry, so the two cannot disagree.

    `boolean_texts` are the texts that a stored False and True convert to in the export.
    """
    listed = {float(code): column.categories[code] for code in codes}

    def resolve_text(text: str, keeps_zeros: bool = True) -> Category:
        code = column.encode_category(text, keeps_zeros)
        return None if math.isnan(code) else listed.get(code, OTHER)

    texts = [*(t for t, code in column.codes.items() if code in listed), *column.missing_codes]
    values = sorted({v for v in map(parse_category_number, texts) if v is not None})
    numerals = {value: repr(value).removesuffix(".0") for value in values}
    texts += [text.replace(".", ",") for text in numerals.values()]
    numerals |= {x: repr(x) for x in map(round_to_single, values) if not x.is_integer()}
    exact = {text: resolve_text(text) for text in texts}
    lowercase: dict[str, Category] = {
        text: listed[code]
        for text, code in column.codes_by_lowercase.items()
        if code in listed and (text != text.upper() or text not in exact)
    }
    lowercase |= {text.lower(): resolve_text(text) for text in ("False", "True")}
    # "2.50" beside "2.5" is a separate category, even if no factor lists it.
    equal_numerals = (t for t in column.codes if numerals and parse_category_number(t) in numerals)
    unlisted = {text: OTHER for text in equal_numerals if resolve_text(text) == OTHER}
    # With `ignores_case`, a token is missing unless it is a case variant of a category.
    variants = set(map(str.lower, column.codes | column.codes_by_lowercase))
    tokens = [t for t in _SORTED_TOKENS if t.lower() in variants or not column.ignores_case]
    typed = _map_typed_texts(column, boolean_texts)
    return CategoryTables(
        tuple(listed.values()),
        tuple(t for t in tokens if not math.isnan(column.encode_category(t))),
        _add_decomposed_keys(exact) | unlisted,
        _add_decomposed_keys(lowercase),
        {v: (resolve_text(t, keeps_zeros=False), resolve_text(t)) for v, t in numerals.items()},
        {seconds: exact[t] for t in texts if (seconds := _parse_seconds(t)) is not None},
        {t: to for t, c in typed.items() if (to := resolve_text(c)) != OTHER},
    )


def _map_typed_texts(column: Column, boolean_texts: tuple[str, str]) -> dict[str, str]:
    """Map a database's text for a time or Boolean to its category, if it matches none as it is."""
    typed = {f"{c:0>5}:00": c for c in filter(_TIME_OF_DAY.fullmatch, column.categories)}
    by_lowercase = {category.lower(): category for category in column.categories}
    typed |= {boolean_texts[x]: by_lowercase[t] for t, x in _BOOLEANS.items() if t in by_lowercase}
    codes = {t: column.encode_category(to_canonical_text(t), not t.isdigit()) for t in typed}
    return {text: category for text, category in typed.items() if codes[text] == UNSEEN_CODE}


def get_missing_numbers(column: Column, is_typed: bool = False) -> tuple[float, ...]:
    """Return the numbers, or days since 1970, that were declared missing.

    Unless the export `is_typed`, and so can detect a single-precision cell, they include the
    `get_rounded_codes` outside the training range, which are unlikely to be real values.
    """
    if column.kind != "number":
        return tuple(s / 86_400 for s in map(_parse_seconds, column.missing_codes) if s is not None)
    rounded = () if is_typed else get_rounded_codes(column)
    return (*column.missing_numbers, *(x for x in rounded if not column.low <= x <= column.high))


def get_rounded_codes(column: Column) -> list[float]:
    """Return the integers that missing codes become in single precision, as 99999999 does 1e8."""
    singles = set(map(round_to_single, column.missing_numbers)).difference(column.missing_numbers)
    return sorted(filter(math.isfinite, singles))


def get_max_duration(column: Column) -> float:
    """Return the number above which a duration is in ticks, which are at least 86,400 a day."""
    return 100 * max(abs(column.low), abs(column.high))


def is_monthly(column: Column) -> bool:
    """Return whether the training dates may have been written as 2024-01."""
    bounds = (np.datetime64(math.floor(days), "D") for days in (column.low, column.high))
    return not column.fractional and all(day == day.astype("M8[M]") for day in bounds)


def _add_decomposed_keys(table: dict[str, Category]) -> dict[str, Category]:
    """Return `table` with each key in NFD form too, and without OTHER, which needs no entry."""
    table = {text: category for text, category in table.items() if category != OTHER}
    return {unicodedata.normalize("NFD", text): to for text, to in table.items()} | table


def _parse_seconds(text: str) -> float | None:
    if text[:4].isdigit() and re.fullmatch(ISO_DATE, text):
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(text)
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
    return None
