"""The result of `explain`: its arrays, its data frames and its printed form."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray
from softrules._utils.translation import Language, translate_message
from softrules.explain.contributions import ScoreDecomposition
from softrules.explain.formatting import format_encoded_value
from softrules.explain.text import build_explanation_table, format_explanation
from softrules.model.structure import Variable
from softrules.reporting.rule_formatting import format_condition, format_rule

_MAX_PRINTED_ROWS = 3
_CONDITION_COLUMNS = ["id", "layer", "feature", "condition", "value", "seen", "fit"]


class Explanation(ScoreDecomposition):
    """Why each row got its prediction. Index it to select rows, and print it to read them.

    Its arrays have a column for each line and then for each rule.

    Attributes
    ----------
    start, points, total
        The page's sum for each row, toward the explained class or a higher prediction:
        `start + points.sum(axis=1)` is `total`.
    base, contributions, scores
        The same sum as `decision_function` returns it: toward the second of two classes, whichever
        is the event, and with a last axis of classes if there are more.
    firings
        The firing of each rule, from 0 to 1. That of a line is always 1.
    predictions, probabilities
        The results of `predict` and `predict_proba`.
    """

    @property
    def base(self) -> Any:
        return self._to_decision_scores(self.rules.engine.base)

    @property
    def contributions(self) -> FloatArray:
        return self._to_decision_scores(self.rules.engine.compute_contributions(self.encoded_rows))

    @property
    def scores(self) -> FloatArray:
        return self._to_decision_scores(self.rules.engine.compute_scores(self.encoded_rows))

    @property
    def probabilities(self) -> FloatArray:
        if not self.rules.task.link.has_probability_outputs:
            raise AttributeError(f"a {self.rules.task_name} has no probabilities: see predictions")
        return self.outputs

    @property
    def predictions(self) -> NDArray[Any]:
        predicted = self.rules.task.predict_encoded(self.outputs, self.model.decision)
        return self.target.decode_targets(predicted)

    def to_frame(self, language: Language | None = None) -> pd.DataFrame:
        """Return `points` as a long table, with each row's lines and the rules that fired.

        Parameters
        ----------
        language : {"en", "zh"}, optional
            The language of the texts. By default, the model's.

        Returns
        -------
        pandas.DataFrame
            The `row`, `id`, `rule`, `firing`, the class that it counts `toward` and the `points`.
        """
        rules, language = self.rules, language or self.rules.language
        row_indices, component_indices = np.nonzero(self.firings)
        texts = pd.Series([format_rule(rules, component, language) for component in rules])
        columns = {
            "row": row_indices,
            "id": np.array([component.id for component in rules], int)[component_indices],
            "rule": texts.array.take(component_indices),
            "firing": self.firings[row_indices, component_indices],
        }
        if self.target.class_labels is not None:
            columns["toward"] = self.target.class_labels[self.explained_class_indices[row_indices]]
        return pd.DataFrame(columns | {"points": self.points[row_indices, component_indices]})

    def conditions(self, row: int = 0, language: Language | None = None) -> pd.DataFrame:
        """Return the membership of one row in each condition of every rule.

        Parameters
        ----------
        row : int
            The index of the row.
        language : {"en", "zh"}, optional
            The language of the texts. By default, the model's.

        Returns
        -------
        pandas.DataFrame
            The rule's `id` and `layer`, the `feature` and `condition`, the row's `value`, the value
            `seen` after a deep model's clamp and shift, and the membership, `fit`. A line counts as
            one condition, with a membership of 1.
        """
        rules, language = self.rules, language or self.rules.language
        values, entries, records = self[row].encoded_rows[0], [], []
        for line in rules.lines:
            text = format_rule(rules, line, language)
            entries.append((line.id, 1, line.variable, text, values[line.variable], 1.0))
        for rule, layer, condition, shifted, membership in self.iter_memberships(row):
            text = format_condition(rules.variables[condition.variable], condition, language)
            entries.append((rule.id, layer, condition.variable, text, shifted, membership))
        for id_, layer, index, text, shifted, membership in entries:
            variable = rules.variables[index]
            cells = (_decode_value(variable, float(x), language) for x in (values[index], shifted))
            records.append((id_, layer, variable.name, text, *cells, membership))
        return pd.DataFrame(records, columns=_CONDITION_COLUMNS)

    def to_text(self, row: int = 0, language: Language | None = None) -> str:
        """Format one row's prediction, the points of its lines and rules, and its main reasons.

        Parameters
        ----------
        row : int
            The index of the row.
        language : {"en", "zh"}, optional
            The language of the text. By default, the model's.

        Returns
        -------
        str
            The text that printing this row shows.
        """
        return format_explanation(self[row], language or self.rules.language)

    def __repr__(self) -> str:
        texts = map(self.to_text, range(min(len(self), _MAX_PRINTED_ROWS)))
        return "\n\n\n".join([*texts, *self._list_truncation_notes()])

    def _repr_html_(self) -> str:
        rows = (self[i] for i in range(min(len(self), _MAX_PRINTED_ROWS)))
        tables = (build_explanation_table(row, self.rules.language)._repr_html_() for row in rows)
        return "".join([*tables, *(f"<p>{note}</p>" for note in self._list_truncation_notes())])

    def _list_truncation_notes(self) -> list[str]:
        count, language = len(self) - _MAX_PRINTED_ROWS, self.rules.language
        note = translate_message("More rows: {}. Pick one by its index.", language, f"{count:,}")
        return [note] if count > 0 else []

    def _to_decision_scores(self, scores: FloatArray) -> Any:
        """Drop a last axis of one score, which scikit-learn directs toward the second class."""
        if scores.shape[-1] > 1:
            return scores
        return 0.0 - scores[..., 0] if self.rules.task.link.score_sign < 0 else scores[..., 0][()]


def _decode_value(variable: Variable, value: float, language: Language) -> Any:
    """Return a number unchanged, a date or category as text, and None for a missing `value`."""
    if np.isnan(value):
        return None
    if variable.kind == "category" and value >= 0:
        return variable.terms[int(value)]
    return value if variable.kind == "number" else format_encoded_value(variable, value, language)
