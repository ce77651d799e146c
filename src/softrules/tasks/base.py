"""The interface of a task: its outputs and its wording. Importing it loads no NumPy.

The parts that read target values are in `Target`, which needs NumPy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from softrules._utils.expressions import Expression
from softrules._utils.translation import Language, translate_message
from softrules.metrics.results import EvaluationRecord, Metric, TableColumn
from softrules.tasks.decision import DecisionRule
from softrules.tasks.links import Link

if TYPE_CHECKING:
    from softrules._utils.arrays import FloatArray

OutputFormatter = Callable[[float], str]
LabeledTexts = list[tuple[str, str]]


class LossSpec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A loss as a model file saves it: its `name`, and the `parameters` of its constructor."""

    name: str
    parameters: dict[str, float | tuple[float, ...]] = {}


class MetricFormat(ABC):
    """Which of an `EvaluationRecord`'s metrics a task shows, and in which words."""

    json_keys: ClassVar[tuple[str, ...]]  # present in JSON output even if they are null

    @abstractmethod
    def list_metrics(self, result: EvaluationRecord, language: Language) -> list[Metric]:
        """Return the task's metrics in display order, without those of calibration."""

    @abstractmethod
    def list_headline_keys(self, result: EvaluationRecord) -> tuple[str, ...]:
        """Return the keys of the metrics that lead the report."""

    @abstractmethod
    def choose_output_format(self, result: EvaluationRecord) -> str:
        """Return the `format_number` specification of observed and predicted means."""

    @abstractmethod
    def format_means(self, result: EvaluationRecord, language: Language, *means: str) -> str:
        """Compare the observed and the predicted mean, which `means` holds as text."""

    @abstractmethod
    def format_band_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        """Return the title of the score-band table, and the untranslated heading of its bands."""

    @abstractmethod
    def format_axis_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        """Return the titles of the calibration chart's predicted and observed axes."""

    @abstractmethod
    def list_summary_columns(self, results: Sequence[EvaluationRecord]) -> list[TableColumn]:
        """Return the metric columns of a table with a row for each of `results`."""

    def format_warnings(self, result: EvaluationRecord, language: Language) -> list[str]:
        """Return what limits the value of `result`, such as a model no better than a constant."""
        return []

    def format_recommendations(self, result: EvaluationRecord, language: Language) -> list[str]:
        """Return the task's advice on `result`."""
        return []

    def describe_periods(
        self, results: Sequence[EvaluationRecord], language: Language
    ) -> tuple[str, list[TableColumn]]:
        """Return the title of the table of periods, and its additional columns."""
        return translate_message("Figures by period", language), []

    def describe_subgroups(
        self, results: Mapping[str, EvaluationRecord], language: Language
    ) -> tuple[list[str], list[TableColumn]]:
        """Return the notes of the table of subgroups, and its additional columns."""
        return [], []


@dataclass(frozen=True)
class Task(ABC):
    """An outcome type, bound to one model's target name, classes and link."""

    target_name: str
    class_names: tuple[str, ...]
    link: Link

    name: ClassVar[str]
    estimator_names: ClassVar[dict[str, str]]  # the estimator class for each learner
    metric_format: ClassVar[MetricFormat]
    has_intervals: ClassVar[bool] = False  # whether validation gives prediction intervals

    @property
    @abstractmethod
    def output_names(self) -> tuple[str, ...]:
        """The name of each output of the link, as `softrules predict` writes it."""

    @property
    @abstractmethod
    def observed_names(self) -> tuple[str, ...]:
        """The name of each output's observed mean, as `rule_statistics` lists it."""

    @property
    @abstractmethod
    def scored_outputs(self) -> dict[int, str]:
        """For each score, the index of the output that it runs toward, and that output's label."""

    @property
    def unit_names(self) -> tuple[str, ...]:
        """The target's name, if the page states its unit."""
        return ()

    @abstractmethod
    def validate_model(self, label_count: int, decision: DecisionRule) -> None:
        """Raise a ValueError unless the link, `label_count` and `decision` suit the task."""

    @abstractmethod
    def predict_encoded(self, outputs: "FloatArray", decision: DecisionRule) -> Any:
        """Return a prediction for each row of `outputs`, encoded as the targets are."""

    @abstractmethod
    def build_prediction(self, outputs: Expression, decision: DecisionRule) -> Expression:
        """Return `predict_encoded` as an expression, which every export translates."""

    @abstractmethod
    def format_heading(self, start: str, instruction: str, language: Language) -> list[str]:
        """Return the page's first lines, from the `start` points and the `instruction` to add."""

    @abstractmethod
    def format_points_heading(self, output_index: int, language: Language) -> str:
        """State what the points toward the output at `output_index` mean."""

    @abstractmethod
    def format_reasons_heading(self, explained: int, predicted: int, language: Language) -> str:
        """Introduce the reasons for the output at index `explained`."""

    @abstractmethod
    def format_prediction(
        self, outputs: "FloatArray", predicted: int, formatter: OutputFormatter, language: Language
    ) -> str:
        """State one row's prediction from its `outputs` and its `predicted` output index."""

    @abstractmethod
    def format_output_title(self, output_index: int, value: str, language: Language) -> str:
        """Return a chart title for the output at `output_index`, whose text is `value`."""

    @abstractmethod
    def format_observed_means(
        self, means: Sequence[float], formatter: OutputFormatter, language: Language
    ) -> tuple[str, LabeledTexts]:
        """Return a heading and (label, text) pairs for a rule's observed `means` per output."""

    @abstractmethod
    def format_changes(self, changed: Any, language: Language) -> LabeledTexts:
        """Summarise the `old` and `new` predictions in the data frame `changed`."""

    def serialize_changes(self, changed: Any) -> dict[str, Any]:
        """Return what JSON output says of the data frame `changed`, beyond its length."""
        return {}

    def format_score_subject(self, language: Language) -> str:
        """Name the score whose drift is monitored, as the subject of a sentence."""
        return translate_message("The prediction", language)

    def format_decision(self, decision: DecisionRule, language: Language) -> str:
        """State the `decision` rule, or return "" if the task has none."""
        return ""

    def format_threshold(self, decision: DecisionRule, language: Language) -> str:
        """State the `decision` rule as a threshold, wherever it is equivalent to one."""
        return self.format_decision(decision, language)
