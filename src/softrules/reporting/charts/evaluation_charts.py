"""Charts of an evaluation result. A builder returns None if `result` lacks its data."""

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.text import quote_text
from softrules._utils.translation import Language, translate_message
from softrules.metrics.results import EvaluationRecord
from softrules.reporting.charts.axes import Axis, build_linear_axis, build_percent_axis
from softrules.reporting.charts.colors import GREY, PALETTE
from softrules.reporting.charts.primitives import Chart, Series
from softrules.reporting.metric_formatting import get_metric_format


def build_calibration_chart(result: EvaluationRecord, language: Language) -> Chart | None:
    """Plot the observed against the predicted mean of each calibration bin."""
    if not (bins := result.calibration):
        return None
    predicted, observed = np.array([(b.predicted, b.observed) for b in bins]).T
    low, high = np.array([b.interval or (b.observed, b.observed) for b in bins]).T
    metric_format = get_metric_format(result)
    x_title, y_title = metric_format.format_axis_titles(result, language)
    if metric_format.choose_output_format(result) == "%":
        x = build_percent_axis(x_title, min(1.0, 1.1 * max(*predicted, *high)) or 1.0)
    else:
        x = build_linear_axis([predicted, low, high], x_title)
    dots = Series(predicted, observed, PALETTE[0], "", "dots", (low, high))
    series = [_build_diagonal(x.low, x.high), dots]
    note = translate_message(
        "Each dot is a group of rows. On the dashed line, the model is right.", language
    )
    return Chart(x.select_ticks(), x._replace(title=y_title), series, note=note)


def build_roc_chart(result: EvaluationRecord, language: Language) -> Chart | None:
    if not (result.roc and result.roc_auc):
        return None
    label = translate_message("AUC {}", language, f"{result.roc_auc.value:.3f}")
    false_positive_rates, recalls = np.array(result.roc).T
    return Chart(
        build_percent_axis(translate_message("False alarm rate (1 - specificity)", language)),
        build_percent_axis(translate_message("Recall (sensitivity)", language)),
        [_build_diagonal(0.0, 1.0), Series(false_positive_rates, recalls, PALETTE[0], label)],
        note=translate_message("The dashed line is what guessing gives.", language),
    )


def build_decision_curve_chart(result: EvaluationRecord, language: Language) -> Chart | None:
    """Plot the net benefit of the model, of flagging every row and of flagging none."""
    points = [p for p in result.trade_off if p.net_benefit is not None]
    if len(points) < 2:
        return None
    rows = [(p.threshold, p.flagged, p.net_benefit, p.net_benefit_of_all) for p in points]
    thresholds, flagged, benefits, flag_all = np.array(rows, float).T
    high = max(*benefits, *flag_all, 0) or 0.01
    series = [
        Series(thresholds, benefits, PALETTE[0], translate_message("This model", language)),
        Series(thresholds, flag_all, PALETTE[1], translate_message("Flag every row", language)),
        Series(thresholds, 0 * benefits, GREY, translate_message("Flag none", language), "dashes"),
    ]
    note = translate_message(
        "Net benefit is hits less false alarms × the threshold's odds, per row. The model helps "
        "where its line is the highest.",
        language,
    )
    x = _build_threshold_axis(result, thresholds[flagged == 0], language)
    y = build_linear_axis([-0.15 * high, high], translate_message("Net benefit", language))
    return Chart(x, y, series, note=note)


def build_threshold_chart(result: EvaluationRecord, language: Language) -> Chart | None:
    """Plot recall, precision and specificity against the threshold."""
    if len(points := result.trade_off) < 2:
        return None
    rows = [(p.threshold, p.flagged, p.recall, p.precision, p.specificity) for p in points]
    thresholds, flagged, *metrics = np.array(rows, float).T
    labels = (
        translate_message("Sensitivity", language),
        translate_message("Precision", language),
        translate_message("Specificity", language),
    )
    series = [
        Series(thresholds[~np.isnan(values)], values[~np.isnan(values)], color, label)
        for values, color, label in zip(metrics, PALETTE, labels, strict=False)
    ]
    note = translate_message(
        "Precision is the share of flagged rows that are right. Specificity is the share of the "
        "other class that is left unflagged.",
        language,
    )
    x = _build_threshold_axis(result, thresholds[flagged == 0], language)
    return Chart(x, build_percent_axis(translate_message("Share", language)), series, note=note)


def build_residual_chart(result: EvaluationRecord, language: Language) -> Chart | None:
    """Plot the quantiles of the residuals against the mean prediction of each calibration bin."""
    if not (bins := [b for b in result.calibration if b.errors]):
        return None
    predicted, errors = np.array([b.predicted for b in bins]), np.array([b.errors for b in bins]).T
    x = build_linear_axis(predicted, translate_message("Mean prediction", language))
    y_title = translate_message("Observed less predicted", language)
    y = build_linear_axis([0, errors.min(), errors.max()], y_title)
    series = [
        Series(np.array([x.low, x.high]), np.zeros(2), GREY, style="dashes"),
        Series(predicted, errors[2], PALETTE[0], "", "line", (errors[0], errors[4])),
        Series(predicted, errors[2], PALETTE[0], "", "dots", (errors[1], errors[3])),
    ]
    note = translate_message(
        "Each dot is the median error of a group of rows. Its bar holds half of their errors, and "
        "the band nine in ten.",
        language,
    )
    return Chart(x.select_ticks(), y, series, note=note)


def _build_diagonal(low: float, high: float) -> Series:
    return Series(np.array([low, high]), np.array([low, high]), GREY, style="dashes")


def _build_threshold_axis(result: EvaluationRecord, limits: FloatArray, language: Language) -> Axis:
    """End the axis at the lowest of `limits`, the thresholds that flag no row."""
    event = quote_text(result.classes[result.positive])
    title = translate_message("Threshold for {}", language, event)
    return build_percent_axis(title, min(limits, default=1.0))
