"""The paper's baselines: classical TSK systems, FURIA and C4.5."""

from softrules.baselines.c45.classifier import C45Classifier
from softrules.baselines.furia.classifier import FURIAClassifier
from softrules.baselines.tsk.classifier import TSKClassifier

__all__ = ["C45Classifier", "FURIAClassifier", "TSKClassifier"]
