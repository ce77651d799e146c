"""The explanation of one prediction as text. Each `row` is the decomposition of a single row."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from softrules._utils.alignment import compute_column_widths, pad_text
from softrules._utils.text import format_name, quote_text
from softrules._utils.translation import Language, translate_message
from softrules.explain import contributions, formatting
from softrules.explain.contributions import INTERVAL_COVERAGE, ScoreDecomposition
from softrules.explain.formatting import format_encoded_value
from softrules.explain.reason_codes import ReasonRanker
from softrules.model.intervals import compute_intervals
from softrules.model.structure import Line, Rule
from softrules.reporting.result_table import ResultTable
from softrules.reporting.rule_formatting import format_rule
from softrules.tasks.classification.task import MAX_LISTED_CLASSES

_MAX_CONTRIBUTIONS, _REASON_COUNT = 30, 3
_MIN_COLUMN_WIDTHS = (4, 8, 6)

_Cells = tuple[str, str, str, str]  # id, points, firing and text


class _ExplanationRow(NamedTuple):
    """A line of the explanation's table."""

    text: str
    points: float | None = None
    component: Line | Rule | None = None
    firing: float = 1.0

    def to_cells(self, decimals: int) -> _Cells:
        points = "" if self.points is None else formatting.format_signed(self.points, decimals)
        firing = f"{self.firing:.2f}" if isinstance(self.component, Rule) else ""
        return str(self.component.id) if self.component else "", points, firing, self.text


def format_explanation(row: ScoreDecomposition, language: Language) -> str:
    """Format the prediction of `row`, the points that sum to its score, and its reasons."""
    header = *_format_header(language), translate_message("line or rule", language)
    summands, reasons = [header, *_format_summands(row, language)], _format_reasons(row, language)
    widths = [width + 2 for width in compute_column_widths([*summands, *reasons])]
    # Only rules have a firing column.
    widths = list(map(max, widths, _MIN_COLUMN_WIDTHS))[: 3 if row.rules.rules else 2]

    def format_line(cells: _Cells) -> str:
        return f"{''.join(map(partial(pad_text, align_right=True), cells, widths))}  {cells[3]}"

    blocks = [_format_prediction(row, language)]
    blocks.append([format_points_heading(row, language), *map(format_line, summands)])
    if reasons:
        blocks.append([_format_reasons_heading(row, language), *map(format_line, reasons)])
    return "\n\n".join(map("\n".join, blocks))


def build_explanation_table(row: ScoreDecomposition, language: Language) -> ResultTable:
    """Return the content of `format_explanation` as a table for a notebook."""
    cells, title = _format_summands(row, language), " ".join(_format_prediction(row, language))
    if reasons := _format_reasons(row, language):
        cells += [("", "", "", f"{_format_reasons_heading(row, language)}:"), *reasons]
    header = *_format_header(language), format_points_heading(row, language)
    return ResultTable(title, header, cells, [], text_columns=(3,))


def format_counterfactual(
    row: ScoreDecomposition, changed: ScoreDecomposition | None, language: Language
) -> str:
    """Describe how the counterfactual `changed`, or None if there is none, differs from `row`."""
    if changed is None:
        return translate_message(
            "No change within the training range and the limits given would do it.", language
        )
    old, new = row.encoded_rows[0], changed.encoded_rows[0]
    lines = []
    for index in np.flatnonzero((old != new) & ~np.isnan(new)):
        variable = row.rules.variables[index]
        values = (format_encoded_value(variable, x, language) for x in (old[index], new[index]))
        lines.append(f"  {format_name(variable.name)}: {' → '.join(values)}")
    if not lines:
        return translate_message(
            "The row needs no change: it has that prediction already.", language
        )
    heading = translate_message("What would change it", language)
    return "\n".join([heading, *lines, _format_prediction(changed, language)[0]])


def format_component(row: ScoreDecomposition, component: Line | Rule, language: Language) -> str:
    """Format a rule as the page does, or a line as its feature and the value in `row`."""
    if isinstance(component, Rule):
        return format_rule(row.rules, component, language)
    variable = row.rules.variables[component.variable]
    value = format_encoded_value(variable, row.encoded_rows[0, component.variable], language)
    return f"{format_name(variable.name)} = {value}"


def format_points_heading(row: ScoreDecomposition, language: Language) -> str:
    return row.rules.task.format_points_heading(row.explained_class_indices[0], language)


def _format_reasons_heading(row: ScoreDecomposition, language: Language) -> str:
    indices = row.explained_class_indices[0], row.predicted_indices[0]
    return row.rules.task.format_reasons_heading(*indices, language)


def _format_header(language: Language) -> tuple[str, str, str]:
    return "#", translate_message("points", language), translate_message("fit", language)


def _format_prediction(row: ScoreDecomposition, language: Language) -> list[str]:
    """Return a line with the prediction, and another with any non-default decision rule."""
    task, outputs, decision = row.rules.task, row.outputs[0], row.model.decision
    formatter = partial(formatting.format_output, row.rules)
    sentences = [task.format_prediction(outputs, row.predicted_indices[0], formatter, language)]
    scores = row.rules.engine.compute_scores(row.encoded_rows)
    if task.link.has_floor and scores[0, 0] < 0:
        sentences.append(translate_message(task.link.formula, language))
    if contributions.get_interval_margins(row.model):
        [interval] = compute_intervals(row.model, row.encoded_rows, scores, INTERVAL_COVERAGE)
        bounds = map(formatter, interval)
        sentences.append(translate_message("90% interval: {} to {}.", language, *bounds))
    if row.rules.scale:
        score = row.rules.scale.to_credit_score(row.total[0])
        sentences.append(translate_message("Score: {}.", language, f"{score:,.0f}"))
    lines = [" ".join(sentences)]
    if decision.costs or decision.threshold is not None:
        lines.append(task.format_decision(decision, language))
    return lines


def _format_summands(row: ScoreDecomposition, language: Language) -> list[_Cells]:
    """Tabulate the intercept, the largest contributions and the total of `row`."""
    intercept, ranked = row.rank_contributions()
    memberships = _group_memberships(row, language)
    entries = [_ExplanationRow(translate_message("Start", language), intercept)]
    for component, firing, points in ranked[:_MAX_CONTRIBUTIONS]:
        text = format_component(row, component, language)
        entries += [_ExplanationRow(text, points, component, firing), *memberships[component.id]]
    if omitted := [contribution.points for contribution in ranked[_MAX_CONTRIBUTIONS:]]:
        entries.append(
            _ExplanationRow(translate_message("{} more", language, len(omitted)), sum(omitted))
        )
    total = intercept + sum(contribution.points for contribution in ranked)
    entries.append(_ExplanationRow(translate_message("Total", language), total))
    if len(row.rules.base) > 1:
        # List the other scores too, because a class may be predicted for their negative points.
        scores = row.rules.engine.compute_scores(row.encoded_rows)[0]
        order = (-scores).argsort(kind="stable")
        for k in order[order != row.explained_class_indices[0]][: MAX_LISTED_CLASSES - 1]:
            text = translate_message("Total for {}", language, quote_text(row.rules.classes[k]))
            entries.append(_ExplanationRow(text, scores[k]))
    decimals = formatting.get_score_decimals(row.rules)
    return [entry.to_cells(decimals) for entry in entries]


def _group_memberships(
    row: ScoreDecomposition, language: Language
) -> dict[int, list[_ExplanationRow]]:
    """Return, by rule id, an entry with the value and membership of each condition."""
    entries = defaultdict(list)
    for rule, _, condition, shifted_value, membership in row.iter_memberships():
        variable = row.rules.variables[condition.variable]
        value = format_encoded_value(variable, row.encoded_rows[0, condition.variable], language)
        if (shifted := format_encoded_value(variable, shifted_value, language)) != value:
            value = translate_message("{}, seen as {}", language, value, shifted)
        name = format_name(variable.name)
        text = translate_message("{} = {}: fits {}", language, name, value, f"{membership:.2f}")
        entries[rule.id].append(_ExplanationRow(f"  {text}"))
    return entries


def _format_reasons(row: ScoreDecomposition, language: Language) -> list[_Cells]:
    block = contributions.ScoredBlock(row.model, row.encoded_rows)
    indices, values = ReasonRanker(row.rules, _REASON_COUNT).rank_block(block)
    components, decimals, cells = list(row.rules), formatting.get_score_decimals(row.rules), []
    for index, value in zip(indices[indices >= 0], values[indices >= 0], strict=True):
        component, firing = components[index], row.firings[0, index]
        text = format_component(row, component, language)
        if isinstance(component, Rule) and not firing:
            text = translate_message("Not met: {}", language, text)
        elif isinstance(component, Rule) and firing < component.coverage:
            text = translate_message("Fits less than usual: {}", language, text)
        cells.append(_ExplanationRow(text, value, component, firing).to_cells(decimals))
    return cells
