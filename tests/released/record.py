"""Save this release's models and their predictions, once: python -m tests.released.record"""

from pathlib import Path

import numpy as np
import pandas as pd

from softrules import (
    DeepTSKClassifier,
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    __version__,
    read_table,
)


def fit_two_classes(table):
    """Fit with costs, term ranges, a constraint, held-out results, stability and an edit."""
    X = table.dropna(subset="sex")
    y = X.pop("sex")
    model = FuzzyRuleClassifier(
        max_rules=6,
        terms={"body_mass_g": {"light": (3000, 3400), "usual": (3900, 4600), "heavy": 5300}},
        monotone={"bill_depth_mm": -1},
        costs=3,
        positive_class="female",
        random_state=0,
    ).fit(X, y)
    model.validate(X, y)
    model.stability(X, y, resamples=10)
    return model.rename_terms("body_mass_g", {"usual": "middling"})


def fit_many_classes(table):
    model = FuzzyRuleClassifier(max_rules=6, costs={"Chinstrap": 4}, language="zh")
    return model.fit(table.drop(columns="species"), table["species"])


def fit_deep(table):
    model = DeepTSKClassifier(n_rules=(8, 4, 2))
    return model.fit(table.drop(columns="species"), table["species"])


def fit_scorecard(table):
    """Fit lines toward the first class, with a score scale."""
    X = table.dropna(subset="sex")
    y = X.pop("sex")
    model = FuzzyRuleClassifier(positive_class="female", score_scale=(600, 50, 20)).fit(X, y)
    model.validate(X, y)
    return model


def fit_regression(table):
    """Fit a regressor with prediction intervals."""
    X = table.dropna(subset="body_mass_g")
    y = X.pop("body_mass_g")
    model = FuzzyRuleRegressor(random_state=0).fit(X, y)
    model.validate(X, y)
    return model


def fit_counts(table):
    X = table.dropna(subset="flipper_length_mm")
    y = X.pop("flipper_length_mm") - 170
    return FuzzyRuleRegressor(loss="poisson").fit(X, y)


def make_edge_case_rows(table):
    """Return some of the table's rows, then the same with missing, unseen and extreme values."""
    regular = table[::30].astype({"island": object})
    with_missing = regular.mask(np.random.default_rng(0).random(regular.shape) < 0.4)
    out_of_domain = regular.assign(island="Anvers", body_mass_g=np.resize([1.0, 1e6], len(regular)))
    return pd.concat([regular, with_missing, out_of_domain], ignore_index=True)


def get_file_stem(fit):
    return fit.__name__.removeprefix("fit_")


def record_release(directory):
    directory.mkdir()
    table = read_table("sample:penguins")
    # A synthetic column, so that the files hold a date.
    days = pd.date_range("2008-01-01", periods=len(table))
    table["seen"] = np.random.default_rng(0).permutation(days)
    rows = make_edge_case_rows(table)
    rows.to_csv(directory / "rows.csv", index=False)
    for fit in (fit_two_classes, fit_many_classes, fit_deep, fit_scorecard):
        model = fit(table)
        model.save(directory / f"{get_file_stem(fit)}.json")
        expected = pd.DataFrame(model.predict_proba(rows), columns=model.classes_)
        expected.insert(0, "prediction", model.predict(rows))
        expected.to_csv(directory / f"{get_file_stem(fit)}.csv", index=False)
    (directory / "amounts").mkdir()
    for fit in (fit_regression, fit_counts):
        model, path = fit(table), directory / "amounts" / get_file_stem(fit)
        model.save(path.with_suffix(".json"))
        expected = pd.DataFrame({"prediction": model.predict(rows)})
        if model.model_.audit.held_out:
            expected[["low", "high"]] = model.predict_interval(rows)
        expected.to_csv(path.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    record_release(Path(__file__).with_name(__version__))
