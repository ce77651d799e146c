"""The extents of the sheets in .xls ([MS-XLS], [MS-CFB]) and .xlsb ([MS-XLSB]) files."""

import struct
from collections.abc import Iterator

import numpy as np

from softrules._utils.arrays import IntArray
from softrules.io.formats.sheet_extents import SheetExtent

# BIFF records that start with a 16-bit row and column, and hold one value.
_XLS_CELL_RECORDS = (0x006, 0x0D6, 0x0FD, 0x203, 0x204, 0x205, 0x27E)
_XLS_MULRK, _XLS_BOF, _XLS_EOF, _XLS_FILEPASS = 0x0BD, 0x809, 0x00A, 0x02F
_XLSB_ROW, _XLSB_CELL_RECORDS, _XLSB_SHEET = 0, range(2, 12), 156
_XLSB_STRING_CELL, _XLSB_SHARED_STRING = 7, 19
_MAX_SECTOR_ID = 0xFFFFFFFA
_MINI_STREAM_CUTOFF, _MINI_SECTOR_BYTES, _DIRECTORY_ENTRY_BYTES = 4096, 64, 128


def measure_xls_sheets(content: bytes) -> Iterator[SheetExtent]:
    """Yield the extent of each sheet of the .xls file `content`."""
    stream = _read_workbook_stream(content)
    offsets, offset, end = [], 0, len(stream) - 8
    while offset <= end:
        offsets.append(offset)
        offset += 4 + stream[offset + 2] + 256 * stream[offset + 3]
    headers = np.frombuffer(stream, np.uint8)[np.array(offsets, int)[:, None] + np.arange(8)]
    types, sizes, rows, columns = headers.view("<u2").astype(int).T
    if _XLS_FILEPASS in types:  # The records are encrypted.
        return
    # A MULRK record is a run of numbers in one row, at 6 bytes each.
    counts = np.where(types == _XLS_MULRK, sizes // 6 - 1, np.isin(types, _XLS_CELL_RECORDS))
    # An embedded chart is a nested substream, whose cached values are not the sheet's cells.
    depths = np.cumsum(types == _XLS_BOF) - np.cumsum(types == _XLS_EOF)
    cells = np.flatnonzero((counts > 0) & (depths == 1))
    sheet_starts = np.flatnonzero((types == _XLS_BOF) & (depths == 1))
    for sheet in np.split(cells, np.searchsorted(cells, sheet_starts)):
        if len(sheet):
            ends = columns[sheet] + counts[sheet]
            yield SheetExtent(int(rows[sheet].max()) + 1, int(ends.max()), int(counts[sheet].sum()))


def _read_workbook_stream(content: bytes) -> bytes:
    """Return the workbook stream of the compound file `content`, or b"" if it has none."""
    sector_size = 512 if content[30] == 9 else 4096
    directory_id, _, _, mini_fat_id, _, difat_id = struct.unpack_from("<6I", content, 48)
    sectors = [content[i : i + sector_size] for i in range(sector_size, len(content), sector_size)]
    fat_ids = _parse_ids(content[76:512])
    while difat_id <= _MAX_SECTOR_ID and len(fat_ids) < len(sectors):
        *more_ids, difat_id = _parse_ids(sectors[difat_id])
        fat_ids += more_ids
    fat = _parse_ids(b"".join(sectors[i] for i in fat_ids if i < len(sectors)))
    directory = _read_chain(sectors, fat, directory_id)
    for offset in range(0, len(directory), _DIRECTORY_ENTRY_BYTES):
        name, start_id, size = struct.unpack_from("<64s52x2I", directory, offset)
        if name.decode("utf-16-le", "replace").partition("\0")[0].lower() in ("workbook", "book"):
            if size < _MINI_STREAM_CUTOFF:
                mini_stream = _read_chain(sectors, fat, struct.unpack_from("<I", directory, 116)[0])
                fat = _parse_ids(_read_chain(sectors, fat, mini_fat_id))
                offsets = range(0, len(mini_stream), _MINI_SECTOR_BYTES)
                sectors = [mini_stream[i : i + _MINI_SECTOR_BYTES] for i in offsets]
            return _read_chain(sectors, fat, start_id)[:size]
    return b""


def _parse_ids(data: bytes) -> list[int]:
    return np.frombuffer(data, "<u4", len(data) // 4).tolist()


def _read_chain(sectors: list[bytes], fat: list[int], sector_id: int) -> bytes:
    parts: list[bytes] = []
    while sector_id < len(sectors) and len(parts) < len(sectors):  # A corrupt chain may be a cycle.
        parts.append(sectors[sector_id])
        sector_id = fat[sector_id]
    return b"".join(parts)


def measure_xlsb_sheet(sheet: bytes, shared_strings: bytes) -> SheetExtent:
    """Return the extent of the .xlsb `sheet`, whose text cells refer to `shared_strings`."""
    types, offsets = _index_xlsb_records(shared_strings)
    string_sizes = _read_integers(shared_strings, offsets[types == _XLSB_SHARED_STRING] + 1)
    types, offsets = _index_xlsb_records(sheet)
    is_cell, is_row = np.isin(types, _XLSB_CELL_RECORDS), types == _XLSB_ROW
    rows = np.append(0, _read_integers(sheet, offsets[is_row]))[np.cumsum(is_row)[is_cell]]
    columns = _read_integers(sheet, offsets[is_cell])
    text_size = string_sizes[_read_integers(sheet, offsets[types == _XLSB_STRING_CELL] + 8)].sum()
    row_count, column_count = (int(x.max(initial=-1)) + 1 for x in (rows, columns))
    return SheetExtent(row_count, column_count, len(rows), int(text_size))


def find_xlsb_relation_id(workbook: bytes, sheet_index: int) -> str:
    """Return the relationship that names the archive member of the sheet at `sheet_index`."""
    types, offsets = _index_xlsb_records(workbook)
    start = int(offsets[types == _XLSB_SHEET][sheet_index]) + 8
    [length] = struct.unpack_from("<I", workbook, start)
    return workbook[start + 4 : start + 4 + 2 * length].decode("utf-16-le")


def _index_xlsb_records(data: bytes) -> tuple[IntArray, IntArray]:
    """Return each record's type, and the offset of its content."""
    types, offsets, offset, end = [], [], 0, len(data) - 1
    while offset < end:
        record_type, size = data[offset], data[offset + 1]
        if record_type | size < 0x80:
            offset += 2
        else:
            record_type, offset = _read_varint(data, offset)
            size, offset = _read_varint(data, offset)
        types.append(record_type)
        offsets.append(offset)
        offset += size
    return np.array(types, int), np.array(offsets, int)


def _read_integers(data: bytes, offsets: IntArray) -> IntArray:
    """Return the unsigned 32-bit integer at each of `offsets`."""
    fields = np.frombuffer(data, np.uint8)[offsets[:, None] + np.arange(4)]
    return fields.view("<u4").ravel().astype(int)


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the integer of up to four 7-bit bytes at `offset`, and the offset after it."""
    value = 0
    for i in range(4):
        value |= (data[offset + i] & 0x7F) << 7 * i
        if data[offset + i] < 0x80:
            break
    return value, offset + i + 1
