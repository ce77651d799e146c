"""The stability of a model's lines, rules and points under bootstrap resampling."""

from collections.abc import Callable

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.progress import track_progress
from softrules.data.dataset import Dataset
from softrules.evaluation.audit import MAX_SAMPLE_ROWS
from softrules.evaluation.drift_baseline import select_spread_indices
from softrules.evaluation.splits import build_validation_rows
from softrules.evaluation.validation import Learner
from softrules.metrics.estimates import Estimate
from softrules.metrics.results import RuleStability
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line
from softrules.reporting.results import StabilityResult

_MIN_MATCH_CORRELATION = 0.8
_MAX_COMPARED_SCORES = 10_000  # rows × scores

Refitter = Callable[[RuleBase, Dataset], RuleBase]


def compute_stability(
    learn: Learner, refit: Refitter, rules: RuleBase, dataset: Dataset, resamples: int, seed: int
) -> StabilityResult:
    """On each bootstrap resample of rows or groups, learn new rules and refit those of `rules`."""
    if resamples < 2:
        raise InputError(f"stability needs at least 2 resamples, not {resamples}")
    rows = build_validation_rows(dataset, MAX_SAMPLE_ROWS)
    if round(rows.row_counts.sum()) < dataset.row_count:
        raise InputError("stability needs a table in memory")
    classes = rules.classes if len(rules.base) > 1 else ()
    if not len(rules):
        return StabilityResult(resamples, (), classes, rules.language)
    sample = rows.dataset
    rng, row_indices = np.random.default_rng(seed), np.arange(sample.row_count)
    groups = row_indices if rows.clusters is None else rows.clusters
    n_groups, row_limit = groups.max() + 1, max(200, _MAX_COMPARED_SCORES // len(rules.base))
    X = np.asfortranarray(sample.batch.X[select_spread_indices(sample.row_count, row_limit)])
    effects, match_counts, refit_points = _compute_effects(rules, X), np.zeros(len(rules)), []
    for _ in track_progress(range(resamples), "Resampling", resamples):
        repeats = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)[groups]
        repeats += sample.target.find_required_rows(sample.batch.y, repeats)
        # The learner gets each row once, because it would fit rules to the noise of repeated rows.
        new_effects = _compute_effects(learn(sample.take_rows(np.flatnonzero(repeats))), X)
        match_counts += (effects @ new_effects.T).max(axis=1, initial=0) >= _MIN_MATCH_CORRELATION
        refitted = refit(rules, sample.take_rows(row_indices.repeat(repeats)))
        refit_points.append(_extract_points(refitted, rules))
    points = _extract_points(rules, rules).tolist()
    lows, highs = np.quantile(refit_points, [0.025, 0.975], axis=0).tolist()
    results = []
    for i, rule in enumerate(rules):
        is_line, recurrence = isinstance(rule, Line), float(match_counts[i]) / resamples
        factors = [rule] if is_line else rule.conditions
        names = tuple(rules.variables[factor.variable].name for factor in factors)
        estimates = tuple(map(Estimate, points[i], lows[i], highs[i]))
        results.append(RuleStability(rule.id, recurrence, estimates, is_line, names))
    return StabilityResult(resamples, tuple(results), classes, rules.language)


def _compute_effects(rules: RuleBase, X: FloatArray) -> FloatArray:
    """Return each line's and rule's contributions to the scores of `X`, as a centred unit vector.

    A rule's complement, which fires on the other rows with opposite points, has the same vector.
    """
    effects = rules.engine.compute_contributions(X).transpose(1, 0, 2)
    effects = effects - effects.mean(axis=1, keepdims=True)
    if effects.shape[2] > 1:  # Points that all classes share change no probability.
        effects -= effects.mean(axis=2, keepdims=True)
    vectors = effects.reshape(len(rules), len(X) * len(rules.base))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def _extract_points(fitted: RuleBase, original: RuleBase) -> FloatArray:
    """Return points (rules × scores). A line's are its rise between the extremes of `original`."""
    fitted_by_id, scores = {rule.id: rule for rule in fitted}, np.arange(len(original.base))
    points = np.zeros((len(original), len(scores)))
    for i, rule in enumerate(original):
        if isinstance(rule, Line) and rule.id in fitted_by_id:
            old, new = (_evaluate_line(x, rule, original) for x in (rule, fitted_by_id[rule.id]))
            points[i] = new[old.argmax(axis=0), scores] - new[old.argmin(axis=0), scores]
        elif rule.id in fitted_by_id:
            points[i] = fitted_by_id[rule.id].points
    return points


def _evaluate_line(line: Line, original: Line, rules: RuleBase) -> FloatArray:
    """Return the points of `line` per category or knot of `original`, then for a missing value."""
    variable, points = rules.variables[line.variable], np.array(line.points)
    if variable.kind == "category":
        values = np.zeros((len(variable.terms), len(rules.base)))
        values[np.array(line.corners, np.intp)] = points.reshape(-1, len(rules.base))
    else:
        values = np.array([np.interp(original.corners, line.corners, p) for p in points.T]).T
    missing_points = line.missing or np.zeros(len(rules.base))
    return np.vstack([values, missing_points]) if original.missing else values
