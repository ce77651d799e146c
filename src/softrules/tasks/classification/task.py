"""The outputs and wording of a classifier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from softrules._utils import text
from softrules._utils.expressions import Expression
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.schema.limits import MAX_CLASSES
from softrules.tasks.base import LabeledTexts, OutputFormatter, Task
from softrules.tasks.classification.metric_format import ClassificationMetricFormat
from softrules.tasks.decision import DecisionRule, apply_decision, build_decision

if TYPE_CHECKING:
    from softrules._utils.arrays import FloatArray, IntArray

MAX_LISTED_CLASSES = 5  # in an explanation
_MAX_OBSERVED_CLASSES = 3
_MAX_LISTED_TRANSITIONS = 20


class ClassificationTask(Task):
    """Two classes have one score, the log odds of the event. More classes have a score each."""

    name = "classification"
    estimator_names: ClassVar = {"rules": "FuzzyRuleClassifier", "deep-tsk": "DeepTSKClassifier"}
    metric_format = ClassificationMetricFormat()

    @property
    def is_binary(self) -> bool:
        return len(self.class_names) == 2

    @property
    def event_name(self) -> str:
        return self.class_names[self.link.event]

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(f"p_{name}" for name in self.class_names)

    @property
    def observed_names(self) -> tuple[str, ...]:
        return tuple(f"share_{name}" for name in self.class_names)

    @property
    def scored_outputs(self) -> dict[int, str]:
        if self.is_binary:
            return {self.link.event: self.event_name}
        return dict(enumerate(self.class_names))

    def validate_model(self, label_count: int, decision: DecisionRule) -> None:
        link_name = "logit" if self.is_binary else "softmax"
        if not 2 <= label_count <= MAX_CLASSES:
            raise ValueError(f"labels.values must have from 2 to {MAX_CLASSES:,} classes")
        if len(self.class_names) != label_count:
            raise ValueError("rules.classes and labels.values have different numbers of classes")
        if not 0 <= decision.positive < label_count:
            raise ValueError(f"decision.positive={decision.positive} is not a class index")
        if not 0 <= self.link.event < label_count:
            raise ValueError(f"rules.event={self.link.event} is not a class index")
        if self.link.has_floor:
            raise ValueError("rules.nonnegative does not apply to a classifier")
        if self.link.name != link_name:
            raise ValueError(f"{label_count} classes need the link {link_name!r}")

    def predict_encoded(self, outputs: "FloatArray", decision: DecisionRule) -> "IntArray":
        return apply_decision(decision, outputs)

    def build_prediction(self, outputs: Expression, decision: DecisionRule) -> Expression:
        return build_decision(decision, outputs)

    def format_heading(self, start: str, instruction: str, language: Language) -> list[str]:
        target = text.format_name(self.target_name)
        if self.is_binary:
            fields = target, text.quote_text(self.event_name), start, instruction
            return [translate_message("{}: points toward {}. Start at {}{}.", language, *fields)]
        template = mark_for_translation("{}: points per class. Start as below{}.")
        return [translate_message(template, language, target, instruction), start]

    def format_points_heading(self, output_index: int, language: Language) -> str:
        name = text.quote_text(self.class_names[output_index])
        return translate_message("Points toward {}", language, name)

    def format_reasons_heading(self, explained: int, predicted: int, language: Language) -> str:
        template = mark_for_translation("Main reasons for {}, against the average training row")
        if explained != predicted:
            template = mark_for_translation(
                "What raises the probability of {} above the average row's"
            )
        return translate_message(template, language, text.quote_text(self.class_names[explained]))

    def format_prediction(
        self, outputs: "FloatArray", predicted: int, formatter: OutputFormatter, language: Language
    ) -> str:
        likeliest = (-outputs).argsort(kind="stable")[:MAX_LISTED_CLASSES]
        listing = ", ".join(
            f"{text.format_name(self.class_names[k])} {formatter(outputs[k])}" for k in likeliest
        )
        name = text.quote_text(self.class_names[predicted])
        return translate_message("Prediction: {}. Probabilities: {}.", language, name, listing)

    def format_output_title(self, output_index: int, value: str, language: Language) -> str:
        name = text.quote_text(self.class_names[output_index])
        return translate_message("Probability of {}: {}", language, name, value)

    def format_observed_means(
        self, means: Sequence[float], formatter: OutputFormatter, language: Language
    ) -> tuple[str, LabeledTexts]:
        if self.is_binary:
            name = text.truncate_text(text.format_name(self.event_name), 20)
            heading = translate_message("Of these, {}", language, name)
            return heading, [("", formatter(means[self.link.event]))]
        ranked = sorted(zip(means, self.class_names, strict=True))[::-1][:_MAX_OBSERVED_CLASSES]
        return translate_message("Their classes", language), [
            (text.escape_unprintable(name), f"{mean:.0%}") for mean, name in ranked if mean >= 0.005
        ]

    def format_changes(self, changed: Any, language: Language) -> LabeledTexts:
        counts = changed.astype(str).value_counts().head(_MAX_LISTED_TRANSITIONS)
        return [(" → ".join(map(text.format_name, pair)), f"{n:,}") for pair, n in counts.items()]

    def serialize_changes(self, changed: Any) -> dict[str, Any]:
        counts = changed.astype(str).value_counts()
        return {"moves": [{"old": old, "new": new, "rows": n} for (old, new), n in counts.items()]}

    def format_score_subject(self, language: Language) -> str:
        if not self.is_binary:
            return super().format_score_subject(language)
        name = text.format_class(self.event_name)
        return translate_message("The probability of {}", language, name)

    def format_decision(self, decision: DecisionRule, language: Language) -> str:
        if decision.costs is not None:
            return translate_message("Predicts the class of least expected cost.", language)
        if decision.threshold is None:
            return translate_message("Predicts the likeliest class.", language)
        fields = [text.format_class(self.class_names[decision.positive]), f"{decision.threshold:g}"]
        if not decision.reason:
            return translate_message("Predicts {} from a probability of {}.", language, *fields)
        fields.append(text.escape_unprintable(translate_message(decision.reason, language)))
        return translate_message("Predicts {} from a probability of {}, {}.", language, *fields)

    def format_threshold(self, decision: DecisionRule, language: Language) -> str:
        if not self.is_binary or decision.threshold is not None:
            return self.format_decision(decision, language)
        costs = decision.costs or ((0, 1), (1, 0))
        event, other = self.link.event, 1 - self.link.event
        false_positive_cost = costs[other][event] - costs[other][other]
        false_negative_cost = costs[event][other] - costs[event][event]
        if min(false_positive_cost, false_negative_cost) <= 0:
            return self.format_decision(decision, language)
        threshold = false_positive_cost / (false_positive_cost + false_negative_cost)
        fields = text.format_name(self.event_name), text.format_percent(threshold)
        return translate_message("Predicts {} above a probability of {}.", language, *fields)
