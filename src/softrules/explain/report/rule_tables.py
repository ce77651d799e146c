"""The content of the report's tables of lines and rules."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from softrules._utils.text import escape_unprintable, format_name, format_percent
from softrules._utils.translation import Language, translate_message
from softrules.data.dataset import Batch
from softrules.explain.formatting import INTERVAL_Z, format_output
from softrules.explain.importance import compute_rule_statistics
from softrules.model import Model
from softrules.model.structure import Line, Rule, RuleStructure
from softrules.reporting import rule_formatting
from softrules.reporting.line_cells import (
    build_line_cells,
    count_cell_rows,
    format_cell_labels,
    list_affected_scores,
)
from softrules.reporting.page import to_credit_points


class LabeledValue(NamedTuple):
    """A label and a value that wrap together. `css_class` is "up" toward the event, or "down".

    `remark` is shown under them.
    """

    label: str
    value: str
    css_class: str = ""
    remark: str = ""


Statistics = dict[str, list[LabeledValue]]  # by column heading


class RuleTableRow(NamedTuple):
    """A line or rule. `conditions` pairs each feature name with the remainder of its condition.

    `point_groups` has a labeled group per class for a line of many classes, and otherwise one.
    Such a line is a matrix, whose columns `headings` name. `label` is the `id` as printed.
    """

    id: int
    label: str
    conditions: list[tuple[str, str]]
    point_groups: list[tuple[str, list[LabeledValue]]]
    headings: Sequence[LabeledValue] = ()


class RuleTables(NamedTuple):
    """`intercepts` is empty for one score, whose intercept is in the heading."""

    intercepts: list[LabeledValue]
    lines: list[RuleTableRow]
    layers: list[list[RuleTableRow]]
    statistics: Mapping[int, Statistics] = {}  # by id


def build_rule_tables(
    model: Model, batch: Batch | None, language: Language, verbose: bool = False
) -> RuleTables:
    """Return the tables of `model`, with the statistics of each line and rule on `batch`.

    `verbose` is as for the page, and also adds the row counts.
    """
    rules, task, stability = model.rules, model.rules.task, model.audit.stability
    frame = compute_rule_statistics(model, batch) if batch else None
    records = {} if frame is None else frame.set_index("id").to_dict("index")
    formatter = partial(format_output, rules)
    recurrences = {entry.rule: entry.recurrence for entry in stability.rules} if stability else {}

    def format_statistics(component: Line | Rule) -> Statistics:
        cells, record = {}, records.get(component.id)
        if isinstance(component, Rule):
            coverage = record["rows"] / len(batch.y) if batch and record else component.coverage
            cells[translate_message("Rows covered", language)] = [("", format_percent(coverage))]
        if isinstance(component, Rule) and record:
            means = [record[name] for name in task.observed_names]
            heading, pairs = task.format_observed_means(means, formatter, language)
            cells[heading] = pairs if record["rows"] else [("", "–")]
        if record:
            text = "–" if pd.isna(record["error_added"]) else f"{record['error_added']:+z.1%}"
            cells[translate_message("Error without it", language)] = [("", text)]
        if stability:
            text = f"{recurrences[component.id]:.0%}" if component.id in recurrences else "–"
            cells[translate_message("Found again", language)] = [("", text)]
        return {name: [LabeledValue(*pair) for pair in pairs] for name, pairs in cells.items()}

    statistics = {component.id: format_statistics(component) for component in rules}
    return _build_tables(rules, language, 1, verbose)._replace(statistics=statistics)


def build_credit_tables(rules: RuleStructure, language: Language) -> RuleTables | None:
    """Return the tables in credit points, which fall toward the event, or None without a scale."""
    scale = rules.scale
    return _build_tables(to_credit_points(rules, scale), language, -1, True) if scale else None


def _build_tables(
    rules: RuleStructure, language: Language, event_sign: int, verbose: bool
) -> RuleTables:
    """Format the points of `rules`. Those with `event_sign` count toward the event."""
    formatter = rule_formatting.build_points_formatter(rules)
    decimals = rule_formatting.count_point_decimals(rules)
    labels = list(map(escape_unprintable, rules.classes)) if len(rules.base) > 1 else [""]

    def format_count(count: float | None) -> str:
        if count is None or not verbose:
            return ""
        text = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
        return translate_message("n = {}", language, text)

    def label_points(label: str, points: float, count: float | None = None) -> LabeledValue:
        css_class = "" if not points else "up" if points * event_sign > 0 else "down"
        return LabeledValue(label, formatter(points), css_class, format_count(count))

    def build_line_row(line: Line) -> RuleTableRow:
        cells = build_line_cells(rules, line, language, verbose=verbose)
        counts = [(cell, count_cell_rows(line, cell)) for cell in cells]
        name = format_name(rules.variables[line.variable].name)
        row = partial(RuleTableRow, line.id, rule_formatting.format_id(line), [(name, "")])
        if len(labels) == 1:
            pairs = zip(format_cell_labels(cells), counts, strict=True)
            return row([("", [label_points(label, x.points[0], n) for label, (x, n) in pairs])])
        groups = [
            (labels[score], [label_points("", cell.points[score]) for cell in cells])
            for score in list_affected_scores(line)
        ]
        return row(groups, [LabeledValue(x.label, "", "", format_count(n)) for x, n in counts])

    def build_rule_row(rule: Rule) -> RuleTableRow:
        names = [format_name(rules.variables[c.variable].name) for c in rule.conditions]
        is_verbose = verbose and not rule_formatting.is_approximate(rules)
        texts = rule_formatting.format_conditions(rules, rule, language, is_verbose)
        conditions = [(x, text.removeprefix(x)) for x, text in zip(names, texts, strict=True)]
        pairs = sorted(zip(labels, rule.points, strict=True), key=lambda pair: -pair[1])
        values = [label_points(*pair) for pair in pairs if pair[1]] or [LabeledValue("", "0")]
        if len(rule.errors) == 1 and event_sign > 0:
            margin = f"± {INTERVAL_Z * rule.errors[0]:,.{decimals}f}"
            values.append(LabeledValue(margin, "", "note"))
        if count := format_count(rule.row_count):
            values.append(LabeledValue(count, "", "note"))
        return RuleTableRow(rule.id, str(rule.id), conditions, [("", values)])

    layers = [list(map(build_rule_row, layer.rules)) for layer in rules.layers]
    intercepts = list(map(label_points, labels, rules.base)) if len(labels) > 1 else []
    return RuleTables(intercepts, list(map(build_line_row, rules.lines)), layers)
