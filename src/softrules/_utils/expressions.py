"""The expression tree that the exports translate. Importing it loads no NumPy.

An expression gives a vector of numbers for each row. In an `Operation`, a vector of one element
is broadcast to the length of the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

Pairs = tuple[tuple[float, float], ...]


class UnsupportedNodeError(NotImplementedError):
    """A `translator` has no case for the type or the operator of `node`."""

    def __init__(self, translator: str, node: object) -> None:
        super().__init__(f"{translator} cannot translate the node {get_node_kind(node)!r}")


class FactorNode(Struct, frozen=True):
    """A function of the input at index `variable`, which is `missing` for a missing value."""

    variable: int
    missing: float


class Piecewise(FactorNode, frozen=True):
    """Linear between the increasing (input, value) `knots`, and constant beyond them."""

    knots: Pairs


class Lookup(FactorNode, frozen=True):
    """The value of a category among the (code, value) `entries`, or else `default`."""

    entries: tuple[tuple[int, float], ...]
    default: float


class Gaussian(FactorNode, frozen=True):
    """1 - Π(1 - exp(-(x - peak)² / (2 width²))), over the (peak, width) `terms`."""

    terms: Pairs


class Product(NamedTuple):
    """The line or rule `id`, as indices into its stage's factors. `mean` is its training mean."""

    id: int
    factors: tuple[int, ...]
    points: tuple[float, ...]
    mean: float


class Expression(Struct, frozen=True):
    """The base class of the nodes that give a vector."""


class Constant(Expression, frozen=True):
    """Floats for arithmetic, or integers for indices."""

    values: tuple[float, ...]


class Operation(Expression, frozen=True):
    """An elementwise `operator`: add, subtract, multiply, divide, exp, log or where.

    The operands of where are a condition, which is an at_least operation, and two values.
    """

    operator: str
    operands: tuple[Expression, ...]


class Reduction(Expression, frozen=True):
    """The sum, max or argmax (the first, in a tie) of `operand` without the index `excluded`."""

    operator: str
    operand: Expression
    excluded: int | None = None


class Element(Expression, frozen=True):
    operand: Expression
    index: int


class Linear(Expression, frozen=True):
    """The dot product of `operand` with each row of `weights`."""

    operand: Expression
    weights: tuple[tuple[float, ...], ...]


class Step(Expression, frozen=True, eq=False):
    """A `value` that is computed once. Its `name` is a lowercase identifier, unique in the tree."""

    name: str
    description: str
    value: Expression


class Products(Expression, frozen=True, eq=False):
    """The values of `products`, after `shifts` are added to the inputs `shifted_variables`."""

    name: str
    products: tuple[Product, ...]
    factors: tuple[FactorNode, ...]
    shifted_variables: tuple[int, ...] = ()
    shifts: Expression | None = None


class Total(Expression, frozen=True):
    """`start` + Σ points × product, over the products of `stage`."""

    start: Expression
    stage: Products


def apply_operator(operator: str, *operands: Expression | float) -> Operation:
    """Return the `Operation` on `operands`, of which a number becomes a `Constant`."""
    nodes = (x if isinstance(x, Expression) else Constant((x,)) for x in operands)
    return Operation(operator, tuple(nodes))


def build_positive_part(operand: Expression) -> Operation:
    """Return max(`operand`, 0), elementwise."""
    return apply_operator("where", apply_operator("at_least", operand, 0.0), operand, 0.0)


def get_node_kind(node: object) -> str:
    """Return the operator of `node`, or else its class name in lower case."""
    return getattr(node, "operator", type(node).__name__.lower())


def serialize_node(node: Any, steps: dict[str, Any], convert: Callable[[Any, Any], Any]) -> Any:
    """Return `node` as plain data, which `convert(node, data)` may check or replace.

    An expression is [kind, *fields], a constant of one element is its number, and a factor is a
    dictionary. A `Step` or `Products` is its name, under which its value is added to `steps`.
    """
    fields: Any
    match node:
        case Step() | Products() if node.name in steps:
            return node.name
        case Step(name, _, value):
            steps[name] = serialize_node(value, steps, convert)
            return name
        case Products(name, products, factors, variables, shifts):
            fields = [serialize_node(x, steps, convert) for x in (shifts, *factors)]
            data = [list(map(Product._asdict, products)), fields[1:], variables, fields[0]]
            steps[name] = convert(node, ["products", *data])
            return name
        case FactorNode():
            return convert(node, {"kind": get_node_kind(node)} | asdict(node))
        case Constant((value,)):
            return value
        case Constant(fields) | Operation(_, fields):
            pass
        case Expression():
            fields = [value for key, value in asdict(node).items() if key != "operator"]
        case _:
            return node
    fields = [serialize_node(field, steps, convert) for field in fields]
    return convert(node, [get_node_kind(node), *fields])
