"""The tables of score bands, thresholds, periods, subgroups and stability."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from softrules._utils.errors import InputError
from softrules._utils.text import (
    choose_number_format,
    format_class,
    format_name,
    format_number,
    format_range,
)
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.metrics.estimates import Estimate, ScoreScale
from softrules.metrics.results import (
    MIN_SUBGROUP_SIZE,
    POOLED_LABEL,
    EvaluationRecord,
    StabilityRecord,
    TableColumn,
    collect_column,
    format_subgroup,
)
from softrules.reporting.metric_formatting import format_source, get_metric_format
from softrules.reporting.result_table import ResultTable


def build_score_band_table(result: EvaluationRecord, language: Language) -> ResultTable:
    """Tabulate the calibration bins. With a scale, they are in credit points, lowest first."""
    metric_format = get_metric_format(result)
    title, heading = metric_format.format_band_titles(result, language)
    spec = span_spec = metric_format.choose_output_format(result)
    bins = [b for b in result.calibration if b.span]
    spans = [b.span or (0, 0) for b in bins]
    if scale := result.scale:
        bins, heading, span_spec = bins[::-1], mark_for_translation("score"), ",.0f"
        spans = [(_to_score(scale, high), _to_score(scale, low)) for low, high in spans[::-1]]
    observed = [Estimate(b.observed, *b.interval) if b.interval else b.observed for b in bins]
    columns = [
        TableColumn(
            "band", heading, "", [format_range(a, b, span_spec, language) for a, b in spans]
        ),
        TableColumn("low", "", span_spec, [low for low, _ in spans]),
        TableColumn("high", "", span_spec, [high for _, high in spans]),
        collect_column(bins, "rows", mark_for_translation("rows"), ","),
        collect_column(bins, "predicted", mark_for_translation("predicted"), spec),
        TableColumn("observed", mark_for_translation("observed"), spec, observed, True),
    ]
    note = translate_message("No band has {} rows or groups.", language, MIN_SUBGROUP_SIZE)
    return _build_table(title, columns, language, [] if result.calibration else [note])


def build_decision_curve_table(result: EvaluationRecord, language: Language) -> ResultTable:
    if not result.trade_off:
        raise InputError("a decision curve needs a model of two classes, and rows of both")
    fields = (
        ("threshold", mark_for_translation("threshold"), ".0%"),
        ("flagged", mark_for_translation("flagged"), "%"),
        ("recall", mark_for_translation("sensitivity"), "%"),
        ("specificity", mark_for_translation("specificity"), "%"),
        ("precision", mark_for_translation("precision"), "%"),
        ("net_benefit", mark_for_translation("net benefit"), "z.3f"),
        ("net_benefit_of_all", mark_for_translation("if all are flagged"), "z.3f"),
    )
    columns = [collect_column(result.trade_off, *field) for field in fields]
    note = mark_for_translation(
        "Net benefit is true finds per row, less false alarms weighed by the threshold's odds. "
        "The model helps where it beats both 0 and flagging all."
    )
    title = translate_message("Decision curve for {}", language, format_class(result.event_name))
    table = _build_table(title, columns, language, [translate_message(note, language)])
    # After the first threshold that flags no row, the printed rows would all be equal.
    return replace(table, cells=table.cells[: 1 + sum(p.flagged > 0 for p in result.trade_off)])


def build_period_table(result: EvaluationRecord, language: Language) -> ResultTable:
    if not result.periods:
        raise InputError("metrics by period need the rows' `times`")
    periods, metric_format = list(result.periods.values()), get_metric_format(result)
    title, task_columns = metric_format.describe_periods(periods, language)
    names = [translate_message(x, language) if x == POOLED_LABEL else x for x in result.periods]
    columns = [
        TableColumn("period", mark_for_translation("period"), "", names),
        collect_column(periods, "rows", mark_for_translation("rows"), ","),
        *metric_format.list_summary_columns(periods),
    ]
    return _build_table(
        title, columns + task_columns, language, _describe_pool(result.periods, language)
    )


def build_subgroup_table(
    column_name: str, results: Mapping[str, EvaluationRecord], language: Language
) -> ResultTable:
    subgroups = list(results.values())
    metric_format, source = get_metric_format(subgroups[0]), format_source(subgroups[0], language)
    notes, task_columns = metric_format.describe_subgroups(results, language)
    names = [format_subgroup(name, language) for name in results]
    columns = [
        TableColumn("subgroup", mark_for_translation("subgroup"), "", names),
        collect_column(subgroups, "rows", mark_for_translation("rows"), ","),
        *task_columns,
        *metric_format.list_summary_columns(subgroups),
    ]
    title = translate_message("Subgroups ({})", language, source)
    if column_name:
        title = translate_message(
            "Subgroups by {} ({})", language, format_name(column_name), source
        )
    table = _build_table(title, columns, language, notes + _describe_pool(results, language))
    for record, name in zip(table.records, results, strict=True):
        record["subgroup"] = name
    return table


def build_stability_table(stability: StabilityRecord, language: Language) -> ResultTable:
    max_points = max((abs(p.value) for rule in stability.rules for p in rule.points), default=0)
    spec = "z.2f" if 0.1 <= max_points < 100 else choose_number_format(max_points)
    # A row per non-zero score, and one for a rule that has none.
    entries = [
        (rule, score)
        for rule in stability.rules
        for score, points in enumerate(rule.points)
        if points.value or (score == 0 and not any(p.value for p in rule.points))
    ]
    rules, estimates = [rule for rule, _ in entries], [rule.points[k] for rule, k in entries]
    columns = [
        TableColumn("id", "#", "d", [rule.rule for rule in rules]),
        collect_column(rules, "recurrence", mark_for_translation("recurs"), ".0%"),
        TableColumn("points", mark_for_translation("points"), spec, estimates, has_interval=True),
    ]
    if stability.classes:
        names = [format_name(stability.classes[score]) for _, score in entries]
        columns.insert(2, TableColumn("class", mark_for_translation("class"), "", names))
    if any(rule.columns for rule in rules):
        separator = translate_message(" AND ", language)
        names = [separator.join(map(format_name, rule.columns)) for rule in rules]
        columns.append(TableColumn("columns", mark_for_translation("columns"), "", names))
    notes = [mark_for_translation("A line or rule recurs where a resample gives one much like it.")]
    if any(rule.is_line for rule in rules):
        notes.append(
            mark_for_translation("For a line, the points are its highest less its lowest.")
        )
    title = translate_message("Stability over {} resamples", language, f"{stability.resamples:,}")
    return _build_table(
        title, columns, language, [translate_message(note, language) for note in notes]
    )


def _describe_pool(results: Mapping[str, EvaluationRecord], language: Language) -> list[str]:
    template = mark_for_translation(
        "{} pools those of under {} rows or groups, with the next smallest if it is still as small."
    )
    fields = translate_message(POOLED_LABEL, language), MIN_SUBGROUP_SIZE
    return [translate_message(template, language, *fields)] if POOLED_LABEL in results else []


def _build_table(
    title: str, columns: Sequence[TableColumn], language: Language, notes: Sequence[str] = ()
) -> ResultTable:
    """Lay out `columns`. The records also have every interval, and the columns with no heading."""
    records: list[dict[str, Any]] = [{} for _ in columns[0].values]
    header: list[str] = []
    cells, text_columns = [], []
    for key, heading, spec, values, has_interval in columns:
        scalars = [value.value if isinstance(value, Estimate) else value for value in values]
        intervals = [""] * len(values)
        for i, (scalar, value) in enumerate(zip(scalars, values, strict=True)):
            records[i][key] = math.nan if scalar is None else scalar
            if isinstance(value, Estimate):
                records[i] |= {f"{key}_low": value.low, f"{key}_high": value.high}
                intervals[i] = format_range(value.low, value.high, spec, language)
        if heading:
            text_columns += [] if spec else [len(header)]
            header.append(translate_message(heading, language))
            cells.append([format_number(scalar, spec) for scalar in scalars] if spec else scalars)
        if has_interval:
            text_columns.append(len(header))
            header.append(translate_message("95% interval", language))
            cells.append(intervals)
    return ResultTable(title, header, list(zip(*cells, strict=True)), records, notes, text_columns)


def _to_score(scale: ScoreScale, probability: float) -> float:
    probability = min(max(probability, 1e-15), 1 - 1e-15)
    return scale.to_credit_score(math.log(probability / (1 - probability)))
