"""A model as the expression tree that every export translates."""

from typing import NamedTuple

from softrules._utils import expressions as nodes
from softrules._utils.expressions import Expression, Linear, Products, Step, apply_operator
from softrules.model.fitted_model import Model
from softrules.model.interval_lowering import lower_interval, lower_spread_columns
from softrules.model.plan import Factor, GaussianFactor, LookupFactor, PiecewiseFactor, build_plan
from softrules.model.structure import LayerShift
from softrules.schema.columns import Column


class Input(NamedTuple):
    """A column that factors read, the category `codes` that they list, and its clipping bounds."""

    column: Column
    codes: list[int]
    bounds: tuple[float, float] | None


class Program(NamedTuple):
    """A model's `inputs` by variable index, and the roots of its tree.

    `prediction` is an index into `labels` if there are any, and otherwise the predicted value.
    `interval` holds the lower and the upper bound of a prediction interval, if one was requested.
    """

    inputs: dict[int, Input]
    scores: Expression
    outputs: Expression
    prediction: Expression
    labels: tuple[bool | int | float | str, ...]
    credit_score: Expression | None
    interval: tuple[Expression, ...]


def lower_model(model: Model, coverage: float | None = None) -> Program:
    """Return the program of `model`, with a prediction interval if `coverage` is given."""
    plan = build_plan(model.rules)
    scores: Expression = nodes.Constant(plan.base)
    stages: list[Products] = []
    for depth, stage in enumerate(plan.stages, 1):
        prefix = f"layer_{depth}_" if len(plan.stages) > 1 else ""
        factors = tuple(map(lower_factor, stage.factors))
        products = Products(f"{prefix}products", stage.products, factors)
        if stages and (shift := plan.stages[depth - 2].shift):
            products = _add_shifts(products, stages[-1], shift)
        stages.append(products)
        name = "scores" if depth == len(plan.stages) else f"{prefix}scores"
        scores = Step(name, "The total points.", nodes.Total(scores, products))
    description = "The probability of each class, or the predicted value."
    outputs = Step("outputs", description, plan.link.build_inverse(scores))
    interval: tuple[Expression, ...] = ()
    if coverage is not None:
        stages.append(lower_spread_columns(model))
        interval = lower_interval(model, scores, outputs, stages[-1], coverage)
    codes: dict[int, set[int]] = {}
    for factor in (factor for products in stages for factor in products.factors):
        entries = factor.entries if isinstance(factor, nodes.Lookup) else ()
        codes.setdefault(factor.variable, set()).update(dict(entries))
    columns = model.schema.columns
    inputs = {j: Input(columns[j], sorted(codes[j]), plan.clamps.get(j)) for j in sorted(codes)}
    prediction = model.rules.task.build_prediction(outputs, model.decision)
    credit_score = None
    if scale := model.rules.scale:
        scaled = apply_operator("multiply", scale.factor, scores)
        credit_score = apply_operator("add", scale.offset, scaled)
    labels = model.labels.values if model.labels else ()
    return Program(inputs, scores, outputs, prediction, labels, credit_score, interval)


def lower_factor(factor: Factor) -> nodes.FactorNode:
    """Return the node of `factor`, or raise a TypeError if its type is unknown."""
    match factor:
        case PiecewiseFactor(j, knots, values, missing):
            return nodes.Piecewise(j, missing, tuple(zip(knots, values, strict=True)))
        case LookupFactor(j, codes, values, default, missing):
            return nodes.Lookup(j, missing, tuple(zip(codes, values, strict=True)), default)
        case GaussianFactor(j, peaks, widths, missing):
            return nodes.Gaussian(j, missing, tuple(zip(peaks, widths, strict=True)))
    raise TypeError(f"the factor type {type(factor).__name__} has no expression node")


def _add_shifts(stage: Products, previous: Products, shift: LayerShift) -> Products:
    """Return `stage` with the `previous` stage's nonzero shifts of the variables that it reads."""
    columns = list(zip(*shift.projection, strict=True))
    variables = sorted(j for j in {f.variable for f in stage.factors} if any(columns[j]))
    if not variables:
        return stage
    signals = Linear(previous, tuple(zip(*shift.weights, strict=True)))
    step = Step(previous.name.replace("products", "outputs"), "The layer's outputs.", signals)
    shifts = Linear(step, tuple(columns[j] for j in variables))
    return Products(stage.name, stage.products, stage.factors, tuple(variables), shifts)
