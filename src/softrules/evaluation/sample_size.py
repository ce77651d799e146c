"""Warn of a training table that is too small for its number of columns."""

from softrules._utils.arrays import FloatArray
from softrules._utils.translation import Message
from softrules.tasks.target import Target

_MIN_EVENTS = 10
_MIN_EVENTS_PER_COLUMN = 3
_SUFFICIENT_EVENTS = 100  # With this many, the held-out metrics show any overfitting.


def check_sample_size(
    target: Target, output_totals: FloatArray, row_count: float, column_count: int
) -> tuple[Message, ...]:
    """Return a warning, if one is due. `output_totals` sums `target.to_outputs` over the rows.

    With classes, the events are the rows outside the largest class, and otherwise all rows.
    """
    has_classes = target.task.link.has_probability_outputs
    count = round(row_count - output_totals.max() if has_classes else row_count)
    required = max(_MIN_EVENTS, _MIN_EVENTS_PER_COLUMN * column_count)
    if count >= min(required, _SUFFICIENT_EVENTS):
        return ()
    fields = f"{count:,}", f"{column_count:,}"
    sizes = Message("rows: {}; columns: {}", fields)
    if has_classes:
        sizes = Message("events, or rows outside the largest class: {}; columns: {}", fields)
    return (
        Message(
            "The training sample is too small ({}). The effects in the model may be due to "
            "chance: add rows, or choose a few columns in advance.",
            (sizes,),
        ),
    )
