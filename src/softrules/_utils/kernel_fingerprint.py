"""Fingerprints of everything that Numba compiles into a kernel's machine code."""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from types import CodeType, ModuleType
from typing import Any

import numpy as np

# Numba implements these modules itself, so the library versions identify their contents.
_LIBRARY_MODULES = sys.stdlib_module_names | {"numba", "numpy"}
_SCALAR_TYPES = (int, float, complex, str, bytes, range, slice, np.generic, np.dtype, Enum)


def compute_fingerprint(value: Any) -> str:
    """Hash `value`, and the compiled functions, constants and named tuples that it references.

    The hash covers loaded objects and not files, so it includes computed constants and excludes
    the unrelated code of imported modules.
    """
    description = "\0".join(_describe_value(value, set()))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def describe_argument_type(numba_type: Any) -> tuple[Any, ...]:
    """Return the name of `numba_type`, with the field order that a named tuple's name omits."""
    members = tuple(map(describe_argument_type, getattr(numba_type, "types", ())))
    return str(numba_type), tuple(getattr(numba_type, "fields", ())), members


def _describe_value(value: Any, visited: set[Any]) -> Iterator[str]:
    """Yield tokens for `value` that are equal in every process, so without memory addresses."""
    yield type(value).__name__
    if isinstance(value, _SCALAR_TYPES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, tuple | dict):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe_value(item, visited)
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        yield from _describe_value((value.co_consts, value.co_names, value.co_varnames), visited)
    elif isinstance(value, type):
        members = getattr(value, "__members__", {})
        fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
        yield f"{value.__module__}.{value.__qualname__} {fields} {members}"
    else:
        yield str(getattr(value, "__name__", ""))
        if hasattr(value, "py_func") and value not in visited:
            visited.add(value)
            yield from _describe_function(value.py_func, visited)


def _describe_function(function: Any, visited: set[Any]) -> Iterator[str]:
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe_value((function.__code__, function.__defaults__, closure), visited)
    names = sorted(set(_list_names(function.__code__)))
    namespaces = [function.__globals__]
    for namespace in namespaces:  # Grows by each module whose attributes the code may read.
        for value in (namespace[name] for name in names if name in namespace):
            if not isinstance(value, ModuleType):
                yield from _describe_value(value, visited)
            elif value.__name__.partition(".")[0] in _LIBRARY_MODULES:
                yield value.__name__
            elif all(vars(value) is not other for other in namespaces):
                namespaces.append(vars(value))


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code`, and in its comprehensions and closures."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)
