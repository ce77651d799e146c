"""The smallest change, in the fewest columns, that alters each row's prediction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.kernels import make_slices, map_in_threads
from softrules.explain.counterfactual_search.beam_search import BEAM_WIDTH, CounterfactualSearch
from softrules.explain.counterfactual_search.decoding import decode_changed_rows, mask_rows
from softrules.explain.counterfactual_search.moves import build_candidate_moves
from softrules.explain.inputs import get_feature_index
from softrules.model import Model
from softrules.schema.encoding import encode_table
from softrules.tasks.target import OutputMargin, Target

FeatureNames = str | Iterable[str] | None

_TRIALS_PER_BLOCK = 1 << 18


def find_counterfactuals(
    model: Model,
    target: Target,
    X: Any,
    encoded_rows: FloatArray,
    *,
    fixed: FeatureNames = (),
    increase_only: FeatureNames = (),
    decrease_only: FeatureNames = (),
    to: Any = None,
    max_columns: int | None = None,
) -> pd.DataFrame:
    """Return `X` with each row replaced by its counterfactual, or empty if none is found.

    `to` is the class to reach, by default any other, or the value that a regressor must reach.
    """
    if max_columns is not None and max_columns < 1:
        raise InputError(f"`max_columns` must be at least 1, not {max_columns}")
    parsed_goal = target.parse_goal(to)
    directions = _parse_directions(model, increase_only, decrease_only)
    fixed_indices = _find_feature_indices(model, fixed)
    free_indices = [index for index in model.rules.used_indices if index not in fixed_indices]
    moves = build_candidate_moves(model, free_indices)
    # Below a floor, the output would show no progress toward the goal.
    rules = replace(model.rules, nonnegative=False) if model.rules.nonnegative else model.rules
    compute_outputs = rules.engine.compute_outputs

    def build_margin_function(rows: FloatArray) -> OutputMargin:
        """Return a function of changed versions of `rows` that is positive at the goal."""
        outputs = model.rules.engine.compute_outputs(rows)
        margin = target.build_goal_margin(outputs, parsed_goal, model.decision)
        return lambda changed_rows, row_indices: margin(compute_outputs(changed_rows), row_indices)

    def search_block(block: slice) -> FloatArray:
        rows = np.asfortranarray(encoded_rows[block])
        distances = moves.compute_distances(rows, directions)
        search = CounterfactualSearch(rows, moves, distances, build_margin_function(rows))
        return search.search_rows(max_columns or len(free_indices))

    trials_per_row = 1 + len(moves.values) + BEAM_WIDTH * len(free_indices) * 4
    blocks = make_slices(len(encoded_rows), 1 + _TRIALS_PER_BLOCK // trials_per_row)
    changed_rows = np.vstack([encoded_rows[:0], *map_in_threads(search_block, blocks, None)])
    frame = decode_changed_rows(model.schema, X, encoded_rows, changed_rows)
    # Verify the decoded frame, since that is what the user will pass to `predict`.
    reencoded_rows = encode_table(model.schema, frame, model.rules.used_indices)
    is_valid = build_margin_function(encoded_rows)(reencoded_rows, np.arange(len(frame))) > 0
    return mask_rows(frame, ~is_valid)


def _find_feature_indices(model: Model, names: FeatureNames) -> set[int]:
    """Return the indices of `names`, ignoring training columns that are not features."""
    non_features = set(model.schema.names) - {column.name for column in model.schema.columns}
    names = [names] if isinstance(names, str) else () if names is None else names
    return {get_feature_index(model.rules, name) for name in names if name not in non_features}


def _parse_directions(
    model: Model, increase_only: FeatureNames, decrease_only: FeatureNames
) -> dict[int, int]:
    """Return the sign of the permitted change, by the index of each constrained feature."""
    increasing = _find_feature_indices(model, increase_only)
    decreasing = _find_feature_indices(model, decrease_only)
    for index in sorted(increasing | decreasing):
        name = model.rules.variables[index].name
        if index in increasing & decreasing:
            raise InputError(f"{name!r} is in both `increase_only` and `decrease_only`")
        if model.rules.variables[index].kind == "category":
            raise InputError(f"{name!r} has categories, which have no direction: use `fixed`")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)
