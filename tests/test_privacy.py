"""No shared artefact contains a value that one individual has."""

import re
import struct
from typing import get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, FuzzyRuleRegressor, load
from softrules.explain.report.monitoring import render_monitoring_report
from softrules.export import ExportName

pytestmark = pytest.mark.filterwarnings("ignore")

VISITS = 12
SALARIES = 187_654.32, 9_876.54
BIRTH_DATES = pd.to_datetime(["1931-03-17", "2004-07-19"])
DIAGNOSES = "Huntington", "Kuru"
COST = 98_765.43


def make_visit_table(seed):
    """Return visits of 80 patients, of whom the first two have every planted value."""
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame(
        {
            "patient_id": np.arange(80) + 500,
            "salary": rng.normal(60_000, 12_000, 80).round(2),
            "born": pd.Timestamp("1950-01-01")
            + pd.to_timedelta(rng.integers(15_000, size=80), "D"),
            "diagnosis": rng.choice(["cold", "flu", "asthma"], 80).astype(object),
        }
    )
    for name, values in {"salary": SALARIES, "born": BIRTH_DATES, "diagnosis": DIAGNOSES}.items():
        patients.loc[:1, name] = list(values)
    table = patients.loc[patients.index.repeat(VISITS)].reset_index(drop=True)
    effects = table.diagnosis.map({"cold": 0, "flu": 3, "asthma": -2, "Huntington": 9, "Kuru": -9})
    cost = table.salary / 5000 + table.born.dt.year / 5 + effects + rng.normal(size=len(table))
    return table.assign(cost=cost.round(2))


def collect_artefacts(estimator, X, y, path):
    estimator.save(path)
    artefacts = {"model": path.read_text(encoding="utf-8"), "page": str(estimator.rules_)}
    artefacts["report"] = estimator.report(X, y)
    artefacts["report without rows"] = estimator.report()
    artefacts["notebook"] = estimator._repr_html_()
    loaded = load(path)
    artefacts["monitoring"] = render_monitoring_report(loaded.model_, loaded.drift(X))
    return artefacts | {name: estimator.export(name) for name in get_args(ExportName)}


def find_planted_values(content):
    days = [float((date - pd.Timestamp(0)).days) for date in BIRTH_DATES]
    planted = [*SALARIES, COST, *days, *(x * 86_400 for x in days)]
    if isinstance(content, bytes):
        patterns = [struct.pack(code, x) for x in planted for code in ("<d", "<f")]
        return [x for x in (*patterns, *map(str.encode, DIAGNOSES)) if x in content]
    tokens = re.findall(r"-?\d+(?:\.\d+)?", re.sub(r"(?<=\d)(,|\{,\})(?=\d{3})", "", content))
    numbers = np.array(tokens, float)
    matches = [x for x in planted if (abs(numbers - x) < 0.75).any()]
    texts = [*DIAGNOSES, *BIRTH_DATES.strftime("%Y-%m-%d")]
    return matches + [text for text in texts if text.lower() in content.lower()]


def test_search_finds_planted_values_in_each_notation():
    texts = ["187,654", "9876.54", "[-14170.0]", "2004-07-19", "kuru", struct.pack("<d", COST)]
    assert all(map(find_planted_values, texts))


@pytest.mark.parametrize(
    ("learner", "source"),
    [
        (FuzzyRuleRegressor(), "detected"),
        (FuzzyRuleRegressor(max_conditions=1), "file"),
        (FuzzyRuleClassifier(), "groups"),
        (FuzzyRuleClassifier(), "dask"),
        (DeepTSKClassifier((12,), random_state=0), "detected"),
    ],
)
def test_artefacts_contain_no_planted_value(learner, source, tmp_path):
    X = make_visit_table(len(source))
    y = X.pop("cost")
    if isinstance(learner, FuzzyRuleRegressor):
        y[0] = COST if source == "file" else y[0]
    else:
        y = (y > y.median()).astype(int)
    arguments, groups = (X, y), None
    if source == "groups":
        groups = X.pop("patient_id")
    elif source == "file":
        X.assign(cost=y).to_csv(tmp_path / "visits.csv", index=False)
        arguments = tmp_path / "visits.csv", "cost"
    elif source == "dask":
        # The rows of each patient are in several partitions.
        arguments = (
            dd.from_pandas(X.assign(cost=y).sample(frac=1, random_state=0), 3, False),
            "cost",
        )
    estimator = learner.fit(*arguments, groups=groups)
    estimator.validate(*arguments, groups=groups)
    assert len(estimator.rules_.used_indices) == 3
    artefacts = collect_artefacts(estimator, X, y, tmp_path / "model.json")
    leaks = {name: find_planted_values(content) for name, content in artefacts.items()}
    assert {name: values for name, values in leaks.items() if values} == {}


@pytest.mark.parametrize("patient_count", [1, 8])
def test_code_like_value_is_a_special_code_only_if_patients_share_it(patient_count):
    X = make_visit_table(0)
    y, is_coded = X.pop("cost"), X.patient_id > X.patient_id.max() - patient_count
    X.loc[is_coded, "salary"] = 912_345
    estimator = FuzzyRuleRegressor().fit(X, y - 60 * is_coded)
    assert ("912345" in estimator.export("sql")) == (patient_count > 1)


def test_edit_of_loaded_model_restores_no_planted_value(tmp_path):
    X = make_visit_table(0).drop(columns="patient_id")
    y = X.pop("cost")
    FuzzyRuleRegressor(max_rules=1).fit(X.assign(leak=y), y).save(tmp_path / "model.json")
    X, rule = X.assign(leak=y), "salary is high AND born is late AND diagnosis is flu"
    edited = load(tmp_path / "model.json").add_rule(rule, X, y)
    assert len(edited.rules_.used_indices) == 4
    edited.save(tmp_path / "model.json")
    assert not find_planted_values((tmp_path / "model.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("levels", [[0.0], [20_000.0, 40_000.0, 60_000.0]])
@pytest.mark.parametrize("visit_count", [1, 40])
def test_value_of_one_patient_is_no_level_or_special_code(levels, visit_count, tmp_path):
    rng, patients = np.random.default_rng(0), np.arange(1200) // visit_count
    salary = np.where(patients, rng.choice(levels, 1200), SALARIES[0])
    X = pd.DataFrame({"salary": salary, "age": rng.normal(50, 10, 1200)})
    y = salary / 10_000 + X.age / 10 + rng.normal(size=1200)
    estimator = FuzzyRuleRegressor().fit(X, y, groups=patients)
    artefacts = collect_artefacts(estimator, X, y, tmp_path / "model.json")
    assert [name for name, content in artefacts.items() if find_planted_values(content)] == []
