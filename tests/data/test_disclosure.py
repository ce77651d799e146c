"""Rare categories and shared bounds, against counts by pandas."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.tasks.regression.parser import RegressionParser


def load_columns(table, is_dask=False, **roles):
    if is_dask:
        source, roles = dd.from_pandas(table, 7), Roles(target="y", **roles)
    else:
        source = table.drop(columns=["y", *roles.values()])
        roles = Roles(target=table.y, **{role: table[name] for role, name in roles.items()})
    dataset = load_dataset(source, roles, parser=RegressionParser()).dataset
    return {column.name: column for column in dataset.schema.columns}


def get_names(column, codes):
    return {column.categories[code] for code in codes}


@pytest.mark.parametrize("is_dask", [False, True])
def test_categories_and_bounds_are_counted_by_group(is_dask):
    rng = np.random.default_rng(0)
    household = rng.integers(120, size=1500)
    kinds, ages = rng.integers(25, size=120), np.append([18] * 5, rng.integers(19, 70, 115))
    ages[5:9] = 93
    table = pd.DataFrame({"home": household, "kind": kinds[household], "age": ages[household]})
    table = table.assign(kind="k" + table.kind.astype(str), y=rng.normal(size=1500))
    columns = load_columns(table, is_dask, group="home")
    kind, is_rare = columns["kind"], table.groupby("kind").home.nunique() < 5
    assert 0 < is_rare.sum() < len(is_rare)
    assert (
        get_names(kind, kind.rare) == get_names(kind, kind.private) == set(is_rare.index[is_rare])
    )
    assert kind.rare_fraction == pytest.approx(table.kind.map(is_rare).mean())
    assert (columns["age"].low, columns["age"].high) == (18, 94)


def test_category_of_a_third_of_few_groups_is_not_rare():
    site = np.arange(600) % 6
    table = pd.DataFrame(
        {"site": site, "kind": np.array([*"aabbbc"])[site], "y": np.arange(600) / 7}
    )
    kind = load_columns(table, group="site")["kind"]
    assert get_names(kind, kind.rare) == {"c"}


def test_weights_count_individuals_only_in_a_count_table():
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([[*"abcdef"], [*"mf"], [0.5, 1.5]], names=["a", "b", "y"])
    counts = cells.to_frame(index=False).assign(w=rng.integers(20, 300, 24))
    assert load_columns(counts, weight="w")["a"].rare == ()
    respondents = counts.assign(income=rng.normal(size=24))
    assert len(load_columns(respondents, weight="w")["a"].rare) == 6


def test_large_weight_does_not_make_one_row_public():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": [*"abbb", *"c" * 196], "x": rng.normal(size=200)})
    table = table.assign(y=rng.normal(size=200), w=[1000, *[2] * 199])
    kind = load_columns(table, weight="w")["kind"]
    assert (get_names(kind, kind.private), get_names(kind, kind.rare)) == ({"a"}, {"a", "b"})
