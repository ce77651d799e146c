"""The estimator's evaluation methods. They import lazily, as fit and predict need none."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from softrules._utils.errors import InputError, QualityWarning
from softrules.data.dataset import Dataset
from softrules.data.loader import compute_together
from softrules.estimators.fitting import ModelEstimator
from softrules.evaluation.audit import is_training_table
from softrules.model.intervals import restore_spread_columns
from softrules.model.parameters import to_builtin
from softrules.model.redaction import remap_categories
from softrules.reporting.metric_formatting import format_warnings
from softrules.reporting.results import EvaluationResult, StabilityResult, SubgroupResults

if TYPE_CHECKING:
    from softrules.evaluation.diff import ModelDiff
    from softrules.evaluation.drift import DriftReport
    from softrules.evaluation.scoring import ScoredRows


class EvaluationMixin(ModelEstimator):
    def validate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, times: Any = None
    ) -> EvaluationResult:
        """Cross-validate on the training table, and record the result.

        No group, copied row or block of serially correlated rows is on both sides of a split. No
        row is predicted from a later one, by `times` or else by a date that the model uses. A
        regressor gains its prediction intervals from this. An edited model cannot be learned
        again, so it is scored as it is, and needs rows that it has not seen.

        Parameters
        ----------
        X, y, sample_weight, groups, times
            The table that the model was fitted on or, after an edit, new rows, as for `fit`.

        Returns
        -------
        EvaluationResult
            The held-out metrics with their intervals, which `save` and `report` then include.
        """
        from softrules.evaluation.validation import cross_validate_model, validate_edited_model

        if self._model.audit.edits:
            scored_rows = self._score_table(
                X, y, sample_weight, groups=groups, times=times, keep_features=True
            )
            result, schema = validate_edited_model(scored_rows), self.schema_
        else:
            dataset = self._reload_training_dataset(X, y, sample_weight, groups, times)
            policy, seed = self._build_policy(dataset.target), self._get_seed() or 0
            result = cross_validate_model(self._learn_rule_base, policy, dataset, self.model_, seed)
            schema = dataset.schema
        self._update_audit(held_out=result, edited_margins=None)
        self._set_model(restore_spread_columns(self.model_, schema))
        self.schema_ = self.model_.schema
        return _warn_of_problems(result)

    def stability(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, resamples: int = 50
    ) -> StabilityResult:
        """Record how often each line and rule recurs over resamples, and how its points vary.

        Parameters
        ----------
        X, y, sample_weight, groups
            The table that the model was fitted on, as for `fit`. A group is resampled as a unit.
        resamples : int, default=50
            The number of refits.

        Returns
        -------
        StabilityResult
            The result, which `save` and `report` then include.
        """
        from softrules.evaluation.stability import compute_stability

        dataset = self._reload_training_dataset(X, y, sample_weight, groups, None)
        rules = remap_categories(self.rules_, dataset.schema.columns)
        learn, refit = self._learn_rule_base, self._refit_rule_base
        result = compute_stability(learn, refit, rules, dataset, resamples, self._get_seed() or 0)
        self._update_audit(stability=result)
        return result

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, times: Any = None
    ) -> EvaluationResult:
        """Measure the model on a table with targets.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, so `X` may be a file that is larger than memory.
        groups : array-like of shape (n_rows,) or str, optional
            Each row's group, or the name of a column of `X`. Groups only widen the intervals.
        times : array-like of shape (n_rows,) or str, optional
            Each row's time, or a column's name. The result then has metrics for each period.

        Returns
        -------
        EvaluationResult
            The metrics with their intervals: print it, or call `to_frame`.
        """
        scored_rows = self._score_table(X, y, sample_weight, groups=groups, times=times)
        return _warn_of_problems(scored_rows.compute_metrics())

    def evaluate_by(
        self, X: Any, y: Any, by: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> SubgroupResults:
        """Measure the model within each subgroup of a table.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for `evaluate`.
        by : array-like of shape (n_rows,) or str
            Each row's subgroup, or the name of a column of `X`.

        Returns
        -------
        SubgroupResults
            A dict from each subgroup to its `EvaluationResult`, which prints as one table.
            Subgroups of under five rows or groups are pooled under "(others)".
        """
        scored_rows = self._score_table(X, y, sample_weight, groups=groups, by=by)
        for message in scored_rows.list_warnings():
            warnings.warn(str(message), QualityWarning, stacklevel=2)
        return scored_rows.compute_subgroup_metrics()

    def drift(self, X: Any, sample_weight: Any = None) -> "DriftReport":
        """Compare a table with the training rows, in the used columns and in the score.

        Parameters
        ----------
        X : table, path or Dask data frame
            The new rows. They need no target.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Each row's weight, or the name of a column of `X`.

        Returns
        -------
        DriftReport
            Each column's population stability index, missing fraction and counts of out-of-domain
            values, and the decision rates: print it, or call `to_frame` or `to_dict`. It is true if
            it has any finding.
        """
        from softrules.evaluation.drift import detect_drift

        return detect_drift(self._model, X, self.n_jobs, sample_weight)

    def diff(
        self, new: ModelEstimator, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> "ModelDiff":
        """Compare this model with a newer one.

        Parameters
        ----------
        new : estimator
            A fitted model of the same target.
        X : table, optional
            Rows on which to compare the two models' predictions.
        y, sample_weight : array-like of shape (n_rows,), optional
            Their targets and weights, to compare the two models' metrics.

        Returns
        -------
        ModelDiff
            The lines and rules that were added, dropped and changed: print it, or call `to_frame`.
        """
        from softrules.evaluation.diff import diff_models

        model = self._model
        if not isinstance(new, ModelEstimator):
            raise InputError(f"`new` must be a fitted model, such as `load` gives, not {new!r:.60}")
        X, y, sample_weight = compute_together(X, y, sample_weight)
        return diff_models(model, new._model, self._target, X, y, sample_weight)

    def _score_table(self, X: Any, y: Any, sample_weight: Any, **columns: Any) -> "ScoredRows":
        from softrules.evaluation.aggregation import score_table

        rows = score_table(self._model, self._target, X, y, sample_weight, self.n_jobs, **columns)
        self._domain.warn_on_flags(rows.domain_flags, stacklevel=3)
        return rows

    def _reload_training_dataset(self, X: Any, y: Any, sample_weight: Any, *roles: Any) -> Dataset:
        """Load the rows with their groups and times, or raise unless they are those of the fit."""
        saved, current = self._model.parameters, to_builtin(self.get_params())
        if changed := {key for key in saved if current[key] != saved[key]} - {"n_jobs", "language"}:
            raise InputError(f"`{min(changed)}` has changed since the fit: fit the model again")
        dataset: Any = self._load_dataset(X, y, sample_weight, *roles)
        if not is_training_table(self.model_, self._target, dataset, X, y, sample_weight):
            raise InputError("this is not the table that the model was fitted on: use evaluate")
        return dataclasses.replace(dataset, target=dataset.target.align_with(self._target))

    def _update_audit(self, **results: Any) -> None:
        self._set_model(replace(self.model_, audit=replace(self.model_.audit, **results)))


def _warn_of_problems(result: EvaluationResult) -> EvaluationResult:
    for text in format_warnings(result, "en"):
        warnings.warn(text, QualityWarning, stacklevel=3)
    return result
