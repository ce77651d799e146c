import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier, InputError, load
from tests.learners.deep_tsk.tables import make_mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_rules_are_short_distinct_and_specific():
    rules = DeepTSKClassifier((30, 10)).fit(*make_mixed_table(600, 3)).rules_
    assert len({rule.conditions for rule in rules}) == len(rules) == 40
    assert max(rule.coverage for rule in rules) < 0.91
    assert max(len(rule.conditions) for rule in rules) <= 3
    for condition in (c for rule in rules for c in rule.conditions):
        if (variable := rules.variables[condition.variable]).widths:
            assert set(np.diff(condition.terms)) <= {1} and len(condition.terms) <= 3
            assert max(variable.widths) <= np.diff(variable.peaks).max()


def test_number_has_no_more_terms_than_values_and_ignores_long_tail():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.integers(2, size=900), "income": rng.lognormal(0, 1.5, 900)})
    X["months"] = rng.choice([12, 24, 60], 900)
    flag, income, months = DeepTSKClassifier().fit(X, X["income"] > 1 + X["flag"]).rules_.variables
    assert months.peaks == (12, 36, 60)
    assert flag.terms == ("low", "high")
    assert X["income"].quantile(0.85) < income.peaks[-1] < X["income"].max() / 4
    assert income.peaks[-1] not in set(X["income"])


@pytest.mark.parametrize("readout", ["all", "last"])
def test_screened_rules_beat_unscreened_ones(readout):
    (X, y), test = make_mixed_table(600), make_mixed_table(2000, seed=1)
    screened, unscreened = (
        DeepTSKClassifier((4, 3), n_candidates=n, readout=readout).fit(X, y) for n in (40, 1)
    )
    assert screened.score(*test) > unscreened.score(*test) + 0.02


@pytest.mark.parametrize("repetition", ["none", "weights", "groups"])
def test_noise_gets_few_rules_and_no_confidence(repetition):
    rng = np.random.default_rng(0)
    X, y, options = rng.random((150, 20)), rng.integers(2, size=150), {}
    if repetition == "weights":
        options["sample_weight"] = np.full(150, 8)
    elif repetition == "groups":
        options["groups"] = groups = rng.integers(150, size=900)
        X, y = X[groups] + rng.normal(0, 0.01, (900, 20)), y[groups]
    model = DeepTSKClassifier().fit(X, y, **options)
    assert len(model.rules_) <= 4
    assert model.predict_proba(rng.random((500, 20))).max(axis=1).mean() < 0.62


@pytest.mark.parametrize("group_count", [1, 3, 5])
def test_few_groups_do_not_prevent_learning(group_count):
    X, y = make_mixed_table(400)
    assert DeepTSKClassifier().fit(X, y, groups=np.arange(400) % group_count).score(X, y) > 0.75


@pytest.mark.parametrize("level_count", [2, 7])
def test_table_of_counts_is_learned(level_count):
    X = pd.DataFrame(np.ndindex(level_count, level_count)).map("level {}".format)
    y = X[0] == X[1]
    assert DeepTSKClassifier().fit(X, y, np.full(len(y), 100)).score(X, y) == 1


def test_weights_that_sum_to_one_give_unweighted_model():
    X, y = make_mixed_table(300)
    models = (DeepTSKClassifier().fit(X, y, w) for w in (None, np.full(300, 1 / 300)))
    assert_allclose(*(model.predict_proba(X) for model in models), atol=1e-5)


@pytest.mark.parametrize("n_candidates", [1, 40])
def test_user_terms_are_named_unshifted_and_saved(tmp_path, n_candidates):
    X, y = make_mixed_table(400)
    terms = {"age": {"young": (None, 30), "adult": (40, 60), "senior": 75}}
    model = DeepTSKClassifier((12, 4), n_candidates=n_candidates, terms=terms).fit(X, y)
    assert list(model.layers_[0].rrc.loc["age"].index) == list(terms["age"])
    assert any(name in str(model.rules_) for name in terms["age"])
    first, second = model.layer_outputs(X)
    assert_allclose(second.inputs[:, 0], X["age"])
    assert not np.allclose(second.inputs[:, 1:4], first.inputs[:, 1:4], equal_nan=True)
    model.save(tmp_path / "model.json")
    assert_allclose(load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X))


def test_terms_of_unknown_column_are_rejected():
    with pytest.raises(InputError, match="`terms` names 'height'"):
        DeepTSKClassifier(terms={"height": [1, 2]}).fit(*make_mixed_table(50))
