"""The prediction pass: each batch is encoded and scored once, in blocks."""

import sys
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import DeepTSKClassifier
from softrules.cli import app
from softrules.model import inference
from softrules.model.inference import InferenceEngine
from softrules.schema.encoding import encode_table
from tests.models import LINE_MODELS, build_estimator, make_loan_rows

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


@pytest.fixture
def call_counts(monkeypatch):
    """The number of calls that encode a table, or that make a pass of the engine."""
    counts = Counter()

    def count_calls(owner, function):
        def call_function(*arguments, **options):
            counts[function.__name__] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(owner, function.__name__, call_function)

    for name, module in list(sys.modules.items()):
        if name.startswith("softrules.") and vars(module).get("encode_table") is encode_table:
            count_calls(module, encode_table)
    count_calls(InferenceEngine, InferenceEngine.compute_products)
    count_calls(InferenceEngine, InferenceEngine.sum_products)
    return counts


@pytest.mark.parametrize("make_model", LINE_MODELS)
@pytest.mark.parametrize("by", ["rule", "column"])
def test_command_encodes_and_scores_batch_once(make_model, by, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    estimator, rows = build_estimator(make_model()), make_loan_rows()
    estimator.save("m.json")
    rows.to_csv("t.csv", index=False)
    arguments = f"predict m.json t.csv -o out.csv --reasons 3 --reasons-by {by} --flag".split()
    app(arguments, standalone_mode=False)  # Import every module that `call_counts` must patch.
    call_counts = request.getfixturevalue("call_counts")
    app(arguments, standalone_mode=False)
    assert call_counts == {"encode_table": 1, "compute_products": 1, "sum_products": 1}
    written = pd.read_csv("out.csv", dtype={"reason_1": str})
    assert written["prediction"].tolist() == pytest.approx(estimator.predict(rows).tolist())
    assert written["flags"].fillna("").tolist() == estimator.drift_flags(rows).tolist()
    expected_reasons = estimator.reasons(rows, by=by)["reason_1"]
    assert written["reason_1"].dropna().tolist() == list(map(str, expected_reasons.dropna()))


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_outputs_do_not_depend_on_block_size(make_model, monkeypatch):
    estimator, rows = build_estimator(make_model()).set_params(n_jobs=2), make_loan_rows(700)
    predicted, reasons = estimator.predict(rows), estimator.reasons(rows, by="column")
    monkeypatch.setattr(inference, "_BLOCK_CELLS", 1)
    assert_array_equal(estimator.predict(rows), predicted, strict=True)
    assert estimator.reasons(rows, by="column").equals(reasons)


def test_predict_does_not_allocate_all_scores_of_many_classes():
    X = np.random.default_rng(0).random((50_000, 2))
    y = pd.Series(np.arange(600) % 100, dtype="category")
    estimator = DeepTSKClassifier(5, n_jobs=1).fit(X[:600], y)
    estimator.predict(X[:300])  # Load the kernels before measuring.
    tracemalloc.start()
    estimator.predict(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < len(X) * 100 * 8 / 4
