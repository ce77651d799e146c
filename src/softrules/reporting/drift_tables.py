"""Tables of a batch against the training rows: the predictions, and the bins of one column."""

import math
from typing import Any, NamedTuple

from softrules._utils.text import choose_number_format, format_name, format_number, format_percent
from softrules._utils.translation import Language, translate_message
from softrules.model import Model
from softrules.model.structure import Variable
from softrules.model.training_summary import ColumnHistogram
from softrules.reporting.result_table import ResultTable
from softrules.reporting.value_formatting import format_value
from softrules.schema.columns import Column


class DecisionDrift(NamedTuple):
    """The fraction of rows predicted as the class at `output_index`, or the mean prediction."""

    output_index: int
    in_training: float | None
    in_batch: float | None
    is_shifted: bool


def build_decision_table(
    model: Model, decisions: list[DecisionDrift], language: Language
) -> ResultTable:
    rules, cells, records = model.rules, [], []
    has_rates = rules.task.link.has_probability_outputs
    for k, old, new, is_shifted in decisions:
        name = rules.classes[k] if has_rates else rules.target
        spec = "%" if has_rates else choose_number_format(max(abs(old or 0), abs(new or 0)))
        status = translate_message("shifted", language) * is_shifted
        cells.append(
            (format_name(name), format_number(old, spec), format_number(new, spec), status)
        )
        records.append(
            {"prediction": name, "in_training": old, "in_batch": new, "shifted": is_shifted}
        )
    title = translate_message("Decision rate" if has_rates else "Mean prediction", language)
    subject = translate_message("predicted as" if has_rates else "target", language)
    notes = filter(None, [rules.task.format_decision(model.decision, language)])
    header = [subject, *_format_sample_headings(language), ""]
    return ResultTable(title, header, cells, records, list(notes), (0, 3))


def build_bin_table(
    model: Model, column: Column, histogram: ColumnHistogram, counts: Any, language: Language
) -> ResultTable:
    """Tabulate the bins that have rows in training or in `counts`. The score's name is empty."""
    if column.kind == "category":
        labels = [
            *map(format_name, histogram.categories),
            translate_message("(another value)", language),
        ]
    else:
        is_probability = not column.name and model.rules.task.link.has_probability_outputs
        labels = _format_ranges(column, histogram.edges, is_probability, language)
    labels.append(translate_message("(missing)", language))
    old_total, new_total = sum(histogram.counts), float(counts.sum()) or 1.0
    records: list[dict[str, Any]] = [
        {"bin": label, "in_training": old / old_total, "in_batch": new / new_total}
        for label, old, new in zip(labels, histogram.counts, counts.tolist(), strict=True)
        if old or new
    ]
    cells = [
        (x["bin"], format_percent(x["in_training"]), format_percent(x["in_batch"])) for x in records
    ]
    title = (
        format_name(column.name) if column.name else model.rules.task.format_score_subject(language)
    )
    return ResultTable(title, ["", *_format_sample_headings(language)], cells, records)


def format_bound(column: Column, value: float) -> str:
    """Format an encoded number or date of `column`."""
    return format_value(Variable(column.name, column.kind, (), (column.low, column.high)), value)


def _format_sample_headings(language: Language) -> list[str]:
    return [translate_message("in training", language), translate_message("now", language)]


def _format_ranges(
    column: Column, edges: tuple[float, ...], is_probability: bool, language: Language
) -> list[str]:
    """Return a label for each bin that `edges` delimit. An edge belongs to the bin below it."""
    if not edges:
        return [translate_message("any value", language)]
    is_integral = bool(column.name) and not column.fractional

    def format_edge(value: float) -> str:
        return f"{100 * value:.12g}%" if is_probability else format_bound(column, value)

    ends = [format_edge(math.floor(x) if is_integral else x) for x in edges]
    starts = [format_edge(math.floor(x) + 1) for x in edges] if is_integral else ends
    return [
        translate_message("up to {}", language, ends[0]),
        *(
            start if start == end else translate_message("{} to {}", language, start, end)
            for start, end in zip(starts, ends[1:], strict=False)
        ),
        translate_message("after {}" if column.kind == "date" else "over {}", language, ends[-1]),
    ]
