import pytest
import typer

from softrules.cli import app
from softrules.cli.flags import FLAG_BY_PARAMETER, substitute_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("name it with `positive_class`.", "name it with --positive-class."),
        ("`header=True` or `header=False`", "--header or --no-header"),
        ('`task="regression"`, `missing=["?"]`', "--task regression, --missing ?"),
        ("`sample_weight` and `validate`", "--weight and `validate`"),
    ],
)
def test_flag_replaces_parameter_in_message(message, expected):
    assert substitute_flags(message) == expected


def test_flag_table_lists_only_defined_flags():
    commands = typer.main.get_command(app).commands.values()
    options = [option for command in commands for option in command.params]
    defined_flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert set(FLAG_BY_PARAMETER.values()) <= defined_flags
