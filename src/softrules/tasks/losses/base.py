"""The interface of a loss: a negative log likelihood, up to a constant."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.tasks.base import LossSpec
from softrules.tasks.links import Link

MAX_SCORE = 30.0  # The exponential of a larger score overflows float32 sums.


class Derivatives(NamedTuple):
    """The weighted loss of all rows, and its first and second derivatives (scores × rows)."""

    value: float
    gradient: NDArray[Any]
    hessian: NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Loss(ABC):
    """A loss. A model file saves its `name`, and its dataclass fields as parameters."""

    name: ClassVar[str]
    description: ClassVar[str]
    has_dispersion: ClassVar[bool] = False  # whether the noise variance must be estimated
    is_quadratic: ClassVar[bool] = False
    requires_nonnegative_target: ClassVar[bool] = False
    has_fitted_parameters: ClassVar[bool] = False  # whether to call `refit_parameters`

    @property
    @abstractmethod
    def link(self) -> Link: ...

    @property
    def n_scores(self) -> int:
        return 1

    def to_spec(self) -> LossSpec:
        return LossSpec(self.name, dataclasses.asdict(self))

    def validate_target(self, y: NDArray[Any], target_name: str) -> None:
        """Raise an InputError if the loss is undefined for a value of `y`. NaN is allowed."""
        if self.requires_nonnegative_target and (y < 0).any():
            raise InputError(
                f"the target {target_name!r} has the negative value {np.nanmin(y):g}, and the "
                f"{self.description} needs values of zero or more"
            )

    def validate_training_target(self, y: NDArray[Any], target_name: str) -> None:
        """Raise an InputError if the loss has no finite minimum on the training values `y`."""
        self.validate_target(y, target_name)
        if self.requires_nonnegative_target and not y.any():
            raise InputError(
                f"the target {target_name!r} is 0 in every row: the {self.description} needs a "
                "positive value"
            )

    def compute_target_scaling(self, y: NDArray[Any], weight: FloatArray) -> tuple[float, float]:
        """Return the (offset, unit) that standardise `y`."""
        return 0.0, 1.0

    def refit_parameters(self, scores: FloatArray, y: NDArray[Any], weight: FloatArray) -> Self:
        """Return the loss with its auxiliary values, such as cutpoints, fitted to `scores`."""
        return self

    @abstractmethod
    def fit_intercept(self, y: NDArray[Any], weight: FloatArray) -> FloatArray:
        """Return the constant scores that minimise the loss."""

    @abstractmethod
    def compute_derivatives(self, scores: Any, y: NDArray[Any], weight: Any) -> Derivatives:
        """Differentiate at `scores` (scores × rows, including any offset), in their precision.

        The hessian is the diagonal of the true one.
        """


def sum_losses(losses: NDArray[Any], weight: Any) -> float:
    """Return the weighted sum of `losses`, accumulated in float64."""
    return float((losses * weight).sum(dtype=np.float64))
