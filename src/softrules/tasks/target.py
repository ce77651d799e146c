"""The interface of a target: the part of a task that reads and scores target values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.predictions import LabeledPredictions
from softrules.schema.columns import Column
from softrules.tasks.base import LossSpec, Task
from softrules.tasks.decision import DecisionRule, Matrix
from softrules.tasks.losses.base import Loss
from softrules.tasks.weights import validate_sample_weight

# A counterfactual must pass its goal by this margin, so that rounding in an export cannot undo it.
MIN_DECISION_MARGIN = 1e-9
TINY = 1e-300

# Maps the outputs of changed rows, and the index of each one's source row, to a margin that is
# positive once the goal is reached.
OutputMargin = Callable[[FloatArray, IntArray], FloatArray]
# Fits a model to a fold's (target, encoded y), and returns its outputs for the fold's test rows.
FoldPredictor = Callable[["Target", NDArray[Any]], FloatArray]
SummaryLines = dict[str, list[str]]  # the items under each heading


class Target(ABC):
    """A task's target column as training saw it. `y` is encoded unless a method says otherwise."""

    name: str
    task_type: ClassVar[type[Task]]
    max_leak_error: ClassVar[float]  # a column whose `compute_leak_errors` is below this leaks
    has_floor = False  # whether a negative prediction is replaced by 0

    @classmethod
    @abstractmethod
    def from_saved(cls, task: Task, loss: LossSpec, labels: Any, column: Column | None) -> Self:
        """Restore a model's target, or raise a ValueError. `column` is how training wrote it."""

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    @property
    def calibration_loss(self) -> Loss:
        """The loss under which scores, before any floor, are recalibrated."""
        return self.loss

    @property
    @abstractmethod
    def n_strata(self) -> int: ...

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes as they are printed, if the task has any."""
        return ()

    @property
    def class_labels(self) -> NDArray[Any] | None:
        """The classes in the type that `fit` was given, if the task has any."""
        return None

    @property
    def intercept_shift(self) -> FloatArray | None:
        """What class weights add to each score, if there are any."""
        return None

    @cached_property
    def task(self) -> Task:
        return self.task_type(self.name, self.class_names, self.loss.link)

    @abstractmethod
    def encode_targets(self, y: Any, row_count: int) -> tuple[NDArray[Any], BoolArray]:
        """Encode the user's `y`, and return it with the mask of rows that have a value."""

    def encode_rows(self, y: Any, weight: Any, n_rows: int) -> tuple[NDArray[Any], FloatArray]:
        """Return the encoded `y`, and the validated `weight` with 0 for each missing target."""
        encoded, present_mask = self.encode_targets(y, n_rows)
        weights = validate_sample_weight(weight, n_rows) * present_mask
        if not weights.any():
            raise InputError("no row has both a target and a weight above zero")
        return encoded, weights

    def decode_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return encoded targets or predictions in the user's terms."""
        return y

    @abstractmethod
    def to_outputs(self, y: NDArray[Any]) -> FloatArray:
        """Return the outputs (rows × outputs) of a model that predicts `y` perfectly."""

    @abstractmethod
    def compute_hash_keys(self, y: NDArray[Any]) -> IntArray:
        """Return an integer per row that stands for its target in the row's hash."""

    @abstractmethod
    def assign_strata(self, y: NDArray[Any]) -> IntArray:
        """Return each row's sampling stratum, from 0 to `n_strata` - 1."""

    def assign_evaluation_strata(self, y: NDArray[Any], predicted: NDArray[Any]) -> IntArray:
        """Return each row's stratum among those whose counts a sampled evaluation keeps exact."""
        return np.zeros(len(y), np.int64)

    def find_required_rows(self, y: NDArray[Any], repeat_counts: IntArray) -> BoolArray:
        """Mark the rows that must join a resample with `repeat_counts` for it to be learnable."""
        return np.zeros(len(y), bool)

    def merge_duplicates(self, mean_y: FloatArray) -> NDArray[Any]:
        """Return the targets of merged rows, from the weighted means `mean_y` of their copies."""
        return mean_y

    @abstractmethod
    def prepare_refit(self, y: NDArray[Any], weight: FloatArray, class_weight: Any) -> Self:
        """Return this fitted target as training on `y` would have built it."""

    @abstractmethod
    def describe_training(self, class_counts: Mapping[Any, int], is_declared: bool) -> SummaryLines:
        """Return the lines of `softrules fit` on the target. `is_declared` is the parser's."""

    def check_refit_targets(self, y: NDArray[Any], operation: str) -> None:  # noqa: B027
        """Raise an InputError that names `operation` if `y` cannot determine every score."""

    def align_with(self, fitted: Self) -> Self:
        """Return this target with the choices that were made when `fitted` was trained."""
        return self

    def require_event(self, option: str) -> None:  # noqa: B027
        """Raise an InputError if the meaning of `option` depends on an unspecified event."""

    @abstractmethod
    def predict_fold(self, y: NDArray[Any], test_count: int, predict: FoldPredictor) -> FloatArray:
        """Return the outputs for `test_count` rows, from a fold whose training targets are `y`."""

    @abstractmethod
    def compute_metrics(
        self, rows: LabeledPredictions, decision: DecisionRule, costs: Matrix | None
    ) -> dict[str, Any]:
        """Return the task's fields of an `EvaluationRecord` for `rows`."""

    def compute_margins(
        self, held_out: LabeledPredictions, columns: Sequence[Column], error_factor: float = 1.0
    ) -> ConformalMargins | None:
        """Return the margins of prediction intervals, if the task has them.

        `columns` encode the features, and every error is multiplied by `error_factor`.
        """
        return None

    @abstractmethod
    def compute_leak_errors(self, X: FloatArray, y: NDArray[Any]) -> FloatArray:
        """Return each column's error in predicting `y` alone, as a fraction of chance's."""

    @abstractmethod
    def convert_goal_text(self, text: str) -> Any:
        """Convert the command line's `text` to the `to` argument of `counterfactuals`."""

    @abstractmethod
    def parse_goal(self, to: Any) -> float | None:
        """Encode the `to` argument of `counterfactuals`, or raise an InputError."""

    @abstractmethod
    def build_goal_margin(
        self, outputs: FloatArray, goal: float | None, decision: DecisionRule
    ) -> OutputMargin:
        """Return the margin by which changed rows reach `goal`, from the rows' own `outputs`."""
