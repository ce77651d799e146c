"""The what-if form: its fields, and the expression tree as plain data that its script evaluates."""

from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.expressions import FactorNode, Products, serialize_node
from softrules._utils.text import escape_unprintable
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.explain import feature_distribution as distribution
from softrules.explain.contributions import INTERVAL_COVERAGE, get_interval_margins
from softrules.explain.counterfactual_search import beam_search
from softrules.explain.counterfactual_search.moves import CandidateMoves, build_candidate_moves
from softrules.explain.formatting import get_score_decimals
from softrules.model import Model
from softrules.model.lowering import lower_model
from softrules.model.margins import find_interval_indices
from softrules.reporting.rule_formatting import format_rule
from softrules.reporting.value_formatting import format_value
from softrules.tasks.decision import build_decision_scores
from softrules.tasks.target import MIN_DECISION_MARGIN

_MAX_LISTED_CATEGORIES = 50
_MAX_CHANGED_COLUMNS = 6  # so that the page responds at once
# The script fills in the placeholders.
_MESSAGES = {
    "missing": mark_for_translation("(missing)"),
    "unreadable": mark_for_translation("This cannot be read."),
    "ambiguous": mark_for_translation(
        "This could be {} or {}. Leave out a thousands separator, or add a 0 to decimals."
    ),
    "fraction": mark_for_translation("This could be a fraction. Write it with a percent sign."),
    "readAs": mark_for_translation("Read as {}."),
    "interval": mark_for_translation("90% interval: {} to {}."),
    "score": mark_for_translation("Score: {}."),
    "becomes": mark_for_translation("The prediction would then be {}."),
    "noChange": mark_for_translation(
        "No change of up to {} columns, within the range of training, was found to alter it."
    ),
}


def build_form_data(
    model: Model, values: FloatArray | None, examples: int, language: Language
) -> dict[str, Any]:
    """Return the form's data, with the used columns of the first `examples` rows of `values`."""
    rules, task = model.rules, model.rules.task
    coverage = INTERVAL_COVERAGE if get_interval_margins(model) else None
    used = find_interval_indices(model) if coverage else list(rules.used_indices)
    program, n_outputs = lower_model(model, coverage), len(task.output_names)
    field_indices = {j: index for index, j in enumerate(used)}

    def convert_node(node: Any, data: Any) -> Any:
        """Replace variable indices with field indices."""
        if isinstance(node, Products):
            data[3] = [field_indices[j] for j in node.shifted_variables]
        elif isinstance(node, FactorNode):
            data["variable"] = field_indices[node.variable]
        return data

    decision_scores = build_decision_scores(model.decision, program.outputs, n_outputs)
    steps: dict[str, Any] = {}
    steps["prediction"] = serialize_node(program.prediction, steps, convert_node)
    steps["decision_scores"] = serialize_node(decision_scores, steps, convert_node)
    steps["credit_score"] = serialize_node(program.credit_score, steps, convert_node)
    for name, bound in zip(("low", "high"), program.interval, strict=False):
        steps[name] = serialize_node(bound, steps, convert_node)
    moves = build_candidate_moves(model, used)
    rows = [] if values is None else values[:examples, used].clip(-1e308, 1e308).tolist()
    return {
        "steps": steps,
        "bounds": [program.inputs[j].bounds if j in program.inputs else None for j in used],
        "intercepts": rules.base,
        "classes": list(map(escape_unprintable, rules.classes)),
        "scoredOutputs": list(task.scored_outputs),
        "hasProbabilities": task.link.has_probability_outputs,
        "hasTargetUnits": task.link.has_target_units,
        "digits": get_score_decimals(rules),
        "headings": [task.format_points_heading(k, language) for k in range(n_outputs)],
        "lines": {line.id: field_indices[line.variable] for line in rules.lines},
        "rules": {rule.id: format_rule(rules, rule, language) for rule in rules.rules},
        "fields": [_build_field(model, j, values, moves, language) for j in used],
        "examples": [[None if np.isnan(x) else x for x in row] for row in rows],
        "search": {
            "beamWidth": beam_search.BEAM_WIDTH,
            "maxRefinedSets": beam_search.MAX_REFINED_SETS,
            "backtrackStepCount": beam_search.BACKTRACK_STEP_COUNT,
            "minMargin": MIN_DECISION_MARGIN,
            "maxColumns": _MAX_CHANGED_COLUMNS,
        },
        "messages": {key: translate_message(text, language) for key, text in _MESSAGES.items()},
    }


def _build_field(
    model: Model, index: int, X: FloatArray | None, moves: CandidateMoves, language: Language
) -> dict[str, Any]:
    """Return a field. It starts at a common value or a round one near the median, not a row's."""
    variable, column = model.rules.variables[index], model.schema.columns[index]
    mask = moves.variable_indices == index
    values, weights = distribution.estimate_distribution(model, index, X)
    field: dict[str, Any] = {
        "name": escape_unprintable(variable.name),
        "kind": variable.kind,
        "moves": moves.values[mask].tolist(),
        "isBreakpoint": moves.is_breakpoint[mask].astype(int).tolist(),
        "codes": moves.special_codes.get(index, ()),
    }
    if variable.kind == "category":
        codes = distribution.get_visible_categories(model, index)
        if len(codes) > _MAX_LISTED_CATEGORIES:
            # A category that the page does not name scores as any other value does.
            referenced = distribution.get_referenced_categories(model.rules, index)
            terms = model.margins.spread if model.margins else ()
            referenced += [
                int(column.codes[x])
                for term in terms
                if term.column == column.name
                for x in term.categories
            ]
            codes = sorted({*referenced, *map(int, field["moves"])})
        is_seen = values >= 0
        counts = np.bincount(values[is_seen].astype(int), weights[is_seen], len(variable.terms))
        options = [(code, escape_unprintable(variable.terms[code])) for code in codes]
        return field | {"options": options, "start": max(codes, key=counts.__getitem__, default=-1)}
    extent = distribution.estimate_feature_range(model, index)
    bounds = (format_value(variable, float(f"{x:.10g}")) for x in (extent.low, extent.high))
    warning = mark_for_translation("Outside the range of training, which is {} to {}.")
    median = min(field["moves"], key=lambda x: abs(x - extent.median), default=extent.median)
    majority_codes = (code for code in extent.special_codes if weights[values == code].sum() > 0.5)
    return field | {
        "start": next(majority_codes, median),
        "low": extent.low,
        "high": extent.high,
        "spread": extent.spread,
        "unit": column.unit or "",
        "decimal": column.decimal,
        "missing": list(column.missing_numbers),
        "hasTime": column.fractional or bool(extent.low % 1 or extent.high % 1),
        "rangeWarning": translate_message(warning, language, *bounds),
    }
