"""Validation and sampling of the rows and feature names that a fitted model is given."""

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.model.rulebase import RuleBase
from softrules.schema.table import format_item_list


def get_feature_index(rules: RuleBase, name: str) -> int:
    names = [variable.name for variable in rules.variables]
    if name not in names:
        raise InputError(f"the model has no feature {name!r}: it has {format_item_list(names)}")
    return names.index(name)


def subsample_rows(encoded_rows: FloatArray, max_rows: int) -> FloatArray:
    """Return a copy of at most `max_rows` of `encoded_rows`, shuffled with a fixed seed."""
    return encoded_rows[np.random.default_rng(0).permutation(len(encoded_rows))[:max_rows]]


def require_rows(encoded_rows: FloatArray, name: str = "X") -> FloatArray:
    if not len(encoded_rows):
        raise InputError(f"{name} has no rows")
    return encoded_rows
