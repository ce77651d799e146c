"""Decode a file's bytes to UTF-8 blocks of complete lines that end in LF."""

import codecs
import io
import re
from collections.abc import Iterator

import chardetng_py  # type: ignore[import-untyped]
import numpy as np

from softrules._utils.errors import InputError
from softrules.io.formats.byte_source import ByteSource
from softrules.schema.limits import MAX_LINE_BYTES

# chardetng returns the names that browsers use, which denote the Windows supersets.
_WINDOWS_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950", "windows-874": "cp874"}
# chardetng does not detect UTF-16 or UTF-32, which a file's first bytes identify.
_SIGNATURES = {
    "utf-32": rb"\xff\xfe\0\0",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"[ -~]\0[ -~]\0",
    "utf-8": rb"\xef\xbb\xbf",
}
# chardetng reads only 10 MB/s, so its input ends this far after the first non-ASCII byte.
_DETECTION_BYTES = 1 << 14


class TextFile:
    """A text source. `encoding` is declared or detected, and is None while all bytes are ASCII."""

    def __init__(self, source: ByteSource, encoding: str | None) -> None:
        self.source = source
        self.notes: tuple[str, ...] = ()
        prefix = source.read_prefix(4)
        matches = (name for name, signature in _SIGNATURES.items() if re.match(signature, prefix))
        self.encoding = encoding or next(matches, None)
        try:
            b"\n\n\n\n".decode(self.encoding or "utf-8", "ignore")
        except LookupError:
            raise InputError(f"`encoding` must name a text encoding, not {encoding!r}") from None

    def iter_blocks(self, size: int, span: range | None = None) -> Iterator[bytes]:
        """Yield blocks of about `size` bytes from the file, or from a `span` of its bytes."""
        remainder = b""
        for i, block in enumerate(self._iter_utf8_blocks(size, span)):
            block = remainder + block if i else block.removeprefix(codecs.BOM_UTF8)
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            block, remainder = block[:end], block[end:]
            if len(remainder) >= MAX_LINE_BYTES:
                raise InputError(f"a line is longer than the limit, {MAX_LINE_BYTES:,} bytes")
            if block:
                yield _normalize_newlines(block)
        if remainder:
            yield _normalize_newlines(remainder + b"\n")

    def read_content(self) -> bytes:
        """Return all text with its original newlines, or b"" if binary. Arrow validates UTF-8."""
        with self.source.open_stream() as stream:
            content = stream.read()
        self._update_encoding(content)
        if self.encoding and self.encoding != "utf-8":
            content = content.decode(self.encoding).encode()
        return b"" if b"\0" in content else content.removeprefix(codecs.BOM_UTF8)

    def iter_lines(self) -> Iterator[str]:
        for block in self.iter_blocks(1 << 16):
            yield from map(bytes.decode, io.BytesIO(block))

    def _iter_utf8_blocks(self, size: int, span: range | None) -> Iterator[bytes]:
        decoder = None
        remaining_bytes = len(span) if span else 1 << 62
        with self.source.open_stream() as stream:
            if span:
                stream.seek(span.start)
            while block := stream.read(min(size, remaining_bytes)):
                block += stream.readline(min(size, remaining_bytes - len(block)))
                remaining_bytes -= len(block)
                self._update_encoding(block)
                if self.encoding is not None:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    text = decoder.decode(block)  # This also validates UTF-8.
                    block = block if self.encoding == "utf-8" else text.encode()
                yield block
        if decoder is not None:
            yield decoder.decode(b"", final=True).encode()

    def _update_encoding(self, block: bytes) -> None:
        if not (self.encoding or block.isascii() or b"\0" in block):
            self.encoding = name = detect_encoding(block)
            if name != "utf-8":
                self.notes = (f"Read the text as {name}. If it looks wrong, name its `encoding`.",)


def detect_encoding(text: bytes) -> str:
    """Return the most likely encoding of `text`, which consists of complete lines."""
    ascii_end = int((np.frombuffer(text + b"\x80", np.int8) < 0).argmax())
    end = text.find(b"\n", ascii_end + _DETECTION_BYTES) + 1 or len(text)
    name = chardetng_py.detect(text[:end], allow_utf8=True)
    return _WINDOWS_CODECS.get(name, name.lower())


def _normalize_newlines(block: bytes) -> bytes:
    if b"\0" in block:
        raise InputError("the file is binary or corrupt: it contains NUL characters")
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
