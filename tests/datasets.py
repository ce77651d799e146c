"""Training datasets from tables in memory."""

from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.tasks.classification.parser import ClassificationParser


def build_training_dataset(X, y, weight=None, *, parser=None, groups=None, times=None, offset=None):
    roles = Roles(target=y, weight=weight, group=groups, time=times, offset=offset)
    return load_dataset(X, roles, parser=parser or ClassificationParser()).dataset
