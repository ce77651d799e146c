"""Trial results as JSON lines, from which an interrupted study resumes."""

import math
import pickle
from contextlib import suppress
from pathlib import Path

import joblib
import msgspec

from softrules._utils.errors import InputError
from softrules._utils.output import name_write_errors
from softrules._utils.version import __version__
from softrules.comparison.trials import Trial, TrialResult

_HEADER = b'{"softrules": "study checkpoint"}'


class _Entry(msgspec.Struct):
    key: str
    time_limit: float | None
    outcome: TrialResult


class Checkpoint:
    """Results keyed by dataset, model parameters, split and softrules version."""

    def __init__(self, path: Path, time_limit: float | None) -> None:
        self.path = path
        self.time_limit = time_limit
        self.results: dict[str, TrialResult] = {}
        if not path.exists() or not path.stat().st_size:
            with name_write_errors(path):
                path.write_bytes(_HEADER)
        header, *lines = path.read_bytes().splitlines()
        if header != _HEADER:
            raise InputError(f"{path} exists and is not a study's checkpoint: choose another path")
        for line in lines:
            with suppress(msgspec.DecodeError):  # An interruption can truncate a line.
                entry = msgspec.json.decode(line, type=_Entry)
                # A failure is always retried, and a timeout if `time_limit` has increased.
                has_more_time = (time_limit or math.inf) > (entry.time_limit or 0)
                status = entry.outcome.status
                if status == "ok" or (status == "timed out" and not has_more_time):
                    self.results[entry.key] = entry.outcome

    def get_result(self, trial: Trial) -> TrialResult | None:
        return self.results.get(_compute_key(trial)) if self.results else None

    def append_result(self, trial: Trial, result: TrialResult) -> None:
        entry = _Entry(_compute_key(trial), self.time_limit, result)
        with name_write_errors(self.path), self.path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(entry))


def _compute_key(trial: Trial) -> str:
    try:
        model_hash = joblib.hash(trial.model)
    except (pickle.PicklingError, AttributeError):  # The model contains a lambda or a local class.
        model_hash = joblib.hash(joblib.wrap_non_picklable_objects(trial.model))
    data_key = trial.dataset.digest, trial.dataset.groups is not None
    split_key = trial.resampling.folds, trial.resampling.seed, trial.split_index
    return joblib.hash(repr((__version__, *data_key, model_hash, *split_key)))
