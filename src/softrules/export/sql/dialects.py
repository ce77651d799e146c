"""The SQL fragments that differ between SQLite, DuckDB, PostgreSQL, MySQL and Spark."""

import re
from collections.abc import Sequence

from softrules._utils.errors import InputError
from softrules._utils.text import quote_text
from softrules.export.input_tables import RE2_WHITESPACE, WHITESPACE
from softrules.export.names import TERMINAL_CONTROL
from softrules.export.sql.base_dialect import CLOCK_CHARACTERS, Branches, Dialect, add_quotes


class SQLite(Dialect):
    """A column may hold any type, a failed cast is silent, and there are no regular expressions."""

    max_columns = 2000
    has_float_literals = True
    boolean_texts = ("0", "1")
    padding = f"CHAR{tuple(map(ord, WHITESPACE))}"
    # Only the dates that SQLite cannot parse itself need the step "times".
    unfenced_steps = ("cells", "times")
    character = "CHAR({})"
    fence = "LIMIT -1 OFFSET 0"
    clip = "MIN(MAX({}, {}), {})"
    lowercase = "LOWER({})"
    strip_clock = f"LTRIM({{}}, '{CLOCK_CHARACTERS}')"
    # Date arithmetic turns February 30 into a day of March.
    epoch_days = "CASE WHEN DATE({0}, '+0 days') = {0} THEN JULIANDAY({0}) - 2440587.5 END"
    is_text = "TYPEOF({}) = 'text'"

    def build_max(self, values: Sequence[str]) -> str:
        if len(values) > 100:  # A function's argument count is limited.
            values = [self.build_max(values[i : i + 100]) for i in range(0, len(values), 100)]
        return f"MAX({', '.join(values)})" if len(values) > 1 else values[0]

    def is_number(self, text: str) -> str:
        # The comparison converts the right side to a number only if all of it is numeric.
        return f"CAST({text} AS REAL) = {text}"

    def is_iso_date(self, text: str, clock: str, zone: str) -> str:
        has_time = f"SUBSTR({text}, 11, 1) IN ('T', ' ') AND {clock} < '24' AND TIME({clock}) > ''"
        has_time += f" AND SUBSTR({clock}, 3, 1) = ':'"
        offsets = (f"{zone} GLOB '[-+][0-9][0-9]{minutes}'" for minutes in ("", "[0-5][0-9]"))
        has_zone = f"{zone} IN ('', 'Z', 'UTC', 'GMT') OR {' OR '.join(offsets)}"
        return f"(LENGTH({text}) = 10 OR {has_time} AND ({has_zone}))"

    def parse_native_dates(self, text: str) -> Branches:
        conditions = (f"{text} = {name}({text}, '+0 days')" for name in ("DATETIME", "DATE"))
        return [(" OR ".join(conditions), f"CAST(STRFTIME('%s', {text}) AS REAL)")]

    def build_error(self, message: str, text: str) -> str:
        # A query cannot raise an error, but the error for an invalid JSON path quotes the path.
        return f"JSON_EXTRACT('{{}}', {self.quote_string(f'{message}: ')} || {text})"

    def to_text(self, cell: str) -> str:
        # The test is faster than trimming so many characters.
        return f"IIF({cell} GLOB '[!-~]*[!-~]', {cell} || '', TRIM({cell}, padding))"

    def to_category_text(self, cell: str) -> str:
        # A cast to text keeps only 15 digits.
        return f"IIF(TYPEOF({cell}) = 'real', QUOTE({cell}), {self.to_text(cell)})"

    def parse_typed_numbers(self, cell: str) -> Branches:
        return [(f"TYPEOF({cell}) IN ('integer', 'real')", f"CAST({cell} AS REAL)")]


class DuckDB(Dialect):
    is_single = "TYPEOF({}) = 'FLOAT'"
    is_text = "TYPEOF({}) ~ '(VARCHAR|ENUM).*'"

    def parse_intervals(self, cell: str) -> Branches:
        return [(f"TYPEOF({cell}) = 'INTERVAL'", f"EPOCH({cell}::TEXT::INTERVAL)")]

    def to_numeric_text(self, cell: str) -> str:
        return f"REGEXP_REPLACE({cell}::TEXT, '^{RE2_WHITESPACE}+|{RE2_WHITESPACE}+$', '', 'g')"

    def to_text(self, cell: str) -> str:
        return f'({self.to_numeric_text(cell)} COLLATE "C")'

    def parse_typed_numbers(self, cell: str) -> Branches:
        is_number = f"TYPEOF({cell}) ~ '.*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN'"
        return [(is_number, f"NULLIF(TRY_CAST({cell} AS DOUBLE), 'NaN'::DOUBLE)")]


def _build_postgres_padding() -> str:
    """Return a subquery for the `WHITESPACE` that the database's encoding has."""
    non_ascii = {"UTF8": WHITESPACE, "LATIN|ISO": "\x85\xa0", "WIN|KOI": "\xa0", "EUC": "\u3000"}
    lines = ["(SELECT CONVERT_FROM(DECODE(CASE"]
    for encodings, extra in (non_ascii | {"": ""}).items():
        spaces = "".join(c for c in WHITESPACE if c.isascii() or c in extra).encode().hex()
        lines.append(f"  WHEN GETDATABASEENCODING() ~ '^({encodings})' THEN '{spaces}'")
    return "\n    ".join([*lines, "END, 'hex'), 'UTF8'))"])


def _escape_controls(text: str, prefix: str) -> str:
    """Double each backslash, and write each `TERMINAL_CONTROL` as `prefix` and its code point."""
    return TERMINAL_CONTROL.sub(lambda c: f"{prefix}{ord(c[0]):04x}", text.replace("\\", "\\\\"))


class PostgreSQL(Dialect):
    """One character outside the server's encoding fails a query, so texts are escaped UTF-8."""

    max_columns = 1600
    max_name_bytes = 63
    has_float_literals = True  # NUMERIC is exact, and `float_result` converts it
    padding = _build_postgres_padding()
    unfenced_steps = ()
    fence = "OFFSET 0"
    double_cast = float_result = "CAST({} AS DOUBLE PRECISION)"
    flush = "({} + 1 - 1)"  # 0, or at least 1e-16 in magnitude
    lowercase = "LOWER({})"
    position = "STRPOS({}, {})"
    has_type = "PG_TYPEOF({0}) = ANY('{{{1}}}'::REGTYPE[])"
    is_text = "JSON_TYPEOF(TO_JSON({0})) = 'string' AND NOT " + has_type.replace("{1}", "time")
    is_single = has_type.replace("{1}", "float4")

    def quote_name(self, name: str) -> str:
        if not TERMINAL_CONTROL.search(quoted := super().quote_name(name)):
            return quoted
        return "U&" + _escape_controls(quoted, "\\")

    def normalize_name(self, name: str) -> object:
        return name.encode()[: self.max_name_bytes]

    def format_comment(self, comment: str) -> str:
        return super().format_comment(comment).encode("ascii", "backslashreplace").decode()

    def quote_string(self, value: str) -> str:
        # In a plain string, a server setting decides what a backslash means.
        text = _escape_controls(add_quotes(value, "'"), "\\u")
        return f"E{text}" if "\\" in text else text

    def format_text(self, value: str) -> str:
        data = value.replace("\\", "\\\\").encode()
        return self.quote_string("".join(chr(b) if b < 128 else f"\\{b:o}" for b in data))

    def remove_unit(self, cell: str, unit: str) -> str:
        # The server's encoding may lack `unit`, so it is removed from the escaped UTF-8.
        escaped = f"REPLACE({self.to_text(cell)}, {self.format_text(unit)}, '')"
        return self.to_numeric_text(f"CONVERT_FROM(DECODE({escaped}, 'escape'), 'UTF8')")

    def parse_intervals(self, cell: str) -> Branches:
        seconds = f"EXTRACT(EPOCH FROM {cell}::TEXT::INTERVAL)::FLOAT8"
        return [(self.has_type.format(cell, "interval"), seconds)]

    def to_date_text(self, cell: str) -> str:
        return self.to_text(f"(TO_JSON({cell}) #>> '{{}}')")

    def to_numeric_text(self, cell: str) -> str:
        return f'TRIM({cell}::TEXT COLLATE "C", padding)'

    def to_text(self, cell: str) -> str:
        return f"(ENCODE(CONVERT_TO({self.to_numeric_text(cell)}, 'UTF8'), 'escape') COLLATE \"C\")"

    def parse_typed_numbers(self, cell: str) -> Branches:
        # Even an unreachable cast must exist for the column's type, and every type casts to text.
        values = {
            "int2,int4,int8,float8,numeric": f"NULLIF({cell}::TEXT::FLOAT8, 'NaN')",
            "float4": f"NULLIF({cell}::TEXT::FLOAT4, 'NaN')",
            "bool": f"{cell}::TEXT::BOOL::INT",
        }
        return [(self.has_type.format(cell, types), value) for types, value in values.items()]


class MySQL(Dialect):
    """MariaDB too. A failed cast is silent, and settings decide what a backslash means."""

    max_columns = 4096
    max_stored_columns = 990  # A large step is stored in InnoDB, with at most 8,126 bytes in a row.
    max_steps = 60
    max_name_bytes = 64
    name_quote = "`"
    folds_unicode_names = True
    boolean_texts = ("0", "1")
    padding = f"_utf8mb4 X'{f'^[{WHITESPACE}]+|[{WHITESPACE}]+$'.encode().hex()}'"
    fence = "LIMIT 18446744073709551615"
    lowercase = "LOWER({})"
    position = "INSTR({} COLLATE utf8mb4_bin, {})"  # MySQL uses the first argument's collation.
    full_match = "{} REGEXP '^{}$'"
    strip_clock = f"REGEXP_REPLACE({{}}, '^[{CLOCK_CHARACTERS}]+', '')"
    epoch_days = "DATEDIFF({}, '1970-01-01')"
    text_cast = "CAST({} AS CHAR)"
    # Numbers and times have coercibility 5. Unlike text, a BIT can have one hexadecimal digit.
    is_text = "(COERCIBILITY({0}) < 5 AND LENGTH(HEX({0})) <> 1)"

    def quote_string(self, value: str) -> str:
        if value.isascii() and value.isprintable() and "\\" not in value:
            return super().quote_string(value)
        return f"_utf8mb4 X'{value.encode().hex()}'"

    def join_texts(self, *texts: str) -> str:
        return f"CONCAT({', '.join(texts)})"

    def parse_intervals(self, cell: str) -> Branches:
        text = self.text_cast.format(cell)
        is_time = self.full_match.format(text, "-?[0-9]+:[0-9:.]+")
        seconds = f"TIME_TO_SEC(SUBSTRING_INDEX({text}, '.', 1))"
        fraction = f"IF({text} LIKE '-%', -1e-6, 1e-6) * MICROSECOND({text})"
        return [(f"NOT {self.is_text.format(cell)} AND {is_time}", f"({seconds} + {fraction})")]

    def build_error(self, message: str, text: str) -> str:
        # A query cannot raise an error, but the error for an overflow quotes its expression.
        return f"EXP(LENGTH({self.quote_string(message)}) + 1000 + LENGTH({text}))"

    def to_text(self, cell: str) -> str:
        return f"REGEXP_REPLACE(CONVERT({cell} USING utf8mb4) COLLATE utf8mb4_bin, padding, '')"

    def to_category_text(self, cell: str) -> str:
        # As text, a FLOAT has only 6 digits and a BIT is a raw byte.
        [(is_number, number)] = self.parse_typed_numbers(cell)
        is_inexact = f"COERCIBILITY({cell}) < 5 OR {number} <> CONCAT({cell}) + 0"
        return f"IF({is_number} AND ({is_inexact}), {self.to_text(number)}, {self.to_text(cell)})"

    def parse_typed_numbers(self, cell: str) -> Branches:
        is_not_time = f"{cell} NOT LIKE '%:%' AND {cell} NOT LIKE '____-__-__'"
        is_number = f"NOT {self.is_text.format(cell)} AND {is_not_time}"
        return [(is_number, self.double_cast.format(cell))]


class Spark(Dialect):
    """Spark replaces ${name} anywhere in a query, and settings decide how strings are escaped."""

    name_quote = "`"
    folds_unicode_names = True
    padding = f"CAST(X'{WHITESPACE.encode().hex()}' AS STRING)"
    full_match = "{} RLIKE '^{}$'"
    epoch_days = "UNIX_DATE(TRY_CAST({} AS DATE))"
    text_cast = "CAST(CAST(CAST({} AS STRING) AS BINARY) AS STRING)"  # with no collation
    is_text = "TYPEOF({}) LIKE 'string%'"
    is_single = "TYPEOF({}) = 'float'"

    def quote_name(self, name: str) -> str:
        if "${" in name:
            raise InputError(f"Spark would take part of the name {quote_text(name)} for a variable")
        return super().quote_name(name)

    def format_comment(self, comment: str) -> str:
        # A trailing backslash would continue the comment on the next line.
        return re.sub(r"\$(?=\{)|\\$", r"\g<0> ", super().format_comment(comment))

    def quote_string(self, value: str) -> str:
        if value.isprintable() and not re.search(r"['\\]|\$\{", value):
            return super().quote_string(value)
        return f"CAST(X'{value.encode().hex()}' AS STRING)"

    def parse_intervals(self, cell: str) -> Branches:
        interval = f"CAST({self.text_cast.format(cell)} AS INTERVAL DAY TO SECOND)"
        seconds = self.double_cast.format(f"CAST({interval} AS DECIMAL(20, 6))")
        return [(f"TYPEOF({cell}) LIKE 'interval%'", seconds)]

    def to_date_text(self, cell: str) -> str:
        # A TIMESTAMP prints in the session's time zone, without the offset.
        offset = f"DATE_FORMAT(CAST({cell} AS TIMESTAMP), 'xxxxx')"
        return f"({self.to_text(cell)} || IF(TYPEOF({cell}) = 'timestamp', {offset}, ''))"

    def build_error(self, message: str, text: str) -> str:
        return f"RAISE_ERROR({self.quote_string(f'{message}: ')} || {text})"

    def to_text(self, cell: str) -> str:
        return f"BTRIM({self.text_cast.format(cell)}, padding)"

    def parse_typed_numbers(self, cell: str) -> Branches:
        is_number = f"TYPEOF({cell}) NOT RLIKE '^(string|timestamp|date)'"
        return [(is_number, f"NANVL({self.double_cast.format(cell)}, NULL)")]


DIALECTS: dict[str, type[Dialect]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL}
DIALECTS |= {"mysql": MySQL, "mariadb": MySQL, "spark": Spark}
