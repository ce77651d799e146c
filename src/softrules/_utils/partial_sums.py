"""Sums that are accumulated over the batches of a table."""

from collections.abc import Iterable
from operator import add
from typing import Any

PartialSums = tuple[Any, ...]


def reduce_sums(parts: Iterable[PartialSums]) -> PartialSums:
    """Add `parts` item by item, skipping the empty tuple of a batch without rows."""
    total: PartialSums = ()
    for part in parts:
        total = tuple(map(add, total, part)) if total and part else total or part
    return total
