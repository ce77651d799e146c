"""The files of a directory that is read as one table, and its partition columns."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from softrules._utils.errors import InputError

# An optional file is read if it has the columns of the others, and an excluded one never is.
FileRole = Literal["required", "optional", "excluded"]

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# System files, spreadsheet lock files, and Parquet summaries, which have columns but no rows.
_METADATA_NAME = re.compile(r"(?i)\._|~\$|(\.git|thumbs\.db|desktop\.ini|_(common_)?metadata)$")
# These hold backups and unfinished writes, such as Jupyter's and Spark's, which duplicate rows.
_EXCLUDED_NAME = re.compile(r"\.|_temporary$|__MACOSX$")
# By convention these are markers such as _SUCCESS, and documentation.
_OPTIONAL_NAME = re.compile(r"(?i)_[^=]*$|(readme|licen[cs]e)(\.\w+)*$")
_TABLE_SUFFIX = re.compile(
    r"(?i)\.([ct]sv|tab|data?|parquet|pq|xls[xmb]?|ods|arff|dta|z?sav|sas7bdat|xpt|zip)"
    r"(\.(gz|bz2|xz|zst))?$"
)
# In these table formats, a transaction log determines which files and rows are current.
_LOG_GLOBS = {"_delta_log": "Delta Lake", "metadata/*.metadata.json*": "Iceberg", ".hoodie": "Hudi"}


def list_files(root: Path) -> dict[Path, FileRole]:
    """Return the files under `root` in natural order, so that part.2 precedes part.10."""
    for parent in root.resolve().parents if root.is_dir() else ():
        _reject_logged_table(parent)
    return dict(_walk_files(root, "required"))


def has_table_suffix(path: Path) -> bool:
    return bool(_TABLE_SUFFIX.search(path.name))


def parse_partition_columns(root: Path, file: Path) -> dict[str, str | None]:
    """Return the column values in the directory names above `file`, as in year=2013."""
    pairs = (name.split("=", 1) for name in file.relative_to(root).parts[:-1] if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _walk_files(path: Path, role: FileRole) -> Iterator[tuple[Path, FileRole]]:
    if not path.is_dir():
        if role == "required" or path.is_file():
            yield path, role
        return
    if role == "required":
        _reject_logged_table(path)
    elif not os.access(path, os.R_OK):
        return
    for entry in sorted(path.iterdir(), key=_make_natural_key):
        if _METADATA_NAME.match(entry.name):
            continue
        if role == "excluded" or _EXCLUDED_NAME.match(entry.name):
            yield from _walk_files(entry, "excluded")
        else:
            yield from _walk_files(entry, "optional" if _OPTIONAL_NAME.match(entry.name) else role)


def _make_natural_key(path: Path) -> tuple[list[str | int], str]:
    runs = re.split("([0-9]+)", path.name)
    return [int(run) if i % 2 else run for i, run in enumerate(runs)], path.name


def _reject_logged_table(directory: Path) -> None:
    for pattern, name in _LOG_GLOBS.items():
        if any(directory.glob(pattern)):
            raise InputError(
                f"{directory} is a table of {name}, whose files also hold deleted and outdated "
                f"rows: read it with a {name} library, and save it as Parquet"
            )
