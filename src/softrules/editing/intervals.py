"""Adaptation of the margins of prediction intervals to an edit."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules.metrics.estimates import ConformalMargins, SpreadTerm
from softrules.model import Model
from softrules.model.intervals import compute_scales
from softrules.model.margins import estimate_optimism, find_interval_indices, replace_margins
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line, Rule
from softrules.schema.encoding import encode_table, find_present_columns
from softrules.schema.frames import to_table
from softrules.tasks.regression.margins import calibrate_margins, compute_absolute_errors
from softrules.tasks.target import Target

WeightedRows = tuple[FloatArray, FloatArray]


def widen_margins(
    model: Model, rules: RuleBase, rows: WeightedRows | None
) -> ConformalMargins | None:
    """Return the margins of `model`, widened for the change of its scores to those of `rules`.

    The change is measured on the encoded `rows`. Without them, it is that of the dropped entries.
    Its L4 norm is used, since its variance understates a large change in a minority of rows.
    """
    if not (margins := model.margins):
        return None
    if rows:
        old, new = (x.engine.compute_scores(rows[0])[:, 0] for x in (model.rules, rules))
        change = float(np.average((new - old) ** 4, weights=rows[1])) ** 0.25
    else:
        ids = {entry.id for entry in rules}
        # The sum bounds the norm of the total change, however the entries are correlated.
        change = sum(_bound_norm(entry) for entry in model.rules if entry.id not in ids)
    return replace(margins, score_error=float(f"{margins.score_error + change:.3g}"))


def recalibrate_margins(
    old: Model, new: Model, target: Target, X: Any, y: Any, sample_weight: Any, is_in_sample: bool
) -> Model:
    """Return `new` with the spread of `old`, and with quantiles of its errors on the given rows.

    If `is_in_sample`, all points were fitted to these rows, and otherwise two parameters at most.
    """
    if not (margins := new.margins):
        return new
    table = to_table(X)
    present = set(find_present_columns(new.schema, table))
    rows = encode_table(
        new.schema,
        table,
        present.intersection({*find_interval_indices(new), *old.rules.used_indices}),
    )
    targets, weights = target.encode_rows(y, sample_weight, table.row_count)
    rows, targets, weights = (x[weights > 0] for x in (rows, targets, weights))
    old_scores, scores = (x.rules.engine.compute_scores(rows)[:, 0] for x in (old, new))
    names = {new.schema.columns[j].name for j in present}
    terms = (
        _move_knots(term, old_scores, scores) if term.column is None else term
        for term in margins.spread
        if term.column is None or term.column in names
    )
    stops_at_zero = margins.stops_at_zero and bool(targets.min() >= 0)
    margins = replace(
        margins, spread=tuple(filter(None, terms)), score_error=0.0, stops_at_zero=stops_at_zero
    )
    errors = compute_absolute_errors(targets, new.rules.task.link.apply_inverse(scores))
    errors /= compute_scales(new, margins, rows, scores)
    fitted = new.rules if is_in_sample else replace(new.rules, lines=(), layers=())
    errors *= estimate_optimism(fitted, len(targets))
    return replace_margins(new, calibrate_margins(margins, errors, weights))


def _bound_norm(entry: Line | Rule) -> float:
    """Return an upper bound on the L4 norm of the points that `entry` gives the training rows."""
    if isinstance(entry, Rule):
        return abs(entry.points[0]) * math.pow(entry.coverage, 0.25)
    max_points = max(map(abs, (0, *entry.missing, *(row[0] for row in entry.points))))
    return math.sqrt(max_points * math.hypot(entry.spread, *entry.mean))


def _move_knots(term: SpreadTerm, old: FloatArray, new: FloatArray) -> SpreadTerm | None:
    """Return the `term` of the `old` scores for the `new` ones, or None if those are unrelated."""
    if not np.ptp(old):
        return term
    slope = np.mean((old - old.mean()) * (new - new.mean())) / old.var()
    knots = new.mean() + slope * (np.array(term.knots) - old.mean())
    if (gap := np.diff(knots).min(initial=np.inf)) <= 0 or gap == np.inf:
        return None
    digits = 1 - math.floor(math.log10(gap))
    rounded = tuple(round(knot, digits) for knot in knots.tolist())
    return replace(term, knots=rounded) if len(set(rounded)) == len(rounded) else None
