import numpy as np
import pandas as pd
import pytest
from sklearn.utils.class_weight import compute_sample_weight

from softrules import FuzzyRuleClassifier, InputError
from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.tasks.classification.parser import ClassificationParser
from tests.datasets import build_training_dataset
from tests.io.samples import make_customers, summarize_dataset

X = make_customers().drop(columns="churn")
y = make_customers().churn


def test_zero_weight_row_affects_neither_schema_nor_classes():
    extra_row = X[:1].assign(city="Oslo", age=500)
    dataset = build_training_dataset(pd.concat([X, extra_row]), [*y, "maybe"], [1] * len(y) + [0])
    assert summarize_dataset(dataset) == summarize_dataset(build_training_dataset(X, y))
    assert list(dataset.target.class_names) == ["no", "yes"]
    assert X.age.max() <= dataset.schema.columns[0].high < 100


def test_class_weights_are_not_multiplied_into_row_weights():
    def load_weighted(class_weight):
        return build_training_dataset(X, y, parser=ClassificationParser(class_weight=class_weight))

    dataset = load_weighted("balanced")
    assert (dataset.batch.weight == 1).all()
    balanced = dataset.target.class_weights[dataset.batch.y]
    assert balanced == pytest.approx(compute_sample_weight("balanced", y))
    assert load_weighted({"yes": 3}).target.class_weights.tolist() == [1, 3]
    with pytest.raises(InputError, match="names 'Yes'"):
        load_weighted({"Yes": 3})


def test_rows_without_label_are_excluded_with_warning():
    with pytest.warns(UserWarning, match="no label were left out: 3"):
        dataset = FuzzyRuleClassifier()._load_dataset(X, [None, np.nan, " ", *y[3:]])
    assert summarize_dataset(dataset) == summarize_dataset(build_training_dataset(X[3:], y[3:]))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 40, "one class only, 'a'"),
        (X.income, "'income' looks continuous"),
        (X.income.astype(int), "'income' looks continuous"),
        (X.income.astype(str), "looks like an identifier"),
        (y[1:], "40 rows, but y has 39"),
    ],
)
def test_invalid_class_labels_raise(labels, message):
    with pytest.raises(InputError, match=message):
        build_training_dataset(X, labels)


def test_class_count_above_limit_raises():
    with pytest.raises(InputError, match="1,001 classes, and the limit is 1,000"):
        build_training_dataset(np.arange(3003.0)[:, None], [f"c{i % 1001}" for i in range(3003)])


def test_offset_follows_the_training_rows():
    indices = np.arange(len(y))
    dataset = build_training_dataset(X, y.where(indices > 0), indices % 2, offset=indices / 8)
    assert dataset.batch.offset.tolist() == (indices[1::2] / 8).tolist()
    assert dataset.take_rows(np.array([2, 0])).batch.offset.tolist() == [5 / 8, 1 / 8]
    assert build_training_dataset(X, y).batch.offset is None


@pytest.mark.parametrize("offset", [[0.5] * 39, [np.nan] * 40, [np.inf] * 40])
def test_invalid_offset_raises(offset):
    with pytest.raises(InputError, match="`offset` needs"):
        build_training_dataset(X, y, offset=offset)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_file_result_has_task_counts_and_roles(write_file, is_streamed):
    frame = X.assign(churn=y.where(y.index > 1), exposure=np.arange(40) / 4)
    roles = Roles(target="churn", offset="exposure", dropped=["zip"], categorical=["age"])
    path, calls = write_file(frame.to_csv(index=False)), []

    def build_parser(*arguments):
        calls.append(arguments)
        return ClassificationParser()

    dataset, table, *_ = load_dataset(path, roles, parser=build_parser, is_streamed=is_streamed)
    assert calls == [("classification", "churn")]
    assert (table.missing_target_count, table.class_counts) == (2, y[2:].value_counts().to_dict())
    assert (table.dropped_columns, table.categorical_columns) == (("zip", "exposure"), ("age",))
    assert dataset.schema.names == ("age", "income", "rate", "joined", "city")
    assert dataset.sample_rows(40).offset.tolist() == frame.exposure[2:].tolist()


def test_unused_level_in_file_does_not_make_na_a_category(tmp_path):
    answers = pd.Categorical(["yes", "no", "NA", "no"] * 10, ["yes", "no", "NA", "maybe"])
    pd.DataFrame({"answer": answers, "churn": y}).to_parquet(path := tmp_path / "t.parquet")
    loaded = load_dataset(path, Roles(), parser=ClassificationParser(), is_streamed=False)
    assert loaded.dataset.schema.columns[0].categories == ("no", "yes")
