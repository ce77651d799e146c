"""Apply and log the edits that change all points at once. The caller does the fitting."""

from collections.abc import Sequence

from msgspec.structs import replace

from softrules._utils.errors import InputError
from softrules._utils.translation import mark_for_translation, translate_message
from softrules.editing.audit_log import apply_edit
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.scaling import scale_points
from softrules.reporting.rule_formatting import count_point_decimals, format_points, format_scores


def apply_refit(model: Model, rules: RuleBase, row_count: int) -> Model:
    """Return `model` with `rules`, whose points were refitted on `row_count` rows."""
    template = mark_for_translation("Refitted the points on {} rows")
    note = translate_message(template, model.rules.language, f"{row_count:,}")
    return apply_edit(model, rules, note)


def apply_shrink(model: Model, rules: RuleBase) -> Model:
    """Return `model` with `rules`, a refitted subset of its own."""
    template = mark_for_translation("Kept the {} most useful rules, and refitted their points")
    return apply_edit(model, rules, translate_message(template, model.rules.language, len(rules)))


def apply_recalibration(
    model: Model, intercepts: Sequence[float], slope: float, row_count: int
) -> Model:
    """Map each score to its intercept + `slope` × score, rounded so that the page stays exact."""
    rules, slope = model.rules, float(slope)
    if not 0 < slope < 1e9:
        cause = f"the calibration slope on these rows is {slope:.2f}"
        raise InputError(f"{cause}, so the model does not rank them: refit it instead")
    is_deep = any(variable.widths for variable in rules.variables)
    decimals = count_point_decimals(rules)
    scaled = scale_points(rules, slope, intercepts, None if is_deep else decimals)
    if slope == 1:
        scaled = replace(rules, base=scaled.base)
    scaled = replace(scaled, temperature=rules.temperature / (slope if is_deep else 1))
    shift = format_scores(rules, intercepts, lambda points: format_points(points, decimals))
    template = mark_for_translation("Recalibrated on {} rows: slope {}, intercept {}")
    note = translate_message(template, rules.language, f"{row_count:,}", f"{slope:.3f}", shift)
    return apply_edit(model, scaled, note)
