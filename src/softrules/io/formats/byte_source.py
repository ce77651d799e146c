"""Access to the decompressed bytes of a file, a pipe or an archive member."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules.io.formats.size_limits import MAX_COMPRESSION_RATIO, check_decompressed_size
from softrules.schema.table import format_item_list

_BLOCK_BYTES = 1 << 20
_UNCHECKED_BYTES = 20_000_000  # Reading a header or a sample does not measure the whole file.
_SAMPLES_DIRECTORY = Path(__file__).parents[2] / "samples"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, "zstd"),
}


class _DecompressedStream(io.RawIOBase):
    """The output of `decompress(file)`. It calls `check_size` if that expands as a bomb does."""

    def __init__(
        self, file: IO[bytes], decompress: Callable[[Any], Any], check_size: Callable[[], None]
    ) -> None:
        self._resources = ExitStack()
        self._file = self._resources.enter_context(file)
        self._stream = self._resources.enter_context(decompress(file))
        self._check_size, self._size = check_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._count_output(self._stream.readinto(memoryview(buffer)[:_BLOCK_BYTES]))

    def readall(self) -> bytes:
        content = io.BytesIO()
        while block := self._stream.read(_BLOCK_BYTES):
            self._count_output(content.write(block))
        return content.getvalue()

    def _count_output(self, size: int) -> int:
        self._size += size
        if self._size > max(_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * self._file.tell()):
            self._check_size()
        return size

    def close(self) -> None:
        self._resources.close()
        super().close()


class _ThrottledFile:
    """A view of `file` whose reads are short once `max_read_size` is set."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.max_read_size = file, 0
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        return self._file.read(min(size, self.max_read_size or size))


class ByteSource:
    """A re-readable file, pipe or bundled "sample:NAME". `member` selects a file in a zip.

    If `is_streamed`, the reader holds one batch at a time, so a higher limit on size applies.
    """

    def __init__(
        self, path: FilePath, member: str | int | None = None, is_streamed: bool = False
    ) -> None:
        is_sample = str(path).startswith("sample:")
        self.path = _find_sample(str(path)) if is_sample else Path(path).expanduser()
        self._pipe_content = None if self.path.is_file() else self.path.read_bytes()
        self._is_streamed, self._is_size_checked = is_streamed, False
        self._decompress: Callable[[Any], Any] | None = None
        prefix = self.read_prefix(8)
        matches = (opener for magic, opener in _DECOMPRESSORS.items() if prefix.startswith(magic))
        self._decompress = next(matches, None)
        if prefix.startswith(b"PK\x03\x04") and (name := self._select_member(member)):
            self._decompress = lambda file: _open_member(file, name)
        self.is_plain_file = self._pipe_content is None and self._decompress is None

    def _get_raw_file(self) -> Any:
        return self.path if self._pipe_content is None else io.BytesIO(self._pipe_content)

    def _select_member(self, member: str | int | None) -> str | None:
        """Return the name of the zip member to read, or None if the archive is a workbook."""
        try:
            with zipfile.ZipFile(self._get_raw_file()) as archive:
                names = archive.namelist()
        except zipfile.BadZipFile:
            raise InputError("the file is a corrupt workbook or zip archive") from None
        if not _WORKBOOK_MEMBERS.isdisjoint(names):
            return None
        names = [name for name in names if not name.endswith("/") and Path(name).name[0] != "."]
        if len(names) == 1:
            return names[0]
        if member is None:
            raise InputError(f"the archive has {format_item_list(names)}: select one with `sheet`")
        return resolve_name(names, member, "file")

    def open_stream(self) -> IO[bytes]:
        file = self.path.open("rb") if self._pipe_content is None else self._get_raw_file()
        if self._decompress is None:
            return file
        return io.BufferedReader(_DecompressedStream(file, self._decompress, self._check_size))

    def _check_size(self) -> None:
        """Measure the decompressed size once, which rejects a bomb faster than parsing would."""
        if self._is_size_checked:
            return
        self._is_size_checked, size = True, 0
        file_size = len(self._pipe_content) if self._pipe_content else self.path.stat().st_size
        with self.open_stream() as stream:
            while block := stream.read(_BLOCK_BYTES):
                check_decompressed_size(size := size + len(block), file_size, self._is_streamed)

    def limit_to_memory(self) -> None:
        """Apply the lower limit on size, for a reader that loads the whole table."""
        self._is_streamed = self._is_size_checked = False

    def open_seekable(self) -> IO[Any]:
        """Open the bytes for random access, which decompresses a compressed file into memory."""
        if self._decompress is None:
            return self.open_stream()
        self.limit_to_memory()
        with self.open_stream() as stream:
            return io.BytesIO(stream.read())

    def read_prefix(self, size: int) -> Any:
        with self.open_stream() as stream:
            return stream.read(size)

    def is_longer_than(self, size: int) -> bool:
        if self.is_plain_file:
            return self.path.stat().st_size > size
        with self.open_stream() as stream:
            while size >= 0 and (block := stream.read(_BLOCK_BYTES)):
                size -= len(block)
        return size < 0


def resolve_name(names: list[str], key: str | int, noun: str) -> str:
    """Return the item of `names` that equals `key` or is at the 1-based position `key`."""
    if key in names:
        return str(key)
    if str(key).isdecimal() and 1 <= int(key) <= len(names):
        return names[int(key) - 1]
    raise InputError(f"there is no {noun} {key!r}: the {noun}s are {format_item_list(names)}")


def _open_member(file: Any, name: str) -> IO[bytes]:
    try:
        with zipfile.ZipFile(throttled := _ThrottledFile(file)) as archive:
            stream = archive.open(name)
            # zipfile expands each read of these codecs in full, and 4 kB can hold gigabytes.
            if archive.getinfo(name).compress_type not in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                throttled.max_read_size = 128
            return stream
    except RuntimeError as error:
        raise InputError(f"the archive must be extracted first ({error})") from error


def _find_sample(name: str) -> Path:
    samples = {f"sample:{path.stem}": path for path in sorted(_SAMPLES_DIRECTORY.glob("*.csv"))}
    if name not in samples:
        raise InputError(f"there is no such sample: the samples are {format_item_list(samples)}")
    return samples[name]
