"""The audit record as the report's text."""

import numpy as np

from softrules._utils.text import escape_unprintable, quote_text
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.model import Model
from softrules.model.margins import find_interval_indices, find_spread_indices


def format_audit_record(model: Model, examples: int, language: Language) -> dict[str, list[str]]:
    """Return the lines of text under each heading. An unused column appears by name only."""
    rules, audit, none = model.rules, model.audit, translate_message("None", language)
    labels = list(map(quote_text, rules.classes))
    costs = [
        translate_message("{} predicted as {}: {}", language, labels[i], labels[j], f"{cost:g}")
        for (i, j), cost in np.ndenumerate(np.array(model.decision.costs or audit.costs or ()))
        if cost
    ]
    unused = sorted(set(range(len(rules.variables))).difference(find_interval_indices(model)))
    spread_names = (rules.variables[j].name for j in find_spread_indices(model))
    dropped = [f"{c.name} ({translate_message(c.reason, language)})" for c in model.schema.left_out]
    parameters = (f"{name}={value!r}" for name, value in model.parameters.items())
    edits = [translate_message(edit, language) for edit in audit.edits]
    refits = [
        translate_message("{} rows, with the data hash {}", language, f"{x.rows:,}", x.data_hash)
        for x in audit.refits
    ]
    decision = rules.task.format_decision(model.decision, language)
    entries = {
        mark_for_translation("Made by"): [f"softrules {audit.version}, {model.estimator}"],
        mark_for_translation("Training rows"): [f"{audit.rows:,}"],
        mark_for_translation("Columns"): [f"{len(model.schema.names):,}"],
        mark_for_translation("Data hash"): [audit.data_hash],
        mark_for_translation("Refitted or recalibrated on"): refits,
        mark_for_translation("Seed"): ["" if audit.seed is None else str(audit.seed)],
        mark_for_translation("Classes"): [", ".join(rules.classes)],
        mark_for_translation("Decision rule"): [decision],
        mark_for_translation("Cost of errors"): costs,
        mark_for_translation("Interval width depends on"): [", ".join(spread_names)],
        mark_for_translation("Not used"): [", ".join(rules.variables[j].name for j in unused)],
        mark_for_translation("Left out"): dropped,
        mark_for_translation("Parameters"): [", ".join(parameters)],
        mark_for_translation("Edits"): edits or [none],
        mark_for_translation("Data rows in this page"): [f"{examples:,}" if examples else none],
    }
    return {
        translate_message(heading, language): list(map(escape_unprintable, texts))
        for heading, texts in entries.items()
        if any(texts)
    }
