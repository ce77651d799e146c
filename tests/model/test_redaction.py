import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, load
from softrules.model.redaction import redact_model, remap_categories
from softrules.model.structure import Condition, Layer, Line, Rule, Variable
from softrules.reporting.results import PrintableRuleBase as RuleBase
from softrules.schema.columns import Column
from softrules.schema.encoding import encode_table
from tests.models import LINE_MODELS, build_model, make_loan_rows


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_unused_column_keeps_only_name_and_kind(make_model):
    model, rows = make_model(), make_loan_rows(50)
    redacted = redact_model(model)
    assert (
        "north" not in repr((redacted.schema, redacted.rules.variables))
        and redact_model(redacted) == redacted
    )
    assert_array_equal(
        *(m.rules.engine.compute_scores(encode_table(m.schema, rows)) for m in (model, redacted))
    )


def test_rare_category_is_removed_unless_referenced_or_ambiguous():
    names = ("01", "1", "Alice", "Bob", "Carol", "NA", "YES", "common", "yes")
    rare = (0, 2, 3, 4, 5, 6)
    column = Column(
        "who", "category", names, ignores_case=True, rare=rare, aliases={"alice.": "Alice"}
    )
    line = Line(1, 0, (1.0, 2.0, 3.0, 8.0), ((0.1,), (0.0,), (0.2,), (0.3,)), (0.4,))
    layer = Layer((Rule(2, (Condition(0, (4, 7), negated=True),), (1.0,), 0.5),))
    rules = RuleBase(
        "y",
        ("a", "b"),
        (Variable("who", "category", names, rare=rare),),
        (0.0,),
        (layer,),
        lines=(line,),
    )
    model = build_model(rules, (column,))
    redacted = redact_model(model)
    assert set(names) - set(redacted.schema.columns[0].categories) == {"Alice"}
    assert "lice" not in repr(redacted.schema) and str(redacted.rules) == str(rules)
    rows = pd.DataFrame({"who": [*names, "alice.", "Yes", "new", None]})
    expected = rules.engine.compute_scores(encode_table(model.schema, rows))
    assert_array_equal(
        redacted.rules.engine.compute_scores(encode_table(redacted.schema, rows)), expected
    )
    assert_array_equal(
        remap_categories(redacted.rules, [column]).engine.compute_scores(
            encode_table(model.schema, rows)
        ),
        expected,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "learner", [FuzzyRuleClassifier(2), DeepTSKClassifier((3, 2), random_state=0)]
)
def test_saved_model_has_no_private_value_and_stays_editable(learner, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 30)).round(6)).add_prefix("x")
    X["doctor"] = [f"Dr{k}@clinic" if k < 12 else "AB"[k % 2] for k in range(300)]
    y = (X.x0 + 2 * (X.doctor == "A") + random.normal(0, 0.7, 300) > 1).to_numpy()
    model = learner.fit(X, y)
    model.save(tmp_path / "model.json")
    text, page = (tmp_path / "model.json").read_text(), str(model.rules_)
    unused = [name for j, name in enumerate(X.columns[:30]) if j not in model.rules_.used_indices]
    assert unused and not any(str(X[name].max()) in text for name in unused)
    assert all(name in page for name in X.doctor[:12] if name in text)
    loaded = load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.refit(X, y).predict_proba(X) == pytest.approx(model.refit(X, y).predict_proba(X))
    edited = loaded.add_rule(f"{unused[0]} is high AND doctor is Dr3@clinic or B", X, points=1)
    assert (edited.decision_function(X) > loaded.decision_function(X)).any()
    assert edited.refit(X, y).score(X, y) > 0.6
