"""The invariants of a model, beyond the types of its fields."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, pairwise
from operator import le, lt
from typing import Any

from softrules.model.fitted_model import AuditRecord, Model
from softrules.model.margins import check_margins
from softrules.model.redaction import UnusedColumns
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Line, Variable
from softrules.schema.columns import Column, Schema
from softrules.schema.limits import MAX_COLUMNS
from softrules.tasks.decision import Matrix

LABEL_DTYPE = re.compile(r"[<>|](b1|[iuf][1248]|O|[US]\d{1,5}|[Mm]8\[[A-Za-z]{1,2}\])")
# Sums and products of smaller points cannot overflow.
_MAX_POINTS = 1e100
_MEMBERSHIP_SHAPES = ((0, 1), (1, 0), (0, 1, 0), (0, 1, 1, 0), (1, 0, 1), (1, 0, 0, 1))
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_897  # the start of the year 1 and the end of 9999


def validate_model(model: Model, unused: Sequence[UnusedColumns] = ()) -> None:
    """Raise a ValueError that names the first invariant that `model` and `unused` violate."""
    rules = model.rules
    problem = f"the estimator {model.estimator[:60]!r} is unknown for the task {rules.task_name!r}"
    _check_invariant(model.estimator in rules.task.estimator_names.values(), problem)
    rules.task.validate_model(len(model.labels.values) if model.labels else 0, model.decision)
    if labels := model.labels:
        _check_invariant(_is_distinct(labels.values), "labels.values has a duplicate")
        _check_invariant(LABEL_DTYPE.fullmatch(labels.dtype), "labels.dtype is not supported")
    _check_invariant(
        _is_finite([model.decision.threshold or 0]), "decision.threshold is not finite"
    )
    _check_costs(model.decision.costs, len(rules.classes))
    n_scores = len(rules.task.scored_outputs)
    _check_invariant(_is_points_row(rules.base, n_scores), "rules.base needs a number per score")
    if scale := rules.scale:
        _check_invariant(len(rules.classes) == 2, "a score scale needs two classes")
        numbers = (scale.score, scale.odds, scale.doubling)
        _check_invariant(
            _is_points_row(numbers, 3) and min(numbers[1:]) > 0, "the score scale is out of range"
        )
    _check_schema(model.schema, unused)
    _check_invariant(
        len(rules.variables) == len(model.schema.columns), "rules.variables needs one per column"
    )
    for variable, column in zip(rules.variables, model.schema.columns, strict=True):
        _check_variable(variable, column)
    _check_invariant(rules.layers, "rules.layers is empty")
    counts = [rules.row_count, *(rule.row_count for rule in rules.rules)]
    counts += [count for line in rules.lines for count in line.row_counts]
    _check_invariant(all(0 <= x < math.inf for x in filter(None, counts)), "a row count is invalid")
    _check_invariant(
        _is_distinct([rule.id for rule in rules]), "two lines or rules have the same id"
    )
    _check_invariant(
        _is_distinct([line.variable for line in rules.lines]), "a variable has two lines"
    )
    is_flat = len(rules.layers) == 1 and not rules.layers[0].shift
    _check_invariant(is_flat or not rules.lines, "a deep model cannot have lines")
    for line in rules.lines:
        _check_line(rules, line)
    for layer in rules.layers:
        _check_layer(rules, layer)
    _check_audit(model.audit, rules)
    check_margins(model)


def _check_invariant(is_valid: Any, problem: str) -> None:
    if not is_valid:
        raise ValueError(problem)


def _is_distinct(items: Collection[Any]) -> bool:
    return len(set(items)) == len(items)


def _is_finite(numbers: Iterable[float]) -> bool:
    return all(map(math.isfinite, numbers))


def _is_points_row(numbers: Collection[float], length: int) -> bool:
    return len(numbers) == length and sum(map(abs, numbers)) < _MAX_POINTS


def _check_schema(schema: Schema, unused: Sequence[UnusedColumns]) -> None:
    names, features = schema.names, [column.name for column in schema.columns]
    _check_invariant(
        len(names) <= MAX_COLUMNS, f"schema.names has more than {MAX_COLUMNS:,} columns"
    )
    for run in unused:
        is_in_range = 0 <= run.before <= len(schema.columns) and not run.like.categories
        _check_invariant(is_in_range and not run.like.rare, "an entry of unused is out of range")
        features += run.names
    other_names = set(names)
    _check_invariant(len(other_names) == len(names), "two columns have the same name")
    other_names.difference_update(features)
    is_partition = len(other_names) + len(features) == len(names)
    _check_invariant(is_partition, "a column is repeated, or is not in schema.names")
    _check_invariant(
        0 <= (schema.target_position or 0) <= len(names), "target_position is out of range"
    )


def _check_variable(variable: Variable, column: Column) -> None:
    name, peaks, widths = f"the variable {variable.name[:60]!r}", variable.peaks, variable.widths
    _check_invariant(
        (variable.name, variable.kind) == (column.name, column.kind), f"{name} is not in the schema"
    )
    _check_invariant(
        _is_finite(chain(peaks, widths, (column.low, column.high))), f"{name} is not finite"
    )
    _check_invariant(variable.monotone in (-1, 0, 1), f"{name} has an unknown monotone direction")
    if variable.kind == "category":
        _check_invariant(variable.terms == column.categories, f"{name} differs from its categories")
        _check_invariant(_is_distinct(variable.terms), f"{name} repeats a category")
        is_in_range = all(0 <= k < len(variable.terms) for k in (*column.rare, *variable.rare))
        _check_invariant(is_in_range, f"{name} marks an unknown category as rare")
        is_permutation = sorted(variable.order) in ([], list(range(len(variable.terms))))
        _check_invariant(is_permutation, f"{name} has an order that is not of its categories")
        _check_invariant(not peaks and not widths, f"{name} is a category, but has peaks")
        return
    _check_invariant(len(peaks) == len(variable.terms), f"{name} needs a peak per term")
    is_increasing = all(map(le if widths else lt, peaks, peaks[1:]))
    _check_invariant(is_increasing, f"{name} has peaks that do not increase")
    has_widths = len(widths) == len(peaks) and all(width > 0 for width in widths)
    _check_invariant(has_widths or not widths, f"{name} needs a positive width per term")
    if ends := variable.ends:
        intervals = zip(peaks, ends, (*peaks[1:], math.inf), strict=False)
        is_valid = len(ends) == len(peaks) and all(a <= b < c for a, b, c in intervals)
        _check_invariant(
            is_valid and not widths, f"{name} needs an end between each peak and the next"
        )
    if variable.kind == "date":
        is_in_range = all(_FIRST_DAY <= peak <= _LAST_DAY for peak in (*peaks, *ends))
        _check_invariant(is_in_range, f"{name} has a peak outside the date range")


def _check_knots(variable: Variable, knots: Sequence[float], owner: str) -> None:
    _check_invariant(not variable.widths, f"{owner} has corners on Gaussian terms")
    is_increasing = _is_finite(knots) and all(map(lt, knots, knots[1:]))
    _check_invariant(is_increasing, f"{owner} has corners that do not increase")
    is_in_range = all(_FIRST_DAY <= knot <= _LAST_DAY for knot in knots)
    _check_invariant(
        variable.kind != "date" or is_in_range, f"{owner} has a corner outside the date range"
    )


def _check_line(rules: RuleBase, line: Line) -> None:
    name, n_scores, knots = f"line {line.id}", len(rules.base), line.corners
    _check_invariant(0 <= line.variable < len(rules.variables), f"{name} names an unknown variable")
    variable = rules.variables[line.variable]
    if variable.kind == "category":
        is_in_range = all(knot % 1 == 0 and 0 <= knot < len(variable.terms) for knot in knots)
        _check_invariant(
            is_in_range and _is_distinct(knots), f"{name} names unknown or repeated categories"
        )
    else:
        _check_invariant(knots, f"{name} has no corner")
        _check_knots(variable, knots, name)
    is_complete = len(line.points) == len(knots) and len(line.errors) in (0, len(knots))
    optional_rows = filter(None, (line.missing, line.missing_errors, line.mean))
    rows = (*line.points, *line.errors, *optional_rows)
    is_complete = is_complete and all(_is_points_row(row, n_scores) for row in rows)
    _check_invariant(is_complete, f"{name} needs points per corner and score")
    _check_invariant(
        set(line.codes) <= set(knots), f"{name} has codes that are not among its corners"
    )
    _check_invariant(0 <= line.spread < _MAX_POINTS, f"{name} has a spread out of range")
    is_in_range = all(0 <= j < len(rules.variables) and j != line.variable for j in line.twins)
    _check_invariant(is_in_range and _is_distinct(line.twins), f"{name} has invalid twins")
    value_count = len(variable.terms if variable.kind == "category" else knots)
    is_complete = len(line.row_counts) in (0, value_count + 1)
    _check_invariant(is_complete, f"{name} needs a row count per value")


def _check_layer(rules: RuleBase, layer: Layer) -> None:
    for rule in layer.rules:
        rows = rule.points, rule.errors or rule.points
        is_complete = all(_is_points_row(row, len(rules.base)) for row in rows)
        _check_invariant(is_complete, f"rule {rule.id} needs points per score")
        _check_invariant(
            0 <= rule.coverage <= 1.001, f"rule {rule.id} has a coverage outside 0 to 1"
        )
        for condition in rule.conditions:
            _check_condition(rules.variables, condition, rule.id)
    if shift := layer.shift:
        n_outputs = len(rules.task.output_names)
        _check_invariant(
            len(shift.weights) == len(layer.rules)
            and len(shift.projection) == n_outputs
            and all(_is_points_row(row, n_outputs) for row in shift.weights)
            and all(
                len(row) == len(rules.variables) and _is_finite(row) for row in shift.projection
            ),
            "a layer's shift does not match its rules, classes and variables",
        )


def _check_condition(variables: tuple[Variable, ...], condition: Condition, rule_id: int) -> None:
    rule = f"rule {rule_id}"
    _check_invariant(0 <= condition.variable < len(variables), f"{rule} names an unknown variable")
    variable, term_indices = variables[condition.variable], (-1, *condition.terms)
    is_increasing = all(a < b for a, b in pairwise((*term_indices, len(variable.terms))))
    _check_invariant(
        variable.terms and is_increasing, f"{rule} names unknown, repeated or unordered terms"
    )
    _check_invariant(0 <= condition.missing <= 1.001, f"{rule} has missing outside 0 to 1")
    _check_invariant(
        variable.kind == "category" or not condition.negated, f"{rule} negates a number"
    )
    if condition.corners:
        values, memberships = zip(*condition.corners, strict=True)
        _check_knots(variable, values, rule)
        is_shape = (
            variable.kind != "category"
            and len(condition.terms) == 1
            and memberships in _MEMBERSHIP_SHAPES
        )
        _check_invariant(is_shape, f"{rule} has corners that are not a ramp or trapezoid")


def _check_costs(costs: Matrix | None, n_classes: int) -> None:
    if costs is not None:
        is_square = len(costs) == n_classes and all(_is_points_row(row, n_classes) for row in costs)
        _check_invariant(is_square, "costs needs a number per pair of classes")


def _check_audit(audit: AuditRecord, rules: RuleBase) -> None:
    n_classes = len(rules.classes)
    _check_costs(audit.costs, n_classes)
    _check_invariant(
        not audit.costs or max(map(max, audit.costs)) > 0, "audit.costs has no positive cost"
    )
    _check_invariant(
        not audit.baseline or audit.baseline.is_valid(), "audit.baseline has invalid bins"
    )
    has_means = not audit.baseline or audit.baseline.matches_outputs(rules)
    _check_invariant(has_means, "audit.baseline.predictions does not match the outputs")
    if result := audit.held_out:
        tasks = {result.task for result in (result, *result.periods.values())}
        _check_invariant(tasks == {rules.task_name}, "held_out.task differs from rules.task")
        fields = (result.classes, result.recalls, result.confusion, *result.confusion)
        is_complete = all(len(field) == n_classes for field in fields)
        has_event = 0 <= result.positive < n_classes if n_classes else result.positive == -1
        _check_invariant(is_complete and has_event, "audit.held_out does not match rules.classes")
