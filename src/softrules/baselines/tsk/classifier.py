"""The TSK estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import softmax
from sklearn.utils import check_random_state

from softrules._utils.arrays import FloatArray, IntArray
from softrules.baselines.base import BaselineClassifier
from softrules.baselines.inputs import build_input_matrix, learn_inputs
from softrules.baselines.rule_list import RuleList
from softrules.baselines.tsk.antecedents import fit_antecedents
from softrules.baselines.tsk.consequents import ConsequentSolver
from softrules.baselines.tsk.formatting import format_tsk_rules
from softrules.data.dataset import Batch
from softrules.estimators.sklearn_private import Interval, Options, StrOptions

_VOLUME_ITERATIONS = 3  # of fitting the volumes and the consequents alternately


class TSKClassifier(BaselineClassifier):
    """A Takagi-Sugeno-Kang system with a rule per fuzzy c-means cluster.

    Parameters
    ----------
    n_rules : int, default=10
        The number of clusters, or of distinct rows if that is less.
    order : {0, 1}, default=0
        0 for constant consequents, 1 for linear ones.
    fuzzifier : float or None, default=None
        The exponent that sets the clusters' overlap. None uses 2, or less if they would merge.
    width : float, default=1.0
        The paper's h, which multiplies each cluster's variances.
    consequents : {"svm", "ridge"}, default="svm"
        "svm" for the squared hinge loss, "ridge" for the squared loss.
    C : float, default=1.0
        The weight of that loss against the norm of the consequents.
    volumes : bool, default=False
        Learn a weight per rule: Mamdani-Larsen at order 0, the generalised model at 1.
    random_state : int, RandomState or None, default=0
        Seeds the initial cluster centres.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    categorical : collection of str or int, optional
        Columns to treat as categories, regardless of their values.

    Attributes
    ----------
    rules_ : RuleList
        The rules, to print or count.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_rules": [Interval(Integral, 1, None, closed="left")],
        "order": [Options(Integral, {0, 1})],
        "fuzzifier": [Interval(Real, 1.1, 10, closed="both"), None],
        "width": [Interval(Real, 0, None, closed="neither")],
        "consequents": [StrOptions({"svm", "ridge"})],
        "C": [Interval(Real, 0, None, closed="neither")],
        "volumes": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_rules: int = 10,
        *,
        order: int = 0,
        fuzzifier: float | None = None,
        width: float = 1.0,
        consequents: Literal["svm", "ridge"] = "svm",
        C: float = 1.0,
        volumes: bool = False,
        random_state: Any = 0,
        class_weight: Any = None,
        categorical: Any = None,
    ) -> None:
        self.n_rules = n_rules
        self.order = order
        self.fuzzifier = fuzzifier
        self.width = width
        self.consequents = consequents
        self.C = C
        self.volumes = volumes
        self.random_state = random_state
        self.class_weight = class_weight
        self.categorical = categorical

    def _fit_batch(self, batch: Batch) -> None:
        self.inputs_ = learn_inputs(self.schema_, batch)
        X = build_input_matrix(self.inputs_, batch.X)
        rng = check_random_state(self.random_state)
        seeds = X[rng.permutation(len(X))[: self.n_rules]]
        # Rows that differ only in their label would give equal centres, which never separate.
        seeds += rng.normal(scale=0.01, size=seeds.shape)
        self.antecedents_ = fit_antecedents(X, batch.weight, seeds, self.fuzzifier, self.width)
        log_firings = self.antecedents_.compute_log_firings(X)
        regressors = Batch(self._build_regressors(X), batch.y, batch.weight)
        solver = ConsequentSolver(regressors, log_firings, self.consequents == "svm", self.C)
        log_volumes = np.zeros(len(seeds))
        self.consequents_ = solver.fit_consequents(log_volumes)
        for _ in range(_VOLUME_ITERATIONS if self.volumes else 0):
            log_volumes = solver.fit_log_volumes(self.consequents_, log_volumes)
            self.consequents_ = solver.fit_consequents(log_volumes)
        self.volumes_ = np.exp(log_volumes)

    def _build_regressors(self, X: FloatArray) -> FloatArray:
        ones = np.ones((len(X), 1))
        return np.hstack([ones, X]) if self.order else ones

    def decision_function(self, X: Any) -> FloatArray:
        """Return the system's output for each row of `X`.

        Parameters
        ----------
        X : table
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            One score for two classes, and otherwise one per class.
        """
        encoded_rows = self._encode_table(X)
        X = build_input_matrix(self.inputs_, encoded_rows)
        firings = softmax(self.antecedents_.compute_log_firings(X) + np.log(self.volumes_), axis=1)
        regressors = self._build_regressors(X)
        scores = [((regressors @ p.T) * firings).sum(axis=1) for p in self.consequents_]
        return scores[0] if len(self.classes_) == 2 else np.column_stack(scores)

    def _predict_indices(self, X: Any) -> IntArray:
        scores = self.decision_function(X)
        return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)

    def _format_rules(self) -> RuleList:
        return format_tsk_rules(self)
