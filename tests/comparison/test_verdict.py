import numpy as np
import pandas as pd
import pytest

from softrules.comparison.resampling import Resampling
from softrules.comparison.results import Study

NAN = np.nan


def build_study(*rows):
    """Return a study in which models a, b, ... have the accuracies `rows` on tables t0, t1, ..."""
    tables, models = [f"t{i}" for i in range(len(rows))], list("abcd"[: len(rows[0])])
    index = pd.MultiIndex.from_product([tables, models], names=["table", "model"])
    trials = pd.DataFrame({"test_accuracy": np.ravel(rows).astype(float)}, index).reset_index()
    trials["status"] = np.where(trials["test_accuracy"].isna(), "failed", "ok")
    other_columns = ["rules", "train_accuracy", "fit_seconds", "tuning_seconds", "predict_seconds"]
    trials = trials.assign(problem="", **dict.fromkeys(other_columns, 1.0))
    return Study(trials, "classification", Resampling(1), tuple(tables), tuple(models))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[90]], "a has a test accuracy of 90.00% on t0."),
        ([[80, 90, 70]], "On t0, b has the highest test accuracy, 90.00%, ahead of a at 80.00%."),
        ([[90, 90]], "a and b share the highest test accuracy, 90.00%. One table is too few"),
        ([[90, 80]] * 4, "a has the best average rank, 1.00, with a mean test accuracy of 90.00%"),
        ([[90, 80]] * 4, "No difference between the models is shown at the 5% level (p = 0.125)"),
        ([[70, 80, 90]] * 5, "(p = 0.000772), and c is significantly ahead of a."),
        ([[90, 80, 70], [80, 90, 70]] * 3, "a and b share the best average rank, 1.50."),
        ([[90, NAN]] * 8, "No other model finished, so there is nothing to compare it with."),
        ([[90, NAN], [80, 70]], "and so ranked last there: b."),
        ([[90, 80], [NAN, NAN]], "the models differ. Nothing was measured on t1"),
        ([[90, 80], [NAN, NAN], [90, 80]], "on 2 tables, a has the best average rank, 1.00"),
    ],
)
def test_every_format_starts_with_verdict(rows, expected, tmp_path):
    study = build_study(*rows)
    assert expected in study.verdict
    assert " ".join(str(study).split()).startswith(study.verdict)
    study.save_html(tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert page.index(study.verdict) < page.index("<h2>")
    assert study.verdict in study._repr_html_()
