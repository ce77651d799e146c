"""Evaluation metrics as text."""

from softrules._utils.text import escape_unprintable, format_number
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.metrics.estimates import Estimate
from softrules.metrics.results import EvaluationRecord, Metric
from softrules.reporting.result_table import ResultTable
from softrules.tasks.base import MetricFormat
from softrules.tasks.registry import TASKS

# Advice is given where observed / expected differs significantly from 1, and by more than this.
_CALIBRATION_TOLERANCE = 0.1


def get_metric_format(result: EvaluationRecord) -> MetricFormat:
    return TASKS[result.task].metric_format


def format_leak_warning(column: str, language: Language = "en") -> str:
    template = mark_for_translation(
        "{} alone predicts the target almost perfectly. If it is not known until the outcome is, "
        "leave it out."
    )
    return translate_message(template, language, repr(column))


def format_source(result: EvaluationRecord, language: Language) -> str:
    """Describe the rows that `result` was measured on, as in "5-fold cross-validation"."""
    return escape_unprintable(translate_message(result.source or result.measured_on, language))


def build_metric_table(
    result: EvaluationRecord, language: Language, heading: str = mark_for_translation("Quality")
) -> ResultTable:
    cells, records = [], []
    for metric in list_metrics(result, language):
        interval = f"({metric.format_interval(language)})" if metric.estimate else ""
        cells.append((metric.name, metric.value_text, interval, metric.remark))
        values = {
            field: getattr(metric.estimate, field, None) for field in Estimate.__struct_fields__
        }
        records.append({"figure": metric.key} | values)
    size = translate_message(
        "{} weighted rows" if result.weighted else "{} rows", language, f"{result.rows:,}"
    )
    fields = translate_message(heading, language), format_source(result, language), size
    title = translate_message("{} ({}, {}), with 95% intervals", language, *fields)
    notes = format_recommendations(result, language)
    return ResultTable(title, (), cells, records, notes, text_columns=(0, 2, 3))


def list_metrics(result: EvaluationRecord, language: Language) -> list[Metric]:
    """Return the metrics that `result` has. Recalls and ROC AUC are listed even if undefined."""
    metrics = get_metric_format(result).list_metrics(result, language)
    slope_remark, intercept_remark = (translate_message("{} is ideal", language, x) for x in (1, 0))
    means = _format_means(result, language)
    for key, name, remark in (
        ("calibration_slope", mark_for_translation("Calibration slope"), slope_remark),
        ("calibration_intercept", mark_for_translation("Calibration intercept"), intercept_remark),
        ("observed_over_expected", mark_for_translation("Observed / expected"), means),
    ):
        name = translate_message(name, language)
        metrics.append(Metric(key, name, getattr(result, key), "z.2f", remark))
    return [m for m in metrics if m.estimate or m.key.startswith(("recall", "roc_auc"))]


def format_warnings(result: EvaluationRecord, language: Language) -> list[str]:
    """Return the problems with the rows of `result`, followed by those that its metrics show."""
    saved = [escape_unprintable(translate_message(x, language)) for x in result.warnings]
    return saved + get_metric_format(result).format_warnings(result, language)


def format_recommendations(result: EvaluationRecord, language: Language) -> list[str]:
    """Return the warnings and the task's advice on `result`, and a note of any miscalibration."""
    notes = format_warnings(result, language)
    notes += get_metric_format(result).format_recommendations(result, language)
    ratio = result.observed_over_expected
    if ratio and abs(ratio.value - 1) > _CALIBRATION_TOLERANCE and not ratio.low <= 1 <= ratio.high:
        template = mark_for_translation("Predictions run too high on these rows: {}.")
        if ratio.value > 1:
            template = mark_for_translation("Predictions run too low on these rows: {}.")
        notes.append(translate_message(template, language, _format_means(result, language)))
    return notes


def _format_means(result: EvaluationRecord, language: Language) -> str:
    metric_format = get_metric_format(result)
    spec = metric_format.choose_output_format(result)
    means = format_number(result.observed, spec), format_number(result.predicted, spec)
    return metric_format.format_means(result, language, *means)
