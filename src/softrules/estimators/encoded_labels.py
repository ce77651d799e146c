"""The parameters of a classifier whose labels a meta-estimator has encoded as integers.

`cross_val_predict`, stacking, voting, bagging and the multiclass wrappers pass such codes to `fit`,
so a parameter that names a class matches none of them.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from softrules._utils.errors import InputError
from softrules.tasks.labels import find_class_indices

DECISION_PARAMETERS = ("threshold", "costs", "target_recall")


def compute_parameter_overrides(parameters: Mapping[str, Any], y: Any) -> dict[str, Any]:
    """Return the replacements for the `parameters` that cannot apply if `y` holds class codes.

    A parameter that changes no probability is replaced by None. Any other raises an InputError.
    """
    if not (isinstance(y, np.ndarray) and y.dtype.kind == "i"):
        return {}

    def has_original_label(labels: Any) -> bool:
        codes = np.unique(y) if labels else np.arange(0)
        # Codes are consecutive from 0. Among other integers, a number is not an encoded label.
        is_consecutive = np.array_equal(codes, np.arange(len(codes)))
        return any(
            index < 0 and (is_consecutive or not isinstance(label, Real))
            for label, index in zip(labels, find_class_indices(labels, codes), strict=True)
        )

    event, costs, weights = map(parameters.get, ("positive_class", "costs", "class_weight"))
    if isinstance(weights, Mapping) and has_original_label(
        [x for x in weights if isinstance(x, str)]
    ):
        raise build_encoding_error("class_weight")
    changes: dict[str, Any] = {}
    if isinstance(costs, Mapping) and has_original_label(costs):
        changes["costs"] = None
    if isinstance(event, bool | np.bool_):  # False and True are always encoded as 0 and 1.
        changes["positive_class"] = int(event)
    elif event is not None and has_original_label([event]):
        if parameters.get("monotone"):
            raise build_encoding_error("monotone")
        names = ["positive_class", "score_scale"]
        # Costs by class, and "balanced" for two classes, do not refer to the event.
        names += [name for name in DECISION_PARAMETERS if isinstance(parameters[name], Real)]
        names += ["threshold"] if len(np.unique(y)) > 2 else []
        changes |= {name: None for name in names if parameters[name] is not None}
    return changes


def build_encoding_error(parameter: str) -> InputError:
    return InputError(
        f"`{parameter}` depends on a named class that is not in y, which holds integers: a "
        "meta-estimator such as cross_val_predict or StackingClassifier encodes the labels as 0, 1 "
        "and so on, so name the class by its index among the sorted labels"
    )
