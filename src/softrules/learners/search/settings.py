"""The search's options and hyperparameters. `python -m benchmarks.constants` varies the latter."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from softrules._utils.arrays import IntArray
from softrules.model.structure import Variable
from softrules.tasks.losses.base import Loss


class Penalties(NamedTuple):
    """The loss reduction, in nats, that each element of a model must achieve to be selected."""

    refinement: float = 0.85  # an additional ramp or category list in a line
    column: float = 0.22  # a refinement, per nat of its column's description length
    rule: float = 0.8
    condition: float = 0.55  # each condition of a rule, per nat of its description length
    broad_condition: float = 2.0  # per nat by which it excludes too few rows
    off_grid: float = 0.45  # each end of a ramp that is not at one of the column's terms
    steep_ramp: float = 0.8  # per nat by which it is narrower than its column
    band: float = 1.8  # a condition that rises and then falls
    spike: float = 10.0  # a coefficient for one nonzero value inside a column's range
    category_list: float = 0.65  # per nat of its description length
    extra_category: float = 0.4  # each additional category that a rule lists, and "or missing"
    extra_score: float = 0.12  # each additional class that gets a coefficient


class Thresholds(NamedTuple):
    """The evidence, in nats, without which a line loses a feature. See `support.py`."""

    weak: float = 0.5  # a bend, and the points of a sparse category
    moderate: float = 2.0  # a turn, and the points of a special code or a missing value
    strong: float = 4.0  # each direction of a zigzag, or one against the column's marginal trend


class Hyperparameters(NamedTuple):
    """The penalties, priors and iteration limits. The defaults are those for two classes."""

    penalties: Penalties = Penalties()
    thresholds: Thresholds = Thresholds()
    class_penalty: float = 0.08  # the growth of a refinement's penalty with the class count
    false_lines: float = 1.1  # the expected number of null columns that get a line
    weak_effect_lines: float = 0.4  # added to it for each of up to 3 columns with a weak effect
    min_line_penalty: float = 0.2  # in nats
    min_gain: float = 0.0001  # the fraction of the loss that every line and rule must also gain
    length_penalty: float = 0.0  # per printed condition, in √(loss × null loss); applied last
    swap_penalty: float = 0.5
    no_line_penalty: float = 1.5  # a rule's condition on a column without a line; never discounted
    # Penalties decrease with these powers of the classes' dispersion, the remaining fraction of the
    # loss, and the number of selected rules (a refinement's with half that power).
    dispersion_power: float = 0.8
    loss_power: float = 0.15
    rules_power: float = 0.6
    few_rules: float = 3  # With fewer, rules are no evidence that more columns interact.

    # Initial prior variances of coefficients, and their weights in degrees of freedom.
    slope_variance: float = 0.7
    slope_weight: float = 2.0
    max_variance: float = 27.0
    level_variance: float = 0.7  # this and the next two are multiples of the slopes' variance
    refinement_variance: float = 0.45
    rule_variance: float = 0.8
    kind_weight: float = 5.0
    column_weight: float = 2.0  # shrinks each column's variance toward that of its kind
    selected_weight: float = 0.45  # the same for each refinement and rule, in the final fit
    selection_dof: float = 1.2  # the degrees of freedom that selection uses, per nat of penalty
    min_wald: float = 0.32  # a coefficient under this many squared standard errors becomes 0

    max_levels: float = 12  # the number of categories that can start with a coefficient each

    n_rounds: float = 15
    n_parents: float = 10  # partial rules scanned per round
    n_candidates: float = 16  # new rules evaluated exactly per round
    initial_steps: float = 3  # selection steps in the first round; each round adds one
    max_steps: float = 12
    excess_fraction: float = 0.3  # by which the search may temporarily exceed `max_rules`
    stall_tolerance: float = 0.003  # a round that gains less than this fraction of the loss stalls
    stall_floor: float = 0.08  # the fraction of the null loss added to the loss in that test
    rejection_decay: float = 0.35  # multiplies a rule's estimated gain per rejection of its columns
    explained_fraction: float = 0.6  # of a single condition, by its column's line
    drop_loss_correction: float = 0.16  # for the quadratic model, per squared coefficient


CLASSIFICATION_DEFAULTS = Hyperparameters()
# A page of many classes prints each number once per class.
MULTICLASS_DEFAULTS = Hyperparameters(rules_power=0.0, length_penalty=0.0022, min_wald=1.15)
# Regression targets mostly vary smoothly, and where a few columns interact, more tend to.
REGRESSION_DEFAULTS = Hyperparameters(
    Penalties(condition=0.42, off_grid=0.4, steep_ramp=1.8, category_list=0.8),
    weak_effect_lines=0.1,
    no_line_penalty=2.0,
    few_rules=1,
    loss_power=0.05,
    selection_dof=2.0,
    excess_fraction=0.6,
    stall_tolerance=0.0015,
    min_wald=0.55,
    stall_floor=0.1,
    length_penalty=0.0018,
)


class SearchSettings(NamedTuple):
    """The options of one search."""

    max_rules: int
    max_conditions: int
    n_terms: int
    user_variables: Mapping[int, Variable]  # by column index
    directions: IntArray  # per column: 1 if the score must not decrease in it, -1 the reverse, or 0
    n_jobs: int | None
    special_codes: Mapping[int, Collection[float]] = {}  # by column index
    missing_indicator: bool = True  # whether a missing value can get its own points
    hyperparameters: Hyperparameters | None = None

    def get_hyperparameters(self, loss: Loss) -> Hyperparameters:
        return self.hyperparameters or get_defaults(loss)


def get_defaults(loss: Loss) -> Hyperparameters:
    if loss.has_dispersion:
        return REGRESSION_DEFAULTS
    return MULTICLASS_DEFAULTS if loss.n_scores > 1 else CLASSIFICATION_DEFAULTS
