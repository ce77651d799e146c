import pytest

from softrules.io.formats import delimited, parquet
from softrules.io.sources import files, row_sample


@pytest.fixture
def small_batches(monkeypatch):
    """Stream every file in batches of about 100 rows, and sample only some of its rows."""
    monkeypatch.setattr(files, "STREAMING_MIN_BYTES", 100)
    monkeypatch.setattr(delimited, "TEXT_BATCH_BYTES", 5000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1000)
    monkeypatch.setattr(row_sample, "MAX_SAMPLE_ROWS", 500)
