"""Summaries of the training rows, to compare new rows with. They hold no row."""

import math
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from softrules.model.rulebase import RuleBase


class ColumnHistogram(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The distribution of a column over the weighted training rows.

    A number's bins end at its increasing `edges`, inclusive. A category has a bin for each of its
    most frequent `categories`. `counts` has two more: of all other values, and of missing ones.
    A positive number below `floor` is far below every positive training value. A date is
    beyond training if it is before or after the column's bounds by more than `slack` days.
    """

    column: str
    counts: tuple[int, ...]
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    floor: float = 0.0
    slack: tuple[float, float] | None = None


class DriftBaseline(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Histograms of the used columns, and of the `score`.

    The score is the event's probability, the likeliest of many classes, or the predicted value.
    `predictions` has the fraction of rows predicted as each class, or else the mean prediction.
    `effective_rows` is the number of unweighted rows that would be as precise, or 0 if unknown.
    """

    columns: tuple[ColumnHistogram, ...] = ()
    score: ColumnHistogram | None = None
    predictions: tuple[float, ...] = ()
    effective_rows: Annotated[int, Meta(ge=0, le=2**53)] = 0

    def drop_unused_columns(self, rules: RuleBase) -> "DriftBaseline":
        """Return this baseline without the columns that `rules` do not use."""
        used = {rules.variables[i].name for i in rules.used_indices}
        return replace(self, columns=tuple(x for x in self.columns if x.column in used))

    def matches_outputs(self, rules: RuleBase) -> bool:
        """Return whether `predictions` is empty, or has a possible mean for each output."""
        is_rate = rules.task.link.has_probability_outputs
        is_in_range = all(0 <= x <= 1 if is_rate else math.isfinite(x) for x in self.predictions)
        return is_in_range and len(self.predictions) in (0, len(rules.classes) or 1)

    def is_valid(self) -> bool:
        """Return whether every histogram has increasing edges and a count for each bin."""
        return all(
            len(bins.counts) == len(bins.edges or bins.categories) + 2
            and min(bins.counts) >= 0 < sum(bins.counts)
            and all(a < b for a, b in pairwise(bins.edges))
            for bins in filter(None, (*self.columns, self.score))
        )


class TableFingerprint(Struct, frozen=True, forbid_unknown_fields=True):
    """Identifies a table that points were fitted to, or much of it, but no single row.

    `digest` is a sum of hashes of the `rows`, in these `columns` and the target. Each bit of
    `votes` is the majority of one hash bit from each of about three rows, ignoring their targets.
    `sampled` is the fraction of rows that voted, and `repeats` the fraction that had a duplicate.
    """

    columns: tuple[str, ...]
    rows: Annotated[int, Meta(ge=1)]
    digest: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
    votes: bytes
    sampled: float
    repeats: float
