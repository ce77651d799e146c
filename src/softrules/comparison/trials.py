"""A trial: one model on one split of one dataset."""

import time
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from softrules._utils.progress import subscribe_to_progress
from softrules.comparison import models
from softrules.comparison.datasets import StudyDataset
from softrules.comparison.resampling import Resampling
from softrules.comparison.task_specs import TASK_SPECS
from softrules.estimators.sklearn_private import take_rows
from softrules.estimators.table import TableEstimator


class TrialResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """A trial as a checkpoint saves it. `fit_seconds` excludes a grid search's `tuning_seconds`."""

    status: Literal["ok", "failed", "timed out"] = "ok"
    rules: int | None = None
    train_score: float | None = None
    test_score: float | None = None
    fit_seconds: float | None = None
    tuning_seconds: float | None = None
    predict_seconds: float | None = None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class Trial:
    dataset: StudyDataset
    model_name: str
    model: Any
    resampling: Resampling
    split_index: int

    @property
    def names(self) -> tuple[str, str]:
        return self.dataset.name, self.model_name

    def evaluate_model(self) -> TrialResult:
        # Suppress warnings and progress reports, which hundreds of fits would repeat.
        with warnings.catch_warnings(action="ignore"), subscribe_to_progress(lambda *_: None):
            try:
                return self._fit_and_score()
            except Exception as error:
                return build_failure_result(error)

    def to_record(self, result: TrialResult) -> dict[str, Any]:
        """Return the row of `Study.trials` for this trial and its `result`."""
        metric = TASK_SPECS[self.dataset.task].metric
        columns = {"train_score": metric.train_column, "test_score": metric.test_column}
        record = {"table": self.dataset.name, "model": self.model_name, "split": self.split_index}
        for field, value in msgspec.structs.asdict(result).items():
            record[columns.get(field, field)] = np.nan if value is None else value
        return record

    def _fit_and_score(self) -> TrialResult:
        data = self.dataset
        split = self.resampling.compute_split_indices(data.strata, self.split_index, data.groups)
        X, X_test = (take_rows(data.X, indices) for indices in split)
        y, y_test = (data.y.iloc[indices] for indices in split)
        model = models.clone_with_seed(self.model, self.resampling.seed + self.split_index)
        fit_start = time.perf_counter()
        model.fit(X, y)
        fit_end = time.perf_counter()
        predictions = model.predict(X_test)
        predict_seconds = time.perf_counter() - fit_end
        search = model.estimator_ if isinstance(model, models.PreprocessedEstimator) else model
        fit_seconds = getattr(search, "refit_time_", fit_end - fit_start)
        score = TASK_SPECS[data.task].metric.compute_score
        return TrialResult(
            rules=models.count_rules(model),
            train_score=float(score(y.to_numpy(), np.reshape(model.predict(X), len(y)))),
            test_score=float(score(y_test.to_numpy(), np.reshape(predictions, len(y_test)))),
            fit_seconds=fit_seconds,
            tuning_seconds=fit_end - fit_start - fit_seconds,
            predict_seconds=predict_seconds,
        )


def build_failure_result(error: BaseException) -> TrialResult:
    message = " ".join(str(error).split())
    message = message if len(message) <= 200 else f"{message[:100]} ... {message[-95:]}"
    return TrialResult("failed", problem=f"{type(error).__name__}: {message}")


_warmed_up_types: set[type] = set()


def warm_up_estimators(model: Any) -> None:
    """Fit each softrules estimator class in `model` once, so that timings exclude compilation."""
    for cls in set(map(type, models.list_nested_estimators(model))) - _warmed_up_types:
        if issubclass(cls, TableEstimator) and cls.__module__.startswith("softrules."):
            _warmed_up_types.add(cls)
            rng = np.random.default_rng(0)
            X = pd.DataFrame({"a": rng.random(200), "b": rng.choice(["p", "q"], 200)})
            with subscribe_to_progress(lambda *_: None):
                for n_classes in (2, 3):
                    y = (n_classes * X["a"] + (X["b"] == "p") + rng.random(200)) // 1 % n_classes
                    cls().fit(X, y.astype(int)).predict(X)
