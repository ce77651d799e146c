"""Every export that computes agrees with the library."""

import pandas as pd
import pytest

from softrules.model.reasons import is_ablation_based
from softrules.model.structure import Condition
from tests.export import targets
from tests.export.cases import CASES, HOSTILE, build_test_estimator, get_case, make_numeric_variable
from tests.export.databases import DATABASES
from tests.export.extensions import TOY_LINKS, make_toy_link_case
from tests.export.random_models import draw_case
from tests.export.targets import assert_agrees, predict_with_library

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

FLL_ENGINES = ["fuzzylite", "pyfuzzylite"]
SEEDS = range(30)


@pytest.fixture(params=[*DATABASES, "python", "onnx", *FLL_ENGINES])
def target(request):
    return request.param


@pytest.fixture
def assert_target_agrees(request, target):
    """Return a function that compares the target with the library on an estimator and rows."""
    database = request.getfixturevalue(target) if target in DATABASES else None

    def compare_results(estimator, rows, types=None, **reasons):
        reasons = reasons if database or target == "python" else {}
        if database and is_ablation_based(estimator.rules_):
            reasons = {"reasons": reasons.get("reasons", 0)}  # SQL has these only by rule.
        expected = predict_with_library(estimator, rows, **reasons)
        if target == "onnx":
            expected = expected.drop(columns="score", errors="ignore")  # not an output of ONNX
        if database:
            database.load_table(rows, types=types)
            result = database.run_export(estimator, **reasons)
        else:
            result = getattr(targets, f"run_{target}")(estimator.model_, rows, **reasons)
        scale = abs(expected["prediction"]).max() if estimator.rules_.link == "identity" else 1
        assert_agrees(result, expected, 1e-6 if target == "onnx" else 1e-9, scale)

    return compare_results


def test_random_models_agree_on_edge_case_rows(target, assert_target_agrees):
    for seed in SEEDS:
        estimator, rows = draw_case(seed, for_fll=target in FLL_ENGINES)
        reasons = {"reasons": 3}
        if seed % 4:
            wording = dict.fromkeys(rows.columns[: seed % 4 - 1], HOSTILE[seed % len(HOSTILE)])
            reasons |= {"reasons_by": "column", "wording": wording}
        uses_bits = target == "mysql" and seed % 4 == 0
        types = dict.fromkeys(rows.select_dtypes("boolean"), "BIT(1)") if uses_bits else {}
        try:
            assert_target_agrees(estimator, rows, types, **reasons)
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise


def test_rounding_errors_do_not_order_tied_reasons(assert_target_agrees):
    rules = [
        ([Condition(index, (1,))], [points]) for index, points in ((0, 0.3), (1, 0.1), (1, 0.2))
    ]
    model, rows = (
        build_test_estimator([make_numeric_variable("a"), make_numeric_variable("b")], rules),
        pd.DataFrame({"a": [1.0], "b": [1.0]}),
    )
    assert model.reasons(rows, 1, by="column")["reason_1"][0] == "a"
    assert_target_agrees(model, rows, reasons=2, reasons_by="column")


@pytest.mark.parametrize("name", CASES)
def test_fitted_and_extreme_models_agree(target, assert_target_agrees, name):
    assert_target_agrees(*get_case(name))


@pytest.mark.parametrize("link", TOY_LINKS)
def test_new_link_needs_no_change_to_any_export(assert_target_agrees, monkeypatch, link):
    estimator, rows = make_toy_link_case(link, monkeypatch)
    # An FLL engine ends at the scores, and its user applies the link that the map names.
    apply_inverse = link(estimator.rules_.event).apply_inverse
    monkeypatch.setitem(targets.FLL_LINKS, link.name, lambda scores, _: apply_inverse(scores))
    assert_target_agrees(estimator, rows, reasons=2)


def test_assert_agrees_rejects_missing_extra_and_different_columns():
    expected = pd.DataFrame({"prediction": ["a"], "p_a": [0.75], "p_b": [0.25]})
    assert_agrees(expected.copy(), expected)
    incomplete = [expected.drop(columns=name) for name in expected]
    for result in [*incomplete, expected.assign(score=1.0)]:
        with pytest.raises(AssertionError, match="the columns differ"):
            assert_agrees(result, expected)
    for name, value in (("prediction", "b"), ("p_a", 0.76)):
        with pytest.raises(AssertionError, match=name):
            assert_agrees(expected.assign(**{name: value}), expected)
