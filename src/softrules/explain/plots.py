"""Matplotlib plots of a model and of its evaluation.

Each function draws on `ax`, or on a new figure, and returns the axes. `model` is a fitted
estimator, and `X` a table with its columns. `quality` is the result of `evaluate` or `validate`.
"""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.text import escape_unprintable
from softrules._utils.translation import Language, translate_message
from softrules.explain import formatting
from softrules.explain.charts import feature_charts
from softrules.explain.charts.line_charts import LineChartBuilder, build_points_axis
from softrules.explain.contributions import ScoreDecomposition
from softrules.explain.inputs import get_feature_index, require_rows
from softrules.explain.text import format_component, format_points_heading
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line, Rule
from softrules.reporting.charts import colors, evaluation_charts
from softrules.reporting.charts import matplotlib_backend as backend
from softrules.reporting.charts.primitives import Chart
from softrules.reporting.results import EvaluationResult
from softrules.reporting.rule_formatting import PointsFormatter, build_points_formatter, format_rule
from softrules.schema.encoding import encode_table

_MAX_PANEL_COLUMNS = 3

_ChartBuilder = Callable[[EvaluationResult, Language], Chart | None]


class FittedEstimator(Protocol):
    """The attributes of an estimator that the plots read."""

    model_: Model

    @property
    def rules_(self) -> RuleBase: ...


def plot_line(model: FittedEstimator, feature: str, X: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the points of `feature` and their 95% band, over a histogram of `X` or of training."""
    rules, index = model.rules_, get_feature_index(model.rules_, feature)
    if not (lines := [line for line in rules.lines if line.variable == index]):
        raise InputError(f"the model has no line for {feature!r}: plot_effect draws any column")
    encoded_rows = _encode_rows(model, X, [index])
    builder = LineChartBuilder(model.model_, lines[0], encoded_rows, rules.language)
    chart = builder.build_chart(build_points_axis(rules, lines, rules.language))
    return backend.draw_chart_with_note(chart, ax or backend.create_axes())


def plot_lines(model: FittedEstimator, X: Any = None, max_lines: int = 12) -> Figure:
    """Return a figure with a panel for each of the `max_lines` lines of greatest spread."""
    rules, language = model.rules_, model.rules_.language
    if not (lines := sorted(rules.lines, key=lambda line: -line.spread)[:max_lines]):
        raise InputError("the model has no lines: plot_rules and plot_effect draw its rules")
    n_columns = min(_MAX_PANEL_COLUMNS, len(lines))
    n_rows = math.ceil(len(lines) / n_columns)
    figure = backend.create_figure((4.2 if len(rules.base) == 1 else 5.4) * n_columns, 2.9 * n_rows)
    encoded_rows = _encode_rows(model, X, rules.used_indices)
    axis = build_points_axis(rules, lines, language)
    figure.suptitle(textwrap.fill(axis.title, 40 * n_columns), **backend.get_text_properties())
    axis = axis._replace(title=translate_message("Points", language))
    panels = figure.subfigures(n_rows, n_columns, squeeze=False).flat
    for panel, line in zip(panels, lines, strict=False):
        chart = LineChartBuilder(model.model_, line, encoded_rows, language).build_chart(axis)
        backend.draw_chart_with_note(chart, backend.hide_spines(panel.subplots()))
    return figure


def plot_terms(model: FittedEstimator, feature: str, X: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the membership functions of a numeric or date `feature`, over a histogram of `X`."""
    index, language = get_feature_index(model.rules_, feature), model.rules_.language
    if not model.rules_.variables[index].peaks:
        raise InputError(f"{feature!r} has no fuzzy terms to draw: only numbers and dates do")
    encoded_rows = _encode_rows(model, X, [index])
    chart = feature_charts.build_membership_chart(model.model_, index, encoded_rows, language)
    return backend.draw_chart_with_note(chart, ax or backend.create_axes(6.5))


def plot_effect(model: FittedEstimator, feature: str, X: Any, ax: Axes | None = None) -> Axes:
    """Plot partial dependence: the mean output over `X`, with `feature` set to each value."""
    index, language = get_feature_index(model.rules_, feature), model.rules_.language
    rows = require_rows(encode_table(model.model_.schema, X, model.rules_.used_indices))
    chart = feature_charts.build_partial_dependence_chart(model.model_, index, rows, language)
    return backend.draw_chart_with_note(chart, ax or backend.create_axes(6.5))


def plot_rules(model: FittedEstimator, ax: Axes | None = None, max_rules: int = 30) -> Axes:
    """Plot the points of the lines and rules: bars for one score, otherwise a cell per class.

    A line's bar runs from its minimum to its maximum, and its cell has the one of greater
    magnitude. Of more than `max_rules`, those with the largest points are drawn.
    """
    rules, language = model.rules_, model.rules_.language
    components: list[Line | Rule] = list(rules)
    ranges = np.array(list(map(_compute_point_range, components))).reshape(-1, 2, len(rules.base))
    order = np.sort(np.argsort(-np.abs(ranges).max(axis=(1, 2)), kind="stable")[:max_rules])
    lows, highs = ranges[order, 0], ranges[order, 1]
    ax = ax or backend.create_axes(7.5 + 0.55 * max(len(rules.base), 4), 1.2 + 0.38 * len(order))
    if len(rules.base) == 1:
        formatter = build_points_formatter(rules)
        for points in (highs[:, 0], lows[:, 0]):
            nonzero = np.flatnonzero(points)
            _draw_bars(ax, nonzero, points[nonzero], 0, formatter)
    else:
        _draw_heatmap(ax, np.where(highs >= -lows, highs, lows), rules.classes)
    title = formatting.format_points_title(rules, language)
    if len(order) < len(rules):
        title = translate_message("{} ({} of {} rules)", language, title, len(order), len(rules))
    selected = [components[k] for k in order]
    _set_row_labels(ax, [_format_label(c, format_rule(rules, c, language)) for c in selected])
    return backend.set_axis_labels(ax, title)


def plot_waterfall(
    explanation: ScoreDecomposition, row: int = 0, ax: Axes | None = None, max_rules: int = 12
) -> Axes:
    """Plot the intercept, the `max_rules` largest contributions and the total of one `row`."""
    selected, rules, language = explanation[row], explanation.rules, explanation.rules.language
    intercept, ranked = selected.rank_contributions()
    bars = [(translate_message("Start", language), intercept)]
    for component, _, points in ranked[:max_rules]:
        text = format_component(selected, component, language)
        bars.append((_format_label(component, text), points))
    if omitted := [contribution.points for contribution in ranked[max_rules:]]:
        bars.append((translate_message("{} more", language, len(omitted)), sum(omitted)))
    totals = np.cumsum([points for _, points in bars])
    labels, widths = zip(*bars, (translate_message("Total", language), totals[-1]), strict=True)
    ax, y = ax or backend.create_axes(9.5, 1.2 + 0.38 * len(labels)), np.arange(len(labels))
    formatter = partial(formatting.format_signed, decimals=formatting.get_score_decimals(rules))
    patches = _draw_bars(ax, y, widths, [0, *totals[:-1], 0], formatter)
    for patch in (patches[0], patches[-1]):
        patch.set_color(colors.GREY)
    ax.vlines(totals, y[:-1], y[1:], color=colors.GREY, linewidth=0.6)
    _set_row_labels(ax, labels)
    output_index = list(rules.task.scored_outputs)[selected.score_indices[0]]
    output = formatting.format_output(rules, selected.outputs[0, output_index])
    title = rules.task.format_output_title(output_index, output, language)
    ax.set_title(title, **backend.get_text_properties())
    return backend.set_axis_labels(ax, format_points_heading(selected, language))


def plot_calibration(quality: EvaluationResult, ax: Axes | None = None) -> Axes:
    """Plot the observed against the predicted mean of each bin, with 95% intervals."""
    requirement = "a calibration plot needs rows"
    return _plot_evaluation(evaluation_charts.build_calibration_chart, quality, ax, requirement)


def plot_roc(quality: EvaluationResult, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve: recall against the false positive rate."""
    requirement = "a ROC curve needs two classes"
    return _plot_evaluation(evaluation_charts.build_roc_chart, quality, ax, requirement)


def plot_decision_curve(quality: EvaluationResult, ax: Axes | None = None) -> Axes:
    """Plot the net benefit at each threshold, with that of flagging every row or none."""
    requirement = "a decision curve needs two classes"
    return _plot_evaluation(evaluation_charts.build_decision_curve_chart, quality, ax, requirement)


def plot_residuals(quality: EvaluationResult, ax: Axes | None = None) -> Axes:
    """Plot the median, central 50% and central 90% of a regressor's residuals by prediction."""
    requirement = "residuals need a regressor"
    return _plot_evaluation(evaluation_charts.build_residual_chart, quality, ax, requirement)


def plot_size_curve(curve: pd.DataFrame, ax: Axes | None = None, language: Language = "en") -> Axes:
    """Plot accuracy or R² against the number of rules, from the result of `size_curve`."""
    ax, metric = ax or backend.create_axes(), "accuracy" if "accuracy" in curve else "r2"
    ax.plot(curve["n_rules"], curve[metric], "o-", color=colors.NEGATIVE, ms=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if metric == "accuracy":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    y_title = translate_message("Accuracy" if metric == "accuracy" else "R²", language)
    return backend.set_axis_labels(ax, translate_message("Rules", language), y_title)


def _encode_rows(model: FittedEstimator, X: Any, indices: Sequence[int]) -> FloatArray | None:
    return None if X is None else require_rows(encode_table(model.model_.schema, X, indices))


def _plot_evaluation(
    builder: _ChartBuilder, quality: EvaluationResult, ax: Axes | None, requirement: str
) -> Axes:
    """Draw the chart of `quality` or, if `builder` returns None, report the `requirement`."""
    if not isinstance(quality, EvaluationResult):
        raise InputError("`quality` must be the result of evaluate or validate")
    if (chart := builder(quality, quality.language)) is None:
        raise InputError(f"{requirement}, and a `quality` computed by this version of softrules")
    return backend.draw_chart(chart, ax or backend.create_axes(4.2, 3.9))


def _compute_point_range(component: Line | Rule) -> FloatArray:
    """Return the minimum and maximum points of `component`, including zero: 2 × scores."""
    missing = component.missing if isinstance(component, Line) else ()
    rows = np.vstack([component.points, *filter(None, [missing])])
    return np.array([rows.min(axis=0, initial=0), rows.max(axis=0, initial=0)])


def _draw_bars(ax: Axes, y: Any, widths: Any, lefts: Any, formatter: PointsFormatter) -> Any:
    bar_colors = [colors.POSITIVE if width > 0 else colors.NEGATIVE for width in widths]
    bars = ax.barh(y, widths, 0.65, lefts, color=bar_colors)
    ax.bar_label(bars, [formatter(float(width)) for width in widths], padding=3, size=8)
    ax.axvline(0, color=colors.LIGHT_GREY, zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    return bars


def _draw_heatmap(ax: Axes, points: FloatArray, classes: Sequence[str]) -> None:
    limit = np.abs(points).max(initial=1e-9)
    if len(points):
        ax.imshow(points, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for i, j in np.argwhere(points):
        color = "white" if abs(points[i, j]) > 0.6 * limit else "black"
        ax.text(j, i, f"{points[i, j]:+.2f}", ha="center", va="center", color=color, size=8)
    names, properties = list(map(escape_unprintable, classes)), backend.get_text_properties()
    ax.set_xticks(range(len(names)), names, rotation=30, ha="right", **properties)


def _set_row_labels(ax: Axes, labels: Sequence[str]) -> None:
    ax.set_yticks(range(len(labels)), labels, size=8, **backend.get_text_properties())
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def _format_label(component: Line | Rule, text: str) -> str:
    label = f"#{component.id}  {text}"
    return textwrap.fill(label, 76, max_lines=2, placeholder=" …", break_on_hyphens=False)
