"""Recognise a model's training rows from a record that discloses none of them.

A sum of hashes identifies the same table, alone or as consecutive rows of a longer one. For other
overlaps, each row's hash gives a vote of ±1, and the model saves the majority in each bucket of
about three rows. A training row agrees with its bucket's majority 72% of the time, and any other
row 50%. That is significant over a few hundred rows, but not for any single row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.data.dataset import Batch, hash_rows
from softrules.model.training_summary import TableFingerprint
from softrules.schema.cells import to_canonical_text, to_dictionary_column
from softrules.schema.columns import UNSEEN_CODE, Schema
from softrules.schema.encoding import find_source_indices
from softrules.schema.table import Table

_MAX_VOTING_ROWS = 16_384  # A larger table is sampled.
_ROWS_PER_BUCKET = 3
_MEAN_AGREEMENT = 0.45  # the expected product of a training row's vote and its bucket's majority
_MIN_Z_SCORE = 3.3  # New rows reach this in one table of 2,000.


@dataclass(frozen=True)
class FingerprintCounts:
    """Statistics of some rows against one fingerprint. They are additive over batches."""

    row_count: int
    digest: int
    match_count: int  # occurrences of the entire fingerprinted table as consecutive rows
    sampled_count: int
    votes: FloatArray

    def __add__(self, other: "FingerprintCounts") -> "FingerprintCounts":
        return FingerprintCounts(*map(add, vars(self).values(), vars(other).values()))


def hash_features(
    schema: Schema, X: FloatArray, columns: Sequence[int], table: Table | None = None
) -> FloatArray:
    """Hash each row of `X` in `columns` to [0, 1). A category is hashed by name, not by code.

    A redacted model omits some categories, whose names then come from `table`, the source of `X`.
    """
    categories = [schema.columns[i].categories for i in columns]
    keys = np.array([_hash_name(name) for names in categories for name in names], float)
    offsets = np.cumsum([0, *map(len, categories)])
    keyed = _substitute_category_keys(X.T, np.array(columns, np.intp), offsets, keys)
    if table is not None:
        source_indices = find_source_indices(schema, table, required_indices=columns)
        for values, i in zip(keyed, columns, strict=True):
            if schema.columns[i].kind == "category" and (is_unseen := X[:, i] == UNSEEN_CODE).any():
                cells = to_dictionary_column(table.get_column(source_indices[i]))
                level_keys = [_hash_name(to_canonical_text(level)) for level in cells.levels]
                values[is_unseen] = cells.map_levels(level_keys)[is_unseen]
    return hash_rows(Batch(keyed.T, np.zeros(len(X), np.intp), np.empty(0)))


def hash_with_targets(hashes: FloatArray, y: NDArray[Any]) -> FloatArray:
    return hash_rows(Batch(hashes[:, None], y, np.empty(0)))


def sum_hashes(hashes: FloatArray) -> int:
    return int(_to_integers(hashes).sum())


def compute_sample_fraction(row_count: int) -> float:
    return min(1.0, _MAX_VOTING_ROWS / row_count)


def build_fingerprint(
    columns: tuple[str, ...], row_count: int, digest: int, sampled_hashes: list[FloatArray]
) -> TableFingerprint:
    """Build a fingerprint from each batch's feature hashes below the sample fraction."""
    hashes, counts = np.unique(np.concatenate(sampled_hashes), return_counts=True)
    votes = _sum_votes(hashes, len(hashes) // (8 * _ROWS_PER_BUCKET) * 8)
    repeats = round(1 - int((counts == 1).sum()) / max(int(counts.sum()), 1), 4)
    bits, fraction = np.packbits(votes > 0).tobytes(), compute_sample_fraction(row_count)
    return TableFingerprint(columns, row_count, f"{digest % 2**64:016x}", bits, fraction, repeats)


def compute_fingerprint_counts(
    fingerprint: TableFingerprint, hashes: FloatArray, y: NDArray[Any]
) -> FingerprintCounts:
    sampled = np.unique(hashes[hashes < fingerprint.sampled])
    sums = np.append(np.uint64(0), _to_integers(hash_with_targets(hashes, y))).cumsum()
    window_sums = sums[fingerprint.rows :] - sums[: max(0, len(sums) - fingerprint.rows)]
    match_count = int(np.count_nonzero(window_sums == np.uint64(int(fingerprint.digest, 16))))
    votes = _sum_votes(sampled, 8 * len(fingerprint.votes))
    return FingerprintCounts(len(hashes), int(sums[-1]), match_count, len(sampled), votes)


def classify_overlap(fingerprint: TableFingerprint, counts: FingerprintCounts) -> str:
    """Return "all" for the same table, "some" for more common rows than by chance, or else ""."""
    if (counts.row_count, counts.digest % 2**64) == (fingerprint.rows, int(fingerprint.digest, 16)):
        return "all"
    majorities = np.unpackbits(np.frombuffer(fingerprint.votes, np.uint8)) * 2.0 - 1
    # Good-Turing: new rows match training rows about as often as those matched each other.
    expected = _MEAN_AGREEMENT * counts.sampled_count * fingerprint.repeats
    critical_excess = _MIN_Z_SCORE * np.linalg.norm(counts.votes)
    is_significant = majorities @ counts.votes - expected > critical_excess
    return "some" if counts.match_count or is_significant else ""


def _sum_votes(hashes: FloatArray, n_buckets: int) -> FloatArray:
    """Sum the votes per bucket. A hash's lowest bit is its vote, and the others pick its bucket."""
    if not n_buckets:
        return np.zeros(0)
    bits = _to_integers(hashes).view(np.int64)
    return np.bincount((bits >> 1) % n_buckets, (bits & 1) * 2.0 - 1, n_buckets).astype(float)


def _to_integers(hashes: FloatArray) -> NDArray[np.uint64]:
    return (hashes * 2.0**53).astype(np.uint64)


def _hash_name(name: str) -> int:
    return crc32(name.encode(errors="replace"))


@kernel
def _substitute_category_keys(
    values: FloatArray, columns: IntArray, offsets: IntArray, keys: FloatArray
) -> FloatArray:
    """Return `columns` of `values` (columns × rows), with category codes replaced by `keys`."""
    keyed = np.empty((len(columns), values.shape[1]))
    for j in range(len(columns)):
        source, offset, count = values[columns[j]], offsets[j], offsets[j + 1] - offsets[j]
        for i in range(len(source)):
            value = source[i]
            keyed[j, i] = keys[offset + int(value)] if count and 0 <= value < count else value
    return keyed
