"""Timings of the `softrules` command, each in a new process."""

import os
import subprocess
import sys
from functools import partial

from benchmarks.operations.timing import Measurement, time_call, time_interleaved

_BASELINE_IMPORT = "import sklearn.linear_model"


def _run_python(*arguments, env=None):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command} failed: {result.stderr}")


def _bind_command(*arguments, env=None):
    """Return a function that runs `softrules` with `arguments` in a new interpreter."""
    return partial(_run_python, "-c", "from softrules.cli import main; main()", *arguments, env=env)


def time_startup(directory):
    """Yield timings on bundled samples. The last is a fit with an empty compilation cache."""
    model_path = directory / "penguins.json"
    fit_arguments = ("fit", "sample:penguins", "-o", model_path)
    _bind_command(*fit_arguments)()
    commands = {  # name: (arguments, target ratio)
        "--help": (("--help",), 0.5),
        "show": (("show", model_path), 0.5),
        "export": (("export", model_path, "--to", "sql"), 0.5),
        "fit": (fit_arguments, 2.5),
        "fit sample:cars": (("fit", "sample:cars"), 2.5),
        "compare": (("compare", "sample:penguins", "--models", "rules,logistic"), None),
    }
    calls = [_bind_command(*arguments) for arguments, _ in commands.values()]
    run_baseline = partial(_run_python, "-c", _BASELINE_IMPORT)
    baseline_seconds, *times = time_interleaved(run_baseline, *calls, budget=10)
    baseline = baseline_seconds, f"`{_BASELINE_IMPORT}`"
    for (name, (_, target_ratio)), seconds in zip(commands.items(), times, strict=True):
        yield Measurement(f"`softrules {name}`", "a sample", seconds, *baseline, target_ratio)
    empty_cache_env = os.environ | {"NUMBA_CACHE_DIR": str(directory / "numba")}
    seconds = time_call(_bind_command(*fit_arguments, env=empty_cache_env))
    yield Measurement("`softrules fit`, the very first", "a sample", seconds, *baseline, 15)


def time_table_commands(table_name, directory, peer_fit_seconds):
    """Yield timings of the commands on table.csv, test.csv and model.json in `directory`."""
    path, model_path = directory / "table.csv", directory / "model.json"
    script = f"{_BASELINE_IMPORT}, pandas, sys; pandas.read_csv(sys.argv[1])"
    [read_seconds] = time_interleaved(partial(_run_python, "-c", script, path), budget=1)
    # With `--test` the command fits once, as the peer does, and not once per fold.
    seconds = time_call(_bind_command("fit", path, "--test", directory / "test.csv"))
    baseline = read_seconds + peer_fit_seconds, "import, read, LightGBM"
    yield Measurement("`softrules fit --test`", table_name, seconds, *baseline)
    predict_arguments = (model_path, path, "-o", directory / "predictions.csv")
    commands = {
        "predict": predict_arguments,
        "predict --reasons 3 --reasons-by column": predict_arguments,
        "evaluate": (model_path, path),
        "explain": (model_path, path),
        "diff": (model_path, model_path, path),
        "report": (model_path, path, "-o", directory / "report.html"),
    }
    for name, arguments in commands.items():
        seconds = time_call(_bind_command(*name.split(), *arguments))
        yield Measurement(f"`softrules {name}`", table_name, seconds, read_seconds, "import, read")
