import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from numpy.testing import assert_allclose

from softrules import load
from softrules.metrics.estimates import ScoreScale
from softrules.model.naming import collect_units
from softrules.model.structure import Condition, Layer, Line, Rule, Variable
from softrules.reporting.results import PrintableRuleBase as RuleBase
from softrules.reporting.rule_formatting import format_condition, format_rule
from softrules.reporting.value_formatting import format_value
from softrules.schema.columns import Column
from softrules.schema.encoding import encode_table
from tests.models import (
    LINE_MODELS,
    LOAN_VARIABLES,
    REGRESSION_FIELDS,
    SHAPES,
    make_churn_estimator,
    make_churn_rows,
    make_claims_model,
    make_credit_model,
    make_loan_rows,
    make_price_model,
)
from tests.reporting import reader

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def evaluate_page(rules, rows, **options):
    page, rows = rules.to_text("en", **{"verbose": True} | options), rows.to_dict("records")
    if rules.classes:
        return [reader.compute_probabilities(page, row, rules.classes) for row in rows]
    return [[reader.compute_prediction(page, row)] for row in rows]


def assert_page_is_the_model(model, rows, **options):
    expected = model.rules.engine.compute_outputs(encode_table(model.schema, rows))
    assert_allclose(evaluate_page(model.rules, rows, **options), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("width", [20, 100])
@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_printed_page_reproduces_predictions(make_model, width):
    rows = make_loan_rows(80)
    rows.loc[:3, "Children"] = [-1, 0.5, 1.25, 7]
    assert_page_is_the_model(make_model(), rows, width=width)


def test_format_1_pages_reproduce_predictions():
    assert_page_is_the_model(make_churn_estimator().model_, make_churn_rows())
    rows = pd.read_csv(RELEASED / "rows.csv", parse_dates=["seen"])
    for name in ("two_classes", "many_classes"):
        assert_page_is_the_model(load(RELEASED / f"{name}.json").model_, rows)
    deep = str(load(RELEASED / "deep.json").rules_)
    assert "very low 2,700 ± 1,490" in deep and "Terms are Gaussian" in deep and "Layer 3" in deep


def test_page_layout():
    assert str(make_credit_model().rules).startswith(
        """\
Status: points toward "bad". Start at -1.12, then add each column's points and each rule's.

 #  column     points
 1  Seniority  0 → +0.85 · 3 → +0.10 · 15 → -0.80
 2  Records    yes +1.45 · no -0.30
 3  Income     40 → +0.90 · 300 → -0.60 · missing +1.10
 4  Job        "others, or none", partime +0.45 · freelance 0 · fixed -0.20 · missing +0.30
 5  Children   0 → -0.10 · 1 → 0 · 2 → +0.15 · 3 → +0.40
 6  Opened     2020-01-01 → -0.20 · 2023-01-01 → +0.25

 #  points  rows  rule
 7   +0.62    8%  IF Job is partime AND Amount is high (from 1,200; fully from 2,000)
"""
    )
    assert "start at 14,500," in str(make_price_model().rules)
    assert "yes +1.45 (×4.26) · no -0.30 (×0.74)" in str(make_claims_model().rules)


WORDS = ["a", "or", "OR", "AND", "is", "not", "none of", "missing", "+1", "(or missing)", ""]
names = st.lists(st.sampled_from([*WORDS, *' ,·→:;"\\']) | st.just(" "), max_size=5).map("".join)


@given(st.lists(names, min_size=8, max_size=8, unique=True), st.sampled_from([1, 3]))
def test_any_name_is_parsed_unambiguously(words, n_scores):
    column, categories, classes = words[0], tuple(words[1:5]), tuple(words[5 : 7 + n_scores // 3])

    def make_points(number):
        return (number, -number, 0.5)[:n_scores]

    line = Line(
        1,
        0,
        (0.0, 1.0, 2.0),
        (make_points(0.3), make_points(0.3), make_points(-0.7)),
        make_points(0.2),
    )
    rules = (
        Rule(2, (Condition(0, (0, 1, 3)),), make_points(1.1), 0.5),
        Rule(
            3,
            (Condition(0, (1, 2), 1.0, True), Condition(0, (3,), 0.25, True)),
            make_points(0.13),
            0.5,
        ),
        Rule(4, (Condition(0, (2,)),), make_points(-0.41), 0.5),
    )
    model = RuleBase(
        "y",
        classes,
        (Variable(column, "category", categories),),
        make_points(0.1),
        (Layer(rules),),
        lines=(line,),
        link="logit" if n_scores == 1 else "softmax",
    )
    expected = model.engine.compute_outputs(np.array([[0, 1, 2, 3, -1, np.nan]]).T)
    rows = pd.DataFrame({column: [*categories, "new", None]})
    assert_allclose(evaluate_page(model, rows, width=30), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_points_and_knots_print_exactly_at_any_magnitude(unit):
    variable = Variable("x", "number", SHAPES, (-unit, 0.0, unit))
    line = Line(1, 0, (-1.25 * unit, 1234.5 * unit), ((-0.125 * unit,), (31.5 * unit,)))
    rules = RuleBase(
        "y",
        (),
        (variable,),
        (7 * unit,),
        (Layer(()),),
        lines=(line,),
        **REGRESSION_FIELDS["identity"],
    )
    values = np.array([[-2.0], [3.0], [2000.0]]) * unit
    assert_allclose(
        evaluate_page(rules, pd.DataFrame({"x": values[:, 0]})),
        rules.engine.compute_outputs(values),
        1e-12,
    )


@pytest.mark.parametrize(
    ("variable_index", "condition", "text"),
    [
        (0, Condition(0, (2,), corners=((0, 0), (3, 1))), "is not low (from 0; fully from 3)"),
        (0, Condition(0, (0,), corners=((9, 1), (12, 0))), "is not high (up to 12; fully up to 9)"),
        (0, Condition(0, (1,)), "is medium (0 to 20; fully at 5)"),
        (
            0,
            Condition(0, (0, 2)),
            "is low (up to 5; fully up to 0) or high (from 5; fully from 20)",
        ),
        (3, Condition(3, (0, 1, 2)), 'is fixed, freelance or "others, or none"'),
        (5, Condition(5, (0,)), "is 0"),
        (5, Condition(5, (1, 2)), "is 1 or 2"),
        (5, Condition(5, (0, 1, 2)), "is at most 2"),
    ],
)
def test_condition_wording_matches_its_knots(variable_index, condition, text):
    variable = LOAN_VARIABLES[variable_index]
    assert format_condition(variable, condition, "en") == f"{variable.name} {text}"


def test_line_names_user_defined_terms():
    glucose = Variable("glucose", "number", ("normal", "high"), (70.0, 140.0), ends=(99.0, 140.0))
    line = Line(1, 0, (70.0, 99.0, 140.0), ((-0.3,), (-0.3,), (1.0,)))
    rules = RuleBase("y", ("a", "b"), (glucose,), (0.0,), (Layer(()),), lines=(line,))
    assert (
        format_rule(rules, line, "en")
        == "glucose: normal (70 to 99) → -0.30 · high (140 or more) → +1.00"
    )
    expected = rules.engine.compute_outputs(np.array([[120.0]]))
    assert_allclose(evaluate_page(rules, pd.DataFrame({"glucose": [120]})), expected)


def test_years_have_no_separator_and_times_are_kept():
    assert format_value(Variable("built", "number", SHAPES, (1950, 1980, 2010)), 1995) == "1995"
    assert format_value(LOAN_VARIABLES[4], 1995) == "1,995"
    assert format_value(LOAN_VARIABLES[6], 18262 + 1.5 / 86_400) == "2020-01-01 00:00:01.500"


def test_score_scale_adds_a_page_in_credit_points():
    model, rows = make_credit_model(), make_loan_rows(30)
    page = replace(model.rules, scale=ScoreScale(600, 50, 20)).to_text(verbose=True)
    bad, good = model.rules.engine.compute_outputs(encode_table(model.schema, rows)).T
    n_scores = [reader.compute_credit_score(page, row) for row in rows.to_dict("records")]
    assert_allclose(n_scores, 600 + 20 * np.log2(good / bad / 50), atol=0.3)


def test_page_states_monotone_constraints():
    page = str(load(RELEASED / "two_classes.json").rules_)
    assert 'points toward "female"' in page
    assert "the total never rises with a rise in bill_depth_mm" in page


def test_frame_lists_a_line_as_a_rule_of_one_condition():
    rules = make_credit_model().rules
    frame = rules.to_frame()
    assert (
        frame.id.tolist() == [component.id for component in rules] == list(range(1, len(rules) + 1))
    )
    assert frame.n_conditions.tolist() == [1] * 6 + [2] * 3
    assert frame.rule[1] == "Records: yes +1.45 · no -0.30"


def test_page_states_units_of_used_columns():
    model = make_price_model()
    units = {"Income": "$", "Seniority": "days", "Region": "%"}
    columns = tuple(replace(c, unit=units.get(c.name, "")) for c in model.schema.columns)
    schema = replace(
        model.schema, columns=columns, target_column=Column("Price", "number", unit="€")
    )
    page = str(replace(model.rules, units=collect_units(schema)))
    assert "\nUnits: Seniority in days · Income in $ · Price in €\n" in page


def test_manual_example_matches_a_real_model():
    manual = (Path(__file__).parents[2] / "docs" / "reading-rules.md").read_text(encoding="utf-8")
    model = make_credit_model()
    layer = Layer((replace(model.rules.rules[0], id=4),))
    rules = replace(model.rules, lines=model.rules.lines[:3], layers=(layer,))
    assert str(rules) in manual
    row = make_loan_rows(1).assign(
        Seniority=1, Records="no", Income=170, Job="partime", Amount=1400
    )
    values, engine = encode_table(model.schema, row), rules.engine
    steps = (
        *rules.base,
        *engine.compute_contributions(values)[0, :, 0],
        *engine.compute_scores(values)[0],
    )
    assert re.findall(r"\| ([+-]\d\.\d{3}) \|", manual) == [f"{step:+.3f}" for step in steps]
    assert f"= {engine.compute_outputs(values)[0, 0]:.1%}." in manual
