"""The disk cache of a kernel, keyed on all the code and constants that it depends on.

Numba's own cache checks only the file that defines a function. This is the one module that uses
Numba's internals: the `_cache` attribute of a dispatcher, and `FunctionCache` to store an entry.
"""

import logging
import os
import sys
import zlib
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, NullCache

from softrules._utils.kernel_fingerprint import compute_fingerprint, describe_argument_type


def enable_disk_cache(dispatcher: Any, compiler_options: object) -> None:
    """Cache the machine code of `dispatcher`, which also depends on `compiler_options`."""
    dispatcher._cache = _KernelCache(dispatcher, compiler_options)


class _KernelCache(NullCache):
    """A cache in which corruption, a full disk or a read-only directory only causes compilation."""

    def __init__(self, dispatcher: Any, compiler_options: object) -> None:
        self._dispatcher = dispatcher
        self._compiler_options = compiler_options

    @cached_property
    def _fingerprint(self) -> str:
        """Computed on the first call, when every global that the kernel reads is defined."""
        line_number = self._dispatcher.py_func.__code__.co_firstlineno  # Part of the file names.
        dependencies = self._dispatcher, self._compiler_options, np.__version__, line_number
        return compute_fingerprint(dependencies)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            entry = _CacheEntry(self._dispatcher.py_func, self._fingerprint, sig)
        except RuntimeError:  # No cache directory is writable.
            _log_once("Every run recompiles until NUMBA_CACHE_DIR names a writable directory.")
            return None
        with suppress(OSError):
            if (compile_result := entry.load_code(target_context)) is not None:
                return compile_result
        _log_once("Later runs use the cached code.")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, RuntimeError):
            _CacheEntry(self._dispatcher.py_func, self._fingerprint, sig).save_code(data)


class _CacheEntry:
    """The files of one signature of one version of a kernel, whose names contain both hashes."""

    def __init__(self, function: Any, fingerprint: str, signature: Any) -> None:
        self._signature = signature
        signature_hash = compute_fingerprint(tuple(map(describe_argument_type, signature)))
        module_name = Path(function.__code__.co_filename).stem
        kernel_name = f"{function.__name__}.{sys.implementation.cache_tag}"
        # Numba names the files after the module and the function's `__qualname__`.
        renamed = FunctionType(function.__code__, {}, closure=function.__closure__)
        renamed.__qualname__ = f"{kernel_name}.{fingerprint}.{signature_hash[:8]}"
        self._storage = FunctionCache(renamed)
        self._directory = Path(self._storage.cache_path)
        self._kernel_prefix = f"{module_name}.{kernel_name}."
        self._version_prefix = self._kernel_prefix + fingerprint
        self._entry_prefix = f"{module_name}.{renamed.__qualname__}"
        self._checksum_path = self._directory / f"{self._entry_prefix}.crc"

    def load_code(self, target_context: Any) -> Any:
        """Return the compiled code or None. Corrupt code would crash, so it is deleted."""
        with suppress(FileNotFoundError):
            if self._checksum_path.read_bytes() == self._compute_checksum():
                # The index names the classes of the arguments, which may have been moved.
                with suppress(AttributeError, ImportError):
                    return self._storage.load_overload(self._signature, target_context)
        for path in self._list_files(self._entry_prefix):
            path.unlink(missing_ok=True)
        return None

    def save_code(self, compile_result: Any) -> None:
        """Store `compile_result`, and delete the other versions of the kernel."""
        self._storage.save_overload(self._signature, compile_result)
        self._checksum_path.write_bytes(self._compute_checksum())
        for path in self._list_files(self._kernel_prefix):
            if not path.name.startswith(self._version_prefix):
                path.unlink(missing_ok=True)

    def _compute_checksum(self) -> bytes:
        paths = [path for path in self._list_files(self._entry_prefix) if path.suffix != ".crc"]
        return b"%08x" % zlib.crc32(b"".join(path.read_bytes() for path in paths))

    def _list_files(self, prefix: str) -> list[Path]:
        """Return the files named `prefix*`, without the temporary files of other processes."""
        directory_names = os.listdir(self._directory)  # noqa: PTH208 (a Path per file is slow)
        names = sorted(name for name in directory_names if name.startswith(prefix))
        return [self._directory / name for name in names if name.endswith((".nbi", ".nbc", ".crc"))]


@cache
def _log_once(cache_hint: str) -> None:
    message = "Compiling softrules for this machine, which can take a minute. %s"
    logging.getLogger(__name__).info(message, cache_hint)
