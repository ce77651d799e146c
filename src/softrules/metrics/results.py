"""The results that a model file saves, and the rows and columns that display them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from softrules._utils.text import format_name, format_number, format_range
from softrules._utils.translation import Language, Message, mark_for_translation, translate_message
from softrules.metrics import estimates
from softrules.metrics.estimates import Estimate

MISSING_LABEL = mark_for_translation("(missing)")  # the subgroup of rows that have no value
POOLED_LABEL = mark_for_translation("(others)")  # the subgroup that pools the small ones
MIN_SUBGROUP_SIZE = 5  # in rows or, where there are groups, in groups
MIN_CLASS_ROWS = 5  # A smaller class is left out of the means over classes.


class EvaluationRecord(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's metrics on some rows. It is a summary, and holds no row.

    Each metric has a `value`, and a 95% interval from `low` to `high`. One that the task or the
    rows cannot give is None.

    Attributes
    ----------
    measured_on, source
        A description of the rows: in English, and as a translatable message.
    seen
        "all" or "some", if the model is known to have been fitted to these rows.
    classes, positive, confusion
        The classes, the event's index, and counts of rows, true × predicted. They are counts
        even where the other metrics are `weighted`.
    recalls, accuracy, balanced_accuracy, roc_auc, pr_auc, brier, cost
        With two classes, PR AUC and Brier score are of the event. With more, the AUCs are means
        over classes and the Brier score is a sum over them. `cost` is the mean per row.
    precision, gini, ks, calibration_intercept, roc, trade_off
        For two classes. `roc` has pairs of the false positive rate and the recall.
    r2, rmse, mae, rmse_of_mean, mae_of_mean, margins
        For regression. `margins` give prediction intervals.
    observed, predicted, calibration_slope, observed_over_expected
        For two classes and regression. The first two are the mean target and the mean prediction.
    calibration
        Bins of rows, by their prediction. With many classes, it is that of the likeliest.
    flagged, has_threshold
        The fraction of rows predicted to be the event, and whether a threshold was set for that.
    periods
        The metrics of each period, if the rows had times.
    warnings
        Problems with the rows, such as a sample that is too small. They hold no row's values.
    """

    measured_on: str
    classes: tuple[str, ...] = ()
    positive: int = -1
    confusion: tuple[tuple[int, ...], ...] = ()
    recalls: tuple[Estimate | None, ...] = ()
    accuracy: Estimate | None = None
    balanced_accuracy: Estimate | None = None
    roc_auc: Estimate | None = None
    pr_auc: Estimate | None = None
    brier: Estimate | None = None
    majority_class: str | None = None
    majority_accuracy: float | None = None
    calibration: tuple[estimates.CalibrationBin, ...] = ()
    trade_off: tuple[estimates.OperatingPoint, ...] = ()
    cost: Estimate | None = None
    weighted: bool = False
    precision: Estimate | None = None
    gini: Estimate | None = None
    ks: Estimate | None = None
    roc: tuple[tuple[float, float], ...] = ()
    observed: float | None = None
    predicted: float | None = None
    flagged: float | None = None
    calibration_slope: Estimate | None = None
    calibration_intercept: Estimate | None = None
    observed_over_expected: Estimate | None = None
    r2: Estimate | None = None
    rmse: Estimate | None = None
    mae: Estimate | None = None
    rmse_of_mean: float | None = None
    mae_of_mean: float | None = None
    margins: estimates.ConformalMargins | None = None
    count: int = 0
    periods: "dict[str, EvaluationRecord]" = {}
    source: Message | None = None
    seen: str = ""
    has_threshold: bool = False
    scale: estimates.ScoreScale | None = None
    language: Language = "en"
    task: str = ""
    warnings: tuple[Message, ...] = ()

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.count or sum(map(sum, self.confusion))

    @property
    def event_name(self) -> str:
        return self.classes[self.positive]

    @property
    def sensitivity(self) -> Estimate | None:
        """With two classes, the recall of the event."""
        return self.recalls[self.positive] if len(self.recalls) == 2 else None

    @property
    def specificity(self) -> Estimate | None:
        """With two classes, the recall of the other class."""
        return self.recalls[1 - self.positive] if len(self.recalls) == 2 else None


class RuleStability(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The stability of the line or rule whose id is `rule`."""

    rule: int
    recurrence: float  # the fraction of resamples that had a similar line or rule
    points: tuple[Estimate, ...]  # per score; for a line, its highest knot minus its lowest
    is_line: bool = False
    columns: tuple[str, ...] = ()


class StabilityRecord(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The stability of each line and rule over `resamples` of the rows."""

    resamples: int
    rules: tuple[RuleStability, ...]
    classes: tuple[str, ...] = ()  # of the scores, where there are several
    language: Language = "en"


class Metric(NamedTuple):
    """A metric for display. `key` names it in a data frame, and `remark` gives its baseline."""

    key: str
    name: str
    estimate: Estimate | None
    format_spec: str
    remark: str = ""

    @property
    def value_text(self) -> str:
        return format_number(self.estimate.value if self.estimate else None, self.format_spec)

    def format_interval(self, language: Language) -> str:
        if not self.estimate:
            return ""
        return format_range(self.estimate.low, self.estimate.high, self.format_spec, language)


class TableColumn(NamedTuple):
    """A column of a result table. With no `format_spec`, its values are text.

    `heading` is untranslated. A column without one appears only in the table's data frame.
    """

    key: str
    heading: str
    format_spec: str
    values: Sequence[Any]
    has_interval: bool = False


def collect_column(records: Sequence[Any], key: str, heading: str, spec: str) -> TableColumn:
    """Return the column of each record's attribute `key`."""
    return TableColumn(key, heading, spec, [getattr(record, key) for record in records])


def collect_calibration_columns(
    results: Sequence[EvaluationRecord], spec: str
) -> list[TableColumn]:
    """Return the columns of the observed and predicted means, in the format `spec`."""
    heading = mark_for_translation("observed / expected")
    ratios = collect_column(results, "observed_over_expected", heading, ".2f")
    return [
        collect_column(results, "observed", mark_for_translation("observed"), spec),
        collect_column(results, "predicted", mark_for_translation("predicted"), spec),
        ratios._replace(has_interval=True),
    ]


def format_subgroup(name: str, language: Language) -> str:
    is_label = name in (MISSING_LABEL, POOLED_LABEL)
    return format_name(translate_message(name, language) if is_label else name)


def find_averaged_classes(row_counts: Sequence[float]) -> list[int]:
    """Return the classes in a mean over classes: those with enough rows, if there are two."""
    indices = [k for k, count in enumerate(row_counts) if count >= MIN_CLASS_ROWS]
    return indices if len(indices) >= 2 else [k for k, count in enumerate(row_counts) if count]
