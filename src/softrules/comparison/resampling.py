"""Training and test splits."""

from dataclasses import dataclass

import numpy as np

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError


@dataclass(frozen=True)
class Resampling:
    """`repeats` random 75/25 splits or, with `folds`, that many stratified cross-validations."""

    repeats: int
    folds: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise InputError(f"`repeats` must be at least 1, not {self.repeats}")
        if self.folds is not None and self.folds < 2:
            raise InputError(f"`folds` must be at least 2, not {self.folds}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"`seed` must be from 0 to {2**31 - 1}, not {self.seed}")

    def __len__(self) -> int:
        return self.repeats * (self.folds or 1)

    def __str__(self) -> str:
        if self.folds is None:
            return f"{self.repeats} random 75/25 split{'s' * (self.repeats > 1)}"
        return f"{self.repeats} × {self.folds}-fold stratified cross-validation"

    def compute_split_indices(
        self, strata: IntArray, split_index: int, groups: IntArray | None = None
    ) -> tuple[IntArray, IntArray]:
        """Return the (training, test) row indices of a split that divides none of `groups`."""
        repeat, fold = divmod(split_index, self.folds or 1)
        order = np.random.RandomState(self.seed + repeat).permutation(len(strata))
        representatives = np.arange(len(strata))  # the first row of each row's group
        if groups is not None:
            _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
            representatives = first_indices[inverse]
        shuffled = order[representatives[order] == order]
        if self.folds is None:
            ends = np.bincount(representatives)[shuffled].cumsum()
            test_rows = shuffled[max(np.searchsorted(ends, int(0.75 * len(strata)), "right"), 1) :]
        else:
            # Round-robin assignment also handles a stratum with fewer rows than folds.
            test_rows = shuffled[np.argsort(strata[shuffled], kind="stable")][fold :: self.folds]
        is_test = np.isin(representatives[order], test_rows)
        return order[~is_test], order[is_test]
