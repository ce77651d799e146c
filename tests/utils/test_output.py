import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleRegressor, InputError, compare, load, read_table
from softrules._utils.output import write_atomically, write_text, write_together
from softrules.cli import app
from softrules.io.csv_writer import write_csv

X, NOISE = np.random.default_rng(0).normal(size=(2, 80))
FRAME = pd.DataFrame({"x": X, "y": X + NOISE})


def test_temporary_file_is_in_output_directory_and_removed_on_failure(tmp_path):
    path = tmp_path / "rows.csv.gz"
    write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary:
        assert (temporary.parent, temporary.suffixes[-2:]) == (tmp_path, [".csv", ".gz"])
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_output_has_default_mode_or_mode_of_replaced_file(tmp_path):
    reference, path = tmp_path / "reference", tmp_path / "output"
    reference.touch()
    write_text(path, "old")
    assert path.stat().st_mode == reference.stat().st_mode
    path.chmod(0o600)
    with write_atomically(path) as temporary:
        assert temporary.stat().st_mode & 0o777 == 0o600
    assert path.stat().st_mode & 0o777 == 0o600


def test_error_names_output_path_instead_of_temporary_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        write_text(tmp_path / "absent" / "model.json", "")


def make_alias(path, kind):
    alias = path.with_name("alias")
    if kind == "relative":
        return os.path.relpath(path)
    (alias.symlink_to if kind == "symlink" else alias.hardlink_to)(path)
    return alias


@pytest.fixture(scope="module")
def fitted_model():
    return FuzzyRuleRegressor().fit(FRAME[["x"]], FRAME.y)


@pytest.mark.parametrize("kind", ["relative", "symlink", "hardlink"])
@pytest.mark.parametrize("name", ["data.csv", "data"])
def test_model_and_report_do_not_replace_table(tmp_path, fitted_model, name, kind):
    FRAME.to_csv(path := tmp_path / name, index=False)
    content, alias = path.read_bytes(), make_alias(path, kind)
    with pytest.raises(InputError, match="is not an HTML page"):
        fitted_model.report(FRAME[["x"]], FRAME.y, path=alias)
    with pytest.raises(InputError, match="is not a model file"):
        fitted_model.save(alias)
    with pytest.raises(InputError, match="is also an input"):
        fitted_model.report(path, "y", path=alias)
    assert path.read_bytes() == content


def test_report_inside_input_directory_is_rejected(tmp_path, fitted_model):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="inside an input"):
        fitted_model.report(tmp_path, "y", path=tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("name", ["model.json", "model.bin"])
def test_model_file_is_replaced_only_by_model(tmp_path, fitted_model, name):
    fitted_model.save(path := tmp_path / name)
    load(path).drop_rule(1).save(path)
    with pytest.raises(InputError, match="it is a model file"):
        fitted_model.report(path=path)
    with pytest.raises(InputError, match="it is a model file"):
        write_csv(FRAME.items(), path)
    assert load(path).model_.audit.edits


@pytest.mark.parametrize(("name", "content"), [("model.json", '{"form'), ("model", "")])
def test_model_replaces_empty_file_or_any_json_file(tmp_path, fitted_model, name, content):
    (path := tmp_path / name).write_text(content)
    fitted_model.save(path)
    assert load(path).rules_ == fitted_model.rules_


def test_output_that_was_read_back_is_writable(tmp_path):
    write_csv(FRAME.items(), path := tmp_path / "output.csv")
    write_csv(read_table(path).head(3).items(), path)
    assert len(pd.read_csv(path)) == 3


def test_study_does_not_replace_its_table(tmp_path):
    FRAME.to_csv(path := tmp_path / "data.csv", index=False)
    study = compare(path, ["ridge"], repeats=2, n_jobs=1)
    for save_output in (study.save_csv, study.save_latex, study.save_html):
        with pytest.raises(InputError, match=r"data\.csv"):
            save_output(path)
    assert pd.read_csv(path).shape == FRAME.shape


def test_read_only_file_is_not_replaced(tmp_path):
    write_text(path := tmp_path / "output", "old")
    path.chmod(0o444)
    with pytest.raises(InputError, match="output: it is read-only"):
        write_text(path, "new")
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd")
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_descriptor_is_written_at_its_offset(tmp_path, mode):
    with (path := tmp_path / "all.csv").open(mode, buffering=0) as file:
        (link := tmp_path / "stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        file.write(b"first\n")
        write_text(link, "second\n")
        file.write(b"third\n")
    assert path.read_text() == "first\nsecond\nthird\n"


@pytest.mark.parametrize("fails_on_commit", [False, True])
def test_failure_leaves_every_output_unchanged(tmp_path, fails_on_commit):
    write_text(existing := tmp_path / "existing", "old")
    with pytest.raises(OSError, match="last") as caught, write_together():
        write_text(existing, "new")
        write_text(tmp_path / "created", "new")
        with write_atomically(tmp_path / "last"):
            if not fails_on_commit:
                raise OSError(errno.ENOSPC, "No space left on device")
        (tmp_path / "last").mkdir()
    assert ".softrules" not in str(caught.value)
    assert [path for path in tmp_path.iterdir() if path.is_file()] == [existing]
    assert existing.read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_failed_report_leaves_old_model(tmp_path):
    FRAME.to_csv(table := tmp_path / "data.csv", index=False)
    write_text(path := tmp_path / "model.json", "old")
    with pytest.raises(OSError, match="/dev/full"):
        app(["fit", str(table), "-o", str(path), "--report", "/dev/full"], standalone_mode=False)
    assert path.read_text() == "old"
