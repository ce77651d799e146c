"""The effect of each line, rule and feature on a model's outputs."""

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import make_slices
from softrules.data.dataset import Batch
from softrules.explain.contributions import ScoreDecomposition
from softrules.explain.inputs import require_rows, subsample_rows
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.model.rulebase import RuleBase
from softrules.reporting.frames import build_rule_frame
from softrules.tasks.decision import apply_decision

_CELLS_PER_BLOCK = 1 << 20
_MAX_PERMUTED_ROWS = 2000


def compute_rule_statistics(model: Model, batch: Batch) -> pd.DataFrame:
    """Return each line's and rule's coverage of `batch`, mean outcomes and ablation errors.

    Rows are weighted by their firing, which is 1 for a line. `error_added` is the relative rise in
    the squared error (for classes, the Brier score) when only its points are set to zero.
    `accuracy_lost` is the fall in accuracy.
    """
    rules, engine, target = model.rules, model.rules.engine, get_target(model)
    coverage = np.zeros(len(rules))
    outcome_sums = np.zeros((len(rules), len(rules.task.output_names)))
    total_errors, added_errors = np.zeros(2), np.zeros((len(rules), 2))

    def compute_errors(scores: FloatArray, observed: FloatArray) -> FloatArray:
        """Return the squared error and the misclassification indicator: 2 × rows."""
        outputs = rules.task.link.apply_inverse(scores)
        is_wrong = 1 - observed[np.arange(len(observed)), apply_decision(model.decision, outputs)]
        residuals = outputs - observed
        return np.array([np.einsum("ij,ij->i", residuals, residuals), is_wrong])

    block_size = max(256, _CELLS_PER_BLOCK // (len(rules) * len(rules.base) + 1))
    for block in make_slices(len(batch.y), block_size):
        X, observed = batch.X[block], target.to_outputs(batch.y[block])
        firings, scores = ScoreDecomposition(model, target, X).firings, engine.compute_scores(X)
        coverage += firings.sum(axis=0)
        outcome_sums += firings.T @ observed
        errors = compute_errors(scores, observed)
        total_errors += errors.sum(axis=1)
        for k, points in enumerate(engine.compute_contributions(X).transpose(1, 0, 2)):
            fired = np.flatnonzero(firings[:, k])
            ablated_errors = compute_errors(scores[fired] - points[fired], observed[fired])
            added_errors[k] += (ablated_errors - errors[:, fired]).sum(axis=1)
    means = outcome_sums / np.where(coverage > 0, coverage, np.nan)[:, None]
    columns = {"rows": coverage, **dict(zip(rules.task.observed_names, means.T, strict=True))}
    if rules.task.link.has_probability_outputs:
        columns["accuracy_lost"] = added_errors[:, 1] / len(batch.y)
    columns["error_added"] = added_errors[:, 0] / (total_errors[0] or np.nan)
    labels = build_rule_frame(rules, rules.language)[["id", "rule"]]
    return pd.concat([labels, pd.DataFrame(columns)], axis=1)


def expand_to_input_columns(model: Model, feature_values: FloatArray) -> FloatArray:
    """Return `feature_values` with a zero for each input column that is not a feature."""
    column_values = np.zeros(len(model.schema.names))
    column_values[list(model.schema.column_indices)] = feature_values
    return column_values


def rank_importances(model: Model, encoded_rows: FloatArray) -> pd.Series:
    """Return the permutation importance of each input column, in descending order."""
    importances = compute_permutation_importances(model.rules, require_rows(encoded_rows))
    series = pd.Series(expand_to_input_columns(model, importances), list(model.schema.names))
    return series.rename("importance").sort_values(ascending=False, kind="stable")


def compute_rule_importances(rules: RuleBase) -> FloatArray:
    """Return each feature's fraction of the summed standard deviations of the points.

    That of a rule is points × √(coverage × (1 - coverage)), split equally among its conditions.
    """
    spreads = np.zeros(len(rules.variables))
    for line in rules.lines:
        spreads[line.variable] += line.spread
    for rule in rules.rules:
        magnitude = abs(rule.points[0]) if len(rule.points) == 1 else np.ptp(rule.points)
        spread = magnitude * max(rule.coverage * (1 - rule.coverage), 0) ** 0.5
        for condition in rule.conditions:
            spreads[condition.variable] += spread / len(rule.conditions)
    return spreads / (spreads.sum() or 1)


def compute_permutation_importances(rules: RuleBase, encoded_rows: FloatArray) -> FloatArray:
    """Return the mean absolute change in the output when each feature is permuted."""
    X = np.asfortranarray(subsample_rows(encoded_rows, _MAX_PERMUTED_ROWS))
    outputs, changes = rules.engine.compute_outputs(X), np.zeros(len(rules.variables))
    for index in rules.used_indices:
        original = X[:, index].copy()
        X[:, index] = np.roll(original, 1)
        changes[index] = np.abs(rules.engine.compute_outputs(X) - outputs).sum(axis=1).mean()
        X[:, index] = original
    # Probabilities sum to 1, so the sum over classes counts each change twice.
    return changes / 2 if rules.task.link.has_probability_outputs else changes
