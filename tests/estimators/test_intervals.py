"""Prediction intervals with a fitted spread, and the floor at zero, in the library."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal

from softrules import FuzzyRuleRegressor, InputError, load

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def make_heteroscedastic_table(row_count, seed=0):
    """The mean depends on x and z. The noise depends on x, and on `segment` and `depth` alone."""
    rng = np.random.default_rng(seed)
    x, z, depth = rng.uniform(0, 10, row_count), *rng.normal(size=(2, row_count))
    segment = rng.choice(["home", "shop", "fleet"], row_count, p=[0.6, 0.25, 0.15])
    scale = (1 + x / 3) * np.where(segment == "fleet", 4, 1) * np.exp(depth / 2)
    y = 300 + 20 * x + 8 * z + scale * rng.normal(size=row_count)
    X = pd.DataFrame({"x": x, "z": z, "segment": segment, "depth": depth})
    return X.assign(depth=X["depth"].mask(rng.random(row_count) < 0.05)), pd.Series(y, name="y")


def make_spend_table(row_count, seed=0):
    """An amount that is 0 in over a third of the rows, whose additive fit goes below 0."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)).round(2), columns=["a", "b", "c"])
    y = 20 + 40 * X.sum(axis=1) + 15 * rng.normal(size=row_count)
    return X, y.clip(0).rename("spend")


@cache
def fit_validated_model(make_table, loss="squared_error"):
    X, y = make_table(3000)
    model = FuzzyRuleRegressor(max_conditions=1, loss=loss).fit(X, y)
    model.validate(X, y)
    return model


def fit_spread_model():
    """Return a model whose intervals read two columns that its lines do not."""
    model = fit_validated_model(make_heteroscedastic_table)
    names = {model.rules_.variables[line.variable].name for line in model.rules_.lines}
    assert names == {"x", "z"}
    return model


NEW_X, NEW_Y = make_heteroscedastic_table(20_000, seed=1)


def compute_coverage(model, by, y=NEW_Y):
    return y.between(*model.predict_interval(NEW_X).T).groupby(by).mean()


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_coverage_is_nominal_in_each_segment_and_fifth(loss):
    model = fit_validated_model(make_heteroscedastic_table, loss)
    fifths = [pd.qcut(x, 5, labels=False) for x in (model.predict(NEW_X), NEW_X["depth"])]
    for by in (NEW_X["segment"], *fifths):
        assert compute_coverage(model, by).between(0.85, 0.95).all()


def test_mostly_zero_segment_is_covered_by_narrow_intervals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"segment": rng.choice(["private", "fleet"], 9000, p=[0.8, 0.2])})
    is_fleet = (X["segment"] == "fleet").to_numpy()
    y = (rng.random(9000) < np.where(is_fleet, 0.4, 0.02)) * rng.lognormal(7, 1, 9000)
    model = FuzzyRuleRegressor().fit(X[:3000], y[:3000])
    model.validate(X[:3000], y[:3000])
    low, high = model.predict_interval(X).T
    is_covered = (low <= y) & (y <= high)
    assert is_covered[is_fleet].mean() == pytest.approx(0.9, abs=0.04)
    assert is_covered[~is_fleet].mean() > 0.97
    assert high[~is_fleet].max() < high[is_fleet].min() / 10


def test_intervals_follow_errors_of_final_model_that_the_folds_lack():
    model = fit_spread_model()
    rules = replace(model.rules_, base=(model.rules_.base[0] + 6,))
    biased = model.with_model(replace(model.model_, rules=rules))
    biased.validate(*make_heteroscedastic_table(3000))
    assert compute_coverage(biased, NEW_X["segment"]).between(0.85, 0.95).all()


def test_table_of_counts_has_intervals_of_its_written_out_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"ward": rng.choice(list("abc"), 4000)})
    rows["days"] = rng.binomial(8, 0.5, 4000) * rows["ward"].map({"a": 1, "b": 3, "c": 10})
    counts = rows.value_counts().reset_index()
    data = counts[["ward"]], counts["days"], counts["count"]
    (model := FuzzyRuleRegressor().fit(*data)).validate(*data)
    is_covered = rows["days"].between(*model.predict_interval(rows).T)
    assert is_covered.groupby(rows["ward"]).mean().between(0.85, 0.97).all()


def test_constant_noise_selects_no_column():
    X, _ = make_heteroscedastic_table(2000)
    y = X["x"] + np.random.default_rng(5).normal(size=2000)
    margins = FuzzyRuleRegressor().fit(X, y).validate(X, y).margins
    assert [term.column for term in margins.spread] == [None]
    assert np.ptp(margins.spread[0].values) < 0.3


def test_only_intervals_require_the_spread_columns():
    model, rows = fit_spread_model(), NEW_X[:2]
    assert_array_equal(model.predict(rows[["x", "z"]]), model.predict(rows))
    with pytest.raises(InputError, match="lacks the model's column 'segment', 'depth'"):
        model.predict_interval(rows[["x", "z"]])
    assert "interval" not in str(model.explain(rows[["x", "z"]])[0])
    text = str(model.explain(rows)[0]).split("90% interval: ")[1].splitlines()[0]
    bounds = map(float, text.removesuffix(".").split(" to "))
    assert list(bounds) == pytest.approx(model.predict_interval(rows)[0], abs=0.5)


def test_loaded_model_has_the_same_intervals_however_it_was_validated(tmp_path):
    model, path = fit_spread_model(), tmp_path / "model.json"
    model.save(path)
    NEW_X.to_csv(tmp_path / "new.csv", index=False)
    expected = model.predict_interval(NEW_X)
    assert_allclose(load(path).predict_interval(tmp_path / "new.csv"), expected, rtol=1e-12)
    training = make_heteroscedastic_table(3000)
    FuzzyRuleRegressor(max_conditions=1).fit(*training).save(path)
    (loaded := load(path)).validate(*training)
    loaded.save(path)
    assert_array_equal(load(path).predict_interval(NEW_X), expected)


@pytest.mark.parametrize(
    "damage",
    [{"column": "absent"}, {"column": "x"}, {"values": [1.0]}, {"categories": ["a", "b", "c"]}],
)
def test_damaged_spread_is_rejected(tmp_path, damage):
    fit_spread_model().save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    terms = content["model"]["audit"]["held_out"]["margins"]["spread"]
    next(term for term in terms if term.get("column") == "segment").update(damage)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"damaged.*spread"):
        load(path)


@pytest.mark.parametrize("method", ["recalibrate", "refit"])
def test_spread_survives_a_fit_to_targets_of_another_scale(tmp_path, method):
    X, y = make_heteroscedastic_table(400, seed=2)
    getattr(fit_spread_model(), method)(X, 3 * y + 500).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    for by in (NEW_X["segment"], NEW_X["x"] > 5):
        assert compute_coverage(model, by, 3 * NEW_Y + 500).between(0.84, 0.97).all()


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.drop_rule("z"),
        lambda model: model.drop_rule("x"),
        lambda model: model.add_rule("segment is shop", NEW_X, points=15),
        lambda model: model.set_points("z", 0, 12, NEW_X),
    ],
)
def test_edit_without_targets_widens_intervals_to_keep_coverage(edit):
    model = edit(fit_spread_model())
    low, high = model.predict_interval(NEW_X).T
    assert NEW_Y.between(low, high).mean() > 0.87
    assert np.mean(high - low) / 2 < 1.7 * np.quantile(abs(NEW_Y - model.predict(NEW_X)), 0.9)


def test_nonnegative_target_has_no_negative_output_and_keeps_its_mean():
    model, (X, y) = fit_validated_model(make_spend_table), make_spend_table(3000)
    assert model.predict(X).min() == model.predict_interval(X).min() == 0
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)
    assert "or 0 if that is negative" in str(model.rules_)
    lowest = X.min().to_frame().T
    explanation = model.explain(lowest)
    assert explanation.total[0] < 0
    assert "or 0 if that is negative" in str(explanation[0])
    assert model.predict(model.counterfactuals(lowest, to=30))[0] >= 30
    with pytest.raises(InputError, match="no 'spend' below 0"):
        model.counterfactuals(lowest, to=-1)


def test_floor_lasts_through_edits_until_a_target_is_negative():
    model, (X, y) = fit_validated_model(make_spend_table), make_spend_table(500, seed=1)
    for edited in (model.recalibrate(X, 2 * y), model.refit(X, 2 * y), model.shrink(2, X, 2 * y)):
        assert edited.predict(X).min() == 0
        assert edited.predict(X).mean() == pytest.approx(2 * y.mean(), rel=0.01)
    for edited in (model.recalibrate(X, y - 30), model.refit(X, y - 30)):
        assert edited.predict(X).min() < 0
    assert not FuzzyRuleRegressor().fit(X, y - 1e-3).refit(X, y).rules_.nonnegative
