"""Prediction intervals for encoded rows. `lowering` has the same formula as an expression."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules.metrics.estimates import ConformalMargins
from softrules.model import margins as margin_utils
from softrules.model.fitted_model import Model
from softrules.model.redaction import remap_categories
from softrules.schema.columns import Schema
from softrules.schema.encoding import find_present_columns
from softrules.tasks.regression.spread import evaluate_spread


def compute_intervals(
    model: Model, X: FloatArray, scores: FloatArray, coverage: float
) -> FloatArray:
    """Return bounds (rows × 2) on the targets of the rows `X`, whose `scores` are rows × 1."""
    margins, link = margin_utils.require_margins(model), model.rules.task.link
    predictions = link.apply_inverse(scores)[:, 0]
    widths = margins.interpolate_margin(coverage) * compute_scales(model, margins, X, scores[:, 0])
    if shift := margin_utils.compute_score_shift(margins, coverage):
        widths = np.hypot(widths, link.apply_inverse(scores + shift)[:, 0] - predictions)
    low = predictions - widths
    if margins.stops_at_zero:
        low = np.where(predictions >= 0, low.clip(0), low)
    return np.column_stack([low, predictions + widths])


def compute_scales(
    model: Model, margins: ConformalMargins, X: FloatArray, scores: FloatArray
) -> FloatArray:
    """Return the factor by which each row's margin exceeds `margins.sizes`."""
    if clamps := model.rules.engine.plan.clamps:
        X = X.clip(*np.transpose([clamps.get(j, (-np.inf, np.inf)) for j in range(X.shape[1])]))
    spread = evaluate_spread(margins.spread, scores, X, model.schema.columns)
    return np.exp(margins.power * scores + spread)


def drop_unavailable_margins(model: Model, table: Any) -> Model:
    """Return `model` without its intervals if `table` lacks a column that only they need."""
    indices = set(margin_utils.find_spread_indices(model)).difference(model.rules.used_indices)
    if indices and not indices <= set(find_present_columns(model.schema, table)):
        return margin_utils.replace_margins(model, None)
    return model


def restore_spread_columns(model: Model, training_schema: Schema) -> Model:
    """Restore the values of the spread's columns, which a model file may have omitted."""
    columns = list(model.schema.columns)
    for j in margin_utils.find_spread_indices(model):
        columns[j] = training_schema.columns[j]
    schema = replace(model.schema, columns=tuple(columns))
    return replace(model, schema=schema, rules=remap_categories(model.rules, columns))
