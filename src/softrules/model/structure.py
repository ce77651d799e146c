"""The immutable parts of a rule base. Every number is in the data's own units."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from softrules._utils.translation import Language
from softrules.metrics.estimates import ScoreScale
from softrules.schema.columns import ColumnKind
from softrules.tasks.base import LossSpec, Task
from softrules.tasks.decision import Matrix
from softrules.tasks.links import LINKS, LinkName
from softrules.tasks.registry import TASKS, TaskName


class Variable(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A feature and its named terms.

    A category has a crisp term per value. A number or date has a term per peak, and a value
    beyond the outer peaks counts as the nearest. With `widths` the terms are Gaussian, and OR is
    1 - Π(1 - membership). Without, they are linear between neighbouring peaks, and OR is their sum.
    With `ends`, a linear term has membership 1 from its peak to its end.
    `monotone` is 1 where the score may never fall as the feature rises, and -1 for the reverse.
    `rare` are the categories that are named only if they have points, and `order` is the declared
    order of the categories, if any. Both hold indices into `terms`. `has_missing` is true if
    training had missing values.
    """

    name: str
    kind: ColumnKind
    terms: tuple[str, ...]
    peaks: tuple[float, ...] = ()
    widths: tuple[float, ...] = ()
    ends: tuple[float, ...] = ()
    monotone: int = 0
    rare: tuple[int, ...] = ()
    order: tuple[int, ...] = ()
    has_missing: bool = False


class Condition(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The variable at index `variable` is any of `terms`.

    `missing` is the membership of a missing value. `negated` is for categories: any value outside
    `terms` is a member, an unseen one too. With `corners`, which are (value, membership) knots, a
    number follows the condition's own ramp or trapezoid, and its one term only names that shape.
    """

    variable: int
    terms: tuple[int, ...]
    missing: float = 0.0
    negated: bool = False
    corners: tuple[tuple[float, float], ...] = ()


class Line(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The main effect of the variable at index `variable`. The average row gets about 0.

    `points` is knots × scores. A number's points are linear between its increasing knots,
    `corners`, and constant beyond them. A category's `corners` are indices into its terms, and any
    other category gets 0. So does a missing value, unless `missing` has points for it.

    `errors` and `missing_errors` are standard errors. `mean` is the mean training contribution to
    each score, and `spread` the standard deviation of its contributions over all scores.
    `codes` are the knots that are spikes or special codes: repeated values with their own points.

    An `adjusted` line runs against its column's marginal trend. `twins` are the indices of the
    variables that duplicate this one in training and have no line. `row_counts` is the training
    weight at each knot, or of each of a category's terms, and then of missing values. It is empty,
    or None in part, where that is unknown.
    """

    id: int
    variable: int
    corners: tuple[float, ...]
    points: Matrix
    missing: tuple[float, ...] = ()
    errors: Matrix = ()
    mean: tuple[float, ...] = ()
    spread: float = 0.0
    missing_errors: tuple[float, ...] = ()
    codes: tuple[float, ...] = ()
    adjusted: bool = False
    twins: tuple[int, ...] = ()
    row_counts: tuple[float | None, ...] = ()


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Fires as the product of its memberships, and adds `points` × firing to each score.

    `id` stays with the rule through edits. `coverage` is its mean firing on the training rows.
    `errors` are the standard errors of `points`. `row_count` is the sum of weight × firing there.
    """

    id: int
    conditions: tuple[Condition, ...]
    points: tuple[float, ...]
    coverage: float
    errors: tuple[float, ...] = ()
    row_count: float | None = None


class LayerShift(Struct, frozen=True, forbid_unknown_fields=True):
    """What a layer adds to the next layer's input: firings · weights · projection.

    `weights` is rules × classes. `projection` is classes × variables, and zero for categories.
    """

    weights: Matrix
    projection: Matrix


class Layer(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    rules: tuple[Rule, ...]
    shift: LayerShift | None = None


def compute_knots(variable: Variable, condition: Condition) -> list[tuple[float, float]]:
    """Return a `condition` on linear terms as (value, membership) knots."""
    if condition.corners:
        return list(condition.corners)
    knots: dict[float, float] = {}
    for term, end in enumerate((variable.ends or variable.peaks)[:-1]):
        left, right = float(term in condition.terms), float(term + 1 in condition.terms)
        if left != right:
            knots |= {end: left, variable.peaks[term + 1]: right}
    return list(knots.items()) or [(variable.peaks[0], float(0 in condition.terms))]


class RuleStructure(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """score = base + Σ each line's points + Σ points × firing, over the rules of every layer.

    The task decides the number of scores, and the `link` turns them into outputs. `loss` is the
    likelihood by which points are refitted and recalibrated. There is a variable per schema column,
    in order, whether or not a rule uses it. `units` pairs the name of a column or the target with
    its unit in the training table, such as "%". `row_count` is the total training weight.
    """

    target: str
    classes: tuple[str, ...]
    variables: tuple[Variable, ...]
    base: tuple[float, ...]
    layers: tuple[Layer, ...]
    language: Language = "en"
    temperature: float = 1.0  # the learner's raw consequents are points × this; for inspection only
    lines: tuple[Line, ...] = ()
    link: LinkName = "logit"
    event: int = 1
    scale: ScoreScale | None = None
    units: tuple[tuple[str, str], ...] = ()
    task_name: TaskName = field(default="classification", name="task")
    loss: LossSpec = LossSpec("log_loss")
    row_count: float | None = None
    nonnegative: bool = False  # whether the identity link gives 0 for a negative score

    @cached_property
    def task(self) -> Task:
        link = LINKS[self.link](self.event, self.nonnegative)
        return TASKS[self.task_name](self.target, self.classes, link)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for layer in self.layers for rule in layer.rules)

    @cached_property
    def used_indices(self) -> tuple[int, ...]:
        """The indices of the variables that some line or rule uses."""
        conditions = (c.variable for rule in self.rules for c in rule.conditions)
        return tuple(sorted({*conditions, *(line.variable for line in self.lines)}))

    def __len__(self) -> int:
        return len(self.lines) + len(self.rules)

    def __iter__(self) -> Iterator[Any]:
        return iter((*self.lines, *self.rules))
