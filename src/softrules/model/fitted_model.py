"""The immutable value that holds all of a fit."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.results import EvaluationRecord, StabilityRecord
from softrules.model.rulebase import RuleBase
from softrules.model.training_summary import DriftBaseline, TableFingerprint
from softrules.schema.columns import Schema
from softrules.tasks.decision import DecisionRule, Matrix


class ClassLabels(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The classes, with the NumPy dtype and, for objects, the Python type that restores them."""

    values: tuple[bool | int | float | str, ...]
    dtype: str
    python_type: str = ""


class RefitRecord(Struct, frozen=True, forbid_unknown_fields=True):
    """The table to which an edit refitted or recalibrated the points."""

    rows: Annotated[int, Meta(ge=1)]
    data_hash: str


class AuditRecord(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's provenance. It holds no rows and no paths.

    `leaks` names the columns that alone predict the target. `costs` (true × predicted) are the
    user's costs of errors. `last_id` is the highest id of a line or rule before an edit, so that
    none is reused. `migrated_from` is 1 for a model that was first saved in format 1.
    `rows` and `data_hash` describe the training table, and `refits` each later one.
    `rare_extremes` names the columns in which a category too rare to score had extreme targets.
    `edited_margins` give the prediction intervals after an edit has discarded `held_out`.
    """

    version: str
    rows: int
    edits: tuple[str, ...] = ()
    columns: int = 0
    data_hash: str = ""
    seed: int | None = None
    leaks: tuple[str, ...] = ()
    costs: Matrix | None = None
    held_out: EvaluationRecord | None = None
    stability: StabilityRecord | None = None
    baseline: DriftBaseline | None = None
    fingerprints: tuple[TableFingerprint, ...] = ()
    last_id: int = 0
    migrated_from: int = 0
    refits: tuple[RefitRecord, ...] = ()
    rare_extremes: tuple[str, ...] = ()
    edited_margins: ConformalMargins | None = None
    weighted: bool = False  # whether the rows of the last fit had unequal weights

    @property
    def last_fit(self) -> "AuditRecord | RefitRecord":
        """The record whose `rows` and `data_hash` are of the table that gave the points."""
        return self.refits[-1] if self.refits else self


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """`estimator` and `parameters` name the class that fitted it, and its arguments.

    A regressor has no `labels`, and an empty `decision`.
    """

    estimator: str
    parameters: dict[str, Any]
    schema: Schema
    labels: ClassLabels | None
    rules: RuleBase
    decision: DecisionRule
    audit: AuditRecord

    @property
    def margins(self) -> ConformalMargins | None:
        """The margins of the prediction intervals, if the model has any."""
        return self.audit.held_out.margins if self.audit.held_out else self.audit.edited_margins
