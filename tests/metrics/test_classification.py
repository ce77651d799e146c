import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest, ks_2samp
from sklearn import metrics

from softrules import InputError
from softrules.metrics.estimates import ScoreScale
from tests.evaluation.tables import simulate_loans
from tests.models import (
    build_estimator,
    make_credit_model,
    make_grade_model,
)

CREDIT_MODEL = build_estimator(make_credit_model())
X, y = simulate_loans(make_credit_model(), 600)
IS_BAD = y == "bad"
parametrize_weights = pytest.mark.parametrize(
    "weights", [None, np.random.default_rng(0).uniform(0.1, 3, 600)], ids=["plain", "weighted"]
)


@parametrize_weights
def test_binary_metrics_match_scikit_learn(weights):
    result, risk = CREDIT_MODEL.evaluate(X, y, weights), CREDIT_MODEL.predict_proba(X)[:, 0]
    flagged = CREDIT_MODEL.predict(X) == "bad"
    for estimate, score, prediction in [
        (result.accuracy, metrics.accuracy_score, flagged),
        (result.balanced_accuracy, metrics.balanced_accuracy_score, flagged),
        (result.recalls[0], metrics.recall_score, flagged),
        (result.precision, metrics.precision_score, flagged),
        (result.roc_auc, metrics.roc_auc_score, risk),
        (result.pr_auc, metrics.average_precision_score, risk),
        (result.brier, metrics.brier_score_loss, risk),
    ]:
        assert estimate.value == pytest.approx(score(IS_BAD, prediction, sample_weight=weights))
        assert estimate.low < estimate.value < estimate.high
    assert result.gini.value == pytest.approx(2 * result.roc_auc.value - 1)
    false_positive_rates, recalls, _ = metrics.roc_curve(IS_BAD, risk, sample_weight=weights)
    assert result.ks.value == pytest.approx((recalls - false_positive_rates).max())
    assert metrics.auc(*zip(*result.roc, strict=True)) == pytest.approx(
        result.roc_auc.value, abs=0.01
    )
    assert np.array_equal(result.confusion, metrics.confusion_matrix(y, CREDIT_MODEL.predict(X)))
    assert result.weighted == (weights is not None)


def test_ks_matches_scipy_with_ties():
    X_tied = X.assign(Income=100, Seniority=3, Amount=500, Opened=pd.Timestamp("2021-01-01"))
    risk = CREDIT_MODEL.predict_proba(X_tied)[:, 0]
    expected = ks_2samp(risk[IS_BAD], risk[~IS_BAD]).statistic
    assert CREDIT_MODEL.evaluate(X_tied, y).ks.value == pytest.approx(expected)


def test_auc_interval_is_close_to_delong():
    risk, estimate = CREDIT_MODEL.predict_proba(X)[:, 0], CREDIT_MODEL.evaluate(X, y).roc_auc
    concordance = np.sign(risk[IS_BAD, None] - risk[~IS_BAD]) / 2 + 0.5
    standard_error = np.sqrt(
        concordance.mean(1).var(ddof=1) / IS_BAD.sum()
        + concordance.mean(0).var(ddof=1) / (~IS_BAD).sum()
    )
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * standard_error, rel=0.05)


def test_recall_interval_matches_wilson():
    result = CREDIT_MODEL.evaluate(X, y)
    expected = binomtest(result.confusion[0][0], IS_BAD.sum()).proportion_ci(0.95, "wilson")
    assert (result.recalls[0].low, result.recalls[0].high) == pytest.approx(expected)


def test_decision_curve_matches_net_benefit_formula():
    curve, risk = (
        CREDIT_MODEL.evaluate(X, y).decision_curve().to_frame(),
        CREDIT_MODEL.predict_proba(X)[:, 0],
    )
    for row in curve.itertuples():
        flagged, odds = risk >= row.threshold, row.threshold / (1 - row.threshold)
        benefit = (flagged & IS_BAD).mean() - (flagged & ~IS_BAD).mean() * odds
        assert (row.net_benefit, row.flagged) == pytest.approx((benefit, flagged.mean()))
        assert row.net_benefit_of_all == pytest.approx(IS_BAD.mean() - (~IS_BAD).mean() * odds)


def test_score_bands_are_deciles_in_credit_points():
    model = make_credit_model()
    model = replace(model, rules=replace(model.rules, scale=ScoreScale(600, 50, 20)))
    bands = build_estimator(model).evaluate(X, y).score_bands().to_frame()
    risk = CREDIT_MODEL.predict_proba(X)[:, 0]
    scores = 600 + 20 * np.log2((1 - risk) / risk / 50)
    deciles = pd.DataFrame({"bad": IS_BAD, "score": scores}).groupby(
        pd.qcut(scores, 10), observed=True
    )
    assert bands.rows.tolist() == [60] * 10
    np.testing.assert_allclose(bands.observed, deciles.bad.mean())
    bounds = bands[["low", "high"]].to_numpy().ravel()
    expected = deciles.score.agg(["min", "max"]).to_numpy().ravel()
    np.testing.assert_allclose(bounds[1:-1], expected[1:-1])
    assert 0 < expected[0] - bounds[0] < 3 and 0 < bounds[-1] - expected[-1] < 3


def test_multiclass_metrics_are_one_versus_rest():
    model = build_estimator(make_grade_model())
    rows, grades = simulate_loans(make_grade_model(), 300)
    result, probabilities = model.evaluate(rows, grades), model.predict_proba(rows)
    area = metrics.roc_auc_score(grades, probabilities, multi_class="ovr")
    assert result.roc_auc.value == pytest.approx(area)
    briers = [
        metrics.brier_score_loss(grades == c, probabilities[:, k]) for k, c in enumerate("ABC")
    ]
    assert result.brier.value == pytest.approx(sum(briers))
    with pytest.raises(InputError, match="two classes"):
        result.decision_curve()
