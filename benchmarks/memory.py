"""Measurement of peak memory in a separate process."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def measure_peak_memory(function, *args):
    """Return the result of `function(*args)` in a new process, and its peak resident gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_and_read_peak, function, *args).result()


def _run_and_read_peak(function, *args):
    result = function(*args)
    # Unlike getrusage, Linux's VmHWM excludes the parent process's memory.
    match = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, int(match[1]) * 1024 / 1e9
