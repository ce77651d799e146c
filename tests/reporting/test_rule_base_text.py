import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier, InputError, load
from softrules.schema.encoding import encode_table
from tests.models import LINE_MODELS, make_churn_estimator, make_churn_rows, make_loan_rows
from tests.reporting import reader

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def assert_rule_base_is_the_model(model, rows, tolerance=1e-12, **options):
    rules = model.rules
    text = reader.ParsedRuleBase(rules.to_text("en", style="rules", **options))
    keys = rules.classes if len(rules.base) > 1 else [text.event]
    totals = [[x[key] for key in keys] for x in map(text.compute_totals, rows.to_dict("records"))]
    expected = rules.engine.compute_scores(encode_table(model.schema, rows))
    assert_allclose(totals, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("width", [20, 100])
@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_rule_base_reproduces_lines_and_rules(make_model, width):
    rows = make_loan_rows(80)
    rows.loc[:3, "Children"] = [-1, 0.5, 1.25, 7]
    assert_rule_base_is_the_model(make_model(), rows, width=width, verbose=True)


def test_rule_base_reproduces_format_1_models():
    assert_rule_base_is_the_model(make_churn_estimator().model_, make_churn_rows(), verbose=True)
    rows = pd.read_csv(RELEASED / "rows.csv", parse_dates=["seen"])[:40]
    for name in ("two_classes", "many_classes", "deep"):
        model = load(RELEASED / f"{name}.json").model_
        assert_rule_base_is_the_model(model, rows, 1e-5, verbose=True)


@pytest.mark.parametrize("class_count", [2, 3])
def test_default_rule_base_reproduces_a_deep_model_on_its_training_rows(class_count):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
    X["c"] = random.choice(["u", "v", "w"], 200)
    y = np.digitize(X.a + (X.c == "u"), [0, 1][: class_count - 1])
    X.loc[:5, "b"] = np.nan
    model = DeepTSKClassifier((6, 3, 2), random_state=0).fit(X, y)
    assert_rule_base_is_the_model(model.model_, X[:30], 1e-5)
    assert "0" not in str(model.rules_).splitlines()


def test_rule_base_is_translated_and_an_unknown_style_is_rejected():
    rules = make_churn_estimator().rules_
    text = rules.to_text("zh", style="rules")
    assert "隶属函数" in text and not re.search("THEN|rising|falling", text)
    with pytest.raises(InputError, match="`style` must be"):
        rules.to_text(style="table")
