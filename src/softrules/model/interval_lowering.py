"""A prediction interval as expressions, by the formula of `intervals.compute_intervals`."""

from functools import partial, reduce
from itertools import pairwise

from softrules._utils import expressions as nodes
from softrules._utils.expressions import Constant, Expression, Products, Step, apply_operator
from softrules.metrics.estimates import SpreadTerm
from softrules.model.fitted_model import Model
from softrules.model.margins import compute_score_shift, require_margins

SPREAD_ID = -1  # in place of the id of a line or rule


def lower_spread_columns(model: Model) -> Products:
    """Return a product for each term of the spread that reads a column."""
    indices = {column.name: j for j, column in enumerate(model.schema.columns)}
    factors: list[nodes.FactorNode] = []
    for term in require_margins(model).spread:
        if term.column is None:
            continue
        j = indices[term.column]
        if term.knots:
            pairs = tuple(zip(term.knots, term.values, strict=True))
            factors.append(nodes.Piecewise(j, term.missing, pairs))
        else:
            codes = (int(model.schema.columns[j].codes[x]) for x in term.categories)
            entries = tuple(zip(codes, term.values, strict=True))
            factors.append(nodes.Lookup(j, term.missing, entries, 0.0))
    products = tuple(nodes.Product(SPREAD_ID, (k,), (1.0,), 0.0) for k in range(len(factors)))
    return Products("spread_terms", products, tuple(factors))


def lower_interval(
    model: Model, score: Expression, prediction: Expression, columns: Products, coverage: float
) -> tuple[Expression, Expression]:
    """Return the lower and the upper bound. `columns` is the result of `lower_spread_columns`."""
    margins = require_margins(model)
    addends = [_lower_score_term(x, score) for x in margins.spread if x.column is None]
    if margins.power:
        addends.append(apply_operator("multiply", margins.power, score))
    if columns.products:
        addends.append(nodes.Total(Constant((0.0,)), columns))
    width: Expression = Constant((margins.interpolate_margin(coverage),))
    if addends:
        description = "The logarithm of the relative width of the prediction interval."
        spread = Step("log_spread", description, reduce(partial(apply_operator, "add"), addends))
        width = apply_operator("multiply", width, apply_operator("exp", spread))
    if shift := compute_score_shift(margins, coverage):
        shifted = model.rules.task.link.build_inverse(apply_operator("add", score, shift))
        width = _build_hypotenuse(width, apply_operator("subtract", shifted, prediction))
    width = Step("margin", f"Half the width of the {100 * coverage:g}% prediction interval.", width)
    low = apply_operator("subtract", prediction, width)
    if margins.stops_at_zero:
        is_nonnegative = apply_operator("at_least", prediction, 0.0)
        low = apply_operator("where", is_nonnegative, nodes.build_positive_part(low), low)
    return low, apply_operator("add", prediction, width)


def _lower_score_term(term: SpreadTerm, score: Expression) -> Expression:
    """Return the first value, plus each segment's rise times the fraction of it below `score`."""
    if len(term.knots) == 1:
        return Constant(term.values)
    widths, rises = (tuple(b - a for a, b in pairwise(x)) for x in (term.knots, term.values))
    rises = tuple(round(rise, 12) for rise in rises)  # without the noise of the subtraction
    offsets = apply_operator("subtract", score, Constant(term.knots[:-1]))
    description = "The position of the total in each segment of the interval's spread."
    fractions = Step("position", description, apply_operator("divide", offsets, Constant(widths)))
    is_above = apply_operator("at_least", fractions, 1.0)
    ramps = apply_operator("where", is_above, 1.0, nodes.build_positive_part(fractions))
    return apply_operator("add", term.values[0], nodes.Linear(ramps, (rises,)))


def _build_hypotenuse(first: Expression, second: Expression) -> Expression:
    squares = (apply_operator("multiply", side, side) for side in (first, second))
    total = apply_operator("add", apply_operator("add", *squares), 1e-300)  # so the log is finite
    return apply_operator("exp", apply_operator("multiply", 0.5, apply_operator("log", total)))
