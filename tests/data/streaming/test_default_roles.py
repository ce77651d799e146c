import numpy as np
import pandas as pd
import pytest

from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.tasks.targets import PARSERS

pytestmark = pytest.mark.parametrize("is_streamed", [False, True])


def load_table(directory, roles, is_streamed):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(400), "y": rng.integers(0, 40, 400) / 2, "w": rng.random(400)}
    pd.DataFrame(columns).to_csv(path := directory / "t.csv", index=False)
    return load_dataset(
        path, roles, parser=lambda task, _: PARSERS[task](is_declared=True), is_streamed=is_streamed
    ).table


@pytest.mark.parametrize("role", ["weight", "group", "time"])
def test_default_target_skips_column_with_role(tmp_path, role, is_streamed):
    assert load_table(tmp_path, Roles(**{role: "w"}), is_streamed).y.name == "y"


@pytest.mark.parametrize(
    ("keys", "task"),
    [(None, "regression"), (["2"], "classification"), (["1,2"], "classification")],
)
def test_categorical_position_declares_classes(tmp_path, keys, task, is_streamed):
    table = load_table(tmp_path, Roles(target="y", categorical=keys), is_streamed)
    assert table.parser.task_name == task
