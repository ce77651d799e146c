import pytest
from msgspec.structs import replace

from softrules import InputError
from softrules.editing import operations
from softrules.editing.rule_parser import parse_rule
from softrules.model.plan import build_factor
from softrules.model.structure import Condition, Variable
from softrules.reporting.rule_formatting import format_rule
from tests.editing.helpers import LOAN_ROWS
from tests.export.cases import CASES, build_test_estimator, get_case
from tests.models import make_churn_estimator, make_churn_rows, make_churn_rules, make_credit_model
from tests.reporting.test_page import assert_page_is_the_model


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", CASES)
def test_printed_rules_parse_to_equivalent_conditions(name, language):
    rules = get_case(name)[0].rules_

    def build_key(condition):
        # A rule's text states the membership of a missing value only if it is 1.
        knots = tuple(
            (float(f"{value:.15g}"), membership) for value, membership in condition.corners
        )
        printable = replace(condition, missing=float(condition.missing == 1), corners=knots)
        return build_factor(rules.variables[condition.variable], printable)

    for rule in rules.rules:
        parsed = parse_rule(rules, format_rule(rules, rule, language))
        assert list(map(build_key, parsed)) == list(map(build_key, rule.conditions))


def test_parser_accepts_any_case_spacing_and_separators_in_names():
    expected = (Condition(0, (0, 1)), Condition(1, (1, 2)))
    assert (
        parse_rule(make_churn_rules(), "if Tenure is not high  and plan is Trial, monthly")
        == expected
    )
    rules = build_test_estimator(
        [Variable("if and", "category", ("Trinidad and Tobago", "a or b"))], []
    ).rules_
    text = "if and is Trinidad and Tobago or a or b"
    assert parse_rule(rules, text) == (Condition(0, (0, 1)),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not start with a feature"),
        ("tenure is low AND age is low", "'age is low' does not start"),
        ("tenure is at most tiny AND plan is trial", "no term 'tiny'"),
        ("tenure < 3", "cannot parse"),
        ("plan is at least trial", "needs an order"),
        ("tenure is from high to low", "no value satisfies"),
        ("plan is not trial", "already, as rule 3"),
    ],
)
def test_invalid_rule_raises_specific_error(text, message):
    with pytest.raises(InputError, match=message):
        make_churn_estimator().add_rule(text, make_churn_rows(), points=1)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_printed_rule_is_detected_as_duplicate(language):
    model = make_credit_model()
    for rule in model.rules.rules:
        with pytest.raises(InputError, match=f"already, as rule {rule.id}"):
            operations.add_rule(
                model, format_rule(model.rules, rule, language), LOAN_ROWS, points=1
            )


@pytest.mark.parametrize(
    "text",
    [
        "Amount is high (from 1,500; fully from 2,500.5)",
        "Amount is not low (from 100; fully from 500)",
        "Seniority is low (up to 5; fully up to 0) or high (from 5; fully from 20)",
        "Seniority is medium (1 to 9; fully at 3) (or missing)",
        "Opened is late (from 2023-01-01; fully from 2023-06-01 12:30:00)",
        "Children is high (from 0.5; fully from 2.5) AND Amount is known",
        "Children is 1 AND Income is at least medium (from 40; fully from 120)",
    ],
)
def test_parsed_rule_prints_as_its_input(text):
    model = operations.add_rule(make_credit_model(), text, LOAN_ROWS, points=0.125)
    assert model.audit.edits == (f"Added rule #10: IF {text} (+0.125)",)
    assert_page_is_the_model(model, LOAN_ROWS[:30])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Amount is low (from 1; fully from 2)", "contradict"),
        ("Amount is high (from 2; fully from 2)", "over some distance"),
        ("Amount is high (from 1,5; fully from 2)", "not a number"),
        ("Amount > 3", "numbers go in brackets"),
    ],
)
def test_invalid_knots_raise_specific_error(text, message):
    with pytest.raises(InputError, match=message):
        operations.add_rule(make_credit_model(), text, LOAN_ROWS, points=1)
