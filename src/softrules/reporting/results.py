"""The results that users hold: the model's saved values, with methods that print them."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from softrules._utils.errors import InputError
from softrules._utils.translation import Language
from softrules.metrics.results import EvaluationRecord, StabilityRecord
from softrules.model.fitted_model import Model
from softrules.model.naming import annotate_variables
from softrules.model.rulebase import RuleBase
from softrules.reporting import evaluation_tables
from softrules.reporting.frames import build_points_frame, build_rule_frame
from softrules.reporting.metric_formatting import (
    build_metric_table,
    format_warnings,
    get_metric_format,
)
from softrules.reporting.page import format_page
from softrules.reporting.result_table import ResultTable, TabularResult
from softrules.reporting.rule_base_text import format_rule_base

if TYPE_CHECKING:
    import pandas as pd

PageStyle = Literal["page", "rules"]
PAGE_FORMATTERS = {"page": format_page, "rules": format_rule_base}

_CALIBRATION_KEYS = ("calibration_slope", "observed_over_expected")
_INTERNAL_KEYS = {
    "count",
    "source",
    "has_threshold",
    "scale",
    "language",
    "margins",
    "periods",
    "task",
}


class PrintableRuleBase(RuleBase, frozen=True, dict=True):
    """A model's lines and rules. Print it for the page. `len` and iteration cover both.

    Attributes
    ----------
    lines : tuple of Line
        Each holds one column's main effect.
    rules : tuple of Rule
        The IF-THEN rules of every layer.
    base : tuple of float
        The intercept of each score.
    """

    def to_text(
        self,
        language: Language | None = None,
        width: int = 100,
        *,
        style: PageStyle = "page",
        verbose: bool = False,
    ) -> str:
        """Return the page: the intercept, the lines, the rules, and how to sum them.

        Parameters
        ----------
        language : {"en", "zh"}, optional
            By default, the model's own.
        width : int, default=100
            Longer lines and rules are wrapped, but never inside a name or a number.
        style : {"page", "rules"}, default="page"
            "rules" gives a table of membership functions and IF-THEN rules, for the lines too.
        verbose : bool, default=False
            Whether to add what only values unlike those of training need, such as a missing value
            in a column that had none, and to name every category that gets 0.

        Returns
        -------
        str
        """
        if style not in PAGE_FORMATTERS:
            raise InputError(f"`style` must be 'page' or 'rules', not {style!r}")
        return PAGE_FORMATTERS[style](self, language or self.language, width, verbose)

    def to_frame(self, language: Language | None = None) -> "pd.DataFrame":
        """Return a data frame with a row for each line and rule.

        Parameters
        ----------
        language : {"en", "zh"}, optional
            By default, the model's own.

        Returns
        -------
        pandas.DataFrame
            The `id`, `layer`, `rule` (as text), `n_conditions`, `coverage`, points and `kind`.
            A line has one condition, a coverage of 1, and its points that lie furthest from 0.
        """
        return build_rule_frame(self, language or self.language)

    def to_points_frame(self, language: Language | None = None) -> "pd.DataFrame":
        """Return a data frame with a row for each number of points on the page.

        Parameters
        ----------
        language : {"en", "zh"}, optional
            By default, the model's own.

        Returns
        -------
        pandas.DataFrame
            The `id` (0 for the intercept), `column`, `value` (as printed), `class` (with more than
            two), `points` and `row_count`. That is the weight of the training rows, each counted by
            its share in the number, or NaN if the model does not record it.
        """
        return build_points_frame(self, language or self.language)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return self.to_text()


class EvaluationResult(TabularResult, EvaluationRecord, frozen=True):
    """A model's metrics on some rows, as in `EvaluationRecord`. Print it, or call `to_frame`."""

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return the metrics as a table, led by those that a rare event cannot inflate."""
        return build_metric_table(self, language or self.language)

    def score_bands(self, language: Language | None = None) -> ResultTable:
        """Return up to ten bands of about equal size, each with its event rate or mean target."""
        return evaluation_tables.build_score_band_table(self, language or self.language)

    def decision_curve(self, language: Language | None = None) -> ResultTable:
        """Return, for two classes, each threshold's recall, precision and net benefit."""
        return evaluation_tables.build_decision_curve_table(self, language or self.language)

    def by_period(self, language: Language | None = None) -> ResultTable:
        """Return the main metrics of each period, if the rows had times."""
        return evaluation_tables.build_period_table(self, language or self.language)

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as plain values for JSON. Each of the `periods` has its own."""
        defaults = dict.fromkeys((*get_metric_format(self).json_keys, *_CALIBRATION_KEYS))
        fields = {"rows": self.rows} | defaults | msgspec.to_builtins(self)
        if len(self.classes) == 2:
            fields["sensitivity"] = msgspec.to_builtins(self.sensitivity)
            fields["specificity"] = msgspec.to_builtins(self.specificity)
        fields["warnings"] = format_warnings(self, "en")
        return {key: value for key, value in fields.items() if key not in _INTERNAL_KEYS}


class SubgroupResults(TabularResult, dict[str, EvaluationResult]):
    """The `EvaluationResult` for each value of a `column`. Print it, or call `to_frame`."""

    def __init__(self, results: dict[str, EvaluationResult], column: str = "") -> None:
        super().__init__(results)
        self.column = column

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return a table with a row for each subgroup."""
        language = language or next(iter(self.values())).language
        return evaluation_tables.build_subgroup_table(self.column, self, language)


class StabilityResult(TabularResult, StabilityRecord, frozen=True):
    """How stable each line and rule is over resamples. Print it, or call `to_frame`."""

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return a table with a row for each line and rule."""
        return evaluation_tables.build_stability_table(self, language or self.language)


def to_printable_model(model: Model) -> Model:
    """Return `model` with its rules and saved results as the subclasses that print."""
    rules, audit = annotate_variables(model.rules, model.schema), model.audit
    if not isinstance(rules, PrintableRuleBase):
        rules = PrintableRuleBase(**asdict(rules))
    held_out = audit.held_out and to_evaluation_result(audit.held_out)
    stability = audit.stability and StabilityResult(**asdict(audit.stability))
    return replace(model, rules=rules, audit=replace(audit, held_out=held_out, stability=stability))


def to_evaluation_result(record: EvaluationRecord) -> EvaluationResult:
    periods = {name: to_evaluation_result(period) for name, period in record.periods.items()}
    return replace(EvaluationResult(**asdict(record)), periods=dict(periods))
