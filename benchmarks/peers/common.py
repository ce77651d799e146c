"""Preprocessing and size helpers for the adapters."""

from typing import NamedTuple

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class ModelSize(NamedTuple):
    """The size of a fitted model. The field names are result columns.

    A tree's leaf counts as a rule. `points` is the number of non-zero coefficients that the model
    sums, and `characters` is the length of its printed form.
    """

    rules: int | None = None
    conditions: int | None = None
    points: int | None = None
    lines: int | None = None
    characters: int | None = None


def add_preprocessing(estimator):
    """Return a pipeline of median imputation, scaling, one-hot encoding and `estimator`."""
    scaler = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    transformer = make_column_transformer(
        (scaler, make_column_selector(dtype_include="number")),
        (encoder, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(transformer, estimator)


def iter_leaves(root, get_children):
    """Yield `(leaf, depth)` for the tree at `root`. `get_children(node)` is empty for a leaf."""
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if children := get_children(node):
            stack += [(child, depth + 1) for child in children]
        else:
            yield node, depth
