"""Record which rows of its source a data frame holds, after those with no target were dropped."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import BoolArray

# The key in a data frame's `attrs`. Its value is bytes, which pandas copies at no cost.
_ATTRS_KEY = "softrules_source_mask"


def set_source_mask(frame: pd.DataFrame, mask: BoolArray | None) -> None:
    """Record that `frame` holds the rows that `mask` marks. None means a sample of the source."""
    frame.attrs[_ATTRS_KEY] = None if mask is None else mask.tobytes()


def get_source_mask(X: Any, row_count: int) -> BoolArray | None:
    """Return the mask of the source rows in `X`, which by default are all, or None if unknown."""
    if not isinstance(X, pd.DataFrame) or _ATTRS_KEY not in X.attrs:
        return np.ones(row_count, bool)
    return None if (data := X.attrs[_ATTRS_KEY]) is None else np.frombuffer(data, bool)


def absorb_empty_batches(
    batches: Iterable[tuple[Any, BoolArray]],
) -> Iterator[tuple[Any, BoolArray]]:
    """Yield each (batch, mask) whose mask marks a row, joined to neighbouring masks that do not."""
    pending, masks = None, []
    for batch, mask in batches:
        if mask.any():
            if pending is not None:
                yield pending, np.concatenate(masks)
                masks = []
            pending = batch
        masks.append(mask)
    if pending is not None:
        yield pending, np.concatenate(masks)
