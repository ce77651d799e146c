import numpy as np
import pytest

from softrules import DeepTSKClassifier
from tests.learners.deep_tsk.tables import make_mixed_table


@pytest.mark.parametrize(("mean_conditions", "expected_length"), [(3, 3), (5, 5), (None, 20)])
def test_rules_have_expected_length_and_proper_term_subsets(mean_conditions, expected_length):
    X = np.random.default_rng(0).random((50, 40))
    model = DeepTSKClassifier(300, n_candidates=1, n_terms=3, mean_conditions=mean_conditions)
    model.fit(X, X[:, 0] > X[:, 1])
    lengths = [len(rule.conditions) for rule in model.rules_]
    assert min(lengths) >= 1
    assert np.mean(lengths) == pytest.approx(expected_length, rel=0.15)
    assert {len(c.terms) for rule in model.rules_ for c in rule.conditions} == {1, 2}


def test_random_n_terms_varies_with_seed():
    X, y = make_mixed_table(50)
    models = [
        DeepTSKClassifier(2, n_terms="random", random_state=seed).fit(X, y) for seed in range(30)
    ]
    assert {len(model.rules_.variables[0].terms) for model in models} == {3, 4, 5, 6, 7}
