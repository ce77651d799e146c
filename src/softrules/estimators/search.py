"""The base of the estimators whose learner is the search, and their classifier."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.translation import Language
from softrules.data.dataset import Batch, Dataset
from softrules.data.loader import compute_together
from softrules.editing import refitting
from softrules.editing.floor import apply_floor
from softrules.estimators.base import COMMON_CONSTRAINTS, RuleEstimator
from softrules.estimators.classifier import CLASSIFIER_CONSTRAINTS, RuleClassifier
from softrules.estimators.sklearn_private import Interval
from softrules.learners.class_weights import apply_class_weights
from softrules.learners.row_counts import add_row_counts
from softrules.learners.search import constraints, training
from softrules.learners.search.settings import SearchSettings
from softrules.model.rulebase import RuleBase
from softrules.schema.columns import Schema
from softrules.tasks.decision import apply_decision
from softrules.tasks.target import Target

SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "max_rules": [Interval(Integral, 1, 1000, closed="both")],
    "max_conditions": [Interval(Integral, 1, 20, closed="both")],
    "n_terms": [Interval(Integral, 2, constraints.MAX_TERMS, closed="both")],
    "terms": [Mapping, None],
    "monotone": [Mapping, None],
    "special_codes": [Mapping, None],
    "missing_indicator": ["boolean"],
    **COMMON_CONSTRAINTS,
}


class SearchEstimator(RuleEstimator):
    """A rule estimator whose learner is the search. A task implements `_compute_metrics`."""

    max_rules: int
    max_conditions: int
    n_terms: int
    terms: Mapping[Any, Any] | None
    monotone: Mapping[Any, int] | None
    special_codes: Mapping[Any, Any] | None
    missing_indicator: bool

    def _compute_metrics(self, outputs: FloatArray, batch: Batch) -> dict[str, float]:
        """Return the metrics that `size_curve` lists, for the `outputs` on `batch`."""
        raise NotImplementedError

    def _build_settings(self, schema: Schema, target: Target) -> SearchSettings:
        signs = constraints.parse_monotone_directions(self.monotone, schema, target.loss.n_scores)
        if signs.any():
            target.require_event("monotone")
        variables = constraints.build_user_variables(self.terms, schema)
        limits = self.max_rules, self.max_conditions, self.n_terms
        codes = constraints.parse_special_codes(self.special_codes, schema)
        if shared := sorted(codes.keys() & variables.keys()):
            name = schema.columns[shared[0]].name
            raise InputError(
                f"{name!r} has both `terms` and `special_codes`: make each code a term"
            )
        return SearchSettings(
            *limits, variables, signs, self.n_jobs, codes, bool(self.missing_indicator)
        )

    def _learn_rules(self, dataset: Dataset) -> RuleBase:
        settings = self._build_settings(dataset.schema, dataset.target)
        return training.learn_rules(dataset, dataset.target.loss, settings)

    def _refit_rules(self, rules: RuleBase, dataset: Dataset) -> RuleBase:
        settings = self._build_settings(dataset.schema, dataset.target)
        return training.refit_rules(rules, dataset, dataset.target.loss, settings)

    def _iter_pruning_path(self, dataset: Dataset) -> Iterator[RuleBase]:
        loss, settings = dataset.target.loss, self._build_settings(dataset.schema, dataset.target)
        for rules in training.iter_pruning_path(self.rules_, dataset, loss, settings):
            yield apply_class_weights(apply_floor(rules, dataset), dataset.target)

    def size_curve(
        self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None
    ) -> pd.DataFrame:
        """Measure the model that `shrink` gives at each size.

        Parameters
        ----------
        X, y, sample_weight
            The rows on which points are refitted, as for `fit`.
        validation : tuple of (table, array-like), optional
            Other rows and their targets, on which to measure. Without them the same rows are used,
            which favours the larger sizes.

        Returns
        -------
        DataFrame
            A row per size, smallest first: `n_rules`, which counts lines too, with `accuracy` and
            `log_loss` for a classifier, or `r2`, `rmse` and `mae` for a regressor.
        """
        dataset = self._build_refit_dataset(X, y, sample_weight)
        test = (dataset if validation is None else self._encode_dataset(*validation)).batch
        records = []
        for rules in self._iter_pruning_path(dataset):
            outputs = rules.engine.compute_outputs(test.X, self.n_jobs)
            records.append({"n_rules": len(rules), **self._compute_metrics(outputs, test)})
        return pd.DataFrame(records[::-1])

    def shrink(self, n_rules: int, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Return a model of only the most useful lines and rules.

        Parameters
        ----------
        n_rules : int
            The maximum number of lines and rules to keep.
        X, y, sample_weight
            The rows on which points are refitted, as for `fit`.

        Returns
        -------
        estimator
            A new estimator, whose audit record notes the change.
        """
        if not isinstance(n_rules, Integral) or n_rules < 0:
            raise InputError(f"`n_rules` must be a non-negative integer, not {n_rules!r}")
        X, y, sample_weight = compute_together(X, y, sample_weight)
        dataset = self._build_refit_dataset(X, y, sample_weight)
        rules = next(rules for rules in self._iter_pruning_path(dataset) if len(rules) <= n_rules)
        rules = add_row_counts(rules, dataset)
        return self._record_refit(refitting.apply_shrink(self.model_, rules), X, y, sample_weight)


class FuzzyRuleClassifier(RuleClassifier, SearchEstimator):
    """A scorecard with a line per column, and the few fuzzy rules that it cannot express.

    It chooses its own size and shrinkage. The printed page is the model.

    Parameters
    ----------
    max_rules : int, default=30
        The maximum number of lines and rules together.
    max_conditions : int, default=3
        The maximum number of conditions in a rule. 1 gives a pure scorecard.
    n_terms : int, default=5
        The maximum number of terms of a number or date.
    terms : dict, optional
        Custom terms for some columns, as peaks or ranges:
        ``{"glucose": {"normal": (70, 99), "raised": (110, 125), "high": 140}}``.
    monotone : dict, optional
        Columns that the event's probability must follow (1) or oppose (-1).
    special_codes : dict, optional
        Values of numeric columns that are codes and not quantities, as ``{"bureau": [9999]}``.
        Each gets its own points, outside the column's trend and any monotone constraint.
    missing_indicator : bool, default=True
        Whether a missing value can get its own points. If not, it counts as the average row.
    threshold : float or "balanced", optional
        Predict the event from this probability, or choose the one of best balanced accuracy.
    costs : float, dict or array-like, optional
        The cost of a miss in false alarms, of missing each class, or a matrix, true × predicted.
    target_recall : float, optional
        Choose the threshold that finds this fraction of the events.
    positive_class : label, optional
        The event, which points run toward. By default it is 1, true or yes, and otherwise the rarer
        of two classes. In that last case, an option whose meaning depends on the event needs it.
    score_scale : tuple of three floats, optional
        Credit points for `credit_score` and the page: (600, 50, 20) gives 600 points at odds of 50
        to 1 against the event, and 20 more for each doubling of those odds.
    class_weight : dict or "balanced", optional
        Multiplies the odds of each class. It changes the intercept, and no other points.
    categorical : collection of str or int, optional
        Columns to treat as categories, whatever their type. It may name the target too.
    language : {"en", "zh"}, default="en"
        The language of the printed page.
    n_jobs : int, optional
        The threads to use; by default, one per core. The model is the same with any number.
    random_state : int, optional
        Seeds the folds and resamples. The search itself is not random.

    Attributes
    ----------
    rules_ : RuleBase
        The lines and rules: print them, count them, or call `to_frame`.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    model_ : Model
        The entire fitted state, as one immutable value.
    schema_ : Schema
        The columns in use, with their kinds, and those excluded.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from softrules import FuzzyRuleClassifier, read_table
    >>> X = read_table("sample:penguins")
    >>> y = X.pop("species")
    >>> FuzzyRuleClassifier().fit(X, y).predict(X[:1]).tolist()
    ['Adelie']
    """

    _parameter_constraints = SEARCH_CONSTRAINTS | CLASSIFIER_CONSTRAINTS

    def __init__(
        self,
        max_rules: int = 30,
        max_conditions: int = 3,
        n_terms: int = 5,
        *,
        terms: Mapping[Any, Any] | None = None,
        monotone: Mapping[Any, int] | None = None,
        special_codes: Mapping[Any, Any] | None = None,
        missing_indicator: bool = True,
        threshold: float | str | None = None,
        costs: Any = None,
        target_recall: float | None = None,
        positive_class: Any = None,
        score_scale: Sequence[float] | None = None,
        class_weight: Any = None,
        categorical: Collection[str] | None = None,
        language: Language = "en",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.n_terms = n_terms
        self.terms = terms
        self.monotone = monotone
        self.special_codes = special_codes
        self.missing_indicator = missing_indicator
        self.threshold = threshold
        self.costs = costs
        self.target_recall = target_recall
        self.positive_class = positive_class
        self.score_scale = score_scale
        self.class_weight = class_weight
        self.categorical = categorical
        self.language = language
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _compute_metrics(self, outputs: FloatArray, batch: Batch) -> dict[str, float]:
        is_correct = apply_decision(self.model_.decision, outputs) == batch.y
        losses = -np.log(outputs[np.arange(len(outputs)), batch.y].clip(1e-15))
        accuracy, log_loss = np.average([is_correct, losses], 1, batch.weight)
        return {"accuracy": accuracy, "log_loss": log_loss}
