import numpy as np
import pytest
from numpy.testing import assert_allclose

import softrules
from softrules import InputError
from softrules.editing.refitting import apply_recalibration
from tests.editing.helpers import LOAN_ROWS, compute_scores
from tests.export.cases import make_mixed_table
from tests.models import (
    LINE_MODELS,
)
from tests.reporting.test_page import assert_page_is_the_model


def test_scalar_weight_in_refit_equals_constant_weight_array():
    X, signal = make_mixed_table(200, 0)
    model = softrules.DeepTSKClassifier(5).fit(X, signal > 2)
    expected = model.refit(X, signal > 2, np.full(200, 9.0)).rules_
    assert model.refit(X, signal > 2, 9).rules_ == expected != model.refit(X, signal > 2).rules_


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_recalibration_is_logged_and_keeps_page_exact(make_model):
    model = make_model()
    intercepts = (0.4321, -0.1, 0.0)[: len(model.rules.base)]
    edited = apply_recalibration(model, intercepts, 0.8765, 1200)
    step = 1 if model.rules.link == "identity" else 0.01
    assert_allclose(
        compute_scores(edited), intercepts + 0.8765 * compute_scores(model), atol=3 * step
    )
    assert edited.audit.edits[0].startswith("Recalibrated on 1,200 rows: slope 0.87")
    assert_page_is_the_model(edited, LOAN_ROWS[:20])
    with pytest.raises(InputError, match="does not rank"):
        apply_recalibration(model, intercepts, -0.1, 1200)
