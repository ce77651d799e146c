"""The prediction pass: a batch is encoded and scored once, whichever outputs are requested."""

from collections.abc import Callable, Collection, Iterator
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import map_in_threads
from softrules.data.loader import is_dask_frame, iter_tables
from softrules.estimators.fitting import ModelEstimator
from softrules.evaluation import domain_checks
from softrules.explain.contributions import ScoredBlock
from softrules.explain.reason_codes import ReasonRanker
from softrules.model import Model
from softrules.model.intervals import compute_intervals
from softrules.model.margins import find_interval_indices
from softrules.model.reasons import ReasonLabels, ReasonsBy
from softrules.schema.encoding import encode_table
from softrules.schema.frames import to_table
from softrules.tasks.target import Target

# The array that each output takes from a `ScoredBlock`, given the `Predictor` with its options.
_BLOCK_OUTPUTS: dict[str, Callable[[Any, Any], Any]] = {
    "prediction": lambda block, _: block.predictions,
    "outputs": lambda block, _: block.outputs,
    "log_probabilities": lambda block, _: block.log_probabilities,
    "decision": lambda block, _: block.decision_values,
    "credit_score": lambda block, _: block.rules.scale.to_credit_score(block.scores[:, 0]),
    "interval": lambda block, options: compute_intervals(
        block.model, block.encoded_rows, block.scores, options.coverage
    ),
    "reasons": lambda block, options: options.ranker.rank_block(block)[0].T,
    "drift": lambda block, _: block.outputs,
}


class Predictor(NamedTuple):
    """A model with prediction options. "interval" needs `coverage`, and "reasons" a `ranker`."""

    model: Model
    target: Target
    n_jobs: int | None = None
    model_name: str = "the model"  # for error messages
    coverage: float | None = None
    ranker: ReasonRanker | None = None

    def predict_frame(self, X: Any, outputs: Collection[str]) -> dict[str, Any]:
        """Return the `outputs` for the in-memory table `X` by name, and its "encoded_rows".

        The outputs are "flags" and the keys of `_BLOCK_OUTPUTS`. "reasons" maps names to columns,
        "drift" is a `DriftReport`, and the others are arrays with an entry per row.
        """
        model, table = self.model, to_table(X)
        indices = (
            find_interval_indices(model) if "interval" in outputs else model.rules.used_indices
        )
        encoded_rows = encode_table(model.schema, table, indices, self.model_name)
        scored_outputs = [output for output in outputs if output != "flags"]
        frame = self._score_rows(encoded_rows, scored_outputs) if scored_outputs else {}
        if "prediction" in outputs:
            frame["prediction"] = self.target.decode_targets(frame["prediction"])
        if "reasons" in outputs and self.ranker:
            frame["reasons"] = self.ranker.to_columns(frame["reasons"])
        if "flags" in outputs:
            frame["flags"] = domain_checks.format_row_flags(model, encoded_rows, table)
        if "drift" in outputs:
            from softrules.evaluation.drift import build_drift_report

            frame["drift"] = build_drift_report(model, table, encoded_rows, frame["drift"])
        return frame | {"encoded_rows": encoded_rows}

    def iter_columns(self, frame: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Yield the named columns of a `frame` that includes "prediction" and "outputs"."""
        yield "prediction", frame["prediction"]
        outputs = zip(self.target.task.output_names, frame["outputs"].T, strict=True)
        yield from ((name, values) for name, values in outputs if name != "prediction")
        if "credit_score" in frame:
            yield "score", frame["credit_score"]
        if "interval" in frame:
            yield from zip(("low", "high"), frame["interval"].T, strict=True)
        yield from frame.get("reasons", {}).items()
        if "flags" in frame:
            yield "flags", frame["flags"]

    def _score_rows(self, encoded_rows: FloatArray, outputs: list[str]) -> dict[str, Any]:
        """Compute `outputs` in blocks, so that no array of all products or scores exists."""

        def score_block(rows: slice) -> dict[str, Any]:
            block = ScoredBlock(self.model, encoded_rows[rows])
            return {output: _BLOCK_OUTPUTS[output](block, self) for output in outputs}

        rules, n_rows, frame = self.model.rules, len(encoded_rows), dict[str, Any]()
        width = len(rules.base) * (len(rules) if self.ranker else 1)
        if len(blocks := rules.engine.split_rows(encoded_rows, width)) == 1:
            return score_block(blocks[0])
        results = map_in_threads(score_block, blocks, self.n_jobs)
        for rows, arrays in zip(blocks, results, strict=True):
            for output, array in arrays.items():
                if output not in frame:
                    frame[output] = np.empty_like(array, shape=(n_rows, *array.shape[1:]))
                frame[output][rows] = array
        return frame


class PredictionMixin(ModelEstimator):
    """The entry to the prediction pass, and the outputs that every task has."""

    def _build_predictor(self, **options: Any) -> Predictor:
        return Predictor(self._model, self._target, self.n_jobs, type(self).__name__, **options)

    def _predict_output(
        self, X: Any, output: str, names: Any = None, dtype: Any = float, **options: Any
    ) -> Any:
        """Return `output` for a table, a path or, lazily, a Dask data frame.

        `names` and `dtype` describe a lazy result's columns. `options` are those of `Predictor`.
        """
        predictor = self._build_predictor(**options)
        if is_dask_frame(X):
            from softrules.io.sources.cluster import predict_partitions

            # The copy binds the result to this model, even if the estimator is fitted again.
            predict = partial(type(self)._predict_output, copy(self), output=output, **options)
            names = [self.rules_.target] if names is None else list(names)
            return predict_partitions(predict, X, names, dtype)
        arrays, flags = [], []
        for table in map(to_table, iter_tables(X, self.schema_)):
            frame = predictor.predict_frame(table, [output])
            flags.append(self._domain.compute_flags(frame["encoded_rows"], table))
            arrays.append(frame[output])
        self._domain.warn_on_flags(reduce(np.bitwise_or, flags), stacklevel=3)
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def _check_domain(self, encoded_rows: FloatArray) -> FloatArray:
        """Return `encoded_rows`, after any `DriftWarning` for the caller of a public method."""
        self._domain.warn_on_flags(self._domain.compute_flags(encoded_rows), stacklevel=3)
        return encoded_rows

    def reasons(
        self,
        X: Any,
        count: int = 3,
        reference: Any = None,
        *,
        by: ReasonsBy = "rule",
        wording: ReasonLabels | None = None,
    ) -> pd.DataFrame:
        """Return what raises each row's score most above that of a reference.

        The score is that of the event, of the predicted one of many classes, or of the target.

        Parameters
        ----------
        X : table
            The rows to explain.
        count : int, default=3
            The maximum number of reasons for a row.
        reference : table, optional
            The table whose average row to compare with. By default, the training table.
        by : {"rule", "column"}, default="rule"
            Whether to give the ids of lines and rules, or the names of columns.
        wording : dict, optional
            With `by="column"`, the text to give for each column in place of its name.

        Returns
        -------
        DataFrame
            The columns reason_1, reason_2 and so on, missing where a row has fewer reasons.
        """
        encoded_reference = None if reference is None else self._encode_used_columns(reference)
        ranker = ReasonRanker(self.rules_, count, encoded_reference, by, wording)
        frame = self._build_predictor(ranker=ranker).predict_frame(X, ["reasons"])
        self._check_domain(frame["encoded_rows"])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(frame["reasons"], index, copy=False)

    def drift_flags(self, X: Any) -> NDArray[np.object_]:
        """Describe each row's values that are outside the training domain.

        Parameters
        ----------
        X : table
            The new rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            Text such as "age: out of range", which is empty for a row with no such value.
        """
        return self._build_predictor().predict_frame(X, ["flags"])["flags"]
