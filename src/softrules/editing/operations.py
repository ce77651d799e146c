"""Edits of single lines, rules and terms. Each returns a new model whose audit log records it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.text import format_name
from softrules._utils.translation import mark_for_translation, translate_message, translate_term
from softrules.editing.audit_log import apply_edit, get_next_id
from softrules.editing.restoration import restore_columns
from softrules.editing.rule_parser import find_mentioned_variables, parse_rule, parse_value
from softrules.learners.row_counts import (
    are_counts_equal,
    has_same_row_counts,
    round_counts,
    sum_line_weights,
)
from softrules.model import Model
from softrules.model.firing import compute_firings, pack_antecedents
from softrules.model.plan import Factor, build_factor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Line, Rule, compute_knots
from softrules.reporting import rule_formatting
from softrules.reporting.line_cells import find_padded_end
from softrules.reporting.rule_formatting import format_rule, format_rule_points
from softrules.reporting.value_formatting import format_term, format_value
from softrules.schema.cells import to_canonical_text
from softrules.schema.encoding import encode_table
from softrules.schema.table import format_item_list
from softrules.tasks.weights import check_nonzero_weight, validate_sample_weight

Points = float | Mapping[Any, float]
RuleKey = int | str  # an id, or the column name of a line


def drop_rules(model: Model, ids: RuleKey | Iterable[RuleKey], will_refit: bool = False) -> Model:
    """Return `model` without the lines and rules in `ids`."""
    rules = model.rules
    keys = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    dropped_ids = {_find_rule(rules, key).id for key in keys}
    shifting_layers = (x for x in rules.layers[:-1] if x.shift and np.any(x.shift.projection))
    shifting_ids = dropped_ids & {rule.id for layer in shifting_layers for rule in layer.rules}
    if shifting_ids and not will_refit:
        cause = f"rule {min(shifting_ids)} shifts the input of later layers"
        raise InputError(f"{cause}: give X and y, to refit them")
    layers = []
    for layer in rules.layers:
        indices = [k for k, rule in enumerate(layer.rules) if rule.id not in dropped_ids]
        if shift := layer.shift:
            shift = replace(shift, weights=tuple(shift.weights[k] for k in indices))
        layers.append(Layer(tuple(layer.rules[k] for k in indices), shift))
    lines = tuple(line for line in rules.lines if line.id not in dropped_ids)
    return apply_edit(model, replace(rules, lines=lines, layers=tuple(layers)))


def add_rule(
    model: Model, text: str, X: Any, sample_weight: Any = None, points: Points | None = None
) -> Model:
    """Append the rule in `text`, with its coverage on `X`. Its `points` default to zero."""
    model = restore_columns(model, X, find_mentioned_variables(model.rules, text))
    rules, language = model.rules, model.rules.language
    conditions = parse_rule(rules, text)
    column_indices = {*rules.used_indices, *(c.variable for c in conditions)}
    encoded_rows, weights = _encode_rows(model, X, sample_weight, column_indices)
    *_, (inputs, _) = rules.engine.iter_layers(encoded_rows)

    def compute_coverage(*conditions: Condition) -> float:
        firing = compute_firings(pack_antecedents(rules.variables, [conditions]), inputs)[0]
        return float(np.average(firing, weights=weights))

    def fill_missing_membership(condition: Condition) -> Condition:
        """Reuse the model's last equivalent condition, or default to the mean membership."""
        j, factor = condition.variable, _build_key(rules, condition)
        for existing in (c for rule in rules.rules[::-1] for c in rule.conditions):
            if existing.variable == j and _build_key(rules, existing) == factor:
                return existing
        is_presence_test = rule_formatting.is_presence_test(rules.variables[j], condition)
        if condition.missing or is_presence_test or model.schema.columns[j].has_missing:
            return condition
        present_fraction = 1 - compute_coverage(Condition(j, (), 1.0))
        mean = compute_coverage(condition) / present_fraction if present_fraction > 1e-9 else 0.0
        return replace(condition, missing=min(round(mean, 2), 0.99))  # 1 would print "or missing".

    conditions = tuple(map(fill_missing_membership, conditions))
    keys = {_build_key(rules, condition) for condition in conditions}
    for rule in rules.rules:
        if {_build_key(rules, condition) for condition in rule.conditions} == keys:
            raise InputError(f"the model has this rule already, as rule {rule.id}")
    zeros = (0.0,) * len(rules.base)
    new_points = None if points is None else _parse_points(rules, points, zeros)
    _check_monotone_rule(rules, conditions, new_points)
    rule = Rule(get_next_id(model), conditions, new_points or zeros, compute_coverage(*conditions))
    if has_same_row_counts(rules, encoded_rows, weights):
        rule = replace(rule, row_count=round_counts(rule.coverage * weights.sum(keepdims=True))[0])
    *earlier_layers, last_layer = rules.layers
    if shift := last_layer.shift:
        shift = replace(shift, weights=(*shift.weights, (0.0,) * len(shift.projection)))
    layers = (*earlier_layers, Layer((*last_layer.rules, rule), shift))
    fields = rule.id, format_rule(rules, rule, language)
    note = translate_message("Added rule #{}: {}", language, *fields)
    if new_points:
        points_text = format_rule_points(rules, new_points)
        note = translate_message("Added rule #{}: {} ({})", language, *fields, points_text)
    return apply_edit(model, replace(rules, layers=layers), note, rows=(encoded_rows, weights))


def set_points(
    model: Model, key: RuleKey, value: Any, points: Points, X: Any, sample_weight: Any = None
) -> Model:
    """Set a line's `points` at the knot `value` (None: missing), and its mean and spread on `X`."""
    if not isinstance(line := _find_rule(model.rules, key), Line):
        raise InputError(f"#{line.id} is a rule: drop it, and add it again with other points")
    model = restore_columns(model, X, [line.variable])
    rules, language = model.rules, model.rules.language
    variable, knot = rules.variables[line.variable], _encode_knot(model, line.variable, value)
    row = np.zeros((1, len(rules.variables)))
    row[0, line.variable] = knot
    old_points = tuple(_compute_contributions(rules, line, row)[0].tolist())
    new_points = _parse_points(rules, points, old_points)
    if np.isnan(knot):
        knot_text = translate_message("missing", language)
        line = replace(line, missing=new_points, missing_errors=())
    else:
        if variable.kind == "category":
            knot_text = format_term(variable, int(knot), language)
        else:
            knot_text = format_value(variable, knot)
        by_knot = dict(zip(line.corners, line.points, strict=True)) | {knot: new_points}
        for side in () if knot in line.codes else (-1, 1):
            # An open range, such as "850 or more", stays constant up to its special codes.
            ends = [line.corners[k] for k in find_padded_end(variable, line, side)]
            if ends and side * knot >= side * ends[-1]:
                by_knot |= {x: new_points for x in ends if side * x > side * knot}
        knots = tuple(sorted(by_knot))
        line = replace(line, corners=knots, points=tuple(by_knot[k] for k in knots), errors=())
    trend = [
        row[0] for x, row in zip(line.corners, line.points, strict=True) if x not in line.codes
    ]
    if any(variable.monotone * (right - left) < 0 for left, right in pairwise(trend)):
        raise InputError(f"`points` would violate the monotone constraint on {variable.name!r}")
    encoded_rows, weights = _encode_rows(model, X, sample_weight, [line.variable])
    line = _update_row_counts(rules, line, encoded_rows[:, line.variable], weights)
    contributions = _compute_contributions(rules, line, encoded_rows)
    mean = np.average(contributions, 0, weights)
    spread = np.average(((contributions - mean) ** 2).sum(axis=1), weights=weights) ** 0.5
    line = replace(line, mean=tuple(mean.tolist()), spread=float(spread))
    old_points = tuple(round(p, rule_formatting.count_point_decimals(rules)) for p in old_points)
    texts = format_rule_points(rules, old_points), format_rule_points(rules, new_points)
    fields = line.id, format_name(variable.name), knot_text, *texts
    note = translate_message("Set line #{}, {}, at {}: {} → {}", language, *fields)
    lines = tuple(line if other.id == line.id else other for other in rules.lines)
    return apply_edit(model, replace(rules, lines=lines), note, rows=(encoded_rows, weights))


def rename_terms(model: Model, feature: str, names: Mapping[str, str] | Sequence[str]) -> Model:
    """Rename the terms of a numeric or date `feature`: some by a mapping, or all in order."""
    rules, language = model.rules, model.rules.language
    variables = {variable.name: variable for variable in rules.variables}
    if (old := variables.get(feature)) is None:
        features = format_item_list(variables)
        raise InputError(f"the model has no feature {feature!r}: it has {features}")
    if old.kind == "category":
        raise InputError(f"the terms of {feature!r} are categories, which cannot be renamed")
    if not old.terms:
        raise InputError(f"{feature!r} has no terms, because no line or rule uses it")
    if isinstance(names, Mapping):
        translated = [translate_term(term, language) for term in old.terms]
        renames = {str(term): name for term, name in names.items()}
        if unknown := format_item_list(sorted(renames.keys() - {*old.terms, *translated})):
            terms = format_item_list(translated)
            raise InputError(f"{feature!r} has no term {unknown}: it has {terms}")
        names = [renames.get(t, renames.get(translate_term(t, language), t)) for t in old.terms]
    if isinstance(names, str) or len(names) != len(old.terms):
        terms = format_item_list(old.terms)
        raise InputError(f"{feature!r} needs {len(old.terms)} names, to replace {terms}")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"`names` must hold non-empty strings, not {names!r}")
    if len({translate_term(name, "zh") for name in names}) < len(names):
        raise InputError(f"the terms of {feature!r} must be distinct: {format_item_list(names)}")
    variables[feature] = new = replace(old, terms=tuple(names))
    texts = (", ".join(format_term(v, k, language) for k in range(len(names))) for v in (old, new))
    template = mark_for_translation("Renamed the terms of {}: {} → {}")
    note = translate_message(template, language, format_name(feature), *texts)
    return apply_edit(model, replace(rules, variables=tuple(variables.values())), note)


def _update_row_counts(
    rules: RuleBase, line: Line, values: FloatArray, weights: FloatArray
) -> Line:
    """Recount an edited `line` if it has a new knot, provided that `values` are of training."""
    variable, [old] = rules.variables[line.variable], (x for x in rules.lines if x.id == line.id)
    if variable.kind == "category" or not old.row_counts or line.corners == old.corners:
        return line
    if are_counts_equal(old.row_counts, sum_line_weights(old, variable, values, weights)):
        counts = sum_line_weights(line, variable, values, weights)
        return replace(line, row_counts=round_counts(counts))
    # The new knot takes an unknown weight from its neighbors.
    [index] = (k for k, knot in enumerate(line.corners) if knot not in old.corners)
    row_counts = [*old.row_counts[:index], None, *old.row_counts[index:]]
    for k in range(max(index - 1, 0), min(index + 2, len(line.corners))):
        row_counts[k] = None
    return replace(line, row_counts=tuple(row_counts))


def _find_rule(rules: RuleBase, key: RuleKey) -> Line | Rule:
    if isinstance(key, str):
        lines = {rules.variables[line.variable].name: line for line in rules.lines}
        if key in lines:
            return lines[key]
        raise InputError(f"{key!r} has no line: the lines are {format_item_list(lines) or 'none'}")
    if matches := [rule for rule in rules if rule.id == key]:
        return matches[0]
    ids = format_item_list(rule.id for rule in rules)
    raise InputError(f"there is no rule {key!r}: the ids are {ids}")


def _encode_rows(
    model: Model, X: Any, sample_weight: Any, column_indices: Iterable[int]
) -> tuple[FloatArray, FloatArray]:
    encoded_rows = encode_table(model.schema, X, sorted(column_indices))
    if not len(encoded_rows):
        raise InputError("X has no rows")
    weights = validate_sample_weight(sample_weight, len(encoded_rows))
    check_nonzero_weight(weights)
    return encoded_rows, weights


def _build_key(rules: RuleBase, condition: Condition) -> Factor:
    """Return a key that is equal for equivalent conditions, ignoring an imputed `missing`."""
    explicit = replace(condition, missing=float(condition.missing == 1))
    return build_factor(rules.variables[condition.variable], explicit)


def _encode_knot(model: Model, index: int, value: Any) -> float:
    """Encode a `value` of the column at `index`. A missing value gives NaN."""
    column = model.schema.columns[index]
    if pd.isna(value) or (value == "missing" and value not in column.codes):
        return np.nan
    if column.kind != "category":
        return parse_value(model.rules.variables[index], str(value))
    if (code := column.encode_category(to_canonical_text(value), isinstance(value, str))) < 0:
        categories = format_item_list(column.categories)
        raise InputError(f"{column.name!r} has no category {value!r}: it has {categories}")
    return float(code)


def _compute_contributions(rules: RuleBase, line: Line, X: FloatArray) -> FloatArray:
    """Return the contributions (rows × scores) of `line` alone."""
    return replace(rules, lines=(line,), layers=(Layer(()),)).engine.compute_contributions(X)[:, 0]


def _parse_points(rules: RuleBase, points: Points, defaults: Sequence[float]) -> tuple[float, ...]:
    """Return a number per score. With several scores, a class not in `points` gets its default."""
    values: list[Any] = [points]
    if isinstance(points, Mapping):
        by_class = {str(label): value for label, value in points.items()}
        if unknown := format_item_list(sorted(by_class.keys() - set(rules.classes))):
            classes = format_item_list(rules.classes) or "none"
            raise InputError(f"`points` names {unknown}, but the classes are {classes}")
        defaults = defaults if len(defaults) > 1 else (0.0, 0.0)
        values = list(map(by_class.get, rules.classes, defaults)) or values
    if len(values) < len(rules.base):
        raise InputError(f"give `points` by class, such as {{{rules.classes[0]!r}: 1.5}}")
    try:
        numbers = np.array([float(value) for value in values])
    except (TypeError, ValueError) as error:
        raise InputError(f"`points` must be a number, not {points!r}") from error
    if not (np.abs(numbers) < 1e99).all():
        raise InputError(f"`points` must be finite, not {points!r}")
    if len(numbers) > len(rules.base):
        numbers = rules.task.link.collapse_class_scores(numbers)
    return tuple(float(f"{number:.12g}") for number in numbers)


def _check_monotone_rule(
    rules: RuleBase, conditions: Sequence[Condition], points: Sequence[float] | None
) -> None:
    """Require the rule to be monotone by itself: without `points`, for points of either sign."""
    constrained = [(v, c) for c in conditions if (v := rules.variables[c.variable]).monotone]
    steps = [
        variable.monotone * (right - left)
        for variable, condition in constrained
        for (_, left), (_, right) in pairwise(compute_knots(variable, condition))
    ]
    if not any(all(step * sign >= 0 for step in steps) for sign in points or (1, -1)):
        names = format_item_list(variable.name for variable, _ in constrained)
        raise InputError(f"this rule would violate the monotone constraint on {names}")
