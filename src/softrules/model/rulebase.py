"""A rule base: a structure that predicts."""

from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

from msgspec.structs import replace

from softrules.model.structure import Layer, RuleStructure, Variable
from softrules.tasks.registry import TaskName

if TYPE_CHECKING:
    from softrules.model.inference import InferenceEngine
    from softrules.tasks.target import Target


class RuleBase(RuleStructure, frozen=True, dict=True):
    """A model's lines and rules, with their inference engine."""

    @classmethod
    def from_target(
        cls, target: "Target", variables: tuple[Variable, ...], layers: tuple[Layer, ...] = ()
    ) -> Self:
        """Return a rule base for `target`, with a `base` of zero."""
        task, loss = target.task, target.loss
        rules = cls(target.name, task.class_names, variables, (0.0,) * loss.n_scores, layers)
        name, link = cast(TaskName, task.name), task.link
        return replace(rules, link=link.name, event=link.event, task_name=name, loss=loss.to_spec())

    @cached_property
    def engine(self) -> "InferenceEngine":
        """Computes firings, scores and predictions for encoded rows."""
        from softrules.model.inference import InferenceEngine  # Printing a model needs no Numba.

        return InferenceEngine(self)
