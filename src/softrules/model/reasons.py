"""The definition of a reason, which the library and every export share.

A product of the plan has the value points × (product - its training mean), toward the event, the
predicted class of many, or a higher prediction. By rule, a line or rule has the sum of its
products' values. By column, a product's value is divided among the columns of its factors: equally
where the product is at least its mean or has one factor, and otherwise in proportion to
1 - factor, so that an unmet rule is attributed only to the conditions that fail. The reasons are
those with the largest positive values, and a tie goes to the earlier one.

A deep model's rules have large points that cancel, and each layer shifts every input of the next,
so that division would name the wrong columns. There, a column's value is the fall in the score
when the column is set to missing, which counts as the average row.
"""

from collections.abc import Mapping
from typing import Literal

from softrules._utils.errors import InputError
from softrules.model.rulebase import RuleBase

ReasonsBy = Literal["rule", "column"]
ReasonLabels = Mapping[str, str]

# A value up to this is rounding error, and no reason.
MIN_REASON_VALUE = 1e-9
# Rounded points often tie. Each later reason loses this fraction more, so rounding cannot decide.
TIE_BREAK_FRACTION = 1e-12


def validate_reason_options(rules: RuleBase, by: str, wording: ReasonLabels | None) -> None:
    if by not in ("rule", "column"):
        raise InputError(f"reasons are by 'rule' or by 'column', not by {by!r}")
    if wording and by != "column":
        raise InputError("wording names columns, so it needs reasons by column")
    names = {variable.name for variable in rules.variables} if wording else set()
    for name, text in (wording or {}).items():
        if name not in names:
            raise InputError(f"the wording names {name!r}, which is not a feature of the model")
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"the wording for {name!r} must be non-empty text, not {text!r}")


def is_ablation_based(rules: RuleBase) -> bool:
    """Return whether reasons by column follow the definition for deep models."""
    return any(layer.shift for layer in rules.layers)


def group_reason_columns(
    rules: RuleBase, wording: ReasonLabels | None = None
) -> dict[str, list[int]]:
    """Map each reason's text to its variable indices. Columns with equal `wording` are merged."""
    reasons: dict[str, list[int]] = {}
    for index in rules.used_indices:
        name = rules.variables[index].name
        reasons.setdefault((wording or {}).get(name, name), []).append(index)
    return reasons
