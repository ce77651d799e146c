"""Link functions, which relate a model's scores to its outputs.

NumPy is imported inside the methods, so that `softrules show` starts without it.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from softrules._utils.expressions import (
    Constant,
    Expression,
    Reduction,
    Step,
    apply_operator,
    build_positive_part,
)
from softrules._utils.text import choose_number_format, format_percent
from softrules._utils.translation import mark_for_translation

if TYPE_CHECKING:
    from softrules._utils.arrays import FloatArray

LinkName = Literal["logit", "softmax", "identity", "log"]


@dataclass(frozen=True)
class Link(ABC):
    """A link function. `event` is the index of the class that a single score runs toward.

    With `has_floor`, a link in the target's units gives 0 for a negative score.
    """

    event: int = 1
    has_floor: bool = False

    name: ClassVar[LinkName]
    has_probability_outputs: ClassVar[bool] = False
    # If points are in the target's units, their precision and step size follow its scale.
    has_target_units: ClassVar[bool] = False
    # Otherwise they are rounded to `point_decimals`, and a category under the minimum gets none.
    point_decimals: ClassVar[int] = 2
    min_category_points: ClassVar[float] = 0.025

    @property
    @abstractmethod
    def formula(self) -> str:
        """The page's untranslated note on how a total becomes an output."""

    @property
    def score_sign(self) -> float:
        """The factor from the model's scores to those of `decision_function` and the file."""
        return 1.0

    @abstractmethod
    def apply_inverse(self, scores: "FloatArray") -> "FloatArray":
        """Return the outputs (rows × outputs) for `scores` (rows × scores)."""

    @abstractmethod
    def build_inverse(self, scores: Expression) -> Expression:
        """Return `apply_inverse` as an expression, which every export translates."""

    @abstractmethod
    def recover_scores(self, outputs: "FloatArray") -> "FloatArray":
        """Return the scores (scores × rows) that give `outputs` (rows × outputs)."""

    @abstractmethod
    def format_output(self, output: float, decimals: int) -> str:
        """Format an `output` of a model whose total points are printed with `decimals`."""

    def format_multiplier(self, points: float) -> str:
        """Return the suffix that states `points` as a multiplier, if the link has one."""
        return ""

    def unscale_scores(self, unit: float, offset: float) -> tuple[float, float]:
        """Return the (factor, shift) for scores that were fitted to (y - `offset`) / `unit`."""
        return 1.0, 0.0

    def collapse_class_scores(self, class_scores: "FloatArray") -> "FloatArray":
        """Convert a last axis with a value per class to one with a value per score."""
        return class_scores

    def expand_class_scores(self, scores: "FloatArray") -> "FloatArray":
        """Convert a last axis with a value per score to one with a value per class."""
        return scores


class SoftmaxLink(Link):
    name: ClassVar[LinkName] = "softmax"
    formula = mark_for_translation("Probability = exp(total), as a share of that over all classes.")
    has_probability_outputs = True

    def apply_inverse(self, scores: "FloatArray") -> "FloatArray":
        import numpy as np

        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def build_inverse(self, scores: Expression) -> Expression:
        reason = "The maximum score is subtracted from every score, so that none overflows."
        maximum = Step("max_score", reason, Reduction("max", scores))
        offsets = apply_operator("subtract", scores, maximum)
        odds = Step("odds", "Each score as odds.", apply_operator("exp", offsets))
        total = Step("total_odds", "The sum of the odds.", Reduction("sum", odds))
        return apply_operator("divide", odds, total)

    def recover_scores(self, outputs: "FloatArray") -> "FloatArray":
        logs = _compute_logs(outputs)
        return logs - logs.mean(axis=0)

    def format_output(self, output: float, decimals: int) -> str:
        return format_percent(output)


class LogitLink(SoftmaxLink):
    """The softmax of two classes, with one score: the log odds of the class at index `event`."""

    name = "logit"
    formula = mark_for_translation("Probability = 1 / (1 + exp(-total)).")

    @property
    def score_sign(self) -> float:
        return 1.0 if self.event else -1.0

    def apply_inverse(self, scores: "FloatArray") -> "FloatArray":
        import numpy as np

        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(scores * np.array([self.score_sign, -self.score_sign])))

    def build_inverse(self, scores: Expression) -> Expression:
        signs = Constant((self.score_sign, -self.score_sign))
        odds_against = apply_operator("exp", apply_operator("multiply", signs, scores))
        return apply_operator("divide", 1.0, apply_operator("add", 1.0, odds_against))

    def recover_scores(self, outputs: "FloatArray") -> "FloatArray":
        return self.collapse_class_scores(_compute_logs(outputs).T).T

    def collapse_class_scores(self, class_scores: "FloatArray") -> "FloatArray":
        return class_scores[..., [self.event]] - class_scores[..., [1 - self.event]]

    def expand_class_scores(self, scores: "FloatArray") -> "FloatArray":
        return scores * [-self.score_sign / 2, self.score_sign / 2]


class IdentityLink(Link):
    name = "identity"
    has_target_units = True

    @property
    def formula(self) -> str:
        if self.has_floor:
            return mark_for_translation("The prediction is the total, or 0 if that is negative.")
        return mark_for_translation("The prediction is the total.")

    def apply_inverse(self, scores: "FloatArray") -> "FloatArray":
        return scores.clip(0) if self.has_floor else scores

    def build_inverse(self, scores: Expression) -> Expression:
        return build_positive_part(scores) if self.has_floor else scores

    def recover_scores(self, outputs: "FloatArray") -> "FloatArray":
        return outputs.T

    def format_output(self, output: float, decimals: int) -> str:
        return f"{output:z,.{decimals}f}"

    def unscale_scores(self, unit: float, offset: float) -> tuple[float, float]:
        return unit, offset


class LogLink(Link):
    name = "log"
    formula = mark_for_translation("Prediction = exp(total). Each × is exp(points), rounded.")
    point_decimals = 3
    min_category_points = 0.005

    def apply_inverse(self, scores: "FloatArray") -> "FloatArray":
        import numpy as np

        with np.errstate(over="ignore"):
            return np.exp(scores)

    def build_inverse(self, scores: Expression) -> Expression:
        return apply_operator("exp", scores)

    def recover_scores(self, outputs: "FloatArray") -> "FloatArray":
        return _compute_logs(outputs)

    def format_output(self, output: float, decimals: int) -> str:
        return format(output, choose_number_format(output))

    def format_multiplier(self, points: float) -> str:
        multiplier = math.exp(min(points, 700))
        return f" (×{multiplier:{',.2f' if 0.1 <= multiplier < 1e6 else '.2g'}})"

    def unscale_scores(self, unit: float, offset: float) -> tuple[float, float]:
        return 1.0, math.log(unit)


LINKS: dict[str, type[Link]] = {x.name: x for x in (LogitLink, SoftmaxLink, IdentityLink, LogLink)}


def _compute_logs(outputs: "FloatArray") -> "FloatArray":
    """Return the finite logarithms of `outputs`, transposed."""
    import numpy as np

    return np.log(outputs.T.clip(1e-300))
