"""Messages and progress bars on standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from softrules._utils.progress import subscribe_to_progress
from softrules._utils.text import escape_unprintable
from softrules.cli.flags import substitute_flags

_PROGRESS_DELAY = 0.5  # seconds before a bar is shown


def print_note(*lines: str) -> None:
    """Print `lines` to standard error. A write error does not stop the command."""
    for line in lines:
        with suppress(OSError):
            print(escape_unprintable(substitute_flags(line)), file=sys.stderr)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_note(record.getMessage())


def configure_logging() -> None:
    """Print the library's warnings and log records, such as the notice of first-run compilation."""
    warnings.showwarning = lambda message, *_, **__: print_note(str(message))
    logger = logging.getLogger("softrules")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NoteHandler())


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a bar for each long task inside the block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TaskID

    bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task_ids: dict[str, TaskID] = {}
    start_time = time.monotonic()

    def update_bar(task: str, completed: int, total: int | None) -> None:
        if task not in task_ids:
            task_ids[task] = bars.add_task(escape(escape_unprintable(task)))
        bars.update(task_ids[task], completed=completed, total=total, visible=completed != total)
        if time.monotonic() - start_time > _PROGRESS_DELAY:
            bars.start()

    try:
        with subscribe_to_progress(update_bar):
            yield
    finally:
        if bars.live.is_started:
            with suppress(OSError):  # The terminal may have closed.
                bars.stop()
