"""The nodes that parse a column as the library does.

ONNX can neither trim text nor lower it without a locale, but it can match regular expressions.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
from onnx import TensorProto

from softrules._utils.expressions import Lookup
from softrules.export import input_tables
from softrules.export.onnx.graph import Graph
from softrules.model.lowering import Input

_PADDING = f"{input_tables.RE2_WHITESPACE}*"
_BOOLEAN_TEXTS = ("False", "True")  # ONNX Runtime converts an object in a text input with `str`.


def add_number_input(graph: Graph, feature: Input) -> tuple[str, str]:
    """Return the values of `feature` within its bounds, and the mask of the missing ones."""
    x = graph.add_input(feature.column.name, float)
    is_missing = graph.add_node("IsNaN", x)
    for code in input_tables.get_missing_numbers(feature.column):
        is_missing = graph.add_node("Or", is_missing, graph.add_node("Equal", x, code))
    return graph.add_node("Clip", x, *feature.bounds) if feature.bounds else x, is_missing


def add_category_input(graph: Graph, feature: Input) -> str:
    """Return each cell's index into the tables of `build_lookup_table`."""
    text = graph.add_input(feature.column.name, object)
    tables = input_tables.build_category_tables(feature.column, feature.codes, _BOOLEAN_TEXTS)
    indices = {category: i for i, category in enumerate((None, *tables.listed), 1)}
    tokens = dict.fromkeys(t for t in input_tables.MISSING_TEXTS if t not in tables.category_tokens)
    booleans = {text: to for text, to in tables.typed.items() if text in _BOOLEAN_TEXTS}
    exact_patterns = [(_escape_text(t), to) for t, to in (tables.exact | tokens | booleans).items()]
    loose_patterns = [(_build_caseless_pattern(t), to) for t, to in tables.lowercase.items()]
    loose_patterns += [(_build_number_pattern(x), to) for x, (_, to) in tables.numbers.items()]
    loose_patterns += [(_build_date_pattern(seconds), to) for seconds, to in tables.dates.items()]
    # An unlisted category needs an index only so that it overrides the loose patterns.
    exact, loose = (
        _match_patterns(graph, text, [(p, indices.get(to, len(indices) + 1)) for p, to in patterns])
        for patterns in (exact_patterns, loose_patterns)
    )
    return graph.add_node("Where", graph.add_node("Equal", exact, np.array(0)), loose, exact)


def build_lookup_table(lookup: Lookup, codes: Sequence[int]) -> list[float]:
    """Return the values for no match, a missing value, each of `codes` and an unlisted category."""
    values, default = dict(lookup.entries), lookup.default
    return [default, lookup.missing, *(values.get(code, default) for code in codes), default]


def _match_patterns(graph: Graph, text: str, patterns: list[tuple[str, int]]) -> str | np.ndarray:
    """Return the index of the pattern that matches `text`, or 0, with one expression per bit."""
    total: str | np.ndarray = np.array(0)
    for bit in range(max((index for _, index in patterns), default=0).bit_length()):
        if selected := sorted(pattern for pattern, index in patterns if index >> bit & 1):
            pattern = f"{_PADDING}(?:{'|'.join(selected)}){_PADDING}"
            is_match = graph.add_node("RegexFullMatch", text, pattern=pattern)
            flags = graph.add_node("Cast", is_match, to=TensorProto.INT64)
            total = graph.add_node("Add", total, graph.add_node("Mul", flags, np.array(1 << bit)))
    return total


def _escape_text(text: str) -> str:
    return "".join([c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text])


def _build_caseless_pattern(text: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if "a" <= c <= "z" else _escape_text(c) for c in text)


def _build_number_pattern(value: float) -> str:
    integer, _, fraction = f"{Decimal(repr(abs(value))):f}".removesuffix(".0").partition(".")
    sign = "-" if value < 0 else "[+]?"
    if not fraction:
        return f"{sign}{integer}(?:[.]0*)?"
    return f"{sign}{'0?' if integer == '0' else integer}[.]{fraction}0*"


def _build_date_pattern(seconds: float) -> str:
    day, time = str(datetime(1970, 1, 1) + timedelta(seconds=seconds)).split()
    clock = f"(?:[T ]{_escape_text(time)}(?:[.]?0+)?(?:Z|[+]00:?00)?)"
    return f"{day}{clock}{'?' if time == '00:00:00' else ''}"
