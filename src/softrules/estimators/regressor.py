"""The methods of both rule regressors, and the regressor whose learner is the search."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from softrules._utils.arrays import FloatArray
from softrules._utils.translation import Language
from softrules.data.dataset import Batch
from softrules.data.loader import compute_together, is_dask_frame, is_path
from softrules.estimators.base import RuleEstimator
from softrules.estimators.search import SEARCH_CONSTRAINTS, SearchEstimator
from softrules.estimators.sklearn_private import StrOptions
from softrules.model.margins import require_margins
from softrules.tasks.losses.regression import REGRESSION_LOSSES
from softrules.tasks.regression.parser import RegressionParser
from softrules.tasks.regression.parsing import parse_numeric_target
from softrules.tasks.regression.task import LossName
from softrules.tasks.weights import check_nonzero_weight, validate_sample_weight


class RuleRegressor(RegressorMixin, RuleEstimator):
    """A rule estimator of numbers, with prediction intervals."""

    _parser_type = RegressionParser

    def predict(self, X: Any) -> FloatArray:
        """Return each row's expected value.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to predict. Only the columns that the model uses are required.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions. For a Dask data frame, a lazy series with its index.

        Warns
        -----
        DriftWarning
            Where a column has unseen categories, newly missing values or numbers far out of range.
        """
        return self._predict_output(X, "prediction")

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatArray:
        """Return bounds on each row's target, from the held-out errors that `validate` recorded.

        Parameters
        ----------
        X : table, path or Dask data frame
            The rows to predict. The width may depend on up to three columns that no rule uses.
        coverage : float, default=0.9
            The fraction of new rows whose targets the bounds should contain.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        require_margins(self._model).interpolate_margin(coverage)
        return self._predict_output(X, "interval", ["low", "high"], coverage=coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a target.

        Parameters
        ----------
        X, y, sample_weight
            The rows, their targets and their weights, in any form that `fit` takes.

        Returns
        -------
        float
            The fraction of the variance that the model explains.
        """
        if is_path(X) or is_dask_frame(X):
            r2 = self.evaluate(X, y, sample_weight).r2
            return r2.value if r2 else np.nan
        X, y, sample_weight = compute_together(X, y, sample_weight)
        predicted = self.predict(X)
        targets = parse_numeric_target(y, len(predicted), self.schema_.target_column)
        weights = validate_sample_weight(sample_weight, len(targets)) * ~np.isnan(targets)
        check_nonzero_weight(weights)
        batch = Batch(predicted[:, None], targets, weights).take_rows(weights > 0)
        return self._compute_metrics(batch.X, batch)["r2"]

    def _compute_metrics(self, outputs: FloatArray, batch: Batch) -> dict[str, float]:
        from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

        metrics = {"r2": r2_score, "rmse": root_mean_squared_error, "mae": mean_absolute_error}
        y, predicted, weights = batch.y, outputs[:, 0], batch.weight
        return {name: float(f(y, predicted, sample_weight=weights)) for name, f in metrics.items()}


class FuzzyRuleRegressor(RuleRegressor, SearchEstimator):
    """A scorecard with a line per column, and a few fuzzy rules, that together predict a number.

    It chooses its own size and shrinkage. The printed page is the model.

    Parameters
    ----------
    max_rules, max_conditions, n_terms, categorical, language, n_jobs, random_state
        As for `FuzzyRuleClassifier`.
    loss : {"squared_error", "poisson"}, default="squared_error"
        With squared error, points are in the target's units and add up to the prediction. The
        Poisson loss suits counts and positive values: the prediction is exp of the total.
    terms : dict, optional
        Custom terms for some columns, as peaks or ranges:
        ``{"area": {"small": (None, 50), "large": 120}}``.
    monotone : dict, optional
        Columns that the prediction must follow (1) or oppose (-1).
    special_codes, missing_indicator
        As for `FuzzyRuleClassifier`.
    check_target : bool, default=True
        Whether to refuse a target with values that look like missing-value codes, such as -999.

    Attributes
    ----------
    rules_, model_, schema_, n_features_in_, feature_names_in_
        As for `FuzzyRuleClassifier`.

    Examples
    --------
    >>> from softrules import FuzzyRuleRegressor, read_table
    >>> X = read_table("sample:penguins").dropna()
    >>> y = X.pop("body_mass_g")
    >>> FuzzyRuleRegressor().fit(X, y).score(X, y) > 0.8
    True
    """

    _parameter_constraints = SEARCH_CONSTRAINTS | {
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "check_target": ["boolean"],
    }

    def __init__(
        self,
        max_rules: int = 30,
        max_conditions: int = 3,
        n_terms: int = 5,
        *,
        loss: LossName = "squared_error",
        terms: Mapping[Any, Any] | None = None,
        monotone: Mapping[Any, int] | None = None,
        special_codes: Mapping[Any, Any] | None = None,
        missing_indicator: bool = True,
        categorical: Collection[str] | None = None,
        check_target: bool = True,
        language: Language = "en",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.n_terms = n_terms
        self.loss = loss
        self.terms = terms
        self.monotone = monotone
        self.special_codes = special_codes
        self.missing_indicator = missing_indicator
        self.categorical = categorical
        self.check_target = check_target
        self.language = language
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        loss = REGRESSION_LOSSES.get(str(self.loss))
        tags.target_tags.positive_only = getattr(loss, "requires_nonnegative_target", False)
        return tags
