"""Construction of the schema, target and dataset of a profiled, streamed table."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from softrules._utils.partial_sums import PartialSums
from softrules.data.roles import infer_time_column
from softrules.data.streaming.dataset import BatchEncoder, StreamedDataset
from softrules.data.streaming.parsing import BatchParser, ColumnSummary, ParsedBatch
from softrules.data.streaming.profiling import TableProfile
from softrules.schema.categories import canonicalize_categories, clean_categories
from softrules.schema.cells import DictionaryColumn
from softrules.schema.coercion import infer_text_formats
from softrules.schema.columns import Column
from softrules.schema.identifier_detection import detect_identifiers
from softrules.schema.inference import ColumnStatistics, build_schema, resolve_categorical_indices
from softrules.schema.parsing import ColumnParser
from softrules.schema.type_inference import TypedColumn, get_column_kind, parse_columns
from softrules.tasks.parsers import TargetParser, TargetReader
from softrules.tasks.target import Target
from softrules.tasks.weights import check_nonzero_weight


def build_streamed_dataset(
    profile: TableProfile, target_parser: TargetParser, categorical: Any
) -> tuple[StreamedDataset, list[str]]:
    """Parse every row once. Return the dataset, with the schema of all rows, and its notes."""
    parser = ColumnParser(profile.typed_sample.features)
    declared = resolve_categorical_indices(parser.table, categorical)
    sample = [
        canonicalize_categories(data) if isinstance(data, DictionaryColumn) else data
        for data in parse_columns(parser, declared)
    ]
    reader = target_parser.configure_reader(profile.target_reader)
    columns, group_name = _select_columns(parser, sample, declared, reader.row_count)
    batch_parser = _build_batch_parser(profile, reader, list(columns.values()), group_name)
    source = profile.source.map_persist(batch_parser, "Parsing the rows")
    sums = source.sum_batches(partial(_summarize_batch, reader), "Measuring the columns")
    check_nonzero_weight(np.array(bool(sums)))
    summaries = dict(zip(columns, sums, strict=False))
    target, encode_y, sizes = target_parser.build_streamed_target(reader, sums[len(columns) :])
    if sizes is None:
        [sizes] = source.sum_batches(
            partial(_count_strata, target, encode_y), "Measuring the target"
        )

    statistics, category_names = _extend_sample(sample, summaries)
    row_count = int(sizes.sum())
    schema, indices = build_schema(parser, sample, statistics, declared, reader.name, row_count)
    category_codes, clip_bounds = {}, {}
    for j, (i, column) in enumerate(zip(indices, schema.columns, strict=True)):
        if i in category_names:
            category_codes[j] = {x: column.codes[name] for x, name in category_names[i].items()}
        elif summaries[i].has_infinity:
            clip_bounds[j] = column.low, column.high
    source_indices = np.searchsorted(list(columns), indices).tolist()
    encoder = BatchEncoder(source_indices, category_codes, clip_bounds, encode_y)
    dataset = StreamedDataset(schema, target, sizes, source, encoder, batch_parser.role_columns)
    return dataset, parser.notes


def _select_columns(
    parser: ColumnParser, sample: list[TypedColumn], declared: set[int], row_count: int
) -> tuple[dict[int, Column], str]:
    """Return the columns to parse by index, and the name of a repeating identifier or "".

    Text identifiers are omitted, as their distinct values would exhaust the memory.
    """
    levels = {i: tuple(x.levels) for i, x in enumerate(sample) if isinstance(x, DictionaryColumn)}
    names = enumerate(parser.table.names)
    columns = [Column(name, get_column_kind(sample[i]), levels.get(i, ())) for i, name in names]
    exempt = declared | {i for i in levels if not levels[i]}
    reasons, group_name = detect_identifiers(parser, columns, sample, exempt, row_count)
    return {i: x for i, x in enumerate(columns) if i not in reasons or i not in levels}, group_name


def _build_batch_parser(
    profile: TableProfile, reader: TargetReader, columns: list[Column], group_name: str
) -> BatchParser:
    """Return the parser of `columns`. `group_name` groups the rows unless the user set a group."""
    names = ({"group": group_name} if group_name else {}) | profile.role_names
    roles = {r: Column(x, "category" if r == "group" else "number") for r, x in names.items()}
    if "time" in names:
        roles["time"] = infer_time_column(profile.raw_sample, names["time"])
    text_formats = infer_text_formats(profile.raw_sample, [*columns, *roles.values()])
    return BatchParser(columns, roles, reader, text_formats)


def _extend_sample(
    sample: list[TypedColumn], summaries: dict[int, ColumnSummary]
) -> tuple[ColumnStatistics, dict[int, dict[Any, str]]]:
    """Give the columns of `sample` the full table's categories and dtypes, in place.

    Return the table's statistics, in which a column without a summary is unbounded, and the
    category of each unparsed level by column index.
    """
    lows, highs = bounds = np.full((2, len(sample)), [[-np.inf], [np.inf]])
    missing_mask, fractional_mask = np.zeros((2, len(sample)), bool)
    numbers = (x for i, x in summaries.items() if not isinstance(sample[i], DictionaryColumn))
    missing_tokens = pa.array(list({x for s in numbers for x in s.level_counts}), pa.string())
    category_names = {}
    for i, summary in summaries.items():
        if isinstance(data := sample[i], DictionaryColumn):
            raw_levels = list(summary.level_counts)
            codes = np.array([*range(len(raw_levels)), *[-1] * summary.has_missing], int)
            cleaned = clean_categories(DictionaryColumn(codes, raw_levels), [missing_tokens])
            codes, levels = canonicalize_categories(cleaned)
            pairs = zip(raw_levels, codes.tolist(), strict=False)
            category_names[i] = {level: levels[code] for level, code in pairs if code >= 0}
            bounds[:, i] = (0, len(levels) - 1) if levels else np.nan
            missing_mask[i] = codes.min() < 0
            code_by_level = {level: code for code, level in enumerate(levels)}
            new_codes = [code_by_level.get(level, -1) for level in data.levels]
            sample[i] = DictionaryColumn(data.map_levels(new_codes, -1), levels)
        else:
            bounds[:, i] = summary.low, summary.high
            missing_mask[i], fractional_mask[i] = summary.has_missing, summary.has_fractions
            if data.dtype.kind in "iu" and (summary.has_missing or summary.has_fractions):
                sample[i] = data.astype(float)
    return ColumnStatistics(lows, highs, missing_mask, fractional_mask, bounds), category_names


def _summarize_batch(reader: TargetReader, batch: ParsedBatch) -> PartialSums:
    """Return the summary of each column, followed by the sums of the target."""
    return batch.summaries + reader.summarize_batch(batch.y, batch.weights) if len(batch.y) else ()


def _count_strata(target: Target, encode_y: Any, batch: ParsedBatch) -> PartialSums:
    return (np.bincount(target.assign_strata(encode_y(batch.y)), minlength=target.n_strata),)
