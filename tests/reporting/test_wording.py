"""Category order, term names, marks and notes, in every view of the page."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, load, read_table
from softrules.editing.rule_parser import parse_rule
from softrules.model.structure import Condition, Layer, Line, Rule, Variable
from softrules.reporting.results import PrintableRuleBase as RuleBase
from softrules.reporting.rule_formatting import format_condition, format_rule
from tests.models import make_credit_model, make_loan_rows
from tests.reporting import reader
from tests.reporting.test_page import assert_page_is_the_model

GRADES = ["bronze", "silver", "gold", "diamond"]
FIVE_TERMS = ("very low", "low", "medium", "high", "very high")
SUN = Variable("sun", "number", FIVE_TERMS, (0.0, 0.5, 1.0, 2.0, 3.4))


def build_rules(variable, line=None, conditions=()):
    layer = Layer((Rule(2, conditions, (1.0,), 0.5),) if conditions else ())
    return RuleBase("y", ("a", "b"), (variable,), (0.0,), (layer,), lines=(line,) if line else ())


def make_grade_table():
    random = np.random.default_rng(0)
    codes = random.integers(4, size=400)
    table = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, GRADES, ordered=True)})
    return table.assign(y=np.array([3.0, -6.0, 9.0, 0.0])[codes] + random.normal(size=400))


@pytest.mark.parametrize("source", ["pandas", "polars", "path", "read_table"])
def test_declared_order_is_printed_and_saved(source, tmp_path):
    table, path = make_grade_table(), tmp_path / "table.parquet"
    table.to_parquet(path)
    X = {
        "pandas": table[["grade"]],
        "polars": pl.DataFrame({"grade": list(table.grade)}, {"grade": pl.Enum(GRADES)}),
        "path": path,
        "read_table": read_table(path)[["grade"]],
    }[source]
    model = FuzzyRuleRegressor().fit(X, "y" if source == "path" else table.y)
    model.save(tmp_path / "model.json")
    for rules in (model.rules_, load(tmp_path / "model.json").rules_):
        assert rules.to_points_frame().query("id == 1").value.tolist() == GRADES


def test_categories_without_points_are_listed_unless_rare():
    variable = Variable(
        "pain", "category", ("Ann", "mild", "moderate", "none", "severe"), rare=(0,)
    )
    line = Line(1, 0, (3.0, 4.0), ((0.5,), (-0.25,)))
    text = format_rule(build_rules(variable, line), line, "en")
    assert text == "pain: none +0.50 · mild, moderate 0 · severe -0.25"
    assert format_condition(variable, Condition(0, (1, 3)), "en") == "pain is none or mild"


def test_long_list_without_points_is_counted_unless_verbose():
    variable = Variable("town", "category", tuple(f"town{'x' * k}" for k in range(20)))
    rules = build_rules(variable, Line(1, 0, (1.0,), ((0.5,),)))
    assert "townx +0.50 · 19 others 0" in str(rules)
    assert all(name in rules.to_text(verbose=True) for name in variable.terms)


@pytest.mark.filterwarnings("ignore::softrules.LeakWarning")
def test_open_ended_user_terms_print_their_direction():
    age = np.tile(np.arange(20, 80), 5)
    terms = {"age": {"young": (None, 39), "middle": (40, 64), "old": (65, None)}}
    model = FuzzyRuleRegressor(terms=terms).fit(
        pd.DataFrame({"age": age}), (age > 39) + 2.5 * (age > 64)
    )
    labels = model.rules_.to_points_frame().query("id == 1").value.tolist()
    assert labels == ["young (up to 39)", "middle (40 to 64)", "old (65 or more)"]


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("variable", "term", "knots", "expected"),
    [
        (SUN, 3, ((0, 0), (0.01, 1), (0.2, 1), (0.6, 0)), "is fairly low (0 to 0.6;"),
        (SUN, 2, ((2, 0), (3, 1), (3.4, 0)), "is fairly high (2 to 3.4;"),
        (SUN, 2, ((0.5, 0), (0.9, 1), (2, 0)), "is medium"),
        (SUN, 3, ((0, 0), (0.1, 1)), "is not very low"),
        (SUN, 3, ((0.5, 0), (0.9, 1)), "is not low"),
        (SUN, 3, ((0.2, 1), (0.5, 0)), "is low"),
        (SUN, 0, ((0, 1), (0.5, 0), (2, 0), (3, 1)), "is low (up to 0.5; fully up to 0) or high"),
        (SUN, 0, ((2, 1), (3, 0), (3.4, 1)), "is lower (up to 3; fully up to 2) or high"),
        (Variable("x", "number", ("low", "high"), (0, 50)), 1, ((0, 0), (1, 1)), "is not low"),
        (
            Variable("x", "number", ("normal", "raised", "diabetic"), (85, 110, 140)),
            0,
            ((50, 1), (60, 0)),
            "is low",
        ),
    ],
)
def test_word_is_true_of_its_knots_and_parses_back(variable, term, knots, expected, language):
    rules = build_rules(variable, conditions=(Condition(0, (term,), corners=knots),))
    assert expected in format_rule(rules, rules.rules[0], "en")
    parsed = build_rules(
        variable, conditions=parse_rule(rules, format_rule(rules, rules.rules[0], language))
    )
    values = np.linspace(-1, 4, 51)[:, None] * variable.peaks[-1] / 3.4
    assert (parsed.engine.compute_scores(values) == rules.engine.compute_scores(values)).all()


def test_typed_rule_with_a_false_word_prints_a_true_one():
    rules = build_rules(SUN)
    [condition] = parse_rule(rules, "sun is high (0 to 0.6; fully 0.01 to 0.2) (missing fits 0.15)")
    assert condition.missing == 0.15
    assert format_condition(SUN, condition, "en").startswith("sun is fairly low (0 to 0.6;")


def test_default_page_states_imputed_memberships_only_if_training_had_missing_values():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((1500, 2)), columns=["a", "b"])
    y = (X.a > 0.5) ^ (X.b > 0.5)
    X.loc[0, "a"] = np.nan
    model = FuzzyRuleClassifier().fit(X, y)
    assert_page_is_the_model(model.model_, X[:30], verbose=False)
    page, verbose_page = str(model.rules_), model.rules_.to_text(verbose=True)
    assert page.count("(missing fits") < verbose_page.count("(missing fits")
    assert_page_is_the_model(model.model_, X[:30].assign(b=np.nan))


def test_adjusted_effects_and_twins_are_marked_in_every_view(tmp_path):
    model = make_credit_model()
    seniority, *others = model.rules.lines
    region = [variable.name for variable in model.rules.variables].index("Region")
    line = replace(seniority, adjusted=True, twins=(region,))
    model = replace(model, rules=replace(model.rules, lines=(line, *others)))
    FuzzyRuleClassifier().with_model(model).save(tmp_path / "model.json")
    estimator = load(tmp_path / "model.json")
    assert " 1* Seniority  0 → +0.85 · 3 → +0.10 · 15 → -0.80" in str(estimator.rules_)
    for text in (str(estimator.rules_), estimator._repr_html_(), estimator.export("latex")):
        assert (
            "1*" in text.replace("{*}", "*")
            and "Adjusted effect" in text
            and "in training: Region" in text
        )
    assert "调整后效应" in estimator.rules_.to_text("zh")
    assert_page_is_the_model(estimator.model_, make_loan_rows(20))


def test_special_code_is_marked_and_exempt_from_the_monotone_note():
    bureau = Variable("bureau", "number", ("low", "high"), (300.0, 840.0), monotone=-1)
    knots, points = (300.0, 840.0, 9000.0, 9001.0), ((1.0,), (-2.0,), (-2.0,), (0.8,))
    page = str(build_rules(bureau, Line(1, 0, knots, points, codes=(9001.0,))))
    assert "840 or more → -2.00 · exactly 9,001 → +0.80" in page and "is exempt" in page
    assert reader.ParsedPage(page).compute_totals({"bureau": 9001}) == {"b": pytest.approx(0.8)}
    frequent_count = Line(1, 0, (0.0, 1.0, 4.0), points[:3], codes=(0.0, 1.0))
    assert "exactly" not in str(build_rules(bureau, frequent_count))


@pytest.mark.parametrize("width", [30, 60, 100])
def test_wide_class_table_reproduces_predictions(width):
    names = tuple(f"long category name {letter}" for letter in "qwertyzk")
    points = tuple((0.25 * (k % 5), -0.5 * (k % 5 > 2), 0.0) for k in range(8))
    line = Line(1, 0, tuple(map(float, range(8))), points, (0.1, 0.0, 0.0))
    rules = replace(
        build_rules(Variable("x", "category", names), line),
        classes=("1", "2", "3"),
        base=(0.0, 0.0, 0.0),
        link="softmax",
    )
    page = rules.to_text(width=width)
    assert page.splitlines()[1] == "1: 0, 2: 0, 3: 0"
    actual = [reader.compute_probabilities(page, {"x": x}, rules.classes) for x in (*names, None)]
    expected = rules.engine.compute_outputs(np.array([[*range(8), np.nan]]).T)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("regular_knots", [(300.0, 9998.0), (9998.0,)])
def test_constant_line_with_special_code_prints_no_padding_knot(regular_knots):
    bureau = Variable("bureau", "number", ("low", "high"), (300.0, 840.0))
    points = (*[(-0.2,)] * len(regular_knots), (1.8,))
    page = str(build_rules(bureau, Line(1, 0, (*regular_knots, 9999.0), points, codes=(9999.0,))))
    assert "any other value → -0.20 · exactly 9,999 → +1.80" in page
    totals = [reader.ParsedPage(page).compute_totals({"bureau": x})["b"] for x in (0, 5000, 9999)]
    assert totals == pytest.approx([-0.2, -0.2, 1.8])
