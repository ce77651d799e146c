"""The margins of prediction intervals, and the columns that they read. It loads no NumPy."""

import math
from statistics import NormalDist

from msgspec.structs import replace

from softrules._utils.errors import InputError
from softrules.metrics.estimates import ConformalMargins
from softrules.model.fitted_model import Model
from softrules.model.rulebase import RuleBase


def require_margins(model: Model) -> ConformalMargins:
    """Return the margins of `model`, or raise an InputError."""
    if model.margins is None:
        raise InputError(
            "prediction intervals need a regressor with held-out errors, and this model has none: "
            "validate it first"
        )
    return model.margins


def replace_margins(model: Model, margins: ConformalMargins | None) -> Model:
    """Return `model` with `margins`, in its held-out record if it has one."""
    audit = model.audit
    if audit.held_out:
        return replace(
            model,
            audit=replace(
                audit, held_out=replace(audit.held_out, margins=margins), edited_margins=None
            ),
        )
    return replace(model, audit=replace(audit, edited_margins=margins))


def find_spread_indices(model: Model) -> list[int]:
    """Return the indices of the columns on which the width of an interval depends."""
    names = {term.column for term in model.margins.spread} if model.margins else set()
    return (
        [j for j, column in enumerate(model.schema.columns) if column.name in names]
        if names
        else []
    )


def find_interval_indices(model: Model) -> list[int]:
    """Return the indices of all columns that an interval needs."""
    return sorted({*model.rules.used_indices, *find_spread_indices(model)})


def compute_score_shift(margins: ConformalMargins, coverage: float) -> float:
    """Return the bound at `coverage` on the change of a score by edits, if that were normal."""
    return NormalDist().inv_cdf((1 + coverage) / 2) * margins.score_error


def estimate_optimism(rules: RuleBase, row_count: float) -> float:
    """Return the ratio of the errors on new rows to those on the `row_count` fitted rows.

    It is Akaike's final prediction error. A number on the page counts as two parameters, as its
    knot or conditions were searched too.
    """
    point_count = sum(len(line.points) for line in rules.lines) + len(rules.rules)
    fraction = min(2 * (1 + point_count) / row_count, 0.75)
    return math.sqrt((1 + fraction) / (1 - fraction))


def check_margins(model: Model) -> None:
    """Raise a ValueError unless the margins of `model` suit its task, its link and its columns."""
    if not (margins := model.margins):
        return
    task = model.rules.task
    if not task.has_intervals or (margins.power and task.link.has_target_units):
        raise ValueError("margins do not match the task or the link")
    if not all(0 <= size < 1e300 for size in margins.sizes):
        raise ValueError("margins.sizes is out of range")
    columns = {
        model.schema.columns[j].name: model.schema.columns[j] for j in find_spread_indices(model)
    }
    if len({term.column for term in margins.spread}) < len(margins.spread):
        raise ValueError("margins.spread has two terms of the same column")
    for term in margins.spread:
        column = None if term.column is None else columns.get(term.column)
        if column and column.kind == "category":
            is_valid = not term.knots and set(term.categories) <= set(column.categories)
        else:
            is_valid = bool(term.knots) and (column is not None or term.column is None)
        if not is_valid:
            raise ValueError(
                f"the spread term of {str(term.column)[:60]!r} does not match the schema"
            )
