"""The limits on what a small file may expand to: its decompressed size, and its cells."""

from softrules._utils.errors import InputError

MAX_TABLE_CELLS = 100_000_000  # of a sheet or a sparse file, whose empty cells count too
UNCHECKED_CELLS = 10_000_000  # Up to this count, any fraction of the cells may be empty.
MIN_CELL_BYTES = 2  # A cell of a binary format counts as a character and a delimiter.
# Up to these decompressed sizes, a file may have any compression ratio.
MAX_LOADED_BYTES = MIN_CELL_BYTES * MAX_TABLE_CELLS
MAX_STREAMED_BYTES = 1_000_000_000
MAX_COMPRESSION_RATIO = 250


def check_decompressed_size(size: int, file_size: int, is_streamed: bool = False) -> None:
    """Raise if a file of `file_size` bytes may not expand to `size` bytes."""
    limit = MAX_STREAMED_BYTES if is_streamed else MAX_LOADED_BYTES
    if size > max(limit, MAX_COMPRESSION_RATIO * file_size):
        raise InputError(
            f"the file expands to over {limit:,} bytes at more than the limit of "
            f"{MAX_COMPRESSION_RATIO} to 1: if you trust it, extract it or save it as CSV"
        )


def compute_cell_limit(filled_count: int, max_cells_per_filled: int) -> int:
    """Return the most cells of a table in which only `filled_count` cells are stored."""
    return min(MAX_TABLE_CELLS, max(UNCHECKED_CELLS, max_cells_per_filled * filled_count))
