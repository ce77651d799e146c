"""The page as one table: a row for each of a line's values and for each rule, with intervals."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace
from rich.cells import cell_len

from softrules._utils.text import format_name
from softrules._utils.translation import mark_for_translation, translate_message
from softrules.export.latex_text import format_minus, format_table, wrap_cell
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer, Line, Rule, RuleStructure
from softrules.reporting import page, rule_formatting
from softrules.reporting.line_cells import build_line_cells

_Z_95 = 1.959964
_MAX_UNBROKEN_ROWS = 12  # a longer line may break across pages
# Fractions of the line width.
_ID_WIDTH, _CHARACTER_WIDTH, _COLUMN_PADDING, _MAX_COLUMN_WIDTH = 0.05, 0.0155, 0.03, 0.24

_Interval = tuple[float, float] | None


class _TableRow(NamedTuple):
    """The `points` toward the score at index `score`."""

    score: int
    points: float
    interval: _Interval = None


class _Block(NamedTuple):
    """The intercept, a line or a rule. Only a line has `labels`, one for each entry."""

    id: str
    title: str
    entries: list[_TableRow]
    labels: Sequence[str] = ()


def format_scorecard_table(model: Model, decision_notes: Sequence[str]) -> str:
    rules, language = model.rules, model.rules.language
    intercepts = [_TableRow(*pair) for pair in enumerate(rules.base)]
    bootstrap_intervals = _get_bootstrap_intervals(model)
    groups = [
        [_Block("", translate_message("Start", language), intercepts)],
        [_build_line_block(rules, line) for line in rules.lines],
        [_build_rule_block(rules, rule, bootstrap_intervals.get(rule.id)) for rule in rules.rules],
    ]
    columns = _format_columns(rules, [x for group in groups for b in group for x in b.entries])
    lengths = (max(map(cell_len, [title, *cells])) for title, cells in columns.items())
    widths = [min(_COLUMN_PADDING + _CHARACTER_WIDTH * n, _MAX_COLUMN_WIDTH) for n in lengths]
    text_width = 1 - _ID_WIDTH - sum(widths)
    rows = zip(*columns.values(), strict=True)
    sections = ([_format_block(block, rows, text_width) for block in g] for g in groups if g)
    body = "\n\\midrule\n".join(map("\n\\addlinespace[3pt]\n".join, sections))
    caption = page.format_heading(rules, language)[0]
    if rules.scale:
        caption += f" {page.format_scale_heading(rules, rules.scale, language)[0]}"
    notes = [*page.format_page_notes(rules, language), *decision_notes]
    if any(component.errors for component in rules):
        template = mark_for_translation(
            "Intervals are ± 1.96 standard errors, and take the lines and rules as given."
        )
        notes.append(translate_message(template, language))
    if bootstrap_intervals:
        template = mark_for_translation("The intervals of rules are from resampling the rows.")
        notes.append(translate_message(template, language))
    value_heading = translate_message("Value", language) if rules.lines else ""
    return format_table(
        re.sub(r'"([^"\\]*)"', r"“\1”", caption),
        [_ID_WIDTH, text_width / 2, text_width / 2, *widths],
        body,
        ["#", translate_message("Column or rule", language), value_heading, *columns],
        right_aligned=[0, *range(3 + (len(rules.base) > 1), 3 + len(columns))],
        note=" ".join(note if note.endswith((".", "。")) else f"{note}." for note in notes),
    )


def _compute_interval(points: float, error: float) -> _Interval:
    return (points - _Z_95 * error, points + _Z_95 * error) if error else None


def _build_line_block(rules: RuleBase, line: Line) -> _Block:
    entries, labels = [], []
    for score in range(len(rules.base)):
        cells = build_line_cells(rules, line, rules.language, score)
        for cell in cells:
            # Values that are printed as one cell get the widest of their intervals.
            errors = [line.errors[k] for k in cell.knot_indices if line.errors]
            errors += (
                [line.missing_errors] if line.missing_errors and cell.kind == "missing" else []
            )
            error = max((row[score] for row in errors), default=0.0)
            [points] = cell.points
            entries.append(_TableRow(score, points, _compute_interval(points, error)))
            labels.append(cell.label)
    title = format_name(rules.variables[line.variable].name)
    return _Block(rule_formatting.format_id(line), title, entries or [_TableRow(0, 0.0)], labels)


def _build_rule_block(rules: RuleBase, rule: Rule, bootstrap: list[_Interval] | None) -> _Block:
    intervals = bootstrap or list(map(_compute_interval, rule.points, rule.errors))
    entries = [_TableRow(k, *pair) for k, pair in enumerate(zip_longest(rule.points, intervals))]
    text = rule_formatting.format_rule(rules, rule, rules.language)
    return _Block(str(rule.id), text, [entry for entry in entries if entry.points] or entries[:1])


def _get_bootstrap_intervals(model: Model) -> dict[int, list[_Interval]]:
    """Return, by id, the bootstrap intervals of the rules that have no standard errors."""
    ids = {rule.id for rule in model.rules.rules if not rule.errors}
    records = model.audit.stability.rules if model.audit.stability else ()
    return {r.rule: [(p.low, p.high) for p in r.points] for r in records if r.rule in ids}


def _format_columns(rules: RuleBase, entries: list[_TableRow]) -> dict[str, list[str]]:
    """Return, by heading, the cells of the class and numeric columns that `entries` need."""
    language, columns = rules.language, {}
    if len(rules.base) > 1:
        labels = [format_name(rules.classes[entry.score]) for entry in entries]
        columns[translate_message("Class", language)] = labels
    points = [entry.points for entry in entries]
    columns[translate_message("Points", language)] = _format_points(rules, points)
    if any(entry.interval for entry in entries):
        digits = rule_formatting.count_point_decimals(rules)
        cells = columns[translate_message("95% interval", language)] = []
        for entry in entries:
            bounds = [format_minus(f"{x:+z,.{digits}f}") for x in entry.interval or ()]
            cells.append(translate_message("{} to {}", language, *bounds) if bounds else "")
    if rules.scale:
        # With a rule for each entry, the entries are scaled and rounded exactly as on the page.
        layer = Layer(tuple(Rule(0, (), (x,), 0.0) for x in points[1:]))
        scaled = page.to_credit_points(replace(rules, layers=(layer,)), rules.scale)
        points = [*scaled.base, *(rule.points[0] for rule in scaled.rules)]
        columns[translate_message("Score", language)] = _format_points(scaled, points)
    return columns


def _format_points(rules: RuleStructure, points: list[float]) -> list[str]:
    return list(map(format_minus, map(rule_formatting.build_points_formatter(rules), points)))


def _format_block(block: _Block, number_rows: Iterator[Sequence[str]], text_width: float) -> str:
    """Return the rows of `block`, consuming one of `number_rows` for each of its entries."""
    merged_column = rf">{{\raggedright}}p{{\dimexpr {text_width:.4f}\linewidth - 2.2\tabcolsep}}"
    rows = []
    for index, label in enumerate(block.labels or [""] * len(block.entries)):
        texts = ["", ""] if index else [block.id, block.title]
        columns = map(wrap_cell, [*texts, label, *next(number_rows)])
        for id_, title, value, *numbers in zip_longest(*columns, fillvalue=""):
            merged = rf"\multicolumn{{2}}{{{merged_column}}}{{{title}}}"
            text = f"{title} & {value}" if block.labels else merged
            rows.append(" & ".join([id_, text, *numbers]))
    row_end = r" \\*" if len(rows) == len(block.entries) <= _MAX_UNBROKEN_ROWS else r" \\"
    return f"{row_end}\n".join(rows) + r" \\"
