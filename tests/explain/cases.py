"""Estimators of every kind, each with rows to explain."""

from functools import cache, partial

from softrules.tasks.decision import DecisionRule
from tests.export import cases as export_cases
from tests.models import (
    LINE_MODELS,
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_loan_rows,
)


def _build_loan_case(factory):
    return build_estimator(factory()), make_loan_rows(40)


def _build_decision_case(name, **decision):
    model, rows = get_case(name)
    return export_cases.replace_model_fields(model, decision=DecisionRule(**decision)), rows


CASES = {
    **{name: partial(export_cases.get_case, name) for name in export_cases.CASES},
    **{factory.__name__: partial(_build_loan_case, factory) for factory in LINE_MODELS},
    "named terms": lambda: (make_churn_estimator(), make_churn_rows()),
    "deep, 2 classes": lambda: export_cases.fit_case("DeepTSKClassifier", ["no", "yes"]),
    "deep, regression": lambda: export_cases.fit_case("DeepTSKRegressor", n_rules=(8, 4)),
    "deep, 4 classes": lambda: export_cases.fit_case(
        "DeepTSKClassifier", [0, 1, 2, 3], n_rules=(20, 10, 2), gamma=0.3
    ),
    "threshold": lambda: _build_decision_case("make_credit_model", threshold=0.05, positive=0),
    "threshold, 4 classes": lambda: _build_decision_case(
        "deep, 4 classes", threshold=0.1, positive=2
    ),
    "costs": lambda: _build_decision_case(
        "make_grade_model", costs=((0, 1, 9), (5, 0, 1), (1, 7, 0))
    ),
}


@cache
def get_case(name):
    """Return the (estimator, rows) of the case `name`."""
    return CASES[name]()
