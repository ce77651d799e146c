"""The estimator's explanation methods and HTML views."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.output import FilePath, check_output_paths, write_text
from softrules._utils.translation import Language
from softrules.data.in_memory import build_model_dataset
from softrules.data.loader import compute_together, is_path
from softrules.data.roles import to_column_list
from softrules.estimators.prediction import PredictionMixin
from softrules.explain import importance, inputs
from softrules.explain.explanation import Explanation
from softrules.model.intervals import drop_unavailable_margins
from softrules.model.margins import find_interval_indices


class ExplanationMixin(PredictionMixin):
    def explain(self, X: Any) -> Explanation:
        """Return the points that each line and rule gives each row.

        Parameters
        ----------
        X : table
            The rows to explain.

        Returns
        -------
        Explanation
            Index it to select rows, and print it to read them.
        """
        model = drop_unavailable_margins(self._model, X)
        encoded_rows = self._check_domain(self._encode_table(X, find_interval_indices(model)))
        return Explanation(model, self._target, encoded_rows)

    def counterfactuals(
        self,
        X: Any,
        fixed: Iterable[str] = (),
        *,
        increase_only: Iterable[str] = (),
        decrease_only: Iterable[str] = (),
        to: Any = None,
        max_columns: int | None = None,
    ) -> pd.DataFrame:
        """Find each row's smallest change, in the fewest columns, that alters its prediction.

        Values stay within the training range, and integers stay integers.

        Parameters
        ----------
        X : table
            The rows to change.
        fixed : collection of str
            Columns that may not change.
        increase_only, decrease_only : collection of str
            Columns that may change in one direction only.
        to : label or float, optional
            The class to reach, by default any other. A regressor needs the value to reach.
        max_columns : int, optional
            The maximum number of columns to change in a row.

        Returns
        -------
        DataFrame
            `X` with the changed values and its index. A row is empty if no change suffices.
        """
        from softrules.explain.counterfactuals import find_counterfactuals

        encoded_rows = self._check_domain(self._encode_used_columns(X))
        options: Any = {"increase_only": increase_only, "decrease_only": decrease_only}
        options |= {"fixed": fixed, "to": to, "max_columns": max_columns}
        return find_counterfactuals(self.model_, self._target, X, encoded_rows, **options)

    @property
    def feature_importances_(self) -> FloatArray:
        """Each input column's fraction of the points. See also `importances`."""
        fractions = importance.compute_rule_importances(self.rules_)
        return importance.expand_to_input_columns(self.model_, fractions)

    def importances(self, X: Any) -> pd.Series:
        """Return the mean change in the probability or prediction when each column is shuffled.

        Parameters
        ----------
        X : table
            The rows on which to measure.

        Returns
        -------
        Series
            A value for each input column, in descending order.
        """
        return importance.rank_importances(self._model, self._encode_used_columns(X))

    def rule_statistics(self, X: Any, y: Any) -> pd.DataFrame:
        """Measure the effect of each line and rule on some rows.

        Parameters
        ----------
        X, y : table, and array-like of shape (n_rows,)
            The rows on which to measure, and their targets.

        Returns
        -------
        DataFrame
            A row for each: the rows that it covers, their outcomes, and what is lost without it.
        """
        X, y = compute_together(X, y)
        return importance.compute_rule_statistics(self._model, self._encode_dataset(X, y).batch)

    def report(
        self,
        X: Any = None,
        y: Any = None,
        path: FilePath | None = None,
        *,
        held_out: bool = False,
        examples: int = 0,
        language: Language | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        by: Any = None,
    ) -> str:
        """Render one self-contained HTML page on the model.

        Parameters
        ----------
        X : table or path, optional
            Rows for the plots. Of a large file, a random sample is used.
        y : array-like of shape (n_rows,) or str, optional
            Their targets, for the metrics.
        path : str or path-like, optional
            Where to write the page.
        held_out : bool, default=False
            States that the rows were not used to fit the model.
        examples : int, default=0
            How many of the first rows the page's form offers. It contains no others.
        language : {"en", "zh"}, optional
            By default, the model's.
        sample_weight, groups, times : optional
            As for `evaluate`.
        by : optional
            Subgroups to compare, as for `evaluate_by`. A list of names or a data frame gives a
            table for each column.

        Returns
        -------
        str
            The page.
        """
        from softrules.data.scoring_input import read_scoring_sample
        from softrules.evaluation import drift, scoring
        from softrules.explain.report import ReportData, render_report

        model, target, language = self._model, self._target, language or self.rules_.language
        data, roles = None, {"sample_weight": sample_weight, "groups": groups, "times": times}
        if examples < 0:
            raise InputError(f"`examples` must be at least 0, not {examples}")
        if is_path(X):
            check_output_paths([X], [path])
            X, y, roles, by = read_scoring_sample(X, y, roles, by, model, target, held_out)
        X, y, by, *values = compute_together(X, y, by, *roles.values())
        roles = dict(zip(roles, values, strict=True))
        if X is not None:
            model = drop_unavailable_margins(model, X)
            encoded_rows = inputs.require_rows(self._encode_table(X, find_interval_indices(model)))
            weights = roles["sample_weight"]
            drift_table = drift.detect_drift(model, X, self.n_jobs, weights).to_table(language)
            data = ReportData(encoded_rows, held_out=held_out, drift_table=drift_table)
        elif held_out or examples or any(value is not None for value in (y, by, *roles.values())):
            raise InputError("a report on rows needs their table, X")
        if data and y is not None:
            score = partial(scoring.score_batch, model, target, X, y, n_jobs=self.n_jobs, **roles)
            data = data._replace(
                labeled_data=build_model_dataset(model, target, encoded_rows, y).batch,
                quality=score().compute_metrics(),
                subgroups=[score(by=key).compute_subgroup_metrics() for key in to_column_list(by)],
            )
        html = render_report(model, data, examples, language)
        if path is not None:
            write_text(path, html)
        return html

    @property
    def _repr_html_(self) -> Any:
        return self._render_rules_html if self.__sklearn_is_fitted__() else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._render_rules_html()}

    def _render_rules_html(self) -> str:
        from softrules.explain.report import render_notebook_html

        return render_notebook_html(self.model_)
