import io
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from softrules import FuzzyRuleClassifier, InputError
from softrules._utils.text import quote_text
from softrules.explain import plots
from softrules.model.structure import Variable
from softrules.reporting.charts.matplotlib_backend import find_chinese_fonts
from tests.explain.cases import get_case
from tests.export.cases import build_test_estimator, make_numeric_variable
from tests.models import (
    LINE_MODELS,
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_credit_model,
    make_loan_rows,
    make_price_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def render_plot(plot, *arguments):
    """Call `plot` on new axes and render them, failing on a missing glyph."""
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax) is ax
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def test_plots_show_model_values():
    model, rows = make_churn_estimator(), make_churn_rows()
    terms = render_plot(plots.plot_terms, model, "tenure", rows)
    assert np.interp(6.5, *terms.lines[0].get_data()) == pytest.approx(0.5)
    assert [bar.get_width() for bar in render_plot(plots.plot_rules, model).patches] == [
        1.5,
        -0.8,
        -0.25,
    ]
    bars = render_plot(plots.plot_waterfall, model.explain(rows), 1).patches
    assert [bar.get_width() for bar in bars] == pytest.approx([-1.1, 0.75, -0.4, -0.25, -1])
    means = [model.predict_proba(rows.assign(plan=p))[:, 1].mean() for p in ("annual", "monthly")]
    effect = render_plot(plots.plot_effect, model, "plan", rows)
    assert effect.lines[0].get_xdata()[:2] == pytest.approx(means)
    curve = pd.DataFrame({"n_rules": [1, 2], "accuracy": [0.6, 0.8]})
    assert list(render_plot(plots.plot_size_curve, curve).lines[0].get_ydata()) == [0.6, 0.8]
    with pytest.raises(InputError, match="no fuzzy terms"):
        plots.plot_terms(model, "plan")


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_line_and_band_are_drawn_within_training_range():
    ax = render_plot(
        plots.plot_line, build_estimator(make_credit_model()), "Income", make_loan_rows()
    )
    x_values, points = ax.lines[0].get_data()
    assert (x_values[0], x_values[-1]) == pytest.approx((10, 900))
    assert np.interp([10, 170, 900], x_values, points) == pytest.approx([0.9, 0.15, -0.6])
    band = ax.collections[0].get_paths()[0].vertices
    assert sorted(band[band[:, 0] == 40, 1]) == pytest.approx(
        [0.9 - 1.96 * 0.225, 0.9 + 1.96 * 0.225]
    )
    assert get_tick_labels(ax.xaxis)[-1] == "missing" and ax.patches
    with pytest.raises(InputError, match="no line for 'Amount'"):
        plots.plot_line(build_estimator(make_credit_model()), "Amount")


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_plots_support_every_link(make_model):
    model, rows = build_estimator(make_model()), make_loan_rows()
    figure = plots.plot_lines(model, rows, max_lines=4)
    assert [ax.get_xlabel() or ax.get_ylabel() for ax in figure.axes][1] == "Income"
    pyplot.close(figure)
    assert len(get_tick_labels(render_plot(plots.plot_rules, model).yaxis)) == 9
    explanation = model.explain(rows)
    total = render_plot(plots.plot_waterfall, explanation, 3).patches[-1].get_width()
    assert total == pytest.approx(
        explanation.rank_contributions(3)[0] + explanation.points[3].sum()
    )
    ramp = render_plot(plots.plot_terms, model, "Amount").lines[0]
    assert np.interp(1400, *ramp.get_data()) == pytest.approx(0.25)


@pytest.mark.parametrize("has_rows", [True, False])
def test_skewed_features_special_codes_and_many_categories_stay_legible(has_rows):
    rng, row_count = np.random.default_rng(0), 6000
    X = pd.DataFrame({"income": np.exp(rng.normal(10, 1.5, row_count)).round()})
    X["age"] = np.where(rng.random(row_count) < 0.08, 999, rng.integers(18, 90, row_count))
    X["shop"] = [f"shop {k}" for k in rng.integers(0, 200, row_count)]
    risk = np.log(X["income"]) - 10 + np.where(X["age"] == 999, 3, (50 - X["age"]) / 20)
    risk += X["shop"].str[5:].astype(int) % 5 - 2 + rng.logistic(size=row_count)
    model, rows = FuzzyRuleClassifier(max_conditions=1).fit(X, risk > 0), X if has_rows else None

    def measure_span(name, values):
        ax = render_plot(plots.plot_line, model, name, rows)
        positions = (ax.transData + ax.transAxes.inverted()).transform([(x, 0) for x in values])
        return np.ptp(positions[:, 0]), get_tick_labels(ax.xaxis)

    assert measure_span("income", X["income"].quantile([0.1, 0.9]))[0] > 0.3
    span, labels = measure_span("age", [18, 89])
    assert span > 0.5 and labels[-1] == "999"
    labels = get_tick_labels(render_plot(plots.plot_line, model, "shop", rows).yaxis)
    assert 2 < len(labels) <= 15 and max(map(len, labels)) < 30


def test_evaluation_plots_match_metrics():
    model, rows = build_estimator(make_credit_model()), make_loan_rows(500)
    risk = model.predict_proba(rows)[:, 0]
    is_bad = np.random.default_rng(0).random(500) < risk
    quality = model.evaluate(rows, np.where(is_bad, "bad", "good"))
    false_positive_rates, recalls = render_plot(plots.plot_roc, quality).lines[1].get_data()
    assert abs(np.trapezoid(recalls, false_positive_rates)) == pytest.approx(
        quality.roc_auc.value, abs=0.01
    )
    thresholds, benefits = render_plot(plots.plot_decision_curve, quality).lines[0].get_data()
    expected = [np.mean((risk >= t) * np.where(is_bad, 1, -t / (1 - t))) for t in thresholds]
    assert benefits == pytest.approx(expected, abs=1e-4)
    predicted, observed = render_plot(plots.plot_calibration, quality).lines[1].get_data()
    assert (predicted.mean(), observed.mean()) == pytest.approx(
        (risk.mean(), is_bad.mean()), abs=0.01
    )
    with pytest.raises(InputError, match="need a regressor"):
        plots.plot_residuals(quality)
    regressor = build_estimator(make_price_model())
    quality = regressor.evaluate(rows, regressor.predict(rows) + 300)
    assert render_plot(plots.plot_residuals, quality).lines[1].get_ydata() == pytest.approx(300)


def test_effect_of_feature_without_saved_categories_raises_input_error():
    model = build_test_estimator([Variable("ward", "category", ())], [])
    with pytest.raises(InputError, match="no categories of 'ward'"):
        plots.plot_effect(model, "ward", pd.DataFrame({"ward": ["east"]}))


def test_plots_support_deep_multiclass_model_with_dates():
    model, rows = get_case("deep, 4 classes")
    assert len(render_plot(plots.plot_terms, model, "since", rows).lines) == 5
    assert len(render_plot(plots.plot_effect, model, "since", rows).get_legend().get_texts()) == 4
    assert f"30 of {len(model.rules_)}" in render_plot(plots.plot_rules, model).get_xlabel()
    assert len(render_plot(plots.plot_waterfall, model.explain(rows)).patches) == 15


@pytest.mark.parametrize("name", ["$\\nothing{$", "_hidden", "年龄"])
def test_names_are_drawn_as_literal_text(name):
    if name == "年龄" and not find_chinese_fonts():
        pytest.skip("no Chinese font is installed")
    model = build_test_estimator([make_numeric_variable(name)], [], ("a", name)).rename_terms(
        name, [name, "b"]
    )
    rows = pd.DataFrame({name: [0.0, 1.0]})
    model = model.add_rule(f"{name} is b", rows, points=1)
    for plot in (plots.plot_terms, plots.plot_effect):
        assert (
            render_plot(plot, model, name, rows)
            .get_legend()
            .get_texts()[0]
            .get_text()
            .startswith(name)
        )
    assert name in render_plot(plots.plot_rules, model).get_yticklabels()[0].get_text()
    assert quote_text(name) in render_plot(plots.plot_waterfall, model.explain(rows), 1).get_title()
