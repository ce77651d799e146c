"""Progress reporting from long operations to an optional callback."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
ProgressCallback = Callable[[str, int, int | None], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def subscribe_to_progress(callback: ProgressCallback) -> Iterator[None]:
    """Call `callback(task, completed, total)` for each progress report inside the block."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def report_progress(task: str, completed: int, total: int | None) -> None:
    if callback := _callback.get():
        callback(task, completed, total)


def track_progress(items: Iterable[Item], task: str, total: int | None) -> Iterator[Item]:
    """Yield `items`, reporting each as one of the `total` steps of `task`."""
    report_progress(task, 0, total)
    for completed, item in enumerate(items, 1):
        yield item
        report_progress(task, completed, total)
