"""Record an edit in the audit log, and discard the results that it invalidates."""

from msgspec.structs import replace

from softrules._utils.text import format_name
from softrules._utils.translation import Message, translate_message
from softrules.editing.intervals import WeightedRows, widen_margins
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line, Rule
from softrules.reporting.rule_formatting import format_rule, format_rule_points


def apply_edit(
    model: Model, rules: RuleBase, *notes: str, rows: WeightedRows | None = None
) -> Model:
    """Return `model` with `rules`, and log `notes` and each line or rule that was dropped.

    Unless only names changed, discard the held-out results, stability and the threshold's reason,
    and widen any prediction intervals for the change of the scores on `rows`.
    """
    old, audit, decision = model.rules, model.audit, model.decision
    rules = replace(rules, language=old.language, scale=old.scale, units=old.units)
    ids = {rule.id for rule in rules}
    notes += tuple(_format_drop_note(old, rule) for rule in old if rule.id not in ids)
    audit = replace(audit, edits=(*audit.edits, *notes), last_id=get_next_id(model) - 1)
    if (rules.base, rules.lines, rules.layers) != (old.base, old.lines, old.layers):
        if baseline := audit.baseline:
            baseline = replace(baseline.drop_unused_columns(rules), score=None, predictions=())
        audit = replace(audit, held_out=None, stability=None, baseline=baseline)
        audit = replace(audit, edited_margins=widen_margins(model, rules, rows))
        if decision.tuned:
            reason = Message("kept from before the rules were edited")
            decision = replace(decision, reason=reason, tuned=False)
    return replace(model, rules=rules, decision=decision, audit=audit)


def get_next_id(model: Model) -> int:
    """Return an id that no line or rule has had, so that a reason code never changes meaning."""
    return max([model.audit.last_id, *(rule.id for rule in model.rules)]) + 1


def _format_drop_note(rules: RuleBase, rule: Line | Rule) -> str:
    if isinstance(rule, Line):
        name = format_name(rules.variables[rule.variable].name)
        return translate_message("Dropped line #{}: {}", rules.language, rule.id, name)
    text, points = format_rule(rules, rule, rules.language), format_rule_points(rules, rule.points)
    return translate_message("Dropped rule #{}: {} ({})", rules.language, rule.id, text, points)
