"""The report's evaluation sections, and the provenance of the rows behind them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.text import escape_unprintable
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.data.dataset import Batch
from softrules.metrics.results import Metric
from softrules.model import Model
from softrules.reporting import metric_formatting
from softrules.reporting.charts import evaluation_charts as chart_builders
from softrules.reporting.charts.svg import SvgChart, build_svg_chart
from softrules.reporting.result_table import ResultTable
from softrules.reporting.results import EvaluationResult, SubgroupResults, to_evaluation_result

_MAX_CONFUSION_CLASSES = 12  # A larger confusion matrix does not fit on a printed page.
_CHART_BUILDERS = {
    mark_for_translation("Calibration"): chart_builders.build_calibration_chart,
    mark_for_translation("Residuals"): chart_builders.build_residual_chart,
    mark_for_translation("ROC curve"): chart_builders.build_roc_chart,
    mark_for_translation("Decision curve"): chart_builders.build_decision_curve_chart,
    mark_for_translation("What another threshold would do"): chart_builders.build_threshold_chart,
}


class ReportData(NamedTuple):
    """The rows that a report is measured on, and their results.

    `labeled_data` has the rows with a target. `held_out` is the author's statement that no row was
    used to build the model.
    """

    encoded_rows: FloatArray
    labeled_data: Batch | None = None
    quality: EvaluationResult | None = None
    held_out: bool = False
    subgroups: Sequence[SubgroupResults] = ()
    drift_table: ResultTable | None = None


class EvaluationSection(NamedTuple):
    """The results on one set of rows. `error_table` replaces too large a confusion matrix."""

    is_held_out: bool
    source: str
    result: EvaluationResult
    metrics: list[Metric]
    advice: list[str]
    error_table: ResultTable | None
    charts: dict[str, SvgChart]
    tables: list[ResultTable]
    is_saved: bool = False  # whether `result` is that of the audit record

    @property
    def headline_metrics(self) -> list[Metric]:
        """The metrics that class imbalance cannot inflate, which excludes accuracy."""
        keys = metric_formatting.get_metric_format(self.result).list_headline_keys(self.result)
        return [metric for metric in self.metrics if metric.key in keys and metric.estimate]


def build_evaluation_sections(
    model: Model, data: ReportData | None, language: Language
) -> list[EvaluationSection]:
    """Return the sections for the audit record and for `data`, held-out results first."""
    sections, saved = [], model.audit.held_out
    if saved:
        fields = f"{saved.rows:,}", metric_formatting.format_source(saved, language)
        source = translate_message("Measured on {} held-out rows ({}).", language, *fields)
        section = _build_section(to_evaluation_result(saved), True, source, language)
        sections.append(section._replace(is_saved=True))
    if data and data.held_out:
        _validate_held_out(data.quality)
    if data and (result := data.quality):
        source = _format_source(result, data.held_out, language)
        section = _build_section(result, data.held_out, source, language, data.subgroups)
        if not (saved and result.seen == "all"):
            sections.insert(0 if data.held_out else 1, section)
        elif tables := _build_breakdown_tables(result, data.subgroups, language):
            # For the training rows, show only what the saved held-out results lack.
            advice = [translate_message(x, language) for x in result.warnings]
            sections.append(section._replace(metrics=[], advice=advice, charts={}, tables=tables))
    return sections


def build_drift_section(data: ReportData | None, language: Language) -> ResultTable | None:
    """Return the drift table without its notes, which quote the rows' unseen categories."""
    if not (data and data.drift_table) or (data.quality and data.quality.seen == "all"):
        return None
    note = translate_message(
        "PSI is the population stability index: under 0.1 is little change, and over 0.25 is much. "
        "Odd values are unseen, newly missing or out of range.",
        language,
    )
    return replace(data.drift_table, notes=[note])


def _validate_held_out(result: EvaluationResult | None) -> None:
    if result is None:
        raise InputError("`held_out` needs the target values of the rows")
    if result.seen:
        subset = "them" if result.seen == "all" else "some of them"
        raise InputError(f"these rows are not held out: the model was trained on {subset}")


def _format_source(result: EvaluationResult, is_held_out: bool, language: Language) -> str:
    """State whether the rows of `result` are held out, training rows or of unknown origin."""
    return translate_message(
        "Measured on {} rows that the report's author states had no part in making the model."
        if is_held_out
        else "Measured on the {} training rows, where a model looks better than it is."
        if result.seen == "all"
        else "Measured on {} rows, some of them training rows, which flatter a model."
        if result.seen
        else "Measured on the {} rows given for this report. They are not known to be held out: "
        "on rows that it was trained on, a model looks better than it is.",
        language,
        f"{result.rows:,}",
    )


def _build_section(
    result: EvaluationResult,
    is_held_out: bool,
    source: str,
    language: Language,
    subgroups: Sequence[SubgroupResults] = (),
) -> EvaluationSection:
    charts = {
        translate_message(title, language): build_svg_chart(chart, 170)
        for title, builder in _CHART_BUILDERS.items()
        if (chart := builder(result, language))
    }
    tables = []
    if result.observed is not None and any(band.span for band in result.calibration):
        tables.append(result.score_bands(language))
    if result.trade_off:
        tables.append(result.decision_curve(language))
    tables += _build_breakdown_tables(result, subgroups, language)
    metrics = metric_formatting.list_metrics(result, language)
    advice = metric_formatting.format_recommendations(result, language)
    is_large = len(result.confusion) > _MAX_CONFUSION_CLASSES
    errors = _build_error_table(result, language) if is_large else None
    return EvaluationSection(is_held_out, source, result, metrics, advice, errors, charts, tables)


def _build_breakdown_tables(
    result: EvaluationResult, subgroups: Sequence[SubgroupResults], language: Language
) -> list[ResultTable]:
    period_tables = [result.by_period(language)] if result.periods else []
    return period_tables + [results.to_table(language) for results in subgroups]


def _build_error_table(result: EvaluationResult, language: Language) -> ResultTable:
    """Tabulate each class's rows, correct predictions and most frequent wrong prediction."""
    names, cells = list(map(escape_unprintable, result.classes)), []
    for i, counts in enumerate(result.confusion):
        error_count, j = max((count, j) for j, count in enumerate(counts) if j != i)
        error_cells = (names[j], f"{error_count:,}") if error_count else ("", "")
        cells.append((names[i], f"{sum(counts):,}", f"{counts[i]:,}", *error_cells))
    header = (
        translate_message("True class", language),
        translate_message("rows", language),
        translate_message("found", language),
        translate_message("most often taken for", language),
        translate_message("times", language),
    )
    title = translate_message("Right and wrong answers", language)
    return ResultTable(title, header, cells, [], text_columns=(0, 3))
