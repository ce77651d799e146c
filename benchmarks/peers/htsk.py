"""highFIS's HTSK. Each rule has a condition on every column, and a linear model per class."""

import torch
from highfis import HTSKClassifier

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_classifier(n_threads):
    torch.set_num_threads(n_threads)
    return add_preprocessing(HTSKClassifier(random_state=0))


def measure_size(model):
    network = model[-1].model_
    points = sum(int(weights.count_nonzero()) for weights in network.consequent_layer.parameters())
    return ModelSize(network.n_rules, network.n_rules * model[-1].n_features_in_, points)
