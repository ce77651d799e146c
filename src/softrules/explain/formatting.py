"""Formatting that explanations, plots and the report share."""

import math

from softrules._utils.text import format_name
from softrules._utils.translation import Language, translate_message
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Variable
from softrules.reporting.rule_formatting import count_point_decimals
from softrules.reporting.value_formatting import format_value

INTERVAL_Z = 1.96  # standard errors on each side of a 95% interval of points


def get_score_decimals(rules: RuleBase) -> int:
    """Return the decimals of computed points: one more than the page's, but for large integers."""
    decimals = count_point_decimals(rules)
    return decimals + (decimals > 0 or max(map(abs, rules.base)) < 1000)


def format_signed(points: float, decimals: int) -> str:
    return f"{points:+z,.{decimals}f}"


def format_output(rules: RuleBase, output: float) -> str:
    """Format a probability or a predicted value of the model `rules`."""
    return rules.task.link.format_output(output, get_score_decimals(rules))


def format_points_title(rules: RuleBase, language: Language) -> str:
    """Return the title of an axis of points, which states their direction if there is one score."""
    if len(rules.base) > 1:
        return translate_message("Points", language)
    return rules.task.format_points_heading(rules.event, language)


def format_encoded_value(variable: Variable, value: float, language: Language) -> str:
    """Format an encoded `value`, which is NaN if missing and negative for an unknown category."""
    if math.isnan(value):
        return translate_message("(missing)", language)
    if variable.kind == "category" and value < 0:
        return translate_message("(another value)", language)
    if variable.kind == "category":
        return format_name(variable.terms[int(value)])
    if variable.kind == "date":
        return format_value(variable, value)
    return format_value(Variable("", "number", (), variable.peaks), float(f"{value:.10g}"))
