"""CSV output that is safe from formula injection in a spreadsheet."""

import gzip
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath, write_atomically
from softrules.schema.table import deduplicate_column_names

_BLOCK_ROWS = 65_536
_FORMULA_PREFIX = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
# Has a formula prefix but cannot call a function: -1, +2.5e3, -5%, -1-0, +, --.
_SAFE_TEXT = re.compile(r"[-+][-+0-9.,%\s]*(?:(?<=[0-9.])[eE][-+]?[0-9]+)?|-inf")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# The semicolon is the field separator of spreadsheets in many locales.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_csv(columns: Iterable[tuple[str, Any]], path: FilePath | None) -> None:
    """Write (name, values) pairs, such as `frame.items()`, to `path`, or to stdout if None."""
    write_csv_batches([columns], path)


def write_csv_batches(batches: Iterable[Iterable[tuple[str, Any]]], path: FilePath | None) -> None:
    """Write `batches` with identical columns below one header. A file is written atomically."""
    with ExitStack() as stack:
        if path is None:
            stream: Any = sys.stdout.buffer
        else:
            suffix = Path(path).suffix.lower()
            if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".arff", ".dta", ".sav", ".zip"):
                raise InputError(f"the output is CSV, so its name cannot end in {suffix}")
            stream = stack.enter_context(stack.enter_context(write_atomically(path)).open("wb"))
            if suffix == ".gz":  # Record the output's name, not the temporary file's.
                stream = stack.enter_context(gzip.GzipFile(Path(path).name, "wb", fileobj=stream))
        for batch_index, batch in enumerate(batches):
            names, columns = zip(*batch, strict=True)
            if batch_index == 0:
                header = ",".join(map(_escape_cell, deduplicate_column_names(map(str, names))))
                stream.write(f"{header}\n".encode())
            arrays = [_to_arrow_column(values) for values in columns]
            for start in range(0, len(arrays[0]), _BLOCK_ROWS):
                texts = [array[start : start + _BLOCK_ROWS].cast(pa.string()) for array in arrays]
                lines = pc.binary_join_element_wise(*texts, ",", null_handling="replace")
                block = pa.ListArray.from_arrays([0, len(lines)], lines)
                stream.write(pc.binary_join(block, "\n")[0].as_buffer())
                stream.write(b"\n")
        stream.flush()


def _to_arrow_column(values: Any) -> pa.Array:
    """Convert `values` to Arrow: numbers unchanged, and any other type as escaped text."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pa.array(np.asarray(values), from_pandas=True)
    codes, levels = pd.factorize(values)
    texts = pa.array([_escape_cell(str(level)) for level in levels], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _escape_cell(text: str) -> str:
    """Escape control characters, prefix a formula with an apostrophe, and quote if required."""
    text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
    if _FORMULA_PREFIX.match(text) and not _SAFE_TEXT.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
