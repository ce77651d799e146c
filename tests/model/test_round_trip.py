"""Every model that a fit returns can be saved, and every file that is saved loads."""

import enum
import math
import re
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from numpy.testing import assert_array_equal

from softrules import (
    DeepTSKClassifier,
    DeepTSKRegressor,
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    InputError,
    load,
)
from tests.models import make_churn_estimator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=120), "b": RNG.choice(["p", "q"], 120)})
CODES = (X.a + 2 * (X.b == "p") + RNG.normal(size=120) > 1).to_numpy().astype(int)
Grade = enum.StrEnum("Grade", "low high")
SURROGATE = "x\udc80"

texts = st.text(max_size=3) | st.sampled_from([SURROGATE, np.str_("s"), Grade.low, "a\0"])
objects = st.one_of(
    texts,
    st.integers(-(10**30), 10**30),
    st.floats(allow_nan=False),
    st.binary(min_size=1, max_size=2),
    st.sampled_from([True, date(2020, 1, 2), "2020-01-02", timedelta(1), Decimal("1.50"), (1, 2)]),
)
object_pairs = st.lists(objects, min_size=2, max_size=2, unique=True).map(
    lambda pair: np.fromiter(pair, object)
)
TYPED_LABELS = [
    *(np.array([1, 2], dtype) for dtype in ("f2", "g", "u8", "m8[10s]", "M8[10s]", "M8[ns]")),
    np.array([b"\xff", b"\xfe"]),
    np.array(["a", "b"], "T"),
    np.array([math.inf, "x"], object),
]
PARAMETERS = [
    {"threshold": np.longdouble(0.25)},
    {"costs": pd.DataFrame([[0, 1], [3, 0]])},
    {"costs": {1: Decimal(3)}},
    {"class_weight": {0: Fraction(1, 2), 1: np.float32(2), frozenset([1]): math.inf}},
    {"positive_class": Decimal(0)},
    {"positive_class": b"0"},
    {"score_scale": pd.Series([600, 50, 20])},
    {"categorical": frozenset("b")},
    {"language": np.str_("zh")},
    {"terms": {"a": {Grade.low: (-math.inf, -1), Grade.high: (1, math.inf)}}},
    {"random_state": np.random.RandomState(0)},
]


def assert_round_trip(estimator, table, path):
    estimator.save(path)
    loaded = load(path)
    assert str(loaded.rules_) == str(estimator.rules_)
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"
    assert_array_equal(getattr(loaded, method)(table), getattr(estimator, method)(table))
    return loaded


@settings(
    max_examples=50, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    learner=st.sampled_from(
        [FuzzyRuleClassifier, FuzzyRuleRegressor, DeepTSKClassifier, DeepTSKRegressor]
    ),
    labels=object_pairs | st.sampled_from(TYPED_LABELS),
    categories=object_pairs,
    names=st.tuples(objects, objects, texts),
    scale=st.sampled_from([1.0, 1e-30, 1e30, 1e49, 1e308]),
)
def test_fit_refuses_input_or_returns_a_model_that_loads(
    tmp_path, learner, labels, categories, names, scale
):
    table = X.assign(b=pd.Series(categories[(X.b == "p").astype(int)], dtype=object))
    table.columns = pd.Index(np.fromiter(names[:2], object), object, tupleize_cols=False)
    is_regressor = learner in (FuzzyRuleRegressor, DeepTSKRegressor)
    y = pd.Series((X.a + CODES) * scale, name=names[2]) if is_regressor else labels[CODES]
    estimator = learner()
    try:
        estimator.fit(table, y)
    except InputError:
        assert not hasattr(estimator, "model_")
    else:
        assert_round_trip(estimator, table, tmp_path / "model.json")


@pytest.mark.parametrize("labels", TYPED_LABELS)
def test_labels_of_any_dtype_load(tmp_path, labels):
    estimator = FuzzyRuleClassifier().fit(X, labels[CODES])
    assert len(set(assert_round_trip(estimator, X, tmp_path / "model.json").classes_)) == 2


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_loaded_parameters_fit_the_same_model(tmp_path, parameters):
    estimator = FuzzyRuleClassifier(**parameters).fit(X, CODES)
    loaded = assert_round_trip(estimator, X, tmp_path / "model.json")
    assert str(loaded.fit(X, CODES).rules_) == str(estimator.rules_)


def test_subclass_loads_as_its_library_base(tmp_path):
    class Scorecard(FuzzyRuleClassifier):
        def __init__(self, size=2):
            super().__init__(size, max_conditions=1)
            self.size = size

    loaded = assert_round_trip(Scorecard().fit(X, CODES), X, tmp_path / "model.json")
    assert (type(loaded), loaded.max_rules, loaded.max_conditions) == (FuzzyRuleClassifier, 2, 1)


def test_lone_surrogate_is_escaped_in_a_cell_and_refused_in_a_name(tmp_path):
    table = X.assign(b=pd.Series([SURROGATE if x == "p" else x for x in X.b], dtype=object))
    loaded = assert_round_trip(FuzzyRuleClassifier().fit(table, CODES), table, tmp_path / "m.json")
    assert "udc80" in str(loaded.rules_)
    with pytest.raises(InputError, match=r"'x\\udc80' has a lone surrogate"):
        FuzzyRuleClassifier().fit(X, pd.Series(CODES, name=SURROGATE))


@pytest.mark.parametrize(
    ("part", "changes", "cause"),
    [
        ("rules", {"base": (math.nan,)}, r"NaN or infinity.*rules\.base"),
        ("rules", {"temperature": math.inf}, r"NaN or infinity.*rules\.temperature"),
        ("rules", {"base": (1e200,)}, r"rules\.base"),
        ("audit", {"edits": (SURROGATE,)}, "lone surrogate"),
        ("audit", {"rows": 1.5}, r"audit\.rows"),
        (None, {"parameters": {"max_rules": 0}}, "max_rules"),
        (None, {"parameters": {"depth": 1}}, "no parameter 'depth'"),
        (None, {"parameters": {"costs": np.ones((1,) * 12).tolist()}}, "nested deeper"),
    ],
)
def test_model_that_would_not_load_replaces_no_file(tmp_path, part, changes, cause):
    estimator, path = make_churn_estimator(), tmp_path / "model.json"
    estimator.save(path)
    content, model = path.read_bytes(), estimator.model_
    changes = {part: replace(getattr(model, part), **changes)} if part else changes
    with pytest.raises(InputError, match=f"cannot be saved.*{cause}"):
        estimator.with_model(replace(model, **changes)).save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_damaged_file_of_an_older_format_names_the_cause(tmp_path, release):
    source = Path(__file__).parents[1] / "released" / release / "deep.json"
    path = tmp_path / "model.json"
    path.write_text(re.sub(r'"variable": \d+', '"variable": 99', source.read_text(), count=1))
    with pytest.raises(InputError, match="names an unknown variable"):
        load(path)


@pytest.mark.parametrize("sentinel", ["0001", "9999-12-31T23:59:59", "9999-12-31T23:59:59.999999"])
def test_model_of_sentinel_dates_loads(tmp_path, sentinel):
    dates = np.datetime64("2020", "us") + (X.a * 1e7).to_numpy().astype("m8[s]")
    table = pd.DataFrame({"end": np.where(X.a > 0.5, np.datetime64(sentinel), dates)})
    estimator = FuzzyRuleRegressor().fit(table, X.a.where(X.a <= 0.5, -9))
    assert sentinel[:4] in str(assert_round_trip(estimator, table, tmp_path / "model.json").rules_)
