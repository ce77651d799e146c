import re

import numpy as np
import pandas as pd
import pytest

from softrules._utils.errors import InputError
from softrules.export import export
from softrules.model.structure import Condition, Variable
from softrules.tasks.decision import DecisionRule
from tests.export import targets
from tests.export.cases import (
    HOSTILE,
    build_test_estimator,
    fit_stacked_case,
    get_case,
    replace_model_fields,
)
from tests.export.targets import parse_fll_map


def test_stacked_layers_are_rejected():
    with pytest.raises(InputError, match="stacked layers"):
        export(fit_stacked_case()[0].model_, "fll")


def list_antecedents(model):
    return re.findall(r"rule: if (.*) then", export(model.model_, "fll"))[1:]


SPEED = Variable("speed", "number", ("NB", "very", "très haut"), (0.0, 1.0, 2.0))
LEVELS = ("<5", ">=5", "A+", "A-", "-1", "1", "any", "红", "a b", "a_b")
GRADE = Variable("grade", "category", LEVELS)
NAMED_CONDITIONS = [
    (Condition(0, (0,)), "speed is NB"),
    (Condition(0, (1,)), "speed is very_2"),
    (Condition(0, (2,)), "speed is tres_haut"),
    (Condition(0, (0, 2)), "speed is NB_or_tres_haut"),
    (Condition(0, (0,), missing=1.0), "speed is NB_or_missing"),
    (Condition(0, (), missing=1.0), "speed is missing"),
    (Condition(0, (0, 1, 2)), "speed is known"),
    *(
        (Condition(1, (term,)), f"grade is {name}")
        for term, name in enumerate(["under_5", "at_least_5", "A_plus", "A_minus", "minus_1", "_1"])
    ),
    (Condition(1, (6,)), "grade is any_2"),
    (Condition(1, (7,)), "grade is in_rule_15"),
    (Condition(1, (8,)), "grade is a_b"),
    (Condition(1, (9,)), "grade is a_b_2"),
    (Condition(1, (2, 3), negated=True), "grade is not_A_plus_nor_A_minus"),
]


@pytest.mark.filterwarnings("ignore::softrules.DriftWarning")
@pytest.mark.parametrize("run_engine", [targets.run_fuzzylite, targets.run_pyfuzzylite])
def test_terms_keep_their_names_on_both_engines(run_engine):
    conditions, expected = zip(*NAMED_CONDITIONS, strict=True)
    rules = [([condition], [0.1 * i - 0.85]) for i, condition in enumerate(conditions)]
    model = build_test_estimator([SPEED, GRADE], rules)
    assert list_antecedents(model) == list(expected)
    rows = pd.DataFrame({"speed": [*np.linspace(0, 2, 9), np.nan], "grade": LEVELS})
    result = run_engine(model.model_, rows)
    targets.assert_agrees(result, targets.predict_with_library(model, rows))


@pytest.mark.parametrize(
    "name",
    ["searched, 2 classes", "searched, 3 classes", "random, one layer", "random, regression"],
)
def test_fitted_rules_name_their_terms(name):
    model = get_case(name)[0]
    antecedents = list_antecedents(model)[-len(model.rules_.rules) :]
    assert model.rules_.rules and not any("in_rule" in text for text in antecedents)
    for rule, antecedent in zip(model.rules_.rules, antecedents, strict=True):
        for condition in rule.conditions:
            variable = model.rules_.variables[condition.variable]
            if len(condition.terms) == 1 and not (condition.corners or condition.negated):
                term = variable.terms[condition.terms[0]].replace(" ", "_")
                assert f"{variable.name} is {term}" in antecedent


def test_map_holds_names_and_decision_rule():
    mapping = parse_fll_map(export(get_case("hostile")[0].model_, "fll"))
    assert [entry["column"] for entry in mapping["inputs"].values()] == HOSTILE
    assert list(mapping["outputs"].values()) == HOSTILE
    model = replace_model_fields(
        get_case("keywords")[0], decision=DecisionRule(costs=((0, 1), (5, 0)))
    )
    assert parse_fll_map(export(model.model_, "fll"))["decision"]["costs"] == [[0, 1], [5, 0]]
