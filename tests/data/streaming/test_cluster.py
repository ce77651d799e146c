import os
import signal

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from softrules import DeepTSKClassifier, FuzzyRuleClassifier, InputError, load
from softrules._utils.progress import subscribe_to_progress
from softrules.cli import app
from softrules.io.sources import files
from softrules.schema.options import ReadOptions
from tests.io.samples import make_customers_with_signal

FRAME = make_customers_with_signal(3000).sort_values("churn", ignore_index=True)
X, Y = FRAME.drop(columns="churn"), FRAME.churn


@pytest.fixture(scope="module")
def client():
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **cluster_options) as cluster, Client(cluster) as active_client:
        yield active_client


@pytest.fixture(scope="module")
def expected():
    return DeepTSKClassifier((30, 10)).fit(X, Y).predict_proba(X)


@pytest.mark.parametrize("partition_count", [1, 11])
def test_dask_deep_tsk_model_equals_in_memory_model(client, expected, partition_count):
    frame = dd.from_pandas(FRAME, npartitions=partition_count)
    model = DeepTSKClassifier((30, 10)).fit(frame.drop(columns="churn"), frame.churn)
    probabilities = model.predict_proba(frame)
    assert isinstance(probabilities, dd.DataFrame) and list(probabilities.columns) == ["no", "yes"]
    assert_allclose(probabilities.compute(), expected, atol=1e-8)


def test_search_model_handles_empty_partitions(client):
    frame = dd.from_pandas(FRAME.assign(n=FRAME.index), npartitions=5)
    frame = frame[frame.n >= 700].drop(columns="n")
    model = FuzzyRuleClassifier().fit(frame, "churn")
    predicted = model.predict(frame).compute()
    assert predicted.index.equals(X.index[700:])
    assert (
        predicted.tolist() == FuzzyRuleClassifier().fit(X[700:], Y[700:]).predict(X[700:]).tolist()
    )


def test_invalid_cell_error_names_its_partition_and_row(client):
    frame = FRAME.assign(age=FRAME.age.astype(str).where(FRAME.index != 2004, "old"))
    with pytest.raises(InputError, match="partition 2, row 5, column 'age'"):
        DeepTSKClassifier().fit(dd.from_pandas(frame, npartitions=3), "churn")


def test_fit_command_runs_on_scheduler(client, expected, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    task_count = client.cluster.scheduler.n_tasks
    arguments = ["fit", tmp_path / "t.parquet", "-o", tmp_path / "m.json", "--model", "deep-tsk"]
    arguments += ["--n-rules", "30,10", "--scheduler", client.scheduler.address]
    app(list(map(str, arguments)), standalone_mode=False)
    assert client.cluster.scheduler.n_tasks > task_count
    assert_allclose(load(tmp_path / "m.json").predict_proba(X), expected, atol=1e-8)


def test_fit_recovers_from_killed_worker(client, expected):
    killed_pids = []

    def kill_worker_once(task, completed_count, _):
        if task == "Fitting layer 2" and not completed_count and not killed_pids:
            busiest_worker = max(
                (keys_by_worker := client.has_what()),
                key=lambda worker: len(keys_by_worker[worker]),
            )
            killed_pids.append(client.run(os.getpid)[busiest_worker])
            os.kill(killed_pids[0], signal.SIGKILL)

    with subscribe_to_progress(kill_worker_once):
        model = DeepTSKClassifier((30, 10)).fit(dd.from_pandas(FRAME, npartitions=6), "churn")
    assert killed_pids
    assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def test_parquet_columns_stay_aligned_despite_partition_fusion(client, tmp_path):
    weights = FRAME.index % 3
    dd.from_pandas(FRAME.assign(w=weights), npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = DeepTSKClassifier(20).fit(frame.drop(columns=["churn", "w"]), frame.churn, frame.w)
    expected = DeepTSKClassifier(20).fit(X, Y, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    model_by_names = DeepTSKClassifier(20).fit(frame[["age", "w", "churn"]], "churn", "w")
    assert model_by_names.model_.audit.rows == 2000


def test_single_csv_is_split_into_partitions_at_row_boundaries(client, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PARTITION_BYTES", 20_000)
    notes = np.where(FRAME.index % 3, "plain", 'two\nlines, "quoted"')
    FRAME.assign(note=notes, n=FRAME.index).to_csv(path := tmp_path / "t.csv", index=False)
    source = files.open_file_source(path, ReadOptions(), on_cluster=True)
    assert len(source.partitions) > 5
    numbers, lines = source.sum_batches(
        lambda batch: (batch.get_column(-1).to_pylist(), batch.line_numbers.tolist()), ""
    )
    assert list(map(int, numbers)) == list(FRAME.index)
    assert lines == (FRAME.index + 2 + (FRAME.index + 2) // 3).tolist()
