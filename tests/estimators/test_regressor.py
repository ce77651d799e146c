"""The regressor: targets, intervals, edits and large inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from softrules import FuzzyRuleRegressor, InputError, load


def make_rent_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"area": rng.uniform(30, 200, n_rows).round(), "town": rng.choice([*"ABC"], n_rows)}
    )
    mean = 400 + 9 * X.area + 500 * (X.town == "B")
    return X, (mean + rng.normal(0, 100, n_rows)).round().rename("rent")


X, Y = make_rent_table(600)
NEW, NEW_Y = make_rent_table(2000, 1)


@pytest.fixture(scope="module", params=["squared_error", "poisson"])
def model(request):
    return FuzzyRuleRegressor(loss=request.param).fit(X, Y)


def test_predictions_are_accurate_and_equal_after_reload(model, tmp_path):
    predicted = model.predict(NEW)
    assert model.score(NEW, NEW_Y) == pytest.approx(r2_score(NEW_Y, predicted))
    assert r2_score(NEW_Y, predicted) > 0.92
    model.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.get_params() == model.get_params() and not hasattr(loaded, "classes_")
    assert_array_equal(loaded.predict(NEW), predicted)


def test_formatted_targets_are_parsed_and_missing_targets_counted(model):
    y = Y.map("${:,.0f}".format)
    with pytest.warns(match="no target were left out: 3"):
        other = FuzzyRuleRegressor(loss=model.loss).fit(pd.concat([X, X[:3]]), [*y, None, "", "NA"])
    assert_array_equal(other.predict(NEW), model.predict(NEW))
    assert other.score(X, y.where(X.index > 0)) == model.score(X[1:], Y[1:])


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1000, 0), (1, 1e6)])
def test_predictions_are_invariant_to_target_unit_and_offset(unit, offset):
    expected = FuzzyRuleRegressor().fit(X, Y).predict(NEW)
    predicted = FuzzyRuleRegressor().fit(X, Y * unit + offset).predict(NEW)
    assert_allclose((predicted - offset) / unit, expected, atol=0.01 * Y.std())


def test_intervals_require_validation_and_reach_coverage(model):
    model = model.with_model(model.model_)
    with pytest.raises(InputError, match="validate"):
        model.predict_interval(NEW)
    model.validate(X, Y)
    low, high = model.predict_interval(NEW, 0.8).T
    assert NEW_Y.between(low, high).mean() == pytest.approx(0.8, abs=0.05)


def test_shrink_matches_size_curve_and_refit_follows_targets(model):
    curve = model.size_curve(X, Y, validation=(NEW, NEW_Y))
    assert list(curve) == ["n_rules", "r2", "rmse", "mae"]
    assert curve.r2.iloc[0] < 0.01 and curve.r2.iloc[-1] > 0.92
    assert model.shrink(1, X, Y).score(NEW, NEW_Y) == pytest.approx(curve.r2[1])
    assert model.refit(NEW, 2 * NEW_Y).score(X, 2 * Y) > 0.92


def test_monotone_constraint_needs_no_positive_class():
    model = FuzzyRuleRegressor(monotone={"area": -1}).fit(X, Y)
    rents = model.predict(pd.DataFrame({"area": np.arange(30, 200), "town": "A"}))
    assert (np.diff(rents) <= 0).all()


def test_file_and_dask_frame_give_same_model(model, tmp_path):
    import dask.dataframe as dd

    table = X.assign(rent=Y)
    table.to_csv(tmp_path / "part.csv", index=False)
    frame = dd.from_pandas(table, npartitions=3)
    for source in (tmp_path, frame):
        other = FuzzyRuleRegressor(loss=model.loss).fit(source, "rent")
        assert_allclose(other.predict(X), model.predict(X))
    assert_allclose(model.predict(frame).compute(), model.predict(tmp_path))


def test_target_unit_is_saved_and_checked():
    model = FuzzyRuleRegressor().fit(X, Y.map("${:,.0f}".format))
    assert "rent in $" in str(model.rules_)
    assert model.evaluate(NEW, NEW_Y).r2.value > 0.92
    with pytest.raises(InputError, match=r"is in €, but the training table was in \$"):
        model.evaluate(NEW, NEW_Y.map("€{:,.0f}".format))


def test_edited_model_needs_new_rows_for_intervals():
    shrunk = FuzzyRuleRegressor().fit(X, Y).shrink(1, X, Y)
    with pytest.raises(InputError, match="new rows"):
        shrunk.validate(X, Y)
    shrunk.validate(NEW, NEW_Y)
    later_X, later_y = make_rent_table(5000, 2)
    assert later_y.between(*shrunk.predict_interval(later_X).T).mean() == pytest.approx(
        0.9, abs=0.02
    )
