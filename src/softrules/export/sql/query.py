"""One SELECT, built as a chain of named steps."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from softrules._utils.errors import InputError
from softrules.export.names import Namespace
from softrules.export.sql.base_dialect import Dialect

# Databases limit the depth of an expression, so a long one is split into groups.
_MAX_SUM_TERMS = 50
_MAX_PRODUCT_FACTORS = 12
_MAX_CASE_WIDTH = 90  # a longer CASE has a line for each WHEN
# A line break until the query is rendered. A real one may be part of a name, and is not indented.
BREAK = "\0"
_SEPARATORS_TO_SPACES = re.sub(rb"\W", b" ", bytes(range(256)))  # a table for `bytes.translate`
Columns = dict[str, str]  # each column's SQL, by name


class _Step(NamedTuple):
    name: str
    source: str
    comments: list[str]
    columns: Columns
    references: set[str]  # the identifiers in the values of `columns`
    is_fenced: bool


class Query:
    """Each step adds or replaces columns, and passes on those that a later step refers to."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        path = _split_table_name(table)
        self.dialect = dialect
        self.source = ".".join(map(dialect.quote_name, path)) + " AS t"
        self.columns: dict[str, int] = {}  # the index of the first step that defines each
        self.notes: dict[str, str] = {}  # the comment line above a column
        self._step_names = Namespace(path, dialect.normalize_name)
        self._steps: list[_Step] = []

    def add_step(
        self, name: str, comment: str, columns: Columns, fence: bool = True, merge: bool = False
    ) -> None:
        """Add any `columns`. With `merge`, they join the last step unless they refer to it."""
        if not columns:
            return
        references = _find_identifiers(columns.values())
        if not merge or not references.isdisjoint(self._steps[-1].columns):
            source = f"{self.source} {self.dialect.fence if fence else ''}".strip()
            self.source = self._step_names.register_name(name)
            self._steps.append(_Step(self.source, source, [], {}, set(), fence))
        self._steps[-1].comments.append(comment)
        self._steps[-1].columns.update(columns)
        self._steps[-1].references.update(references)
        self.columns |= {x: len(self._steps) - 1 for x in columns if x not in self.columns}

    def render_select(self, columns: Sequence[tuple[str, str]]) -> str:
        """Return the complete query, whose result has the (name, value) pairs `columns`."""
        dialect = self.dialect
        if len(self._steps) > dialect.max_steps:
            problem = f"this query needs {len(self._steps)} steps, too many for {dialect.name}"
            raise InputError(f"{problem}: request fewer reasons, or use fewer layers")
        live = _find_identifiers(value for _, value in columns)
        steps = []
        for index, step in reversed(list(enumerate(self._steps))):
            live.difference_update(step.columns)
            carried = [
                x for x in filter(live.__contains__, self.columns) if self.columns[x] < index
            ]
            live |= step.references
            self._check_column_count(len(carried) + len(step.columns), step.is_fenced)
            lines = [", ".join(carried)] if carried else []
            lines += [f"{self.notes.get(key, '')}{x} AS {key}" for key, x in step.columns.items()]
            select = f",{BREAK}".join(lines).replace(BREAK, "\n    ")
            heading = f"-- {' '.join(step.comments)}\n{step.name} AS"
            steps.append(f"{heading} (\n  SELECT\n    {select}\n  FROM {step.source}\n)")
        self._check_column_count(len(columns))
        names = Namespace((), dialect.normalize_name, dialect.max_name_bytes)
        lines = [f"{x} AS {dialect.quote_name(names.register_name(name))}" for name, x in columns]
        select = f",{BREAK}".join(lines).replace(BREAK, "\n  ")
        return "WITH\n" + ",\n".join(steps[::-1]) + f"\nSELECT\n  {select}\nFROM {self.source}\n"

    def build_dot(self, weights: Iterable[float], values: Iterable[str], *start: str) -> str:
        """Return `start` + Σ `weights` × `values`, without the terms of weight 0."""
        format_number, pairs = self.dialect.format_number, zip(weights, values, strict=True)
        terms = [x if w == 1 else f"{format_number(w)} * {x}" for w, x in pairs if w]
        return self.build_sum([*start, *terms])

    def build_sum(self, terms: Sequence[str]) -> str:
        while len(terms) > _MAX_SUM_TERMS:
            terms = [f"({join_terms(*group)})" for group in _split_groups(terms, _MAX_SUM_TERMS)]
        return join_terms(*terms) or self.dialect.format_number(0)

    def build_product(self, factors: Sequence[str]) -> str:
        """Return a double. If there are several `factors`, each must be between 0 and 1."""
        if len(factors) > _MAX_PRODUCT_FACTORS:
            groups = _split_groups(factors, _MAX_PRODUCT_FACTORS)
            return self.build_product(list(map(self.build_product, groups)))
        operands = map(self.dialect.flush.format, factors) if len(factors) > 1 else factors
        product = f"{BREAK}* ".join(operands) or self.dialect.format_number(1)
        return self.dialect.float_result.format(product)

    def build_argmax(self, candidates: Iterable[tuple[object, str]]) -> str:
        """Return the first key with the maximum value among the (key, value) `candidates`."""
        keys, values = zip(*candidates, strict=True)
        if len(values) == 1:
            return str(keys[0])
        return build_case(zip(values, keys, strict=True), subject=self.dialect.build_max(values))

    def _check_column_count(self, count: int, is_fenced: bool = False) -> None:
        dialect = self.dialect
        if count > dialect.max_columns or (is_fenced and count > dialect.max_stored_columns):
            problem = f"this model needs {count} columns at once, too many for {dialect.name}"
            raise InputError(f"{problem}: export to DuckDB or Python, or use fewer rules")


def join_terms(*terms: str) -> str:
    """Return the sum of `terms`. A term that starts with a minus sign is subtracted."""
    signed = [f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[1:]]
    return " ".join([*terms[:1], *signed])


def build_case(branches: Iterable[tuple[Any, Any]], default: str = "", subject: str = "") -> str:
    """Return a CASE. Each of `branches` starts with a value of `subject`, or with a condition."""
    pairs = list(branches)
    while pairs and pairs[-1][1] == default:
        pairs.pop()
    if not pairs:
        return default or "NULL"
    lines = [f"CASE {subject}".strip(), *[f"WHEN {key} THEN {value}" for key, value in pairs]]
    lines += [f"ELSE {default}"] if default else []
    if len(single_line := " ".join([*lines, "END"])) <= _MAX_CASE_WIDTH:
        return single_line
    return BREAK.join(lines).replace(BREAK, f"{BREAK}  ") + f"{BREAK}END"


def _find_identifiers(values: Iterable[str]) -> set[str]:
    return set(" ".join(values).encode().translate(_SEPARATORS_TO_SPACES).decode().split())


def _split_groups(items: Sequence[str], size: int) -> list[Sequence[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _split_table_name(table: str) -> list[str]:
    """Return the names in sales.customers or "a.b".c. Any other text is one literal name."""
    part = r'[^."]+|"(?:[^"]|"")+"'
    if not re.fullmatch(rf"(?:{part})(?:\.(?:{part}))*", table):
        return [table]
    return [p[1:-1].replace('""', '"') if p[0] == '"' else p for p in re.findall(part, table)]
