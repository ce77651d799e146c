"""LightGBM with its defaults and its own handling of categories and missing values."""

from lightgbm import LGBMClassifier, LGBMRegressor

from benchmarks.peers.common import ModelSize, iter_leaves


def make_classifier(n_threads):
    return LGBMClassifier(n_jobs=n_threads, random_state=0, verbose=-1)


def make_regressor(n_threads):
    return LGBMRegressor(n_jobs=n_threads, random_state=0, verbose=-1)


def measure_size(model):
    leaves = [
        (leaf["leaf_value"], depth)
        for tree in model.booster_.dump_model()["tree_info"]
        for leaf, depth in iter_leaves(tree["tree_structure"], _get_children)
    ]
    points = sum(value != 0 for value, _ in leaves)
    return ModelSize(len(leaves), sum(depth for _, depth in leaves), points)


def _get_children(node):
    return [node[side] for side in ("left_child", "right_child") if side in node]
