import errno
import pickle
from dataclasses import astuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, FuzzyRuleRegressor, InputError
from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.data.streaming.profiling import profile_file
from softrules.data.training_table import read_training_file
from softrules.schema.options import ReadOptions
from softrules.tasks.classification.parser import ClassificationParser
from softrules.tasks.targets import PARSERS
from tests.datasets import build_training_dataset
from tests.io.samples import make_customers, make_customers_with_signal

pytestmark = pytest.mark.usefixtures("small_batches")

ROW_COUNT = 2000
CUSTOMERS = make_customers(ROW_COUNT)
INDICES = np.arange(ROW_COUNT)


def load_file(path, parser=None, target="churn", **roles):
    roles = Roles(target=target, **roles)
    return load_dataset(path, roles, parser=parser or ClassificationParser(), n_jobs=2).dataset


def set_last_value(column, value, frame=CUSTOMERS):
    return frame.assign(
        **{column: frame[column].astype(object).where(INDICES < ROW_COUNT - 1, value)}
    )


TABLES = {
    "plain": CUSTOMERS,
    "sorted by class": CUSTOMERS.sort_values("churn"),
    "late category": set_last_value("city", "Lima"),
    "late class": set_last_value("churn", "maybe"),
    "late missing value": set_last_value("age", None),
    "late fraction": set_last_value("age", 40.5),
    "late infinity": set_last_value("income", np.inf),
    "late NA in both kinds": set_last_value("city", "NA", set_last_value("age", "NA")),
    "late variation": set_last_value("flat", 2, CUSTOMERS.assign(flat=1)),
    "nearly empty": set_last_value("rare", 2.5, CUSTOMERS.assign(rare="NA")),
    "empty": CUSTOMERS.assign(nothing=None),
    "unlabelled batches": CUSTOMERS.assign(churn=CUSTOMERS.churn.where(INDICES > 700)),
    "NA among numeric labels": set_last_value("churn", "NA", CUSTOMERS.assign(churn=INDICES % 2)),
    "identifiers": CUSTOMERS.assign(
        n=INDICES, name=[f"c{i}" for i in INDICES], user_id=INDICES * 7
    ),
    "many categories": CUSTOMERS.assign(
        shop=[f"s{i % 600}" for i in INDICES], shop_id=INDICES % 600
    ),
    "dates that start ambiguous": CUSTOMERS.assign(
        joined=[f"{1 + i // 80}/{1 + i % 12}/2024" for i in INDICES]
    ),
    "commas that start ambiguous": CUSTOMERS.assign(
        rate=[f"1,{100 + i}" if i < 800 else f"2,{i % 9}" for i in INDICES]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_streamed_dataset_equals_in_memory_dataset(tmp_path, name):
    TABLES[name].to_csv(path := tmp_path / "t.csv", index=False)
    file = read_training_file(path, ReadOptions(), Roles(target="churn"))
    in_memory = build_training_dataset(file.X, file.y)
    with pytest.warns(match="no label") if file.missing_target_count else np.errstate():
        streamed = FuzzyRuleClassifier(n_jobs=2)._load_dataset(path, "churn")
    assert streamed.source.batch_count > 10
    assert streamed.schema.columns == in_memory.schema.columns
    assert streamed.schema.left_out == in_memory.schema.left_out
    assert (streamed.target.class_names, streamed.target.event) == (
        in_memory.target.class_names,
        in_memory.target.event,
    )
    for actual, expected in zip(
        astuple(streamed.sample_rows(ROW_COUNT)), astuple(in_memory.batch), strict=True
    ):
        assert_array_equal(actual, expected)


def save_table(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path, row_group_size=700)
    elif path.suffix:
        frame.to_csv(path, index=False)
    else:
        path.mkdir()
        (path / "_SUCCESS").touch()
        frame[:900].to_csv(path / "a.csv.gz", index=False)
        frame[900:].iloc[:, ::-1].to_csv(path / "b.csv", index=False, sep=";")
    return path


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "directory"])
def test_streamed_deep_tsk_model_equals_in_memory_model(tmp_path, name):
    frame = make_customers_with_signal(ROW_COUNT).sort_values("churn")
    X, path = frame.drop(columns="churn"), save_table(frame, tmp_path / name)
    expected = DeepTSKClassifier((30, 10)).fit(X, frame.churn)
    streamed = DeepTSKClassifier((30, 10)).fit(path, "churn")
    assert_allclose(streamed.predict_proba(path), expected.predict_proba(X), atol=1e-8)
    assert streamed.model_.audit.data_hash == expected.model_.audit.data_hash


def test_streamed_search_model_matches_in_memory_model(tmp_path, monkeypatch):
    monkeypatch.setattr("softrules.learners.search.sampling._MAX_ROWS", 800)
    frame = make_customers_with_signal(ROW_COUNT)
    X, path = frame.drop(columns="churn"), save_table(frame, tmp_path / "t.csv")
    expected = FuzzyRuleClassifier().fit(X, frame.churn)
    streamed = FuzzyRuleClassifier().fit(path, "churn")
    assert_allclose(streamed.predict_proba(X), expected.predict_proba(X), atol=0.01)
    assert streamed.score(X, frame.churn) > 0.8


def test_partition_directories_become_columns(tmp_path):
    CUSTOMERS.to_parquet(tmp_path / "t", partition_cols=["city"])
    columns = load_file(tmp_path / "t").schema.columns
    assert columns[0].categories == ("New York", "São Paulo", "Zürich")


def test_class_with_zero_weight_is_excluded(tmp_path):
    path = save_table(set_last_value("city", "Lima", TABLES["late class"]), tmp_path / "t.csv")
    dataset = load_file(path, ClassificationParser(class_weight={"maybe": 0}))
    assert (dataset.target.class_names, dataset.row_count) == (("no", "yes"), ROW_COUNT - 1)
    assert "Lima" not in dataset.schema.columns[4].categories


@pytest.mark.parametrize(
    ("name", "location"),
    [("t.csv", "t.csv: line 1778"), ("t.parquet", "t.parquet: row 1777"), ("f", "b.csv: line 878")],
)
def test_invalid_cell_error_names_its_location(tmp_path, name, location):
    frame = CUSTOMERS.assign(age=CUSTOMERS.age.astype(str).where(INDICES != 1776, "old"))
    with pytest.raises(InputError, match=f"{location}, column 'age': 'old' is not a number"):
        DeepTSKClassifier().fit(save_table(frame, tmp_path / name), "churn")


def test_column_mismatch_error_names_the_file(tmp_path):
    path = save_table(CUSTOMERS, tmp_path / "f")
    pd.DataFrame({"a": [1, 2], "churn": ["no", "yes"]}).to_csv(path / "c.csv", index=False)
    with pytest.raises(InputError, match=r"c\.csv: its columns differ"):
        DeepTSKClassifier().fit(path, "churn")


def test_disk_full_error_names_tmpdir(tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = save_table(CUSTOMERS, tmp_path / "t.csv")
    monkeypatch.setattr(pickle, "dump", raise_disk_full)
    with pytest.raises(OSError, match="set TMPDIR"):
        DeepTSKClassifier().fit(path, "churn")


@pytest.mark.parametrize("argument", ["sample_weight", "groups", "times"])
def test_array_role_with_path_raises(tmp_path, argument):
    with pytest.raises(InputError, match="name columns"):
        DeepTSKClassifier().fit(
            save_table(CUSTOMERS, tmp_path / "t.csv"), "churn", **{argument: INDICES}
        )


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_streamed_regression_target_equals_in_memory_target(tmp_path, name):
    price = np.where(INDICES % 50 == 7, np.nan, INDICES * 7 % 1900 + 100)
    frame = CUSTOMERS.assign(price=[None if np.isnan(x) else f"${x:,.0f}" for x in price])
    path = save_table(frame, tmp_path / name)
    assert profile_file(path, ReadOptions(), Roles()).typed_sample.parser.task_name == "regression"
    profile = profile_file(path, ReadOptions(), Roles(target="churn"))
    assert profile.typed_sample.parser.task_name == "classification"
    with pytest.warns(match="no target were left out: 40"):
        streamed = FuzzyRuleRegressor(n_jobs=2)._load_dataset(path, "price")
    with pytest.warns(match="no target were left out: 40"):
        in_memory = FuzzyRuleRegressor()._load_dataset(CUSTOMERS, frame.price)
    assert streamed.target == in_memory.target
    assert_array_equal(streamed.sample_rows(ROW_COUNT).y, price[~np.isnan(price)])
    for actual, expected in zip(
        astuple(streamed.sample_rows(500))[:3], astuple(in_memory.sample_rows(500))[:3], strict=True
    ):
        assert_allclose(actual, expected)


def test_target_above_count_limit_is_inferred_as_regression(tmp_path, monkeypatch):
    monkeypatch.setattr("softrules.data.streaming.profiling.MAX_COUNTED_VALUES", 300)
    path = save_table(CUSTOMERS.assign(y=INDICES / 8), tmp_path / "t.csv")
    profile = profile_file(path, ReadOptions(), Roles())
    assert (profile.typed_sample.parser.task_name, profile.target_reader.row_count) == (
        "regression",
        ROW_COUNT,
    )
    with pytest.raises(InputError, match="over 300 different values"):
        load_file(path, ClassificationParser(is_declared=True), "y")
    with pytest.raises(InputError, match="looks continuous"):
        load_file(path, target="y")


def test_weights_groups_and_times_are_read_from_their_columns(tmp_path):
    weights = np.where(
        INDICES == ROW_COUNT - 1, 0, INDICES % 4 * np.where(CUSTOMERS.churn == "yes", 9, 0.5)
    )
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(INDICES // 10, "D")
    table = TABLES["late class"]
    path = save_table(
        table.assign(w=weights, g=[f"p{i % 70}" for i in INDICES], t=days), tmp_path / "t.csv"
    )
    streamed = load_file(path, weight="w", group="g", time="t")
    in_memory = build_training_dataset(
        table.iloc[:, :-1], table.churn, weights, groups=INDICES % 70, times=days
    )
    gathered = streamed.to_memory(ROW_COUNT)
    assert streamed.schema.columns == in_memory.schema.columns
    assert streamed.target.class_names == in_memory.target.class_names == ("no", "yes")
    for actual, expected in zip(astuple(gathered.batch), astuple(in_memory.batch), strict=True):
        assert_array_equal(actual, expected)
    assert_array_equal(pd.factorize(gathered.groups)[0], in_memory.groups)
    assert_array_equal(gathered.times, in_memory.times)
    sample = streamed.to_memory(400)
    assert len(sample.times) == sample.row_count < 700 and len(set(sample.groups)) > 50


def test_invalid_weight_error_names_its_location(tmp_path):
    path = save_table(CUSTOMERS.assign(w=np.where(INDICES == 1500, -1, 1)), tmp_path / "t.csv")
    with pytest.raises(InputError, match="line 1502, column 'w': '-1' is not a weight"):
        load_file(path, weight="w")


def test_text_in_numeric_target_error_names_its_location(tmp_path):
    path = save_table(
        set_last_value("y", "lots", CUSTOMERS.assign(y=INDICES / 8)), tmp_path / "t.csv"
    )
    with pytest.raises(InputError, match="line 2001, column 'y': 'lots' is not a number"):
        load_dataset(path, Roles(), parser=lambda task, _: PARSERS[task]())


@pytest.mark.parametrize("on_dask", [False, True])
def test_streamed_offset_equals_in_memory_offset(tmp_path, on_dask):
    offset, weights = np.log1p(INDICES % 7).round(3), INDICES % 3
    frame = CUSTOMERS.assign(w=weights, g=INDICES // 4, exposure=offset)
    source = dd.from_pandas(frame, 3) if on_dask else save_table(frame, tmp_path / "t.csv")
    streamed = load_file(source, weight="w", group="g", offset="exposure")
    X, y = CUSTOMERS.drop(columns="churn"), CUSTOMERS.churn
    in_memory = build_training_dataset(X, y, weights, offset=offset)
    assert streamed.schema.names == in_memory.schema.names
    assert_array_equal(streamed.to_memory(ROW_COUNT).batch.offset, offset[weights > 0])
    assert_array_equal(streamed.sample_rows(300).offset, in_memory.sample_rows(300).offset)
    sample = streamed.to_memory(300).batch
    assert len(sample.offset) == len(sample.y) < in_memory.row_count


def test_invalid_offset_error_names_its_location(tmp_path):
    path = save_table(
        set_last_value("exposure", "inf", CUSTOMERS.assign(exposure=0.5)), tmp_path / "t.csv"
    )
    with pytest.raises(InputError, match="line 2001, column 'exposure': 'inf' is not a finite"):
        load_file(path, offset="exposure")
