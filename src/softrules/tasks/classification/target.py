"""A target of class labels."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.text import format_name
from softrules.metrics import classification
from softrules.metrics.predictions import LabeledPredictions
from softrules.schema.cells import to_canonical_text
from softrules.schema.columns import Column
from softrules.schema.table import format_item_list
from softrules.schema.tokens import BOOLEAN_TOKEN_PAIRS
from softrules.tasks.base import LossSpec, Task
from softrules.tasks.classification.task import ClassificationTask
from softrules.tasks.decision import DecisionRule, Matrix, apply_decision
from softrules.tasks.labels import encode_labels, get_class_index
from softrules.tasks.losses.base import Loss
from softrules.tasks.losses.log_loss import BinaryLogLoss, LogLoss, MultinomialLogLoss
from softrules.tasks.recalibration import estimate_calibration_intercept, estimate_calibration_slope
from softrules.tasks.target import (
    MIN_DECISION_MARGIN,
    TINY,
    FoldPredictor,
    OutputMargin,
    SummaryLines,
    Target,
)
from softrules.tasks.weights import compute_class_weights

# Pairs of labels whose second is the event by convention.
_EVENT_CONVENTIONS = (("0", "1"), ("-1", "1"), *BOOLEAN_TOKEN_PAIRS)


@dataclasses.dataclass(frozen=True, eq=False)
class ClassificationTarget(Target):
    """An encoded target is the index of the row's label among the sorted `labels`.

    `event` is the index of the class that points run toward. `is_event_known` says whether the
    user or a convention named it. No row's weight includes the `class_weights`.
    """

    name: str
    labels: NDArray[Any]
    event: int = 1
    is_event_known: bool = True
    class_weights: FloatArray | None = None

    task_type = ClassificationTask
    max_leak_error = 0.05

    @classmethod
    def from_saved(cls, task: Task, loss: LossSpec, labels: Any, column: Column | None) -> Self:
        if loss != LossSpec(LogLoss.name):
            raise ValueError(f"a classifier needs rules.loss.name={LogLoss.name!r}")
        return cls(task.target_name, labels, task.link.event)

    @property
    def loss(self) -> Loss:
        class_count = len(self.labels)
        return BinaryLogLoss(self.event) if class_count == 2 else MultinomialLogLoss(class_count)

    @property
    def n_strata(self) -> int:
        return len(self.labels)

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    @property
    def class_labels(self) -> NDArray[Any]:
        return self.labels

    @property
    def intercept_shift(self) -> FloatArray | None:
        if self.class_weights is None:
            return None
        return self.loss.link.recover_scores(self.class_weights[None])[:, 0]

    @cached_property
    def task(self) -> Task:
        link = dataclasses.replace(self.loss.link, event=self.event)
        return ClassificationTask(self.name, self.class_names, link)

    def encode_targets(self, y: Any, row_count: int) -> tuple[IntArray, BoolArray]:
        class_indices = encode_labels(self.labels, y, row_count).astype(np.intp, copy=False)
        return class_indices, class_indices >= 0

    def decode_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        return self.labels[y]

    def to_outputs(self, y: NDArray[Any]) -> FloatArray:
        return (y[:, None] == np.arange(len(self.labels))).astype(float)

    def compute_hash_keys(self, y: NDArray[Any]) -> IntArray:
        return y

    def assign_strata(self, y: NDArray[Any]) -> IntArray:
        return y

    def assign_evaluation_strata(self, y: NDArray[Any], predicted: NDArray[Any]) -> IntArray:
        """Use the cells of the confusion matrix."""
        return y.astype(np.int64) * len(self.labels) + predicted

    def find_required_rows(self, y: NDArray[Any], repeat_counts: IntArray) -> BoolArray:
        """Mark all rows of each class that the resample lacks."""
        return (np.bincount(y, repeat_counts) == 0)[y]

    def merge_duplicates(self, mean_y: FloatArray) -> IntArray:
        return np.rint(mean_y).astype(np.intp)

    def prepare_refit(self, y: NDArray[Any], weight: FloatArray, class_weight: Any) -> Self:
        if isinstance(class_weight, Mapping):  # A label of zero weight never became a class.
            class_weight = {label: value for label, value in class_weight.items() if value}
        totals = np.bincount(y, weight, len(self.labels))
        weights = compute_class_weights(class_weight, self.labels, totals)
        return self if weights is None else dataclasses.replace(self, class_weights=weights)

    def describe_training(self, class_counts: Mapping[Any, int], is_declared: bool) -> SummaryLines:
        counts = [f"{format_name(str(label))} ({n:,})" for label, n in class_counts.items()]
        lines = {"Classes": counts}
        if len(self.labels) == 2:
            reason = (
                "" if self.is_event_known else ", the rarer class (`positive_class` names another)"
            )
            lines["Event"] = [format_name(self.class_names[self.event]) + reason]
        elif len(counts) > 5 and self.labels.dtype.kind in "iuf" and not is_declared:
            lines["Task"] = ['classification (if these are amounts, add `task="regression"`)']
        return lines

    def check_refit_targets(self, y: NDArray[Any], operation: str) -> None:
        if len(absent := self.labels[np.bincount(y, minlength=len(self.labels)) == 0]):
            listing = format_item_list(absent)
            raise InputError(f"{operation} needs rows of every class, and none is {listing}")

    def align_with(self, fitted: Self) -> Self:
        if len(fitted.labels) != 2:
            return self
        return dataclasses.replace(self, event=fitted.event, is_event_known=True)

    def require_event(self, option: str) -> None:
        if not self.is_event_known:
            raise InputError(
                f"`{option}` depends on which class is the event: name it with `positive_class` "
                f"(the classes are {format_item_list(self.labels)})"
            )

    def predict_fold(self, y: NDArray[Any], test_count: int, predict: FoldPredictor) -> FloatArray:
        """Give probability 0 to each class that `y` lacks."""
        present, fold_y = np.unique(y, return_inverse=True)
        [event] = np.flatnonzero(present == self.event) if self.event in present else [1]
        weights = None if self.class_weights is None else self.class_weights[present]
        labels = self.labels[present]
        target = dataclasses.replace(self, labels=labels, event=int(event), class_weights=weights)
        outputs = np.zeros((test_count, len(self.labels)))
        outputs[:, present] = predict(target, fold_y) if len(present) > 1 else 1
        return outputs

    def compute_metrics(
        self, rows: LabeledPredictions, decision: DecisionRule, costs: Matrix | None
    ) -> dict[str, Any]:
        is_binary = len(self.labels) == 2
        event = self.event if is_binary else decision.positive
        metrics = classification.compute_classification_metrics(
            rows, self.class_names, event, costs
        )
        if is_binary:
            metrics["has_threshold"] = decision.threshold is not None
            metrics["calibration_slope"] = estimate_calibration_slope(self.loss, rows.to_aligned())
            metrics["calibration_intercept"] = estimate_calibration_intercept(self.loss, rows)
        return metrics

    def compute_leak_errors(self, X: FloatArray, y: NDArray[Any]) -> FloatArray:
        """Sort by each column: a row is an error unless two of its four neighbours share its class.

        Chance's errors are those of predicting the largest class.
        """
        sorted_y = y[np.argsort(X, axis=0)]
        votes = np.zeros(sorted_y.shape, np.int8)
        for lag in (1, 2):
            is_equal = sorted_y[lag:] == sorted_y[:-lag]
            votes[lag:] += is_equal
            votes[:-lag] += is_equal
        return (votes < 2).sum(axis=0) / max(1, len(y) - np.bincount(y).max())

    def convert_goal_text(self, text: str) -> Any:
        return self.labels[self.class_names.index(text)] if text in self.class_names else text

    def parse_goal(self, to: Any) -> float | None:
        """Return a class index, or None for any class but the predicted one."""
        return None if to is None else get_class_index(to, self.labels, "`to`")

    def build_goal_margin(
        self, outputs: FloatArray, goal: float | None, decision: DecisionRule
    ) -> OutputMargin:
        sign = 1 if goal is None else -1
        pivots = apply_decision(decision, outputs) if goal is None else np.full(len(outputs), goal)

        def compute_margin(changed_outputs: FloatArray, row_indices: IntArray) -> FloatArray:
            scores = np.ascontiguousarray(_compute_decision_scores(decision, changed_outputs).T)
            pivot_cells = pivots[row_indices], np.arange(len(row_indices))
            pivot_scores = scores[pivot_cells]
            scores[pivot_cells] = -np.inf
            return (scores.max(axis=0) - pivot_scores) * sign - MIN_DECISION_MARGIN

        return compute_margin


def build_classification_target(
    name: str, labels: NDArray[Any], class_totals: FloatArray, positive_class: Any = None
) -> ClassificationTarget:
    """Choose the event: `positive_class`, or the conventional one, or the lower `class_totals`."""
    if positive_class is not None:
        event = get_class_index(positive_class, labels, "`positive_class`")
        return ClassificationTarget(name, labels, event)
    if len(labels) != 2:
        return ClassificationTarget(name, labels, is_event_known=False)
    tokens = [to_canonical_text(label).lower().removeprefix("+") for label in labels]
    for pair in _EVENT_CONVENTIONS:
        if set(pair) == set(tokens):
            return ClassificationTarget(name, labels, tokens.index(pair[1]))
    event = int(class_totals[1] <= class_totals[0])
    return ClassificationTarget(name, labels, event, is_event_known=False)


def _compute_decision_scores(decision: DecisionRule, probabilities: FloatArray) -> FloatArray:
    """Return continuous scores (rows × classes) whose maximum is at the predicted class."""
    if decision.costs is not None:
        return -probabilities @ np.array(decision.costs)
    # Logarithms show progress toward a class whose probability is still almost 0.
    scores = np.log(probabilities + TINY)
    if decision.threshold is not None:
        best_other = np.delete(scores, decision.positive, axis=1).max(axis=1)
        scores[:, decision.positive] += best_other - np.log(decision.threshold + TINY)
    return scores
