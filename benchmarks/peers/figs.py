"""imodels' FIGS, a sum of small trees, with 30 splits."""

import numpy as np
from imodels import FIGSClassifier

from benchmarks.peers.common import ModelSize, add_preprocessing, iter_leaves


def make_classifier(n_threads):
    return add_preprocessing(FIGSClassifier(max_rules=30, random_state=0))


def measure_size(model):
    leaves = [leaf for tree in model[-1].trees_ for leaf in iter_leaves(tree, _get_children)]
    points = sum(np.count_nonzero(leaf.value) for leaf, _ in leaves)
    return ModelSize(len(leaves), sum(depth for _, depth in leaves), points)


def _get_children(node):
    return [child for child in (node.left, node.right) if child is not None]
