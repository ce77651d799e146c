import numpy as np
import pandas as pd
import pytest

from benchmarks import constants
from benchmarks.datasets import BINARY, REGRESSION
from benchmarks.peers.measure import Trial, make_warm_up_split
from softrules.learners.search.settings import Hyperparameters, Penalties


def flatten_params(params):
    fields = {k: x._asdict() if isinstance(x, tuple) else x for k, x in params._asdict().items()}
    return pd.json_normalize(fields).astype(object).iloc[0]


def test_each_hyperparameter_is_varied_alone():
    defaults = flatten_params(Hyperparameters())
    variants = list(constants.iter_variants(Hyperparameters(), 2))
    assert {name for name, _, _ in variants} == set(defaults.index)
    for name, value, variant in variants:
        assert value == 2 * (defaults[name] or constants.ZERO_SUBSTITUTE)
        assert flatten_params(variant).to_dict() == defaults.to_dict() | {name: value}


@pytest.mark.parametrize("task", [BINARY, REGRESSION])
def test_hyperparameters_are_passed_to_search(task):
    split = make_warm_up_split(task)
    default_result = constants.measure_fit(Trial(split, task), task, Hyperparameters())
    zero_penalties = Hyperparameters(Penalties(*np.zeros(len(Penalties._fields))))
    unpenalized_result = constants.measure_fit(Trial(split, task), task, zero_penalties)
    assert default_result | {"seconds": 0} != unpenalized_result | {"seconds": 0}


def test_changes_are_paired_by_split_and_averaged_by_dataset():
    fits = pd.DataFrame(
        [
            ("defaults", "a", 100, 80, 10, 1),
            ("x=2", "a", 100, 81, 12, 2),
            ("defaults", "a", 101, 20, 10, 1),
            ("x=2", "a", 101, None, None, None),
            ("defaults", "b", 100, 50, 5, 1),
            ("x=2", "b", 100, 53, 5, 8),
        ],
        columns=["constant", "data", "seed", "r2", "size", "seconds"],
    )
    assert constants.compute_changes(fits, "r2").loc["x=2"].to_dict() == pytest.approx(
        {"r2": 2, "±": 1, "size": 1, "time": 4}
    )
