"""A rule base lowered to the few operations that the engine and `lowering` work from.

score = base + Σ points × Π factors, over the products of every stage. A factor is a function of
one input. A rule is one product of its memberships. A line is a product of one factor, whose
values are its points, for each score that it affects.
"""

from collections.abc import Iterator
from typing import NamedTuple

from softrules._utils.expressions import Product
from softrules.model import structure
from softrules.model.structure import Condition, LayerShift, Line, RuleStructure, Variable
from softrules.tasks.links import Link


class PiecewiseFactor(NamedTuple):
    """Linear between the increasing `knots`, and constant beyond them."""

    variable: int
    knots: tuple[float, ...]
    values: tuple[float, ...]
    missing: float


class LookupFactor(NamedTuple):
    """A value for each code in `categories`. Any other category, seen or not, gets `other`."""

    variable: int
    categories: tuple[int, ...]
    values: tuple[float, ...]
    other: float
    missing: float


class GaussianFactor(NamedTuple):
    """1 - Π(1 - exp(-(x - peak)² / (2 width²))), over Gaussian terms."""

    variable: int
    peaks: tuple[float, ...]
    widths: tuple[float, ...]
    missing: float


Factor = PiecewiseFactor | LookupFactor | GaussianFactor


class Stage(NamedTuple):
    """The next stage reads the clamped inputs plus products · `shift`.weights · its projection."""

    factors: tuple[Factor, ...]
    products: tuple[Product, ...]
    shift: LayerShift | None


class Plan(NamedTuple):
    """`clamps` holds the bounds that some inputs are clipped to before the first stage."""

    base: tuple[float, ...]
    stages: tuple[Stage, ...]
    clamps: dict[int, tuple[float, float]]
    link: Link


def build_plan(rules: RuleStructure) -> Plan:
    """Return the plan of `rules`, with a stage per layer. The first stage has the lines too."""
    stages = []
    for depth, layer in enumerate(rules.layers, 1):
        indices: dict[Factor, int] = {}
        lines = rules.lines if depth == 1 else ()
        products = [product for line in lines for product in _expand_line(rules, line, indices)]
        for rule in layer.rules:
            factors = (build_factor(rules.variables[c.variable], c) for c in rule.conditions)
            factor_indices = tuple(indices.setdefault(f, len(indices)) for f in factors)
            products.append(Product(rule.id, factor_indices, rule.points, rule.coverage))
        has_shift = depth < len(rules.layers) and layer.rules
        stages.append(Stage(tuple(indices), tuple(products), layer.shift if has_shift else None))
    clamps = {j: (v.peaks[0], v.peaks[-1]) for j, v in enumerate(rules.variables) if v.widths}
    return Plan(rules.base, tuple(stages), clamps, rules.task.link)


def build_factor(variable: Variable, condition: Condition) -> Factor:
    """Return the membership function of `condition`."""
    j, terms, missing = condition.variable, condition.terms, condition.missing
    if variable.kind == "category":
        other = float(condition.negated)
        return LookupFactor(j, terms, (1 - other,) * len(terms), other, missing)
    if variable.widths:
        peaks = tuple(variable.peaks[term] for term in terms)
        return GaussianFactor(j, peaks, tuple(variable.widths[term] for term in terms), missing)
    knots, memberships = zip(*structure.compute_knots(variable, condition), strict=True)
    return PiecewiseFactor(j, knots, memberships, missing)


def _expand_line(rules: RuleStructure, line: Line, indices: dict[Factor, int]) -> Iterator[Product]:
    """Yield a product for each score that `line` affects, and add its factor to `indices`."""
    for score in range(len(rules.base)):
        values = tuple(points[score] for points in line.points)
        missing = line.missing[score] if line.missing else 0.0
        if any(values) or missing:
            factor: Factor = PiecewiseFactor(line.variable, line.corners, values, missing)
            if rules.variables[line.variable].kind == "category":
                codes = tuple(map(int, line.corners))
                factor = LookupFactor(line.variable, codes, values, 0.0, missing)
            one_hot = (0.0,) * score + (1.0,) + (0.0,) * (len(rules.base) - score - 1)
            mean = line.mean[score] if line.mean else 0.0
            yield Product(line.id, (indices.setdefault(factor, len(indices)),), one_hot, mean)
