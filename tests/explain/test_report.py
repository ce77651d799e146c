import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import softrules
from softrules import DeepTSKClassifier, FuzzyRuleClassifier, InputError
from softrules._utils.text import escape_unprintable
from softrules.metrics.estimates import ScoreScale
from tests.explain.cases import get_case
from tests.export.cases import HOSTILE, replace_model_fields
from tests.models import (
    JOBS,
    LINE_MODELS,
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_credit_model,
    make_grade_model,
    make_loan_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

LONG_LABEL = "a label of seventy-five characters, as a hospital or a bank would write one"
# Returns the charts with overlapping texts, and labels that are too narrow or split from a value.
FIND_LAYOUT_ERRORS = """() => {
    const getBoxes = (parent, selector) =>
        [...parent.querySelectorAll(selector)].map((element) => element.getBoundingClientRect());
    const startsBefore = (a, b) => a.left < b.right - 1 && a.top < b.bottom - 1;
    const hasOverlap = (a, b) => startsBefore(a, b) && startsBefore(b, a);
    const overlapping = [...document.querySelectorAll("figure")].filter((figure) => {
        const boxes = getBoxes(figure, "text, .axis, figcaption");
        return boxes.some((a, i) => boxes.slice(i + 1).some((b) => hasOverlap(a, b)));
    });
    const pairs = [...document.querySelectorAll(".chip:has(span + b), #probabilities li")];
    const misaligned = pairs.filter((pair) => {
        const [label, value] = getBoxes(pair, ":scope > *");
        const isTooNarrow = label.height > 40 && label.width < 90;
        return isTooNarrow || value.left < label.right - 1 || value.top > label.bottom;
    });
    return [...overlapping, ...misaligned].map((element) => element.textContent);
}"""


@pytest.fixture(scope="module", params=[2, 7, 15])
def long_name_case(request):
    """A model with long names, a skewed column and many categories, and rows to report on."""
    rng, row_count = np.random.default_rng(0), 1600
    X = pd.DataFrame({LONG_LABEL.replace(" ", "_"): np.exp(rng.normal(9, 1.5, row_count)).round()})
    X["shop"] = [f"{LONG_LABEL} {k}" for k in rng.integers(0, 40, row_count)]
    X["size"] = rng.normal(size=row_count)
    signal = np.log(X.iloc[:, 0]) + X["shop"].str[-2:].astype(int) % 4 + X["size"] * (X["size"] > 0)
    y = pd.qcut(signal + rng.normal(size=row_count) / 2, request.param, labels=False)
    y = y.map(lambda c: LONG_LABEL if c == 1 else f"the class numbered {c}")
    model = FuzzyRuleClassifier(positive_class=LONG_LABEL, max_rules=6).fit(X[::2], y[::2])
    points = dict.fromkeys(model.classes_[:4], 0.25) if request.param > 2 else 0.25
    model = model.add_rule("size is high (from 0.3; fully from 0.7)", X, points=points)
    return model, X[1::2], y[1::2]


def test_markup_in_names_is_escaped(open_report):
    model, rows = get_case("hostile")
    model = model.rename_terms(HOSTILE[4], ["<img src=x>", "<!--"])
    page = open_report(model, rows, HOSTILE, by=HOSTILE[0])
    expected = list(map(escape_unprintable, HOSTILE))
    assert page.locator("label").all_text_contents() == expected
    assert page.locator("#field-2 option").all_text_contents()[:-2] == expected
    assert page.locator("#probabilities span:first-child").all_text_contents() == expected
    assert page.locator(".confusion tbody th").all_text_contents() == expected
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert "<img" not in model._repr_html_() and "</script" not in model._repr_html_()


def test_long_names_and_many_classes_fit_mobile_print_and_desktop_widths(
    open_report, long_name_case
):
    page = open_report(*long_name_case, by=long_name_case[1]["size"] > 0)
    for media, width in (("screen", 390), ("print", 680), ("null", 1000)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("figure").count() >= 3 and page.evaluate(FIND_LAYOUT_ERRORS) == []


def test_pdf_has_every_confusion_count_without_scaling(open_report, long_name_case, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler's pdftotext is not on the PATH")

    def print_to_pdf(page):
        page.pdf(path=tmp_path / "report.pdf", format="A4")
        command = ["pdftotext", "-bbox", tmp_path / "report.pdf", "-"]
        word_pattern = r'yMin="([\d.]+)" xMax="([\d.]+)" yMax="([\d.]+)">([^<]*)<'
        words = re.findall(word_pattern, subprocess.check_output(command, text=True))
        assert max(float(right) for _, right, _, _ in words) <= 595 - 40
        command[1] = "-layout"
        return float(words[0][2]) - float(words[0][0]), subprocess.check_output(command, text=True)

    model, X, y = long_name_case
    title_height, text = print_to_pdf(open_report(model, X, y, by=X["size"] > 0))
    assert title_height == pytest.approx(print_to_pdf(open_report(make_churn_estimator()))[0])
    confusion = model.evaluate(X, y).confusion
    for true_index, counts in enumerate(confusion):
        row = counts if len(counts) <= 12 else (sum(counts), counts[true_index])
        assert re.search(r"\s+".join(map(str, row)), text)


def test_points_and_colors_are_signed_toward_event_class(open_report):
    model = make_credit_model()
    scaled = replace(model, rules=replace(model.rules, scale=ScoreScale(600, 50, 20)))
    page = open_report(build_estimator(scaled))
    for section, points in (("#rules", "+1.45"), ("#credit", "-41.8")):
        assert page.inner_text(f"{section} .chip.up:has-text('yes') b") == points
    page.select_option("#field-1", label="yes")
    assert page.inner_text("#steps tr:has-text('Records') .up") == "+1.450"


def test_header_omits_accuracy_for_rare_event(open_report):
    model = build_estimator(make_credit_model()).drop_rule([1, 2, *range(4, 10)])
    rows = make_loan_rows(400)
    # The riskiest rows are the events, as a model at chance level gets no advice on its threshold.
    rows = rows.iloc[np.argsort(-model.predict_proba(rows)[:, 0], kind="stable")]
    page = open_report(model, rows, ["bad"] * 12 + ["good"] * 388, held_out=True)
    header = page.inner_text("header")
    assert "0 of 12 found" in header and "threshold" in header and "97.0%" not in header


def test_report_has_metrics_curves_drift_subgroups_and_periods(open_report):
    model, rows = build_estimator(make_credit_model()), make_loan_rows(400)
    y = np.where(
        np.random.default_rng(0).random(400) < model.predict_proba(rows)[:, 0], "bad", "good"
    )
    page = open_report(model, rows, y, by="Region", times=2020 + np.arange(400) // 200)
    text, quality = page.inner_text("body"), model.evaluate(rows, y)
    for metric in (quality.gini, quality.ks):
        assert f"{metric.value:.3f}" in text
    for label in "Calibration slope", "Decision curve", "ROC curve", "Score bands", "PSI", "south":
        assert label in text
    assert "2021" in page.inner_text("#quality")


def test_report_contains_rows_only_if_examples_are_requested():
    rows = make_churn_rows().assign(tenure=[7.654321, 7.654321, 7.654321, 1, 70], plan="secret")
    assert not re.search("654321|secret", make_churn_estimator().report(rows, ["No"] * 5))
    assert "7.654321" in make_churn_estimator().report(rows, examples=1)


def test_report_omits_unused_columns_and_rare_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.choice(["east", "west"], 400), "pay": rng.random(400)})
    X["doctor"] = rng.choice(["Okonkwo", "Lindqvist"], 400)
    X.loc[0, ["ward", "pay"]] = "isolation", 987654.0
    model = FuzzyRuleClassifier().fit(X, y := (X["ward"] == "east") ^ (rng.random(400) < 0.1))
    model = model.drop_rule([p.id for p in model.rules_ if p.id != model.rules_.lines[0].id])
    assert model.rules_.used_indices == (0,)
    for html in (model.report(X, y, examples=3), model.report(), model._repr_html_()):
        assert "east" in html and not re.search("Okonkwo|Lindqvist|987,?654", html)
        assert ("isolation" in html) == ("isolation" in str(model.rules_))


def test_only_held_out_rows_are_labeled_held_out():
    X = make_loan_rows(2000)
    y = pd.Series(build_estimator(make_grade_model()).predict(X)).mask(X["Region"] == "north", "A")
    model = FuzzyRuleClassifier(max_rules=5).fit(X[::2], y[::2])
    training_html, mixed_html = model.report(X[::2], y[::2]), model.report(X, y)
    unknown_html = model.report(X[1::2], y[1::2])
    assert "1,000 training rows" in training_html and "some of them training rows" in mixed_html
    assert (
        "not known to be held out" in unknown_html
        and ", held out" not in training_html + mixed_html + unknown_html
    )
    for rows in (slice(None, None, 2), slice(None)):
        with pytest.raises(InputError, match="trained on"):
            model.report(X[rows], y[rows], held_out=True)
    quality = model.evaluate(X[1::2], y[1::2])
    headline_pattern = re.compile(
        rf"Balanced accuracy, held out</dt>\s*<dd>{quality.balanced_accuracy.value:.1%}"
    )
    assert headline_pattern.search(model.report(X[1::2], y[1::2], held_out=True))
    recorded = replace_model_fields(model, audit=replace(model.model_.audit, held_out=quality))
    assert headline_pattern.search(recorded.report()) and headline_pattern.search(
        recorded.report(X, y)
    )
    headings = re.findall('<h3 class="rows">(.*)</h3>', recorded.report(X, y))
    assert headings == ["During training", "On the given rows"]
    assert "no held-out results" in recorded.drop_rule(1).report()


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_chinese_report_has_no_english_except_names(open_report, make_model):
    model, rows = build_estimator(make_model()), make_loan_rows()
    page = open_report(
        model, rows, model.predict(make_loan_rows(seed=1)), by="Records", language="zh"
    )
    names = [*rows, *JOBS, "no yes", model.rules_.target, *model.rules_.classes, repr(model)]
    names += ["exp ROC PR AUC KS PSI RMSE MAE R Brier Gini softrules threshold target_recall costs"]
    words = set(re.findall("[A-Za-z]+", re.sub(r"\w*…", "", page.inner_text("body"))))
    assert words <= set(re.findall("[A-Za-z]+", " ".join(names)))


def test_notebook_html_shows_rules_only_when_fitted():
    X = softrules.read_table("sample:penguins")
    y = X.pop("species")
    assert 'class="lines"' in build_estimator(make_credit_model())._repr_mimebundle_()["text/html"]
    assert 'class="rules many"' in DeepTSKClassifier(n_rules=(4,)).fit(X, y)._repr_html_()
    assert "<script" not in make_churn_estimator()._repr_html_()
    assert 'class="softrules' not in FuzzyRuleClassifier()._repr_html_()
