"""The measured evidence in a table: the dispersion by which its weights overstate its size.

Weights may be counts or survey weights, and rows may be copies or repeat visits. The independent
*units* are the groups or, without groups, the distinct patterns of the features. With gradient g,

    dispersion = Σ_units (Σ_rows w·g)² / Σ_rows w·g² × units / (units - degrees of freedom)

is about 1 for independent rows, and dividing the weights by it gives a quasi-likelihood.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules.data.dataset import Batch, hash_rows

_TOLERANCE = 1.25  # a smaller ratio of dispersions does not justify another search
_MIN_DOF = 12  # with fewer residual degrees of freedom, weights are increasingly taken as counts
_N_FREE_PATTERNS = 2  # The model can fit the few patterns with the largest residuals.
_MIN_OCCUPANCY = 0.7  # of the possible patterns, above which rows are equal by chance
_CONDITION_NATS = 2.5  # about what a condition gains on noise, by being selected
_MAX_CORRELATION = 0.5  # within patterns, below which equal rows are separate observations


class Evidence(NamedTuple):
    """The `dispersion` of the weights, and a further factor of at least 1 for each column."""

    dispersion: float
    column_factors: FloatArray


class Residuals(NamedTuple):
    """A model's `gradient` (scores × rows) on the rows of some units, with weights of any scale."""

    gradient: FloatArray
    dof: float = 1.0
    row_dispersion: float = 1.0  # under 1 where the classes nearly separate
    n_conditions: int = 0  # in all of the model's rules


class PatternUnits:
    """The distinct feature patterns of `batch`, whose equal rows are merged.

    `row_weights` are the weights before merging. Integers may be counts, and others are not.
    """

    def __init__(self, batch: Batch, row_weights: FloatArray) -> None:
        self.batch, self._factors = batch, np.ones(batch.X.shape[1])
        hashes = hash_rows(replace(batch, y=np.zeros(len(batch.y), np.intp)))
        _, self._first_rows, self._units = np.unique(hashes, return_index=True, return_inverse=True)
        self._has_counts = bool((row_weights == np.rint(row_weights)).all())
        relative = row_weights / row_weights.max()
        kish_weight = float(row_weights.max() * (relative @ relative) / relative.sum())
        self._independent = 1.0 if self._has_counts else kish_weight
        self._weights = batch.weight / self._independent
        self._null_dispersion = self._n_effective = 1.0
        self.is_final = True  # whether no fit can change the evidence

    def measure_initial(self, compute_residuals: Callable[[], Residuals]) -> Evidence:
        """Return the evidence with which to start, from the null model's residuals.

        Those hold all the signal, so they overstate the dispersion. Where rows appear to be equal
        by chance, they count as independent until a fit shows otherwise.
        """
        if len(self._first_rows) == len(self._units) and (self._weights == 1).all():
            return Evidence(self._independent, self._factors)
        dispersion, of_copies, self._n_effective = self._compute_dispersions(compute_residuals())
        self.is_final = _is_near(dispersion, 1)
        self._null_dispersion = dispersion
        is_copied = dispersion - 1 > _MAX_CORRELATION * (of_copies - 1) or dispersion < 1
        if self.is_final or not is_copied or self._compute_occupancy() > _MIN_OCCUPANCY:
            dispersion = 1.0
        return self._build_evidence(dispersion)

    def measure_fit(self, residuals: Residuals, current: Evidence) -> Evidence:
        """Return the evidence that the `residuals` of a fit show, or `current` if they agree."""
        old = current.dispersion / self._independent
        upper = min(self._compute_dispersions(residuals)[0], self._null_dispersion)
        # Copies of rows that the model fits exactly do not contradict it.
        lower = upper * min(residuals.row_dispersion, 1)
        # As an F test would, require that rules explain more than as many would by chance.
        explained_nats = self._n_effective / 2 * math.log(self._null_dispersion / (lower + 1e-30))
        if explained_nats < _CONDITION_NATS * residuals.n_conditions:
            self.is_final = True
            if not _is_near(self._null_dispersion, old):
                return self._build_evidence(self._null_dispersion)
        if _is_near(min(max(old, lower), upper), old, len(self._first_rows) - residuals.dof):
            return current
        # A fit that assumed too much evidence has absorbed part of the dispersion.
        new = upper if upper < old else math.sqrt(upper * self._null_dispersion)
        return self._build_evidence(new)

    def _build_evidence(self, dispersion: float) -> Evidence:
        return Evidence(_round_dispersion(dispersion * self._independent), self._factors)

    def _compute_dispersions(self, residuals: Residuals) -> tuple[float, float, float]:
        """Return the dispersion, its value if each pattern were one copied row, and its effective
        degrees of freedom, which are few if a few patterns dominate it.
        """
        units, n_units = self._units, len(self._first_rows)
        means = residuals.gradient / self._weights
        means = means / (np.abs(means).max() or 1.0)
        squares = sum(np.bincount(units, row * self._weights) ** 2 for row in means)
        variances = np.bincount(units, (means**2).sum(axis=0) * self._weights)
        if self._has_counts and n_units > 10 * _N_FREE_PATTERNS:
            largest = np.argpartition(squares, -_N_FREE_PATTERNS)[-_N_FREE_PATTERNS:]
            squares[largest] = variances[largest] = 0  # type: ignore[index]
        dof = n_units - residuals.dof
        if dof < 1 or not variances.any():
            return 1.0, 1.0, 1.0
        sums = np.array([np.sum(squares), variances @ np.bincount(units, self._weights)])
        ratios = sums / variances.sum() * (n_units - 1) / dof
        ratios = ratios.clip(1 if self._has_counts else 1e-12) ** min(dof / _MIN_DOF, 1)
        fractions = squares / (sums[0] or 1.0)
        n_effective = min(3 / (np.sum(fractions**2) + 1e-30), n_units)  # 3: the kurtosis of noise
        return float(ratios[0]), float(ratios[1]), float(n_effective)

    def _compute_occupancy(self) -> float:
        """Return the number of patterns over the number that independent columns would allow."""
        occupancy = float(len(self._first_rows))
        for column in self.batch.X.T:
            counts = np.unique(column[self._first_rows], return_counts=True)[1]
            if (occupancy := occupancy * ((counts / counts.sum()) ** 2).sum()) < _MIN_OCCUPANCY:
                break
        return occupancy


class GroupUnits:
    """The `groups` of the rows of `batch`. The search has `size_ratio` times as many rows.

    A column that varies within groups has more evidence than one that does not, so each column
    gets the dispersion of its own score, Σ w·g·x. The minimum of those applies to the weights.
    """

    is_final = False

    def __init__(
        self, batch: Batch, groups: IntArray, size_ratio: float, min_dispersion: float
    ) -> None:
        self.batch, self._size_ratio, self._independent = batch, size_ratio, min_dispersion
        self._units = np.unique(groups, return_inverse=True)[1]
        self._n_units = int(self._units.max()) + 1

    def measure_initial(self, residuals: Residuals) -> Evidence:
        """Return the evidence in the null model's `residuals`."""
        self._null_dispersions = self._compute_dispersions(residuals)
        return self._split_dispersions(self._null_dispersions)

    def measure_fit(self, residuals: Residuals, current: Evidence) -> Evidence:
        """Return the evidence that the `residuals` of a fit show, or `current` if they agree."""
        dispersions = np.minimum(self._compute_dispersions(residuals), self._null_dispersions)
        ratio = np.median(dispersions / (current.dispersion * current.column_factors))
        if _is_near(float(ratio), 1, max(self._n_units - residuals.dof, self._n_units / 2)):
            return current
        return self._split_dispersions(dispersions)

    def _split_dispersions(self, dispersions: FloatArray) -> Evidence:
        minimum = float(dispersions.min())
        return Evidence(_round_dispersion(minimum), (dispersions / minimum).round(2))

    def _compute_dispersions(self, residuals: Residuals) -> FloatArray:
        weights = self.batch.weight / self._independent
        means = residuals.gradient / weights
        gradient = means / (np.abs(means).max() or 1.0) * weights
        variances = (gradient**2).sum(axis=0) / weights

        def compute_ratio(x: FloatArray) -> float:
            squares = sum((np.bincount(self._units, row * x) ** 2).sum() for row in gradient)
            expected = variances @ x**2
            return squares / expected if expected else math.inf

        overall = compute_ratio(np.ones(len(weights)))
        ratios = np.array([compute_ratio(_center_indicator(x, weights)) for x in self.batch.X.T])
        ratios = np.minimum(ratios, overall if overall < math.inf else 1)
        ratios *= self._n_units / max(self._n_units - residuals.dof, self._n_units / 2)
        ratios = 1 + (ratios - 1) * self._size_ratio
        return np.where(ratios > _TOLERANCE, ratios, 1) * self._independent


def _center_indicator(x: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the centred indicator of `x` above its mean, which no extreme value can dominate."""
    fractions = weights * ~np.isnan(x)
    is_high = x > np.nan_to_num(x) @ (fractions / (fractions.sum() or 1.0))
    return is_high - np.average(is_high, weights=weights)


def _round_dispersion(dispersion: float) -> float:
    """Round `dispersion`, so that the order of summation does not change the model."""
    return float(f"{dispersion:.4g}")


def _is_near(new: float, old: float, dof: float = math.inf) -> bool:
    """Return whether two dispersions agree within the error of `dof` degrees of freedom."""
    return abs(math.log(new / old)) < max(math.log(_TOLERANCE), 2 * math.sqrt(2 / max(dof, 1)))
