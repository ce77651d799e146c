"""The deep TSK classifier of the paper, and its regressor."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from softrules._utils.errors import InputError
from softrules._utils.translation import Language
from softrules.data.dataset import Dataset
from softrules.estimators.base import COMMON_CONSTRAINTS, RuleEstimator
from softrules.estimators.classifier import CLASSIFIER_CONSTRAINTS, RuleClassifier
from softrules.estimators.regressor import RuleRegressor
from softrules.estimators.sklearn_private import Interval, StrOptions
from softrules.evaluation.duplicates import assign_copy_groups
from softrules.learners.deep_tsk import inspection
from softrules.learners.deep_tsk.training import DeepTSKSettings, learn_rules, refit_rules
from softrules.learners.search.constraints import build_user_variables
from softrules.model.rulebase import RuleBase
from softrules.schema.columns import Schema

_POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
_DEEP_TSK_CONSTRAINTS: dict[str, list[Any]] = {
    "n_rules": [_POSITIVE_INTEGER, "array-like", None],
    "n_candidates": [Interval(Integral, 1, 10_000, closed="both")],
    "n_terms": [Interval(Integral, 2, None, closed="left"), StrOptions({"random"})],
    "terms": [Mapping, None],
    "gamma": [Interval(Real, 0, None, closed="left")],
    "C": [Interval(Real, 0, None, closed="neither"), None],
    "readout": [StrOptions({"all", "last"})],
    "max_samples": [_POSITIVE_INTEGER, Interval(Real, 0, 1, closed="right"), None],
    "mean_conditions": [Interval(Real, 1, None, closed="left"), None],
    "categorical": ["array-like", set, None],
    **COMMON_CONSTRAINTS,
}


class DeepTSKEstimator(RuleEstimator):
    """A rule estimator whose learner is the stack of random layers."""

    n_rules: int | Sequence[int] | None
    terms: Mapping[Any, Any] | None

    @property
    def layers_(self) -> list[inspection.LayerMatrices]:
        """Each layer's rules, FSM, RRC, consequents and projection, as data frames."""
        return inspection.build_layer_matrices(self.rules_, self.rules_.to_frame())

    @property
    def consequents_(self) -> pd.DataFrame:
        """The ridge weights that vote, rules × classes before the temperature, or × the target."""
        return inspection.compute_consequents(self.rules_)

    def layer_outputs(self, X: Any) -> list[inspection.LayerOutput]:
        """Return each layer's input, firings and output for some rows.

        Parameters
        ----------
        X : table
            The rows.

        Returns
        -------
        list of LayerOutput
            Per layer, its `inputs`, `firings` and `output`, with a row for each row of `X`.
        """
        return inspection.compute_layer_outputs(self.rules_, self._encode_table(X))

    def _learn_rules(self, dataset: Dataset) -> RuleBase:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        settings = self._build_settings(dataset.schema)
        if settings.is_screened:
            dataset = assign_copy_groups(dataset)
        return learn_rules(dataset, settings, rng)

    def _refit_rules(self, rules: RuleBase, dataset: Dataset) -> RuleBase:
        return refit_rules(rules, dataset, self._build_settings(dataset.schema))

    def _build_settings(self, schema: Schema) -> DeepTSKSettings:
        counts = []
        if self.n_rules is not None:
            counts = np.atleast_1d(np.array(self.n_rules, dtype=object)).tolist()
            if not counts or not all(isinstance(n, Integral) and int(n) > 0 for n in counts):
                expected = "a positive integer per layer, such as (20, 10, 2)"
                raise InputError(f"`n_rules` must hold {expected}, not {self.n_rules!r}")
        parameters = {name: getattr(self, name) for name in DeepTSKSettings._fields}
        terms = build_user_variables(self.terms, schema)
        return DeepTSKSettings(**parameters)._replace(n_rules=tuple(map(int, counts)), terms=terms)


class DeepTSKClassifier(RuleClassifier, DeepTSKEstimator):
    """RCC-DTSK-C: stacked layers of random fuzzy rules, with consequents by ridge regression.

    Parameters
    ----------
    n_rules : int or sequence of int, optional
        The maximum rules in each layer, such as (20, 10, 2). By default they are cross-validated.
    n_candidates : int, default=40
        The random rules drawn for each one kept. 1 is the paper's draw, which keeps every rule.
    n_terms : int or "random", default=5
        The Gaussian terms of each numeric feature. "random" draws a number from 3 to 7.
    terms : dict, optional
        Custom terms for some columns, as for `FuzzyRuleClassifier`. These are never shifted.
    gamma : float, default=0.03
        How far a layer's output shifts the next layer's input.
    C : float, optional
        The inverse of the ridge penalty. By default it is 1, or the number of classes if there are
        more than two. With `n_candidates=1` it is 400.
    readout : {"all", "last"}, default="all"
        Whether the rules of every layer vote, or those of the last layer alone.
    max_samples : int or float, optional
        Train on about this many rows, or on this fraction of them. By default, on all.
    mean_conditions : float or None, default=2
        The upper limit on a rule's mean length. None selects each feature with probability 0.5.
    threshold, costs, target_recall, positive_class, score_scale, class_weight, categorical
        As for `FuzzyRuleClassifier`.
    language, n_jobs
        As for `FuzzyRuleClassifier`.
    random_state : int, RandomState or None, default=0
        Seeds the widths, rules and projections, and the folds.

    Attributes
    ----------
    rules_ : RuleBase
        The rules of every layer: print them, count them, or call `to_frame`.
    classes_, model_, schema_, n_features_in_, feature_names_in_
        As for `FuzzyRuleClassifier`.

    Examples
    --------
    >>> from softrules import DeepTSKClassifier, read_table
    >>> X = read_table("sample:penguins")
    >>> y = X.pop("species")
    >>> len(DeepTSKClassifier((20, 5)).fit(X, y).layers_)
    2
    """

    _parameter_constraints = _DEEP_TSK_CONSTRAINTS | CLASSIFIER_CONSTRAINTS

    def __init__(
        self,
        n_rules: int | Sequence[int] | None = None,
        *,
        n_candidates: int = 40,
        n_terms: int | Literal["random"] = 5,
        terms: Mapping[Any, Any] | None = None,
        gamma: float = 0.03,
        C: float | None = None,
        readout: Literal["all", "last"] = "all",
        max_samples: float | None = None,
        mean_conditions: float | None = 2,
        threshold: float | str | None = None,
        costs: Any = None,
        target_recall: float | None = None,
        positive_class: Any = None,
        score_scale: Sequence[float] | None = None,
        class_weight: Any = None,
        categorical: Collection[str] | None = None,
        language: Language = "en",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_rules = n_rules
        self.n_candidates = n_candidates
        self.n_terms = n_terms
        self.terms = terms
        self.gamma = gamma
        self.C = C
        self.readout = readout
        self.max_samples = max_samples
        self.mean_conditions = mean_conditions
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

    @property
    def temperature_(self) -> float:
        """The divisor of the ridge scores that gives calibrated probabilities."""
        return self.rules_.temperature


class DeepTSKRegressor(RuleRegressor, DeepTSKEstimator):
    """The stack of `DeepTSKClassifier`, fitted to a number. Its points are in the target's units.

    Parameters
    ----------
    n_rules, n_candidates, n_terms, terms, gamma, readout, max_samples, mean_conditions
        As for `DeepTSKClassifier`.
    C : float, optional
        The inverse of the ridge penalty. By default it is 10, or 400 with `n_candidates=1`.
    categorical, check_target, language, n_jobs
        As for `FuzzyRuleRegressor`.
    random_state : int, RandomState or None, default=0
        Seeds the widths, rules and projections, and the folds.

    Attributes
    ----------
    rules_, model_, schema_, n_features_in_, feature_names_in_
        As for `DeepTSKClassifier`.

    Examples
    --------
    >>> from softrules import DeepTSKRegressor, read_table
    >>> X = read_table("sample:penguins").dropna()
    >>> y = X.pop("body_mass_g")
    >>> DeepTSKRegressor().fit(X, y).score(X, y) > 0.8
    True
    """

    _parameter_constraints = _DEEP_TSK_CONSTRAINTS | {"check_target": ["boolean"]}

    def __init__(
        self,
        n_rules: int | Sequence[int] | None = None,
        *,
        n_candidates: int = 40,
        n_terms: int | Literal["random"] = 5,
        terms: Mapping[Any, Any] | None = None,
        gamma: float = 0.03,
        C: float | None = None,
        readout: Literal["all", "last"] = "all",
        max_samples: float | None = None,
        mean_conditions: float | None = 2,
        categorical: Collection[str] | None = None,
        check_target: bool = True,
        language: Language = "en",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_rules = n_rules
        self.n_candidates = n_candidates
        self.n_terms = n_terms
        self.terms = terms
        self.gamma = gamma
        self.C = C
        self.readout = readout
        self.max_samples = max_samples
        self.mean_conditions = mean_conditions
        self.categorical = categorical
        self.check_target = check_target
        self.language = language
        self.n_jobs = n_jobs
        self.random_state = random_state
