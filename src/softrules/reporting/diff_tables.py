"""The tables that compare two models."""

from collections.abc import Sequence
from typing import Any

from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.metrics.results import EvaluationRecord
from softrules.reporting.metric_formatting import list_metrics
from softrules.reporting.result_table import ResultTable

_VERSIONS = mark_for_translation("old"), mark_for_translation("new")


def build_change_table(records: Sequence[dict[str, Any]], language: Language) -> ResultTable:
    """Return a row for each model that has an entry in `records`, the fields of `ModelChange`."""
    cells = []
    for record in records:
        labels = [translate_message(record[key], language) for key in ("change", "kind")]
        for version in _VERSIONS:
            if (text := record[version]) is not None:
                suffix = "" if (entry_id := record[f"{version}_id"]) is None else f" #{entry_id}"
                cells.append((*labels, translate_message(version, language) + suffix, text))
                labels = ["", ""]
    title = mark_for_translation("Changes from the old model to the new one")
    if not cells:
        title = mark_for_translation("The two models have the same lines, rules and decision.")
    return ResultTable(translate_message(title, language), (), cells, records, (), range(4))


def build_metric_diff_table(old: EvaluationRecord, new: EvaluationRecord) -> ResultTable:
    """Return the metrics that both results have, side by side in the language of `new`."""
    language, cells = new.language, []
    old_metrics = {metric.key: metric for metric in list_metrics(old, language)}
    for metric in list_metrics(new, language):
        if (previous := old_metrics.get(metric.key)) and previous.estimate and metric.estimate:
            pair = previous._replace(format_spec=metric.format_spec), metric
            texts = (f"{m.value_text} ({m.format_interval(language)})" for m in pair)
            cells.append((metric.name, *texts))
    old_note = mark_for_translation(
        "The old model was fitted to these rows, or to some of them, which flatters it."
    )
    new_note = mark_for_translation(
        "The new model was fitted to these rows, or to some of them, which flatters it."
    )
    overlaps = {old_note: old.seen, new_note: new.seen}
    notes = [translate_message(note, language) for note, seen in overlaps.items() if seen]
    title = translate_message("Quality on {} rows, with 95% intervals", language, f"{new.rows:,}")
    header = "", *(translate_message(version, language) for version in _VERSIONS)
    return ResultTable(title, header, cells, (), notes, text_columns=(0, 1, 2))
