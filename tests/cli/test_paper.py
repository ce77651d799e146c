import re
from itertools import product

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from softrules import DeepTSKClassifier
from softrules.cli import app


def test_paper_reproduces_study_on_available_datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame(product(range(1, 4), repeat=4), columns=[*"abcd"])
    y = np.sign(X.a * X.b - X.c * X.d)
    X.assign(tips=y).to_csv("balance_scale.csv", index=False)
    balloons = pd.DataFrame(
        [*product(["red", "blue"], ["big", "small"])] * 9, columns=["hue", "size"]
    )
    balloons.assign(up=balloons["hue"] == "red").to_csv("balloons.csv", index=False)

    command = "paper . --repeats 1 --n-jobs 1 --report study.html"
    stdout = CliRunner().invoke(app, command, catch_exceptions=False).stdout

    train, test = np.split(np.random.RandomState(0).permutation(81), [60])

    def compute_accuracy(n_rules, rows, **parameters):
        model = DeepTSKClassifier(n_rules, **{"n_candidates": 1} | parameters)
        model.fit(X.iloc[train], y[train])
        return 100 * model.score(X.iloc[rows], y[rows])

    depths = [(20,), (20, 10), (20, 10, 2)]
    cells = (f"{compute_accuracy(n, train):.2f} / {compute_accuracy(n, test):.2f}" for n in depths)
    assert re.search(f"balance_scale +{' +'.join(cells)}", stdout)
    flat_delta = compute_accuracy(32, test) - compute_accuracy(depths[2], test)
    assert re.search(f"balance_scale +{re.escape(f'{flat_delta:+.2f}')} ±", stdout)
    assert "left out: climate, airline, abalone, yeast" in stdout
    assert "failed" not in stdout and "Layer 3" in stdout
    assert "chi-square(4)" in stdout and "chi-square(6)" in stdout
    screened = compute_accuracy(depths[2], train, n_candidates=DeepTSKClassifier().n_candidates)
    assert re.search(rf"(?s)Training accuracy.*?balance_scale( +\S+){{5}} +{screened:.2f}", stdout)
    assert "Rules for Balloons: screened" in (tmp_path / "study.html").read_text(encoding="utf-8")
