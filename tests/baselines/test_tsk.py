import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, make_classification

from softrules import TSKClassifier
from softrules.baselines.tsk.antecedents import run_fuzzy_c_means


def run_reference_c_means(points, centres, m=2):
    """Return the memberships from Bezdek's textbook formulas for fuzzy c-means."""
    for _ in range(200):
        distances = np.array([np.linalg.norm(points - centre, axis=1) for centre in centres])
        u = np.array(
            [
                1 / sum((distance / other) ** (2 / (m - 1)) for other in distances)
                for distance in distances
            ]
        )
        centres = [np.average(points, axis=0, weights=row**m) for row in u]
    return u


@pytest.mark.parametrize("fuzzifier", [2, 1.3])
def test_fuzzy_c_means_matches_reference(fuzzifier):
    points = load_iris().data
    seeds = points[[0, 60, 120]] + 0.01
    memberships = run_fuzzy_c_means(points, np.ones(150), seeds, fuzzifier, tol=1e-12)
    assert memberships == pytest.approx(run_reference_c_means(points, seeds, fuzzifier), abs=1e-8)


def test_fuzzy_c_means_centres_match_scikit_fuzzy():
    points = load_iris().data
    masses = run_fuzzy_c_means(points, np.ones(150), points[[0, 60, 120]], 2, tol=1e-12) ** 2
    expected = [
        [5.003966, 3.414089, 1.482816, 0.253546],
        [5.888932, 2.761069, 4.363952, 1.397315],
        [6.775011, 3.052382, 5.646782, 2.053547],
    ]
    assert masses @ points / masses.sum(axis=1)[:, None] == pytest.approx(
        np.array(expected), abs=1e-6
    )


@pytest.mark.parametrize("order", [0, 1])
def test_ridge_consequents_match_formulas(order):
    X, y = load_iris(return_X_y=True)
    model = TSKClassifier(3, order=order, width=2, consequents="ridge", C=5).fit(X, y)
    x = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    firings = []
    for u in run_reference_c_means(x, model.antecedents_.centres):
        centre = u @ x / u.sum()
        variance = 2 * u @ (x - centre) ** 2 / u.sum()
        firings.append(np.exp(-((x - centre) ** 2) / (2 * variance)).prod(axis=1))
    regressors = np.c_[np.ones(150), x][:, : 1 + 4 * order]
    design = np.hstack([(firing / sum(firings))[:, None] * regressors for firing in firings])
    gram = design.T @ design + np.eye(design.shape[1]) / 10
    expected = design @ np.linalg.solve(gram, design.T @ (2 * np.eye(3)[y] - 1))
    assert model.decision_function(X) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("consequents", ["svm", "ridge"])
def test_volumes_lower_training_loss(order, consequents):
    X, y = make_classification(300, 4, weights=[0.8], random_state=0)

    def compute_loss(volumes):
        model = TSKClassifier(4, order=order, consequents=consequents, C=100, volumes=volumes)
        slack = 1 - model.fit(X, y).decision_function(X) * (2 * y - 1)
        return np.mean((slack.clip(0) if consequents == "svm" else slack) ** 2)

    assert compute_loss(True) < 0.99 * compute_loss(False)


@pytest.mark.filterwarnings("error")
def test_wide_table_does_not_underflow():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 3000)) + 2 * y[:, None]
    model = TSKClassifier(4, width=0.01).fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) == 1


def test_default_fuzzifier_decreases_until_clusters_separate():
    X, y = load_digits(return_X_y=True)
    merged, separated = (TSKClassifier(fuzzifier=m).fit(X[:500], y[:500]) for m in (2, None))
    assert np.ptp(merged.antecedents_.centres, axis=0).max() < 0.05
    assert separated.score(X[500:], y[500:]) > 0.65


def test_printed_rules_reproduce_scores():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(20, 80, 200), "pay": rng.normal(5e4, 9e3, 200)})
    model = TSKClassifier(3, order=1, volumes=True).fit(X, X.age * X.pay > 2.5e6)
    firings, outputs = [], []
    for rule in model.rules_:
        firing = float(re.search(r"volume (.*)\)", rule)[1])
        for name, centre, width in re.findall(r"(\w+) is about (\S+) ± (\S+)", rule):
            firing *= np.exp(
                -0.5 * ((X[name] - float(centre.replace(",", ""))) / float(width)) ** 2
            )
        firings.append(firing)
        outputs.append(X.eval(re.search(r"= (.*) \(", rule)[1].replace("×", "*")))
    scores = np.average(outputs, axis=0, weights=firings)
    assert scores == pytest.approx(model.decision_function(X), abs=0.01)
