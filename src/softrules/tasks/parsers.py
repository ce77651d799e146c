"""The interface of a target parser: the part of a task that loads a table's target column."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from softrules._utils.arrays import Array, BoolArray, FloatArray, IntArray
from softrules._utils.partial_sums import PartialSums
from softrules.schema.column_format import ColumnFormatMap
from softrules.schema.columns import Column
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table
from softrules.tasks.target import Target

MaskedValues = tuple[Array, BoolArray]  # a value per row, and the mask of rows that have one
ParsedTarget = tuple[Target, MaskedValues, BoolArray]
ParsedSample = tuple["TargetColumn", "TargetReader"]
# A target, a function that encodes its reader's values, and its stratum sizes if they are known.
StreamedTarget = tuple[Target, Callable[[Array], Array], IntArray | None]


class TargetColumn(NamedTuple):
    """The values `y` of a file's rows in `present_mask`. `class_counts` covers the full table."""

    y: pd.Series
    present_mask: BoolArray
    class_counts: Mapping[Any, int] = {}


class TargetCounts(NamedTuple):
    """The first pass's counts of a streamed target column."""

    value_counts: Counter[Any]  # by unparsed value; empty for a task without labels
    present_count: int
    row_count: int
    is_from_file: bool  # Labels in a data frame keep their type.


@dataclass(frozen=True)
class TargetReader(ABC):
    """Reads the streamed column `name`, which has `row_count` values. It can be pickled."""

    name: str
    row_count: int

    @abstractmethod
    def read_batch(self, batch: Table) -> MaskedValues:
        """Return the targets of `batch` as numbers."""

    @abstractmethod
    def summarize_batch(self, values: Array, weights: FloatArray) -> PartialSums:
        """Return the sums of `values` from which the parser builds the target."""


@dataclass(frozen=True)
class TargetParser(ABC):
    """Builds a task's `Target`. A subclass's fields are the estimator parameters that affect it.

    If `is_declared`, the user chose the task, so the values need not be typical of it.
    """

    is_declared: bool = field(default=False, kw_only=True)

    task_name: ClassVar[str]
    value_noun: ClassVar[str]  # as in "Rows with no label"
    diagnosis: ClassVar[str]  # why the task is inferred, as in "the target is continuous"
    has_labels: ClassVar[bool]  # whether the column holds categories rather than numbers

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Return the parser for an estimator's `parameters`."""
        return cls(**{x.name: parameters[x.name] for x in fields(cls) if x.name in parameters})

    @abstractmethod
    def parse_target(self, y: Any, weights: FloatArray) -> ParsedTarget:
        """Return the target of the in-memory `y`, its encoding, and the mask of training rows."""

    @abstractmethod
    def list_notes(self, y: Any, values: MaskedValues) -> list[str]:
        """Return notes on the suspect rows of the in-memory `y`, which is encoded as `values`."""

    def check_values(self, y: Array, name: str) -> None:  # noqa: B027
        """Raise an InputError if `parse_target` would refuse a value of the encoded `y`."""

    def infer_formats(self, y: Any) -> ColumnFormatMap:
        """Return the source format of `y` by its name, if the model should save one."""
        return {}

    @abstractmethod
    def read_column(self, columns: ColumnParser, index: int) -> TargetColumn:
        """Parse column `index` of a file, and record its format and notes in `columns`."""

    @abstractmethod
    def parse_sample(self, columns: ColumnParser, index: int, counts: TargetCounts) -> ParsedSample:
        """Parse column `index` of a streamed table's sample, and return the column's reader too."""

    def configure_reader(self, reader: TargetReader) -> TargetReader:
        """Return `reader` restricted to the rows that this parser trains on."""
        return reader

    @abstractmethod
    def build_streamed_target(self, reader: Any, sums: PartialSums) -> StreamedTarget:
        """Build the target from the total `sums` of `reader.summarize_batch`."""

    @abstractmethod
    def match_column(self, table: Table, index: int, target: Any, source: Column) -> MaskedValues:
        """Parse column `index` as values of the fitted `target`, whose format was `source`."""
