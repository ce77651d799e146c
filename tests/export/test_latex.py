import shutil
import string
import subprocess

import pytest
from msgspec.structs import replace

from softrules._utils.text import format_name
from softrules.export import export
from softrules.export.latex_text import escape_latex
from softrules.metrics.estimates import Estimate, ScoreScale
from softrules.metrics.results import RuleStability
from softrules.model.structure import Condition, Layer, Variable
from softrules.reporting.page import format_page
from softrules.reporting.results import StabilityResult
from softrules.tasks.decision import DecisionRule
from tests.export.cases import HOSTILE, build_test_estimator, fit_stacked_case, get_case
from tests.models import (
    make_churn_estimator,
    make_claims_model,
    make_credit_model,
    make_grade_model,
    make_price_model,
)

PREAMBLE = r"""\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern}
\usepackage{array,booktabs,longtable}\begin{document}"""


@pytest.fixture
def typeset(tmp_path):
    """Return a function that compiles LaTeX and returns the pages' text without whitespace."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex and pdftotext are not both installed")

    def compile_body(body):
        (tmp_path / "a.aux").unlink(missing_ok=True)  # It holds the last table's widths.
        (tmp_path / "a.tex").write_text(PREAMBLE + body + r"\end{document}", encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert process.returncode == 0, process.stdout
        assert "Overfull" not in process.stdout
        return remove_whitespace(
            subprocess.check_output(["pdftotext", "-raw", tmp_path / "a.pdf", "-"]).decode()
        )

    return compile_body


def remove_whitespace(text):
    return "".join(text.split())


def test_escaped_text_prints_verbatim(typeset):
    texts = [string.punctuation, "a--b---c ,, << >> !` ?` ''", "β ≥ 5 µg, 3 °C"]
    assert "".join(map(remove_whitespace, texts)) in typeset("\n\n".join(map(escape_latex, texts)))


def assert_contains_rows(typeset, model, *rows):
    text = typeset(export(model, "latex"))
    for row in rows:
        assert remove_whitespace(row) in text


def test_scorecard_has_intervals_and_credit_points(typeset):
    model = make_credit_model()
    layer = Layer((replace(model.rules.rules[0], errors=(0.1,)),))
    rules = replace(model.rules, layers=(layer,), scale=ScoreScale(600, 50, 20))
    assert_contains_rows(
        typeset,
        replace(model, rules=rules, decision=DecisionRule(0.2, positive=0)),
        "Points 95% interval Score Start −1.12 +519.4",
        "1 Seniority 0 +0.85 +0.43 to +1.27 −24.5",  # 0.85 ± 1.96 × 0.2125; -0.85 × 20 / ln 2
        "missing +1.10 −31.7",
        "7 IF Job is partime AND Amount is high",
        "+0.62 +0.42 to +0.82 −17.9",
        "bad is predicted from a probability of 0.2",
    )


def test_long_category_list_spans_pages(typeset):
    names = tuple(f"district {i}" for i in range(900))
    rule = ([Condition(0, tuple(range(899)))], [1.0])
    model = build_test_estimator(
        [Variable("c", "category", (*names, *map(str, range(900))))], [rule]
    ).model_
    for estimator in ("FuzzyRuleClassifier", "DeepTSKClassifier"):
        assert_contains_rows(typeset, replace(model, estimator=estimator), "district 898")


def test_rules_without_standard_errors_use_bootstrap_intervals(typeset):
    model = make_churn_estimator().model_
    stability = StabilityResult(20, (RuleStability(1, 0.9, (Estimate(1.5, 1.2, 1.9),)),))
    model = replace(model, audit=replace(model.audit, stability=stability))
    assert_contains_rows(typeset, model, "+1.50 +1.20 to +1.90", "from resampling")


def test_multiclass_and_regression_tables_have_expected_rows(typeset):
    costs = DecisionRule(costs=((0, 1, 9), (5, 0, 1), (1, 7, 0)))
    grades = replace(make_grade_model(), decision=costs)
    assert_contains_rows(typeset, grades, "1 Seniority 0 A −0.85", "A 0 1 9 B 5 0 1 C 1 7 0")
    assert_contains_rows(typeset, make_price_model(), "1 Seniority 0 +1,700 +867 to +2,533")
    assert_contains_rows(typeset, make_claims_model(), "0 +0.85 (×2.34) +0.43 to +1.27")
    assert_contains_rows(typeset, get_case("no rules")[0].model_, "Start 3 +0.10")


def test_deep_model_uses_paper_layout(typeset):
    expected = ["Layer 3: IF Rule 31 Rule 32", "Can be ignored", "The terms and their peaks"]
    assert_contains_rows(typeset, fit_stacked_case()[0].model_, *expected)


def test_special_characters_in_names_are_escaped(typeset):
    text = typeset(export(get_case("hostile")[0].model_, "latex"))
    for name in HOSTILE:
        assert remove_whitespace(format_name(name)) in text


def test_tables_are_translated_to_chinese():
    assert "可忽略" in export(fit_stacked_case()[0].model_, "latex", language="zh")
    assert "缺失" in export(make_credit_model(), "latex", language="zh")


@pytest.mark.parametrize("n_layers", [1, 2])
def test_shift_note_requires_several_layers(n_layers):
    model = fit_stacked_case()[0].model_
    *shifted_layers, last_layer = model.rules.layers
    rules = replace(model.rules, layers=(*shifted_layers[: n_layers - 1], last_layer))
    for text in (export(replace(model, rules=rules), "latex"), format_page(rules, "en")):
        assert ("Later layers" in text) == (n_layers > 1)
