import signal
import sys

import numpy as np
import pandas as pd
import pytest

from softrules.cli import app, main
from tests.evaluation.tables import make_risk_table


@pytest.fixture
def run_command(tmp_path, monkeypatch, capfd):
    """A function that runs the command in `tmp_path` and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    # Omit the compilation notice, which depends on the state of the Numba cache.
    monkeypatch.setattr("softrules.cli.configure_logging", lambda: None)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["softrules", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capfd.readouterr()

    return run_command


@pytest.fixture
def risk_files(run_command):
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        X, y, _ = make_risk_table(400, seed)
        indices = np.arange(400)
        day = pd.Timestamp(f"{2020 + seed}-01-01") + pd.to_timedelta(indices // 4, "D")
        sites = [f"s{seed}-{i % 9}" for i in indices]
        X.assign(site=sites, day=day, w=1 + indices % 3, state=y).to_csv(name, index=False)


@pytest.fixture(scope="session")
def penguin_model(tmp_path_factory):
    """The path of a model fitted to the penguins, with the fit's HTML report beside it."""
    path = tmp_path_factory.mktemp("fit") / "model.json"
    arguments = ["fit", "sample:penguins", "-o", path, "--report", path.with_suffix(".html")]
    app(list(map(str, arguments)), standalone_mode=False)
    return path
