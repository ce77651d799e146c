"""A model as an ONNX graph of standard operators, in double precision."""

import json
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from softrules._utils import expressions as nodes
from softrules._utils.errors import InputError
from softrules.export.onnx.graph import Graph
from softrules.export.onnx.inputs import add_category_input, add_number_input, build_lookup_table
from softrules.model import Model
from softrules.model.lowering import Input, lower_model

_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "exp": "Exp"}
_OPERATORS |= {"log": "Log", "at_least": "GreaterOrEqual", "where": "Where"}


def export_model(model: Model, coverage: float | None = None) -> bytes:
    """Return the serialized graph."""
    program = lower_model(model, coverage)
    bounds = dict(zip(("low", "high"), program.interval, strict=False))
    # A model that reads no column still needs one, to count the rows.
    inputs = program.inputs or {0: Input(model.schema.columns[0], [], None)}
    names = [feature.column.name for feature in inputs.values()]
    for name in names:
        if name in ("", "prediction", "probabilities", *bounds):
            raise InputError(f'ONNX cannot have an input named "{name}": rename it and refit')
    graph, metadata = Graph(set(names)), {"target": model.rules.target}
    translate_node = _Translator(graph, inputs).translate_node
    predicted = graph.add_node("Squeeze", translate_node(program.prediction), np.array([1]))
    labels = np.array(program.labels)
    if labels.dtype.kind not in "bif":
        labels = np.array(list(map(str, program.labels)), object)
    if labels.size:
        indices = graph.add_node("Cast", predicted, to=TensorProto.INT64)
        predicted = graph.add_node("Gather", labels, indices)
        metadata["classes"] = json.dumps(labels.tolist())
    graph.add_output("prediction", predicted, labels.dtype, ["n"])
    if model.rules.task.link.has_probability_outputs:
        shape: list[int | str] = ["n", len(model.rules.task.output_names)]
        graph.add_output("probabilities", translate_node(program.outputs), float, shape)
    for name, bound in bounds.items():
        values = graph.add_node("Squeeze", translate_node(bound), np.array([1]))
        graph.add_output(name, values, float, ["n"])
    return graph.serialize_model(metadata)


class _Translator:
    """Adds nodes to `graph`. An expression becomes a tensor of rows × elements."""

    def __init__(self, graph: Graph, inputs: dict[int, Input]) -> None:
        self.add_node = graph.add_node
        self.inputs = inputs
        self._values: dict[int, str] = {}
        self._missing_masks: dict[int, str] = {}
        self._results: dict[nodes.Expression, Any] = {}
        for j, feature in inputs.items():
            if feature.column.kind == "category":
                self._values[j] = add_category_input(graph, feature)
            else:
                self._values[j], self._missing_masks[j] = add_number_input(graph, feature)
        self._shape = graph.add_node("Shape", inputs[min(inputs)].column.name)  # rows × 1
        self._ones = graph.add_node("Expand", 1.0, self._shape)

    def translate_node(self, node: nodes.Expression) -> Any:
        """Return the name of the result of `node`, or the values of a constant."""
        add_node, translate_node = self.add_node, self.translate_node
        match node:
            case nodes.Step() | nodes.Products() if node in self._results:
                return self._results[node]
            case nodes.Step(value=value):
                return self._results.setdefault(node, translate_node(value))
            case nodes.Products():
                return self._results.setdefault(node, self._translate_products(node))
            case nodes.Constant(values):
                return [values]
            case nodes.Operation(operator, operands) if operator in _OPERATORS:
                return add_node(_OPERATORS[operator], *map(translate_node, operands))
            case nodes.Reduction("sum" | "max" | "argmax"):
                return self._translate_reduction(node)
            case nodes.Element(operand, index):
                return add_node("Gather", translate_node(operand), np.array([index]), axis=1)
            case nodes.Linear(operand, weights):
                return add_node("MatMul", translate_node(operand), np.array(weights, float).T)
            case nodes.Total(start, nodes.Products(products=())):
                return add_node("Mul", self._ones, translate_node(start))
            case nodes.Total(start, stage):
                points = [product.points for product in stage.products]
                totals = translate_node(start), add_node("MatMul", translate_node(stage), points)
                return add_node("Add", *totals)
        raise nodes.UnsupportedNodeError("ONNX", node)

    def _translate_reduction(self, node: nodes.Reduction) -> str:
        x = self.translate_node(node.operand)
        if node.excluded is not None:
            fill = self.add_node("Expand", 0 if node.operator == "sum" else -np.inf, self._shape)
            indices = self.add_node("Expand", np.array(node.excluded), self._shape)
            x = self.add_node("ScatterElements", x, indices, fill, axis=1)
        if node.operator == "argmax":
            return self.add_node("Cast", self.add_node("ArgMax", x, axis=1), to=TensorProto.DOUBLE)
        return self.add_node(f"Reduce{node.operator.title()}", x, np.array([1]))

    def _translate_products(self, stage: nodes.Products) -> str:
        values = dict(self._values)
        shifts = stage.shifts and self.translate_node(stage.shifts)
        for index, j in enumerate(stage.shifted_variables):
            shift = self.add_node("Gather", shifts, np.array([index]), axis=1)
            values[j] = self.add_node("Add", values[j], shift)
        factors = [self._translate_factor(f, values[f.variable]) for f in stage.factors]
        operands = ([factors[k] for k in p.factors] or [self._ones] for p in stage.products)
        return self.add_node("Concat", *map(self._multiply_all, operands), axis=1)

    def _translate_factor(self, factor: nodes.FactorNode, x: str) -> str:
        add_node = self.add_node
        value: Any
        match factor:
            case nodes.Lookup(j):
                return add_node("Gather", build_lookup_table(factor, self.inputs[j].codes), x)
            case nodes.Piecewise(knots=[(_, value)]):
                pass
            case nodes.Piecewise(knots=pairs):
                # The first value, plus each segment's rise times the fraction of it below x.
                knots, values = np.array(pairs, float).T
                fractions = add_node("Div", add_node("Sub", x, knots[:-1]), np.diff(knots))
                ramps, rises = add_node("Clip", fractions, 0, 1), np.diff(values)[:, None]
                value = add_node("Add", add_node("MatMul", ramps, rises), values[0])
            case nodes.Gaussian(terms=terms):
                complements = []
                for peak, width in terms:
                    distance = add_node("Div", add_node("Sub", x, peak), width)
                    exponent = add_node("Mul", add_node("Mul", distance, distance), -0.5)
                    complements.append(add_node("Sub", 1, add_node("Exp", exponent)))
                value = add_node("Sub", 1, self._multiply_all(complements or [1]))
            case _:
                raise nodes.UnsupportedNodeError("ONNX", factor)
        return add_node("Where", self._missing_masks[factor.variable], factor.missing, value)

    def _multiply_all(self, operands: list[Any]) -> Any:
        return reduce(partial(self.add_node, "Mul"), operands)
