"""Class weights, which change the prior odds of the classes and no feature's effect."""

import numpy as np
from msgspec.structs import replace

from softrules.model.rulebase import RuleBase
from softrules.tasks.target import Target


def apply_class_weights(rules: RuleBase, target: Target) -> RuleBase:
    """Multiply each class's odds by its weight in `target`, which shifts only the intercept."""
    if (shift := target.intercept_shift) is None:
        return rules
    # Round to the two printed decimals, so that the page reproduces the model exactly.
    return replace(rules, base=tuple((np.round(np.add(rules.base, shift), 2) + 0.0).tolist()))
