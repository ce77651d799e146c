"""Which metrics of a classifier are shown, and in which words."""

from collections.abc import Mapping, Sequence

from softrules._utils.text import format_class, format_percent, quote_text
from softrules._utils.translation import Language, Message, mark_for_translation, translate_message
from softrules.metrics.estimates import Estimate
from softrules.metrics.results import (
    MIN_CLASS_ROWS,
    MISSING_LABEL,
    POOLED_LABEL,
    EvaluationRecord,
    Metric,
    TableColumn,
    collect_calibration_columns,
    collect_column,
    find_averaged_classes,
    format_subgroup,
)
from softrules.tasks.base import MetricFormat

_MAX_LISTED_RECALLS = 40
# A smaller subgroup is the reference of the flagged ratio only if no subgroup is this large.
_MIN_REFERENCE_ROWS = 30


class ClassificationMetricFormat(MetricFormat):
    json_keys = ("roc_auc", "pr_auc", "gini", "ks", "calibration_intercept")

    def list_metrics(self, result: EvaluationRecord, language: Language) -> list[Metric]:
        """Lead with the metrics that a rare event cannot inflate."""

        def build_metric(key: str, name: str | Message, spec: str, remark: str = "") -> Metric:
            name = translate_message(name, language)
            return Metric(key, name, getattr(result, key), spec, remark)

        def build_recall(k: int) -> Metric:
            label = result.classes[k]
            name = translate_message("Recall of {}", language, format_class(label))
            if _is_binary(result):
                name = translate_message(
                    "Sensitivity (recall of {})"
                    if k == result.positive
                    else "Specificity (recall of {})",
                    language,
                    format_class(label),
                )
            remark = translate_message("{} of {} found", language, *_format_hits(result, k))
            return Metric(f"recall_{label}", name, result.recalls[k], "%", remark)

        event, event_name = result.positive, _format_event(result)
        class_indices: Sequence[int] = range(len(result.classes))[:_MAX_LISTED_RECALLS]
        pr_remark = translate_message("mean of classes", language)
        if _is_binary(result):
            class_indices = event, 1 - event
            pr_remark = translate_message("for {}", language, event_name)
        if result.observed is not None:
            fields = event_name, f"{result.observed:.3f}"
            pr_remark = translate_message("for {}; guessing gives {}", language, *fields)
        counts = result.confusion
        flagged = f"{counts[event][event]:,}", f"{sum(row[event] for row in counts):,}"
        precision_remark = translate_message("{} of {} flagged are right", language, *flagged)
        fields = format_class(result.majority_class or ""), format_percent(result.majority_accuracy)
        accuracy_remark = translate_message("always predicting {} gives {}", language, *fields)
        auc_remark = translate_message("guessing gives {}", language, 0.5)
        brier_remark = translate_message("lower is better", language)
        precision_name = Message("Precision for {}", (event_name,))
        return [
            build_metric("roc_auc", mark_for_translation("ROC AUC"), ".3f", auc_remark),
            build_metric("balanced_accuracy", mark_for_translation("Balanced accuracy"), "%"),
            *map(build_recall, class_indices),
            build_metric("precision", precision_name, "%", precision_remark),
            build_metric("accuracy", mark_for_translation("Accuracy"), "%", accuracy_remark),
            build_metric("cost", mark_for_translation("Cost per row"), ".3f"),
            build_metric("pr_auc", mark_for_translation("PR AUC"), ".3f", pr_remark),
            build_metric("gini", mark_for_translation("Gini"), "z.3f"),
            build_metric("ks", mark_for_translation("KS"), ".3f"),
            build_metric("brier", mark_for_translation("Brier score"), ".3f", brier_remark),
        ]

    def list_headline_keys(self, result: EvaluationRecord) -> tuple[str, ...]:
        recall_key = f"recall_{result.classes[result.positive]}"
        return "roc_auc", recall_key if _is_binary(result) else "balanced_accuracy"

    def choose_output_format(self, result: EvaluationRecord) -> str:
        return "%"

    def format_means(self, result: EvaluationRecord, language: Language, *means: str) -> str:
        fields = means[0], _format_event(result), means[1]
        return translate_message("{} were {}, against {} predicted", language, *fields)

    def format_band_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        title = Message("Score bands: how often the likeliest class is right in each")
        if _is_binary(result):
            title = Message("Score bands: the share of {} in each", (_format_event(result),))
        return translate_message(title, language), mark_for_translation("probability")

    def format_axis_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        title = Message("Probability of the likeliest class")
        if _is_binary(result):
            title = Message("Predicted probability of {}", (quote_text(result.event_name),))
        return translate_message(title, language), translate_message("Observed share", language)

    def list_summary_columns(self, results: Sequence[EvaluationRecord]) -> list[TableColumn]:
        auc_column = collect_column(results, "roc_auc", mark_for_translation("ROC AUC"), ".2f")
        if _is_binary(results[0]):
            return [*collect_calibration_columns(results, "%"), auc_column]
        balanced_heading = mark_for_translation("balanced accuracy")
        return [
            collect_column(results, "balanced_accuracy", balanced_heading, "%"),
            collect_column(results, "accuracy", mark_for_translation("accuracy"), "%"),
            auc_column,
        ]

    def format_warnings(self, result: EvaluationRecord, language: Language) -> list[str]:
        warnings, sizes = [], list(map(sum, result.confusion))
        if (auc := result.roc_auc) and auc.low <= 0.5:
            warnings.append(
                translate_message(
                    "The model is no better than chance on these rows: its ROC AUC is not "
                    "significantly above 0.5.",
                    language,
                )
            )
        averaged = find_averaged_classes(sizes)
        if rare := [x for k, x in enumerate(result.classes) if sizes[k] and k not in averaged]:
            template = mark_for_translation(
                "Classes of under {} rows ({}) are left out of the means over classes."
            )
            names = ", ".join(map(format_class, rare[:_MAX_LISTED_RECALLS]))
            warnings.append(translate_message(template, language, MIN_CLASS_ROWS, names))
        return warnings

    def format_recommendations(self, result: EvaluationRecord, language: Language) -> list[str]:
        counts = result.confusion[result.positive]
        misses_most_events = counts[result.positive] < sum(counts) / 2
        has_signal = result.roc_auc and result.roc_auc.low > 0.5
        if not (_is_binary(result) and misses_most_events and has_signal) or result.has_threshold:
            return []
        template = mark_for_translation(
            "Only {} of the {} rows of {} are found. To find more, at the price of more false "
            "alarms, set `threshold`, `target_recall` or `costs`."
        )
        hits = _format_hits(result, result.positive)
        return [translate_message(template, language, *hits, _format_event(result))]

    def describe_periods(
        self, results: Sequence[EvaluationRecord], language: Language
    ) -> tuple[str, list[TableColumn]]:
        if not _is_binary(results[0]):
            return super().describe_periods(results, language)
        title = translate_message("Figures by period, for {}", language, _format_event(results[0]))
        gini_column = collect_column(results, "gini", mark_for_translation("Gini"), "z.2f")
        return title, [
            gini_column,
            collect_column(results, "ks", mark_for_translation("KS"), ".2f"),
        ]

    def describe_subgroups(
        self, results: Mapping[str, EvaluationRecord], language: Language
    ) -> tuple[list[str], list[TableColumn]]:
        """Compare each subgroup's flagged fraction with the lowest among the large subgroups."""
        first_name, first = next(iter(results.items()))
        if not _is_binary(first):
            return [], []
        flagged = {name: result.flagged or 0.0 for name, result in results.items()}
        candidates = [x for x in results if x not in (MISSING_LABEL, POOLED_LABEL)] or [first_name]
        large = [name for name in candidates if results[name].rows >= _MIN_REFERENCE_ROWS]
        reference = min(large or candidates, key=flagged.__getitem__)
        ratios = [x / flagged[reference] if flagged[reference] else None for x in flagged.values()]
        recalls = [result.sensitivity for result in results.values()]
        specificities = [result.specificity for result in results.values()]
        alarm_rates = [x and Estimate(1 - x.value, 1 - x.high, 1 - x.low) for x in specificities]
        template = mark_for_translation(
            "Flagged rows are those predicted to be {}. The ratio compares their share with that "
            "in {}, the least flagged subgroup{}."
        )
        qualifier = ""
        if 0 < len(large) < len(candidates):
            qualifier = translate_message(" of {} rows or more", language, _MIN_REFERENCE_ROWS)
        fields = _format_event(first), format_subgroup(reference, language), qualifier
        return [translate_message(template, language, *fields)], [
            TableColumn("flagged", mark_for_translation("flagged"), "%", list(flagged.values())),
            TableColumn("flagged_ratio", mark_for_translation("ratio"), ".2f", ratios),
            TableColumn("recall", mark_for_translation("sensitivity"), "%", recalls),
            TableColumn("specificity", mark_for_translation("specificity"), "%", specificities),
            TableColumn("false_alarms", "", "%", alarm_rates),
        ]


def _is_binary(result: EvaluationRecord) -> bool:
    return len(result.classes) == 2


def _format_event(result: EvaluationRecord) -> str:
    return format_class(result.event_name)


def _format_hits(result: EvaluationRecord, class_index: int) -> tuple[str, str]:
    """Format the counts of a class's correctly predicted rows, and of all its rows."""
    counts = result.confusion[class_index]
    return f"{counts[class_index]:,}", f"{sum(counts):,}"
