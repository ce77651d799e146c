import csv

import numpy as np
import pytest

from softrules.io.csv_writer import write_csv, write_csv_batches


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+cmd|'x'!A0", "@x", " =A1", "\tx", "-E1"])
def test_formula_is_escaped_in_cells_and_names(tmp_path, text):
    write_csv([(text, np.array([text], dtype=object))], tmp_path / "out.csv")
    assert read_rows(tmp_path / "out.csv") == [[f"'{text}"]] * 2


def test_non_formula_values_round_trip(tmp_path):
    texts = ["-1", "<=50K", "+1", "-", "-2.5e-3", "01", 'a "b", c', "x\ny", "年", "a;=1"]
    numbers = np.random.default_rng(0).random(len(texts)) ** 20
    write_csv([("a", np.array(texts, dtype=object)), ("a", numbers)], tmp_path / "out.csv")
    header, *rows = read_rows(tmp_path / "out.csv")
    assert header == ["a", "a.1"]
    assert [(text, float(number)) for text, number in rows] == list(
        zip(texts, numbers, strict=True)
    )


def test_interrupted_write_keeps_existing_file(tmp_path):
    def iter_batches():
        yield [("a", np.arange(3))]
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv_batches(iter_batches(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
