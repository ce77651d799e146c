import os
import subprocess
import sys
import unicodedata

import pytest
from typer.testing import CliRunner

from softrules._utils.errors import InputError
from softrules.cli import app
from softrules.export import export
from softrules.model.serialization import write_model
from softrules.model.structure import Condition
from tests.export.cases import (
    build_test_estimator,
    get_case,
    make_category_model,
    make_numeric_variable,
)
from tests.export.databases import DATABASES
from tests.export.random_models import draw_case


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = get_case("keywords")[0].model_
    write_model(model, "model.json")
    return model


def run_export(arguments):
    return CliRunner().invoke(
        app, ["export", "model.json", *arguments.split()], catch_exceptions=False
    )


@pytest.mark.parametrize("to", ["sql", "python", "fll", "latex"])
def test_text_export_goes_to_stdout_or_output_file(model, tmp_path, to):
    assert run_export(f"--to {to}").stdout == export(model, to)
    assert run_export(f"--to {to} -o out").stdout == ""
    assert (tmp_path / "out").read_bytes().decode() == export(model, to)


def test_onnx_is_written_as_bytes(model, tmp_path):
    run_export("--to onnx -o out")
    assert (tmp_path / "out").read_bytes() == export(model, "onnx")


@pytest.mark.parametrize("to", ["sql", "python"])
def test_reason_wording_file_is_applied(model, tmp_path, to):
    (tmp_path / "words.csv").write_text("column,wording\nmin,Too little\n")
    stdout = run_export(f"--to {to} --reasons 2 --reason-wording words.csv").stdout
    options = {"reasons": 2, "reasons_by": "column", "wording": {"min": "Too little"}}
    assert stdout == export(model, to, **options)


def test_sql_flags_are_forwarded(model):
    stdout = run_export(
        "--to sql --dialect postgres --table s.t --keep a --keep b --reasons 2"
    ).stdout
    assert stdout == export(
        model, "sql", dialect="postgres", table="s.t", keep=["a", "b"], reasons=2
    )


def find_control_characters(text):
    controls = {c for c in text if unicodedata.category(c) == "Cc" or c == "\u202e"}
    return controls - {"\n", "\t"}


@pytest.mark.parametrize("to", ["python", "fll", "latex", "sql"])
def test_random_exports_have_no_control_characters(to):
    for seed in range(15):
        model = draw_case(seed, for_fll=to == "fll")[0].model_
        assert not find_control_characters(export(model, to, dialect="postgres")), seed


@pytest.mark.parametrize("dialect", DATABASES)
def test_sql_strings_have_no_control_characters(dialect):
    model = make_category_model("\x1b]0;title\a", "a\rb", "\x9b2J", "\u202eabc").model_
    options = {"reasons": 1, "reasons_by": "column", "wording": {"c": "\x1b[2J"}}
    assert not find_control_characters(export(model, "sql", dialect=dialect, **options))


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="this system has no pseudo-terminals")
@pytest.mark.parametrize("output_flag", [[], ["-o", "/dev/stdout"]])
def test_name_that_sql_cannot_escape_is_not_written_to_terminal(tmp_path, output_flag):
    variables, rules = [make_numeric_variable("a\x1b[2J")], [([Condition(0, (1,))], [1.0])]
    write_model(build_test_estimator(variables, rules).model_, tmp_path / "model.json")
    command = [sys.executable, "-c", "from softrules.cli import main; main()", "export"]
    command += [tmp_path / "model.json", "--to", "sql", *output_flag]
    primary, secondary = os.openpty()
    with os.fdopen(primary, "rb", 0) as screen, os.fdopen(secondary, "wb", 0) as terminal:
        result = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
        terminal.write(b"end")
        assert screen.read(100) == b"end"
    assert result.returncode and "-o" in result.stderr and "\x1b" not in result.stderr


def test_table_is_never_overwritten(model, tmp_path):
    (tmp_path / "data.csv").write_text("x,y")
    with pytest.raises(InputError, match="it is a table"):
        run_export("--to sql -o data.csv")
    assert (tmp_path / "data.csv").read_text() == "x,y"


def test_model_file_is_never_overwritten(model, tmp_path):
    before = (tmp_path / "model.json").read_bytes()
    with pytest.raises(InputError, match="also an input"):
        run_export("--to sql -o model.json")
    assert (tmp_path / "model.json").read_bytes() == before


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("java", {}, "one of sql, python, onnx, fll, latex"),
        ("sql", {"dialect": "oracle"}, "one of sqlite, duckdb, postgres"),
        ("sql", {"reasons": -1}, "at least 0"),
        ("sql", {"reasons_by": "column"}, "how many reasons"),
        ("python", {"keep": "id"}, "option of SQL"),
        ("onnx", {"reasons": 2}, "to SQL and Python"),
    ],
)
def test_invalid_options_are_rejected(model, to, options, message):
    with pytest.raises(InputError, match=message):
        export(model, to, **options)
