"""The command's standard streams and signal handlers."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

from softrules._utils.output import name_write_errors

_EXIT_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _StandardOutput(io.FileIO):
    def write(self, data: Any) -> int:
        with name_write_errors("standard output"):
            return super().write(data)


def configure_streams() -> None:
    """Redirect closed standard streams to the null device, and write UTF-8 to files and pipes."""
    # In this order each stream gets its usual descriptor, which a later file would otherwise get.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115
    if not sys.stdout.isatty() and sys.stdout is sys.__stdout__:
        raw_stream = _StandardOutput(1, "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw_stream), encoding="utf-8")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")


def flush_output_streams() -> None:
    """Flush both streams, and discard unwritable output, which Python would report at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def install_signal_handlers() -> None:
    """Exit on `_EXIT_SIGNALS`, which removes temporary files, unless ignored as under `nohup`."""
    for signal_number in _EXIT_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, _frame: object) -> NoReturn:
    # A closing terminal sends SIGHUP twice, and the second must not interrupt the cleanup.
    for exit_signal in _EXIT_SIGNALS:
        signal.signal(exit_signal, signal.SIG_IGN)
    sys.exit(128 + signal_number)
