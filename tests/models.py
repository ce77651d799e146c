"""Small models with literal values, for tests that need no learner."""

import numpy as np
import pandas as pd

from softrules.model import Model
from softrules.model.fitted_model import AuditRecord, ClassLabels
from softrules.model.structure import Condition, Layer, Line, Rule, Variable
from softrules.reporting.results import PrintableRuleBase as RuleBase
from softrules.schema.columns import Column, Schema
from softrules.tasks.base import LossSpec
from softrules.tasks.decision import DecisionRule

SHAPES = ("low", "medium", "high")


REGRESSION_FIELDS = {
    link: {"link": link, "task_name": "regression", "loss": LossSpec(loss)}
    for link, loss in (("identity", "squared_error"), ("log", "poisson"))
}


def build_model(rules, columns):
    names = tuple(column.name for column in columns)
    schema = Schema(names, True, columns, target=rules.target)
    labels = ClassLabels(rules.classes, "|O") if rules.classes else None
    name = "FuzzyRuleClassifier" if rules.classes else "FuzzyRuleRegressor"
    parameters = {"loss": "poisson"} if rules.link == "log" else {}
    if rules.event == 0:
        parameters["positive_class"] = rules.classes[0]
    if monotone := {v.name: v.monotone for v in rules.variables if v.monotone}:
        parameters["monotone"] = monotone
    decision = DecisionRule(positive=rules.event)
    return Model(name, parameters, schema, labels, rules, decision, AuditRecord("0.1.0", 9))


def build_estimator(model):
    import softrules

    return getattr(softrules, model.estimator)(**model.parameters).with_model(model)


def make_churn_rules():
    variables = (
        Variable("tenure", "number", SHAPES, (1.0, 12.0, 60.0)),
        Variable("plan", "category", ("annual", "monthly", "trial")),
    )
    rules = (
        Rule(1, (Condition(0, (0,)), Condition(1, (1, 2))), (1.5,), 0.3),
        Rule(2, (Condition(0, (1, 2), missing=1.0),), (-0.8,), 0.6),
        Rule(3, (Condition(1, (2,), negated=True),), (-0.25,), 0.7),
    )
    return RuleBase("churn", ("No", "Yes"), variables, (-1.1,), (Layer(rules),))


def make_churn_estimator():
    """Return an estimator with rules on named terms and no lines, as format 1 models have."""
    rules = make_churn_rules()
    columns = (
        Column("tenure", "number", low=0.0, high=72.0, has_missing=True),
        Column("plan", "category", rules.variables[1].terms),
    )
    return build_estimator(build_model(rules, columns))


def make_churn_rows():
    return pd.DataFrame(
        {"tenure": [0, 6.5, 30, np.nan, 99], "plan": ["trial", "monthly", None, "annual", "new"]}
    )


# The four models below are `Model` values on these columns. `Region` is in no line or rule.
JOBS = ("fixed", "freelance", "others, or none", "partime")
LOAN_COLUMNS = (
    Column("Seniority", "number", low=0.0, high=40.0),
    Column("Records", "category", ("no", "yes")),
    Column("Income", "number", low=10.0, high=900.0, has_missing=True),
    Column("Job", "category", JOBS, has_missing=True),
    Column("Amount", "number", low=100.0, high=5000.0),
    Column("Children", "number", low=0.0, high=3.0),
    Column("Opened", "date", low=18262.0, high=19723.0),
    Column("Region", "category", ("north", "south")),
)
LOAN_VARIABLES = (
    Variable("Seniority", "number", SHAPES, (0.0, 5.0, 20.0)),
    Variable("Records", "category", ("no", "yes")),
    Variable("Income", "number", SHAPES, (40.0, 120.0, 300.0)),
    Variable("Job", "category", JOBS),
    Variable("Amount", "number", SHAPES, (400.0, 1000.0, 2000.0)),
    Variable("Children", "number", ("0", "1", "2", "3"), (0.0, 1.0, 2.0, 3.0)),
    Variable("Opened", "date", ("early", "medium", "late"), (18262.0, 18993.0, 19723.0)),
    Variable("Region", "category", ("north", "south")),
)


def make_loan_rows(count=200, seed=0):
    """Draw rows for those models, with missing values, an unseen job and values out of range."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "Seniority": random.integers(0, 45, count).astype(float),
            "Records": random.choice(["no", "yes"], count, p=[0.8, 0.2]),
            "Income": random.gamma(3, 50, count).round(1),
            "Job": random.choice([*JOBS, "pilot"], count),
            "Amount": random.integers(1, 30, count) * 100.0,
            "Children": random.integers(0, 4, count).astype(float),
            "Opened": pd.to_datetime(random.integers(18262, 19724, count), unit="D"),
            "Region": random.choice(["north", "south"], count),
        }
    )
    return rows.mask(random.random(rows.shape) < 0.06)


def _build_loan_model(target, classes, base, to_points, **fields):
    """Build the loan model, where `to_points` maps each number below to points per score."""

    def make_line(id_, variable, knots, values, missing=None):
        table = tuple(map(to_points, values))
        errors = tuple(tuple(abs(p) / 4 for p in row) for row in table)
        missing = to_points(missing) if missing else ()
        spread = float(np.std(table))
        return Line(id_, variable, knots, table, missing, errors, (0.0,) * len(base), spread)

    lines = (
        make_line(1, 0, (0.0, 3.0, 15.0), (0.85, 0.1, -0.8)),
        make_line(2, 1, (0.0, 1.0), (-0.3, 1.45)),
        make_line(3, 2, (40.0, 300.0), (0.9, -0.6), 1.1),
        make_line(4, 3, (0.0, 2.0, 3.0), (-0.2, 0.45, 0.45), 0.3),
        make_line(5, 5, (0.0, 1.0, 2.0, 3.0), (-0.1, 0.0, 0.15, 0.4)),
        make_line(6, 6, (18262.0, 19358.0), (-0.2, 0.25)),
    )
    large_amount = Condition(4, (2,), 0.31, corners=((1200.0, 0.0), (2000.0, 1.0)))
    low_income = Condition(2, (0,), 1.0, corners=((60.0, 1.0), (110.0, 0.0)))
    medium_seniority = Condition(
        0, (1,), 0.24, corners=((2.0, 0.0), (4.0, 1.0), (8.0, 1.0), (12.0, 0.0))
    )
    rules = (
        Rule(7, (Condition(3, (3,)), large_amount), to_points(0.62), 0.08),
        Rule(8, (low_income, Condition(5, (2, 3), 0.5)), to_points(0.4), 0.12),
        Rule(9, (medium_seniority, Condition(3, (1,), negated=True)), to_points(-0.35), 0.2),
    )
    layers = (Layer(rules),)
    base = RuleBase(target, classes, LOAN_VARIABLES, base, layers, lines=lines, **fields)
    return build_model(base, LOAN_COLUMNS)


def make_credit_model():
    """Return a model of two classes, of which the first is the event."""
    return _build_loan_model("Status", ("bad", "good"), (-1.12,), lambda p: (p,), event=0)


def make_grade_model():
    """Return a model of three classes. No line or rule has points for the second."""
    classes, base = ("A", "B", "C"), (0.2, 0.5, -0.7)
    return _build_loan_model(
        "Grade", classes, base, lambda p: (min(0.0, -p), 0.0, p), link="softmax"
    )


def make_price_model():
    """Return a regression under the identity link."""
    return _build_loan_model(
        "Price", (), (14500.0,), lambda p: (round(p * 2000.0, 0),), **REGRESSION_FIELDS["identity"]
    )


def make_claims_model():
    """Return a regression under the log link."""
    return _build_loan_model("Claims", (), (-0.7,), lambda p: (p,), **REGRESSION_FIELDS["log"])


LINE_MODELS = (make_credit_model, make_grade_model, make_price_model, make_claims_model)
