"""Conversions between a model as a file of any format holds it and as it is in memory."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from softrules.metrics.estimates import Estimate
from softrules.metrics.results import EvaluationRecord
from softrules.model.fitted_model import Model
from softrules.model.scaling import scale_points
from softrules.model.structure import Variable
from softrules.tasks.base import LossSpec
from softrules.tasks.registry import TaskName

_FORMAT_2_LINKS: dict[str, tuple[TaskName, str]] = {
    "logit": ("classification", "log_loss"),
    "softmax": ("classification", "log_loss"),
    "identity": ("regression", "squared_error"),
    "log": ("regression", "poisson"),
}
# Format 1 recorded a dropped rule only in the note of the edit.
_DROPPED_RULE_NOTE = re.compile(r"(?:Dropped rule|删除规则) #(\d{1,9})")


def migrate_format_1(model: Model) -> Model:
    """Fill in what format 1 left implicit, and keep every field that it had."""
    rules, decision, audit = model.rules, model.decision, model.audit
    is_binary = len(rules.base) == 1
    dropped_ids = (
        int(match[1]) for note in audit.edits if (match := _DROPPED_RULE_NOTE.match(note))
    )
    return replace(
        model,
        rules=replace(
            rules,
            variables=_add_monotone_directions(model),
            link="logit" if is_binary else "softmax",
            event=decision.positive if is_binary else 1,
        ),
        decision=replace(decision, tuned=str(decision.reason).startswith("chosen")),
        audit=replace(audit, last_id=max(dropped_ids, default=0), migrated_from=1),
    )


def migrate_format_2(model: Model) -> Model:
    """Name the task and the loss, which format 2 implied by the link. No rule was screened."""
    task_name, loss_name = _FORMAT_2_LINKS[model.rules.link]

    def add_task(result: EvaluationRecord) -> EvaluationRecord:
        periods = {name: add_task(period) for name, period in result.periods.items()}
        return replace(result, task=task_name, periods=periods)

    rules = replace(model.rules, task_name=task_name, loss=LossSpec(loss_name))
    audit = replace(model.audit, held_out=model.audit.held_out and add_task(model.audit.held_out))
    is_deep = any(layer.shift for layer in rules.layers)
    parameters = {**model.parameters, "n_candidates": 1} if is_deep else model.parameters
    return replace(model, parameters=parameters, rules=rules, audit=audit)


def _add_monotone_directions(model: Model) -> tuple[Variable, ...]:
    monotone, variables = model.parameters.get("monotone"), model.rules.variables
    if not isinstance(monotone, Mapping):
        return variables
    by_name = {str(key): direction for key, direction in monotone.items()}
    directions = {
        name: by_name.get(name, monotone.get(j)) for j, name in enumerate(model.schema.names)
    }
    return tuple(
        replace(v, monotone=int(d)) if (d := directions.get(v.name)) in (1, -1) else v
        for v in variables
    )


def flip_score_sign(model: Model) -> Model:
    """Convert points toward the event to points toward the second class, as saved, or back."""
    if model.rules.task.link.score_sign > 0:
        return model
    stability = model.audit.stability
    if stability:
        entries = (
            entry
            if entry.is_line
            else replace(entry, points=tuple(map(_negate_estimate, entry.points)))
            for entry in stability.rules
        )
        stability = replace(stability, rules=tuple(entries))
    audit = replace(model.audit, stability=stability)
    return replace(model, rules=scale_points(model.rules, -1.0, [0.0]), audit=audit)


def _negate_estimate(estimate: Estimate) -> Estimate:
    return Estimate(-estimate.value, -estimate.high, -estimate.low)
