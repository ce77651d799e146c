import pytest

from tests.models import build_estimator, make_credit_model


@pytest.mark.parametrize(
    ("flags", "options"),
    [(["--verbose"], {"verbose": True}), (["--style", "rules"], {"style": "rules"})],
)
def test_show_prints_each_style_as_the_library_does(run_command, flags, options):
    model = build_estimator(make_credit_model())
    model.save("m.json")
    expected = model.rules_.to_text(**options)
    assert expected != str(model.rules_)
    assert run_command("show", "m.json", *flags)[:2] == (0, f"{expected}\n")
