"""The components of an `EvaluationRecord`. Importing them loads no NumPy."""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Meta, Struct

from softrules._utils.errors import InputError


class Estimate(Struct, frozen=True, forbid_unknown_fields=True):
    """A metric and its 95% confidence interval."""

    value: float
    low: float
    high: float


class CalibrationBin(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The mean prediction and the mean target of rows with similar predictions."""

    predicted: float
    observed: float
    rows: int
    span: tuple[float, float] | None = None  # the range of the predictions
    interval: tuple[float, float] | None = None  # the 95% interval of `observed`
    errors: tuple[float, ...] = ()  # percentiles 5, 25, 50, 75 and 95 of regression residuals


class OperatingPoint(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The metrics at one threshold on the event's probability."""

    threshold: float
    recall: float
    specificity: float
    precision: float | None
    flagged: float  # the fraction of rows at or above the threshold
    net_benefit: float | None = None  # (true positives - false positives × threshold odds) / rows
    net_benefit_of_all: float | None = None  # the same, if every row is flagged


class SpreadTerm(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An addend of a margin's logarithm: a function of `column`, or of the score if that is None.

    It has one of `values` for each of `categories`, and 0 for any other category. For a number, it
    is linear between the `values` at the `knots`, and constant beyond them.
    """

    values: tuple[float, ...]
    column: str | None = None
    knots: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    missing: float = 0.0

    def __post_init__(self) -> None:
        is_complete = len(self.values) == len({*self.knots, *self.categories})
        is_sorted = all(a < b for a, b in pairwise((-math.inf, *self.knots, math.inf)))
        is_bounded = all(abs(value) <= 50 for value in (*self.values, self.missing))
        if not (is_complete and is_sorted and is_bounded) or (self.knots and self.categories):
            raise ValueError(
                "a spread term needs a value in [-50, 50] per increasing knot or distinct category"
            )


class ConformalMargins(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Quantiles of scaled held-out errors, which give prediction intervals.

    The margin is `interpolate_margin(coverage)` × exp(`power` × score + Σ `spread`). It is widened
    for `score_error`, the L4 norm of the change of the score by edits that saw no targets. With
    `stops_at_zero`, the interval of a non-negative prediction is clipped at zero.
    """

    coverages: tuple[float, ...]
    sizes: tuple[float, ...]
    power: float
    stops_at_zero: bool
    spread: tuple[SpreadTerm, ...] = ()
    score_error: Annotated[float, Meta(ge=0, le=1e100)] = 0.0

    def __post_init__(self) -> None:
        is_sorted = all(a < b for a, b in pairwise((0, *self.coverages, 1)))
        if not (is_sorted and 0 < len(self.sizes) == len(self.coverages) and 0 <= self.power <= 1):
            raise ValueError(
                "margins need increasing coverages, as many sizes, and power in [0, 1]"
            )

    def interpolate_margin(self, coverage: float) -> float:
        """Return the margin that bounds the fraction `coverage` of errors on new rows."""
        if not 0 < coverage < 1:
            raise InputError(f"the coverage must lie between 0 and 1, such as 0.9, not {coverage}")
        if coverage > self.coverages[-1] + 1e-12:
            raise InputError(
                f"too few rows were held out for a coverage of {coverage:g}: they support at most "
                f"{math.floor(self.coverages[-1] * 1e4) / 1e4:g}"
            )
        coverages, sizes = (0.0, *self.coverages), (0.0, *self.sizes)
        i = min(bisect_left(coverages, coverage), len(self.sizes))
        fraction = (coverage - coverages[i - 1]) / (coverages[i] - coverages[i - 1])
        return sizes[i - 1] + fraction * (sizes[i] - sizes[i - 1])


class ScoreScale(Struct, frozen=True, forbid_unknown_fields=True):
    """Credit points: `score` at `odds` to 1 against the event, and `doubling` more per doubling."""

    score: float
    odds: float
    doubling: float

    @property
    def factor(self) -> float:
        """The credit points for one point of log odds toward the event."""
        return -self.doubling / math.log(2)

    @property
    def offset(self) -> float:
        """The credit score is `offset` + `factor` × the model's score."""
        return self.score + self.factor * math.log(self.odds)

    def to_credit_score(self, log_odds: Any) -> Any:
        """Convert the event's `log_odds` to credit points."""
        return self.offset + self.factor * log_odds
