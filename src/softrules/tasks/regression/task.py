"""The outputs and wording of a regressor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from softrules._utils.expressions import Expression
from softrules._utils.text import choose_number_format, format_name, format_number
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.metrics.results import (
    EvaluationRecord,
    Metric,
    TableColumn,
    collect_calibration_columns,
    collect_column,
)
from softrules.tasks.base import LabeledTexts, MetricFormat, OutputFormatter, Task
from softrules.tasks.decision import DecisionRule

if TYPE_CHECKING:
    from softrules._utils.arrays import FloatArray

LossName = Literal["squared_error", "poisson"]


class RegressionMetricFormat(MetricFormat):
    json_keys = ("r2",)

    def list_metrics(self, result: EvaluationRecord, language: Language) -> list[Metric]:
        def format_baseline(value: str) -> str:
            return translate_message("always predicting the mean gives {}", language, value)

        spec = self.choose_output_format(result)
        rmse_remark = format_baseline(format_number(result.rmse_of_mean, spec))
        mae_remark = format_baseline(format_number(result.mae_of_mean, spec))
        return [
            Metric(
                "r2", translate_message("R²", language), result.r2, "z.3f", format_baseline("0")
            ),
            Metric("rmse", translate_message("RMSE", language), result.rmse, spec, rmse_remark),
            Metric("mae", translate_message("MAE", language), result.mae, spec, mae_remark),
        ]

    def list_headline_keys(self, result: EvaluationRecord) -> tuple[str, ...]:
        return "r2", "rmse"

    def choose_output_format(self, result: EvaluationRecord) -> str:
        return choose_number_format((result.rmse and result.rmse.value) or result.observed or 1.0)

    def format_means(self, result: EvaluationRecord, language: Language, *means: str) -> str:
        return translate_message("mean {}, against {} predicted", language, *means)

    def format_band_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        title = translate_message("Score bands: the mean amount in each", language)
        return title, mark_for_translation("prediction")

    def format_axis_titles(self, result: EvaluationRecord, language: Language) -> tuple[str, str]:
        predicted_title = translate_message("Mean prediction", language)
        return predicted_title, translate_message("Mean observed", language)

    def format_warnings(self, result: EvaluationRecord, language: Language) -> list[str]:
        if not result.r2 or result.r2.low > 0:
            return []
        return [
            translate_message(
                "The model is no better than the mean on these rows: its R² is not significantly "
                "above 0.",
                language,
            )
        ]

    def list_summary_columns(self, results: Sequence[EvaluationRecord]) -> list[TableColumn]:
        spec = self.choose_output_format(max(results, key=lambda result: result.rows))
        return [
            *collect_calibration_columns(results, spec),
            collect_column(results, "r2", mark_for_translation("R²"), "z.2f"),
            collect_column(results, "rmse", mark_for_translation("RMSE"), spec),
            collect_column(results, "mae", mark_for_translation("MAE"), spec),
        ]


class RegressionTask(Task):
    """One score, which is the predicted mean or its logarithm."""

    name = "regression"
    estimator_names: ClassVar = {"rules": "FuzzyRuleRegressor", "deep-tsk": "DeepTSKRegressor"}
    metric_format = RegressionMetricFormat()
    has_intervals = True
    output_names = ("prediction",)
    observed_names = ("mean_target",)

    @property
    def scored_outputs(self) -> dict[int, str]:
        return {0: self.target_name}

    @property
    def unit_names(self) -> tuple[str, ...]:
        return (self.target_name,)

    def validate_model(self, label_count: int, decision: DecisionRule) -> None:
        if label_count or self.class_names or decision != DecisionRule():
            raise ValueError("a regressor has no classes and no decision rule")
        if self.link.has_floor and not self.link.has_target_units:
            raise ValueError(f"rules.nonnegative does not apply to the link {self.link.name!r}")
        if self.link.has_probability_outputs:
            raise ValueError(f"a regressor cannot have the link {self.link.name!r}")

    def predict_encoded(self, outputs: "FloatArray", decision: DecisionRule) -> "FloatArray":
        return outputs[:, 0]

    def build_prediction(self, outputs: Expression, decision: DecisionRule) -> Expression:
        return outputs

    def format_heading(self, start: str, instruction: str, language: Language) -> list[str]:
        start = start.removeprefix("+") if self.link.has_target_units else start
        target = format_name(self.target_name)
        return [translate_message("{}: start at {}{}.", language, target, start, instruction)]

    def format_points_heading(self, output_index: int, language: Language) -> str:
        target = format_name(self.target_name)
        if self.link.has_target_units:
            return translate_message("Points, in the units of {}", language, target)
        return translate_message("Points toward the logarithm of {}", language, target)

    def format_reasons_heading(self, explained: int, predicted: int, language: Language) -> str:
        return translate_message(
            "Main reasons for a higher amount than the average training row's", language
        )

    def format_prediction(
        self, outputs: "FloatArray", predicted: int, formatter: OutputFormatter, language: Language
    ) -> str:
        return translate_message("Prediction: {}.", language, formatter(outputs[0]))

    def format_output_title(self, output_index: int, value: str, language: Language) -> str:
        return translate_message("Prediction: {}", language, value)

    def format_observed_means(
        self, means: Sequence[float], formatter: OutputFormatter, language: Language
    ) -> tuple[str, LabeledTexts]:
        return translate_message("Their mean", language), [("", formatter(means[0]))]

    def format_changes(self, changed: Any, language: Language) -> LabeledTexts:
        if not len(changed):
            return []
        changes = changed["new"] - changed["old"]
        spec = choose_number_format(changes.abs().mean())
        mean_change = format(changes.mean(), f"+{spec}")
        return [
            (translate_message("mean change in those rows", language), mean_change),
            (translate_message("largest rise", language), format(max(0.0, changes.max()), spec)),
            (translate_message("largest fall", language), format(max(0.0, -changes.min()), spec)),
        ]
