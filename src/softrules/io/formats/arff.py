"""The reader of Weka's dense and sparse ARFF, and of KEEL's variant."""

import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError
from softrules.io.formats.size_limits import compute_cell_limit
from softrules.schema.cells import (
    ColumnData,
    DictionaryColumn,
    downcast_to_integers,
    to_dictionary_column,
)
from softrules.schema.column_format import ColumnFormat
from softrules.schema.table import Table, TextFormat, deduplicate_column_names, normalize_name

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
# Commas and whitespace both separate tokens, and % starts a comment.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
# KEEL's unquoted values may contain spaces.
_COMMA_SEPARATED = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_SPECIAL_CHARACTER = re.compile(r"""['"%{]""")
_ESCAPE_SEQUENCE = re.compile(r"\\([0-3][0-7]{2}|.)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_MISSING_TOKENS = ("?", "<null>", "")
# The fields of Java's date patterns, and their strptime directives.
_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_DIRECTIVE_BY_FIELD = {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}
_DIRECTIVE_BY_LETTER = dict(zip("yMdHhmsSaEZXzD%", "YmdHIMSfpazzZj%", strict=True))
_MAX_CELLS_PER_VALUE = 100

_Row = list[str] | dict[int, str]  # A token per attribute or, if sparse, tokens by index.


class _Attribute(NamedTuple):
    name: str
    kind: str
    arguments: list[str]  # The raw tokens of the nominal values, or of the date pattern.


def is_arff(lines: Iterable[str]) -> bool:
    first_line = next((line for _, line in _iter_content(lines)), "")
    return first_line.lower().startswith(("@relation", "@attribute"))


def read_arff(lines: Iterable[str]) -> Table:
    """Parse `lines`. For KEEL, return only the input columns and then the output columns."""
    content = _iter_content(lines)
    attributes, roles = _parse_header(content)
    names = deduplicate_column_names(attribute.name for attribute in attributes)
    rows, line_numbers, weight_count = [], [], 0
    for line_number, line in content:
        row, has_weight = _parse_row(line, len(names), line_number)
        rows.append(row)
        line_numbers.append(line_number)
        weight_count += has_weight
    if not rows:
        raise InputError("the file has a header but no rows")
    _check_cell_count(rows, len(names))
    columns = list(_parse_columns(attributes, rows, np.array(line_numbers)))
    table = Table(names, True, len(rows), columns.__getitem__, TextFormat("."))
    table.line_numbers = np.array(line_numbers)
    for name, cells in zip(names, columns, strict=True):
        if "?" in getattr(cells, "levels", ()):
            table.column_formats[name] = ColumnFormat(is_literal=True)
    if weight_count:
        table.notes = (f"Ignored the file's row weights ({weight_count:,} are not 1).",)
    keys = list(map(normalize_name, names))
    outputs = [i for i, key in enumerate(keys) if key in roles["@output"]] or [len(names) - 1]
    inputs = [i for i, key in enumerate(keys) if key in roles["@input"]]
    if not inputs or len(inputs) < len(roles["@input"]):
        inputs = list(range(len(names)))
    return table.select_columns([*(i for i in inputs if i not in outputs), *outputs])


def _iter_content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield (line number, stripped line) for the `lines` that are neither empty nor comments."""
    stripped = enumerate(map(str.strip, lines), 1)
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def _parse_header(lines: Iterator[tuple[int, str]]) -> tuple[list[_Attribute], dict[str, set[str]]]:
    """Return the attributes, and the normalized names of KEEL's "@input" and "@output" columns."""
    attributes: list[_Attribute] = []
    roles: dict[str, set[str]] = {"@input": set(), "@output": set()}
    for line_number, line in lines:
        keyword = re.split(r"[\s%]", line)[0].lower()
        if keyword == "@data" and attributes:
            return attributes, roles
        if (match := _ATTRIBUTE.fullmatch(line)) and (tokens := _split_tokens(match[2])):
            kind, *arguments = tokens
            kind = "nominal" if kind == "{" and arguments else kind.lower()
            if kind == "relational":
                raise InputError(f"line {line_number} declares an unsupported relational attribute")
            attributes.append(_Attribute(_decode_token(match[1]), kind, arguments))
        elif (role := keyword.removesuffix("s")) in roles:
            names = _COMMA_SEPARATED.findall(line[len(keyword) :])
            roles[role] = {normalize_name(_decode_token(name.strip())) for name in names}
        elif keyword != "@relation":
            raise InputError(f"line {line_number} precedes @data, but is not a declaration")
    raise InputError("the file is truncated: it has no @data line")


def _split_tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _parse_row(line: str, width: int, line_number: int) -> tuple[_Row, bool]:
    """Return the row's tokens, and whether it has a weight other than 1."""
    if not _SPECIAL_CHARACTER.search(line) and len(row := line.split(",")) == width:
        return [token.strip() for token in row], False
    tokens, has_weight = _split_tokens(line), False
    if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
        tokens, has_weight = tokens[:-3], tokens[-2] not in ("1", "1.0")
    if tokens[:1] == ["{"]:  # A sparse row has (index, value) pairs.
        indices = tokens[1:-1:2]
        are_declared = all(i.isdecimal() and len(i) < 9 and int(i) < width for i in indices)
        if tokens[-1] != "}" or len(tokens) % 2 or not are_declared:
            raise InputError(f"line {line_number} is truncated, or has an undeclared attribute")
        return dict(zip(map(int, indices), tokens[2:-1:2], strict=True)), has_weight
    if len(tokens) == width:
        return tokens, has_weight
    if len(row := _COMMA_SEPARATED.findall(line)) == width:
        return [token.strip() for token in row], False
    raise InputError(f"line {line_number} has {len(tokens)} values, but {width} are declared")


def _decode_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return _ESCAPE_SEQUENCE.sub(
        lambda m: chr(int(m[1], 8)) if len(m[1]) == 3 else _ESCAPES.get(m[1], m[1]), token[1:-1]
    )


def _check_cell_count(rows: list[_Row], width: int) -> None:
    value_count, cell_count = sum(map(len, rows)), len(rows) * width
    if cell_count > max(
        value_count, limit := compute_cell_limit(value_count, _MAX_CELLS_PER_VALUE)
    ):
        raise InputError(
            f"the sparse rows expand to {cell_count:,} cells, and the limit for {value_count:,} "
            f"stored values is {limit:,}: save the file with fewer attributes"
        )


def _parse_columns(
    attributes: list[_Attribute], rows: list[_Row], lines: IntArray
) -> Iterator[ColumnData]:
    """Parse each column's stored tokens, and its default once for all the rows that omit it."""
    if not any(isinstance(row, dict) for row in rows):
        yield from map(_parse_column, attributes, zip(*rows, strict=True), repeat(lines))
        return
    stored: list[dict[int, str]] = [{} for _ in attributes]
    for row_index, row in enumerate(rows):
        for index, token in row.items() if isinstance(row, dict) else enumerate(row):
            stored[index][row_index] = token
    for attribute, tokens in zip(attributes, stored, strict=True):
        row_indices, positions = list(tokens), np.full(len(rows), len(tokens))
        positions[row_indices] = np.arange(len(tokens))
        default = attribute.arguments[0] if attribute.kind == "nominal" else "0"
        all_tokens = [*tokens.values(), *[default] * (len(tokens) < len(rows))]
        cells = _parse_column(attribute, all_tokens, lines[row_indices])
        if isinstance(cells, DictionaryColumn):
            yield DictionaryColumn(cells.codes[positions], cells.levels)
        else:
            yield cells.take(positions)


def _parse_column(attribute: _Attribute, tokens: Iterable[str], lines: IntArray) -> ColumnData:
    values = [None if token in _MISSING_TOKENS else _decode_token(token) for token in tokens]
    if attribute.kind == "date":
        return _parse_dates(attribute, values, lines)
    text = pa.array(values, pa.string())
    if attribute.kind in ("nominal", "string"):
        return to_dictionary_column(text)
    try:
        return downcast_to_integers(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return text  # Type inference reports the invalid token, unless it is a missing code.


def _parse_dates(attribute: _Attribute, values: list[str | None], lines: IntArray) -> ColumnData:
    java_pattern = _decode_token(attribute.arguments[0]) if attribute.arguments else ""
    pattern = _DATE_FIELD.sub(_to_strptime_directive, java_pattern) or "ISO8601"
    text = pd.Series(values, dtype=object)
    dates = pd.to_datetime(text, format=pattern, utc=True, errors="coerce").dt.tz_localize(None)
    dates = dates.dt.as_unit("us").mask(text == "0", pd.Timestamp(0))  # A sparse row's default.
    if (is_invalid := (dates.isna() & text.notna()).to_numpy()).any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"line {lines[row]}, column {attribute.name!r}: {values[row]!r} is not a date in the "
            f"declared format, {java_pattern or pattern}"
        )
    return dates.to_numpy()


def _to_strptime_directive(match: re.Match[str]) -> str:
    if match[1] is not None:
        return match[1].replace("%", "%%") or "'"
    if directive := _DIRECTIVE_BY_FIELD.get(match[0]) or _DIRECTIVE_BY_LETTER.get(match[0][0]):
        return f"%{directive}"
    raise InputError(f"the date format {match.string!r} has the unknown field {match[0]!r}")
