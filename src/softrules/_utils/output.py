"""Atomic file writes, which never replace an input, a read-only file or another format."""

import codecs
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from softrules._utils.errors import InputError

FilePath = str | os.PathLike[str]

_MAX_SYMLINK_DEPTH = 40


class _FileFormat(NamedTuple):
    name: str
    signature: bytes  # a pattern of the first bytes
    suffixes: tuple[str, ...]  # A file with one of these is replaced whatever it contains.


_FILE_FORMATS = (
    _FileFormat("a model file", rb'\{\s*"format":\s*"softrules"', (".json",)),
    _FileFormat("an HTML page", rb"(?i)<!doctype html", (".html", ".htm")),
)


@dataclass
class _Transaction:
    """The (temporary path, output path) of finished writes, and the removal of temporary files."""

    writes: list[tuple[Path, Path]] = field(default_factory=list)
    cleanup: ExitStack = field(default_factory=ExitStack)


_active_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


def check_output_paths(inputs: Iterable[FilePath], outputs: Iterable[FilePath | None]) -> None:
    """Raise if one of `outputs` is unwritable, or overlaps `inputs` or another output."""
    used_paths = [(Path(path).expanduser(), "an input") for path in inputs]
    for output in (Path(path) for path in outputs if path is not None):
        if _is_stream(output):
            continue
        if not output.resolve().parent.is_dir():
            raise InputError(f"cannot write {output}: there is no directory {output.parent}")
        for other, role in used_paths:
            if other.is_dir() and output.resolve().is_relative_to(other.resolve()):
                raise InputError(f"{output} is inside {role}, whose files are all read as data")
            both_exist = output.exists() and other.exists()
            if output.samefile(other) if both_exist else output.resolve() == other.resolve():
                raise InputError(f"{output} is also {role}: choose another name for the output")
        _check_writable(output)
        used_paths.append((output, "another output"))


def _check_writable(output: Path) -> None:
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a directory")
    # A rename ignores the target's permissions, and `os.access` ignores the mode for root.
    if _is_replaced(output) and not (output.stat().st_mode & 0o222 and os.access(output, os.W_OK)):
        raise InputError(f"cannot write {output}: it is read-only")


def _check_same_format(temporary: Path, output: Path) -> None:
    """Raise if `temporary` would replace a file of another format, such as a table or a model."""
    if not (_is_replaced(output) and output.stat().st_size):
        return
    old, new = _detect_format(output), _detect_format(temporary)
    if old != new and not (new and output.resolve().suffix.lower() in new.suffixes):
        problem = f"it is {old.name}" if old else f"it exists and is not {new and new.name}"
        raise InputError(f"cannot write {output}: {problem}, so delete it or choose another name")


def _detect_format(path: Path) -> _FileFormat | None:
    with path.open("rb") as file:
        prefix = file.read(256).removeprefix(codecs.BOM_UTF8).lstrip()
    return next((x for x in _FILE_FORMATS if re.match(x.signature, prefix)), None)


@contextmanager
def write_together() -> Iterator[_Transaction]:
    """Defer the block's atomic writes to its end, so that all or none of them take effect."""
    if transaction := _active_transaction.get():
        yield transaction
        return
    token = _active_transaction.set(transaction := _Transaction())
    with transaction.cleanup:
        try:
            yield transaction
        finally:
            _active_transaction.reset(token)
        _commit_writes(transaction)


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds.

    A pipe or a device is written directly, and a descriptor such as /dev/stdout at its offset.
    """
    output = Path(path)
    if _is_stream(output):
        with name_write_errors(output):
            yield output
        return
    _check_writable(output)
    with write_together() as transaction:
        temporary = _create_temporary_file(output, transaction)
        with name_write_errors(output, temporary):
            yield temporary
        _check_same_format(temporary, output)
        transaction.writes.append((temporary, output))


def write_text(path: FilePath, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


@contextmanager
def name_write_errors(name: FilePath, temporary: Path | None = None) -> Iterator[None]:
    """Set `name` as the file of an OSError that has none, or that has the `temporary` file."""
    try:
        yield
    except OSError as error:
        is_temporary = temporary and str(temporary) in (error.filename, error.filename2)
        if error.errno and (error.filename is None or is_temporary):
            error.filename = str(name)
            del error.filename2
        raise


def _create_temporary_file(output: Path, transaction: _Transaction) -> Path:
    # Use the target's directory, to inherit its permissions, and the target's suffixes.
    target, is_renamed = output.resolve(), _find_descriptor(output) is None
    directory = target.parent if is_renamed else Path(tempfile.gettempdir())
    temporary = directory / f".softrules-{secrets.token_hex(6)}{''.join(target.suffixes)[-32:]}"
    transaction.cleanup.callback(_remove_file, temporary)
    mode = target.stat().st_mode | 0o600 if target.exists() else 0o666
    with name_write_errors(output, temporary):
        temporary.touch(mode if is_renamed else 0o600, exist_ok=False)
    return temporary


def _commit_writes(transaction: _Transaction) -> None:
    """Move each temporary file to its output. A failure restores the outputs already replaced."""
    # A write to a descriptor cannot be undone, so it is last.
    writes = sorted(transaction.writes, key=lambda pair: _find_descriptor(pair[1]) is not None)
    with ExitStack() as rollback:
        for temporary, output in writes:
            with name_write_errors(output, temporary):
                if (descriptor := _find_descriptor(output)) is not None:
                    _copy_to_descriptor(temporary, descriptor)
                    continue
                target, backup = output.resolve(), None
                if exists := target.exists():
                    shutil.copymode(target, temporary)
                if exists and temporary != writes[-1][0]:
                    backup = _create_temporary_file(output, transaction)
                    with name_write_errors(output, backup):
                        shutil.copy2(target, backup)
                temporary.replace(target)
                if backup:
                    rollback.callback(backup.replace, target)
                elif not exists:
                    rollback.callback(_remove_file, target)
        rollback.pop_all()


def _copy_to_descriptor(path: Path, descriptor: int) -> None:
    if sys.stdout:
        sys.stdout.flush()  # Text that was printed earlier precedes the copy.
    with path.open("rb") as source, open(descriptor, "wb", closefd=False) as destination:
        shutil.copyfileobj(source, destination)


def _find_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` links to, such as 1 for /dev/stdout, or None."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_replaced(output: Path) -> bool:
    return output.exists() and _find_descriptor(output) is None


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
