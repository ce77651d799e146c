"""A TSK system's rules as text, in the data's own names and units."""

import math
from typing import Any

from softrules._utils.arrays import FloatArray
from softrules._utils.text import format_name
from softrules.baselines.inputs import NumericInput
from softrules.baselines.rule_list import RuleList, format_cell, format_comparison, format_if_then
from softrules.schema.columns import Column

_NOTE = (
    "Conditions are Gaussian (centre ± width), and AND multiplies. [...] is 1 if true, else 0.\n"
    "A missing number counts as its column's mean, and a date as days since 1970.\n"
    "A score is the mean of the rules' outputs, weighted by how well each rule fits{}.\n{}"
)


def format_tsk_rules(model: Any) -> RuleList:
    """Format the rules of `model`, a fitted `TSKClassifier`."""
    inputs = model.inputs_
    columns = [model.schema_.columns[spec.feature] for spec in inputs]
    names = list(map(_format_input_name, columns, inputs))
    classes = [format_name(str(label)) for label in model.classes_.tolist()]
    lines = []
    for k, (centres, variances) in enumerate(zip(*model.antecedents_, strict=True)):
        gaussians = map(_format_gaussian, columns, inputs, centres, variances)
        conditions = [f"{name} is {text}" for name, text in zip(names, gaussians, strict=True)]
        sums = [_format_consequent(inputs, names, row) for row in model.consequents_[:, k]]
        outputs = map("score({}) = {}".format, classes[-len(sums) :], sums)
        volume = f" (volume {model.volumes_[k]:.4g})" if model.volumes else ""
        lines.append(format_if_then(conditions, "; ".join(outputs) + volume))
    decision = "The highest score wins."
    if len(classes) == 2:
        decision = f"A score above 0 means {classes[1]}; any other means {classes[0]}."
    return RuleList(tuple(lines), _NOTE.format(" × its volume" if model.volumes else "", decision))


def _format_input_name(column: Column, spec: NumericInput) -> str:
    if spec.kind == "category":
        return f"[{format_comparison(column, 'is', spec.origin)}]"
    name = format_name(column.name)
    return name if spec.kind == "value" else f"[{name} is missing]"


def _format_gaussian(column: Column, spec: NumericInput, centre: float, variance: float) -> str:
    width = math.sqrt(variance) * spec.scale
    if spec.kind != "value":
        return f"about {centre:.3f} ± {width:.3g}"
    value = round(spec.origin + centre * spec.scale, 3 - math.floor(math.log10(width)))
    unit = " days" if column.kind == "date" else ""
    return f"about {format_cell(column, value)} ± {width:.4g}{unit}"


def _format_consequent(inputs: list[NumericInput], names: list[str], weights: FloatArray) -> str:
    intercept, terms = weights[0], []
    for spec, name, weight in zip(inputs, names, weights[1:], strict=False):
        slope = weight / spec.scale
        intercept -= slope * spec.origin if spec.kind == "value" else 0
        terms.append(f" {'-' if slope < 0 else '+'} {abs(slope):.6g} × {name}")
    return f"{intercept:.6g}{''.join(terms)}"
