import numpy as np
import pytest
from scipy.special import logit

from softrules import InputError
from softrules.evaluation.scoring import score_batch
from softrules.model.labels import get_target
from softrules.tasks.recalibration import fit_recalibration
from tests.evaluation.tables import simulate_loans
from tests.models import (
    build_estimator,
    make_claims_model,
    make_credit_model,
    make_grade_model,
    make_price_model,
)

sm = pytest.importorskip("statsmodels.api")


def test_slope_and_intercept_match_statsmodels():
    model = build_estimator(make_credit_model())
    X, y = simulate_loans(make_credit_model(), 2000, shift=0.5, stretch=0.8)
    result, risk, is_bad = model.evaluate(X, y), model.predict_proba(X)[:, 0], (y == "bad") * 1.0
    family = sm.families.Binomial()
    slope_fit = sm.GLM(is_bad, sm.add_constant(logit(risk)), family).fit()
    intercept_fit = sm.GLM(is_bad, np.ones(2000), family, offset=logit(risk)).fit(cov_type="HC0")
    for estimate, fit in [
        (result.calibration_slope, slope_fit),
        (result.calibration_intercept, intercept_fit),
    ]:
        assert estimate.value == pytest.approx(fit.params[-1], abs=1e-6)
        assert (estimate.low, estimate.high) == pytest.approx(fit.conf_int()[-1], abs=0.005)
    assert result.observed_over_expected.value == pytest.approx(is_bad.sum() / risk.sum())
    assert f"{is_bad.mean():.1%} were bad, against {risk.mean():.1%} predicted" in str(result)


@pytest.mark.parametrize("make_model", [make_price_model, make_claims_model])
def test_regression_slope_matches_statsmodels(make_model):
    model, (X, y) = build_estimator(make_model()), simulate_loans(make_model(), 500, stretch=0.8)
    predicted, is_log = model.predict(X), make_model is make_claims_model
    family = sm.families.Poisson() if is_log else sm.families.Gaussian()
    fit = sm.GLM(y, sm.add_constant(np.log(predicted) if is_log else predicted), family).fit()
    assert model.evaluate(X, y).calibration_slope.value == pytest.approx(fit.params[1], abs=1e-6)
    [intercept], slope = fit_recalibration(
        get_target(make_model()), score_batch(make_model(), get_target(make_model()), X, y)
    )
    assert (intercept, slope) == pytest.approx(fit.params, rel=1e-5)


def test_multiclass_recalibration_recovers_true_parameters():
    X, y = simulate_loans(make_grade_model(), 20_000, shift=np.array([0.4, 0.0, -0.4]), stretch=0.7)
    intercepts, slope = fit_recalibration(
        get_target(make_grade_model()),
        score_batch(make_grade_model(), get_target(make_grade_model()), X, y),
    )
    assert slope == pytest.approx(0.7, abs=0.05)
    assert np.diff(intercepts) == pytest.approx([-0.4, -0.4], abs=0.07)


@pytest.mark.parametrize("slope", [True, False])
def test_recalibrated_model_is_calibrated_and_records_its_rows(slope):
    X, y = simulate_loans(make_credit_model(), 3000, shift=0.8, stretch=0.6)
    result = build_estimator(make_credit_model()).recalibrate(X, y, slope=slope).evaluate(X, y)
    assert result.observed_over_expected.value == pytest.approx(1, abs=0.01)
    assert result.calibration_slope.value == pytest.approx(1 if slope else 0.6, abs=0.12)
    assert result.seen == "all"


def test_recalibration_rejects_degenerate_targets():
    model, (X, y) = build_estimator(make_credit_model()), simulate_loans(make_credit_model(), 300)
    for labels, message in [
        (model.predict(X), "cleanly separated"),
        (np.where(y == "bad", "good", "bad"), "wrong way"),
        (["good"] * 300, "every class"),
    ]:
        with pytest.raises(InputError, match=message):
            model.recalibrate(X, labels)
    assert model.evaluate(X, model.predict(X)).calibration_slope is None
