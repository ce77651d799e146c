import warnings

import pytest

from softrules import DriftWarning


@pytest.fixture(autouse=True)
def ignore_drift_warnings():
    warnings.simplefilter("ignore", DriftWarning)
