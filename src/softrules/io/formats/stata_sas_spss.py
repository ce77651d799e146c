"""The readers of Stata, SAS and SPSS files, with their value labels and missing codes."""

import struct
from dataclasses import replace
from functools import partial
from io import SEEK_END, BytesIO
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.errors import InputError
from softrules.io.formats.byte_source import ByteSource
from softrules.io.formats.size_limits import MIN_CELL_BYTES, check_decompressed_size
from softrules.io.formats.text_decoding import detect_encoding
from softrules.schema.cells import (
    DictionaryColumn,
    ValueLabel,
    downcast_to_integers,
    to_canonical_text,
    to_dictionary_column,
)
from softrules.schema.column_format import ColumnFormat
from softrules.schema.frames import to_table
from softrules.schema.table import Table, format_item_list

_SAS_EPOCH = pd.Timestamp(1960, 1, 1)
_SAS_DATETIME_FORMATS = ("DATETIME", "E8601DT", "IS8601DT")
_SAS_DATE_FORMATS = ("DATE", "DDMMYY", "MMDDYY", "YYMMDD", "MONYY", "E8601DA", "IS8601DA")


def read_statistical_file(source: ByteSource, file_format: str) -> Table:
    readers = {"Stata": _read_stata, "SAS": _read_sas, "SPSS": _read_spss}
    try:
        with source.open_seekable() as stream:
            table = readers[file_format](stream)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, IndexError, struct.error) as error:
        message = f"the {file_format} file is corrupt, or of an unknown version ({error})"
        raise InputError(message) from error
    if not table.row_count:
        raise InputError("the file has no rows")
    return table


def _read_stata(stream: Any) -> Table:
    with pd.read_stata(stream, iterator=True, convert_categoricals=False) as reader:
        frame, labels = reader.read(), reader.value_labels()
        # The public API makes every labelled column categorical, and rejects duplicate labels.
        keys = zip(frame.columns, reader._lbllist, strict=True)
        return _build_table(frame, {name: labels[key] for name, key in keys if key in labels})


def _read_sas(stream: Any) -> Table:
    prefix = stream.read(32)
    stream.seek(0)
    if b"*LIBV8" in prefix:
        frame, _ = _call_pyreadstat("read_xport", stream, "a version 8 transport file")
    elif prefix.startswith(b"HEADER"):
        frame = _read_sas_transport(stream.read())
    else:
        frame = pd.read_sas(stream, format="sas7bdat", encoding="infer")
    return _build_table(frame, {})


def _read_sas_transport(content: bytes) -> pd.DataFrame:
    """Read a version 5 transport file, which declares neither its encoding nor its row count."""
    with pd.read_sas(BytesIO(content), format="xport", encoding=None, iterator=True) as reader:
        # Spaces pad the end of the file. pandas counts empty cells as padding too, and loses rows.
        data_size, row_size = len(content) - reader.record_start, reader.record_length
        padding = 79 - len(content[-79:].rstrip(b" "))
        reader.nobs = min(data_size // row_size, -(-(data_size - padding) // row_size))
        if reader.nobs < 1:
            return pd.DataFrame()
        frame = reader.read()
        fields = list(zip(frame.columns, reader.fields, strict=True))
    text_names = [name for name, field in fields if field["ntype"] == "char"]
    encoding = detect_encoding(b"\n".join(x for name in text_names for x in frame[name].unique()))
    for name, field in fields:
        if name in text_names:
            frame[name] = frame[name].str.decode(encoding)
            continue
        # pandas reads zero as 5e-79, and leaves dates as offsets from the epoch.
        frame[name] = values = frame[name].mask(frame[name].abs() < 1e-78, 0)
        display_format = field["nform"].decode("latin-1").upper()
        if display_format.startswith(_SAS_DATETIME_FORMATS + _SAS_DATE_FORMATS):
            unit = "s" if display_format.startswith(_SAS_DATETIME_FORMATS) else "D"
            frame[name] = pd.to_datetime(values, unit=unit, origin=_SAS_EPOCH)
    return frame


def _call_pyreadstat(function_name: str, stream: Any, description: str, **options: Any) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(f"{description} needs an extra: pip install 'softrules[spss]'") from None
    try:
        return getattr(pyreadstat, function_name)(stream, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error


def _read_spss(stream: Any) -> Table:
    read_sav = partial(_call_pyreadstat, "read_sav", stream, "an SPSS file")
    if stream.read(4) == b"$FL3":  # A .zsav file is compressed with zlib.
        stream.seek(0)
        metadata = read_sav(metadataonly=True)[1]
        cell_count = (metadata.number_rows or 0) * metadata.number_columns
        check_decompressed_size(MIN_CELL_BYTES * cell_count, stream.seek(0, SEEK_END))
    stream.seek(0)
    frame, metadata = read_sav(user_missing=True)
    formats = {}
    for name, ranges in metadata.missing_ranges.items():
        is_code = np.any([frame[name].between(r["lo"], r["hi"]) for r in ranges], axis=0)
        values = [*(r["lo"] for r in ranges if r["lo"] == r["hi"]), *frame[name][is_code].unique()]
        codes = tuple(dict.fromkeys(map(to_canonical_text, values)))
        formats[name] = ColumnFormat(missing_codes=codes)
        frame[name] = frame[name].mask(is_code)
    return replace(_build_table(frame, metadata.variable_value_labels), column_formats=formats)


def _build_table(frame: pd.DataFrame, labels_by_column: dict[str, dict[Any, str]]) -> Table:
    """Convert `frame`. A labelled column is categorical unless it has more unlabelled values."""
    table, columns, notes = to_table(frame), [], []
    for i, name in enumerate(table.names):
        cells = table.get_column(i)
        if isinstance(cells, np.ndarray) and len(cells):
            cells = downcast_to_integers(cells)
        if (labels := labels_by_column.get(name)) is not None:
            codes, values = to_dictionary_column(cells)
            if sum(x not in labels for x in values) <= len(labels):
                levels = [ValueLabel(labels.get(x) or to_canonical_text(x)) for x in values]
                for level, value in zip(levels, values, strict=True):
                    level.value = value
                cells = DictionaryColumn(codes, levels)
            elif items := [f"{to_canonical_text(x)} = {labels[x]}" for x in values if x in labels]:
                listing = format_item_list(items, 5)
                notes.append(
                    f"Read {name!r} as numbers, though some have labels: {listing}. "
                    "Name those that mean a missing value with `missing`."
                )
        columns.append(cells)
    return replace(table, get_column=columns.__getitem__, notes=tuple(notes))
