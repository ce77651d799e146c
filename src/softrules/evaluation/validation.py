"""Cross-validation, which tunes a decision rule or measures a model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.progress import track_progress
from softrules._utils.translation import Message
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset
from softrules.evaluation.calibration_rows import fit_validation_margins
from softrules.evaluation.sample_size import check_sample_size
from softrules.evaluation.scoring import ScoredRows, compute_audit_metrics
from softrules.evaluation.splits import ValidationRows, build_splits, build_validation_rows
from softrules.evaluation.threshold_tuning import DecisionPolicy
from softrules.metrics.predictions import LabeledPredictions
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.reporting.results import EvaluationResult
from softrules.tasks.decision import DecisionRule
from softrules.tasks.target import TINY, Target

Learner = Callable[[Dataset], RuleBase]


def tune_decision_rule(
    learn: Learner,
    policy: DecisionPolicy,
    dataset: Dataset,
    seed: int,
    rules: RuleBase | None = None,
) -> DecisionRule:
    """Choose the rule on held-out rows. The fitted `rules` may call for later ones."""
    return _tune_on_rows(learn, policy, build_validation_rows(dataset), seed, rules)


def cross_validate_model(
    learn: Learner, policy: DecisionPolicy | None, dataset: Dataset, model: Model, seed: int
) -> EvaluationResult:
    """Return out-of-fold metrics. With a `policy`, each fold tunes on its own training rows."""
    rows, target = build_validation_rows(dataset), dataset.target
    sample, (method, pairs, times) = rows.dataset, build_splits(rows, seed, model.rules)
    if not len(model.rules):  # Lines that a fold finds by chance say nothing of a constant model.
        learn = partial(_learn_constant, learn)
    folds = track_progress(pairs, "Scoring held-out rows", len(pairs))
    is_aligned = len(pairs) > 1 and target.task.link.has_probability_outputs
    fold_outputs, baselines, predictions = [], [], []
    for train, test_indices in folds:
        scored = np.append(test_indices, train) if is_aligned else test_indices
        outputs, fitted = np.split(_predict_fold(learn, sample, train, scored), [len(test_indices)])
        fold_outputs.append(outputs)
        if is_aligned:
            baselines.append(np.average(fitted, 0, sample.batch.weight[train]))
    for (train, _), outputs in zip(pairs, fold_outputs, strict=True):
        decision = policy.build_decision() if policy else DecisionRule()
        if policy and policy.is_tuned:
            with suppress(InputError):  # A fold that is too small to split again stays untuned.
                decision = _tune_on_rows(learn, policy, rows.take_rows(train), seed, model.rules)
        predictions.append(target.task.predict_encoded(outputs, decision))
    tested = np.concatenate([test for _, test in pairs])
    test = rows.take_rows(tested)
    weights = test.dataset.batch.weight
    if rows.row_counts.sum() < dataset.row_count:
        method = Message("{}, within a sample of the table", (method,))
        # If no stratum was oversampled, the rows are unweighted.
        unit_weights = weights / test.row_counts
        weights = (
            test.row_counts if np.allclose(unit_weights, unit_weights.mean(), 0.01) else weights
        )
    held_out = LabeledPredictions(
        test.dataset.batch.y,
        np.vstack(fold_outputs),
        np.concatenate(predictions),
        weights,
        groups=None if rows.has_blocks else test.dataset.groups,
        times=None if times is None else times[tested],
        expansion_factors=test.row_counts,
        features=test.dataset.batch.X if model.rules.task.has_intervals else None,
        clusters=test.clusters,
        aligned_outputs=_align_folds(fold_outputs, baselines) if is_aligned else None,
        row_numbers=test.dataset.row_numbers,
    )
    totals, column_count = target.to_outputs(sample.batch.y).sum(axis=0), sample.batch.X.shape[1]
    warnings = check_sample_size(target, totals, sample.row_count, column_count)
    margins = fit_validation_margins(model, held_out, sample)
    return compute_audit_metrics(model, held_out, method, margins, warnings)


def validate_edited_model(rows: ScoredRows) -> EvaluationResult:
    """Measure an edited model on new `rows`, because its edits cannot be repeated in each fold."""
    # A model of format 1 cannot tell new rows from those of a refit.
    if rows.training_overlap or rows.model.audit.migrated_from:
        raise InputError("an edited model cannot be refitted as it is: evaluate it on new rows")
    source, warnings = Message("a test table"), rows.list_warnings()
    return compute_audit_metrics(rows.model, rows.resolved, source, warnings=warnings)


def _align_folds(fold_outputs: list[FloatArray], baselines: list[FloatArray]) -> FloatArray:
    """Move each fold's probabilities from its mean on its training rows to the folds' mean.

    A test fold with more events leaves fewer to train on. So pooled as they are, the folds of a
    constant model would rank the rows backward.
    """
    common = np.mean(baselines, axis=0)
    odds = np.vstack(
        [p * common / b.clip(TINY) for p, b in zip(fold_outputs, baselines, strict=True)]
    )
    aligned: FloatArray = odds / odds.sum(axis=1, keepdims=True)
    return aligned.round(12)  # Rounding errors must not break ties.


def _learn_constant(learn: Learner, dataset: Any) -> RuleBase:
    """Fit the intercept alone, by giving every row of the in-memory `dataset` the same features."""
    X = np.asfortranarray(dataset.batch.X[:1].repeat(dataset.row_count, axis=0))
    return learn(replace(dataset, batch=replace(dataset.batch, X=X), groups=None))


def _tune_on_rows(
    learn: Learner, policy: DecisionPolicy, rows: ValidationRows, seed: int, rules: RuleBase | None
) -> DecisionRule:
    sample, pairs = rows.dataset, build_splits(rows, seed, rules).index_pairs
    folds = track_progress(pairs, "Choosing the threshold", len(pairs))
    outputs = np.vstack([_predict_fold(learn, sample, *fold) for fold in folds])
    tested = np.concatenate([test for _, test in pairs])
    return policy.tune_decision(sample.batch.y[tested], outputs, sample.batch.weight[tested])


def _predict_fold(
    learn: Learner, dataset: InMemoryDataset, train: IntArray, test: IntArray
) -> FloatArray:
    """Fit on the rows at `train`, and return the outputs for the rows at `test`."""
    fold, X_test = dataset.take_rows(train), np.asfortranarray(dataset.batch.X[test])

    def predict_test_rows(target: Target, y: Any) -> FloatArray:
        training = replace(fold, target=target, batch=replace(fold.batch, y=y))
        return learn(training).engine.compute_outputs(X_test, dataset.n_jobs)

    return dataset.target.predict_fold(fold.batch.y, len(test), predict_test_rows)
