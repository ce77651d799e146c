"""Assembly of the report's sections, and rendering of its templates."""

from functools import cache, partial
from typing import Any

import numpy as np
from jinja2 import Environment

from softrules._utils.arrays import FloatArray
from softrules._utils.templating import create_template_environment
from softrules._utils.text import escape_unprintable, format_percent
from softrules._utils.translation import Language, translate_message
from softrules.explain import importance
from softrules.explain.charts.feature_charts import build_membership_chart
from softrules.explain.charts.line_charts import LineChartBuilder, build_points_axis
from softrules.explain.formatting import format_output
from softrules.explain.report import evaluation_sections
from softrules.explain.report.audit_section import format_audit_record
from softrules.explain.report.evaluation_sections import ReportData
from softrules.explain.report.rule_tables import build_credit_tables, build_rule_tables
from softrules.explain.report.what_if_form import build_form_data
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.reporting.charts.svg import SVG_WIDTH, build_svg_chart
from softrules.reporting.metric_formatting import format_leak_warning
from softrules.reporting.page import format_heading, format_page_notes, format_scale_heading
from softrules.reporting.rule_formatting import is_approximate

_MAX_IMPORTANCES = 20


def render_report(model: Model, data: ReportData | None, examples: int, language: Language) -> str:
    """Return the report's HTML. Its form offers the first `examples` rows of `data`."""
    rules = model.rules
    evaluations = evaluation_sections.build_evaluation_sections(model, data, language)
    encoded_rows, batch = (data.encoded_rows, data.labeled_data) if data else (None, None)
    form_data = build_form_data(model, encoded_rows, examples, language)
    template = _get_environment().get_template("report.html")
    return template.render(
        _build_shared_context(model, encoded_rows, language),
        data=data,
        tables=build_rule_tables(model, batch, language, verbose=True),
        notes=format_page_notes(rules, language, verbose=not is_approximate(rules)),
        credit_tables=build_credit_tables(rules, language),
        credit_heading=rules.scale and format_scale_heading(rules, rules.scale, language),
        importances=_list_importances(rules, encoded_rows),
        evaluations=evaluations,
        drift_table=evaluation_sections.build_drift_section(data, language),
        decision=rules.task.format_decision(model.decision, language),
        threshold=rules.task.format_threshold(model.decision, language),
        leak_warnings=[format_leak_warning(column, language) for column in model.audit.leaks],
        audit_entries=format_audit_record(model, len(form_data["examples"]), language),
        form=form_data,
    )


def render_notebook_html(model: Model) -> str:
    """Return the lines and rules as HTML, with no script and only scoped styles."""
    context = _build_shared_context(model, None, model.rules.language)
    tables = build_rule_tables(model, None, model.rules.language)
    return _get_environment().get_template("notebook.html").render(context, tables=tables)


def _list_importances(rules: RuleBase, X: FloatArray | None) -> list[tuple[str, float, str]]:
    """Return each leading feature's name, importance relative to the first, and its text."""
    if X is None:
        values = importance.compute_rule_importances(rules)
    else:
        values = importance.compute_permutation_importances(rules, X)
    order = [j for j in np.argsort(-values, kind="stable")[:_MAX_IMPORTANCES] if values[j]]
    to_text = format_percent if X is None else partial(format_output, rules)
    return [(rules.variables[j].name, values[j] / values.max(), to_text(values[j])) for j in order]


def _build_shared_context(model: Model, X: FloatArray | None, language: Language) -> dict[str, Any]:
    """Return the variables that the report and the notebook view share. `X` is encoded."""
    rules = model.rules
    axis = build_points_axis(rules, rules.lines, language) if rules.lines else None
    line_charts = [
        (line, build_svg_chart(LineChartBuilder(model, line, X, language).build_chart(axis)))
        for line in rules.lines
        if axis
    ]
    # Only Gaussian terms need a chart, because other terms' knots are printed in the rules.
    term_charts = [
        build_svg_chart(build_membership_chart(model, index, X, language), 80)
        for index in rules.used_indices
        if rules.variables[index].widths
    ]
    return {
        "model": model,
        "rules": rules,
        "language": language,
        "translate_message": lambda text, *values: translate_message(text, language, *values),
        "heading": format_heading(rules, language),
        "notes": format_page_notes(rules, language),
        "points_axis": axis,
        "line_charts": line_charts,
        "term_charts": term_charts,
    }


@cache
def _get_environment() -> Environment:
    environment = create_template_environment("softrules.explain.report")
    environment.globals["svg_width"] = SVG_WIDTH
    environment.filters |= {"format_count": "{:,}".format, "escape_unprintable": escape_unprintable}
    return environment
