"""Models, with rows to score, on which every export must agree with the library."""

from functools import cache

import numpy as np
import pandas as pd
from msgspec.structs import replace

import softrules
from softrules.model.fitted_model import ClassLabels
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Rule, Variable
from softrules.schema.columns import Column
from tests.models import build_estimator, build_model

HOSTILE = [
    'say "hi"',
    "it's'; DROP TABLE data; --",
    "</script><b>",
    "100% %s {x} $1 :a ?",
    "back\\slash\\",
    "two\nlines\rend",
    "\"\"\"''' # */ /*",
    "[a]_b^c~d & \\input{x}",
]


def replace_model_fields(model, **fields):
    return model.with_model(replace(model.model_, **fields))


def build_test_estimator(
    variables, rules, classes=("no", "yes"), base=None, target="y", **column_options
):
    """Return an estimator of one layer, from the (conditions, points) pairs `rules`."""
    rules = tuple(Rule(i, tuple(c), tuple(p), 0.25) for i, (c, p) in enumerate(rules, 1))
    base = base or (0.1,) * (len(classes) if len(classes) > 2 else 1)
    columns = tuple(
        Column(v.name, v.kind, () if v.peaks else v.terms, **column_options) for v in variables
    )
    names, link = tuple(map(str, classes)), "softmax" if len(base) > 1 else "logit"
    model = build_model(
        RuleBase(target, names, tuple(variables), base, (Layer(rules),), link=link), columns
    )
    return build_estimator(
        replace(model, labels=ClassLabels(tuple(classes), np.array(classes).dtype.str))
    )


def make_numeric_variable(name, peaks=(0.0, 1.0), widths=(), kind="number"):
    return Variable(name, kind, tuple(f"t{i}" for i in range(len(peaks))), peaks, widths)


def make_category_model(*names, **column_options):
    """Return a model that scores each category, a missing value and an unseen one differently."""
    rules = [([Condition(0, (i,))], [0.3 * (i + 1)]) for i in range(len(names))]
    rules.append(([Condition(0, (), missing=1.0)], [-1.0]))
    return build_test_estimator([Variable("c", "category", names)], rules, **column_options)


def make_ramp_model(low, high, kind="number", **column_options):
    """Return a model whose score rises with its one column, "x"."""
    variable, rule = (
        make_numeric_variable("x", (low, high), kind=kind),
        ([Condition(0, (1,), missing=0.2)], [2.0]),
    )
    return build_test_estimator([variable], [rule], low=low, high=high, **column_options)


def make_date_model():
    return make_ramp_model(19700.0, 19800.0, "date")


def make_month_model():
    return make_ramp_model(19723.0, 19814.0, "date")


def make_mixed_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows) * 1e-5,
            "count": rng.integers(-3, 9, n_rows),
            "colour": rng.choice(["red", "green", "blue", "None"], n_rows),
            "member": rng.random(n_rows) < 0.4,
            "since": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 9999, n_rows), unit="h"),
        }
    )
    signal = X["size"] * 1e5 + X["count"] / 3 + 2 * (X["colour"] == "red") * X["member"]
    signal += (X["since"] > "2020-08-01") * 2 + rng.normal(size=n_rows) / 2
    for name in ("size", "colour", "since"):
        X[name] = X[name].mask(rng.random(n_rows) < 0.1)
    return X, signal + 2 * X["size"].isna()


def fit_case(learner, classes=(), **parameters):
    X, y = make_mixed_table(600, 0)
    if classes:
        y = pd.qcut(y, len(classes), labels=False).map(dict(enumerate(classes)))
    rows, _ = make_mixed_table(60, 1)
    rows.loc[0, "colour"] = "unseen"
    rows.loc[4:7, "size"] = [np.inf, -np.inf, 1e308, 1e-200]
    return getattr(softrules, learner)(random_state=0, **parameters).fit(X, y), rows


def fit_special_case():
    """Return a regressor with special codes, twin columns, a negated band and a floor at zero."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 100, (1500, 3)).round(1), columns=["bureau", "kg", "dose"])
    X["bureau"] = X.bureau.mask(rng.random(1500) < 0.1, 9999).mask(rng.random(1500) < 0.1, -999.9)
    X["lb"], X["smoker"] = X.kg * 2.2, rng.choice(["no", "yes"], 1500)
    y = X.bureau.replace({9999: 10, -999.9: 90}) + X.kg + rng.normal(-30, 10, 1500)
    y += 12 * (abs(X.dose - 50) - 35).clip(0, 5) * (X.smoker == "yes")
    estimator = softrules.FuzzyRuleRegressor(random_state=0).fit(X, y.clip(0))
    assert estimator.predict(X).min() == 0
    rows = pd.concat([X[:60], X.iloc[[estimator.predict(X).argmin()]]], ignore_index=True)
    rows.loc[:8, "bureau"] = [9999, 9998.5, 9998, 1e4, -999.9, -999.5, -1000, 5000, np.nan]
    rows.loc[9:12, "dose"] = [np.nan, -1e9, 50, 1e9]
    assert all(x in str(estimator.rules_) for x in ("9,999", "-999.9", "lb", ") or high ("))
    return estimator, rows


def make_hostile_case():
    variables = [Variable(name, "category", tuple(HOSTILE)) for name in HOSTILE[:4]]
    variables += [
        replace(make_numeric_variable(name), terms=tuple(HOSTILE[4:6])) for name in HOSTILE[4:]
    ]
    rng = np.random.default_rng(0)
    rules = [
        ([Condition(i % 4, (i,)), Condition(4 + i % 4, (i % 2,))], rng.normal(size=8).tolist())
        for i in range(8)
    ]
    cells = [HOSTILE if v.kind == "category" else rng.random(8) for v in variables]
    rows = pd.DataFrame(dict(zip(HOSTILE, cells, strict=True)))
    return build_test_estimator(variables, rules, HOSTILE, target=HOSTILE[5]), rows


def make_keyword_case():
    names = [
        "select",
        "x",
        "min",
        "is",
        "very",
        "score_1",
        "a b",
        "a-b",
        "年龄",
        "收入",
        "2nd",
        "t",
    ]
    rules = [([Condition(i, (1,), missing=0.5)], [0.1 * i - 0.45]) for i in range(len(names))]
    rows = pd.DataFrame(np.random.default_rng(0).random((5, len(names))), columns=names)
    return build_test_estimator([make_numeric_variable(name) for name in names], rules), rows


def make_extreme_case(classes):
    """Return a case with scores whose exp overflows, and a firing that underflows."""
    variables = [make_numeric_variable(f"g{i}", widths=(0.001, 0.12)) for i in range(30)]
    points = [2000.0, -2000.0, 0.0][: classes if classes > 2 else 1]
    rules = [
        ([Condition(i, (1,)) for i in range(30)], points),
        ([Condition(0, (0,))], [-p for p in points]),
        ([], [0.5] * len(points)),
    ]
    rows = pd.DataFrame({v.name: [0.0, 1.0, 0.5, 1e-200, 0.9, 0.02] for v in variables})
    return build_test_estimator(variables, rules, tuple(range(classes))), rows


CASES = {
    "searched, 2 classes": lambda: fit_case("FuzzyRuleClassifier", [False, True]),
    "searched, 3 classes": lambda: fit_case("FuzzyRuleClassifier", ["a", "b", "c"]),
    "random, one layer": lambda: fit_case("DeepTSKClassifier", [1, 2, 5], n_rules=(12,)),
    "random, no shift": lambda: fit_case("DeepTSKClassifier", [0, 1], n_rules=(9, 5), gamma=0.0),
    "random, regression": lambda: fit_case("DeepTSKRegressor", n_rules=(8,)),
    "codes, twins and floor": fit_special_case,
    "hostile": make_hostile_case,
    "keywords": make_keyword_case,
    "no rules": lambda: (
        build_test_estimator([make_numeric_variable("a")], [], (3, 4, 5)),
        pd.DataFrame({"a": [1.0, 2.0]}),
    ),
    "extremes, 2 classes": lambda: make_extreme_case(2),
    "extremes, 3 classes": lambda: make_extreme_case(3),
}

# A model's categories, and columns that spell them in other ways.
SPELLINGS = [
    (("a", "NA", "café"), [" a", "a\t", "A", "NA", "n/a", "?", "", None, "cafe\u0301", "a\xa0"]),
    (("False", "True"), [True, False]),
    (("False", "True"), ["TRUE", "false", "1", "0", "1.0", "2", "t"]),
    (("0", "1"), [True, False]),
    (("1", "2", "2.5"), [1.0, 2.0, 2.5, 3.0, np.nan]),
    (("1", "2", "x"), ["1", "2.0", "02", "x", "1x", "-1"]),
    (("01", "02"), [1, 2, 3]),
    (("01", "02"), ["01", "1", "2.0"]),
    (("01", "1"), ["01", "1", "1.0"]),
    (("a", "b"), ["Na", "NA|NaN", "|", "nan"]),
    (("a", "A", "b"), ["a", "A", "B"]),
]

DATES = ["2024-01-05", "2024-01-05T10:30:00Z", "2024-01-05 10:30:00.125+02:00", "", "NA"]
DATES += [
    "2024-01-05 10:30+0530",
    "2024-01-05 10:30:00-05",
    "2024-02-29 23:59:59 UTC",
    "1901-01-01",
]
NOT_DATES = ["01/02/2024", "2024-01-01 11:00 PM", "2024-02-30", "2024-01-05 25:00", "20240105"]


@cache
def get_case(name):
    return CASES[name]()


@cache
def fit_stacked_case():
    return fit_case("DeepTSKClassifier", [0, 1, 2, 3], n_rules=(20, 10, 2), gamma=0.3)
