"""Numba compilation of kernels, and the threads that run them."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from softrules._utils.kernel_cache import enable_disk_cache

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

_CORE_COUNT: int = cpu_count()
# Reassociation lets sums use vector instructions. NaN semantics are preserved.
_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}
_COMMON_OPTIONS = {"fastmath": _FASTMATH_FLAGS, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = _COMMON_OPTIONS | {"nogil": True}
_SUBROUTINE_OPTIONS = _COMMON_OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, with a disk cache and without the GIL."""
    compiled: Function = numba.njit(**_KERNEL_OPTIONS)(function)
    enable_disk_cache(compiled, (_KERNEL_OPTIONS, _SUBROUTINE_OPTIONS))
    return compiled


def subroutine(function: Function) -> Function:
    """Compile `function` for kernels only. It cannot allocate, and so compiles faster."""
    compiled: Function = numba.njit(**_SUBROUTINE_OPTIONS)(function)
    return compiled


class _ActiveFits:
    """The fits running in this process: `thread_ids` has an entry per `limit_fit_threads` block."""

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self.blas_lock = threading.Lock()
        self.thread_ids: list[int] = []


_active_fits = _ActiveFits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_active_fits.reset_state)


@contextmanager
def limit_fit_threads() -> Iterator[None]:
    """Divide the cores among the fits inside this block, and limit BLAS to one thread.

    The fit's threads replace those of BLAS. The limit is process-wide and must be restored by the
    thread that set it, so only one of several overlapping fits sets it.
    """
    with ExitStack() as stack:
        if _active_fits.blas_lock.acquire(blocking=False):
            stack.callback(_active_fits.blas_lock.release)
            stack.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
        _active_fits.thread_ids.append(threading.get_ident())
        stack.callback(_active_fits.thread_ids.remove, threading.get_ident())
        yield


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`. None splits the cores or OMP_NUM_THREADS among fits."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _CORE_COUNT + 1 + n_jobs)
    # joblib sets OMP_NUM_THREADS in its workers. Other pools are assumed to have a worker per core.
    default = 1 if multiprocessing.parent_process() else _CORE_COUNT
    core_count = int(limit) if (limit := os.getenv("OMP_NUM_THREADS", "")).isdigit() else default
    return max(1, core_count // max(1, len(set(_active_fits.thread_ids))))


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(item)` for `items` in order. No thread outlives the call, for fork safety."""
    thread_count = min(len(items), resolve_thread_count(n_jobs)) if len(items) > 1 else 1
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items)


def make_slices(length: int, step: int) -> list[slice]:
    """Split `range(length)` into consecutive slices of at most `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
