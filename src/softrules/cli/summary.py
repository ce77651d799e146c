"""The summary of a table and its model that `softrules fit` prints, as text or as JSON."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from softrules._utils.text import escape_unprintable, format_name
from softrules._utils.translation import mark_for_translation
from softrules.cli.flags import substitute_flags
from softrules.data.in_memory import InMemoryDataset
from softrules.data.loader import LoadResult
from softrules.model import Model
from softrules.model.redaction import find_unscored_categories
from softrules.reporting.metric_formatting import build_metric_table, format_leak_warning
from softrules.reporting.results import EvaluationResult, to_evaluation_result

_MAX_LISTED_ITEMS = 40
_HEADING_BY_KIND = {"number": "Numbers", "date": "Dates", "category": "Categories"}


def format_summary_json(model: Model, loaded: LoadResult) -> str:
    schema, audit = model.schema, model.audit
    labels = model.labels.values if model.labels else ()
    held_out = to_evaluation_result(audit.held_out) if audit.held_out else None
    periods = held_out.periods if held_out else {}
    summary = {
        "task": model.rules.task.name,
        "rows": audit.rows,
        "unlabelled_rows": loaded.table.missing_target_count,
        "features": schema.names,
        "kinds": {column.name: column.kind for column in schema.columns},
        "left_out": {column.name: column.reason for column in schema.left_out},
        "notes": [substitute_flags(note) for note in _iter_notes(model, loaded)],
        "target": schema.target,
        "classes": labels,
        "event": labels[model.rules.event] if len(labels) == 2 else None,
        "rules": len(model.rules),
        "decision": msgspec.structs.asdict(model.decision) | {"reason": str(model.decision.reason)},
        "leaks": audit.leaks,
        "held_out": held_out and held_out.to_dict(),
        "periods": {name: to_evaluation_result(x).to_dict() for name, x in periods.items()},
        "stability": msgspec.to_builtins(audit.stability),
    }
    return json.dumps(summary)


def format_summary_text(model: Model, loaded: LoadResult) -> str:
    audit, language = model.audit, model.rules.language
    lines = list(map(escape_unprintable, _iter_notes(model, loaded)))
    lines += [_format_items(*entry) for entry in _describe_table(model, loaded).items()]
    leaks = (escape_unprintable(format_leak_warning(name, language)) for name in audit.leaks)
    blocks = [
        substitute_flags("\n".join(filter(None, lines))),
        str(model.rules),
        str(audit.stability or ""),
        model.rules.task.format_decision(model.decision, language),
        *(_format_metrics(to_evaluation_result(audit.held_out)) if audit.held_out else ()),
        "\n".join(f"Warning: {leak}" for leak in leaks),
    ]
    return "\n\n".join(filter(None, blocks))


def _iter_notes(model: Model, loaded: LoadResult) -> Iterator[str]:
    yield from dict.fromkeys([*loaded.table.notes, *loaded.schema_notes])
    case_variants = defaultdict(list)
    for label in model.rules.classes:
        case_variants[label.casefold()].append(format_name(label))
    for names in case_variants.values():
        if len(names) > 1:
            yield f"The labels {' and '.join(names)} differ only by case, and are separate classes."
    if group := model.schema.group:
        yield (
            f"{format_name(group)} is an identifier whose values repeat, so it is no feature. It "
            "groups the folds, unless `groups` names another column."
        )


def _describe_table(model: Model, loaded: LoadResult) -> dict[str, list[str]]:
    """Return the items under each heading: the rows, the target and the columns."""
    schema, table = model.schema, loaded.table
    items = {"Rows": [f"{model.audit.rows:,}"], "Target": [format_name(schema.target)]}
    if model.audit.weighted and isinstance(loaded.dataset, InMemoryDataset):
        items["Rows"].append(f"with weights that sum to {loaded.dataset.batch.weight.sum():,.10g}")
    items |= loaded.dataset.target.describe_training(table.class_counts, table.parser.is_declared)
    items |= {heading: [] for heading in _HEADING_BY_KIND.values()}
    for column in schema.columns:
        suffix = f" ({len(column.categories):,})" if column.categories else ""
        items[_HEADING_BY_KIND[column.kind]].append(format_name(column.name) + suffix)
    excluded = [f"{format_name(column.name)} ({column.reason})" for column in schema.left_out]
    if count := table.missing_target_count:
        excluded.insert(0, f"{count:,} row{'s' * (count > 1)} with no {table.parser.value_noun}")
    return items | {"Left out": excluded, "Too rare": _list_unscored_categories(model)}


def _list_unscored_categories(model: Model) -> list[str]:
    """Count, without naming them, each used column's categories that are too rare to score."""
    unscored, columns = find_unscored_categories(model), model.schema.columns
    return [
        f"{format_name(columns[j].name)} (no points for {len(codes):,} of its categories)"
        for j, codes in unscored.items()
        if j in model.rules.used_indices
    ]


def _format_metrics(result: EvaluationResult) -> list[str]:
    table = build_metric_table(result, result.language, mark_for_translation("Held-out quality"))
    periods = str(result.by_period()) if result.periods else ""
    bands = str(result.score_bands()) if result.scale else ""
    return [substitute_flags(str(table)), periods, bands]


def _format_items(heading: str, items: list[str]) -> str:
    """Return `heading` and `items`, wrapped between items only, or "" if there are no `items`."""
    if len(items) > _MAX_LISTED_ITEMS:
        items = [*items[:_MAX_LISTED_ITEMS], f"and {len(items) - _MAX_LISTED_ITEMS:,} more"]
    wrapper = textwrap.TextWrapper(100, f"{heading:12}", " " * 12)
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return wrapper.fill(", ".join(item.replace(" ", "\0") for item in items)).replace("\0", " ")
