"""Compare two models: their printed pages and, on a table, their predictions and metrics."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from softrules._utils.errors import InputError
from softrules._utils.text import format_name
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.evaluation.scoring import score_batch
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.model.rulebase import RuleBase
from softrules.model.scaling import scale_points
from softrules.model.structure import Line, Rule
from softrules.reporting.diff_tables import build_change_table, build_metric_diff_table
from softrules.reporting.result_table import ResultTable, TabularResult
from softrules.reporting.results import EvaluationResult
from softrules.reporting.rule_formatting import format_rule, format_rule_points, format_terms
from softrules.schema.encoding import encode_table
from softrules.schema.table import format_item_list
from softrules.tasks.target import Target

_ADDED = mark_for_translation("added")
_DROPPED = mark_for_translation("dropped")
_CHANGED = mark_for_translation("changed")


class ModelChange(NamedTuple):
    """An entry of the page that was "added", "dropped" or "changed", as each model prints it."""

    change: str
    kind: str
    old_id: int | None
    new_id: int | None
    old: str | None
    new: str | None


@dataclass(frozen=True, repr=False)
class ModelDiff(TabularResult):
    """A comparison of two models. Print it, or call `to_frame` for the changes on the page.

    Attributes
    ----------
    changes : list
        The lines, rules and settings that differ. Points run toward the new model's event.
    rows : int or None
        The number of rows compared, if a table was passed.
    changed : DataFrame or None
        The `old` and `new` prediction of each row for which they differ, under the table's index.
    qualities : tuple of EvaluationResult, or None
        The old and the new model's metrics, if the table had its target.
    """

    model: Model
    changes: list[ModelChange]
    rows: int | None = None
    changed: pd.DataFrame | None = None
    qualities: tuple[EvaluationResult, ...] | None = None

    @property
    def changed_predictions(self) -> int | None:
        """The number of rows whose prediction differs."""
        return None if self.changed is None else len(self.changed)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per change: its `change` and `kind`, and the id and text in each model."""
        frame = pd.DataFrame(self.changes, columns=ModelChange._fields)
        return frame.astype({"old_id": "Int64", "new_id": "Int64"})

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as plain values for JSON."""
        result: dict[str, Any] = {_ADDED: [], _DROPPED: [], _CHANGED: []}
        for change in self.changes:
            result[change.change].append(change._asdict())
        result |= {"rows": self.rows, "changed_predictions": self.changed_predictions}
        if self.changed is not None:
            result |= self.model.rules.task.serialize_changes(self.changed)
        if self.qualities:
            old, new = self.qualities
            result["quality"] = {"old": old.to_dict(), "new": new.to_dict()}
        return result

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return the changes on the page, with a row for each model that has the entry."""
        records = [change._asdict() for change in self.changes]
        return build_change_table(records, language or self.model.rules.language)

    def _build_tables(self) -> list[ResultTable]:
        language, tables = self.model.rules.language, [self.to_table()]
        if self.changed is not None:
            counts = f"{len(self.changed):,}", f"{self.rows:,}"
            title = translate_message("The prediction changes in {} of {} rows.", language, *counts)
            cells = self.model.rules.task.format_changes(self.changed, language)
            tables.append(ResultTable(title, (), cells, ()))
        return [*tables, build_metric_diff_table(*self.qualities)] if self.qualities else tables

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._build_tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._build_tables())


def diff_models(
    old: Model, new: Model, target: Target | None, X: Any, y: Any, sample_weight: Any = None
) -> ModelDiff:
    """Compare the pages of `old` and `new`, their predictions on `X`, and their metrics on `y`."""
    changes = find_model_changes(old, new)
    if X is None:
        if y is not None:
            raise InputError("y needs the table X")
        return ModelDiff(new, changes)
    target = target or get_target(new)
    scored = (score_batch(model, target, X, y, sample_weight) for model in align_events(old, new))
    results = None if y is None else tuple(rows.compute_metrics() for rows in scored)
    changed = find_changed_predictions(old, new, target, X, X)
    if isinstance(X, pd.DataFrame):
        changed.index = X.index[changed.index]
    return ModelDiff(new, changes, np.shape(X)[0], changed, results)


def align_events(old: Model, new: Model) -> tuple[Model, Model]:
    """Return both models, with the points and metrics of `old` directed at the event of `new`."""
    if (old.rules.task_name, old.rules.classes) != (new.rules.task_name, new.rules.classes):
        first, second = (
            format_item_list(m.rules.classes) or f"a {m.rules.task_name} target" for m in (old, new)
        )
        raise InputError(f"the models cannot be compared: one predicts {first}, the other {second}")
    if old.rules.task.link.score_sign == new.rules.task.link.score_sign:
        return old, new
    rules = replace(scale_points(old.rules, -1.0, [0.0]), event=new.rules.event)
    return replace(old, rules=rules), new


def find_model_changes(old: Model, new: Model) -> list[ModelChange]:
    """List the differences. Lines match by column, and rules by conditions without their knots."""
    before, after = (_list_entries(model, new.rules.language) for model in align_events(old, new))
    changes = []
    for key in before | after:
        old_id, old_text = before.get(key, (None, None))
        new_id, new_text = after.get(key, (None, None))
        if old_text != new_text:
            status = _ADDED if old_text is None else _DROPPED if new_text is None else _CHANGED
            changes.append(ModelChange(status, key[0], old_id, new_id, old_text, new_text))
    return sorted(changes, key=lambda change: (_DROPPED, _ADDED, _CHANGED).index(change.change))


def find_changed_predictions(
    old: Model, new: Model, target: Target, old_X: Any, new_X: Any
) -> pd.DataFrame:
    """Return the differing predictions by row index. Each `X` is typed for its own model."""
    before, after = _predict_encoded(old, old_X), _predict_encoded(new, new_X)
    indices = np.flatnonzero(~np.isclose(before, after, rtol=1e-9, atol=0))
    before, after = target.decode_targets(before[indices]), target.decode_targets(after[indices])
    return pd.DataFrame({"old": before, "new": after}, indices)


def _predict_encoded(model: Model, X: Any) -> Any:
    X = encode_table(model.schema, X, model.rules.used_indices)
    return model.rules.task.predict_encoded(model.rules.engine.compute_outputs(X), model.decision)


def _list_entries(model: Model, language: Language) -> dict[Any, tuple[int | None, str]]:
    """Return the (id, text) of each entry of the page, by a key that starts with its kind."""
    rules = model.rules
    entries: dict[Any, tuple[int | None, str]] = {}
    entries[mark_for_translation("start"),] = None, format_rule_points(rules, rules.base)
    for rule in rules:
        text, key = format_rule(rules, rule, language), _build_match_key(rules, rule)
        if isinstance(rule, Rule):
            text = f"{format_rule_points(rules, rule.points)}  {text}"
        while key in entries:  # Rules with equal keys are matched in order.
            key += (0,)
        entries[key] = rule.id, text
    for variable in (rules.variables[i] for i in rules.used_indices):
        if variable.widths:  # A rule's text omits the parameters of Gaussian terms.
            text = f"{format_name(variable.name)}: {format_terms(variable, language)}"
            entries[mark_for_translation("terms"), variable.name] = None, text
    if text := rules.task.format_decision(replace(model.decision, reason=""), language):
        costs = f" {list(map(list, model.decision.costs))}" if model.decision.costs else ""
        entries[mark_for_translation("decision"),] = None, text + costs
    if scale := rules.scale:
        text = f"{scale.score:g},{scale.odds:g},{scale.doubling:g}"
        entries[mark_for_translation("score scale"),] = None, text
    return entries


def _build_match_key(rules: RuleBase, rule: Line | Rule) -> tuple[Any, ...]:
    if isinstance(rule, Line):
        return mark_for_translation("line"), rules.variables[rule.variable].name
    conditions = set()
    for condition in rule.conditions:
        variable = rules.variables[condition.variable]
        terms = frozenset(variable.terms[term] for term in condition.terms)
        conditions.add((variable.name, terms, condition.negated))
    return mark_for_translation("rule"), frozenset(conditions)
