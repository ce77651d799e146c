"""A file, or the data files of a directory, as batches of one untyped table."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from softrules._utils.errors import InputError
from softrules._utils.kernels import make_slices
from softrules._utils.output import FilePath
from softrules.io.formats import dispatch
from softrules.io.formats.byte_source import ByteSource
from softrules.io.formats.dispatch import detect_format, wrap_file_errors
from softrules.io.sources.base import BatchSource, LocalBatchSource
from softrules.io.sources.directories import has_table_suffix, list_files, parse_partition_columns
from softrules.schema.missing import apply_missing_codes
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, format_item_list

STREAMING_MIN_BYTES = 64 << 20  # of decompressed text, or of Parquet at 4 bytes per cell
# The size of a Dask worker's task, for Parquet and for text.
_PARTITION_ROWS = 1 << 19
PARTITION_BYTES = 32 << 20

# A range of Parquet row groups or of bytes (None for all), and the number of lines before it.
_Span = tuple[range | None, int]


def is_large_input(path: FilePath, min_bytes: int | None = None) -> bool:
    """Return whether to stream `path`. A pipe and some formats can only be read at once."""
    file, min_bytes = Path(path).expanduser(), min_bytes or STREAMING_MIN_BYTES
    if not file.is_file():
        return file.is_dir()
    with wrap_file_errors(path):
        try:
            source = ByteSource(file, is_streamed=True)
        except InputError:  # An archive of several files, of which the reader selects one.
            return False
        if (file_format := detect_format(source)) == "parquet":
            metadata = _read_metadata(source)
            return 4 * metadata.num_rows * metadata.num_columns > min_bytes
        return file_format == "text" and source.is_longer_than(min_bytes)


def open_file_source(
    path: FilePath,
    options: ReadOptions,
    expected: Collection[str] = (),
    n_jobs: int | None = None,
    on_cluster: bool = False,
    exempt_column: str | None = None,
) -> BatchSource:
    """Open a file or a directory. `options.missing` applies to all columns but `exempt_column`."""
    root = Path(path) if str(path).startswith("sample:") else Path(path).expanduser()
    if root.is_fifo() or root.is_char_device():
        raise InputError(f"{path} is a pipe, which cannot be streamed: save it as a file")
    root = root.resolve() if on_cluster else root

    def split_file(file: Path) -> list[_FilePartition]:
        spans = _split_file(file, options, on_cluster)
        return [_FilePartition(root, file, x, options, expected, exempt_column) for x in spans]

    partitions = _select_partitions(root, split_file)
    if (first_batch := next(chain.from_iterable(partitions), None)) is None:
        raise InputError(f"{path}: there are no rows")
    partitions = [replace(partition, names=first_batch.names) for partition in partitions]
    if on_cluster:
        from softrules.io.sources.cluster import DaskBatchSource

        return DaskBatchSource.from_partitions(partitions)
    return LocalBatchSource(partial(chain.from_iterable, partitions), n_jobs)


@dataclass(frozen=True)
class _FilePartition:
    """The `span` of a file that one worker reads. `names` are the columns of the first file."""

    root: Path
    path: Path
    span: _Span
    options: ReadOptions
    expected: Collection[str]
    exempt_column: str | None
    names: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Table]:
        with wrap_file_errors(self.path):
            for table in dispatch.open_batches(self.path, self.options, self.expected, *self.span):
                table = self._align_columns(table.attach_location(f"{self.path}: "))
                exempt_index = table.find_column(self.exempt_column) if self.exempt_column else None
                yield apply_missing_codes(table, self.options.missing, exempt_index)

    def _align_columns(self, table: Table) -> Table:
        """Return `table` with the partition columns, in the order of `names`."""
        constants = parse_partition_columns(self.root, self.path)
        if added := {name: x for name, x in constants.items() if name not in table.names}:
            scalars = (pa.scalar(value, pa.string()) for value in added.values())
            columns = [pa.repeat(scalar, table.row_count) for scalar in scalars]
            columns += map(table.get_column, range(len(table.names)))
            table = replace(table, names=(*added, *table.names), get_column=columns.__getitem__)
        if not self.names or table.names == self.names:
            return table
        if unshared := sorted(set(table.names) ^ set(self.names)):
            listing = format_item_list(unshared, 5)
            raise InputError(f"its columns differ from the first file's, in {listing}")
        return table.select_columns(map(table.names.index, self.names))


def _select_partitions(
    root: Path, split_file: Callable[[Path], list[_FilePartition]]
) -> list[_FilePartition]:
    """Return the partitions of the files to read, and warn of each other table under `root`."""
    roles = list_files(root)
    partitions = {file: split_file(file) for file, role in roles.items() if role == "required"}
    names: set[str] = set()
    if "optional" in roles.values():
        batches = chain.from_iterable(chain.from_iterable(partitions.values()))
        names.update(*(batch.names for batch in islice(batches, 1)))
    skipped = defaultdict(list)
    # If no file is required, the first one with a table's suffix determines `names`.
    for file in sorted(roles, key=lambda file: not has_table_suffix(file)):
        is_table, reason = has_table_suffix(file), "hidden or temporary"
        if roles[file] == "optional":
            try:
                if (batch := next(chain.from_iterable(split_file(file)), None)) is None:
                    continue
            except (InputError, OSError):
                reason = "not readable as a table"
            else:
                is_table |= batch.has_names and len(names.intersection(batch.names)) > 1
                if is_table and set(batch.names) == (names := names or set(batch.names)):
                    partitions[file] = split_file(file)
                reason = "having other columns"
        if is_table and file not in partitions:
            skipped[reason].append(file.relative_to(root))
    for reason, files in skipped.items():
        listing = ", ".join(repr(str(file)) for file in files)
        warnings.warn(f"{root}: skipped as {reason}: {listing}.", stacklevel=2)
    return [partition for file in roles for partition in partitions.get(file, ())]


def _split_file(file: Path, options: ReadOptions, should_split_text: bool) -> list[_Span]:
    with wrap_file_errors(file):
        source = ByteSource(file, options.sheet, is_streamed=True)
        if detect_format(source) == "parquet":
            metadata = _read_metadata(source)
            group_count = metadata.num_row_groups if metadata.num_rows else 0
            step = max(1, _PARTITION_ROWS * group_count // max(1, metadata.num_rows))
            return [(range(group_count)[span], 0) for span in make_slices(group_count, step)]
        if len(prefix := source.read_prefix(8)) < 8 and not prefix.strip(b'" \r\n'):
            return []
        is_long = should_split_text and source.is_longer_than(2 * PARTITION_BYTES)
        is_split = is_long and dispatch.is_splittable(file, options)
        return list(_split_text(source)) if is_split else [(None, 0)]


def _split_text(source: ByteSource) -> Iterator[_Span]:
    """Split at line ends that follow an even number of quotes, and so are inside no cell."""
    start = lines_before = line_count = quote_count = 0
    size = source.path.stat().st_size
    with source.open_stream() as stream:
        while block := stream.read(PARTITION_BYTES // 16) + stream.readline(PARTITION_BYTES):
            line_count += block.count(b"\n")
            quote_count += block.count(b'"')
            # The last span must be too long to hold only a table's footer.
            is_in_range = start + PARTITION_BYTES <= stream.tell() < size - PARTITION_BYTES // 2
            if is_in_range and quote_count % 2 == 0 and block.endswith(b"\n"):
                yield range(start, stream.tell()), lines_before
                start, lines_before = stream.tell(), line_count
    yield range(start, size), lines_before


def _read_metadata(source: ByteSource) -> pq.FileMetaData:
    with source.open_seekable() as stream:
        return pq.read_metadata(stream)
