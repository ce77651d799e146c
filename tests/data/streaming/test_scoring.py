import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules import DeepTSKClassifier, DriftWarning, InputError
from softrules.data.schema_matching import read_matched_row
from softrules.schema.options import ReadOptions
from tests.io.samples import make_customers_with_signal

pytestmark = pytest.mark.usefixtures("small_batches")

INDICES = np.arange(1500)
TRAINING = make_customers_with_signal(700)
MODEL = DeepTSKClassifier(20).fit(TRAINING.drop(columns="churn"), TRAINING.churn)
FRAME = make_customers_with_signal(1500)
FRAME = FRAME.assign(
    churn=FRAME.churn.where(INDICES > 300), w=INDICES % 3 * (INDICES < 1200), g=INDICES % 40
)


@pytest.fixture
def path(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("on_dask", [False, True])
def test_streamed_metrics_equal_in_memory_metrics(path, on_dask):
    source = dd.from_pandas(FRAME, npartitions=6) if on_dask else path
    actual = MODEL.evaluate(source, "churn", "w", groups="g")
    expected = MODEL.evaluate(FRAME, FRAME.churn, FRAME.w, groups=FRAME.g)
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())
    accuracy = MODEL.score(FRAME, FRAME.churn, FRAME.w)
    assert MODEL.score(source, "churn", "w") == pytest.approx(accuracy)
    subgroup_results = (
        MODEL.evaluate_by(source, "churn", "city"),
        MODEL.evaluate_by(FRAME, FRAME.churn, "city"),
    )
    pd.testing.assert_frame_equal(*(result.to_frame() for result in subgroup_results))
    pd.testing.assert_frame_equal(MODEL.drift(source).to_frame(), MODEL.drift(FRAME).to_frame())


def test_streamed_prediction_warns_once(tmp_path):
    FRAME.assign(city=FRAME.city.where(INDICES % 200 > 0, "Lima")).to_csv(
        tmp_path / "t.csv", index=False
    )
    with pytest.warns(DriftWarning, match="unseen categories in 'city'") as caught:
        MODEL.predict(tmp_path / "t.csv")
    assert len(caught) == 1


def test_single_row_is_read_from_large_file(path):
    row = read_matched_row(path, ReadOptions(), MODEL.schema_, 1234).X
    assert MODEL.predict_proba(row) == pytest.approx(MODEL.predict_proba(FRAME[1233:1234]))
    with pytest.raises(InputError, match="no row 1,501: the table has 1,500"):
        read_matched_row(path, ReadOptions(), MODEL.schema_, 1501)
