"""The steps that parse a table's cells as the library does."""

from collections.abc import Mapping

from softrules._utils.text import quote_text
from softrules.export import input_tables
from softrules.export.input_tables import MISSING_TEXTS, OTHER, Category, CategoryTables
from softrules.export.names import to_identifier
from softrules.export.sql.query import BREAK, Query, build_case
from softrules.model.lowering import Input
from softrules.schema.columns import DURATION_UNIT, Column

_MISSING_TICKS = -(2.0**63)  # what pandas writes to a database for a missing duration
# In order. A step without columns is omitted.
_STEP_COMMENTS = {
    "cells": "The columns in use, and the texts that stand for a missing value.",
    "texts": "Categories and dates as text without padding.",
    "parsed": "Numbers as numbers, categories as the model spells them, missing values as NULL.",
    "times": "The time of day and the time zone of each date.",
    "dates": "Each date as days since 1970, or as its category.",
    "masked": "The values that were declared missing become NULL.",
    "units": "Percentages and durations must be in the unit of training.",
    "clamped": "Numbers are clipped to the range of training.",
}


class InputParser:
    """Builds the input steps. `x` is always the query's name for an input."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.dialect = query.dialect
        self.steps: dict[str, dict[str, str]] = {name: {} for name in _STEP_COMMENTS}

    def add_inputs(self, inputs: Mapping[int, Input], copied: Mapping[str, str]) -> dict[int, str]:
        """Add a column for each of `inputs` and each alias in `copied`. Return the inputs' names.

        An input is a number, days since 1970, a category's text or NULL.
        """
        dialect, steps = self.dialect, self.steps
        names = {j: f"x{j + 1}_{to_identifier(inputs[j].column.name)}" for j in inputs}
        columns = {x: inputs[j].column for j, x in names.items()}
        for x, (column, codes, bounds) in zip(columns, inputs.values(), strict=True):
            if column.kind == "category":
                tables = input_tables.build_category_tables(column, codes, dialect.boolean_texts)
                self._parse_category(tables, x)
                continue
            (self._parse_date if column.kind == "date" else self._parse_number)(column, x)
            missing = input_tables.get_missing_numbers(column, is_typed=bool(dialect.is_single))
            if missing := (_MISSING_TICKS,) if column.unit == DURATION_UNIT else missing:
                numbers = ", ".join(map(dialect.format_number, missing))
                steps["masked"][x] = build_case([(f"{x} NOT IN ({numbers})", x)])
            if bounds:
                clipped = dialect.build_clip(x, *bounds)
                steps["clamped"][x] = build_case([(f"{x} IS NOT NULL", clipped)])
        # Names are qualified, because SQLite reads an unknown bare name as text.
        sources = {**copied, **{x: column.name for x, column in columns.items()}}
        steps["cells"] = {x: f"t.{dialect.quote_name(name)}" for x, name in sources.items()}
        steps["cells"] |= {"padding": dialect.padding} if dialect.padding else {}
        steps["cells"]["missing_texts"] = dialect.format_text(f"|{'|'.join(MISSING_TEXTS)}|")
        checks = {"%": self._check_percentages, DURATION_UNIT: self._convert_to_days}
        for name, comment in _STEP_COMMENTS.items():
            for x, column in columns.items():
                if name == "units" and column.unit in checks:
                    maximum = f"(SELECT MAX(ABS({x})) FROM {self.query.source})"
                    steps[name][x] = checks[column.unit](column, x, maximum)
            self.query.add_step(name, comment, steps[name], name not in dialect.unfenced_steps)
        return names

    def _find_missing_text(self, text: str) -> str:
        """Return the position of `text` in `missing_texts`, or 0. Two entries in a row give 0."""
        delimited = self.dialect.join_texts("'|'", f"REPLACE({text}, '|', '||')", "'|'")
        return self.dialect.position.format("missing_texts", delimited)

    def _build_error(self, column: Column, problem: str, x: str) -> str:
        """Return an error that depends on `x`, so that query planning does not raise it."""
        text = x if column.kind == "date" else self.dialect.text_cast.format(x)
        return self.dialect.build_error(f"column {quote_text(column.name)} {problem}", text)

    def _parse_number(self, column: Column, x: str) -> None:
        """Parse a number. Only a cell that is not stored as one is converted to text."""
        dialect = self.dialect
        text, digits = dialect.to_text(x), dialect.to_numeric_text(x)
        branches = dialect.parse_typed_numbers(x)
        if column.unit == DURATION_UNIT:
            day = dialect.format_number(86400)
            branches = [(test, f"{value} / {day}") for test, value in dialect.parse_intervals(x)]
        elif column.unit:
            digits = dialect.remove_unit(x, column.unit)
        if dialect.is_single and (codes := input_tables.get_rounded_codes(column)):
            numbers = ", ".join(map(dialect.format_number, codes))
            is_code = [(dialect.is_single.format(x), f"{build_case(branches)} IN ({numbers})")]
            branches.insert(0, (build_case(is_code), "NULL"))
        if column.unit == "%":
            self.steps["parsed"][f"is_bare_{x}"] = dialect.position.format(text, "'%'") + " = 0"
        if column.missing_codes:
            branches.append((f"{text} IN {dialect.format_texts(column.missing_codes)}", "NULL"))
        if column.decimal == ",":
            error = self._build_error(column, "could have decimals or thousands", x)
            branches.append((f"{digits} LIKE '%_.___'", error))
        branches.append((dialect.is_number(digits), dialect.double_cast.format(digits)))
        error = self._build_error(column, "is not a plain number", x)
        branches.append((f"{self._find_missing_text(text)} = 0", error))
        self.steps["parsed"][x] = build_case(branches)

    def _parse_date(self, column: Column, x: str) -> None:
        self.steps["texts"][x] = self.dialect.to_date_text(x)
        branches = []
        if column.missing_codes:
            branches.append((f"{x} IN {self.dialect.format_texts(column.missing_codes)}", "NULL"))
        if input_tables.is_monthly(column):
            branches.append((f"{x} LIKE '____-__'", self.dialect.join_texts(x, "'-01'")))
        branches.append((f"{x} LIKE '____-%' OR {self._find_missing_text(x)} = 0", x))
        self.steps["parsed"][x] = build_case(branches)
        error = self._build_error(column, "is not an ISO date", x)
        fallback = build_case([(f"{x} IS NOT NULL", error)])
        self.steps["dates"][x] = f"COALESCE({self._parse_seconds(x)} / 86400,{BREAK}{fallback})"

    def _parse_category(self, tables: CategoryTables, x: str) -> None:
        """Map each spelling of a listed category to that category. Other text is unchanged."""
        dialect, was_text, value = self.dialect, f"was_text_{x}", x

        def format_category(category: Category) -> str:
            return "NULL" if category is None else dialect.format_text(category) if category else x

        def match_numbers(table: Mapping[float, Category], subject: str) -> str:
            pairs = ((dialect.format_number(key), format_category(to)) for key, to in table.items())
            return build_case((pair for pair in pairs if pair[1] != x), x, subject)

        to_text = dialect.to_category_text if tables.numbers or tables.typed else dialect.to_text
        self.steps["texts"][x] = dialect.to_date_text(x) if tables.dates else to_text(x)
        if tables.dates:
            is_listed = f"{x} IN {dialect.format_texts(tables.listed or [OTHER])}"
            by_date = match_numbers(tables.dates, self._parse_seconds(x))
            self.steps["dates"][x] = build_case([(is_listed, x)], by_date)
        number = dialect.double_cast.format(x)
        from_number = match_numbers({key: to for key, (to, _) in tables.numbers.items()}, number)
        from_text = match_numbers({key: to for key, (_, to) in tables.numbers.items()}, number)
        if from_number != from_text or tables.typed:
            self.steps["texts"][was_text] = dialect.is_text.format(x)
        if tables.numbers:
            is_plain = f"{dialect.is_number(x)} AND SUBSTR({x}, 1, 2) NOT BETWEEN '00' AND '09'"
            value = build_case([(is_plain, build_case([(was_text, from_text)], from_number))], x)
        # The categories themselves form one group, so that a typical cell takes one lookup.
        groups: dict[str, list[str]] = {}
        for text, to in tables.exact.items():
            groups.setdefault(x if to == text else format_category(to), []).append(text)
        branches = [(f"{x} IN {dialect.format_texts(group)}", to) for to, group in groups.items()]
        for text, to in tables.typed.items():
            is_match = f"{x} = {dialect.format_text(text)} AND NOT {was_text}"
            branches.append((is_match, format_category(to)))
        is_missing = f"{self._find_missing_text(x)} > 0"
        if tokens := [token for token in tables.category_tokens if token not in tables.exact]:
            is_missing += f" AND {x} NOT IN {dialect.format_texts(tokens)}"
        pairs = [(dialect.format_text(t), format_category(c)) for t, c in tables.lowercase.items()]
        by_lowercase = build_case(pairs, value, dialect.lowercase.format(x))
        self.steps["parsed"][x] = build_case([*branches, (is_missing, "NULL")], by_lowercase)

    def _check_percentages(self, column: Column, x: str, maximum: str) -> str:
        """Return `x`, or fail if the column holds fractions, such as 0.12 for training's 12%."""
        threshold = self.dialect.format_number(column.fraction_threshold)
        is_fraction = f"is_bare_{x} AND {maximum} <= {threshold} AND {x} <> ROUND({x})"
        error = self._build_error(column, "may hold fractions, but training had percentages", x)
        return build_case([(is_fraction, error)], x)

    def _convert_to_days(self, column: Column, x: str, maximum: str) -> str:
        """Return days, from days or, if the column's `maximum` agrees, from training's ticks."""
        format_number = self.dialect.format_number
        max_days = input_tables.get_max_duration(column)
        branches = [(f"{maximum} <= {format_number(max_days)}", x)]
        if ticks := input_tables.TICKS_PER_DAY.get(column.tick):
            # Other ticks differ by a factor of 1,000 or more, and so fall outside this range.
            low, high = (format_number(max_days * ticks / divisor) for divisor in (3000, 10))
            days = f"{x} / {format_number(ticks)}"
            branches.append((f"{maximum} BETWEEN {low} AND {high}", days))
        problem = "counts ticks of an unknown length: convert it to days or to an interval"
        return build_case([*branches, (f"{x} IS NOT NULL", self._build_error(column, problem, x))])

    def _parse_seconds(self, x: str) -> str:
        """Return UTC seconds since 1970, or NULL. Every database misparses some ISO text."""
        dialect, clock, zone = self.dialect, f"clock_{x}", f"zone_{x}"
        time = f"SUBSTR({x}, 12)"
        suffix = dialect.strip_clock.format(time)
        self.steps["times"][clock] = f"TRIM(SUBSTR({time}, 1, LENGTH({time}) - LENGTH({suffix})))"
        self.steps["times"][zone] = f"REPLACE({suffix}, ':', '')"

        def sum_fields(text: str, *slices: str) -> str:
            fields = (dialect.join_texts("'0'", f"SUBSTR({text}, {bounds})") for bounds in slices)
            return "({} * 3600 + {} * 60 + {})".format(*map(dialect.double_cast.format, fields))

        days = dialect.epoch_days.format(f"SUBSTR({x}, 1, 10)")
        time = sum_fields(clock, "1, 2", "4, 2", "7, 9")
        time = build_case([("''", 0), ("'00:00:00'", 0)], time, clock)
        offset = sum_fields(zone, "2, 2", "4, 2", "6, 2")
        to_utc = build_case([("'-'", offset), ("'+'", f"-{offset}")], "0", f"SUBSTR({zone}, 1, 1)")
        seconds = f"{days} * {dialect.format_number(86400)}{BREAK}+ {time}{BREAK}+ {to_utc}"
        is_iso = dialect.is_iso_date(x, clock, zone)
        return build_case([*dialect.parse_native_dates(x), (is_iso, seconds)])
