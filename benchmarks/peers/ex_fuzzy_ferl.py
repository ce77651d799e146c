"""ex-fuzzy's DeepFERL, a fuzzy tree."""

import numpy as np
from ex_fuzzy import DeepFERL

from benchmarks.peers.common import ModelSize, add_preprocessing, iter_leaves


def make_classifier(n_threads):
    return add_preprocessing(DeepFERL(random_state=0))


def measure_size(model):
    leaves = list(iter_leaves(model[-1].root_, _get_children))
    points = sum(np.count_nonzero(leaf["dist"]) for leaf, _ in leaves)
    return ModelSize(len(leaves), sum(depth for _, depth in leaves), points)


def _get_children(node):
    return [] if node["leaf"] else [node["L"], node["R"]]
