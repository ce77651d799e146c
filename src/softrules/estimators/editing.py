"""The estimator's edits. Each returns a new estimator, whose audit record logs the edit."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from softrules._utils.errors import InputError
from softrules.data.in_memory import InMemoryDataset
from softrules.data.loader import compute_together
from softrules.editing import operations, refitting
from softrules.editing.floor import remove_floor
from softrules.editing.intervals import recalibrate_margins
from softrules.estimators.evaluation import EvaluationMixin
from softrules.evaluation.audit import record_refit
from softrules.learners.row_counts import add_row_counts
from softrules.model import Model
from softrules.schema.frames import to_table
from softrules.tasks.recalibration import fit_recalibration

Points = float | Mapping[Any, float]
Ids = int | str | Iterable[int | str]


class EditingMixin(EvaluationMixin):
    def drop_rule(self, ids: Ids, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Return a model without some lines or rules.

        Parameters
        ----------
        ids : int, str or iterable of them
            Their ids. A line may also be named by its column.
        X, y, sample_weight : optional
            Rows on which to refit the remaining points. Without them, those are unchanged.

        Returns
        -------
        estimator
            A new estimator.
        """
        will_refit = X is not None or y is not None
        edited = self.with_model(operations.drop_rules(self._model, ids, will_refit))
        return edited.refit(X, y, sample_weight) if will_refit else edited

    def add_rule(
        self,
        rule: str,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        points: Points | None = None,
    ) -> Self:
        """Return a model with one more rule.

        Parameters
        ----------
        rule : str
            Typed as rules are printed: "plan is monthly AND age is high (from 50; fully from 70)".
        X, y, sample_weight
            Rows on which to refit all points. With `points`, `X` only measures the rule's coverage.
        points : float or dict, optional
            The rule's points: a number toward the event or the target, or numbers by class.

        Returns
        -------
        estimator
            A new estimator.
        """
        model = self._model
        if points is None and y is None:
            raise InputError("a new rule needs its points, or the targets y to fit them on")
        X, y, sample_weight = compute_together(X, y, sample_weight)
        edited = self.with_model(operations.add_rule(model, rule, X, sample_weight, points))
        if points is not None:
            return edited
        edited = edited.refit(X, y, sample_weight)
        if not any((added := edited.rules_.rules[-1]).points):
            message = f"Rule {added.id} got no points, so it changes no prediction."
            warnings.warn(f"{message} To make it count, give its points.", stacklevel=2)
        return edited

    def set_points(
        self, line: int | str, value: Any, points: Points, X: Any, sample_weight: Any = None
    ) -> Self:
        """Return a model with other points for one value of a line.

        Parameters
        ----------
        line : int or str
            The line's id, or its column.
        value : number, date, category or None
            The value, which becomes a knot of the line. None stands for a missing value.
        points : float or dict
            A number toward the event or the target, or numbers by class.
        X, sample_weight
            Rows on which to measure the edited line's mean points.

        Returns
        -------
        estimator
            A new estimator.
        """
        X, sample_weight = compute_together(X, sample_weight)
        model = operations.set_points(self._model, line, value, points, X, sample_weight)
        return self.with_model(model)

    def rename_terms(self, feature: str, names: Mapping[str, str] | Sequence[str]) -> Self:
        """Return a model with other names for a column's terms.

        Parameters
        ----------
        feature : str
            The column.
        names : dict or sequence of str
            Some new names, such as ``{"low": "young"}``, or all of them in order.

        Returns
        -------
        estimator
            A new estimator, with the same predictions.
        """
        return self.with_model(operations.rename_terms(self._model, feature, names))

    def refit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Return a model with the same lines and rules, and points fitted to other rows.

        Parameters
        ----------
        X, y, sample_weight
            The rows, as for `fit` but in memory. The event stays the same.

        Returns
        -------
        estimator
            A new estimator, whose audit record counts and recognises these rows.
        """
        X, y, sample_weight = compute_together(X, y, sample_weight)
        dataset = self._build_refit_dataset(X, y, sample_weight)
        rules = add_row_counts(self._refit_rule_base(self.rules_, dataset), dataset)
        model = refitting.apply_refit(self.model_, rules, dataset.row_count)
        return self._record_refit(model, X, y, sample_weight)

    def recalibrate(self, X: Any, y: Any, sample_weight: Any = None, *, slope: bool = True) -> Self:
        """Shift and scale the total to suit other rows, such as another hospital's.

        Parameters
        ----------
        X, y, sample_weight
            The rows, as for `fit` but in memory.
        slope : bool, default=True
            Whether to scale all points. Otherwise only the intercept changes.

        Returns
        -------
        estimator
            A new estimator.
        """
        X, y, sample_weight = compute_together(X, y, sample_weight)
        unfloored = self.with_model(remove_floor(self._model))
        rows = unfloored._score_table(to_table(X), y, sample_weight)
        self._check_target_values(rows.targets)
        source = unfloored if rows.targets.min() < 0 else self
        calibration = fit_recalibration(source._target, rows, slope)
        model = refitting.apply_recalibration(source.model_, *calibration, len(rows.targets))
        return self._record_refit(model, X, y, sample_weight, bool(rows.training_overlap))

    def _record_refit(
        self, model: Model, X: Any, y: Any, sample_weight: Any, is_in_sample: bool = True
    ) -> Self:
        """Return an estimator with `model`, whose audit record identifies the refit's rows."""
        data = X, y, sample_weight
        model = recalibrate_margins(self.model_, model, self._target, *data, is_in_sample)
        return self.with_model(record_refit(model, self._target, X, y, sample_weight))

    def _build_refit_dataset(self, X: Any, y: Any, sample_weight: Any) -> InMemoryDataset:
        if X is None or y is None:
            raise InputError("refitting needs both the table X and its targets y")
        dataset = self._encode_dataset(X, y, sample_weight)
        dataset.target.check_refit_targets(dataset.batch.y, "refitting")
        self._check_target_values(dataset.batch.y)
        return dataset

    def _check_target_values(self, y: Any) -> None:
        self._parser_type.from_parameters(vars(self)).check_values(y, self._target.name)
