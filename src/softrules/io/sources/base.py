"""The interface of a source of batches, and its implementation in local threads."""

import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Protocol

from softrules._utils.kernels import resolve_thread_count
from softrules._utils.partial_sums import PartialSums, reduce_sums
from softrules._utils.progress import track_progress

# More threads gain little, as one reads for all, and each holds batches in memory.
_MAX_THREADS = 8


class BatchSource(Protocol):
    """Batches that are never all in memory. `function` must be picklable, and `label` is shown."""

    def read_first_batch(self) -> Any: ...

    def sum_batches(self, function: Callable[[Any], PartialSums], label: str) -> PartialSums:
        """Sum `function` over the batches, item by item."""

    def map_persist(self, function: Callable[[Any], Any], label: str) -> "BatchSource":
        """Store the result of `function` for each batch, as a source for later passes."""


@dataclass
class LocalBatchSource:
    """Calls `read_batches` for each pass. The first pass sets `batch_count`."""

    read_batches: Callable[[], Iterable[Any]]
    n_jobs: int | None = None
    batch_count: int | None = None

    def read_first_batch(self) -> Any:
        return next(iter(self.read_batches()))

    def sum_batches(self, function: Callable[[Any], PartialSums], label: str) -> PartialSums:
        return reduce_sums(self.map_batches(function, label))

    def map_persist(self, function: Callable[[Any], Any], label: str) -> "LocalBatchSource":
        spill_file = _SpillFile()
        for result in self.map_batches(function, label):
            spill_file.append_value(result)
        return LocalBatchSource(spill_file.read_values, self.n_jobs, self.batch_count)

    def map_batches(self, function: Callable[[Any], Any], label: str) -> Iterator[Any]:
        """Yield the result of `function` for each batch, in order."""
        return track_progress(self._map_in_threads(function), label, self.batch_count)

    def _map_in_threads(self, function: Callable[[Any], Any]) -> Iterator[Any]:
        thread_count, batch_count = min(resolve_thread_count(self.n_jobs), _MAX_THREADS), 0
        pending: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(thread_count) as pool:
            for batch in self.read_batches():
                batch_count += 1
                pending.append(pool.submit(function, batch))
                if len(pending) > thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        self.batch_count = batch_count


class _SpillFile:
    """Pickles values to an unnamed temporary file, which is removed however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="softrules-")  # noqa: SIM115
        self._offsets: list[int] = []
        self._close = weakref.finalize(self, _close_file, self._file)

    def append_value(self, value: Any) -> None:
        try:
            self._offsets.append(self._file.tell())
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            self._close()
            message = f"{error.strerror} for the parsed rows: set TMPDIR to a larger file system"
            raise OSError(error.errno, message, tempfile.gettempdir()) from error

    def read_values(self) -> Iterator[Any]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)


def _close_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing retries the write that a full disk rejected.
        file.close()
