"""The report's form, in a real browser."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from softrules import FuzzyRuleRegressor
from softrules._utils.text import escape_unprintable
from softrules.explain.report.what_if_form import build_form_data
from softrules.metrics.estimates import ScoreScale
from softrules.tasks.decision import DecisionRule
from tests.explain.cases import CASES, get_case
from tests.export.cases import replace_model_fields
from tests.export.extensions import (
    TOY_LINKS,
    UNKNOWN_NODES,
    inject_unknown_node,
    make_toy_link_case,
)
from tests.models import build_estimator, make_churn_estimator, make_credit_model, make_loan_rows

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

READ_RESULT = """() => [
    [...getElement("probabilities").children].map((item) => Number(item.dataset.probability)),
    getElement("prediction").dataset.value ?? getElement("prediction").textContent,
]"""
SCORE_EXAMPLES = f"""(count) => Array.from({{length: count}}, (_, row) => {{
    searchMilliseconds = Infinity;  // Defers the search for a change.
    getElement("example").value = row;
    getElement("example").dispatchEvent(new Event("input", {{bubbles: true}}));
    return ({READ_RESULT})();
}})"""
CHANGE_EXAMPLES = """() => model.examples.map((row) => {
    const change = findSmallestChange(model, row, []);
    return change ? applyMoves(row, change) : row;
})"""


def type_text(page, label, text):
    """Type `text` into the field `label`, and return whether it is marked invalid."""
    field = page.get_by_label(label)
    field.click()
    page.keyboard.press("Control+A")
    page.keyboard.press("Delete")
    page.keyboard.type(text)
    return field.get_attribute("aria-invalid") == "true"


def wait_for_search(page):
    """Wait for the search for a change, which the form debounces on a slow machine."""
    expect(page.locator("#changed")).not_to_have_text("…")


def replace_column_options(model, **options):
    """Return `model` with `options` set on its first column."""
    schema = model.schema_
    columns = (replace(schema.columns[0], **options), *schema.columns[1:])
    return replace_model_fields(model, schema=replace(schema, columns=columns))


def assert_scored_as(page, model, tenure, plan="annual"):
    expected = model.predict_proba(pd.DataFrame({"tenure": [tenure], "plan": [plan]}))
    np.testing.assert_allclose(page.evaluate(READ_RESULT)[0], expected[0], atol=1e-9)


def assert_form_agrees(open_report, model, rows):
    page = open_report(model, rows, examples=len(rows))
    probabilities, predictions = zip(*page.evaluate(SCORE_EXAMPLES, len(rows)), strict=True)
    if model.rules_.classes:
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-9)
        assert list(predictions) == [
            escape_unprintable(str(label)) for label in model.predict(rows)
        ]
    else:
        np.testing.assert_allclose(np.array(predictions, float), model.predict(rows), rtol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_form_matches_library(open_report, name):
    assert_form_agrees(open_report, *get_case(name))


@pytest.mark.parametrize("link", TOY_LINKS)
def test_new_link_needs_no_change_to_form(open_report, monkeypatch, link):
    assert_form_agrees(open_report, *make_toy_link_case(link, monkeypatch))


@pytest.mark.parametrize("kind", [*UNKNOWN_NODES, "unknownfactor"])
def test_script_rejects_unknown_node(open_report, monkeypatch, kind):
    estimator = make_churn_estimator()
    page = open_report(estimator)
    inject_unknown_node(kind, monkeypatch)
    data = json.dumps(build_form_data(estimator.model_, None, 0, "en"))
    with pytest.raises(PlaywrightError, match=f"cannot evaluate the node '{kind}'"):
        page.evaluate("(data) => predictRow(JSON.parse(data), [1, 0])", data)


def test_typed_number_is_parsed_like_predict_or_marked_invalid(open_report):
    model = make_churn_estimator()
    page = open_report(model)
    page.select_option("#field-1", label="monthly")
    texts = ["2,5", "2.5", " 7 ", "+3", "1e1", ",5", "1.234", "0,125", "1 234,5", "６.５", "−3"]
    for text in texts:
        assert not type_text(page, "tenure", text), text
        assert_scored_as(page, model, text, "monthly")
    type_text(page, "tenure", "2,5")
    assert page.inner_text("#remark-0") == "Read as 2.5."
    for text in ("1,234", "1e", "2,5,1", "2..5", "2 5", "two", "0x10", "5%", "$5", "2²", "1e999"):
        assert type_text(page, "tenure", text), text
        assert page.is_visible("#unreadable") and not page.is_visible("#prediction")
        assert not page.is_visible("#changes")
    assert not type_text(page, "tenure", "")
    assert_scored_as(page, model, np.nan, "monthly")


def test_form_uses_training_number_format(open_report):
    model = replace_column_options(
        make_churn_estimator(), unit="%", decimal=",", missing_codes=("0",)
    )
    page = open_report(model)
    for text, value in (("6,5 %", 6.5), ("7", 7), ("0", np.nan)):
        assert not type_text(page, "tenure", text)
        assert_scored_as(page, model, value)
    assert type_text(page, "tenure", "0,12") and type_text(page, "tenure", "1.234")
    page = open_report(replace_column_options(make_churn_estimator(), decimal=".", high=5000.0))
    assert (
        not type_text(page, "tenure", "1,234") and page.inner_text("#remark-0") == "Read as 1234."
    )


def test_lists_and_sliders_rescore(open_report):
    model = make_churn_estimator()
    page = open_report(model)
    type_text(page, "tenure", "6.5")
    for option, plan in [("(another value)", "new"), ("(missing)", None), ("trial", "trial")]:
        page.select_option("#field-1", label=option)
        assert_scored_as(page, model, 6.5, plan)
    page.fill("#slider-0", "3")
    assert page.input_value("#field-0") == "3"
    assert_scored_as(page, model, 3, "trial")


def test_incomplete_date_is_marked_invalid(open_report):
    page = open_report(build_estimator(make_credit_model()))
    page.get_by_label("Opened").focus()
    page.keyboard.press("Delete")
    assert page.is_visible("#unreadable")
    page.keyboard.type("03042021")
    assert "Opened = 2021-03-04" in page.inner_text("#steps")


def test_form_flags_out_of_range_value_and_shows_threshold(open_report):
    model = make_credit_model()
    page = open_report(
        build_estimator(replace(model, rules=replace(model.rules, scale=ScoreScale(600, 50, 20))))
    )
    assert not type_text(page, "Seniority", "41")
    assert "range of training, which is 0 to 40" in page.inner_text("#remark-0")
    type_text(page, "Seniority", "40")
    assert not page.inner_text("#remark-0")
    assert "bad above a probability of 50.0%" in page.inner_text(".answer")
    p_bad = page.evaluate(READ_RESULT)[0][0]
    assert f"Score: {600 + 20 * np.log2((1 - p_bad) / p_bad / 50):.0f}." in page.inner_text(
        ".answer"
    )
    for decision, text in (
        (DecisionRule(0.2, 0), "bad from a probability of 0.2"),
        (DecisionRule(None, 0, ((0, 4), (1, 0))), "bad above a probability of 20.0%"),
    ):
        assert text in open_report(build_estimator(replace(model, decision=decision))).inner_text(
            ".answer"
        )


@pytest.mark.parametrize("name", ["make_credit_model", "threshold", "costs"])
def test_form_finds_same_counterfactuals_as_library(open_report, name):
    model, rows = get_case(name)
    actual = np.array(open_report(model, rows, examples=len(rows)).evaluate(CHANGE_EXAMPLES), float)
    expected = model.explain(model.counterfactuals(rows)).encoded_rows[
        :, list(model.rules_.used_indices)
    ]
    np.testing.assert_array_equal(actual, expected)


def test_change_respects_fixed_fields_and_can_be_applied(open_report):
    page = open_report(build_estimator(make_credit_model()), make_loan_rows(1), examples=1)
    page.select_option("#example", "0")
    wait_for_search(page)
    first, before = page.inner_text("#changes"), page.inner_text("#prediction")
    assert first.startswith("Seniority: ")
    page.check("#fixed-0")
    wait_for_search(page)
    assert "Seniority" not in page.inner_text("#changes")
    page.click("#apply")
    assert page.inner_text("#prediction") != before
    for checkbox in page.get_by_role("checkbox").all():
        checkbox.check()
    wait_for_search(page)
    assert page.inner_text("#changed").startswith("No change") and not page.is_visible("#apply")


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_regressor_form_shows_prediction_interval(open_report, loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 10, 300)})
    y = rng.poisson(2 + 3 * X["x"])
    model = FuzzyRuleRegressor(loss=loss).fit(X, y)
    model.validate(X, y)
    page, row = open_report(model), pd.DataFrame({"x": [6.5]})
    page.fill("#field-0", "6,5")
    detail = page.inner_text("#detail")
    bounds = detail.removeprefix("90% interval: ").removesuffix(".").split(" to ")
    assert list(map(float, bounds)) == pytest.approx(model.predict_interval(row)[0], abs=0.06)
    assert detail in model.explain(row).to_text() and "Residuals" in page.inner_text("#quality")
