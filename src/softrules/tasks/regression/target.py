"""A numeric target."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.kernels import limit_fit_threads
from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.regression import compute_regression_metrics
from softrules.schema.columns import Column
from softrules.tasks.base import LossSpec, Task
from softrules.tasks.decision import DecisionRule, Matrix
from softrules.tasks.losses.base import Loss
from softrules.tasks.losses.regression import REGRESSION_LOSSES, FlooredSquaredError, SquaredError
from softrules.tasks.recalibration import estimate_calibration_slope
from softrules.tasks.regression.margins import fit_margins
from softrules.tasks.regression.parsing import parse_numeric_target
from softrules.tasks.regression.task import RegressionTask
from softrules.tasks.target import TINY, FoldPredictor, OutputMargin, SummaryLines, Target

_HASH_STEP_COUNT = 1 << 20  # into which the training range is divided
_STRATUM_COUNT = 16


@dataclasses.dataclass(frozen=True)
class RegressionTarget(Target):
    """The training values lie from `low` to `high`, and were written as in `source_column`."""

    name: str
    loss: Loss = dataclasses.field(default=SquaredError())
    low: float = 0.0
    high: float = 1.0
    source_column: Column | None = None
    has_floor: bool = False

    task_type = RegressionTask
    max_leak_error = 0.005
    n_strata = _STRATUM_COUNT

    @classmethod
    def from_saved(cls, task: Task, loss: LossSpec, labels: Any, column: Column | None) -> Self:
        try:
            restored = REGRESSION_LOSSES[loss.name](**loss.parameters)
        except (KeyError, TypeError) as error:
            problem = f"rules.loss {loss.name[:60]!r} is unknown, or has the wrong parameters"
            raise ValueError(problem) from error
        if restored.link.name != task.link.name:
            raise ValueError(f"the loss {loss.name!r} needs the link {restored.link.name!r}")
        return cls(task.target_name, restored, source_column=column, has_floor=task.link.has_floor)

    def fit_range(self, y: FloatArray) -> Self:
        """Return this target with the range of `y`, and without a floor if that is negative."""
        low, high = float(y.min()), float(y.max())
        return dataclasses.replace(self, low=low, high=high, has_floor=self.has_floor and low >= 0)

    @property
    def calibration_loss(self) -> Loss:
        return FlooredSquaredError() if self.has_floor else self.loss

    def align_with(self, fitted: Self) -> Self:
        return dataclasses.replace(self, has_floor=fitted.has_floor)

    def encode_targets(self, y: Any, row_count: int) -> tuple[FloatArray, BoolArray]:
        values = parse_numeric_target(y, row_count, self.source_column)
        self.loss.validate_target(values, self.name)
        return values, ~np.isnan(values)

    def to_outputs(self, y: NDArray[Any]) -> FloatArray:
        return y[:, None].astype(float)

    def compute_hash_keys(self, y: NDArray[Any]) -> IntArray:
        """Quantise `y` within its range, so that the keys are free of its unit and offset."""
        fractions = ((y - self.low) / (self.high - self.low or 1.0)).clip(0, 1)
        # The irrational shift keeps round values off the boundaries between steps.
        return (fractions * (_HASH_STEP_COUNT - 1) + 1 / np.pi).astype(np.intp)

    def assign_strata(self, y: NDArray[Any]) -> IntArray:
        """Use intervals of equal width, so that a far tail has its own stratum."""
        return self.compute_hash_keys(y) // (_HASH_STEP_COUNT // _STRATUM_COUNT)

    def prepare_refit(self, y: NDArray[Any], weight: FloatArray, class_weight: Any) -> Self:
        return self.fit_range(y)

    def describe_training(self, class_counts: Mapping[Any, int], is_declared: bool) -> SummaryLines:
        bounds = (f"{x:,.{'0f' if abs(x) >= 1e5 else '6g'}}" for x in (self.low, self.high))
        task = f"regression by {self.loss.description}, which predicts an amount"
        return {"Task": [task], "Range": [" to ".join(bounds)]}

    def predict_fold(self, y: NDArray[Any], test_count: int, predict: FoldPredictor) -> FloatArray:
        return predict(self.fit_range(y), y) if np.ptp(y) else np.full((test_count, 1), y[0])

    def compute_metrics(
        self, rows: LabeledPredictions, decision: DecisionRule, costs: Matrix | None
    ) -> dict[str, Any]:
        slope = estimate_calibration_slope(self.loss, rows)
        return compute_regression_metrics(rows) | {"calibration_slope": slope}

    def compute_margins(
        self, held_out: LabeledPredictions, columns: Sequence[Column], error_factor: float = 1.0
    ) -> ConformalMargins:
        with limit_fit_threads():
            return fit_margins(held_out, self.loss.link, columns, error_factor)

    def compute_leak_errors(self, X: FloatArray, y: NDArray[Any]) -> FloatArray:
        """Sort by each column, and sum the squared steps in the rank of `y`.

        The steps that sorting by `y` itself takes are subtracted.
        """
        sorted_y = np.sort(y)
        ranks = (np.searchsorted(sorted_y, y) + np.searchsorted(sorted_y, y, "right")) / 2
        steps = (np.diff(ranks[np.argsort(X, axis=0)], axis=0) ** 2).sum(axis=0)
        min_steps = (np.diff(np.sort(ranks)) ** 2).sum()
        return (steps - min_steps) / max(2 * len(ranks) * ranks.var(), TINY)

    def convert_goal_text(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise InputError(f"`to` needs a plain number, such as 1250.5, not {text!r}") from None

    def parse_goal(self, to: Any) -> float:
        if not isinstance(to, Real) or not np.isfinite(float(to)):
            raise InputError(f"a regressor needs the value to reach as `to`, not {to!r:.60}")
        if self.has_floor and float(to) < 0:
            raise InputError(f"`to` is {to}, but the model predicts no {self.name!r} below 0")
        return float(to)

    def build_goal_margin(
        self, outputs: FloatArray, goal: float | None, decision: DecisionRule
    ) -> OutputMargin:
        assert goal is not None
        signs = np.sign(goal - outputs[:, 0])
        # TINY lets a prediction that equals the goal count as reaching it.
        return lambda changed, row_indices: (changed[:, 0] - goal) * signs[row_indices] + TINY
