"""The translation of expression nodes to SQL, with a scalar for each element of a vector."""

import math
from itertools import pairwise
from typing import NamedTuple

from softrules._utils import expressions as nodes
from softrules.export.names import Namespace, describe_components
from softrules.export.sql.base_dialect import Branches
from softrules.export.sql.query import BREAK, Query, build_case, join_terms
from softrules.model.rulebase import RuleBase

_MAX_TERM_COLUMNS = 500  # Gaussian terms that get a column, and so are computed only once
_RESERVED_COLUMNS = 60  # for the copied columns and the reasons
_MAX_DISTANCE = 30  # in widths from a peak; beyond it a membership is 0 and EXP may fail
_MAX_EXPONENT = 500  # beyond about 700, EXP is an error in PostgreSQL and MySQL
_TEMPLATES = {"subtract": "{} - {}", "divide": "{} / {}", "log": "LN({})", "at_least": "{} >= {}"}
# By node kind. Any other node needs no parentheses.
_PRECEDENCE = {"at_least": 0, "add": 1, "subtract": 1, "multiply": 2, "divide": 2}
_PRECEDENCE |= dict.fromkeys(("sum", "linear", "total", "element"), 1)


class _Terms(NamedTuple):
    """The Gaussian terms of a stage that have a column, whose name starts with `stem`."""

    stem: str
    max_count: int
    columns: dict[tuple[str, float, float], tuple[str, str]]  # (input, peak, width) to (name, SQL)


class ProductColumn(NamedTuple):
    """A product, its SQL for any later step, and each factor's variable index and SQL."""

    product: nodes.Product
    value: str
    factors: list[tuple[int, str]]


class Translator:
    """Adds steps to `query`. For reasons `by_column`, each condition of a rule gets a column."""

    def __init__(self, query: Query, rules: RuleBase, inputs: dict[int, str], by_column: bool):
        self.query = query
        self.dialect = query.dialect
        self.variables = rules.variables
        self.inputs = inputs
        self.by_column = by_column
        self.products: list[ProductColumn] = []
        self._descriptions = describe_components(rules)
        self._names = Namespace(query.columns)
        self._columns: dict[nodes.Expression, list[str]] = {}
        # How many more columns a fenced step can store. An input's text takes 5 doubles' bytes.
        input_size = sum(5 if rules.variables[j].kind == "category" else 2 for j in inputs)
        reserved = input_size + 4 * len(rules.base) + _RESERVED_COLUMNS
        self.capacity = self.dialect.max_stored_columns - reserved

    def translate_node(self, node: nodes.Expression) -> list[str]:
        """Return the SQL of each element of `node`, after adding the steps that it needs."""
        query = self.query
        match node:
            case nodes.Step() | nodes.Products() if node in self._columns:
                return self._columns[node]
            case nodes.Step():
                return self._columns.setdefault(node, self._add_step(node))
            case nodes.Products():
                return self._columns.setdefault(node, self._add_products(node))
            case nodes.Constant(values):
                return [str(x) if type(x) is int else self.dialect.format_number(x) for x in values]
            case nodes.Operation(operator, (first, *others)):
                precedence = _PRECEDENCE.get(operator, -1)
                operands = [self._translate_operand(first, precedence)]
                operands += [self._translate_operand(x, precedence + 1) for x in others]
                size = max(map(len, operands))
                rows = zip(*(x * (size // len(x)) for x in operands), strict=True)
                return [self._apply_operator(node, *row) for row in rows]
            case nodes.Reduction("sum" | "max" | "argmax" as operator, operand, excluded):
                items = {i: x for i, x in enumerate(self.translate_node(operand)) if i != excluded}
                if operator == "argmax":
                    return [query.build_argmax(items.items())]
                reduce = query.build_sum if operator == "sum" else self.dialect.build_max
                return [reduce(list(items.values()))]
            case nodes.Element(operand, index):
                return [self.translate_node(operand)[index]]
            case nodes.Linear(operand, weights):
                elements = self._translate_operand(operand, 2)
                return [query.build_dot(row, elements) for row in weights]
            case nodes.Total(start, stage):
                starts, columns = self.translate_node(start), self.translate_node(stage)
                points = [[p.points[k] for p in stage.products] for k in range(len(starts))]
                totals = (query.build_dot(points[k], columns, x) for k, x in enumerate(starts))
                return list(map(self.dialect.float_result.format, totals))
        raise nodes.UnsupportedNodeError("SQL", node)

    def _translate_operand(self, node: nodes.Expression, min_precedence: int) -> list[str]:
        needs_parentheses = _PRECEDENCE.get(nodes.get_node_kind(node), 3) < min_precedence
        return [f"({x})" if needs_parentheses else x for x in self.translate_node(node)]

    def _apply_operator(self, node: nodes.Operation, x: str, *others: str) -> str:
        match node.operator:
            case "add":
                return join_terms(x, *others)
            case "multiply":
                signs = {self.dialect.format_number(1): "", self.dialect.format_number(-1): "-"}
                is_signed_name = x in signs and others[0].isidentifier()
                return signs[x] + others[0] if is_signed_name else f"{x} * {others[0]}"
            case "exp":
                return f"EXP({self.dialect.build_clip(x, -_MAX_EXPONENT, _MAX_EXPONENT)})"
            case "where":
                return build_case([(x, others[0])], others[1])
            case operator if operator in _TEMPLATES:
                return _TEMPLATES[operator].format(x, *others)
        raise nodes.UnsupportedNodeError("SQL", node)

    def _add_step(self, step: nodes.Step) -> list[str]:
        values = self.translate_node(step.value)
        names = [f"{step.name}_{k + 1}" for k in range(len(values))] if values[1:] else [step.name]
        columns = dict(zip(map(self._names.register_name, names), values, strict=True))
        # A layer's outputs share the step of its scores, since MySQL limits the step count.
        self.query.add_step(step.name, step.description, columns, merge=bool(self.products))
        return list(columns)

    def _add_products(self, stage: nodes.Products) -> list[str]:
        query = self.query
        shifts = self.translate_node(stage.shifts) if stage.shifts else []
        # If a fenced step cannot store the products, the next step computes them without a fence.
        # Reasons then repeat their SQL, so its operands need names that no later layer replaces.
        is_stored = len(stage.products) + self.by_column * len(stage.factors) <= self.capacity
        prefix = "" if is_stored else stage.name.removesuffix("products")
        inputs = self.inputs | {j: f"{prefix}shifted_{j + 1}" for j in stage.shifted_variables}
        offsets = zip(stage.shifted_variables, shifts, strict=True)
        shifted = {inputs[j]: f"{self.inputs[j]} + ({shift})" for j, shift in offsets}
        query.add_step("shifted", "The numbers as the next layer reads them.", shifted)
        max_term_count = min(_MAX_TERM_COLUMNS, self.dialect.max_columns - len(query.columns))
        terms = _Terms(f"{prefix}term", min(max_term_count, self.capacity - len(shifted)), {})
        factors = [self._translate_factor(f, inputs[f.variable], terms) for f in stage.factors]
        term_columns = dict(terms.columns.values())
        query.add_step("terms", "Each term's membership, from 0 to 1.", term_columns)
        if self.by_column and is_stored:
            memberships = {}
            for k in sorted({k for p in stage.products if len(p.factors) > 1 for k in p.factors}):
                name = self._names.register_name(f"condition_{k + 1}")
                memberships[name], factors[k] = query.build_product([factors[k]]), name
            query.add_step("conditions", "Each condition's membership, from 0 to 1.", memberships)
        columns = {}
        for product in stage.products:
            stem, description = self._descriptions[product.id]
            name = self._names.register_name(stem)
            columns[name] = query.build_product([factors[k] for k in product.factors])
            query.notes[name] = self.dialect.format_comment(f"{product.id}: {description}") + BREAK
            pairs = [(stage.factors[k].variable, factors[k]) for k in product.factors]
            value = name if is_stored else f"({columns[name]})"
            self.products.append(ProductColumn(product, value, pairs))
        comment = "The points of each line, and how well each rule is met, from 0 to 1."
        query.add_step(stage.name, comment, columns, fence=is_stored)
        self.capacity -= len(columns) if is_stored else len(shifted) + len(term_columns)
        return list(columns)

    def _translate_factor(self, factor: nodes.FactorNode, x: str, terms: _Terms) -> str:
        format_number = self.dialect.format_number
        branches = [(f"{x} IS NULL", format_number(factor.missing))]
        match factor:
            case nodes.Piecewise(knots=knots):
                branches += self._build_ramps(knots, x)
                return build_case(branches, format_number(knots[-1][1]))
            case nodes.Lookup(variable, _, entries, default):
                groups: dict[float, list[str]] = {}
                for code, value in entries:
                    groups.setdefault(value, []).append(self.variables[variable].terms[code])
                for value, texts in groups.items():
                    is_listed = f"{x} IN {self.dialect.format_texts(texts)}"
                    branches.append((is_listed, format_number(value)))
                return build_case(branches, format_number(default))
            case nodes.Gaussian(terms=shapes):
                complements = (f"(1 - {self._build_gaussian(x, *s, terms)})" for s in shapes)
                return build_case(branches, f"1 - {' * '.join(complements) or 1}")
        raise nodes.UnsupportedNodeError("SQL", factor)

    def _build_gaussian(self, x: str, peak: float, width: float, terms: _Terms) -> str:
        """Return a membership, or its column in `terms` while there is capacity for one."""
        dialect, key = self.dialect, (x, peak, width)
        if key not in terms.columns:
            offset = join_terms(x, dialect.format_number(-peak))
            distance = f"({offset}) / {dialect.format_number(width)}"
            clipped = dialect.build_clip(distance, -_MAX_DISTANCE, _MAX_DISTANCE)
            value = f"EXP(-0.5 * POWER({dialect.flush.format(clipped)}, 2))"
            if len(terms.columns) >= terms.max_count:
                return value
            terms.columns[key] = f"{terms.stem}_{len(terms.columns) + 1}", value
        return terms.columns[key][0]

    def _build_ramps(self, knots: nodes.Pairs, x: str) -> Branches:
        format_number = self.dialect.format_number
        branches = [(f"{x} <= {format_number(knots[0][0])}", format_number(knots[0][1]))]
        for (start, y0), (end, y1) in pairwise(knots):
            fraction = f"({join_terms(x, format_number(-start))})" if start else x
            if (width := _compute_difference(end, start)) != 1:
                fraction += f" / {format_number(width)}"
            rise = format_number(_compute_difference(y1, y0))
            ramp = join_terms(format_number(y0), f"{rise} * {fraction}")
            shorter = {(0, 1): fraction, (1, 0): f"1 - {fraction}", (y0, y0): format_number(y1)}
            branches.append((f"{x} < {format_number(end)}", shorter.get((y0, y1), ramp)))
        return branches


def _compute_difference(left: float, right: float) -> float:
    """Return `left` - `right` in 12 digits, such as 0.2 for 0.3 - 0.1, if that is as accurate."""
    rounded = float(f"{left - right:.12g}")
    return rounded if math.isclose(rounded, left - right, rel_tol=1e-13) else left - right
